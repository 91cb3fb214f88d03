"""Aims for the operators that broadcast."""

import math
from collections.abc import Sequence
from typing import Any

from tosa_jit.conformance.construct.case import Case
from tosa_jit.conformance.construct.data import domain_of
from tosa_jit.conformance.construct.directed.aims import NAN_MODES, AimedSketch, aim, floats, having, integers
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


def _all_pairs(s: AimedSketch, firsts: Sequence[Number], seconds: Sequence[Number], **attrs: Any) -> Case:
    shape = len(firsts), len(seconds)
    return s.case(s.runs(shape, [(x, len(seconds)) for x in firsts]), Fixed(shape, s.dtype, seconds), **attrs)


def _listed_pairs(s: AimedSketch, pairs: Sequence[tuple[Number, Number]], *more: Any) -> Case:
    """Those of the pairs that the type holds, or as many of them as a lazy test has room for."""
    low, high = s.dtype.limits
    held = [pair for pair in dict.fromkeys(pairs) if low <= min(pair) and max(pair) <= high]
    firsts, seconds = zip(*s.choices.shuffled(held)[: _LISTED_BITS // s.dtype.bits], strict=True)
    return s.case(s.listed(firsts), s.listed(seconds), *more)


@aim(f"{COMPARISONS} {BITWISE} {LOGICAL} MUL")
@aim(EXTREMES, integers)
@aim("ADD SUB", floats)
def edge_pairs(s: AimedSketch) -> Case:
    return _all_pairs(s, edges(s.dtype), edges(s.dtype))


@aim(EXTREMES, floats, NAN_MODES)
def nans(s: AimedSketch, nan_mode: str) -> Case:
    return _all_pairs(s, edges(s.dtype), edges(s.dtype), nan_mode=nan_mode)


@aim(f"{COMPARISONS} {EXTREMES}")
def one_bit_apart(s: AimedSketch) -> Case:
    """A large value of each sign against itself with each bit flipped in turn, in both orders."""
    top = finite_limits(s.dtype)[1]
    bases = as_elements([top // 3, -(top // 5)], s.dtype).view(f"u{s.dtype.numpy.itemsize}").tolist()
    bases = bases[: 1 if s.dtype.bits > 32 else 2]
    same = [base for base in bases for _ in range(s.dtype.bits)]
    flipped = [base ^ 1 << bit for base in bases for bit in range(s.dtype.bits)]
    return s.case(*(Bits((2 * len(same),), s.dtype, codes) for codes in (same + flipped, flipped + same)))


@aim("ADD SUB", integers)
def carries(s: AimedSketch) -> Case:
    """Every pair of the edges that are too small to overflow."""
    low, high, _ = domain_of(s.op, 0, s.dtype, ())
    values = [x for x in edges(s.dtype) if low <= x <= high]
    return _all_pairs(s, values, values)


@aim("ADD SUB", integers)
def widest_results(s: AimedSketch) -> Case:
    """Each of a few edges as either operand, with the partner that takes the result to an end of the type or to -1."""
    low, high = s.dtype.limits
    sign = 1 if s.op == "ADD" else -1
    results = low, low + 1, -1, high - 1, high
    pairs = [(x, sign * (result - x)) for x in few_edges(s.dtype) for result in results]
    return _listed_pairs(s, pairs + [(result - sign * y, y) for y in few_edges(s.dtype) for result in results])


@aim("MUL", having(DType.INT32), {str(shift): shift for shift in (1, 15, 31, 32, 47, 62, 63)})
def ties_at_shift(s: AimedSketch, shift: int) -> Case:
    """Products at a tie and on either side of it, of both signs, and the widest ones whose results fit."""
    low, high = s.dtype.limits
    pairs = [(x, y) for x in (low, low + 1, high) for y in (low, low + 1, high, -1, 1, 1 << shift, -1 << shift)]
    for _ in range(24):
        twos = s.choices.integer(max(0, shift - 32), min(shift - 1, 31))
        x, y = ((2 * _any_magnitude(s, (high >> k) // 2) + 1) << k for k in (twos, shift - 1 - twos))
        pairs += [(sign * x + step, -y) for sign in (1, -1) for step in (-1, 0, 1)]
    sums = {(x, y): x * y + (1 << shift - 1) for x, y in pairs}  # the pseudocode holds these in int64
    return _listed_pairs(s, [pair for pair, x in sums.items() if x < 2**63 and low <= x >> shift <= high], shift)


def _any_magnitude(s: AimedSketch, most: int) -> int:
    """From 0 to `most`, with each number of bits as likely as any other."""
    return s.choices.integer(0, most >> s.choices.integer(0, most.bit_length()))


@aim("INTDIV")
def edge_quotients(s: AimedSketch) -> Case:
    return _all_pairs(s, edges(s.dtype), [y for y in edges(s.dtype) if y not in (0, -1)])


@aim("INTDIV")
def exact_multiples(s: AimedSketch) -> Case:
    """Dividends at a multiple of the divisor and on either side of it, where an inexact reciprocal shows."""
    high, pairs = s.dtype.limits[1], []
    for _ in range(60):
        divisor = _any_magnitude(s, high - 2) + 2
        quotient = s.choices.pick((high // divisor, s.choices.integer(1, high // divisor)))
        multiple = divisor * quotient * s.choices.pick((1, -1))
        pairs += [(multiple + step, divisor * s.choices.pick((1, -1))) for step in (-1, 0, 1)]
    return _listed_pairs(s, pairs)


@aim("LOGICAL_LEFT_SHIFT LOGICAL_RIGHT_SHIFT")
def every_shift(s: AimedSketch) -> Case:
    return _all_pairs(s, edges(s.dtype), range(s.dtype.bits))


@aim("ARITHMETIC_RIGHT_SHIFT", variants={"rounded": True, "truncated": False})
def every_arithmetic_shift(s: AimedSketch, rounds: bool) -> Case:
    return _all_pairs(s, edges(s.dtype), range(s.dtype.bits), round=rounds)


def _bases(dtype: DType) -> list[Number]:
    """POW has no subnormal operands here. A backend may flush them to 0, where the power may be undefined."""
    return [x for x in edges(dtype) if normal_min(dtype) <= x < math.inf]


@aim("POW")
def edge_powers(s: AimedSketch) -> Case:
    """Larger exponents would overflow fp64, in which the accuracy rule is worked out."""
    return _all_pairs(s, _bases(s.dtype), [0.0, *around([1 / 3, 0.5, 1, 2, 3, 7], s.dtype)])


@aim("POW")
def large_exponents(s: AimedSketch) -> Case:
    return _all_pairs(s, [x for x in around([0.75, 1, 1.25], s.dtype) if x > 0], around([16, 127, 1000], s.dtype))


@aim("POW")
def powers_of_zero(s: AimedSketch) -> Case:
    return _all_pairs(s, [0.0], _bases(s.dtype))


@aim("SELECT")
def edge_choices(s: AimedSketch) -> Case:
    shape = (s.past(1 << 12),)
    return s.case(s.varied(shape, DType.BOOL), *(s.choice(shape, few_edges(s.dtype)) for _ in range(2)))


def _named(*values: Number) -> dict[str, Number]:
    return {str(value).replace("-", "m").replace(".", "p"): value for value in values}


@aim(f"ADD SUB {EXTREMES} {COMPARISONS} {SHIFTS}", variants=_named(0))
@aim(BITWISE, variants=_named(0, -1))
@aim("MUL", variants=_named(0, 1, -1, 2))
@aim("INTDIV", variants=_named(1, -1, 2, 3, 7, -10, 255, 65536))
@aim("POW", variants=_named(0, 1, 2, 3, 0.5, -0.5, -1))
def by_constant(s: AimedSketch, value: Number) -> Case:
    """The constants for which compilers have a rewrite, on the values for which it may not hold."""
    firsts = _bases(s.dtype) if s.op == "POW" else edges(s.dtype)
    if (s.op, value) == ("INTDIV", -1):
        firsts = [x for x in firsts if x != s.dtype.limits[0]]
    return s.case(s.listed(firsts), s.constant(Constant((1,), s.dtype, value)))


def _telling(s: AimedSketch, shape: Shape, position: int) -> Lazy:
    """Data for which the result depends on both operands."""
    match s.op, position:
        case "EQUAL", _:
            return s.choice(shape, (1, 2))
        case "INTDIV", 1:
            return s.random(shape, 1, 1 << 12)
        case "POW", _:
            return s.random(shape, 0.25, 3)
    return s.varied(shape, position=position)


def _of_shapes(s: AimedSketch, first: Shape, second: Shape) -> Case:
    if s.op == "SELECT":
        third = tuple(map(max, first, second))
        return s.case(s.varied(first, DType.BOOL), s.varied(second), s.varied((1, *third[1:]) if third[1:] else third))
    return s.case(_telling(s, first, 0), _telling(s, second, 1))


@aim(BROADCASTING)
def long(s: AimedSketch) -> Case:
    shape = (s.past(WORD),)
    return _of_shapes(s, shape, shape)


@aim(BROADCASTING)
def single_first(s: AimedSketch) -> Case:
    """Hardware often broadcasts only the second operand, so a compiler has to swap these."""
    return _of_shapes(s, (1, 1), (5, s.past(0)))


@aim(BROADCASTING, variants={"even_axes": 0, "odd_axes": 1})
def broadcast(s: AimedSketch, parity: int) -> Case:
    """The operands take turns to be broadcast along six axes, so that no two axes can be merged."""
    sizes = s.choices.shuffled((2, 3, 3, 4, 5, 7))
    first, second = (
        tuple(1 if axis % 2 == turn else size for axis, size in enumerate(sizes)) for turn in (parity, 1 - parity)
    )
    return _of_shapes(s, first, second)
