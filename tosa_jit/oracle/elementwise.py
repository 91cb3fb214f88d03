"""Operators that compute each output element from the input elements at the same place."""

import math
from typing import Any

import numpy as np

from tosa_jit.dtypes import Array, DType
from tosa_jit.ir import Node
from tosa_jit.oracle.numerics import (
    apply_scale_16,
    apply_scale_32,
    fitting,
    maximum,
    minimum,
    require,
    unbounded,
    zero_extend,
    zero_point,
)
from tosa_jit.oracle.registry import Function, defines
from tosa_jit.spec.number_formats import narrow, widen

_PLAIN: dict[str, Function] = {
    "BITWISE_AND": np.bitwise_and,
    "BITWISE_NOT": np.invert,
    "BITWISE_OR": np.bitwise_or,
    "BITWISE_XOR": np.bitwise_xor,
    "CEIL": np.ceil,
    "COS": np.cos,
    "EQUAL": np.equal,
    "ERF": np.vectorize(math.erf, otypes=[np.float64]),
    "EXP": np.exp,
    "FLOOR": np.floor,
    "GREATER": np.greater,
    "GREATER_EQUAL": np.greater_equal,
    "LOG": np.log,
    "LOGICAL_AND": np.logical_and,
    "LOGICAL_NOT": np.logical_not,
    "LOGICAL_OR": np.logical_or,
    "LOGICAL_XOR": np.logical_xor,
    "RECIPROCAL": lambda x: 1 / x,
    "RSQRT": lambda x: 1 / np.sqrt(x),
    "SIGMOID": lambda x: 1 / (1 + np.exp(-x)),
    "SIN": np.sin,
    "TANH": np.tanh,
}
_MAY_OVERFLOW: dict[str, Function] = {"ABS": np.abs, "ADD": np.add, "SUB": np.subtract}


@defines(*_PLAIN)
def plain(node: Node, *inputs: Array) -> Any:
    return _PLAIN[node.op](*inputs)


@defines(*_MAY_OVERFLOW)
def checked(node: Node, *inputs: Array) -> Array:
    dtype = node.outputs[0].dtype
    return fitting(_MAY_OVERFLOW[node.op](*(unbounded(x, dtype) for x in inputs)), dtype)[..., 0]


@defines("CLZ")
def leading_zeros(node: Node, x: Array) -> Any:
    bits = node.outputs[0].dtype.bits
    return (x >= 0) * sum((x >> place) == 0 for place in range(bits))


@defines("MAXIMUM", "MINIMUM")
def extreme(node: Node, a: Array, b: Array) -> Array:
    return (maximum if node.op == "MAXIMUM" else minimum)(a, b, node.attrs["nan_mode"])


@defines("CLAMP")
def clamp(node: Node, x: Array) -> Array:
    dtype, nan_mode = node.outputs[0].dtype, node.attrs["nan_mode"]
    low, high = (widen(narrow(np.asarray(node.attrs[name], x.dtype), dtype)) for name in ("min_val", "max_val"))
    return minimum(maximum(x, low, nan_mode), high, nan_mode)


@defines("ARITHMETIC_RIGHT_SHIFT", "LOGICAL_LEFT_SHIFT", "LOGICAL_RIGHT_SHIFT")
def shift_bits(node: Node, x: Array, shift: Array) -> Any:
    dtype = node.outputs[0].dtype
    require((shift >= 0) & (shift < dtype.bits), "shift_out_of_range", shift=shift)
    if node.op == "LOGICAL_LEFT_SHIFT":
        return x << shift
    if node.op == "LOGICAL_RIGHT_SHIFT":
        return zero_extend(x, dtype) >> zero_extend(shift, dtype)
    last_bit_out = ((x << 1) >> shift) & 1
    return (x >> shift) + (last_bit_out if node.attrs["round"] else 0)


@defines("INTDIV")
def intdiv(node: Node, a: Array, b: Array) -> Array:
    require(b != 0, "division_by_zero", divisor=b)
    dtype = node.outputs[0].dtype
    a, b = unbounded(a, dtype), unbounded(b, dtype)
    return fitting(np.sign(a) * np.sign(b) * (np.abs(a) // np.abs(b)), dtype)[..., 0]


@defines("MUL")
def mul(node: Node, a: Array, b: Array, shift: Array) -> Any:
    limit = 63 if node.inputs[0].dtype is DType.INT32 else 0
    require((shift >= 0) & (shift <= limit), "shift_out_of_range", shift=shift)
    if shift[0] == 0:
        return a * b
    # Rounds as adding 1 << (shift - 1) does, which could overflow int64.
    return fitting((((a * b) >> (shift[0] - 1)) + 1) >> 1, DType.INT32)


@defines("POW")
def power(node: Node, x: Array, y: Array) -> Any:
    require(np.isfinite(x) & np.isfinite(y) & ((x > 0) | ((x == 0) & (y > 0))), "pow_domain", base=x, exponent=y)
    return np.abs(x) ** y


@defines("NEGATE")
def negate(node: Node, x: Array, input_zp: Array, output_zp: Array) -> Any:
    dtype = node.outputs[0].dtype
    before, after = zero_point(input_zp, dtype, "input_zero_point"), zero_point(output_zp, dtype, "output_zero_point")
    if dtype.is_float:
        return -x
    if dtype is DType.INT64:
        return fitting(-unbounded(x, dtype), dtype)[..., 0]
    return np.clip(fitting(after - (x - before), DType.INT32), *dtype.limits)


@defines("TABLE")
def lookup(node: Node, x: Array, table: Array) -> Any:
    is_8_bit = node.inputs[0].dtype is DType.INT8
    require(len(table) == (256 if is_8_bit else 513), "table_size", length=len(table))
    if is_8_bit:
        return table[x + 128]
    index, fraction = (x + 32768) >> 7, x & 0x7F
    slope = fitting(table[index + 1] - table[index], DType.INT16, "table_slope")
    return (table[index] << 7) + slope * fraction


@defines("CAST")
def cast(node: Node, x: Array) -> Any:
    source, target = node.inputs[0].dtype, node.outputs[0].dtype
    if node.attrs.get("input_unsigned"):
        x = zero_extend(x, source)
    if target is DType.BOOL:
        return x != 0
    if target.is_float:
        return x.astype(np.float64)
    if source.is_float:
        require(~np.isnan(x), "cast_of_nan", input=x)
        return np.clip(np.rint(x), *target.limits)
    return x


@defines("RESCALE")
def rescale(node: Node, x: Array, multiplier: Array, shift: Array, input_zp: Array, output_zp: Array) -> Any:
    source, target, attrs = node.inputs[0].dtype, node.outputs[0].dtype, node.attrs
    before = zero_point(input_zp, source, "input_zero_point", unsigned=attrs["input_unsigned"])
    after = zero_point(output_zp, target, "output_zero_point", unsigned=attrs["output_unsigned"])
    value = (zero_extend(x, source) if attrs["input_unsigned"] else x) - before
    if not attrs["per_channel"]:
        multiplier, shift = multiplier[0], shift[0]
    if attrs["scale32"]:  # SINGLE_ROUND meets the bound of INEXACT_ROUND
        result = apply_scale_32(value, multiplier, shift, double_round=attrs["rounding_mode"] == "DOUBLE_ROUND")
    else:
        result = apply_scale_16(value, multiplier, shift)
    limits = (0, (1 << target.bits) - 1) if attrs["output_unsigned"] else target.limits
    return np.clip(fitting(result + after, DType.INT32), *limits)
