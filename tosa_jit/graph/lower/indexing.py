"""Operators that read or write at computed positions: the gathers, SCATTER and RESIZE."""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tosa_jit.dtypes import Array, Shape
from tosa_jit.graph.lower.blocks import join_blocks
from tosa_jit.graph.lower.context import Context, lowers
from tosa_jit.graph.lower.layout import before_reshape, reshaped
from tosa_jit.graph.plan.expr import Expr, apply, confined, load, look_up, param, position, take
from tosa_jit.graph.plan.views import View, constant
from tosa_jit.ir import Node, Value
from tosa_jit.kernels.elementwise import MOST_INTERLEAVED

_TABLE_ENTRIES = 256
_ELEMENT_COST = 8  # of storing an element alone, over that of transposing it
_LONG_ROW, _MANY_OUTPUTS = 16, 4096  # from which RESIZE gains by steps of their own for the edges


def _along(values: Array, shape: Shape, axis: int, lane: str) -> Expr:
    """One constant for each position of an axis."""
    return param(values.reshape([-1 if other == axis else 1 for other in range(len(shape))]), lane)


def _rows(c: Context, indices: Value, count: int, is_stored: bool = True) -> Expr:
    """Checked indices, with a third axis of size 1. They are stored first, unless each is going to be read once."""
    index = load(c.view(indices)) if is_stored else c.expr(indices)
    index = index.map_views(lambda view: view.expand(indices.shape).reshape(*indices.shape, 1))
    check = c.check("index_out_of_range", f"an index into {count} rows")
    return confined(index.require(index.between(0, param(count - 1, index.lane)), check), count).to("i64")


def _pick(view: View, axis: int, index: Expr) -> Expr:
    """The elements at the given positions of one axis."""
    return take(view.cut(axis, 0, 1), index.to("i64") * param(view.strides[axis] // view.itemsize, "i64"))


@lowers("GATHER")
def _gather(c: Context, node: Node) -> Expr:
    values, indices = c.view(node.inputs[0]), node.inputs[1]
    (batch, count, channels), entries = values.shape, values.known()
    if evenly := _evenly_spaced(values, indices.data):
        return load(evenly)
    if entries is not None and values.lane == "i8" and batch == channels == 1 and count <= _TABLE_ENTRIES:
        return look_up(constant(np.resize(entries, _TABLE_ENTRIES), "i8"), _rows(c, indices, count, False).to("i8"))
    return _pick(values, 1, _rows(c, indices, count))


def _evenly_spaced(values: View, indices: Array | None) -> View | None:
    """The rows that constant indices pick, if strides can express that. Exporters write a slice with a step so."""
    if indices is None or values.buffer.is_fixed:
        return None
    known = np.asarray(indices)
    (first, last), count = known[0, [0, -1]].tolist(), known.shape[1]
    step = (last - first) // max(count - 1, 1)
    is_inside = 0 <= first < values.shape[1] and 0 <= last < values.shape[1]
    return values.cut(1, first, count, step) if is_inside and (known == first + step * np.arange(count)).all() else None


@lowers("ROW_GATHER", "ROW_GATHER_BLOCK_SCALED")
def _gather_rows(c: Context, node: Node) -> list[Expr]:
    *parts, indices, row_count = node.inputs
    count, given = node.outputs[0].shape[1] // indices.shape[1], c.scalar(row_count)
    check = c.check("output_shape_mismatch", f"row_count, which must give {node.outputs[0].type},")
    c.demand(
        (given.to("i64") * param(indices.shape[1], "i64")).equals(param(node.outputs[0].shape[1], "i64")), check, given
    )
    starts = parts[0].shape[1] - count + 1
    if starts < 1 or count * indices.shape[1] != node.outputs[0].shape[1]:  # no run is right, and none may be read
        c.demand(param(0, "i1"), c.check("index_out_of_range", f"row_count, with {parts[0].shape[1]} rows,"), given)
        return [param(0, c.lane(output)) for output in node.outputs]
    index = _rows(c, indices, starts).map_views(lambda view: view.reshape(*view.shape, 1))
    views = [*map(c.view, parts)]
    if halves := c.block_parts.get(views[0]):
        return [load(join_blocks(c, *[_runs(c, half, index, indices.shape, count) for half in halves]))]
    return [load(_runs(c, view, index, indices.shape, count)) for view in views]


def _runs(c: Context, view: View, index: Expr, index_shape: Shape, count: int) -> View:
    """`count` rows from each index on."""
    (batch, _, channels), step = view.shape, view.strides[1] // view.itemsize
    runs = take(view.cut(1, 0, count).reshape(batch, 1, count, channels), index * param(step, "i64"))
    return c.writer.copy(runs, (*index_shape, count, channels)).reshape(batch, index_shape[1] * count, channels)


@lowers("SCATTER")
def _scatter(c: Context, node: Node) -> Expr:
    """The result keeps the layout that the values have in memory, so that the transposes around SCATTER cancel."""
    values, indices, updates = node.inputs
    (index, writers), new_rows = _distinct_rows(c, indices, values.shape[1]), c.view(updates)
    if writers and updates.shape == values.shape and not c.expr(values).checked:  # every row is new
        return _pick(new_rows, 1, confined(load(writers), values.shape[1]))
    old = _rows_in_memory(c.expr(values), values.shape, indices.shape[1])
    result = c.writer.allocate(c.lane(values), *((old.shape, old.memory_order) if old else (values.shape,)))
    c.writer.write(result, load(old) if old else c.expr(values))
    shape = (*indices.shape, *result.shape[2:])
    index = index.map_views(lambda view: view.reshape(*view.shape[:2], *[1] * (len(shape) - 2)))
    step = param(result.strides[1] // result.itemsize, "i64")
    c.writer.write(result.cut(1, 0, 1).expand(shape), load(new_rows.reshape(*shape)), index * step)
    return reshaped(c, result, values.shape)


def _distinct_rows(c: Context, indices: Value, count: int) -> tuple[Expr, View | None]:
    """SCATTER's indices and, if there are several, which of them names each row.

    They are checked in steps of their own, so that a run stops before it writes a wrong row.
    """
    index, shape = _rows(c, indices, count), (*indices.shape, 1)
    if indices.shape[1] == 1:
        return load(c.writer.copy(index, shape)) if index.checked else index, None
    writers = c.writer.allocate("i32", (shape[0], count, 1))  # of two turns with one index, one finds the other's mark
    turn = position(shape, 1, "i32")
    c.writer.write(writers.cut(1, 0, 1).expand(shape), turn, index)
    c.demand(_pick(writers, 1, index).equals(turn), c.check("index_repeated", "a repeated index"), index, shape)
    return index, writers


def _rows_in_memory(values: Expr, shape: Shape, new_rows: int) -> View | None:
    """The values where they lie, as the batch, the rows and any number of axes of channels; if that suits SCATTER."""
    original, old_shape = before_reshape(values, shape)
    if original.op != "load" or original.is_fixed:
        return None
    whole: View = original.detail.expand(old_shape)
    view = whole.try_reshape((*shape[:2], *_last_axes(whole.shape, shape[2])))
    if not view or view.footprint < view.size * view.itemsize:
        return None
    are_rows_columns = view.strides[1] == view.itemsize  # then a row is written an element at a time
    return None if are_rows_columns and new_rows * _ELEMENT_COST > shape[1] else view


def _last_axes(shape: Shape, size: int) -> Shape:
    """Factors of `size` that follow the last axes of a shape as far as they can."""
    factors: list[int] = []
    for extent in reversed(shape):
        if size > extent and size % extent == 0:
            factors.insert(0, extent)
            size //= extent
        else:
            break
    return size, *factors


class _Samples(NamedTuple):
    """Where the outputs along one axis lie in the input: at `whole + part / unit`."""

    whole: Array
    part: Array
    unit: int

    def cut(self, first: int, end: int) -> "_Samples":
        return _Samples(self.whole[first:end], self.part[first:end], self.unit)


@lowers("RESIZE")
def _resize(c: Context, node: Node) -> Expr:
    """One axis after the other. The pass that leaves less goes first."""
    view, scales, offsets = c.view(node.inputs[0]), c.ints(node.inputs[1]), c.ints(node.inputs[2])
    result, shape, output = load(view), view.shape, node.outputs[0]
    rows_first = output.shape[1] * shape[2] < shape[1] * output.shape[2] and output.shape[1] < shape[1]
    for axis, is_last in zip((1, 2) if rows_first else (2, 1), (False, True), strict=True):
        view, (unit, step) = c.writer.realise(result, shape), scales[2 * axis - 2 : 2 * axis]
        shape = (*shape[:axis], output.shape[axis], *shape[axis + 1 :])
        samples = _Samples(*np.divmod(np.arange(shape[axis]) * step + offsets[axis - 1], unit), unit)
        sample = functools.partial(_sampled, c, node, is_last)
        by_phases = _by_phases(c, view, samples, step, sample) if axis == 2 and shape[3] == 1 else None
        result = by_phases or sample(view, axis, samples)
    return result


def _sampled(c: Context, node: Node, is_last: bool, view: View, axis: int, samples: _Samples) -> Expr:
    """One pass of RESIZE."""
    (whole, part, unit), dtype, output = samples, node.inputs[0].dtype, node.outputs[0]
    ends = np.clip([whole, whole + 1], 0, view.shape[axis] - 1)
    if node.attrs["mode"] != "BILINEAR":
        return _pick(view, axis, _along(np.where(2 * part >= unit, ends[1], ends[0]), view.shape, axis, "i64"))
    near, far = (c.decode(_pick(view, axis, _along(end, view.shape, axis, "i64")), dtype) for end in ends)
    if dtype.is_float:
        weights = [_along(share / unit, view.shape, axis, near.lane) for share in (unit - part, part)]
        result = apply("fma", far, weights[1], near * weights[0])
    else:
        lane, low, high = c.lane(output) if is_last else "i32", near.low * unit, near.high * unit
        weights = [_along(share, view.shape, axis, lane) for share in (unit - part, part)]
        result = (near.to(lane) * weights[0] + far.to(lane) * weights[1]).assume(low, high)
    return c.encode(result, output) if is_last else result


def _by_phases(
    c: Context, view: View, samples: _Samples, step: int, sample: Callable[[View, int, _Samples], Expr]
) -> Expr | None:
    """Resize rows of one channel with no gather, if every few outputs lie a few whole inputs further on.

    Those outputs then stand for the channels of a pixel. Only the edges, whose positions are clamped, are gathered.
    """
    (batch, height, width, _), outputs = view.shape, len(samples.whole)
    phases, stride = (x // math.gcd(samples.unit, step) for x in (samples.unit, step))
    first, end = np.searchsorted(samples.whole, (0, width - 1)).tolist()
    pixels = (end - first) // phases
    if max(phases, stride) > MOST_INTERLEAVED or pixels < _LONG_ROW or batch * height * outputs < _MANY_OUTPUTS:
        return None
    period, end = samples.cut(first, first + phases), first + pixels * phases
    starts, whole = view.cut(2, int(period.whole[0]), pixels, stride), period.whole - period.whole[0]
    windows = starts.moved((*starts.shape[:3], int(whole[-1]) + 2), (*starts.strides[:3], view.strides[2]))
    inside, everywhere = sample(windows, 3, period._replace(whole=whole)), sample(view, 2, samples)
    result = c.writer.allocate(inside.lane, (batch, height, outputs, 1), limits=(everywhere.low, everywhere.high))
    c.writer.write(result.cut(2, first, end - first).reshape(batch, height, pixels, phases), inside)
    for left, right in ((0, first), (end, outputs)):
        if left < right:
            c.writer.write(result.cut(2, left, right - left), sample(view, 2, samples.cut(left, right)))
    return load(result)
