"""Prepares the arguments of the kernels in `loops`, and runs them on the worker pool without importing Numba."""

import math
from typing import Any, NamedTuple

import numpy as np

from tosa_jit.dtypes import Array, DType, Shape
from tosa_jit.kernels.integers import ceil_div
from tosa_jit.kernels.kernel import LoopNest
from tosa_jit.kernels.runtime.routine import parallel
from tosa_jit.spec.number_formats import normal_frac, normal_min

CHUNK = 1 << 15
INTEGERS, UNIFORM, MAGNITUDES = range(3)


class Output(NamedTuple):
    """Where a kernel writes, and for floats their format. The exponent is biased as fp64's is."""

    data: Any
    size: int
    itemsize: int
    sign: int = 0
    fraction_bits: int = 0
    least_exponent: int = 0


class RandomArgs(NamedTuple):
    """UNIFORM reads the fp64 bits `low` and `high`; the others draw one of `span` integers from `low` on."""

    output: Any
    kind: int
    seed: int
    low: int
    high: int
    span: int


class DotProductArgs(NamedTuple):
    """A row is the last axis. `outer_axes` has four words for each other axis that `k` depends on."""

    output: Any
    test_set: int
    parameter: int
    first: int
    scale: int  # fp64 bits
    row_length: int
    first_marked: int
    marked_end: int
    outer_rank: int
    outer_axes: Any  # rows for each step along it, size, period, marked index


class RepeatArgs(NamedTuple):
    """Element `i` is entry `i % length` of the table."""

    output: Any
    table: Any
    length: int


def _word(value: float) -> int:
    return int(np.float64(value).view(np.int64))


def _output(out: Array, dtype: DType) -> Output:
    if not dtype.is_float:
        return Output(out, out.size, out.itemsize)
    sign, least_exponent = 1 << (dtype.bits - 1), _word(normal_min(dtype)) >> 52
    return Output(out, out.size, out.itemsize, sign, normal_frac(dtype), least_exponent)


def _run(function: str, args: RandomArgs | DotProductArgs | RepeatArgs, threads: int | None) -> None:
    parallel(LoopNest("tosa_jit.datagen.loops", function), args, ceil_div(args.output.size, CHUNK), threads)


def repeat(out: Array, table: Array, threads: int | None) -> None:
    _run("repeat", RepeatArgs(Output(out, out.size, out.itemsize), table, len(table)), threads)


def random(
    out: Array, dtype: DType, seed: int, low: float, high: float, every_magnitude: bool, threads: int | None
) -> None:
    if dtype.is_float and not every_magnitude:
        kind, first, last = UNIFORM, _word(low), _word(high)
    elif dtype.is_float:  # floats of one sign are in the order of their bits
        bits = [int(np.array(abs(end), out.dtype).view(f"u{out.itemsize}")) for end in (low, high)]
        kind, first, last = MAGNITUDES, -bits[0] if low < 0 else bits[0], -bits[1] if high < 0 else bits[1]
    else:
        kind, first, last = INTEGERS, int(low), int(high)
    seed, span = np.array([seed, min(abs(last - first) + 1, 2**64 - 1)], np.uint64).view(np.int64).tolist()
    _run("random", RandomArgs(_output(out, dtype), kind, seed, first, last, span), threads)


def choice(out: Array, table: Array, seed: int, threads: int | None) -> None:
    picks = np.empty(out.size, np.int32)
    random(picks, DType.INT32, seed, 0, len(table) - 1, False, threads)
    out[:] = table[picks]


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
    """Fill `out` with `tosa_pro_fp_data(test_set, ks, parameter, k, first + i)`; `periods` give the radix of `k`."""
    if parameter == 2 and test_set != 1:
        out.fill(0)
        return
    scales = {
        0: 1.0,
        1: bound * bound / (ks + 1) if parameter == 2 else bound / math.sqrt(ks + 1),
        2: math.sqrt(ks),
    }
    k = {2: 0, 3: 0, 4: ks // 2}.get(test_set, -1)  # the term that the test set singles out, or marks
    *outer, length = out.shape
    axes: list[int] = []
    marked = 0, 0
    if 0 <= k < math.prod(periods):
        *digits, column = map(int, np.unravel_index(k, periods))
        marked = (0, length) if periods[-1] == 1 else (column, column + 1)
        for axis, size in enumerate(outer):
            if periods[axis] > 1:
                axes += math.prod(outer[axis + 1 :]), size, periods[axis], digits[axis]
    scale = _word(scales.get(test_set, bound / math.sqrt(ks)))
    args = DotProductArgs(_output(out, dtype), test_set, parameter, first, scale, length, *marked, len(axes) // 4, axes)
    _run("dot_product", args, threads)
