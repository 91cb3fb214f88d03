"""Schedules copies between views that are dense along different axes."""

import math

from tosa_jit.graph.plan.records import Map
from tosa_jit.graph.plan.views import View
from tosa_jit.graph.schedule import grid
from tosa_jit.graph.schedule.step import Machine, Step, Work
from tosa_jit.kernels.elementwise import MOST_INTERLEAVED
from tosa_jit.kernels.integers import floor_power_of_two
from tosa_jit.kernels.lanes import LINE_BYTES, integer_lane
from tosa_jit.kernels.transpose import TransposeArgs, TransposeTile

_BLOCK_BYTES = 256  # of each row and column of a block, so that both stay in the first-level cache
_SMALL_BLOCK_BYTES = 2048  # below which it takes about as long to start a block as to copy it
_SHUFFLE_BYTES = 16  # the reach of the cheap shuffles
# More than `_WAYS` rows that lie a multiple of `_SAME_SETS` bytes apart evict each other before their lines are full.
_WAYS, _SAME_SETS = 8, 1024


def _tile(sizes: list[int], column_bytes: int, target_row_bytes: int, itemsize: int, machine: Machine) -> TransposeTile:
    lanes = machine.target.vector_bytes // itemsize
    if sizes[-2] <= MOST_INTERLEAVED and column_bytes == sizes[-2] * itemsize and sizes[-1] >= lanes:
        return TransposeTile(integer_lane(itemsize), len(sizes), sizes[-2], lanes, False, False, True)
    rows = min(floor_power_of_two(sizes[-2]), lanes)
    is_packed = sizes[-1] <= 4 and target_row_bytes == sizes[-1] * itemsize
    columns = sizes[-1] if is_packed else min(floor_power_of_two(sizes[-1]), rows, _SHUFFLE_BYTES // itemsize)
    collides = rows > _WAYS and target_row_bytes % _SAME_SETS == 0
    whole_lines = not is_packed and collides and sizes[-1] * itemsize >= LINE_BYTES
    return TransposeTile(integer_lane(itemsize), len(sizes), rows, columns, is_packed, whole_lines)


def _move(axis: int, before: int, *lists: list[int]) -> None:
    for items in lists:
        items.insert(before, items.pop(axis))


def schedule_transpose(record: Map, source: View, machine: Machine) -> Step:
    target, size = record.target, record.target.itemsize
    order = target.memory_order
    sizes, (source_strides, target_strides) = grid.space([source.permute(order), target.permute(order)])
    axis = source_strides.index(size)
    _move(axis, -1, sizes, source_strides, target_strides)
    if len(sizes) > 3 and sizes[-3] < sizes[-4] and math.prod(sizes[-3:]) * size < _SMALL_BLOCK_BYTES:
        _move(-4, -2, sizes, source_strides, target_strides)  # a block spans only the last three axes
    tile, side = _tile(sizes, source_strides[-1], target_strides[-2], size, machine), _BLOCK_BYTES // size
    splits = [
        *map(grid.split, sizes[:-3]),
        grid.split(sizes[-3], side * side // (sizes[-2] * sizes[-1])),
        grid.split(sizes[-2], side * max(side // sizes[-1], 1), tile.rows),
        grid.split(
            sizes[-1], side * max(side // sizes[-2], 1), LINE_BYTES // size if tile.whole_lines else tile.columns
        ),
    ]
    args = TransposeArgs([source, *source_strides], [target, *target_strides])
    work = Work(target.size * max(size / 8, 0.6 / tile.columns), 2 * size * target.size)
    return grid.block_step(record, "transpose", splits, tile, args, work)
