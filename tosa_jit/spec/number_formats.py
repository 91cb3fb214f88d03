"""The specification's number formats: their limits, and exact conversion to and from int64 and fp64."""

from functools import cache

import ml_dtypes
import numpy as np

from tosa_jit.blocks import block_shape, is_joined, join
from tosa_jit.dtypes import BLOCK, Array, DType, plain_bools


def widen(array: Array) -> Array:
    """Convert integers to int64 and floats to fp64. uint8 is mxint8, and block-scaled values take their scales."""
    if array.dtype == np.bool_:
        return array
    if array.dtype == DType.MXINT8.numpy:
        return np.asarray(array.view(np.int8) / 64)
    if array.dtype.kind in "iu":
        return array.astype(np.int64, copy=False)
    with np.errstate(invalid="ignore"):  # a signalling NaN is a NaN like any other
        if is_joined(array):
            return np.asarray(widen(array["value"]) * widen(array["scale"]))
        return array.astype(np.float64, copy=False)


@cache
def _format(dtype: DType) -> tuple[float, float, int]:
    """The least normal value, the greatest value, and the bits of the fraction."""
    if dtype.unscaled is DType.MXINT8:
        return 1 / 64, 127 / 64, 0
    info = ml_dtypes.finfo(dtype.unscaled.numpy)
    return 2.0 ** int(info.minexp), float(info.max), int(info.nmant)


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
    fraction, exponent = np.frexp(np.maximum(np.abs(value), normal_min(dtype)))
    exponent = np.where(np.isfinite(fraction), exponent, 0) - 1  # C leaves that of an infinity or NaN open
    return np.asarray(np.ldexp(1.0, exponent - normal_frac(dtype)))


def narrow(value: Array, dtype: DType) -> Array:
    """Convert to `dtype`. Integers keep their low bits; floats round once, to nearest with ties to even."""
    if value.dtype == np.bool_:
        value = plain_bools(value)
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
