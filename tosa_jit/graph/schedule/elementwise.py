"""Schedules maps. One that would make poor use of vectors is first rewritten as simpler ones."""

import math
from collections.abc import Sequence

from tosa_jit.graph.plan.expr import Expr
from tosa_jit.graph.plan.records import Map
from tosa_jit.graph.plan.views import Storage, View
from tosa_jit.graph.plan.writer import Writer
from tosa_jit.graph.schedule import grid
from tosa_jit.graph.schedule.chains import ChainBuilder
from tosa_jit.graph.schedule.step import Machine, Step, Work
from tosa_jit.graph.schedule.transpose import schedule_transpose
from tosa_jit.kernels.elementwise import MOST_INTERLEAVED
from tosa_jit.kernels.lanes import LINE_BYTES, integer_lane

_SHORT_ROW = 64  # elements
_WORTH_TRANSPOSING = 128  # elements
_ROW_CYCLES = 4
_REPEATABLE = 24  # nodes of an expression whose code is worth repeating for each channel


def schedule_map(writer: Writer, record: Map, machine: Machine) -> Step:
    target, expr, index, _ = record
    if index is None and target.size >= _WORTH_TRANSPOSING:
        if expr.op == "load" and (source := expr.detail.expand(target.shape)).crosses(target):
            return schedule_transpose(record, source, machine)
        expr = writer.aligned_with(target, expr)
    views = list(dict.fromkeys([target, *expr.views(), *(index.views() if index else ())]))
    order = list(range(len(target.shape))) if index else target.memory_order
    sizes, strides = grid.space([view.expand(target.shape).permute(order) for view in views])
    if index is None and (simpler := _with_longer_rows(writer, expr, views, sizes, strides, machine)):
        return schedule_map(writer, record._replace(target=simpler[0], expr=simpler[1]), machine)

    if interleaves := index is None and _are_pixels(expr, views, sizes, strides):
        for steps in (sizes, *strides):
            steps[-2:] = steps[-1], steps[-2]
    walks = dict(zip(views, strides, strict=True))
    chain = ChainBuilder(machine.target, target, expr, walks, index=index, is_interleaved=interleaves)
    tile = chain.for_interleaving(sizes[-2]) if interleaves else chain.for_map(1 if index else sizes[-2], sizes[-1])
    traffic = sum(view.footprint for view in views)
    cycles = max(chain.cycles(target.size), traffic / machine.target.rates.cache_bytes)
    cycles += _ROW_CYCLES * math.prod(sizes[:-1])
    units = 1, tile.interleaved or tile.chain.stack, max(tile.chain.lanes, _SHORT_ROW)
    # Threads that scatter short rows would write to the same lines.
    is_alone = index is not None and math.prod(target.shape[2:]) * target.itemsize < LINE_BYTES // 2
    splits = grid.cut_evenly(sizes, 1 if is_alone else machine.chunks_wanted(cycles), units)
    return grid.block_step(record._replace(expr=expr), "elementwise", splits, tile, chain.args, Work(cycles, traffic))


def _are_pixels(expr: Expr, views: Sequence[View], sizes: list[int], strides: list[list[int]]) -> bool:
    """Whether many very short rows lie so close in every view that vectors can run across them."""
    rows, columns = sizes[-2:]
    fills_vectors = rows * views[0].itemsize >= LINE_BYTES
    if not 1 < columns <= MOST_INTERLEAVED or not fills_vectors or _vector_work(expr) > _REPEATABLE:
        return False
    is_packed = strides[0][-2:] == [columns * views[0].itemsize, views[0].itemsize]
    are_close = all(0 <= x[-2] <= MOST_INTERLEAVED * view.itemsize for view, x in zip(views, strides, strict=True))
    across = {view for view, steps in zip(views, strides, strict=True) if steps[-2]}
    indices = [node.args[0] for node in expr.nodes() if node.op == "take"]
    return is_packed and are_close and all(across.isdisjoint(index.views()) for index in indices)


def _vector_work(expr: Expr) -> int:
    """Its nodes, but for those that only work out positions."""
    return sum(any(view.buffer.storage is not Storage.POSITIONS for view in node.views()) for node in expr.nodes())


def _with_longer_rows(
    writer: Writer, expr: Expr, views: Sequence[View], sizes: list[int], strides: list[list[int]], machine: Machine
) -> tuple[View, Expr] | None:
    """The same map over other views, if its rows are short and need not be. The target is the first of the views."""
    if expr.op == "load":
        return _as_wider_elements(views, sizes, strides)
    is_short = sizes[-1] < _SHORT_ROW and sizes[-1] % machine.target.vector_bytes
    if is_short and not any(node.op in ("take", "position") for node in expr.nodes()):
        joined = _join_rows(writer, views, sizes, strides)
        return (joined[views[0]], expr.map_views(joined.__getitem__)) if joined else None
    return None


def _as_wider_elements(views: Sequence[View], sizes: list[int], strides: list[list[int]]) -> tuple[View, Expr] | None:
    """A copy whose rows are so short that each can be one element."""
    row_bytes = sizes[-1] * views[0].itemsize
    if sizes[-1] == 1 or row_bytes not in (2, 4, 8) or any(steps[-1] != views[0].itemsize for steps in strides):
        return None
    target, source = (
        view.moved(tuple(sizes[:-1]), tuple(steps[:-1]))._replace(lane=integer_lane(row_bytes))
        for view, steps in zip(views, strides, strict=True)
    )
    return target, Expr("load", source.lane, (), source)


def _join_rows(writer: Writer, views: Sequence[View], sizes: list[int], strides: list[list[int]]) -> dict[View, View]:
    """Lengthen rows that are short only because some operands repeat in each, by repeating those in memory."""
    *outer, rows, columns = sizes
    repeats = [bool(steps[-1]) and not any(steps[:-1]) for steps in strides]
    adjoin = all(repeat or steps[-2] == steps[-1] * columns for repeat, steps in zip(repeats, strides, strict=True))
    if not adjoin or rows * columns < 16 * _SHORT_ROW:
        return {}
    times = max(count for count in range(1, 8 * _SHORT_ROW // columns) if rows % count == 0)
    if times * columns < _SHORT_ROW:
        return {}
    shape, joined = (*outer, rows // times, times * columns), {}
    for view, repeat, steps in zip(views, repeats, strides, strict=True):
        joined[view] = view.moved(shape, (*steps[:-2], steps[-2] * times, steps[-1]))
        if repeat:
            repeated = Expr("load", view.lane, (), view.moved((times, columns), (0, steps[-1])))
            joined[view] = writer.copy(repeated, (times, columns)).reshape(times * columns).expand(shape)
    return joined
