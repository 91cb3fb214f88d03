"""The loop nest of elementwise work, reductions, transposes and FFT passes."""

from tosa_jit.kernels.blocks import AT, COLUMNS, BlocksArgs, Split
from tosa_jit.kernels.codegen.intrinsics import call, inline, record, words


@inline
def locate(splits: int, axes: int, chunk: int, frame: int) -> None:
    """Write the position and extent of block number `chunk` into the frame."""
    block = words(frame)
    for back in range(axes):
        axis = axes - 1 - back
        split = record(Split, splits, axis)
        index = 0
        if split.blocks > 1:
            index = chunk % split.blocks
            chunk //= split.blocks
        block[AT + axis] = index * split.size
        if back < 3:
            block[COLUMNS - back] = split.size if index + 1 < split.blocks else split.extent - index * split.size


def each_block(args: int, chunk: int, frame: int) -> int:
    job = record(BlocksArgs, args, 0)
    locate(job.splits, job.axes, chunk, frame)
    call(job.tile, job.tile_args, frame, 0)
    return 0
