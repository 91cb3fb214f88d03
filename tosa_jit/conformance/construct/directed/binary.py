"""Aims for the operators that broadcast."""

import math
from collections.abc import Sequence
from typing import Any

from tosa_jit.conformance.construct.case import Case
from tosa_jit.conformance.construct.data import domain_of
from tosa_jit.conformance.construct.directed.aims import NAN_MODES, Bench, aim, floats, having, integers
from tosa_jit.conformance.construct.directed.edges import WORD, around, edges, few_edges
from tosa_jit.datagen import Bits, Constant, Fixed, Lazy
from tosa_jit.datagen.values import Number, as_elements, finite_limits
from tosa_jit.dtypes import DType, Shape
from tosa_jit.spec.number_formats import normal_min

COMPARISONS = "EQUAL GREATER GREATER_EQUAL"
EXTREMES = "MAXIMUM MINIMUM"
BITWISE = "BITWISE_AND BITWISE_OR BITWISE_XOR"
LOGICAL = "LOGICAL_AND LOGICAL_OR LOGICAL_XOR"
SHIFTS = "ARITHMETIC_RIGHT_SHIFT LOGICAL_LEFT_SHIFT LOGICAL_RIGHT_SHIFT"
BROADCASTING = f"ADD SUB MUL INTDIV POW SELECT {COMPARISONS} {EXTREMES} {BITWISE} {LOGICAL} {SHIFTS}"
_LISTED_BITS = 6400  # of each operand, where pairs are listed; more would not fit a small lazy test


def _all_pairs(b: Bench, firsts: Sequence[Number], seconds: Sequence[Number], **attrs: Any) -> Case:
    shape = len(firsts), len(seconds)
    return b.case(b.runs(shape, [(x, len(seconds)) for x in firsts]), Fixed(shape, b.dtype, seconds), **attrs)


def _listed_pairs(b: Bench, pairs: Sequence[tuple[Number, Number]], *more: Any) -> Case:
    """Those of the pairs that the type holds, or as many of them as a lazy test has room for."""
    low, high = b.dtype.limits
    held = [pair for pair in dict.fromkeys(pairs) if low <= min(pair) and max(pair) <= high]
    firsts, seconds = zip(*b.c.shuffled(held)[: _LISTED_BITS // b.dtype.bits], strict=True)
    return b.case(b.listed(firsts), b.listed(seconds), *more)


@aim(f"{COMPARISONS} {BITWISE} {LOGICAL} MUL")
@aim(EXTREMES, integers)
@aim("ADD SUB", floats)
def edge_pairs(b: Bench) -> Case:
    return _all_pairs(b, edges(b.dtype), edges(b.dtype))


@aim(EXTREMES, floats, NAN_MODES)
def nans(b: Bench, nan_mode: str) -> Case:
    return _all_pairs(b, edges(b.dtype), edges(b.dtype), nan_mode=nan_mode)


@aim(f"{COMPARISONS} {EXTREMES}")
def one_bit_apart(b: Bench) -> Case:
    """A large value of each sign against itself with each bit flipped in turn, in both orders."""
    top = finite_limits(b.dtype)[1]
    bases = as_elements([top // 3, -(top // 5)], b.dtype).view(f"u{b.dtype.numpy.itemsize}").tolist()
    bases = bases[: 1 if b.dtype.bits > 32 else 2]
    same = [base for base in bases for _ in range(b.dtype.bits)]
    flipped = [base ^ 1 << bit for base in bases for bit in range(b.dtype.bits)]
    return b.case(*(Bits((2 * len(same),), b.dtype, codes) for codes in (same + flipped, flipped + same)))


@aim("ADD SUB", integers)
def carries(b: Bench) -> Case:
    """Every pair of the edges that are too small to overflow."""
    low, high, _ = domain_of(b.op, 0, b.dtype, ())
    values = [x for x in edges(b.dtype) if low <= x <= high]
    return _all_pairs(b, values, values)


@aim("ADD SUB", integers)
def widest_results(b: Bench) -> Case:
    """Each of a few edges as either operand, with the partner that takes the result to an end of the type or to -1."""
    low, high = b.dtype.limits
    sign = 1 if b.op == "ADD" else -1
    results = low, low + 1, -1, high - 1, high
    pairs = [(x, sign * (result - x)) for x in few_edges(b.dtype) for result in results]
    return _listed_pairs(b, pairs + [(result - sign * y, y) for y in few_edges(b.dtype) for result in results])


@aim("MUL", having(DType.INT32), {str(shift): shift for shift in (1, 15, 31, 32, 47, 62, 63)})
def ties_at_shift(b: Bench, shift: int) -> Case:
    """Products at a tie and on either side of it, of both signs, and the widest ones whose results fit."""
    low, high = b.dtype.limits
    pairs = [(x, y) for x in (low, low + 1, high) for y in (low, low + 1, high, -1, 1, 1 << shift, -1 << shift)]
    for _ in range(24):
        twos = b.c.integer(max(0, shift - 32), min(shift - 1, 31))
        x, y = ((2 * _any_magnitude(b, (high >> k) // 2) + 1) << k for k in (twos, shift - 1 - twos))
        pairs += [(sign * x + step, -y) for sign in (1, -1) for step in (-1, 0, 1)]
    sums = {(x, y): x * y + (1 << shift - 1) for x, y in pairs}  # the pseudocode holds these in int64
    return _listed_pairs(b, [pair for pair, x in sums.items() if x < 2**63 and low <= x >> shift <= high], shift)


def _any_magnitude(b: Bench, most: int) -> int:
    """From 0 to `most`, with each number of bits as likely as any other."""
    return b.c.integer(0, most >> b.c.integer(0, most.bit_length()))


@aim("INTDIV")
def edge_quotients(b: Bench) -> Case:
    return _all_pairs(b, edges(b.dtype), [y for y in edges(b.dtype) if y not in (0, -1)])


@aim("INTDIV")
def exact_multiples(b: Bench) -> Case:
    """Dividends at a multiple of the divisor and on either side of it, where an inexact reciprocal shows."""
    high, pairs = b.dtype.limits[1], []
    for _ in range(60):
        divisor = _any_magnitude(b, high - 2) + 2
        multiple = divisor * b.c.pick((high // divisor, b.c.integer(1, high // divisor))) * b.c.pick((1, -1))
        pairs += [(multiple + step, divisor * b.c.pick((1, -1))) for step in (-1, 0, 1)]
    return _listed_pairs(b, pairs)


@aim("LOGICAL_LEFT_SHIFT LOGICAL_RIGHT_SHIFT")
def every_shift(b: Bench) -> Case:
    return _all_pairs(b, edges(b.dtype), range(b.dtype.bits))


@aim("ARITHMETIC_RIGHT_SHIFT", variants={"rounded": True, "truncated": False})
def every_arithmetic_shift(b: Bench, rounds: bool) -> Case:
    return _all_pairs(b, edges(b.dtype), range(b.dtype.bits), round=rounds)


def _bases(dtype: DType) -> list[Number]:
    """POW has no subnormal operands here. A backend may flush them to 0, where the power may be undefined."""
    return [x for x in edges(dtype) if normal_min(dtype) <= x < math.inf]


@aim("POW")
def edge_powers(b: Bench) -> Case:
    """Larger exponents would overflow fp64, in which the accuracy rule is worked out."""
    return _all_pairs(b, _bases(b.dtype), [0.0, *around([1 / 3, 0.5, 1, 2, 3, 7], b.dtype)])


@aim("POW")
def large_exponents(b: Bench) -> Case:
    return _all_pairs(b, [x for x in around([0.75, 1, 1.25], b.dtype) if x > 0], around([16, 127, 1000], b.dtype))


@aim("POW")
def powers_of_zero(b: Bench) -> Case:
    return _all_pairs(b, [0.0], _bases(b.dtype))


@aim("SELECT")
def edge_choices(b: Bench) -> Case:
    shape = (b.past(1 << 12),)
    return b.case(b.varied(shape, DType.BOOL), *(b.choice(shape, few_edges(b.dtype)) for _ in range(2)))


def _named(*values: Number) -> dict[str, Number]:
    return {str(value).replace("-", "m").replace(".", "p"): value for value in values}


@aim(f"ADD SUB {EXTREMES} {COMPARISONS} {SHIFTS}", variants=_named(0))
@aim(BITWISE, variants=_named(0, -1))
@aim("MUL", variants=_named(0, 1, -1, 2))
@aim("INTDIV", variants=_named(1, -1, 2, 3, 7, -10, 255, 65536))
@aim("POW", variants=_named(0, 1, 2, 3, 0.5, -0.5, -1))
def by_constant(b: Bench, value: Number) -> Case:
    """The constants for which compilers have a rewrite, on the values for which it may not hold."""
    firsts = _bases(b.dtype) if b.op == "POW" else edges(b.dtype)
    if (b.op, value) == ("INTDIV", -1):
        firsts = [x for x in firsts if x != b.dtype.limits[0]]
    return b.case(b.listed(firsts), b.constant(Constant((1,), b.dtype, value)))


def _telling(b: Bench, shape: Shape, position: int) -> Lazy:
    """Data for which the result depends on both operands."""
    match b.op, position:
        case "EQUAL", _:
            return b.choice(shape, (1, 2))
        case "INTDIV", 1:
            return b.random(shape, 1, 1 << 12)
        case "POW", _:
            return b.random(shape, 0.25, 3)
    return b.varied(shape, position=position)


def _of_shapes(b: Bench, first: Shape, second: Shape) -> Case:
    if b.op == "SELECT":
        third = tuple(map(max, first, second))
        return b.case(b.varied(first, DType.BOOL), b.varied(second), b.varied((1, *third[1:]) if third[1:] else third))
    return b.case(_telling(b, first, 0), _telling(b, second, 1))


@aim(BROADCASTING)
def long(b: Bench) -> Case:
    shape = (b.past(WORD),)
    return _of_shapes(b, shape, shape)


@aim(BROADCASTING)
def single_first(b: Bench) -> Case:
    """Hardware often broadcasts only the second operand, so a compiler has to swap these."""
    return _of_shapes(b, (1, 1), (5, b.past(0)))


@aim(BROADCASTING, variants={"even_axes": 0, "odd_axes": 1})
def broadcast(b: Bench, parity: int) -> Case:
    """The operands take turns to be broadcast along six axes, so that no two axes can be merged."""
    sizes = b.c.shuffled((2, 3, 3, 4, 5, 7))
    first, second = (
        tuple(1 if axis % 2 == turn else size for axis, size in enumerate(sizes)) for turn in (parity, 1 - parity)
    )
    return _of_shapes(b, first, second)
