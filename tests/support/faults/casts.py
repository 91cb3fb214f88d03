"""Faults of CAST."""

import numpy as np

from support.faults.planting import ALL_FLOATS, FLOATS, INTEGERS, fault
from support.faults.rounding import half_away, rounded, significant, unsigned
from tosa_jit import DType
from tosa_jit.spec.number_formats import normal_frac, normal_max, normal_min

FP8 = "fp8e4m3 fp8e5m2"


def to_integer(s, whole):
    return np.clip(whole, *s.target.limits).astype(np.int64)


@fault("CAST", FLOATS, to=INTEGERS)
def cast_truncates(s):
    return to_integer(s, np.trunc(s.x))


@fault("CAST", FLOATS, to=INTEGERS)
def cast_ties_away_from_zero(s):
    return to_integer(s, half_away(s.x))


@fault("CAST", FLOATS, to=INTEGERS)
def cast_ties_up(s):
    return to_integer(s, np.floor(s.x + 0.5))


@fault("CAST", "fp32", to=INTEGERS)
def cast_rounds_twice(s):
    return to_integer(s, np.rint(significant(s.x, 23)))


@fault("CAST", FLOATS, to="i8 i16")
def cast_wraps_instead_of_saturating(s):
    return np.clip(np.rint(s.x), -(2**31), 2**31 - 1).astype(np.int64)


@fault("CAST", FLOATS, to=INTEGERS)
def overflow_gives_the_least_integer(s):
    """As x86's CVTPS2DQ does."""
    return np.where(s.x >= 2.0**31, s.target.limits[0], s.right)


@fault("CAST", "bf16 fp32", to=INTEGERS)
def first_value_past_the_range_wraps(s):
    return np.where(np.rint(s.x) == s.target.limits[1] + 1, s.target.limits[0], s.right)


@fault("CAST", FLOATS, to=INTEGERS)
def cast_saturates_symmetrically(s):
    return np.maximum(s.right, s.target.limits[0] + 1)


@fault("CAST", "fp32", to="i32")
def cast_rounds_by_a_magic_number(s):
    """Adding 1.5 * 2^23 is right only below 2^22."""
    return to_integer(s, rounded(s.x + 1.5 * 2**23, DType.FP32) - 1.5 * 2**23)


@fault("CAST", "i32", to="i8 i16")
def narrowing_saturates(s):
    return np.clip(s.x, *s.target.limits)


@fault("CAST", "i8 i16", to=f"i32 {FLOATS}")
def widening_extends_with_zeros(s):
    return s.result(unsigned(s.x, s.source.bits))


@fault("CAST", "i16 i32", to="bool")
def truth_from_the_low_byte(s):
    return s.x & 0xFF != 0


@fault("CAST", INTEGERS, to="bool")
def truth_misses_the_sign_bit(s):
    return unsigned(s.x, s.source.bits - 1) != 0


@fault("CAST", "bool")
def true_becomes_all_ones(s):
    return -s.x.astype(np.int64)


@fault("CAST", "i32", to=FLOATS)
def integer_truncated_to_float(s):
    return significant(s.right, normal_frac(s.target) + 1, np.trunc)


@fault("CAST", "i32", to="bf16")
def integer_rounded_twice_by_way_of_fp32(s):
    return rounded(s.x, DType.FP32)


@fault("CAST", "i32", to="bf16 fp32")
def least_integer_loses_its_sign(s):
    return np.where(s.x == -(2**31), 2.0**31, s.right)


@fault("CAST", "i32 fp32", to="fp16")
def cast_to_fp16_saturates(s):
    return np.where(np.isfinite(s.x), np.clip(s.right, -65504, 65504), s.right)


@fault("CAST", ALL_FLOATS, to=ALL_FLOATS)
def cast_turns_nan_into_a_number(s):
    return np.where(np.isnan(s.x), normal_max(s.target), s.right)


@fault("CAST", "fp32", to="bf16")
def nan_with_a_low_payload_truncated_to_infinity(s):
    bits = s.stored[0].view(np.uint32)
    return np.where(np.isnan(s.x) & (bits & 0x007F0000 == 0), np.inf, s.right)


@fault("CAST", "fp32", to=f"fp16 bf16 {FP8}")
def cast_between_floats_rounds_away_from_zero(s):
    return np.sign(s.x) * significant(np.abs(s.x), normal_frac(s.target) + 1, np.ceil)


@fault("CAST", FP8, legal="CAST fp8e5m2_fp16")  # these are subnormal in fp16 too, and so may be flushed
def fp8_subnormals_read_as_zero(s):
    return np.where(np.abs(s.x) < normal_min(s.source), 0, s.x)


@fault("CAST", to=FP8, legal="CAST fp16_fp8e5m2")
def fp8_subnormal_results_flushed(s):
    return np.where(np.abs(s.x) < normal_min(s.target), 0, s.x)


@fault("CAST", "fp8e4m3")
def top_binade_of_e4m3_read_as_special(s):
    return np.where(np.abs(s.x) >= 256, np.nan, s.x)


@fault("CAST", to="fp8e4m3")
def e4m3_stops_at_240(s):
    return np.where(np.abs(s.x) <= 448, np.clip(s.x, -240, 240), s.x)


@fault("CAST", "fp16 bf16 fp8e5m2", to="fp32")
def infinity_widened_as_a_number(s):
    return np.where(np.isinf(s.x), np.sign(s.x) * normal_max(s.source), s.x)
