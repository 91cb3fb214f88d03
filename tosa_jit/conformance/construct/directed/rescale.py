"""Aims for RESCALE. With a scale for each channel, one row of a tensor tries hundreds of scales."""

from typing import Any, NamedTuple

from tosa_jit.conformance.construct.case import Case
from tosa_jit.conformance.construct.directed.aims import AimedSketch, Types, aim
from tosa_jit.conformance.construct.directed.edges import BYTE, WORD, edges, few_edges
from tosa_jit.conformance.construct.directed.unary import ZERO_POINTS, every_value_of
from tosa_jit.datagen import Lazy
from tosa_jit.dtypes import DType
from tosa_jit.kernels.integers import ceil_div

_SHIFTS = range(2, 63)
_FIRST_DOUBLE_SHIFT = 32  # DOUBLE_ROUND acts from here on
_DOUBLE_NUDGE = 1 << 30  # and moves the tie towards zero by this much


class Mode(NamedTuple):
    scale32: bool
    rounding_mode: str = "SINGLE_ROUND"

    @property
    def top(self) -> int:
        """The greatest multiplier."""
        return (1 << (31 if self.scale32 else 15)) - 1

    def least_shift(self, value: int, multiplier: int) -> int:
        """The least that the REQUIREs allow, with room for the output zero point."""
        needed = (~value if value < 0 else value).bit_length() + 1
        return max(_SHIFTS[0], needed if self.scale32 else abs(value * multiplier * 129 // 128).bit_length() - 31)


class Channel(NamedTuple):
    value: int
    multiplier: int
    shift: int


_MODES_32 = {"single": Mode(True), "double": Mode(True, "DOUBLE_ROUND")}
_MODES_16 = {"scale16": Mode(False)}
# The upper byte of an unsigned zero point. Only 8-bit data may have the greatest.
_UNSIGNED_POINTS, _GREATEST_POINT = {"from_zero": 0, "from_the_middle": 128}, {"from_the_top": 255}


def _takes_scale32(types: Types) -> bool:
    return types.dtype is not DType.INT48


def _may_be_unsigned(types: Types) -> bool:
    return max(types.dtype.bits, types.result.bits) <= 16


def _rescaled(s: AimedSketch, x: Lazy, multipliers: Any, shifts: Any, mode: Mode, *points: int, **attrs: bool) -> Case:
    return s.case(x, multipliers, shifts, *points, per_channel=len(shifts) > 1, **mode._asdict(), **attrs)


def _by_channel(s: AimedSketch, channels: list[Channel], mode: Mode) -> Case:
    values, multipliers, shifts = zip(*channels, strict=True)
    return _rescaled(s, s.listed(values), multipliers, shifts, mode)


def _between(s: AimedSketch, low: int, high: int) -> int:
    """From `low` to `high`, with each number of bits as likely as any other."""
    bits = s.choices.integer(low.bit_length(), high.bit_length())
    return s.choices.integer(max(low, 1 << bits >> 1), min(high, (1 << bits) - 1))


def _near_tie(s: AimedSketch, mode: Mode, shift: int) -> Channel:
    """A product at the point where rounding turns, or as near to it on either side as the multiplier allows."""
    sign, half = s.choices.pick((1, -1)), 1 << (shift - 1)
    most = min(s.dtype.limits[1], half - 1) if mode.scale32 else s.dtype.limits[1]
    room = min(s.result.limits[1] * 127 // 128, (most * mode.top - half) >> shift)
    if room < 0:  # no product reaches a half
        return Channel(sign * most, mode.top, shift)
    product = (2 * _between(s, 0, room) + 1) * half
    if mode.rounding_mode == "DOUBLE_ROUND" and shift >= _FIRST_DOUBLE_SHIFT:
        product -= _DOUBLE_NUDGE
    least = ceil_div(product, mode.top)
    value = _between(s, least, max(least, min(most, half)))  # a step of the multiplier then moves the result little
    power = 1 << (value - 1).bit_length()
    if power <= min(most, half) and s.choices.chance(50):  # it divides the product, so the tie is exact
        return Channel(sign * power, product // power, shift)
    return Channel(sign * value, min(product // value + s.choices.integer(0, 1), mode.top), shift)


@aim("RESCALE", _takes_scale32, _MODES_32)
@aim("RESCALE", variants=_MODES_16)
def ties(s: AimedSketch, mode: Mode) -> Case:
    """Every shift, and more of those at which a product can reach a tie, and where DOUBLE_ROUND begins."""
    useful = _SHIFTS[: s.dtype.bits + mode.top.bit_length() - 3]
    shifts = [*_SHIFTS] + [_FIRST_DOUBLE_SHIFT + step for step in (-1, 0, 1) if mode.scale32] * 16
    shifts += [s.choices.pick(useful) for _ in range(BYTE + 11 - len(shifts))]
    return _by_channel(s, [_near_tie(s, mode, shift) for shift in s.choices.shuffled(shifts)], mode)


@aim("RESCALE", _takes_scale32, _MODES_32 | {"inexact": Mode(True, "INEXACT_ROUND")})
@aim("RESCALE", variants=_MODES_16)
def widest_products(s: AimedSketch, mode: Mode) -> Case:
    """Extreme values and multipliers, with the shifts that saturate most, that just fit, and that leave least."""
    channels = []
    for value in map(int, few_edges(s.dtype)):
        for multiplier in (mode.top, (mode.top + 1) // 2, 1):
            least = mode.least_shift(value, multiplier)
            fitting = abs(value * multiplier).bit_length() - s.result.bits + 1
            shifts = {min(max(shift, least), _SHIFTS[-1]) for shift in (least, fitting - 1, fitting, _SHIFTS[-1])}
            channels += [Channel(value, multiplier, shift) for shift in sorted(shifts)]
    return _by_channel(s, [*channels, Channel(s.dtype.limits[0], 0, _SHIFTS[-1])], mode)


def _by_power_of_two(s: AimedSketch, exponent: int, points: tuple[int, int], **attrs: bool) -> Case:
    """One scale for the whole tensor. Wide inputs are cut to what the shift allows."""
    mode = Mode(s.dtype is not DType.INT48)
    multiplier = (mode.top + 1) // 2
    shift = multiplier.bit_length() - 1 - exponent
    values = [x for x in map(int, edges(s.dtype)) if mode.least_shift(x, multiplier) <= shift]
    x = every_value_of(s.dtype) if s.dtype is DType.INT8 else s.listed(values)
    return _rescaled(s, x, [multiplier], [shift], mode, *points, **attrs)


@aim("RESCALE", variants={"one": 0, "half": -1})
def scale_of(s: AimedSketch, exponent: int) -> Case:
    """Compilers turn these into a copy and a shift."""
    points = [s.choices.integer(1, 60) * sign * (x is DType.INT8) for x, sign in ((s.dtype, 1), (s.result, -1))]
    return _by_power_of_two(s, exponent, (points[0], points[1]))


@aim("RESCALE", lambda types: DType.INT8 in types, ZERO_POINTS)
def zero_points(s: AimedSketch, points: tuple[int, int]) -> Case:
    return _by_power_of_two(s, 0, (points[0] * (s.dtype is DType.INT8), points[1] * (s.result is DType.INT8)))


@aim("RESCALE", _may_be_unsigned, _UNSIGNED_POINTS)
@aim("RESCALE", lambda types: _may_be_unsigned(types) and types.dtype is DType.INT8, _GREATEST_POINT)
def unsigned_input(s: AimedSketch, point: int) -> Case:
    points = point << (s.dtype.bits - 8), 0
    return _by_power_of_two(s, s.result.bits - s.dtype.bits, points, input_unsigned=True)


@aim("RESCALE", _may_be_unsigned, _UNSIGNED_POINTS)
@aim("RESCALE", lambda types: _may_be_unsigned(types) and types.result is DType.INT8, _GREATEST_POINT)
def unsigned_output(s: AimedSketch, point: int) -> Case:
    """The scale is large enough to saturate at both ends."""
    points = 0, point << (s.result.bits - 8)
    return _by_power_of_two(s, s.result.bits - s.dtype.bits + 2, points, output_unsigned=True)


@aim("RESCALE")
def long(s: AimedSketch) -> Case:
    """With a scale that spreads the input's range over the output's."""
    mode = Mode(s.dtype is not DType.INT48)
    multiplier = s.choices.integer(mode.top // 2, mode.top)
    shift = max(mode.top.bit_length() + s.dtype.bits - s.result.bits, mode.least_shift(s.dtype.limits[0], multiplier))
    return _rescaled(s, s.varied((s.past(WORD),)), [multiplier], [shift], mode)
