"""Steps that evaluate an expression over an index space: stores, copies and reductions."""

import math
from collections.abc import Sequence

import numpy as np

from tosa_jit.dtypes import Shape
from tosa_jit.graph.tensor import grid
from tosa_jit.graph.tensor.chains import ChainBuilder
from tosa_jit.graph.tensor.expr import Deferred, Expr, Site, load, param
from tosa_jit.graph.tensor.program import Note, Program
from tosa_jit.graph.tensor.transposes import crosses, transpose
from tosa_jit.graph.tensor.views import View, allocate, constant, dense

_TOTALS_BYTES = 8192
_LONG_REDUCTION, _MOST_PARTS = 1 << 15, 64  # elements in all; parts of one axis
_SHORT_ROW = 64  # elements
_WORTH_TRANSPOSING = 128  # elements


def natural_order(expr: Expr, shape: Shape) -> list[int]:
    """The order of axes in which to keep an expression's values: that of its main operand if that has been
    transposed, so that the transposes around lane-wise work cancel."""
    whole = [view for view in expr.views() if view.footprint == math.prod(shape) * view.itemsize]
    whole = [view.expand(shape) for view in whole if not view.buffer.setup]
    main = max(whole, key=lambda view: (isinstance(view.buffer, Deferred), view.itemsize), default=None)
    last = max([axis for axis, size in enumerate(shape) if size > 1], default=None)
    if main and last is not None and main.strides[last] != main.itemsize and main.itemsize in main.strides:
        return main.memory_order
    return list(range(len(shape)))


def realise(program: Program, expr: Expr, shape: Shape) -> View:
    """A view of the expression's values, computed now unless they are in memory already."""
    if expr.is_constant:
        return constant(np.asarray(expr.known()), expr.lane).expand(shape)
    if expr.op == "load" and not expr.deferred:
        view: View = expr.detail.expand(shape)
        return view
    return copy(program, expr, shape, natural_order(expr, shape))


def copy(program: Program, expr: Expr, shape: Shape, order: Sequence[int] = ()) -> View:
    """The expression's values in a new buffer, dense in the given order of axes."""
    target = allocate(expr.lane, shape, order)
    write(program, target, expr)
    target.buffer.limits = expr.low, expr.high
    return target


def reshaped(program: Program, view: View, shape: Shape) -> View:
    return view.try_reshape(shape) or copy(program, load(view), view.shape).reshape(*shape)


def fill(program: Program, target: View, value: float = 0) -> None:
    write(program, target, param(value, target.lane))


def write(program: Program, target: View, expr: Expr, index: Expr | None = None) -> None:
    """Add the steps that store `expr` in `target`, each element `index` elements further on if that is given."""
    target.buffer.setup = program.current is program.setup
    if expr.deferred and index is None:
        order = natural_order(expr, target.shape)
        if crosses(allocate(target.lane, target.shape, order), target):
            expr = load(copy(program, expr, target.shape, order))
        elif _join_producer(target, expr):
            return
    expr = settled(program, expr)
    if index is None and target.size >= _WORTH_TRANSPOSING:
        if expr.op == "load" and transpose(program, target, expr.detail.expand(target.shape)):
            return
        expr = _aligned_with(program, target, expr)
    views = list(dict.fromkeys([target, *expr.views(), *(index.views() if index else ())]))
    order = list(range(len(target.shape))) if index else target.memory_order
    sizes, strides = grid.space([view.expand(target.shape).permute(order) for view in views])
    if expr.op == "load" and index is None and (wider := _as_wider(views, sizes, strides)):
        write(program, wider[0], Expr("load", wider[1].lane, (), wider[1]))
        return
    if sizes[-1] < _SHORT_ROW and _only_loads(expr, index) and (joined := _join_rows(program, views, sizes, strides)):
        write(program, joined[target], expr.map_views(joined.__getitem__))
        return
    builder = ChainBuilder(program, dict(zip(views, strides, strict=True)), {}).store(target, expr, index)
    chain = builder.stacked(builder.finish(sizes[-1]), 1 if index else sizes[-2])
    cycles, traffic = builder.cycles(target.size), sum(view.footprint for view in views)
    cycles = max(cycles, traffic / 32) + 4 * math.prod(sizes[:-1])
    splits = grid.cut_evenly(sizes, program.chunks_wanted(cycles), (1, chain.stack, max(chain.lanes, 64)))
    grid.add(program, splits, chain, builder.words, cycles, Note("map", program.sources, traffic=traffic))


def settled(program: Program, expr: Expr) -> Expr:
    """The expression with every deferred result computed into memory."""

    def stored(view: View) -> View:
        result = view.buffer
        if not isinstance(result, Deferred):
            return view
        if result.stored is None:
            sums = load(dense(result, view.lane, result.shape))
            result.stored = copy(program, sums, result.shape).buffer
        return view._replace(buffer=result.stored)

    return expr.map_views(stored) if expr.deferred else expr


def reduce(program: Program, expr: Expr, shape: Shape, axis: int, reducer: str, site: Site | None = None) -> View:
    """Reduce one axis to size 1. The order of a float sum depends on the shape alone, and products keep theirs."""
    expr = settled(program, expr)
    if reducer not in ("mul", "checked_add") and (parts := _parts(shape, axis)) > 1:
        before, after = shape[:axis], shape[axis + 1 :]
        split = *before, parts, shape[axis] // parts, *after
        pieces = expr.map_views(lambda view: view.expand(shape).reshape(*split))
        partial = _reduce(program, pieces, split, axis + 1, reducer, site).reshape(*before, parts, *after)
        expr, shape = load(partial), partial.shape
    return _reduce(program, expr, shape, axis, reducer, site)


def _parts(shape: Shape, axis: int) -> int:
    """Into how many equal parts to cut a long axis whose few results could not keep the threads busy."""
    if math.prod(shape) < _LONG_REDUCTION or math.prod(shape) // shape[axis] >= _MOST_PARTS:
        return 1
    return max(count for count in range(1, _MOST_PARTS + 1) if shape[axis] % count == 0)


def _reduce(program: Program, expr: Expr, shape: Shape, axis: int, reducer: str, site: Site | None) -> View:
    order = natural_order(expr, shape)

    def is_innermost(axes: Sequence[int]) -> bool:
        return all(shape[other] == 1 for other in axes[axes.index(axis) + 1 :])

    if expr.lane[0] == "f" and is_innermost(order) != is_innermost(sorted(order)):
        order.sort()
        expr = _aligned_with(program, allocate(expr.lane, shape), expr)
    target = allocate(expr.lane, (*shape[:axis], 1, *shape[axis + 1 :]), order)
    target.buffer.setup = program.current is program.setup
    views = list(dict.fromkeys([target, *expr.views()]))
    spread = [view.expand(shape) for view in views]
    sizes, strides = grid.space([view.cut(axis, 0, 1).permute(order) for view in spread], 2)
    by_columns = is_innermost(order) and reducer != "mul" and shape[axis] >= 4
    place = len(sizes) - (not by_columns)
    sizes.insert(place, shape[axis])
    for steps, view in zip(strides, spread, strict=True):
        steps.insert(place, view.strides[axis])
    builder = ChainBuilder(program, dict(zip(views, strides, strict=True)), {}).store(target, expr)
    chain = builder.finish(sizes[-1], "reduce_columns" if by_columns else "reduce_rows", reducer, site)
    traffic = sum(view.footprint for view in views)
    cycles = max(builder.cycles(math.prod(shape)), traffic / 32) + (12 if by_columns else 3) * math.prod(sizes[:-1])
    units = (1, 1, sizes[-1]) if by_columns else (1, sizes[-2], max(chain.lanes, 64))
    splits = grid.cut_evenly(sizes, program.chunks_wanted(cycles), units)
    if not by_columns:
        splits[-1] = grid.split(sizes[-1], min(splits[-1].size, _TOTALS_BYTES // target.itemsize), chain.lanes)
    scratch = 0 if by_columns else (grid.largest(splits[-1]) + chain.lanes) * target.itemsize
    grid.add(program, splits, chain, builder.words, cycles, Note("reduce", program.sources, traffic=traffic), scratch)
    return target


def _as_wider(views: Sequence[View], sizes: Sequence[int], strides: Sequence[Sequence[int]]) -> list[View]:
    """The target and source of a copy whose rows are so short that each can be one element."""
    size = views[0].itemsize
    if sizes[-1] == 1 or sizes[-1] * size not in (2, 4, 8) or any(steps[-1] != size for steps in strides):
        return []
    lane, shape = f"i{8 * sizes[-1] * size}", tuple(sizes[:-1])
    return [
        view.moved(shape, tuple(steps[:-1]))._replace(lane=lane) for view, steps in zip(views, strides, strict=True)
    ]


def _only_loads(expr: Expr, index: Expr | None) -> bool:
    return index is None and expr.op != "load" and all(node.op != "take" for node in expr.nodes())


def _join_rows(
    program: Program, views: Sequence[View], sizes: Sequence[int], strides: Sequence[Sequence[int]]
) -> dict[View, View] | None:
    """Lengthen rows that are short only because some operands repeat in each, by repeating those in memory."""
    *outer, rows, columns = sizes
    if columns % program.isa.vector_bytes == 0 or rows * columns < 16 * _SHORT_ROW:
        return None
    repeats = [bool(steps[-1]) and not any(steps[:-1]) for steps in strides]
    if not all(repeat or steps[-2] == steps[-1] * columns for repeat, steps in zip(repeats, strides, strict=True)):
        return None
    times = max(count for count in range(1, 8 * _SHORT_ROW // columns) if rows % count == 0)
    if times * columns < _SHORT_ROW:
        return None
    shape, joined = (*outer, rows // times, times * columns), {}
    for view, repeat, steps in zip(views, repeats, strides, strict=True):
        joined[view] = view.moved(shape, (*steps[:-2], steps[-2] * times, steps[-1]))
        if repeat:
            with program.once(view.buffer.setup):
                row = copy(
                    program, Expr("load", view.lane, (), view.moved((times, columns), (0, steps[-1]))), (times, columns)
                )
            joined[view] = row.reshape(times * columns).expand(shape)
    return joined


def _join_producer(target: View, expr: Expr) -> bool:
    """Let a deferred result that `expr` reads whole compute `expr` too, while its sums are in the cache."""
    waiting = {view for view in expr.views() if isinstance(view.buffer, Deferred)}
    if len(waiting) != 1:
        return False
    (view,) = waiting
    result, sums = view.buffer, view.expand(target.shape)
    order = sums.memory_order
    if result.stored or sums.offset or sums.size != math.prod(result.shape) or not sums.permute(order).is_dense:
        return False
    moved = {v: v.expand(target.shape).permute(order).try_reshape(result.shape) for v in (target, *expr.views())}
    if None in moved.values():
        return False
    result.emit(moved[target], expr.map_views(lambda v: moved[v] or v), moved[view])
    return True


def _aligned_with(program: Program, model: View, expr: Expr) -> Expr:
    """Copy into the model's order of axes each whole operand that would be read an element at a time."""
    copies = {}
    for view in dict.fromkeys(node.detail for node in expr.nodes() if node.op == "load"):
        spread = view.expand(model.shape)
        if crosses(spread, model) and spread.footprint == spread.size * view.itemsize:
            with program.once(view.buffer.setup):
                copies[view] = copy(program, load(spread), model.shape, model.memory_order)
    return expr.map_views(lambda view: copies.get(view, view)) if copies else expr
