"""Transcendental functions on f32 and f64 vectors.

They use only operations that IEEE 754 defines exactly, so every instruction set gives the same bits. f64 takes
Taylor series to full precision; f32 takes shorter ones, or minimax fits where speed matters most.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tosa_jit.kernels.codegen.vector import Vec


class _Precision(NamedTuple):
    integer: str
    mantissa: int
    bias: int
    ln2: tuple[float, float]  # the leading bits, and the rest
    expm1: Sequence[float]  # (e^r - 1 - r) / r^2 for |r| <= ln(2) / 2
    log_terms: int
    sine_terms: int


_PRECISION = {
    "f32": _Precision(
        "i32", 23, 127, (0.693359375, -2.12194440e-4), (0.5, 0.166665381, 0.0416662667, 8.36723915e-3, 1.39475849e-3),
        5, 6,
    ),
    "f64": _Precision(
        "i64", 52, 1023, (math.log(2), 2.3190468138462996e-17), [1 / math.factorial(n) for n in range(2, 14)], 12, 10
    ),
}  # fmt: skip
_HALF_PI = (math.pi / 2, 6.123233995736766e-17)
_TWO_OVER_PI = (0.6366197723675814, -3.935735335036497e-17, -2.1442872565786008e-33, 1.6107127853188224e-49)

# erf(x) / x - 1 in x^2 on [0, 1]; log2(1 - erf(x)) on [1, 4]; 2^r on [-1/2, 1/2].
_ERF_NEAR = (0.128379129, -0.376123557, 0.112804116, -0.0267177076, 4.92478971e-3, -5.66015602e-4)
_ERF_FAR = (-3.85447412e-3, -1.61212288, -0.944228074, -0.127872002, 0.0213202925, -1.65970453e-3)
_EXP2 = (1.00000007, 0.693146967, 0.240221197, 0.0555071327, 9.67554133e-3, 1.32764715e-3)


def _polynomial(x: Vec, coefficients: Sequence[float]) -> Vec:
    total = x.const(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        total = total.multiply_add(x, coefficient)
    return total


def _round_product(x: Vec, factor: float, offset: int = 0) -> tuple[Vec, Vec]:
    """Round x * factor to a whole number: as a float, and plus `offset` as an integer whose low bits hold it."""
    large = 1.5 * 2.0 ** _PRECISION[x.lane].mantissa + offset
    shifted = x.multiply_add(factor, large)
    return shifted - large, shifted.view(_PRECISION[x.lane].integer)


def _with_exponent(field: Vec, lane: str) -> Vec:
    return (field << _PRECISION[lane].mantissa).view(lane)


def _split_exp(x: Vec, offset: int) -> tuple[Vec, Vec, Vec]:
    """Return n as a float, n + offset in the low bits, and r such that e^x = 2^n * e^r."""
    whole, n = _round_product(x, 1 / math.log(2), offset)
    for part in _PRECISION[x.lane].ln2 if x.lane == "f64" else (math.log(2),):  # f32 happens to hold ln(2) to 28 bits
        x = whole.multiply_add(-part, x)
    return whole, n, x


def exp(x: Vec, scaled: Callable[[Vec, Vec], Vec | None] = lambda *_: None) -> Vec:
    """`scaled(value, n)` may give value * 2^n by an instruction. A result of 0 is selected, as underflow is slow."""
    precision = _PRECISION[x.lane]
    vanishes = x < -0.7 * (precision.bias + precision.mantissa + 1)
    x = vanishes.select(x.const(0), x.const(0.7 * (precision.bias + 1)).min(x))
    whole, n, r = _split_exp(x, 2 * precision.bias)
    value = _polynomial(r, (1, 1, *precision.expm1))
    half = n.shift_right_logical(1)  # two factors reach subnormals and infinity with one rounding
    result = scaled(value, whole) or value * _with_exponent(half, x.lane) * _with_exponent(n - half, x.lane)
    return vanishes.select(x.const(0), result)


def sigmoid(x: Vec) -> Vec:
    """1 / (1 + e^-x), with both sides of the fraction scaled down, so that it overflows only for a result of 0."""
    precision = _PRECISION[x.lane]
    down = 2 * precision.mantissa
    _, n, r = _split_exp(
        (-x).clip(-precision.mantissa, 0.7 * (precision.bias + precision.mantissa + 2)), precision.bias - down
    )
    return 2.0**-down / _polynomial(r, (1, 1, *precision.expm1)).multiply_add(_with_exponent(n, x.lane), 2.0**-down)


def tanh(x: Vec) -> Vec:
    precision = _PRECISION[x.lane]
    _, n, r = _split_exp(x.const(40).min(abs(x) * 2), precision.bias)
    scale = _with_exponent(n, x.lane)
    grown = _polynomial(r, precision.expm1).multiply_add(r * r, r).multiply_add(scale, scale - 1)
    return (grown / (grown + 2)).intrinsic("copysign", x)


def log(x: Vec) -> Vec:
    precision = _PRECISION[x.lane]
    tiny = x < 2.0 ** (1 - precision.bias)
    bits = tiny.select(x * 2.0**precision.mantissa, x).view(precision.integer)
    n = (bits - x.const(math.sqrt(0.5)).view(precision.integer)) >> precision.mantissa
    f = (bits - (n << precision.mantissa)).view(x.lane) - 1
    whole = tiny.select(n - precision.mantissa, n).to("i32").to(x.lane)
    s = f / (f + 2)  # log(1 + f) = 2 atanh(s), and 2s = f - sf
    tail = _polynomial(s * s, [2 / (2 * k + 1) for k in range(1, precision.log_terms)])
    near = tail.multiply_add(s * s, -f).multiply_add(s, f)
    result = whole.multiply_add(precision.ln2[0], whole.multiply_add(precision.ln2[1], near))
    special = x.equals(0).select(x.const(-math.inf), (x < 0).select(x.const(math.nan), x))
    return ((x > 0) & (x < math.inf)).select(result, special)


def power(x: Vec, y: Vec) -> Vec:
    """x^y for finite x >= 0. The product in the exponent needs more bits than the result, so it is f64."""
    return exp(y.to("f64") * log(x.to("f64"))).to(x.lane)


def _reduce_angle(x: Vec) -> tuple[Vec, Vec]:
    """Return n, in the low bits, and r such that x = n * pi / 2 + r.

    An f32 angle is reduced in f64, which is accurate up to 2^50; the specification bounds nothing beyond 2^12. An f64
    angle is multiplied by 2 / pi in pieces whose products are exact, which is accurate up to 2^128.
    """
    if x.lane == "f32":
        whole, n = _round_product(x.to("f64"), 2 / math.pi)
        r = whole.multiply_add(-_HALF_PI[1], whole.multiply_add(-_HALF_PI[0], x.to("f64")))
        return n.to("i32"), r.to("f32").clip(-1, 1)
    turns = fraction = lost = x.const(0)
    for piece in _TWO_OVER_PI:
        for term in (x * piece, x.multiply_add(piece, -(x * piece))):
            whole = term.intrinsic("rint")
            turns += whole - (whole * 0.25).intrinsic("rint") * 4
            before, fraction = fraction, fraction + (term - whole)
            taken = fraction - before
            lost += (before - (fraction - taken)) + (term - whole - taken)
            turns, fraction = turns + fraction.intrinsic("rint"), fraction - fraction.intrinsic("rint")
    return _round_product(turns, 1)[1], (abs(x) < 0.5).select(x, (fraction + lost) * _HALF_PI[0])


def _sine(x: Vec, quarter_turns: int) -> Vec:
    """sin(x + quarter_turns * pi / 2)."""
    n, r = _reduce_angle(x)
    n, square, count = n + quarter_turns, r * r, _PRECISION[x.lane].sine_terms
    odd, even = ([(-1) ** k / math.factorial(2 * k + extra) for k in range(1, count)] for extra in (1, 0))
    sine, cosine = (_polynomial(square, odd) * square).multiply_add(r, r), _polynomial(square, [1, *even])
    return ((n & 1).equals(0).select(sine, cosine).view(n.lane) ^ (n >> 1 << (x.bits - 1))).view(x.lane)


def sin(x: Vec) -> Vec:
    return x.equals(0).select(x, _sine(x, 0))


def cos(x: Vec) -> Vec:
    return _sine(x, 1)


def erf(x: Vec) -> Vec:
    size = x.const(6 if x.lane == "f64" else 4).min(abs(x))
    square = size * size
    if x.lane == "f64":  # a series of positive terms: nothing cancels
        terms = [2**k / math.prod(range(1, 2 * k + 2, 2)) for k in range(110)]
        result = x.const(1).min(_polynomial(square, terms) * exp(-square) * size * (2 / math.sqrt(math.pi)))
    else:
        exponent = _polynomial(size, _ERF_FAR)
        whole, n = _round_product(exponent, 1, _PRECISION[x.lane].bias)
        far = (-_polynomial(exponent - whole, _EXP2)).multiply_add(_with_exponent(n, x.lane), 1)
        result = (size >= 1).select(far, _polynomial(square, _ERF_NEAR).multiply_add(size, size))
    return result.intrinsic("copysign", x)
