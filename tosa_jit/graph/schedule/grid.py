"""Index spaces, and how they are cut into the blocks that threads share."""

import math
from collections.abc import Sequence
from typing import Any

from tosa_jit.graph.plan.records import Computation
from tosa_jit.graph.plan.views import View, collapse
from tosa_jit.graph.schedule.step import Step, Work
from tosa_jit.kernels.blocks import EACH_BLOCK, BlocksArgs, Split
from tosa_jit.kernels.integers import ceil_div, round_up
from tosa_jit.kernels.kernel import Microkernel
from tosa_jit.kernels.runtime.tables import end_to_end


def space(views: Sequence[View], least: int = 3) -> tuple[list[int], list[list[int]]]:
    """The fewest axes, but at least `least`, that walk all the views, and each view's strides along them."""
    sizes, strides = collapse(views[0].shape, [view.strides for view in views])
    missing = max(least - len(sizes), 0)
    return [1] * missing + sizes, [[0] * missing + steps for steps in strides]


def split(extent: int, size: int = 1, least: int = 1) -> Split:
    """Cut an axis into blocks of `size`; a remainder below `least` joins the last one."""
    size = min(max(size, least), extent)
    return Split(extent // size + (extent % size >= least), size, extent)


def _last(cuts: Split) -> int:
    return cuts.extent - (cuts.blocks - 1) * cuts.size


def largest(cuts: Split) -> int:
    return max(cuts.size, _last(cuts))


def smallest(cuts: Split) -> int:
    return min(cuts.size, _last(cuts))


def cut_evenly(sizes: Sequence[int], wanted: int, units: tuple[int, int, int]) -> list[Split]:
    """Cut the outer axes first into about `wanted` blocks. The last three are cut at multiples of `units`."""
    splits = [split(size) for size in sizes[:-3]]
    for size, unit in zip(sizes[-3:], units, strict=True):
        count = ceil_div(wanted, math.prod([cuts.blocks for cuts in splits]))
        splits.append(split(size, round_up(ceil_div(size, count), unit), min(unit, size)))
    return splits


def block_step(
    record: Computation,
    kernel: str,
    splits: Sequence[Split],
    tile: Microkernel,
    args: Any,
    work: Work,
    scratch: int = 0,
) -> Step:
    """A step that calls one microkernel on each block."""
    return Step(
        record, kernel, EACH_BLOCK, BlocksArgs(len(splits), end_to_end(splits), tile, args), tile, splits, work, scratch
    )
