"""Conversions of floats for readers and writers: each rounds once, whatever floating-point mode the caller has set."""

from collections.abc import Sequence

import numpy as np

from tosa_jit.dtypes import Array, DType
from tosa_jit.kernels.runtime.floatmode import default_float_mode
from tosa_jit.spec.number_formats import narrow, normal_min, ulp


@default_float_mode()
def from_doubles(doubles: Array | float, dtype: DType) -> Array:
    """The nearest value of `dtype` to each element, with ties to even."""
    doubles = np.asarray(doubles, np.float64)
    if dtype is DType.FP8UE8M0:  # it has no zero
        doubles = np.where(doubles >= 0, np.maximum(doubles, normal_min(dtype)), doubles)
    return narrow(doubles, dtype)


@default_float_mode()
def to_doubles(array: Array) -> Array:
    with np.errstate(invalid="ignore"):
        return array.astype(np.float64)


@default_float_mode()
def from_decimals(literals: Sequence[str], dtype: DType) -> Array:
    """The nearest value of `dtype` to each decimal number."""
    doubles = np.array([*map(float, literals)], np.float64)
    with np.errstate(invalid="ignore"):
        ties = np.flatnonzero(doubles / ulp(doubles, dtype) % 1 == 0.5)
    for index in ties:
        doubles[index] = _toward_decimal(doubles[index], literals[index])
    return from_doubles(doubles, dtype)


def _toward_decimal(tie: float, literal: str) -> float:
    """A decimal just beside a tie reads as the tie in fp64. Step off it, to the decimal's side."""
    from decimal import Decimal

    side = int(Decimal(literal).compare(Decimal.from_float(tie)))
    return float(np.nextafter(tie, side * np.inf)) if side else tie
