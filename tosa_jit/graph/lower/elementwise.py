"""Operators that compute each element from the same element of their operands."""

from collections.abc import Callable

import numpy as np

from tosa_jit.dtypes import DType
from tosa_jit.graph.lower.context import Context, lowers
from tosa_jit.graph.passes.storage import Role
from tosa_jit.graph.plan.checks import Check
from tosa_jit.graph.plan.expr import Expr, apply, confined, look_up, param, take
from tosa_jit.graph.plan.ranges import EXACT_RANGE
from tosa_jit.ir import Node
from tosa_jit.kernels.lanes import LIMITS, is_float

_PRIMITIVE = {op: op.lower() for op in ("CEIL", "COS", "ERF", "EXP", "FLOOR", "LOG", "SIGMOID", "SIN", "TANH")}
_PRIMITIVE |= {f"{kind}_{op.upper()}": op for kind in ("BITWISE", "LOGICAL") for op in ("and", "or", "xor")}
_PRIMITIVE |= {"BITWISE_NOT": "not", "EQUAL": "eq", "GREATER": "gt", "GREATER_EQUAL": "ge"}


def _lanewise(*ops: str) -> Callable[[Callable[..., Expr]], None]:
    """Register `function(context, node, *numbers)`, which works in the lanes of arithmetic."""

    def register(function: Callable[..., Expr]) -> None:
        @lowers(*ops, role=Role.LANEWISE)
        def lower(c: Context, node: Node) -> Expr:
            operands = node.inputs[: {"MUL": 2, "NEGATE": 1, "TABLE": 1}.get(node.op)]
            return c.encode(function(c, node, *map(c.number, operands)), node.outputs[0])

    return register


def checked(op: str, a: Expr, b: Expr, check: Check) -> Expr:
    """Add or subtract; an integer result must fit its lanes."""
    result = apply(op, a, b)
    if is_float(a.lane):
        return result
    (low, high), (least, most) = EXACT_RANGE[op](a, b), LIMITS[a.lane]
    if least <= low and high <= most:
        return result
    signs = (a ^ result) & ((b ^ result) if op == "add" else (a ^ b))
    wide = "f64" if a.lane == "i64" else "i64"
    return result.require(signs >= 0, check, apply(op, a.to(wide), b.to(wide))).assume(low, high)


def extreme(which: str, node: Node, lane: str) -> str:
    """The primitive for "max" or "min" in the node's NaN mode."""
    return f"{which}_{node.attrs['nan_mode'].lower()}" if is_float(lane) else which


@_lanewise(*_PRIMITIVE)
def _primitive(_: Context, node: Node, *operands: Expr) -> Expr:
    return apply(_PRIMITIVE[node.op], *operands)


@_lanewise("ADD", "SUB")
def _add(c: Context, node: Node, a: Expr, b: Expr) -> Expr:
    return checked(node.op.lower(), a, b, c.check("result_overflows", "the result"))


@_lanewise("MAXIMUM", "MINIMUM")
def _extreme(_: Context, node: Node, a: Expr, b: Expr) -> Expr:
    return apply(extreme(node.op[:3].lower(), node, a.lane), a, b)


@_lanewise("CLAMP")
def _clamp(_: Context, node: Node, x: Expr) -> Expr:
    low, high = param(node.attrs["min_val"], x.lane), param(node.attrs["max_val"], x.lane)
    if is_float(x.lane) and node.attrs["nan_mode"] == "PROPAGATE":
        return high.min(low.max(x))  # both primitives return their second operand for NaN
    return x.max(low).min(high)


@_lanewise("MUL")
def _multiply(c: Context, node: Node, a: Expr, b: Expr) -> Expr:
    shift, scales = c.scalar(node.inputs[2]), node.inputs[0].dtype is DType.INT32
    c.demand(shift.between(0, 63 * scales), c.check("shift_out_of_range", "shift"), shift)
    if is_float(a.lane):
        return a * b
    lane = c.lane(node.outputs[0])
    if not scales or shift.within(0, 0):
        return a.to(lane) * b.to(lane)
    if a.magnitude * b.magnitude >= 1 << 30 or not shift.within(1, 31):
        lane = "i64"
    product, shift = a.to(lane) * b.to(lane), shift.to(lane)
    rounded = ((product >> (shift - 1).max(0).min(62)) + 1) >> 1
    result = rounded if shift.low > 0 else (shift > 0).select(rounded, product.to("i32").to(lane))
    return result.require_between(*LIMITS["i32"], c.check("result_overflows", "the result"))


@_lanewise("INTDIV")
def _divide(c: Context, _: Node, a: Expr, b: Expr) -> Expr:
    least = LIMITS[a.lane][0]
    a = a.require(~b.equals(0), c.check("division_by_zero", "the divisor"), b)
    fits = ~(a.equals(least) & b.equals(-1))
    return a.require(fits, c.check("result_overflows", "the dividend of a division by -1")) / b


@_lanewise("ARITHMETIC_RIGHT_SHIFT", "LOGICAL_LEFT_SHIFT", "LOGICAL_RIGHT_SHIFT")
def _shift(c: Context, node: Node, x: Expr, shift: Expr) -> Expr:
    top, lane = node.inputs[0].dtype.bits - 1, "i64" if x.lane == "i64" else "i32"
    if not shift.within(0, top):
        shift = shift.require(shift.between(0, top), c.check("shift_out_of_range", "the shift")) & top
    shift = shift.to(lane)
    if node.op == "LOGICAL_LEFT_SHIFT":
        return x.to(lane) << shift
    if node.op == "LOGICAL_RIGHT_SHIFT":
        return apply("shr_logical", x if x.lane == lane else x.unsigned(lane), shift)
    x = x.to(lane)
    return (x >> shift) + ((x >> (shift - 1).max(0)) & shift.min(1)) if node.attrs["round"] else x >> shift


@_lanewise("ABS")
def _absolute(c: Context, _: Node, x: Expr) -> Expr:
    if is_float(x.lane):
        return apply("abs", x)
    x = x.require_between(-LIMITS[x.lane][1], LIMITS[x.lane][1], c.check("result_overflows", "the operand"))
    return apply("abs", x).assume(0, x.magnitude)


@_lanewise("NEGATE")
def _negate(c: Context, node: Node, x: Expr) -> Expr:
    offset = c.zero_point(node.inputs[1], "input_zero_point") + c.zero_point(node.inputs[2], "output_zero_point")
    if is_float(x.lane):
        return apply("neg", x)
    if x.lane in ("i8", "i16"):
        return (offset - x.to("i32")).saturate(x.lane)
    return checked("sub", x.like(0), x, c.check("result_overflows", "the result"))


@_lanewise("CLZ")
def _leading_zeros(_: Context, node: Node, x: Expr) -> Expr:
    return apply("clz", x).assume(0, node.inputs[0].dtype.bits)


@_lanewise("LOGICAL_NOT")
def _not(_c: Context, _: Node, x: Expr) -> Expr:
    return x ^ 1


@_lanewise("RECIPROCAL", "RSQRT")
def _reciprocal(_: Context, node: Node, x: Expr) -> Expr:
    return x.like(1) / (apply("sqrt", x) if node.op == "RSQRT" else x)


@lowers("SELECT", role=Role.LANEWISE)
def _select(c: Context, node: Node) -> Expr:
    condition, then, otherwise = map(c.expr, node.inputs)
    return condition.equals(0).select(otherwise, then)


@_lanewise("TABLE")
def _table(c: Context, node: Node, x: Expr) -> Expr:
    table, size = c.dense(node.inputs[1]), 256 if x.lane == "i8" else 513
    if table.size != size:
        length = param(table.size, "i64")
        c.demand(length.equals(size), c.check("table_size", "the table's length"), length)
        return x
    first = table.cut(0, 0, 1).reshape(*[1] * node.inputs[0].rank)
    if x.lane == "i8":
        return look_up(table, x ^ -128)
    x = x.to("i32")
    index = confined((x >> 7) + 256, 512)
    base, following = (take(first.moved(first.shape, first.strides, 2 * k), index).to("i32") for k in (0, 1))
    slope, known = following - base, table.known()
    if known is not None:
        slopes = np.diff(known.astype(np.int32))
        slope = slope.assume(int(slopes.min()), int(slopes.max()))
    slope = slope.require_between(*LIMITS["i16"], c.check("table_slope", "the difference of two entries"))
    return ((base << 7) + slope * (x & 127)).assume(-(1 << 22), 1 << 22)
