"""Reductions along one axis, ARGMAX and ARGMIN."""

import numpy as np

from tosa_jit.dtypes import Array, Shape
from tosa_jit.graph.lower.context import Context, lowers
from tosa_jit.graph.lower.elementwise import extreme
from tosa_jit.graph.passes.fusion import Role
from tosa_jit.graph.tensor import maps
from tosa_jit.graph.tensor.expr import Expr, load, param
from tosa_jit.graph.tensor.views import LIMITS, NUMPY
from tosa_jit.ir import Node

_REDUCER = {"REDUCE_ALL": "and", "REDUCE_ANY": "or", "REDUCE_PRODUCT": "mul", "REDUCE_SUM": "add"}


def along(values: Array, shape: Shape, axis: int, lane: str) -> Expr:
    """One constant for each position of an axis."""
    return param(values.reshape([-1 if other == axis else 1 for other in range(len(shape))]), lane)


@lowers(*_REDUCER, "REDUCE_MAX", "REDUCE_MIN", role=Role.REDUCE)
def _reduce(c: Context, node: Node) -> Expr:
    x, shape, axis = c.number(node.inputs[0]), node.inputs[0].shape, node.attrs["axis"]
    reducer, site = _REDUCER.get(node.op) or extreme(node.op[-3:].lower(), node, x.lane), None
    low, high = x.low, x.high
    if reducer == "mul":
        x = x.to("f64")  # the specification's reference overflows no sooner
    elif reducer == "add" and x.lane[0] == "i":
        low, high = min(low * shape[axis], 0), max(high * shape[axis], 0)
        if low < LIMITS[x.lane][0] or high > LIMITS[x.lane][1]:
            reducer, site = "checked_add", c.site("sum_overflows", "the term that takes the sum out of range")
    result = maps.reduce(c.program, x, shape, axis, reducer, site)
    if x.lane[0] == "i" and reducer not in ("and", "or"):
        result.buffer.limits = max(low, LIMITS[x.lane][0]), min(high, LIMITS[x.lane][1])
    return c.encode(load(result), node.outputs[0])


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
    if c.numpy(source).itemsize <= 2 and count <= 1 << 16:
        # One pass: below the value, the key holds the index, inverted so that the first of equals wins.
        key = (_rank(c, node).to("i32") << 16) | along(0xFFFF - np.arange(count), shape, axis, "i32")
        best = load(maps.reduce(c.program, key, shape, axis, "max").reshape(*output.shape))
        return ((best & 0xFFFF) ^ 0xFFFF).assume(0, count - 1).to(c.lane(output))
    x = c.decode(load(c.view(source)), source.dtype)
    best = load(maps.reduce(c.program, x, shape, axis, extreme(node.op[3:].lower(), node, x.lane)))
    found = x.equals(best)
    if source.dtype.is_float:  # the first NaN wins; or, where they are ignored, wins only if there is nothing else
        found |= ~x.equals(x) if node.attrs["nan_mode"] == "PROPAGATE" else ~best.equals(best)
    lane = "i32" if count <= 1 << 31 else "i64"
    index = found.select(along(np.arange(count), shape, axis, lane), param(count - 1, lane))
    first = maps.reduce(c.program, index, shape, axis, "min")
    first.buffer.limits = 0, count - 1
    return load(first.reshape(*output.shape)).to(c.lane(output))
