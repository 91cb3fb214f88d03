"""Index spaces, and how they are cut into the blocks that threads share."""

import math
from collections.abc import Sequence

from tosa_jit.graph.tensor.program import Note, Program
from tosa_jit.graph.tensor.views import View, collapse
from tosa_jit.kernels import abi
from tosa_jit.kernels.bodies import Kernel


def space(views: Sequence[View], least: int = 3) -> tuple[list[int], list[list[int]]]:
    """The fewest axes, but at least `least`, that walk all the views, and each view's strides along them."""
    sizes, strides = collapse(views[0].shape, [view.strides for view in views])
    missing = max(least - len(sizes), 0)
    return [1] * missing + sizes, [[0] * missing + steps for steps in strides]


def split(extent: int, size: int, least: int = 1) -> abi.Split:
    """Cut an axis into blocks of `size`; a remainder below `least` joins the last one."""
    size = min(max(size, least), extent)
    return abi.Split(extent // size + (extent % size >= least), size, extent)


def largest(cuts: abi.Split) -> int:
    return max(cuts.size, cuts.extent - (cuts.blocks - 1) * cuts.size)


def smallest(cuts: abi.Split) -> int:
    return min(cuts.size, cuts.extent - (cuts.blocks - 1) * cuts.size)


def cut_evenly(sizes: Sequence[int], wanted: int, units: tuple[int, int, int]) -> list[abi.Split]:
    """Cut the outer axes first into about `wanted` blocks. The last three are cut at multiples of `units`."""
    splits = [abi.Split(size, 1, size) for size in sizes[:-3]]
    for size, unit in zip(sizes[-3:], units, strict=True):
        count = -(-wanted // math.prod([cuts.blocks for cuts in splits]))
        splits.append(split(size, -(-size // (count * unit)) * unit, min(unit, size)))
    return splits


def add(
    program: Program,
    splits: Sequence[abi.Split],
    body: Kernel,
    words: Sequence[abi.Word],
    cycles: float,
    note: Note,
    scratch: int = 0,
) -> None:
    """Add a step that runs one body on each block."""
    args = abi.Blocks(len(splits), [word for cuts in splits for word in cuts], body, words)
    program.add("blocks", args, math.prod([cuts.blocks for cuts in splits]), cycles, note, scratch)
