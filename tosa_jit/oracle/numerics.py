"""The specification's helper functions: REQUIRE, rounding, NaN modes and integer scaling."""

from typing import Any

import ml_dtypes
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
        raise InvalidGraphError(f"breaks ERROR_IF rule {rule}: the zero point of {dtype} data is {value}", rule)
    return 0 if dtype.is_float else value


def widen(array: Array) -> Array:
    """Convert integers to int64 and floats to fp64."""
    if array.dtype == np.bool_:
        return array
    return array.astype(np.int64 if array.dtype.kind in "iu" else np.float64, copy=False)


def zero_extend(value: Array, dtype: DType) -> Array:
    return value & ((1 << dtype.bits) - 1)


def normal_min(dtype: DType) -> float:
    return float(ml_dtypes.finfo(dtype.numpy).smallest_normal)


def normal_max(dtype: DType) -> float:
    return float(ml_dtypes.finfo(dtype.numpy).max)


def normal_frac(dtype: DType) -> int:
    return int(ml_dtypes.finfo(dtype.numpy).nmant)


def ulp(value: Array, dtype: DType) -> Array:
    """The distance between neighbouring values of `dtype` at each finite fp64 value."""
    exponent = np.frexp(np.maximum(np.abs(value), normal_min(dtype)))[1] - 1
    return np.asarray(np.ldexp(1.0, exponent - normal_frac(dtype)))


def narrow(value: Array, dtype: DType) -> Array:
    """Convert to `dtype`. Integers keep their low bits; floats round once, to nearest with ties to even."""
    with np.errstate(all="ignore"):
        if value.dtype == np.float64 and dtype in (DType.BF16, DType.FP8E4M3, DType.FP8E5M2):
            step = ulp(value, dtype)  # ml_dtypes would round twice, by way of fp32
            value = np.asarray(np.rint(value / step) * step)
        return value.astype(dtype.numpy, order="C")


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
