"""CAST and RESCALE."""

import numpy as np

from tosa_jit.dtypes import Array, DType
from tosa_jit.graph.lower.affine import straightened
from tosa_jit.graph.lower.blocks import joined, quantise, store_blocks
from tosa_jit.graph.lower.context import Context, lowers
from tosa_jit.graph.lower.elementwise import checked
from tosa_jit.graph.lower.scaling import largest, least, scale, scale_wide
from tosa_jit.graph.passes.storage import Role
from tosa_jit.graph.plan.expr import Expr, apply, load, param
from tosa_jit.ir import Node, Value
from tosa_jit.kernels.lanes import LIMITS, is_float


@lowers("CAST", role=Role.LANEWISE)
def _cast(c: Context, node: Node) -> Expr:
    (source,), (output,) = node.inputs, node.outputs
    if output.dtype.is_block_scaled:
        values, scales = quantise(c, source, output.dtype.unscaled)
        codes = Expr("encode", "i8", (values.to("f32"),), output.dtype.unscaled.label)
        return load(store_blocks(c.writer, joined(codes, load(scales)), output.shape))
    x = c.number(source)
    if node.attrs.get("input_unsigned") and x.lane != "i64":
        x = x.unsigned("i64" if x.lane == "i32" else "i32")
    if output.dtype is DType.BOOL:
        return (~x.equals(0)).to("i8")
    if is_float(x.lane) and output.dtype.is_int:
        return _to_integer(x.require(x.equals(x), c.check("cast_of_nan", "the input")), c.lane(output))
    if x.lane in ("i32", "i64") and output.dtype is DType.BF16 and not c.precise:
        # Rounding to fp32 and then to bf16 could round twice, unless the bits that fp32 drops leave a trace.
        x = x.between(-(1 << 24), 1 << 24).select(x, (x | ((x & 255) + 255)) & -256)
    return c.encode(x, output)


def _to_integer(x: Expr, lane: str) -> Expr:
    low, high = LIMITS[lane]
    whole = apply("round", x.max(low))
    if lane in ("i8", "i16"):
        return whole.min(high).to("i32").assume(low, high).saturate(lane)
    return (whole >= high + 1).select(whole.to(lane).like(high), whole.to(lane))


def _zero_point(c: Context, value: Value, unsigned: bool, rule: str) -> Expr:
    if not unsigned:
        return c.zero_point(value, rule)
    zero = c.scalar(value).unsigned("i32")
    if value.dtype is DType.INT16:
        c.demand(zero.equals(0) | zero.equals(32768), c.check(rule, "the zero point, which must be 0 or 32768,"), zero)
    return zero


@lowers("RESCALE", role=Role.LANEWISE)
def _rescale(c: Context, node: Node) -> Expr:
    source, output, attrs = node.inputs[0], node.outputs[0], node.attrs
    x, lane, double_round = c.expr(source), c.lane(output), attrs["rounding_mode"] == "DOUBLE_ROUND"
    input_zp = _zero_point(c, node.inputs[3], attrs["input_unsigned"], "input_zero_point")
    output_zp = _zero_point(c, node.inputs[4], attrs["output_unsigned"], "output_zero_point")
    if x.lane == "i64":
        x = x.assume(*source.dtype.limits)
    else:
        wide = x.unsigned("i32") if attrs["input_unsigned"] else x.to("i32")
        x = wide.shared(input_zp.detail, lambda: wide - input_zp) if input_zp.is_constant else wide - input_zp
    low, high = (0, 2 * LIMITS[lane][1] + 1) if attrs["output_unsigned"] else LIMITS[lane]

    channels = (*[1] * (source.rank - 1), node.inputs[1].size)[: source.rank]
    m, s = (c.constant(value) for value in node.inputs[1:3])
    offset = output_zp.detail if output_zp.is_constant else 0
    if m is not None and s is not None and least(m) >= 0 and 2 <= least(s) <= largest(s) <= 62:
        m, s = m.reshape(channels), s.reshape(channels)
        if attrs["scale32"]:
            x = _fitting(c, x, s)
        result = scale(x, m, s, double_round, offset, floors=output_zp.is_constant and offset <= low)
    else:
        multiplier, shift = (load(c.view(value).reshape(*channels)) for value in node.inputs[1:3])
        c.demand(multiplier >= 0, c.check("multiplier_negative", "the multiplier"), multiplier, channels)
        c.demand(shift.between(2, 62), c.check("shift_out_of_range", "the shift"), shift, channels)
        if attrs["scale32"]:
            sign = x >> (shift.to("i32") - 1).min(31).max(0)
            x = x.require(sign.between(-1, 0), c.check("value_exceeds_shift", "the value"))
        result = scale_wide(x, multiplier, shift.max(2).min(62), double_round) + param(offset, "i64")

    check = c.check("result_overflows", "the scaled value")
    bottom, top = LIMITS["i32"]
    result = result.require_between(bottom + max(offset, 0), top + min(offset, 0), check).to("i32")
    if not output_zp.is_constant:
        result = checked("add", result, output_zp, check)
    if lane == "i8":
        result = straightened(result, low, high, output.size)
    return result.max(low).min(high).to(lane) if attrs["output_unsigned"] else result.saturate(lane)


def _fitting(c: Context, x: Expr, shift: Array) -> Expr:
    """Require that each value fits a signed integer of `shift` bits."""
    tightest, widest = (1 << min(end, 32) - 1 for end in (least(shift), largest(shift)))
    if x.within(-tightest, tightest - 1):
        return x
    half = 1 << (np.minimum(shift, 32).astype(np.int64) - 1)
    good = x.between(param(-half, "i32"), param(half - 1, "i32"))
    return x.require(good, c.check("value_exceeds_shift", "the value")).assume(-widest, widest - 1)
