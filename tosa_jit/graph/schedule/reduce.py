"""Schedules reductions."""

import math

from tosa_jit.graph.plan.records import Reduce
from tosa_jit.graph.plan.writer import Writer, is_innermost
from tosa_jit.graph.schedule import grid
from tosa_jit.graph.schedule.chains import ChainBuilder
from tosa_jit.graph.schedule.step import Machine, Step, Work
from tosa_jit.kernels.reduce import ReduceArgs, ReduceTile

_TOTALS_BYTES = 8192  # of a block's running totals, to stay in the first-level cache
_LEAST_COLUMNS = 64  # of a block that is reduced along its rows
_FOLD_CYCLES, _ROW_CYCLES = 12, 3


def schedule_reduce(_: Writer, record: Reduce, machine: Machine) -> Step:
    target, axis, shape = record.target, record.axis, record.shape
    views = list(dict.fromkeys([target, *record.expr.views()]))
    spread = [view.expand(shape) for view in views]
    sizes, strides = grid.space([view.cut(axis, 0, 1).permute(record.order) for view in spread], 2)
    along_columns = is_innermost(axis, record.order, shape) and record.reducer != "mul" and record.length >= 4
    place = len(sizes) - (not along_columns)
    sizes.insert(place, record.length)
    for steps, view in zip(strides, spread, strict=True):
        steps.insert(place, view.strides[axis])

    builder = ChainBuilder(machine.target, target, record.expr, dict(zip(views, strides, strict=True)))
    chain, traffic = builder.for_reduction(sizes[-1], along_columns), sum(view.footprint for view in views)
    cycles = max(builder.cycles(math.prod(shape)), traffic / machine.target.rates.cache_bytes)
    cycles += (_FOLD_CYCLES if along_columns else _ROW_CYCLES) * math.prod(sizes[:-1])
    units = (1, 1, sizes[-1]) if along_columns else (1, sizes[-2], max(chain.lanes, _LEAST_COLUMNS))
    splits, scratch = grid.cut_evenly(sizes, machine.chunks_wanted(cycles), units), 0
    if not along_columns:
        splits[-1] = grid.split(sizes[-1], min(splits[-1].size, _TOTALS_BYTES // target.itemsize), chain.lanes)
        scratch = (grid.largest(splits[-1]) + chain.lanes) * target.itemsize
    tile, args = ReduceTile(chain, record.reducer, along_columns), ReduceArgs(builder.args, record.overflow or 0)
    return grid.block_step(record, "reduce", splits, tile, args, Work(cycles, traffic), scratch)
