"""Aims for CAST."""

import math

from tosa_jit.conformance.construct.case import Case
from tosa_jit.conformance.construct.directed.aims import SIGNS, AimedSketch, Types, aim
from tosa_jit.conformance.construct.directed.edges import WORD, around, edges, nan_codes
from tosa_jit.conformance.construct.directed.unary import every_value_of, is_enumerable, is_wide
from tosa_jit.datagen import Bits, FullRange
from tosa_jit.datagen.values import Number, finite_limits
from tosa_jit.dtypes import DType
from tosa_jit.spec.number_formats import normal_frac, normal_max, normal_min


def _rounds_to_integers(types: Types) -> bool:
    """Then a NaN breaks a REQUIRE."""
    return types.dtype.is_float and types.result.is_int


@aim("CAST", lambda types: is_enumerable(types) and not _rounds_to_integers(types))
def every_value(s: AimedSketch) -> Case:
    return s.case(every_value_of(s.dtype))


@aim("CAST", lambda types: is_enumerable(types) and _rounds_to_integers(types), SIGNS)
def every_number(s: AimedSketch, sign: int) -> Case:
    """The bit patterns of one sign, up to the first NaN."""
    return s.case(FullRange((min(nan_codes(s.dtype)),), s.dtype, (sign < 0) << (s.dtype.bits - 1)))


@aim("CAST", is_wide)
def edge_values(s: AimedSketch) -> Case:
    has_nans = not _rounds_to_integers(Types(s.dtype, s.result))
    return s.case(s.listed([x for x in edges(s.dtype) if has_nans or not math.isnan(x)]))


def _turning_points(source: DType, result: DType) -> list[Number]:
    """Where rounding to `result` changes direction: ties after an even and after an odd value, and the range's ends."""
    if result.is_int:
        end = 2.0 ** (result.bits - 1)
        last_ties = [2.0**k + half for k in (normal_frac(source) - 2, normal_frac(source) - 1) for half in (0.5, 1.5)]
        about_the_end = [end + step for step in (-1.5, -1, -0.5, 0, 0.5)]
        return [0.5, 1.5, 2.5, 3.5, *last_ties, *about_the_end, 2 * end, 2.0**31, 2.0**63]
    step, least, greatest = 2.0 ** -normal_frac(result), normal_min(result), normal_max(result)
    top = 2.0 ** math.floor(math.log2(min(greatest, finite_limits(source)[1])))
    if source.is_int:  # ties in the first binade that has any, in the last, and in one between
        binades, others = [2 / step, 2.0 ** round(math.log2(2 / step * top) / 2), top], []
    else:
        binades, others = [least, 1, top], [least * step * k for k in (0.5, 1, 1.5)] + [least * (1 - step / 2)]
    ties = [binade * factor for binade in binades for factor in (1 + step / 2, 1 + 3 * step / 2, 2 - step / 2)]
    return [*ties, *others, greatest, greatest + top * step / 2]


@aim("CAST", lambda types: is_wide(types) and (types.result.is_float or _rounds_to_integers(types)))
def ties(s: AimedSketch) -> Case:
    return s.case(s.listed(around(_turning_points(s.dtype, s.result), s.dtype)))


@aim("CAST", lambda types: types.dtype is DType.FP32 and types.result.is_float)
def nan_payloads(s: AimedSketch) -> Case:
    return s.case(Bits((len(nan_codes(s.dtype)),), s.dtype, nan_codes(s.dtype)))


@aim("CAST")
def long(s: AimedSketch) -> Case:
    """Within the range of both types. A cast to bool needs zeros, or all its results are alike."""
    shape = (s.past(WORD),)
    if s.result is DType.BOOL:
        return s.case(s.random(shape, 0, 1))
    top = min(finite_limits(s.dtype)[1], finite_limits(s.result)[1])
    return s.case(s.varied(shape) if s.dtype is DType.BOOL else s.random(shape, -top, top))
