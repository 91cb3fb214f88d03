"""Aims for the reductions, ARGMAX and the FFTs. A needle is the one element of a row that decides its result."""

import math
from itertools import pairwise

from tosa_jit.conformance.construct.case import Case
from tosa_jit.conformance.construct.directed.aims import (
    NAN_MODES,
    AimedSketch,
    aim,
    floats,
    integers,
    integers_and_bools,
)
from tosa_jit.conformance.construct.directed.edges import BYTE, WORD, few_edges
from tosa_jit.conformance.construct.directed.sums import with_last_term
from tosa_jit.datagen import Constant
from tosa_jit.datagen.values import Number
from tosa_jit.spec.number_formats import normal_min

ORDERING = "REDUCE_MAX REDUCE_MIN ARGMAX ARGMIN"
REDUCTIONS = f"{ORDERING} REDUCE_SUM REDUCE_PRODUCT REDUCE_ALL REDUCE_ANY"
_AXES = {"outer": 0, "inner": 1}
_ENOUGH_PAIRS = 1 << 13  # random ones, for each pair of a type's few edges to be among them


def _hay_and_needle(s: AimedSketch) -> tuple[Number, Number]:
    if s.op in ("REDUCE_MIN", "ARGMIN", "REDUCE_ALL"):
        return 1, 0
    return (1, -2) if s.op == "REDUCE_PRODUCT" else (0, 1)


@aim(REDUCTIONS, variants=_AXES)
def needle_at_each_place(s: AimedSketch, axis: int) -> Case:
    """The diagonal of a square, along an axis of a few vectors and a part of one."""
    (hay, needle), size = _hay_and_needle(s), s.past(64)
    return s.case(s.runs((size, size), [(needle, 1), (hay, size)]), axis=axis)


@aim(REDUCTIONS, variants={"256": BYTE, "65536": WORD})
def needle_past(s: AimedSketch, count: int) -> Case:
    """Rows with a needle at the end, just past the half, and in exactly the first `count` places.

    Only a NaN outweighs the error that the accuracy rule allows so long a float sum or product.
    """
    (hay, needle), size = _hay_and_needle(s), s.past(count)
    if s.dtype.is_float and s.op in ("REDUCE_SUM", "REDUCE_PRODUCT"):
        needle = math.nan
    half = size // 2
    runs = [(hay, size - 1), (needle, 1), (hay, half), (needle, 1), (hay, size - half - 1)]
    return s.case(s.runs((3, size), [*runs, (needle, count), (hay, size - count)]), axis=1)


@aim("REDUCE_ALL REDUCE_ANY", variants={"false": 0, "true": 1})
def only(s: AimedSketch, value: int) -> Case:
    return s.case(Constant((3, s.past(0)), s.dtype, value), axis=1)


@aim(ORDERING, integers_and_bools)
def edge_pairs(s: AimedSketch, nan_mode: str = "PROPAGATE") -> Case:
    """Every pair of a few edges, so also each alone."""
    axis = s.choices.integer(0, 1)
    shape = (_ENOUGH_PAIRS, 2) if axis else (2, _ENOUGH_PAIRS)
    return s.case(s.choice(shape, few_edges(s.dtype)), axis=axis, nan_mode=nan_mode)


@aim(ORDERING, floats, NAN_MODES)
def edge_pairs_and_nans(s: AimedSketch, nan_mode: str) -> Case:
    return edge_pairs(s, nan_mode)


@aim(ORDERING)
def neighbours(s: AimedSketch) -> Case:
    """For each two edges that are next in order, a row of one and a row with the other at two places.

    The two places are equal candidates in different lanes of different vectors. The earlier is in the later lane.
    """
    values = sorted(x for x in few_edges(s.dtype) if not math.isnan(x))
    size, first, second = s.past(32), 29, 34
    runs: list[tuple[Number, int]] = []
    for hay, needle in pairwise(values if s.op.endswith("MAX") else values[::-1]):
        runs += [(hay, size + first), (needle, 1), (hay, second - first - 1), (needle, 1), (hay, size - second - 1)]
    return s.case(s.runs((2 * len(values) - 2, size), runs), axis=1)


@aim(ORDERING, floats, NAN_MODES)
def many_nans(s: AimedSketch, nan_mode: str) -> Case:
    """Rows of several vectors, in which most elements are NaN, and in some rows all."""
    values = [math.nan] * 62 + [-1, 1]
    return s.case(s.choice((BYTE, s.past(0)), values), axis=1, nan_mode=nan_mode)


@aim("REDUCE_SUM", integers)
def widest_sums(s: AimedSketch) -> Case:
    """Rows whose sums are the least and the greatest value, reached in equal steps and in one."""
    size, runs = s.past(BYTE), []
    for total in s.dtype.limits:
        step = abs(total) // size * (1 if total > 0 else -1)
        runs += [(step, size - 1), (total - step * (size - 1), 1), (0, size - 1), (total, 1)]
    return s.case(s.runs((4, size), runs), axis=1)


@aim("REDUCE_SUM", floats)
def equal_terms(s: AimedSketch) -> Case:
    """So many that an accumulator with too few bits stops growing."""
    return s.case(with_last_term(s, (3, s.past(16 * BYTE))), axis=1)


@aim("REDUCE_SUM REDUCE_PRODUCT", floats)
def special_pairs(s: AimedSketch) -> Case:
    """Of values whose results neither overflow nor underflow. With two terms the accuracy rule is at its tightest."""
    values = [x for x in few_edges(s.dtype) if not (0 < abs(x) <= normal_min(s.dtype) or 4 < abs(x) < math.inf)]
    return s.case(s.choice((_ENOUGH_PAIRS // 4, 2), [*values, 1 / 3, -0.7]), axis=1)


@aim("FFT2D RFFT2D", variants={"row": (1, 2 * BYTE), "column": (2 * BYTE, 1), "image": (16, 32), "point": (1, 1)})
def impulses(s: AimedSketch, image: tuple[int, int]) -> Case:
    """One element in each batch, so each result is one twiddle factor. No fast algorithm meets a local bound."""
    size, shape = math.prod(image), (3, *image)
    places = [1 % size, size - 1, s.choices.integer(0, size - 1)]
    real = s.runs(shape, [run for k in places for run in ((0, k), (1 / 3, 1), (0, size - k - 1))])
    if s.op == "RFFT2D":
        return s.case(real, local_bound=False)
    return s.case(real, Constant(shape, s.dtype, 0), inverse=s.choices.chance(50), local_bound=False)
