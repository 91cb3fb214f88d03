"""The generators, in numpy."""

import math

import numpy as np

from tosa_jit.dtypes import Array, DType, Shape
from tosa_jit.oracle.numerics import narrow


def _mix(z: Array) -> Array:
    z = (z ^ (z >> 30)) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> 27)) * np.uint64(0x94D049BB133111EB)
    return np.asarray(z ^ (z >> 31))


def random(
    out: Array, dtype: DType, seed: int, low: float, high: float, every_magnitude: bool, threads: int | None
) -> None:
    counters = np.arange(1, out.size + 1, dtype=np.uint64) * np.uint64(0x9E3779B97F4A7C15)
    unit = (_mix(counters + _mix(np.array([seed], np.uint64))) >> 11) * 2.0**-53
    if dtype.is_float and not every_magnitude:
        out[:] = narrow(np.clip(low * (1 - unit) + high * unit, low, high), dtype)
        return
    bits = f"u{out.itemsize}"
    if dtype.is_float:
        low, high = (int(np.sign(end)) * int(np.array(abs(end), out.dtype).view(bits)) for end in (low, high))
    drawn = (unit * float(high - low + 1)).astype(np.uint64).view(np.int64) + low
    if dtype.is_float:
        drawn = np.abs(drawn) | ((drawn < 0).astype(np.int64) << (dtype.bits - 1))
    out.view(bits)[:] = drawn


def repeat(out: Array, table: Array, threads: int | None) -> None:
    out[:] = np.resize(table, out.size)


def _set_data(number: int, count: int) -> Array:
    multiplier = (8 * number + 1) * 0x705A5E75 % 2**32
    r = 1 + np.cumsum(np.cumprod(np.full(count, multiplier, np.uint32), dtype=np.uint32), dtype=np.uint32)
    return np.asarray(np.where(r >> 31, -1.0, 1.0) * (r & 0x7FFFFFFF).astype(np.float32) / 2.0**31)


def dot_product(
    out: Array,
    dtype: DType,
    *,
    test_set: int,
    parameter: int,
    first: int,
    ks: int,
    bound: float,
    periods: Shape,
    threads: int | None,
) -> None:
    end = first + out.size
    own = _set_data(3 * test_set + parameter, 2 * end)
    single, even, odd = own[first:end], own[2 * first :: 2], own[2 * first + 1 :: 2]
    negative, value = _set_data(3 * test_set, end)[first:] < 0, _set_data(3 * test_set + 1, end)[first:]
    k = np.ravel_multi_index(tuple(np.indices(out.shape)), periods, mode="wrap").ravel()
    silent = negative == (parameter == 0)
    if test_set == 1:
        scale = bound * bound / (ks + 1) if parameter == 2 else bound / math.sqrt(ks + 1)
        data = scale * (np.where(even < 0, -0.75, 0.75) + 0.25 * odd)
    elif parameter == 2:
        data = np.zeros(out.size)
    elif test_set == 0:
        data = np.where(silent, 0, value)
    elif test_set == 2:
        data = np.where(k == 0, 1, single / math.sqrt(ks))
    elif test_set == 3:
        data = np.where(k == 0, np.where(even < 0, -16, 16), np.exp(2 * even) * odd)
    elif test_set == 4:
        data = np.where(k == ks // 2, np.where(silent, -0.5, 0.5), np.where(silent, 0, bound / math.sqrt(ks) * value))
    else:
        data = bound / math.sqrt(ks) * single
    out[...] = narrow(data, dtype).reshape(out.shape)
