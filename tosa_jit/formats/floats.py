"""Conversions between float types that round once, and keep subnormals even if the caller's thread flushes them.

numpy's and ml_dtypes' casts do neither: the latter pass through fp32, and both obey FTZ and DAZ.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tosa_jit.dtypes import Array, DType


class _Format(NamedTuple):
    fraction_bits: int
    min_exponent: int  # of a normal number


_FORMATS = {
    DType.FP32: _Format(23, -126),
    DType.BF16: _Format(7, -126),
    DType.FP16: _Format(10, -14),
    DType.FP8E4M3: _Format(3, -6),
    DType.FP8E5M2: _Format(2, -14),
    DType.FP6E2M3: _Format(3, 0),
    DType.FP6E3M2: _Format(2, -2),
    DType.FP4E2M1: _Format(1, 0),
    DType.FP8UE8M0: _Format(0, -127),
}
_BY_NUMPY = {dtype.numpy: dtype for dtype in _FORMATS}


def _codes(array: Array) -> Array:
    return array.view(f"u{array.itemsize}")


def _in_ulps(doubles: Array, dtype: DType) -> tuple[Array, Array]:
    """Each magnitude as a multiple of the spacing of `dtype` there, and the exponent of that spacing."""
    fraction_bits, min_exponent = _FORMATS[dtype]
    magnitudes = np.maximum(np.abs(doubles), 2.0**min_exponent)
    spacing = np.frexp(magnitudes)[1] - 1 - fraction_bits
    return np.ldexp(np.abs(doubles), -spacing), spacing


def from_doubles(doubles: Array | float, dtype: DType) -> Array:
    """The nearest value of `dtype` to each element, with ties to even."""
    flat = np.asarray(doubles, np.float64).reshape(-1)
    with np.errstate(all="ignore"):
        if dtype not in _FORMATS:
            return flat.astype(dtype.numpy).reshape(np.shape(doubles))
        ulps, spacing = _in_ulps(flat, dtype)
        ulps = np.rint(ulps)
        rounded = np.copysign(np.ldexp(ulps, spacing), flat)
        array = rounded.astype(dtype.numpy)
    least_normal = 2.0 ** _FORMATS[dtype].min_exponent
    if dtype is DType.FP8UE8M0:  # it has no zero, and its least value is a subnormal of fp32
        _codes(array)[(rounded >= 0) & (rounded <= least_normal)] = 0
    else:
        tiny = np.abs(rounded) < least_normal
        _codes(array)[tiny] = ulps[tiny] + np.signbit(flat[tiny]) * 2.0 ** (dtype.bits - 1)
    return array.reshape(np.shape(doubles))


def to_doubles(array: Array) -> Array:
    """The same values in fp64."""
    flat, dtype = array.reshape(-1), _BY_NUMPY.get(array.dtype)
    with np.errstate(invalid="ignore"):
        doubles = flat.astype(np.float64)
    if dtype is DType.FP8UE8M0:
        doubles[_codes(flat) == 0] = 2.0 ** _FORMATS[dtype].min_exponent
    elif dtype in (DType.FP32, DType.BF16):  # the subnormals of the other types are normal in fp32
        fraction_bits, min_exponent = _FORMATS[dtype]
        ulps = _codes(flat) & (1 << dtype.bits - 1) - 1
        tiny = ulps < 1 << fraction_bits
        doubles[tiny] = np.copysign(ulps[tiny] * 2.0 ** (min_exponent - fraction_bits), doubles[tiny])
    return doubles.reshape(array.shape)


def from_decimals(literals: Sequence[str], dtype: DType) -> Array:
    """The nearest value of `dtype` to each decimal number."""
    doubles = np.array([*map(float, literals)], np.float64)
    if dtype in _FORMATS:
        with np.errstate(invalid="ignore"):
            ties = np.flatnonzero(_in_ulps(doubles, dtype)[0] % 1 == 0.5)
        for index in ties:
            doubles[index] = _toward_decimal(doubles[index], literals[index])
    return from_doubles(doubles, dtype)


def _toward_decimal(tie: float, literal: str) -> float:
    """A decimal just beside a tie reads as the tie in fp64. Step off it, to the decimal's side."""
    from decimal import Decimal

    side = int(Decimal(literal).compare(Decimal.from_float(tie)))
    return float(np.nextafter(tie, side * np.inf)) if side else tie
