"""The specification's integer scaling, (value * multiplier + rounding) >> shift, in the cheapest exact form."""

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.graph.tensor.expr import Expr, apply, is_exact, param
from tosa_jit.graph.tensor.views import LIMITS

_MOST = LIMITS["i32"][1]


def scale_wide(value: Expr, multiplier: Expr, shift: Expr, double_round: bool) -> Expr:
    """The definition itself, in i64, for operands that are known only at run time."""
    value, shift = value.to("i64"), shift.to("i64")
    total = value * multiplier.to("i64") + (shift.like(1) << (shift - 1))
    if double_round:
        nudge = (shift > 31).select(shift.like(1 << 30), 0)
        total += (value < 0).select(nudge.like(0) - nudge, nudge)
    return total >> shift


def scale(
    value: Expr, multiplier: Array, shift: Array, double_round: bool, offset: int = 0, floors: bool = False
) -> Expr:
    """Scale by constants in their valid ranges, and add `offset`. The arrays broadcast against the value.

    `floors` says that the caller raises every result below `offset` to it, so that negative values need not round
    as they should. The result is i32 if its range allows, else i64.
    """
    m, s = multiplier.astype(np.int64), shift.astype(np.int64)
    ends = [(end * m.astype(float) / 2.0**s) for end in (value.low, value.high)]
    span = int(np.floor(ends[0].min())) - 2 + offset, int(np.ceil(ends[1].max())) + 2 + offset
    if value.within(*LIMITS["i32"]) and max(-span[0], span[1]) <= _MOST:
        core, left = _unshifted(value.to("i32"))
        nudge = np.where(double_round & (s > 31), 1 << 30, 0)
        result = _in_low_half(core, left, m, s, nudge, offset, floors) or _in_high_half(
            core, left, m, s, nudge, offset, floors
        )
        if result:
            return result.assume(*span)
    return (scale_wide(value, param(m, "i64"), param(s, "i64"), double_round) + param(offset, "i64")).assume(*span)


def _unshifted(value: Expr) -> tuple[Expr, int]:
    """Write a value as `core << left`."""
    if value.op == "shl" and value.args[1].is_constant and is_exact(value):
        return value.args[0], value.args[1].detail
    if value.op in ("add", "sub") and is_exact(value) and any(arg.op == "shl" for arg in value.args):
        parts = [_unshifted(arg) for arg in value.args]
        if left := min(count for _, count in parts):
            return apply(value.op, *[core << param(count - left, "i32") for core, count in parts]), left
    return value, 0


def _finish(product: Expr, sign: Expr, up: Array, down: Array, right: Array, offset: int, floors: bool) -> Expr | None:
    """(product + (down if sign < 0 else up)) >> right, plus `offset`; None if a step could overflow."""
    if right.max() > 30 or product.magnitude + int(up.max()) > _MOST:
        return None
    if product.magnitude + int(np.abs(up + (offset << right)).max()) + int((up - down).max()) <= _MOST:
        up, down, offset = up + (offset << right), down + (offset << right), 0
    if sign.low < 0 and not floors and (up != down).any():
        product += (sign >> 31) & param(down - up, "i32")
    return ((product + param(up, "i32")) >> param(right, "i32")) + param(offset, "i32")


def _in_low_half(core: Expr, left: int, m: Array, s: Array, nudge: Array, offset: int, floors: bool) -> Expr | None:
    """Cancel the multiplier's trailing zeros, and multiply in 32 bits if the product then fits."""
    wide = m << left
    zeros = np.where(wide == 0, s, np.minimum(np.log2(np.maximum(wide & -wide, 1)).astype(np.int64), s))
    factor, half = wide >> zeros, 1 << (s - 1)
    if max(core.magnitude, 1) * int(factor.max()) > _MOST:
        return None
    up, down = (half + nudge) >> zeros, (half - nudge) >> zeros
    return _finish(core * param(factor, "i32"), core, up, down, s - zeros, offset, floors)


def _in_high_half(core: Expr, left: int, m: Array, s: Array, nudge: Array, offset: int, floors: bool) -> Expr | None:
    """Keep only the upper half of the product. That is exact if the rounding term has no bits in the lower half,
    which shifting the operands left brings about."""
    half = 1 << (s - 1)
    vanishes = (core.magnitude << left) * m.astype(float) + nudge < half * 0.999  # every result is 0
    if vanishes.all():
        return None
    m, s, nudge = np.where(vanishes, 0, m), np.where(vanishes, s[~vanishes].max(), s), np.where(vanishes, 0, nudge)
    lowest = np.where(nudge > 0, 30, s - 1)  # the rounding term's lowest bit
    lift = np.clip(32 - lowest, 0, 31 - np.frexp(m)[1])  # as much of the shift as the multiplier has room for
    extra = max(int((32 - lowest - lift).max()), -left)
    if core.magnitude << (left + extra) > _MOST:
        return None
    drop = 32 - lift - extra
    if drop.min() < 0:
        return None
    half = 1 << (s - 1)
    product = apply("mulhi", core << param(left + extra, "i32"), param(m << lift, "i32"))
    return _finish(product, core, (half + nudge) >> drop, (half - nudge) >> drop, s - drop, offset, floors)
