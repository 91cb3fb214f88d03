"""The specification's helper functions: REQUIRE, NaN modes and integer scaling."""

from typing import Any

import numpy as np

from tosa_jit.dtypes import Array, DType
from tosa_jit.errors import InvalidGraphError, UnpredictableError


def require(holds: Any, rule: str, **values: Any) -> None:
    """Raise unless `holds` is true everywhere, showing `values` at the first place where it is not."""
    if np.all(holds):
        return
    holds, *arrays = np.broadcast_arrays(holds, *values.values())
    index = np.unravel_index(np.argmin(holds), holds.shape)
    shown = ", ".join(f"{name} is {array[index]}" for name, array in zip(values, arrays, strict=True))
    raise UnpredictableError(f"breaks REQUIRE rule {rule}: {shown} at {[int(i) for i in index]}", rule)


def error_if(rule: str, found: str) -> InvalidGraphError:
    """The error for an ERROR_IF that only an operand's data shows."""
    return InvalidGraphError(f"breaks ERROR_IF rule {rule}: {found}", rule)


def fitting(value: Array, dtype: DType, rule: str = "result_overflows") -> Array:
    """Return `value`, which must be in the range of `dtype` if that is an integer type."""
    if dtype.is_int:
        low, high = dtype.limits
        require((low <= value) & (value <= high), rule, **{f"the {dtype} value": value})
    return value


def zero_point(zp: Array, dtype: DType, rule: str, *, unsigned: bool = False) -> Any:
    """Read a zero point operand. Only 8-bit types may have one, and uint16 may have 32768."""
    value = zero_extend(zp, dtype)[0] if unsigned else zp[0]
    if value != 0 and dtype is not DType.INT8 and not (unsigned and value == 32768):
        raise error_if(rule, f"the zero point of {dtype} data is {value}")
    return 0 if dtype.is_float else value


def unbounded(value: Array, dtype: DType) -> Array:
    """`value` in a type in which no sum, difference or quotient wraps, with a further last axis to keep it so."""
    return value[..., None].astype(object if dtype is DType.INT64 else value.dtype, copy=False)


def zero_extend(value: Array, dtype: DType) -> Array:
    return value.astype(np.uint64) if dtype.bits == 64 else value & ((1 << dtype.bits) - 1)


def maximum(a: Array, b: Array, nan_mode: str) -> Array:
    return _with_nans(np.where(a >= b, a, b), a, b, nan_mode)


def minimum(a: Array, b: Array, nan_mode: str) -> Array:
    return _with_nans(np.where(a < b, a, b), a, b, nan_mode)


def _with_nans(result: Array, a: Array, b: Array, nan_mode: str) -> Array:
    if result.dtype.kind != "f":
        return result
    if nan_mode == "PROPAGATE":
        return np.where(np.isnan(a) | np.isnan(b), np.nan, result)
    return np.where(np.isnan(a), b, np.where(np.isnan(b), a, result))


def _rounding_term(multiplier: Array, shift: Array) -> Array:
    require(multiplier >= 0, "multiplier_negative", multiplier=multiplier)
    require((shift >= 2) & (shift <= 62), "shift_out_of_range", shift=shift)
    return np.int64(1) << (shift - 1)


def apply_scale_32(value: Array, multiplier: Array, shift: Array, *, double_round: bool = False) -> Array:
    half = _rounding_term(multiplier, shift)
    require((-half <= value) & (value < half), "value_exceeds_shift", value=value, shift=shift)
    if double_round:
        half = half + (shift > 31) * np.where(value >= 0, 1 << 30, -(1 << 30))
    return np.asarray((value * multiplier + half) >> shift)


def apply_scale_16(value: Array, multiplier: Array, shift: Array) -> Array:
    half = _rounding_term(multiplier, shift)
    return fitting((value * multiplier + half) >> shift, DType.INT32)
