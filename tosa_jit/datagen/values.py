"""Single values of an element type: reading them, and the ranges and special values of each type."""

import math
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from typing import Any, TypeAlias

import numpy as np

from tosa_jit.dtypes import Array, DType
from tosa_jit.errors import InputError
from tosa_jit.kernels.runtime.floatmode import default_float_mode
from tosa_jit.spec.number_formats import narrow, normal_frac, normal_max, normal_min, ulp, widen

Number: TypeAlias = int | float
_TYPES = [dtype for dtype in DType if dtype is not DType.FP64]


def element_type(dtype: Any) -> DType:
    """Read a `DType`, its name in the schema or the specification, or a numpy type."""
    for known in _TYPES:
        if dtype is known or (isinstance(dtype, str) and dtype in (known.name, known.label)):
            return known
    for known in _TYPES:
        if known not in (DType.INT4, DType.INT48, DType.MXINT8) and _numpy_equal(known, dtype):
            return known
    raise InputError(f"{dtype!r} is no element type; the types are {', '.join(map(str, _TYPES))}")


def _numpy_equal(known: DType, dtype: Any) -> bool:
    try:
        return dtype is not None and bool(known.numpy == np.dtype(dtype))
    except TypeError:
        return False


@cache
@default_float_mode()
def finite_limits(dtype: DType) -> tuple[Number, Number]:
    if dtype.is_block_scaled:  # the range of the numbers that it stands for, as far as fp32 holds them
        return finite_limits(DType.FP32)
    if dtype.is_mx:
        return float(np.nanmin(widen(every_code(dtype)))), normal_max(dtype)
    return (-normal_max(dtype), normal_max(dtype)) if dtype.is_float else dtype.limits


def every_code(dtype: DType) -> Array:
    """Every value of a type of up to 16 bits, in the order of their bit patterns."""
    return np.arange(1 << dtype.bits).astype(f"u{dtype.numpy.itemsize}").view(dtype.numpy)


def number(value: Any, dtype: DType) -> Number:
    """Read a number, or text such as `"-3"`, `"nan"`, `"max"` or `"-max"`. `-max` is the type's lowest value."""
    if isinstance(value, np.generic):
        with default_float_mode():
            value = value.item()
    if isinstance(value, int | float):
        return value
    if isinstance(value, str):
        if value.strip() in ("-max", "max"):
            return finite_limits(dtype)[value.strip() == "max"]
        for kind in (int, float):
            try:
                return kind(value)
            except ValueError:
                continue
    raise InputError(f"expected a number, 'max' or '-max', found {value!r}")


def numbers(values: Iterable[Any], dtype: DType) -> tuple[Number, ...]:
    """Read several numbers, and check that `dtype` holds them."""
    found = tuple([value if type(value) in (int, float) else number(value, dtype) for value in values])
    as_elements(found, dtype)
    return found


def inner_range(low: Any, high: Any, dtype: DType) -> tuple[Number, Number]:
    """Return the least and the greatest finite value of `dtype` from `low` to `high`."""
    if found := _inner_range(number(low, dtype), number(high, dtype), dtype):
        return found
    raise InputError(f"no {dtype} value lies in the range from {low} to {high}")


@lru_cache(1024)
@default_float_mode()
def _inner_range(start: Number, end: Number, dtype: DType) -> tuple[Number, Number] | None:
    least, greatest = finite_limits(dtype)
    if start <= end and start <= greatest and end >= least:
        start, end = max(start, least), min(end, greatest)
        if dtype.is_float:
            steps = ulp(np.array([start, end], np.float64), dtype).tolist()
            start, end = math.ceil(start / steps[0]) * steps[0], math.floor(end / steps[1]) * steps[1]
        else:
            start, end = math.ceil(start), math.floor(end)
        if start <= end:
            return start, end
    return None


def as_elements(values: Sequence[Number] | Array, dtype: DType) -> Array:
    """Round floats to `dtype`. Integers must fit it."""
    if dtype.is_float:
        try:
            return narrow(np.array(values, np.float64), dtype)
        except OverflowError as error:
            raise InputError(f"a value is too large for {dtype}") from error
    low, high = dtype.limits
    for index, value in enumerate(values):
        if not low <= value <= high or value != int(value):
            raise InputError(f"value {index} is {value}, but {dtype} holds the integers from {low} to {high}")
    return np.array(values, dtype.numpy)


def special_values(dtype: DType) -> list[Number]:
    """The values at which implementations tend to go wrong. Their order is part of the generated data."""
    if not dtype.is_float:
        low, high = dtype.limits
        half = 1 << (dtype.bits // 2)
        wanted = [0, high, low, 1, -1, high - 1, low + 1, 2, -2, high // 2, low // 2, half, -half, half - 1]
        return [value for value in dict.fromkeys(wanted) if low <= value <= high]
    if dtype.is_mx:
        numbers = widen(every_code(dtype)).tolist()
        return numbers if dtype.bits < 8 else [numbers[code] for code in (127, 0, 255, 128, 1, 254, 126, 64, 192)]
    step = 2.0 ** -normal_frac(dtype)
    tiny = normal_min(dtype) * step
    magnitudes = [0.0, normal_max(dtype), 1.0, normal_min(dtype), tiny, normal_min(dtype) - tiny, 0.5, 1 + step, 2.5]
    if dtype is not DType.FP8E4M3:
        magnitudes.insert(1, math.inf)
    return [math.nan, *(sign * magnitude for magnitude in magnitudes for sign in (1, -1))]
