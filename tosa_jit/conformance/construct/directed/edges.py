"""The values and sizes at which implementations tend to go wrong."""

import math
from collections.abc import Iterable
from functools import cache

import numpy as np

from tosa_jit.datagen.values import Number, as_elements, finite_limits, special_values
from tosa_jit.dtypes import DType
from tosa_jit.spec.number_formats import normal_frac, normal_max, normal_min, widen

# Counters, indices and fields of a command are often this wide, and no tile or vector is wider than the first.
BYTE, WORD = 1 << 8, 1 << 16


def around(anchors: Iterable[Number], dtype: DType) -> list[Number]:
    """The finite values of `dtype` nearest to each anchor and to its negation, each with its two neighbours."""
    low, high = finite_limits(dtype)
    if not dtype.is_float:
        near = {sign * int(anchor) + step for anchor in anchors for sign in (1, -1) for step in (-1, 0, 1)}
        return sorted(value for value in near if low <= value <= high)
    codes = as_elements([abs(x) for x in anchors if abs(x) <= high], dtype).view(f"u{dtype.numpy.itemsize}")
    with np.errstate(invalid="ignore"):
        magnitudes = widen(np.concatenate([codes - 1, codes, codes + 1]).view(dtype.numpy))
    return sorted({sign * x for x in magnitudes.tolist() if x <= high for sign in (1, -1)})


@cache
def few_edges(dtype: DType) -> tuple[Number, ...]:
    """About twenty values, so that a small test has every pair of them. The extremes come with their neighbours."""
    if dtype is DType.BOOL:
        return 0, 1
    specials = special_values(dtype)
    return (*specials, *(x for x in around([finite_limits(dtype)[1]], dtype) if x not in specials))


@cache
def edges(dtype: DType) -> tuple[Number, ...]:
    """Integers about each power of two, where carries run furthest. Floats about each change in their behaviour."""
    if dtype is DType.BOOL:
        return 0, 1
    if dtype.is_float:
        unit = 2.0 ** normal_frac(dtype)  # from here on, all values are whole
        least, greatest = normal_min(dtype), normal_max(dtype)
        anchors = [least, math.sqrt(least), 0.5 / unit, 0.5, 1, 2, unit / 2, unit, math.sqrt(greatest), greatest / 2]
    else:
        powers = range(0, dtype.bits, 1 + dtype.bits // 48)  # every other one in the widest types
        anchors = [0, *(1 << k for k in powers), 1 << (dtype.bits - 1), (1 << dtype.bits) // 3]  # the last is 0101...
    few = few_edges(dtype)
    return (*few, *(x for x in around(anchors, dtype) if x not in few))


def least_and_greatest(dtype: DType) -> tuple[Number, Number]:
    """The infinities, if the type has them."""
    return (-math.inf, math.inf) if math.inf in few_edges(dtype) else finite_limits(dtype)


def nan_codes(dtype: DType) -> list[int]:
    """Bit patterns of NaNs of both signs, among them those with a single bit of payload at either end."""
    sign, fraction = 1 << (dtype.bits - 1), 1 << normal_frac(dtype)
    payloads = [fraction - 1] if dtype is DType.FP8E4M3 else [1, fraction >> 1, fraction - 1]
    return [top | (sign - fraction) | payload for payload in payloads for top in (0, sign)]
