"""Data for operands: the range in which an operator is defined and worth testing, and a description within it."""

import math
from typing import NamedTuple

from tosa_jit.blocks import scale_shape
from tosa_jit.conformance.construct.choices import Choices
from tosa_jit.conformance.construct.style import Style
from tosa_jit.datagen import Fixed, FullRange, Lazy, Random, Scaled, Special
from tosa_jit.datagen.values import finite_limits, number, special_values
from tosa_jit.dtypes import DType, Shape
from tosa_jit.spec import Row
from tosa_jit.spec.number_formats import normal_max, normal_min


class Domain(NamedTuple):
    """Data lies from `low` to `high`. Floats may instead be the values `special`, or any if that is None."""

    low: float
    high: float
    special: tuple[float, ...] | None = ()


def whole(dtype: DType) -> Domain:
    return Domain(*finite_limits(dtype), None)


def has_blocks(row: Row) -> bool:
    """Whether the last axis of the row's data is made of blocks."""
    return "scale_t" in row.types or any(dtype.is_block_scaled for dtype in row.types.values())


def sum_of_products(dtype: DType, terms: int, accumulator: DType) -> Domain:
    """Floats whose products, `terms` of them, add up without overflow."""
    top = min(finite_limits(dtype)[1], math.sqrt(normal_max(accumulator) / (terms + 1)))
    return Domain(-top, top, (1, -2, 0, math.inf, 3, -0.0, -1, math.nan, 0.5, -math.inf, 2))


def domain_of(op: str, position: int, dtype: DType, shape: Shape) -> Domain:
    """Where operand `position` of an elementwise operator or reduction meets the REQUIREs and seldom overflows."""
    low, high = finite_limits(dtype)
    longest = max(shape, default=1)
    if not dtype.is_float:
        match op, position:
            case "ADD" | "SUB", _:
                return Domain(low // 2 + 1, high // 2)
            case "ABS" | "NEGATE", _ if dtype.bits >= 32:
                return Domain(low + 1, high)
            case "REDUCE_SUM", _:
                return Domain(-(high // longest), high // longest)
            case "ARITHMETIC_RIGHT_SHIFT" | "LOGICAL_LEFT_SHIFT" | "LOGICAL_RIGHT_SHIFT", 1:
                return Domain(0, dtype.bits - 1)
            case "TABLE", 1 if dtype is DType.INT16:
                return Domain(low // 2, high // 2)
        return whole(dtype)
    match op, position:
        case "ADD" | "SUB", _:
            return Domain(low / 2, high / 2, None)
        case "MUL", _:
            return Domain(-math.sqrt(high), math.sqrt(high), None)
        case "EXP", _:
            return Domain(-1.2 * math.log(high), 1.05 * math.log(high), None)
        case "LOG" | "RSQRT", _:
            return Domain(0, high, None)
        case "POW", _:
            return Domain(-8, 8) if position else Domain(normal_min(dtype), high ** (1 / 7))
        case "RESIZE", _:
            return Domain(low / 2, high / 2)
        case "REDUCE_PRODUCT", _:  # no partial product leaves the normal range, in any order
            least = normal_min(dtype) ** (1 / longest)
            return Domain(least, 1 / least, (1, -1, 1, math.inf, -1, 0, 1, math.nan, -0.0))
        case "FFT2D" | "RFFT2D", _ if longest > 256:  # with infinities, the oracle's time is quadratic
            return sum_of_products(dtype, math.prod(shape), dtype)._replace(special=())
        case "REDUCE_SUM" | "AVG_POOL2D" | "AVG_POOL2D_ADAPTIVE" | "FFT2D" | "RFFT2D", _:
            return sum_of_products(dtype, math.prod(shape), dtype if dtype.bits > 8 else DType.FP16)
    return whole(dtype)


def without_nan(dtype: DType) -> Domain:
    return Domain(*finite_limits(dtype), tuple(value for value in special_values(dtype) if not math.isnan(value)))


def describe(c: Choices, style: Style, dtype: DType, shape: Shape, domain: Domain, position: int = 0) -> Lazy:
    """Choose data within `domain`, and within the style's range for floats as far as the two overlap."""
    low, high, special = domain
    if dtype.is_block_scaled:
        top = min(max(-low, high), math.inf if not style.floats else 2) / normal_max(dtype)
        scales = Domain(top / 64, top) if special is not None or style.floats else whole(DType.FP8UE8M0)
        values = describe(c, style, dtype.unscaled, shape, whole(dtype.unscaled), position)
        return Scaled(shape, dtype, values, describe(c, style, DType.FP8UE8M0, scale_shape(shape), scales))
    seed, size = c.seed(), math.prod(shape)
    if not dtype.is_float:
        kind = c.pick(("any", "small", "any", "extreme")) if dtype is not DType.BOOL else "any"
        if kind == "small":  # so that equal values meet
            return Random(shape, dtype, seed, *_overlap(low, high, -4, 4))
        if kind == "extreme":
            return Special(shape, dtype, seed, position, low, high)
        return Random(shape, dtype, seed, low, high)
    if style.floats:
        low, high = _overlap(low, high, *(number(end, dtype) for end in style.floats))
        return Random(shape, dtype, seed, low, high, every_magnitude=high - low > 1000 and c.chance(50))
    match c.pick(("usual", "magnitudes", "special", "usual", "wide")):
        case "magnitudes" if special is None and dtype.bits <= 16 and size >= 256:
            return FullRange(shape, dtype, seed)
        case "magnitudes":
            return Random(shape, dtype, seed, low, high, every_magnitude=True)
        case "special" if special is None:
            return Special(shape, dtype, seed, position)
        case "special" if special:
            start = seed % len(special)
            return Fixed(shape, dtype, (special[start:] + special[:start])[:size])
        case "wide":
            return Random(shape, dtype, seed, *_overlap(low, high, -300, 300))
    return Random(shape, dtype, seed, *_overlap(low, high, -4, 4))


def _overlap(low: float, high: float, least: float, most: float) -> tuple[float, float]:
    """The part of `low` to `high` that lies from `least` to `most`, or all of it if there is none."""
    return (max(low, least), min(high, most)) if least < high and low < most else (low, high)
