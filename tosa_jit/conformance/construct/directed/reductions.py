"""Aims for the reductions, ARGMAX and the FFTs. A needle is the one element of a row that decides its result."""

import math
from itertools import pairwise

from tosa_jit.conformance.construct.case import Case
from tosa_jit.conformance.construct.directed.aims import NAN_MODES, Bench, aim, exact, floats, integers
from tosa_jit.conformance.construct.directed.edges import BYTE, WORD, few_edges
from tosa_jit.conformance.construct.directed.sums import with_last_term
from tosa_jit.datagen import Constant
from tosa_jit.datagen.values import Number
from tosa_jit.spec.number_formats import normal_min

ORDERING = "REDUCE_MAX REDUCE_MIN ARGMAX ARGMIN"
REDUCTIONS = f"{ORDERING} REDUCE_SUM REDUCE_PRODUCT REDUCE_ALL REDUCE_ANY"
_AXES = {"outer": 0, "inner": 1}
_ENOUGH_PAIRS = 1 << 13  # random ones, for each pair of a type's few edges to be among them


def _hay_and_needle(b: Bench) -> tuple[Number, Number]:
    if b.op in ("REDUCE_MIN", "ARGMIN", "REDUCE_ALL"):
        return 1, 0
    return (1, -2) if b.op == "REDUCE_PRODUCT" else (0, 1)


@aim(REDUCTIONS, variants=_AXES)
def needle_at_each_place(b: Bench, axis: int) -> Case:
    """The diagonal of a square, along an axis of a few vectors and a part of one."""
    (hay, needle), size = _hay_and_needle(b), b.past(64)
    return b.case(b.runs((size, size), [(needle, 1), (hay, size)]), axis=axis)


@aim(REDUCTIONS, variants={"256": BYTE, "65536": WORD})
def needle_past(b: Bench, count: int) -> Case:
    """Rows with a needle at the end, just past the half, and in exactly the first `count` places.

    Only a NaN outweighs the error that the accuracy rule allows so long a float sum or product.
    """
    (hay, needle), size = _hay_and_needle(b), b.past(count)
    if b.dtype.is_float and b.op in ("REDUCE_SUM", "REDUCE_PRODUCT"):
        needle = math.nan
    half = size // 2
    runs = [(hay, size - 1), (needle, 1), (hay, half), (needle, 1), (hay, size - half - 1)]
    return b.case(b.runs((3, size), [*runs, (needle, count), (hay, size - count)]), axis=1)


@aim("REDUCE_ALL REDUCE_ANY", variants={"false": 0, "true": 1})
def only(b: Bench, value: int) -> Case:
    return b.case(Constant((3, b.past(0)), b.dtype, value), axis=1)


@aim(ORDERING, exact)
def edge_pairs(b: Bench, nan_mode: str = "PROPAGATE") -> Case:
    """Every pair of a few edges, so also each alone."""
    axis = b.c.integer(0, 1)
    shape = (_ENOUGH_PAIRS, 2) if axis else (2, _ENOUGH_PAIRS)
    return b.case(b.choice(shape, few_edges(b.dtype)), axis=axis, nan_mode=nan_mode)


@aim(ORDERING, floats, NAN_MODES)
def edge_pairs_and_nans(b: Bench, nan_mode: str) -> Case:
    return edge_pairs(b, nan_mode)


@aim(ORDERING)
def neighbours(b: Bench) -> Case:
    """For each two edges that are next in order, a row of one and a row with the other at two places.

    The two places are equal candidates in different lanes of different vectors. The earlier is in the later lane.
    """
    values = sorted(x for x in few_edges(b.dtype) if not math.isnan(x))
    size, first, second = b.past(32), 29, 34
    runs: list[tuple[Number, int]] = []
    for hay, needle in pairwise(values if b.op.endswith("MAX") else values[::-1]):
        runs += [(hay, size + first), (needle, 1), (hay, second - first - 1), (needle, 1), (hay, size - second - 1)]
    return b.case(b.runs((2 * len(values) - 2, size), runs), axis=1)


@aim(ORDERING, floats, NAN_MODES)
def many_nans(b: Bench, nan_mode: str) -> Case:
    """Rows of several vectors, in which most elements are NaN, and in some rows all."""
    values = [math.nan] * 62 + [-1, 1]
    return b.case(b.choice((BYTE, b.past(0)), values), axis=1, nan_mode=nan_mode)


@aim("REDUCE_SUM", integers)
def widest_sums(b: Bench) -> Case:
    """Rows whose sums are the least and the greatest value, reached in equal steps and in one."""
    size, runs = b.past(BYTE), []
    for total in b.dtype.limits:
        step = abs(total) // size * (1 if total > 0 else -1)
        runs += [(step, size - 1), (total - step * (size - 1), 1), (0, size - 1), (total, 1)]
    return b.case(b.runs((4, size), runs), axis=1)


@aim("REDUCE_SUM", floats)
def equal_terms(b: Bench) -> Case:
    """So many that an accumulator with too few bits stops growing."""
    return b.case(with_last_term(b, (3, b.past(16 * BYTE))), axis=1)


@aim("REDUCE_SUM REDUCE_PRODUCT", floats)
def special_pairs(b: Bench) -> Case:
    """Of values whose results neither overflow nor underflow. With two terms the accuracy rule is at its tightest."""
    values = [x for x in few_edges(b.dtype) if not (0 < abs(x) <= normal_min(b.dtype) or 4 < abs(x) < math.inf)]
    return b.case(b.choice((_ENOUGH_PAIRS // 4, 2), [*values, 1 / 3, -0.7]), axis=1)


@aim("FFT2D RFFT2D", variants={"row": (1, 2 * BYTE), "column": (2 * BYTE, 1), "image": (16, 32), "point": (1, 1)})
def impulses(b: Bench, image: tuple[int, int]) -> Case:
    """One element in each batch, so each result is one twiddle factor. No fast algorithm meets a local bound."""
    size, shape = math.prod(image), (3, *image)
    places = [1 % size, size - 1, b.c.integer(0, size - 1)]
    real = b.runs(shape, [run for k in places for run in ((0, k), (1 / 3, 1), (0, size - k - 1))])
    if b.op == "RFFT2D":
        return b.case(real, local_bound=False)
    return b.case(real, Constant(shape, b.dtype, 0), inverse=b.c.chance(50), local_bound=False)
