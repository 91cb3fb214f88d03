"""The specification's helper functions: REQUIRE, rounding, NaN modes and integer scaling."""

from functools import cache
from typing import Any

import ml_dtypes
import numpy as np

from tosa_jit.blocks import block_shape, is_joined, join
from tosa_jit.dtypes import BLOCK, Array, DType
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
    """Convert integers to int64 and floats to fp64. uint8 is mxint8, and block-scaled values take their scales."""
    if array.dtype == np.bool_:
        return array
    if is_joined(array):
        with np.errstate(invalid="ignore"):
            return np.asarray(widen(array["value"]) * widen(array["scale"]))
    if array.dtype == DType.MXINT8.numpy:
        return np.asarray(array.view(np.int8) / 64)
    return array.astype(np.int64 if array.dtype.kind in "iu" else np.float64, copy=False)


def unbounded(value: Array, dtype: DType) -> Array:
    """`value` in a type in which no sum, difference or quotient wraps, with a further last axis to keep it so."""
    return value[..., None].astype(object if dtype is DType.INT64 else value.dtype, copy=False)


def zero_extend(value: Array, dtype: DType) -> Array:
    return value.astype(np.uint64) if dtype.bits == 64 else value & ((1 << dtype.bits) - 1)


@cache
def _format(dtype: DType) -> tuple[float, float, int]:
    """The least normal value, the greatest value, and the bits of the fraction."""
    if dtype.unscaled is DType.MXINT8:
        return 1 / 64, 127 / 64, 0
    info = ml_dtypes.finfo(dtype.unscaled.numpy)
    return float(info.smallest_normal), float(info.max), int(info.nmant)


def normal_min(dtype: DType) -> float:
    return _format(dtype)[0]


def normal_max(dtype: DType) -> float:
    return _format(dtype)[1]


def normal_frac(dtype: DType) -> int:
    return _format(dtype)[2]


def saturates(dtype: DType) -> bool:
    """Whether a float type has neither infinity nor NaN."""
    return dtype.bits < 8 or dtype is DType.MXINT8


def ulp(value: Array, dtype: DType) -> Array:
    """The distance between neighbouring values of `dtype` at each finite fp64 value."""
    if dtype is DType.MXINT8:
        return np.full(np.shape(value), 1 / 64)
    exponent = np.frexp(np.maximum(np.abs(value), normal_min(dtype)))[1] - 1
    return np.asarray(np.ldexp(1.0, exponent - normal_frac(dtype)))


def narrow(value: Array, dtype: DType) -> Array:
    """Convert to `dtype`. Integers keep their low bits; floats round once, to nearest with ties to even."""
    with np.errstate(all="ignore"):
        if value.dtype == np.float64 and dtype.is_float and dtype not in (DType.FP16, DType.FP32, DType.FP64):
            if dtype.is_block_scaled:
                values, scales = to_blocks(value, dtype.unscaled)
                return join(narrow(values, dtype.unscaled), narrow(scales, DType.FP8UE8M0), dtype)
            step = ulp(value, dtype)  # ml_dtypes would round twice, by way of fp32
            value = np.asarray(np.rint(value / step) * step)
            if saturates(dtype):
                lowest = -2 if dtype is DType.MXINT8 else -normal_max(dtype)
                value = np.asarray(np.clip(np.where(np.isnan(value), 0, value), lowest, normal_max(dtype)))
            if dtype is DType.MXINT8:
                value = np.asarray(value * 64).astype(np.int8)
        return value.astype(dtype.numpy, order="C")


def to_blocks(x: Array, dtype: DType) -> tuple[Array, Array]:
    """The values of `dtype`, not yet rounded, and the scales of the specification's `calc_block_scale`, in fp64."""
    blocks = x.reshape(block_shape(x.shape))
    greatest = np.abs(blocks).max(-1)
    limit = normal_max(dtype) + ulp(np.array(normal_max(dtype)), dtype) / 2
    fraction, exponent = np.frexp(greatest / limit)
    exponent -= (fraction == 0.5) & (dtype is DType.FP8E4M3)  # only there does the limit itself round down
    scales = np.ldexp(1.0, np.where(greatest == 0, -127, np.clip(exponent, -127, 127)))
    scales = np.where(np.isfinite(greatest), scales, np.nan)
    return (blocks / scales[..., None]).reshape(x.shape), scales


def from_blocks(values: Array, scales: Array) -> Array:
    return np.asarray(values * np.repeat(scales, BLOCK, -1))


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
