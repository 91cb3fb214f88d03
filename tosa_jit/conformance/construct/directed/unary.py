"""Aims for the operators of one tensor, but for CAST and RESCALE."""

import math

from tosa_jit.conformance.construct.case import Case
from tosa_jit.conformance.construct.data import domain_of
from tosa_jit.conformance.construct.directed.aims import NAN_MODES, AimedSketch, Types, aim, floats, having, integers
from tosa_jit.conformance.construct.directed.edges import WORD, around, edges, least_and_greatest, nan_codes
from tosa_jit.datagen import Bits, Fixed, FullRange
from tosa_jit.datagen.values import Number, finite_limits
from tosa_jit.dtypes import DType
from tosa_jit.spec.elementwise import TABLE_SIZES
from tosa_jit.spec.number_formats import normal_max, normal_min

FUNCTIONS = "CEIL COS ERF EXP FLOOR LOG RECIPROCAL RSQRT SIGMOID SIN TANH"
PLAIN = f"{FUNCTIONS} ABS BITWISE_NOT CLZ IDENTITY LOGICAL_NOT NEGATE CONST"
# Pairs of an input and an output zero point. The first two move the result furthest.
ZERO_POINTS = {"up": (127, 127), "down": (-128, -128), "apart": (-128, 127), "together": (127, -128)}


def is_enumerable(types: Types) -> bool:
    return types.dtype.bits <= 16


def is_wide(types: Types) -> bool:
    return types.dtype.bits > 16


def every_value_of(dtype: DType) -> FullRange:
    return FullRange((1 << dtype.bits,), dtype)


@aim(PLAIN, is_enumerable)
def every_value(s: AimedSketch) -> Case:
    return s.case(every_value_of(s.dtype))


@aim(PLAIN, is_wide)
def edge_values(s: AimedSketch) -> Case:
    """For floats, also where an exponential leaves the type's range, and where a sine or a cosine is zero."""
    if s.dtype.is_int:
        low, high, _ = domain_of(s.op, 0, s.dtype, ())
        return s.case(s.listed([x for x in edges(s.dtype) if low <= x <= high]))
    exponents = [math.log(limit(s.dtype)) / k for limit in (normal_max, normal_min) for k in (1, 2)]
    angles = [k * math.pi / 2 for k in (1, 2, 3, 4, 64)]
    return s.case(s.listed([*edges(s.dtype), *around([*exponents, *angles, 1.5, 2**31, 2**63], s.dtype)]))


@aim(f"{FUNCTIONS} ABS NEGATE IDENTITY", having(DType.FP32))
def nan_payloads(s: AimedSketch) -> Case:
    return s.case(Bits((len(nan_codes(s.dtype)),), s.dtype, nan_codes(s.dtype)))


@aim(FUNCTIONS, is_wide, {"everywhere": 0, "exponential": 128, "curved": 8})
def sweep(s: AimedSketch, reach: int) -> Case:
    """Dense enough to meet each piece of a table or a polynomial: over all magnitudes, or from -`reach` to `reach`."""
    shape = (s.past(1 << 13),)
    return s.case(s.random(shape, -reach, reach) if reach else s.magnitudes(shape, *finite_limits(s.dtype)))


@aim(PLAIN)
def long(s: AimedSketch) -> Case:
    return s.case(s.varied((s.past(WORD),)))


@aim("NEGATE", having(DType.INT8), ZERO_POINTS)
def zero_points(s: AimedSketch, points: tuple[int, int]) -> Case:
    return s.case(every_value_of(s.dtype), *points)


def _bounds(s: AimedSketch, kind: str) -> tuple[Number, Number]:
    """Those that a compiler takes for something simpler, and those at the ends of the type."""
    low, high = finite_limits(s.dtype)
    inner = sorted(s.choices.pick([x for x in edges(s.dtype) if 2 < sign * x < high]) for sign in (1, -1))
    near = around([low, high], s.dtype)
    return {
        "relu6": (0, 6),
        "relu": (0, high),
        "equal": (inner[1], inner[1]),
        "inner": (inner[0], inner[1]),
        "negative": (least_and_greatest(s.dtype)[0], inner[0]),
        "almost_all": (near[1], near[-2]),
        "all": (low, high),
    }[kind]


def _clamped(s: AimedSketch, kind: str, **attrs: str) -> Case:
    low, high = _bounds(s, kind)
    data = s.listed([*edges(s.dtype), *around([low, high] if math.isfinite(low) else [high], s.dtype)])
    return s.case(data, min_val=low, max_val=high, **attrs)


@aim("CLAMP", variants={kind: kind for kind in ("relu6", "relu", "equal", "negative", "almost_all", "all")})
def bounds(s: AimedSketch, kind: str) -> Case:
    return _clamped(s, kind)


@aim("CLAMP", floats, NAN_MODES)
def nans(s: AimedSketch, nan_mode: str) -> Case:
    return _clamped(s, "inner", nan_mode=nan_mode)


@aim("CLAMP")
def long_clamp(s: AimedSketch) -> Case:
    data = s.varied((s.past(WORD),))
    return s.case(data, min_val=data.low // 2, max_val=data.high // 2)


@aim("TABLE", integers, {"every_entry": False, "long": True})
def random_table(s: AimedSketch, is_long: bool) -> Case:
    data = s.varied((s.past(WORD),)) if is_long else every_value_of(s.dtype)
    return s.case(data, s.varied((TABLE_SIZES[s.dtype],), position=1))


@aim("TABLE", having(DType.INT16))
def steepest_table(s: AimedSketch) -> Case:
    """The entries reach both ends of int16, by the greatest steps that are allowed."""
    entries = [-32768, -1, 32766, 32767, 32767, -1, 0, -32768]
    return s.case(every_value_of(s.dtype), Fixed((TABLE_SIZES[s.dtype],), s.dtype, entries))
