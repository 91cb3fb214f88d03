"""Aims for RESIZE."""

from typing import NamedTuple

from tosa_jit.conformance.construct.case import Case
from tosa_jit.conformance.construct.directed.aims import AimedSketch, Types, aim, floats
from tosa_jit.conformance.construct.directed.edges import BYTE
from tosa_jit.datagen import Lazy
from tosa_jit.datagen.values import finite_limits
from tosa_jit.dtypes import Shape
from tosa_jit.spec.resize import MAX_IMAGE, MAX_NUMERATOR


class Sampling(NamedTuple):
    """One axis. `border` is the most that is wanted; it shrinks until the denominator divides the travel."""

    size: int = 1
    numerator: int = 1
    denominator: int = 1
    offset: int = 0
    border: int = 0


# The fractions are simple enough for every float type to tell them from a half, as NEAREST must.
_STEP = MAX_NUMERATOR // 16
_LONG = Sampling(MAX_IMAGE, 15 * _STEP, 16 * _STEP)
_SAMPLINGS = {
    "ties": (Sampling(4, 4, 2, -2, 2), Sampling(5, 8, 2, -4, 4)),
    "odd_numerators": (Sampling(4, 3, 1, -1, 1), Sampling(5, 31, 2, -15, 15)),
    "outside": (Sampling(3, 4, 1, -4, 3), Sampling(3, 5, 1, -5, 4)),
    "inside": (Sampling(36, 2, 1, 31, -32), Sampling(36, 3, 1, 47, -48)),
    "sparsest": (Sampling(40, 1, 15), Sampling(70, 2, 31, 1, 1)),
    "densest": (Sampling(2, BYTE, 1), Sampling(2, 2, 1)),
    "long_y": (_LONG, Sampling()),
    "long_x": (Sampling(), _LONG),
}


def _may_copy(types: Types) -> bool:
    return types.dtype is types.result


def _may_interpolate(types: Types) -> bool:
    return floats(types) or not _may_copy(types)


def _resized(s: AimedSketch, data: Lazy, y: Sampling, x: Sampling, is_bilinear: bool) -> Case:
    borders = [
        axis.border - ((axis.size - 1) * axis.numerator - axis.offset + axis.border) % axis.denominator
        for axis in (y, x)
    ]
    scale = y.numerator, y.denominator, x.numerator, x.denominator
    return s.case(data, scale, (y.offset, x.offset), borders, mode="BILINEAR" if is_bilinear else "NEAREST")


def _shape(y: Sampling, x: Sampling, channels: int) -> Shape:
    return 1, y.size, x.size, channels


@aim("RESIZE", _may_copy, _SAMPLINGS)
def nearest(s: AimedSketch, axes: tuple[Sampling, Sampling]) -> Case:
    return _resized(s, s.varied(_shape(*axes, 3)), *axes, is_bilinear=False)


@aim("RESIZE", _may_interpolate, _SAMPLINGS)
def bilinear(s: AimedSketch, axes: tuple[Sampling, Sampling]) -> Case:
    return _resized(s, s.varied(_shape(*axes, 3)), *axes, is_bilinear=True)


@aim("RESIZE", _may_interpolate, {"even": MAX_NUMERATOR, "odd": MAX_NUMERATOR - 1})
def widest_results(s: AimedSketch, numerator: int) -> Case:
    """The greatest weights on the extreme values, which also differ from their neighbours by the most."""
    y, x = (Sampling(4, numerator, s.past(BYTE)) for _ in range(2))
    extremes = [end / 2 for end in finite_limits(s.dtype)] if s.dtype.is_float else s.dtype.limits
    return _resized(s, s.choice(_shape(y, x, 8), extremes), y, x, is_bilinear=True)


@aim("RESIZE")
def many_channels(s: AimedSketch) -> Case:
    axis = Sampling(2, 2, 1)
    return _resized(s, s.varied((2, 2, 2, s.past(BYTE))), axis, axis, is_bilinear=s.dtype is not s.result)
