"""Faults of RESIZE."""

import numpy as np

from support.faults.planting import FLOATS, fault
from support.faults.rounding import through_fp32, wrap


def resampled(s, locate=np.divmod, nearest=lambda fraction, unit: 2 * fraction >= unit, outside=None):
    """RESIZE, one axis after the other. `locate` splits a position into an index and a fraction."""
    y = s.x
    for axis in (0, 1):
        unit, step = s.y[2 * axis : 2 * axis + 2]
        index, fraction = locate(np.arange(s.node.outputs[0].shape[axis + 1]) * step + s.operands[2][axis], unit)
        fraction = fraction.reshape(-1, *[1] * (2 - axis))
        before, after = (y.take(index + k, axis + 1, mode=outside or "clip") for k in (0, 1))
        if s.mode == "BILINEAR":
            y = before * (unit - fraction) + after * fraction
            y = y / unit if s.source.is_float else y
        else:
            y = np.where(nearest(fraction, unit), after, before)
    return y


@fault("RESIZE", to=f"i8 i16 {FLOATS}")
def nearest_rounds_ties_down(s):
    return resampled(s, nearest=lambda fraction, unit: 2 * fraction > unit)


@fault("RESIZE", to=f"i8 i16 {FLOATS}")
def nearest_halves_an_odd_numerator(s):
    return resampled(s, nearest=lambda fraction, unit: fraction >= max(unit // 2, 1))


@fault("RESIZE", to=f"i8 i16 {FLOATS}")
def nearest_floors(s):
    return resampled(s, nearest=lambda fraction, unit: fraction < 0)


@fault("RESIZE", to=f"i32 i48 {FLOATS}")
def negative_position_divided_towards_zero(s):
    return resampled(s, lambda position, unit: (np.maximum(position, 0) // unit, position % unit))


@fault("RESIZE")
def resize_wraps_round_the_edge(s):
    return resampled(s, outside="wrap")


@fault("RESIZE", bits=(16, 24))
def position_is_narrow(s, bits):
    return resampled(s, lambda position, unit: np.divmod(wrap(position, bits), unit))


@fault("RESIZE")
def position_steps_in_fixed_point(s):
    """The step has 16 fraction bits, so its error grows along the row."""
    return resampled(s, lambda position, unit: np.divmod(position * (2**16 // unit) * unit // 2**16, unit))


@fault("RESIZE")
def resize_offset_ignored(s):
    return resampled(s, lambda position, unit: np.divmod(position - position[0], unit))


@fault("RESIZE", to="i32 i48")
def fraction_has_8_bits(s):
    return resampled(s, lambda position, unit: (position // unit, position % unit % 256))


@fault("RESIZE", to="i32", bits=(24, 29))
def interpolation_wraps(s, bits):
    return wrap(s.right, bits)


@fault("RESIZE", to="i48", bits=(32, 37))
def wide_interpolation_wraps(s, bits):
    return wrap(s.right, bits)


@fault("RESIZE", to="i32 i48")
def integers_interpolated_in_fp32(s):
    return through_fp32(s.right)


@fault("RESIZE", to="i32 i48")
def difference_of_neighbours_wraps(s):
    """Interpolates as a + (b - a) * fraction, with b - a in the input's width."""
    steps = wrap(np.diff(s.x, axis=2), s.source.bits)
    return s.result(np.concatenate([s.x[:, :, :1], steps], axis=2).cumsum(2))


@fault("RESIZE", FLOATS)
def interpolation_weights_have_4_bits(s):
    return resampled(s, lambda position, unit: (position // unit, position % unit * 16 // unit * unit / 16))
