"""Copies between views that are dense along different axes."""

from tosa_jit.graph.tensor import grid
from tosa_jit.graph.tensor.program import Note, Program
from tosa_jit.graph.tensor.views import View
from tosa_jit.kernels import abi
from tosa_jit.kernels.bodies import Transpose

_BLOCK_BYTES = 256  # of each row and column of a block, so that both stay in the first-level cache
# More than `_WAYS` rows that lie a multiple of `_SAME_SETS` bytes apart evict each other before their lines are full.
_WAYS, _SAME_SETS = 8, 1024


def crosses(source: View, target: View) -> bool:
    """Whether the source is dense along one axis and the target along another, over which the source also moves."""
    if source.itemsize not in source.strides or target.itemsize not in target.strides:
        return False
    across = source.strides[target.strides.index(target.itemsize)]
    return abs(across) > source.itemsize and source.shape[source.strides.index(source.itemsize)] >= 4


def transpose(program: Program, target: View, source: View) -> bool:
    """Copy through register tiles, if the two views are dense along different axes."""
    if not crosses(source, target):
        return False
    size, order = target.itemsize, target.memory_order
    sizes, strides = grid.space([source.permute(order), target.permute(order)])
    axis = strides[0].index(size)
    for steps in (sizes, *strides):
        steps.insert(-1, steps.pop(axis))
    rows = min(1 << sizes[-2].bit_length() - 1, program.isa.vector_bytes // size)
    packed = sizes[-1] <= 4 and strides[1][-2] == sizes[-1] * size
    columns = sizes[-1] if packed else min(1 << sizes[-1].bit_length() - 1, rows, 16 // size)
    line = abi.LINE_BYTES // size
    whole_lines = not packed and rows > _WAYS and sizes[-1] >= line and strides[1][-2] % _SAME_SETS == 0
    cycles, side = target.size * max(size / 8, 0.6 / columns), _BLOCK_BYTES // size
    planes = grid.split(sizes[-3], side * side // (sizes[-2] * sizes[-1]))
    splits = [abi.Split(n, 1, n) for n in sizes[:-3]]
    splits += (
        planes,
        grid.split(sizes[-2], side * max(side // sizes[-1], 1), rows),
        grid.split(sizes[-1], side, line if whole_lines else columns),
    )
    body = Transpose(f"i{8 * size}", len(sizes), rows, columns, packed, whole_lines)
    words = [program.address(source), *strides[0], program.address(target), *strides[1]]
    grid.add(program, splits, body, words, cycles, Note("transpose", program.sources, traffic=2 * size * target.size))
    return True
