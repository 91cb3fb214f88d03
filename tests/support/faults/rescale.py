"""Faults of RESCALE."""

import numpy as np

from support.faults.planting import INTEGERS, fault
from support.faults.rounding import rounded, saturate, through_fp32, unsigned, wrap
from tosa_jit import DType


class Rescale:
    """RESCALE's stages. A fault replaces one of the fields, or gives `result` a scaled value of its own."""

    def __init__(self, s):
        x, self.multiplier, self.shift, input_zp, output_zp = s.operands
        if not s.per_channel:
            self.multiplier, self.shift = self.multiplier[0], self.shift[0]
        read = (lambda x: unsigned(x, s.source.bits)) if s.input_unsigned else (lambda x: x)
        self.value = read(x) - read(input_zp[0])
        self.output_zp = unsigned(output_zp[0], s.target.bits) if s.output_unsigned else output_zp[0]
        self.limits = (0, 2**s.target.bits - 1) if s.output_unsigned else s.target.limits
        self.is_double = s.rounding_mode == "DOUBLE_ROUND"

    def but(self, **fields):
        vars(self).update(fields)
        return self

    @property
    def product(self):
        return self.value * self.multiplier

    @property
    def half(self):
        return np.int64(1) << (self.shift - 1)

    @property
    def nudge(self):
        return self.is_double * (self.shift > 31) * np.where(self.value >= 0, 1 << 30, -(1 << 30))

    @property
    def scaled(self):
        return (self.product + self.half + self.nudge) >> self.shift

    def result(self, scaled=None):
        return np.clip((self.scaled if scaled is None else scaled) + self.output_zp, *self.limits)


def with_ties(s, goes_down):
    r = Rescale(s)
    is_tie = (r.product + r.nudge) & (2 * r.half - 1) == r.half
    return r.result(r.scaled - (is_tie & goes_down(r)))


@fault("RESCALE")
def rescale_truncates(s):
    r = Rescale(s)
    return r.result(r.product >> r.shift)


@fault("RESCALE")
def rescale_ties_to_even(s):
    return with_ties(s, lambda r: r.scaled & 1 == 1)


@fault("RESCALE")
def rescale_ties_away_from_zero(s):
    return with_ties(s, lambda r: r.value < 0)


@fault("RESCALE")
def rescale_ties_towards_zero(s):
    return with_ties(s, lambda r: r.value > 0)


@fault("RESCALE", INTEGERS)
def double_round_ignored(s):
    return Rescale(s).but(is_double=False).result()


@fault("RESCALE", INTEGERS)
def double_round_always(s):
    return Rescale(s).but(is_double=s.scale32).result()


@fault("RESCALE", INTEGERS)
def double_round_ignores_the_sign(s):
    r = Rescale(s)
    return r.result((r.product + r.half + np.abs(r.nudge)) >> r.shift)


@fault("RESCALE", INTEGERS)
def double_round_from_shift_31(s):
    r = Rescale(s)
    early_nudge = r.is_double * (r.shift == 31) * (np.sign(r.value) << 30)
    return r.result((r.product + r.half + r.nudge + early_nudge) >> r.shift)


@fault("RESCALE", INTEGERS)
def double_round_from_shift_33(s):
    r = Rescale(s)
    return r.result((r.product + r.half + r.nudge * (r.shift > 32)) >> r.shift)


@fault("RESCALE", INTEGERS, bits=(16, 24))
def multiplier_keeps_its_upper_bits(s, bits):
    r = Rescale(s)
    return r.but(multiplier=r.multiplier >> (31 - bits) << (31 - bits)).result() if s.scale32 else None


@fault("RESCALE")
def multiplier_loses_its_last_bit(s):
    r = Rescale(s)
    return r.but(multiplier=r.multiplier & ~1).result()


@fault("RESCALE")
def multiplier_taken_to_be_normalised(s):
    r = Rescale(s)
    return r.but(multiplier=r.multiplier | 1 << (30 if s.scale32 else 14)).result()


@fault("RESCALE", INTEGERS)
def rescale_in_fp32(s):
    r = Rescale(s)
    scaled = rounded(through_fp32(r.value) * rounded(r.multiplier / 2.0**r.shift, DType.FP32), DType.FP32)
    return r.result(np.floor(scaled + 0.5).astype(np.int64)) if s.rounding_mode == "SINGLE_ROUND" else None


@fault("RESCALE", "i32 i48", bits=(48, 56, 62))
def rescale_product_wraps(s, bits):
    r = Rescale(s)
    return r.result((wrap(r.product, bits) + r.half + r.nudge) >> r.shift)


@fault("RESCALE", "i48", bits=(32, 40, 47))
def wide_input_is_narrow(s, bits):
    r = Rescale(s)
    return r.but(value=wrap(r.value, bits)).result()


@fault("RESCALE")
def rescale_shift_has_5_bits(s):
    r = Rescale(s)
    return r.but(shift=np.maximum(r.shift % 32, 1)).result()


@fault("RESCALE", "i32 i48")
def greatest_rescale_shift_is_one_short(s):
    r = Rescale(s)
    return r.but(shift=np.minimum(r.shift, 61)).result()


@fault("RESCALE")
def small_rescale_shifts_unsupported(s):
    r = Rescale(s)
    return r.but(shift=np.maximum(r.shift, 8)).result()


@fault("RESCALE", to="i8 i16")
def rescale_wraps_instead_of_saturating(s):
    r = Rescale(s)
    return r.scaled + r.output_zp


@fault("RESCALE", to="i8 i16")
def scaled_value_wraps_at_24_bits_before_saturating(s):
    r = Rescale(s)
    return r.result(wrap(r.scaled, 24))


@fault("RESCALE", to="i8 i16")
def rescale_saturates_symmetrically(s):
    r = Rescale(s)
    return r.but(limits=(max(r.limits[0], -r.limits[1]), r.limits[1])).result()


@fault("RESCALE", to="i8")
def rescale_saturates_before_the_zero_point(s):
    r = Rescale(s)
    return r.result(saturate(r.scaled, 8))


@fault("RESCALE", to="i32")
def wide_result_has_30_bits(s):
    return wrap(Rescale(s).result(), 30)


@fault("RESCALE", "i8")
def rescale_input_less_zero_point_wraps(s):
    r = Rescale(s)
    return r.but(value=wrap(r.value, 8)).result()


@fault("RESCALE", "i8 i16", to="i8 i16")
def unsigned_input_read_as_signed(s):
    return Rescale(s).but(value=s.x - s.operands[3][0]).result()


@fault("RESCALE", "i8 i16", to="i8 i16")
def unsigned_zero_point_extended_with_its_sign(s):
    return Rescale(s).but(value=unsigned(s.x, s.source.bits) - s.operands[3][0]).result() if s.input_unsigned else None


@fault("RESCALE", "i8 i16", to="i8 i16")
def unsigned_output_saturates_as_signed(s):
    return Rescale(s).but(limits=(0, s.target.limits[1])).result() if s.output_unsigned else None


@fault("RESCALE", "i8 i16", to="i8 i16")
def unsigned_output_zero_point_extended_with_its_sign(s):
    return Rescale(s).but(output_zp=s.operands[4][0]).result()


@fault("RESCALE")
def all_channels_share_the_first_shift(s):
    return Rescale(s).but(shift=s.operands[2][0]).result()


@fault("RESCALE")
def scales_repeat_after_256_channels(s):
    channel = np.arange(len(s.y)) % 256
    return Rescale(s).but(multiplier=s.y[channel], shift=s.operands[2][channel]).result() if s.per_channel else None


@fault("RESCALE", "i8", to="i8")
def rescale_by_one_dropped_despite_zero_points(s):
    r = Rescale(s)
    return s.x if np.all(r.multiplier == 2 * r.half) else None
