"""Reductions along one axis, ARGMAX and ARGMIN."""

import math

import numpy as np

from tosa_jit.dtypes import DType, Shape
from tosa_jit.graph.lower.context import Context, lowers
from tosa_jit.graph.lower.elementwise import extreme
from tosa_jit.graph.passes.storage import Role
from tosa_jit.graph.plan.checks import Check
from tosa_jit.graph.plan.expr import Expr, apply, confined, load, param, position, take
from tosa_jit.graph.plan.ranges import Range
from tosa_jit.graph.plan.records import Branch, Reduce
from tosa_jit.graph.plan.views import View
from tosa_jit.graph.plan.writer import is_innermost, natural_order
from tosa_jit.ir import Node, Value
from tosa_jit.kernels.lanes import LIMITS, NUMPY, Lane, is_float
from tosa_jit.kernels.reduce import CHECKED_ADD, lanes_of_sum

_REDUCER = {"REDUCE_ALL": "and", "REDUCE_ANY": "or", "REDUCE_PRODUCT": "mul", "REDUCE_SUM": "add"}
_MANY_ROWS = 64  # from which `Writer.reduce` takes a row in one piece
_CHEAP = 4  # the weight of an expression that may be written out for several terms
_VERY_LONG = 1 << 17  # elements of an axis that must be shared among threads, whatever its divisors
_LEAST_PARTS, _MOST_PARTS = 8, 64  # into which a long axis should divide
_NARROW, _WIDE, _LONG = 16, 256, 1 << 13  # elements: in a row, in rows side by side, and in all the rows
_RECENT = 8  # records


@lowers(*_REDUCER, "REDUCE_MAX", "REDUCE_MIN", role=Role.REDUCE)
def _reduce(c: Context, node: Node) -> Expr:
    x, shape, axis = c.number(node.inputs[0]), node.inputs[0].shape, node.attrs["axis"]
    reducer, check = _REDUCER.get(node.op) or extreme(node.op[-3:].lower(), node, x.lane), None
    if reducer == "or" and (from_maximum := _any_above_minus_infinity(c, x, shape, axis)):
        return from_maximum
    low, high = x.low, x.high
    if reducer == "mul":
        x = x.to("f64")  # the specification's reference overflows no sooner
    elif reducer == "add" and not is_float(x.lane):
        low, high = min(low * shape[axis], 0), max(high * shape[axis], 0)
        if low < LIMITS[x.lane][0] or high > LIMITS[x.lane][1]:
            reducer, check = CHECKED_ADD, c.check("sum_overflows", "the term that takes the sum out of range")
    has_range = not is_float(x.lane) and reducer not in ("and", "or")
    limits = (max(low, LIMITS[x.lane][0]), min(high, LIMITS[x.lane][1])) if has_range else None
    if check and x.lane == "i32" and _has_few_columns(shape, axis) and not c.writer.is_folding:
        return _checked_sum(c, x, shape, axis, check)
    if reducer in ("mul", CHECKED_ADD):  # these take their terms in order
        return c.encode(load(c.writer.reduce(x, shape, axis, reducer, check, limits)), node.outputs[0])
    return c.encode(_in_parts(c, x, shape, axis, reducer, limits), node.outputs[0])


def _in_parts(c: Context, x: Expr, shape: Shape, axis: int, reducer: str, limits: Range | None) -> Expr:
    """Reduce in a way that fills vectors and threads. The order of terms depends on the shape alone."""
    length = shape[axis]
    is_long = _is_narrow(shape, axis) or (length >= _VERY_LONG and math.prod(shape) // length < _MANY_ROWS)
    if is_long and length > _MOST_PARTS and all(length % parts for parts in range(_LEAST_PARTS, _MOST_PARTS + 1)):
        whole = length - length % _MOST_PARTS
        pieces = (_terms(x, shape, axis, *span) for span in ((0, whole), (whole, length - whole)))
        first, rest = (_in_parts(c, *piece, axis, reducer, limits) for piece in pieces)
        return load(c.writer.copy(apply(reducer, first, rest), _resized(shape, axis, 1)))
    if (count := _rows_side_by_side(shape, axis)) > 1:
        x, shape = _interleaved(c, x, shape, axis, reducer, count)
    elif is_float(x.lane) and _lies_across(x, shape, axis):
        return _as_innermost(c, x, shape, axis, reducer)
    return load(c.writer.reduce(x, shape, axis, reducer, None, limits))


def _resized(shape: Shape, axis: int, *sizes: int) -> Shape:
    return *shape[:axis], *sizes, *shape[axis + 1 :]


def _terms(x: Expr, shape: Shape, axis: int, first: int, count: int) -> tuple[Expr, Shape]:
    return x.map_views(lambda view: view.expand(shape).cut(axis, first, count)), _resized(shape, axis, count)


def _checked_sum(c: Context, x: Expr, shape: Shape, axis: int, check: Check) -> Expr:
    """Add i32 terms in any order, and work out each partial sum, in order, only if one of them might not fit.

    Each term is raised by 2^30 / length and read as unsigned. If those add up to less than 2^31, none was negative, so
    every partial sum of the terms lies between -2^30 and 2^31.
    """
    lift = (1 << 30) // shape[axis]
    totals = largest = _in_parts(c, (x + param(lift, "i32")).unsigned("i64"), shape, axis, "add", None)
    sizes = _resized(shape, axis, 1)
    for other in [other for other, size in enumerate(sizes) if size > 1]:
        found = c.writer.reduce(largest, sizes, other, "max")
        largest, sizes = load(found), found.shape
    condition = c.writer.realise((largest > LIMITS["i32"][1]).to("i8"), sizes)
    with c.writer.nested() as in_order:
        c.writer.reduce(x, shape, axis, CHECKED_ADD, check)
    c.writer.main.append(Branch(condition, tuple(in_order), (), c.writer.sources))
    return (totals - param(lift * shape[axis], "i64")).to("i32")


def _is_narrow(shape: Shape, axis: int) -> bool:
    """Whether a long outer axis has too few elements after it to fill a vector."""
    columns = math.prod(shape[axis + 1 :])
    return 1 < columns < _NARROW and shape[axis] * columns >= _LONG


def _has_few_columns(shape: Shape, axis: int) -> bool:
    """Whether an outer axis, taken in order, would leave lanes or threads idle."""
    size, columns = math.prod(shape), math.prod(shape[axis + 1 :])
    return _is_narrow(shape, axis) or (columns > 1 and size >= _VERY_LONG and size // shape[axis] < _MANY_ROWS)


def _rows_side_by_side(shape: Shape, axis: int) -> int:
    """How many positions of the axis to take at a time."""
    most = _WIDE // math.prod(shape[axis + 1 :]) if _is_narrow(shape, axis) else 1
    return max(count for count in range(1, most + 1) if shape[axis] % count == 0)


def _interleaved(c: Context, x: Expr, shape: Shape, axis: int, reducer: str, count: int) -> tuple[Expr, Shape]:
    """Reduce an axis to `count` totals, of which each takes every `count`-th term."""
    split, reduced = _resized(shape, axis, shape[axis] // count, count), _resized(shape, axis, count)
    totals = c.writer.reduce(x.map_views(lambda view: view.expand(shape).reshape(*split)), split, axis, reducer)
    return load(totals.reshape(*reduced)), reduced


def _lies_across(x: Expr, shape: Shape, axis: int) -> bool:
    """Whether the innermost axis of many rows has been transposed to there, and memory has another innermost."""
    if shape[axis] < 4 or math.prod(shape[:axis]) < _MANY_ROWS or x.weight > _CHEAP:
        return False
    return is_innermost(axis, range(len(shape)), shape) and not is_innermost(axis, natural_order(x, shape), shape)


def _as_innermost(c: Context, x: Expr, shape: Shape, axis: int, reducer: str) -> Expr:
    """Take the terms where they lie, but in the order that `ReduceTile` has for an innermost axis."""
    length, parts = shape[axis], lanes_of_sum(shape[axis], reducer)
    whole, rest = length - length % parts, length % parts
    firsts = _terms(x, shape, axis, 0, whole)
    if whole > parts:
        firsts = _interleaved(c, *firsts, axis, reducer, parts)
    totals = [_terms(*firsts, axis, lane, 1)[0] for lane in range(parts)]
    if whole == parts and reducer == "add":  # a sum starts from 0, which turns -0 into +0
        totals = [total + 0 for total in totals]
    for lane in range(parts - rest if reducer == "add" else 0, parts) if rest else ():  # the last vector overlaps
        totals[lane] = apply(reducer, totals[lane], _terms(x, shape, axis, length - parts + lane, 1)[0])
    while half := len(totals) // 2:
        totals = [apply(reducer, *pair) for pair in zip(totals[:half], totals[half:], strict=True)]
    return load(c.writer.realise(totals[0], _resized(shape, axis, 1)))


def _any_above_minus_infinity(c: Context, flags: Expr, shape: Shape, axis: int) -> Expr | None:
    """PyTorch's softmax asks whether any score differs from -inf. The maximum that it has just taken knows."""
    equal = flags.args[0].args[0] if flags.op == "xor" and flags.args[0].op == "convert" else None
    if not equal or equal.op != "eq" or not flags.args[1].within(1, 1):
        return None
    scores, least = equal.args
    if scores.op != "load" or not least.is_constant or least.detail != -np.inf:
        return None
    for record in c.writer.main[-_RECENT:]:
        if not isinstance(record, Reduce) or (record.reducer, record.expr.op) != ("max_propagate", "load"):
            continue
        if (record.expr.detail, record.shape, record.axis) == (scores.detail, shape, axis):
            return flags.replace(scores, load(record.target))
    return None


def _rank(c: Context, node: Node) -> Expr:
    """An integer that orders the 8- or 16-bit input so that the greatest wins."""
    x, dtype, least_wins = c.expr(node.inputs[0]), node.inputs[0].dtype, node.op == "ARGMIN"
    if dtype.is_int:
        return x ^ -1 if least_wins else x
    least, most = LIMITS[x.lane]
    codes = np.arange(most + 1, dtype=NUMPY[x.lane])
    with np.errstate(invalid="ignore"):
        last_number = int(codes[~np.isnan(codes.view(dtype.numpy))].max())
    size, nan = x & most, param(most if node.attrs["nan_mode"] == "PROPAGATE" else least, x.lane)
    return (size > last_number).select(nan, (x >= 0 if least_wins else x < 0).select(size.like(0) - size, size))


@lowers("ARGMAX", "ARGMIN", role=Role.REDUCE)
def _position(c: Context, node: Node) -> Expr:
    source, output, axis = node.inputs[0], node.outputs[0], node.attrs["axis"]
    shape, count = source.shape, source.shape[axis]
    lane = "i32" if count <= 1 << 31 else "i64"
    if lane == "i32" and (parts := _rows_side_by_side(shape, axis)) > 1:
        return _first_best(c, node, *_candidates(c, node, parts))
    if c.numpy(source).itemsize <= 2 and count <= 1 << 16:
        # One pass: below the value, the key holds the index, inverted so that the first of equals wins.
        key = (_rank(c, node).to("i32") << 16) | (_positions(shape, axis, lane) ^ 0xFFFF)
        best = load(c.writer.reduce(key, shape, axis, "max").reshape(*output.shape))
        return ((best & 0xFFFF) ^ 0xFFFF).assume(0, count - 1).to(c.lane(output))
    return _first_best(c, node, c.view(source), position(shape, axis, lane))


def _positions(shape: Shape, axis: int, lane: Lane) -> Expr:
    """Where it can, it counts on through short rows, so that they lie end to end in every operand."""
    size, length = math.prod(shape), shape[axis]
    if length not in (2, 4, 8, 16) or math.prod(shape[axis + 1 :]) > 1 or size > LIMITS[lane][1]:
        return position(shape, axis, lane)
    return position((size,), 0, lane).map_views(lambda view: view.reshape(*shape)) & param(length - 1, lane)


def _candidates(c: Context, node: Node, parts: int) -> tuple[View, Expr]:
    """The winners of so many interleaved parts of the axis, and their indices."""
    source, axis = node.inputs[0], node.attrs["axis"]
    split = c.view(source).reshape(*_resized(source.shape, axis, source.shape[axis] // parts, parts))
    shape = _resized(source.shape, axis, parts)
    operand = c.new_value(load(split), source.dtype, split.shape)
    turns = load(c.writer.realise(c.lower_as(node.op, [operand], Value("", DType.INT32, shape), node.attrs), shape))
    offsets = confined(turns, split.shape[axis]).to("i64") * param(split.strides[axis] // split.itemsize, "i64")
    winners = c.writer.copy(take(split.cut(axis, 0, 1).reshape(*shape), offsets), shape)
    return winners, turns * param(parts, "i32") + position(shape, axis, "i32")


def _first_best(c: Context, node: Node, values: View, indices: Expr) -> Expr:
    """The least index among those of the values that win."""
    source, output, axis = node.inputs[0], node.outputs[0], node.attrs["axis"]
    x, last = c.decode(load(values), source.dtype), source.shape[axis] - 1
    best = load(c.writer.reduce(x, values.shape, axis, extreme(node.op[3:].lower(), node, x.lane)))
    found = x.equals(best)
    if source.dtype.is_float:  # the first NaN wins; or, where they are ignored, wins only if there is nothing else
        found |= ~x.equals(x) if node.attrs["nan_mode"] == "PROPAGATE" else ~best.equals(best)
    index = found.select(indices, param(last, indices.lane))
    first = c.writer.reduce(index, values.shape, axis, "min", limits=(0, last))
    return load(first.reshape(*output.shape)).to(c.lane(output))
