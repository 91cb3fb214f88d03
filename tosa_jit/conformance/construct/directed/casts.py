"""Aims for CAST."""

import math

from tosa_jit.conformance.construct.case import Case
from tosa_jit.conformance.construct.directed.aims import SIGNS, Bench, Types, aim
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
def every_value(b: Bench) -> Case:
    return b.case(every_value_of(b.dtype))


@aim("CAST", lambda types: is_enumerable(types) and _rounds_to_integers(types), SIGNS)
def every_number(b: Bench, sign: int) -> Case:
    """The bit patterns of one sign, up to the first NaN."""
    return b.case(FullRange((min(nan_codes(b.dtype)),), b.dtype, (sign < 0) << (b.dtype.bits - 1)))


@aim("CAST", is_wide)
def edge_values(b: Bench) -> Case:
    has_nans = not _rounds_to_integers(Types(b.dtype, b.result))
    return b.case(b.listed([x for x in edges(b.dtype) if has_nans or not math.isnan(x)]))


def _turning_points(source: DType, result: DType) -> list[Number]:
    """Where rounding to `result` changes direction: ties after an even and after an odd value, and the range's ends."""
    if result.is_int:
        end = 2.0 ** (result.bits - 1)
        last_ties = [2.0**k + half for k in (normal_frac(source) - 2, normal_frac(source) - 1) for half in (0.5, 1.5)]
        return [
            0.5,
            1.5,
            2.5,
            3.5,
            *last_ties,
            end - 1.5,
            end - 1,
            end - 0.5,
            end,
            end + 0.5,
            2 * end,
            2.0**31,
            2.0**63,
        ]
    step, least, greatest = 2.0 ** -normal_frac(result), normal_min(result), normal_max(result)
    top = 2.0 ** math.floor(math.log2(min(greatest, finite_limits(source)[1])))
    if source.is_int:  # ties in the first binade that has any, in the last, and in one between
        binades, others = [2 / step, 2.0 ** round(math.log2(2 / step * top) / 2), top], []
    else:
        binades, others = [least, 1, top], [least * step * k for k in (0.5, 1, 1.5)] + [least * (1 - step / 2)]
    ties = [binade * factor for binade in binades for factor in (1 + step / 2, 1 + 3 * step / 2, 2 - step / 2)]
    return [*ties, *others, greatest, greatest + top * step / 2]


@aim("CAST", lambda types: is_wide(types) and (types.result.is_float or _rounds_to_integers(types)))
def ties(b: Bench) -> Case:
    return b.case(b.listed(around(_turning_points(b.dtype, b.result), b.dtype)))


@aim("CAST", lambda types: types.dtype is DType.FP32 and types.result.is_float)
def nan_payloads(b: Bench) -> Case:
    return b.case(Bits((len(nan_codes(b.dtype)),), b.dtype, nan_codes(b.dtype)))


@aim("CAST")
def long(b: Bench) -> Case:
    """Within the range of both types. A cast to bool needs zeros, or all its results are alike."""
    shape = (b.past(WORD),)
    if b.result is DType.BOOL:
        return b.case(b.random(shape, 0, 1))
    top = min(finite_limits(b.dtype)[1], finite_limits(b.result)[1])
    return b.case(b.varied(shape) if b.dtype is DType.BOOL else b.random(shape, -top, top))
