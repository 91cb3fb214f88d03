"""Aims for the poolings."""

import math
from collections.abc import Sequence

from tosa_jit.conformance.construct.case import Case
from tosa_jit.conformance.construct.directed.aims import NAN_MODES, SIGNS, AimedSketch, aim, floats, having, integers
from tosa_jit.conformance.construct.directed.edges import BYTE, WORD, few_edges
from tosa_jit.conformance.construct.directed.sums import AXES, MAX_TERMS, Axis, along, with_last_term
from tosa_jit.conformance.construct.directed.unary import ZERO_POINTS
from tosa_jit.datagen import Lazy
from tosa_jit.datagen.values import finite_limits
from tosa_jit.dtypes import DType, Shape
from tosa_jit.spec.number_formats import normal_frac, normal_max

AVERAGES = "AVG_POOL2D AVG_POOL2D_ADAPTIVE"
MAXIMA = "MAX_POOL2D MAX_POOL2D_ADAPTIVE"
POOLS = f"{AVERAGES} {MAXIMA}"


class Pool:
    def __init__(self, s: AimedSketch, axes: Sequence[Axis], batch: int = 1, channels: int = 1) -> None:
        self.sketch, self.axes = s, [axis.travelling_exactly() for axis in (Axis(), *axes)[-2:]]
        self.input: Shape = (batch, *(axis.size for axis in self.axes), channels)

    def case(self, x: Lazy, *points: int, **attrs: str) -> Case:
        _, kernel, stride, _, before, after = zip(*self.axes, strict=True)
        pad = before[0], after[0], before[1], after[1]
        return self.sketch.case(x, *points, kernel=kernel, stride=stride, pad=pad, **attrs)

    def varied_case(self) -> Case:
        return self.case(self.sketch.varied(self.input))


def _padded(size: int, kernel: int) -> Axis:
    """With all the padding that is allowed, so that windows hold every count of elements up to `size`."""
    return Axis(size, kernel, before=kernel - 1, after=kernel - 1)


def _edge_windows(s: AimedSketch, **attrs: str) -> Case:
    """Windows of one and of two edge values, beside padding. There are enough for every pair."""
    pool = Pool(s, [_padded(1, 2), _padded(s.past(0), 2)], channels=s.past(BYTE // 2))
    return pool.case(s.choice(pool.input, few_edges(s.dtype)), **attrs)


@aim(MAXIMA, integers)
def edge_windows(s: AimedSketch) -> Case:
    return _edge_windows(s)


@aim(MAXIMA, floats, NAN_MODES)
def nans(s: AimedSketch, nan_mode: str) -> Case:
    return _edge_windows(s, nan_mode=nan_mode)


@aim(POOLS)
def mostly_padding(s: AimedSketch) -> Case:
    return Pool(s, [Axis(2, 9, before=8, after=3), Axis(3, 12, before=5, after=11)], channels=5).varied_case()


@aim(POOLS, variants=AXES)
def long_kernel(s: AimedSketch, place: int) -> Case:
    """The last element of the window decides the result."""
    size = s.past(BYTE)
    pool = Pool(s, along(place, Axis(size, size)), batch=3)
    if s.dtype.is_float:
        return pool.case(with_last_term(s, pool.input))
    low, high = s.dtype.limits
    return pool.case(s.runs(pool.input, [(low, size - 1), (high, size), (low, 1), (0, size - 1), (high, 1)]))


@aim(POOLS, variants=AXES)
def far_apart(s: AimedSketch, place: int) -> Case:
    return Pool(s, along(place, Axis(3 * BYTE, 2, s.past(BYTE))), channels=5).varied_case()


@aim(POOLS, variants=AXES)
def long(s: AimedSketch, place: int) -> Case:
    return Pool(s, along(place, Axis(s.past(WORD), 2))).varied_case()


@aim(POOLS)
def many_channels(s: AimedSketch) -> Case:
    return Pool(s, [Axis(5, 2, 3), Axis(5, 3, 2)], batch=2, channels=s.past(BYTE)).varied_case()


@aim(POOLS)
def many_batches(s: AimedSketch) -> Case:
    return Pool(s, [Axis(3, 2)], batch=s.past(BYTE), channels=2).varied_case()


@aim(AVERAGES, integers)
def every_count(s: AimedSketch) -> Case:
    """Each count has its own reciprocal. Small windows of even counts meet many ties, of both signs."""
    pool = Pool(s, [_padded(16, 16), _padded(17, 17)], channels=8)
    points = [s.choices.integer(-20, 20) | 1 for _ in range(2)] if s.dtype is DType.INT8 else []
    return pool.case(s.varied(pool.input), *points)


@aim(AVERAGES, having(DType.INT8), ZERO_POINTS)
def zero_points(s: AimedSketch, points: tuple[int, int]) -> Case:
    pool = Pool(s, [_padded(2, 2), _padded(9, 3)], channels=s.past(0))
    return pool.case(s.choice(pool.input, few_edges(s.dtype)), *points)


@aim(AVERAGES, integers, {"small_window": 0, "large_window": BYTE // 2})
def near_ties(s: AimedSketch, side: int) -> Case:
    """Large means, at a tie and one off it on each side, where the reciprocal's last bits count."""
    height, width = s.past(side) + 1, s.past(side)
    count, (low, high) = height * width, s.dtype.limits
    runs = [
        run
        for mean in (low, high - 1)
        for upper in (count // 2 - 1, count // 2, count // 2 + 1)
        for run in ((mean, count - upper), (mean + 1, upper))
    ]
    pool = Pool(s, [Axis(height, height), Axis(width, width)], batch=len(runs) // 2)
    return pool.case(s.runs(pool.input, runs))


@aim(AVERAGES, integers, SIGNS)
def widest_sum(s: AimedSketch, sign: int) -> Case:
    """A window of more than 2^16 large values of one sign: enough to fill the accumulator, or else MAX_TERMS."""
    most, high = s.row.types["acc_t"].limits[1], s.dtype.limits[1]
    side = max(math.isqrt(min(most // high, MAX_TERMS)), BYTE + 1)
    top = min(high, most // side**2)
    pool = Pool(s, [Axis(side, side)] * 2)
    points = [-sign * high] * 2 if s.dtype is DType.INT8 else []  # these double each term
    least, greatest = sorted((sign * top, sign * (top - top // 16)))
    return pool.case(s.random(pool.input, least, greatest), *points)


@aim(AVERAGES, floats, {"small_window": 3, "large_window": 67})
def large_values(s: AimedSketch, side: int) -> Case:
    """Values of one sign that fill the accumulator, but for room to round up. The input's type may not hold the sum."""
    accumulator, count = s.row.types["acc_t"], side**2
    room = min(count * 2.0 ** -normal_frac(accumulator), 0.5)
    top = min(finite_limits(s.dtype)[1], normal_max(accumulator) * (1 - room) / count)
    pool = Pool(s, [Axis(side, side)] * 2, channels=3)
    return pool.case(s.random(pool.input, top * 7 / 8, top))
