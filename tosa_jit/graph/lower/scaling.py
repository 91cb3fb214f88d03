"""The specification's integer scaling, (value * multiplier + rounding) >> shift, in the cheapest exact form."""

from typing import Any, TypeAlias

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.graph.plan.expr import Expr, apply, is_exact, param
from tosa_jit.kernels.lanes import LIMITS

Numbers: TypeAlias = int | Array  # one for the tensor, or one for each channel; plain ints are far quicker
_MOST = LIMITS["i32"][1]


def scale_wide(value: Expr, multiplier: Expr, shift: Expr, double_round: bool) -> Expr:
    """The definition itself, in i64, for operands that are known only at run time."""
    value, shift = value.to("i64"), shift.to("i64")
    total = value * multiplier.to("i64") + (shift.like(1) << (shift - 1))
    if double_round:
        nudge = (shift > 31).select(shift.like(1 << 30), 0)
        total += (value < 0).select(nudge.like(0) - nudge, nudge)
    return total >> shift


def largest(x: Numbers | float) -> int:
    return int(x.item(x.argmax()) if isinstance(x, np.ndarray) else x)


def least(x: Numbers) -> int:
    return int(x.item(x.argmin()) if isinstance(x, np.ndarray) else x)


def _where(condition: Any, then: Numbers, otherwise: Numbers) -> Any:
    return (
        np.where(condition, then, otherwise) if isinstance(condition, np.ndarray) else then if condition else otherwise
    )


def _smaller(a: Numbers, b: Numbers) -> Any:
    return _where(a < b, a, b)


def _bit_length(x: Numbers) -> Any:
    return x.bit_length() if isinstance(x, int) else np.frexp(x)[1]


def scale(
    value: Expr, multiplier: Array, shift: Array, double_round: bool, offset: int = 0, floors: bool = False
) -> Expr:
    """Scale by constants in their valid ranges, and add `offset`. The arrays broadcast against the value.

    `floors` says that the caller raises every result below `offset` to it, so that negative values need not round
    as they should. The result is i32 if its range allows, else i64.
    """
    m, s = (int(x.item()) if multiplier.size == 1 else x.astype(np.int64) for x in (multiplier, shift))
    ratio = m / 2.0**s
    span = offset - 2 - largest(-value.low * ratio), offset + 2 + largest(value.high * ratio)
    if value.within(*LIMITS["i32"]) and max(-span[0], span[1]) <= _MOST:
        core, left = _unshifted(value.to("i32"))
        nudge = 0 if not double_round else 1 << 30 if least(s) > 31 else _where(s > 31, 1 << 30, 0)
        for form in (_in_low_half, _in_two_parts, _in_high_half, _with_carry):
            if result := form(core, left, m, s, nudge, offset, floors):
                return result.assume(*span)
    return (scale_wide(value, param(m, "i32"), param(s, "i64"), double_round) + param(offset, "i64")).assume(*span)


def _unshifted(value: Expr) -> tuple[Expr, int]:
    """Write a value as `core << left`."""
    if value.op == "shl" and value.args[1].is_constant and is_exact(value):
        return value.args[0], value.args[1].detail
    if value.op in ("add", "sub") and is_exact(value) and any(arg.op == "shl" for arg in value.args):
        parts = [_unshifted(arg) for arg in value.args]
        if left := min(count for _, count in parts):
            return apply(value.op, *[core << param(count - left, "i32") for core, count in parts]), left
    return value, 0


def _finish(product: Expr, sign: Expr, up: Any, down: Any, right: Any, offset: int, floors: bool) -> Expr | None:
    """(product + (down if sign < 0 else up)) >> right, plus `offset`; None if a step could overflow."""
    if largest(right) > 30 or product.magnitude + largest(up) > _MOST:
        return None
    nudge, moved = largest(up - down), up + (offset << right)
    if product.magnitude + nudge + max(largest(moved), -least(moved)) <= _MOST:
        up, down, offset = moved, down + (moved - up), 0
    term = param(up, "i32")
    if sign.low < 0 and nudge and not floors:
        term = (sign < 0).select(param(down, "i32"), term)
    return ((product + term) >> param(right, "i32")) + param(offset, "i32")


def _in_low_half(core: Expr, left: int, m: Any, s: Any, nudge: Any, offset: int, floors: bool) -> Expr | None:
    """Cancel the multiplier's trailing zeros, and multiply in 32 bits if the product then fits."""
    if isinstance(m, np.ndarray) and core.magnitude > 1 << 16:
        return None  # hardly any multipliers of whole channels have so many zeros
    wide = m << left
    zeros = _where(wide == 0, s, _smaller(_bit_length(wide & -wide) - 1, s))
    factor, half = wide >> zeros, 1 << (s - 1)
    if max(core.magnitude, 1) * largest(factor) > _MOST:
        return None
    up, down = (half + nudge) >> zeros, (half - nudge) >> zeros
    return _finish(core * param(factor, "i32"), core, up, down, s - zeros, offset, floors)


def _in_two_parts(core: Expr, left: int, m: Any, s: Any, nudge: Any, offset: int, floors: bool) -> Expr | None:
    """A small value that is shifted far left takes the whole part and the fraction of the scale in 32 bits each."""
    if core.magnitude << max(largest(s) - left, 0) >= 1 << 30 or least(s) <= left:
        return None
    whole, fraction = divmod(m, 1 << (s - left))
    rest = _in_low_half(core, left, fraction, s, nudge, offset, floors)
    return rest and core * param(whole, "i32") + rest


def _in_high_half(core: Expr, left: int, m: Any, s: Any, nudge: Any, offset: int, floors: bool) -> Expr | None:
    """Keep only the upper half of the product. That is exact if the rounding term has no bits in the lower half,
    which shifting the operands left brings about."""
    half = 1 << (s - 1)
    acts = (core.magnitude << left) * m + nudge >= half  # else every result is 0, whatever the shift
    if not least(acts):
        m, nudge, s = m * acts, nudge * acts, _where(acts, s, max(largest(s * acts), 33))
        half = 1 << (s - 1)
    missing = 33 - _where(nudge > 0, _bit_length(nudge), s)  # from the rounding term's lowest bit to the upper half
    lift = 0 if largest(missing) <= 0 else _smaller(missing * (missing > 0), 31 - _bit_length(m))  # as m has room
    extra = max(largest(missing - lift), -left)
    drop = 32 - lift - extra
    if (left + extra and core.magnitude << (left + extra) > _MOST) or least(drop) < 0:
        return None
    shifted = core << param(left + extra, "i32")  # a tile can often shift its sums for nothing
    return _finish(
        apply("mulhi", shifted, param(m << lift, "i32")),
        shifted,
        (half + nudge) >> drop,
        (half - nudge) >> drop,
        s - drop,
        offset,
        floors,
    )


def _with_carry(core: Expr, left: int, m: Any, s: Any, nudge: Any, offset: int, floors: bool) -> Expr | None:
    """For a value too large to shift: add the nudge of double rounding to the lower half, and keep the carry."""
    if least(s) < 33 or least(nudge) == 0:
        return None
    value = core << param(left, "i32")
    low = value.like(1 << 30) if floors else (value & -(1 << 31)) | (1 << 30)  # -2^30 is 2^32 less than 3 * 2^30
    most, half = (value.magnitude * largest(m) >> 32) + 1, 1 << (s - 33)
    product = Expr("mulhi", "i32", (value, param(m, "i32"), low), None, (-most, most))
    return _finish(product, core, half, half - 1, s - 32, offset, floors)
