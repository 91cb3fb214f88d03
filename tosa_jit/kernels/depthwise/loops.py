"""The loop nest of depthwise convolutions and pooling."""

from tosa_jit.kernels.blocks import AT, FRAME_BYTES, PLANES, SOURCE
from tosa_jit.kernels.codegen.intrinsics import call_with, inline, record, words
from tosa_jit.kernels.depthwise import DepthwiseArgs, InputRow, OutputRow, Ring
from tosa_jit.kernels.window import HEIGHT, Window
from tosa_jit.kernels.window.loops import begin_block, end_block


@inline
def _advance_ring(address: int, y: int, frame: int) -> None:
    """Bring in the input rows that output row `y` of the block is the first to read."""
    ring, block = record(Ring, address, 0), words(frame)
    top, end = block[AT + HEIGHT] * ring.stride - ring.top, y * ring.stride + ring.span
    row = end - min(ring.span, ring.stride) if y else 0
    while row < end:
        source, pixel_bytes = ring.padding, 0
        if 0 <= top + row < ring.height:
            source, pixel_bytes = block[SOURCE] + row * ring.row_bytes, ring.pixel_bytes
        slot = frame + FRAME_BYTES + (row & ring.mask) * ring.slot_bytes
        call_with(ring.packer, address, frame, InputRow(source, pixel_bytes, slot))
        row += 1


def depthwise(args: int, chunk: int, frame: int) -> int:
    """Compute one block, a row of outputs at a time."""
    job = record(DepthwiseArgs, args, 0)
    window = record(Window, job.window, 0)
    begin_block(window, chunk, frame)
    for y in range(words(frame)[PLANES]):
        if job.ring:
            _advance_ring(job.ring, y, frame)
        call_with(job.tile, job.tile_args, frame, OutputRow(y))
    end_block(window, frame)
    return 0
