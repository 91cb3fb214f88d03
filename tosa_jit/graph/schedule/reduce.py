"""Schedules reductions."""

import math
from collections.abc import Sequence

from tosa_jit.graph.plan.records import Reduce
from tosa_jit.graph.plan.views import View
from tosa_jit.graph.plan.writer import Writer, is_innermost
from tosa_jit.graph.schedule import grid
from tosa_jit.graph.schedule.chains import ChainBuilder
from tosa_jit.graph.schedule.step import Machine, Step, Work
from tosa_jit.kernels.reduce import ROWS_IN_REGISTERS, ReduceArgs, ReduceTile

_TOTALS_BYTES = 8192  # of a block's running totals, to stay in the first-level cache
_LEAST_COLUMNS = 64  # of a block that is reduced along its rows
_FOLD_CYCLES, _ROW_CYCLES = 12, 3
_PACKED_LENGTHS = 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16  # whose columns a few shuffles part
_LEAST_PACKED_ROWS = 256
_LEAST_STACKED_LENGTH = 64


def schedule_reduce(_: Writer, record: Reduce, machine: Machine) -> Step:
    target, axis, shape = record.target, record.axis, record.shape
    views = list(dict.fromkeys([target, *record.expr.views()]))
    spread = [view.expand(shape) for view in views]
    sizes, strides = grid.space([view.cut(axis, 0, 1).permute(record.order) for view in spread], 2)
    is_last = is_innermost(axis, record.order, shape)
    is_packed = is_last and _can_pack(record, spread, sizes[-1], [steps[-1] for steps in strides])
    along_columns = is_packed or (is_last and record.reducer != "mul" and record.length >= 4)
    place = len(sizes) - (not along_columns)
    sizes.insert(place, record.length)
    for steps, view in zip(strides, spread, strict=True):
        steps.insert(place, view.strides[axis])

    builder = ChainBuilder(machine.target, target, record.expr, dict(zip(views, strides, strict=True)))
    traffic, packed_lanes = sum(view.footprint for view in views), machine.target.vector_bytes // target.itemsize
    chain = builder.for_reduction(packed_lanes if is_packed else sizes[-1], along_columns)
    cycles = max(builder.cycles(math.prod(shape)), traffic / machine.target.rates.cache_bytes)
    cycles += (0 if is_packed else _FOLD_CYCLES if along_columns else _ROW_CYCLES) * math.prod(sizes[:-1])
    if along_columns and not is_packed:
        chain = builder.stacked(chain, sizes[-2]) if record.length >= _LEAST_STACKED_LENGTH else chain
        units = 1, chain.stack, sizes[-1]
    elif along_columns:
        units = 1, chain.lanes, sizes[-1]
    else:
        units = 1, sizes[-2], max(chain.lanes, _LEAST_COLUMNS)
    splits, scratch = grid.cut_evenly(sizes, machine.chunks_wanted(cycles), units), 0
    has_few_rows = not along_columns and record.length <= ROWS_IN_REGISTERS
    if not along_columns and not has_few_rows:
        splits[-1] = grid.split(sizes[-1], min(splits[-1].size, _TOTALS_BYTES // target.itemsize), chain.lanes)
        scratch = (grid.largest(splits[-1]) + chain.lanes) * target.itemsize
    tile = ReduceTile(chain, record.reducer, along_columns, record.length * is_packed, has_few_rows)
    args = ReduceArgs(builder.args, record.overflow or 0)
    return grid.block_step(record, "reduce", splits, tile, args, Work(cycles, traffic), scratch)


def _can_pack(record: Reduce, views: Sequence[View], rows: int, row_strides: Sequence[int]) -> bool:
    """Whether many short rows lie end to end in each operand that is no scalar. The target is the first view."""
    (target, target_stride), *operands = zip(views, row_strides, strict=True)
    if record.length not in _PACKED_LENGTHS or rows < _LEAST_PACKED_ROWS or target_stride != target.itemsize:
        return False
    return all(
        (stride, view.strides[record.axis]) in ((0, 0), (record.length * view.itemsize, view.itemsize))
        for view, stride in operands
    )
