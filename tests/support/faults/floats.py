"""Faults of the elementwise operators on floats."""

import math

import numpy as np

from support.faults.planting import FLOATS, fault
from support.faults.rounding import half_away, rounded, significant
from tosa_jit import DType
from tosa_jit.spec.number_formats import normal_frac, normal_max, normal_min, ulp

ARITHMETIC = "ADD SUB MUL"
FUNCTIONS = "EXP LOG RECIPROCAL RSQRT SIGMOID TANH ERF SIN COS"
COMPARISONS = "EQUAL GREATER GREATER_EQUAL"


def in_own_type(s, x):
    return rounded(x, s.target)


@fault(ARITHMETIC, FLOATS)
def result_truncated(s):
    return significant(s.right, normal_frac(s.target) + 1, np.trunc)


@fault(ARITHMETIC, FLOATS)
def sticky_bit_lost(s):
    """Two guard bits are kept, so a result just above a tie is taken for one."""
    return significant(s.right, normal_frac(s.target) + 3, np.trunc)


@fault(f"{ARITHMETIC} EXP POW", FLOATS, legal="EXP bf16, POW bf16")  # at its ends, EXP may be over 100% off
def overflow_saturates(s):
    finite = np.isfinite(s.x) & np.isfinite(s.operands[-1 if s.op != "MUL" else 1])
    return np.where(finite, np.clip(s.right, -normal_max(s.target), normal_max(s.target)), s.right)


@fault(f"{ARITHMETIC} RECIPROCAL", FLOATS)
def least_normal_binade_flushed(s):
    return np.where(np.abs(s.right) < 2 * normal_min(s.target), 0, s.right)


@fault("ADD SUB", FLOATS)
def opposite_infinities_cancel(s):
    return np.where(np.isinf(s.x) & np.isinf(s.y) & np.isnan(s.right), 0, s.right)


@fault("ADD SUB", FLOATS)
def smaller_operand_aligned_without_guard_bits(s):
    step = ulp(np.nan_to_num(np.maximum(np.abs(s.x), np.abs(s.y))), s.target)
    return s.result(np.rint(s.x / step) * step, np.rint(s.y / step) * step)


@fault("MUL", FLOATS)
def zero_times_anything_is_zero(s):
    return np.where((s.x == 0) | (s.y == 0), 0, s.right)


@fault("MUL", FLOATS)
def product_with_a_constant_zero_folded(s):
    return np.zeros(s.node.outputs[0].shape) if s.is_constant(1) and not s.y.any() else None


@fault(f"{ARITHMETIC} {FUNCTIONS} POW ABS NEGATE MAXIMUM MINIMUM CLAMP", "fp32")
def fp32_computed_with_16_bits(s):
    return significant(s.right, 8 if s.op in ("SIN", "COS") else 16)


@fault(f"{ARITHMETIC} ABS NEGATE CEIL FLOOR LOG RSQRT RECIPROCAL", "bf16")
def bf16_computed_in_fp16(s):
    return s.result(rounded(s.x, DType.FP16))


@fault(f"{FUNCTIONS} {ARITHMETIC} ABS NEGATE CEIL FLOOR", FLOATS)
def nan_becomes_a_number(s):
    return s.result(np.where(np.isnan(s.x), 1, s.x))


@fault("EXP LOG RSQRT ABS NEGATE CEIL FLOOR", FLOATS)
def infinity_read_as_the_greatest_value(s):
    top = normal_max(s.target)
    return np.clip(s.result(np.clip(s.x, -top, top)), -top, top)


@fault(COMPARISONS, FLOATS)
def minus_zero_is_below_zero(s):
    return s.result(*(np.where((x == 0) & np.signbit(x), -1e-300, x) for x in (s.x, s.y)))


@fault("EQUAL", FLOATS)
def nan_equals_itself(s):
    return s.right | (np.isnan(s.x) & np.isnan(s.y))


@fault("GREATER GREATER_EQUAL", FLOATS)
def comparison_is_the_negated_opposite(s):
    return s.right | np.isnan(s.x) | np.isnan(s.y)


@fault("EQUAL GREATER_EQUAL", FLOATS)
def compared_by_subtraction(s):
    return s.result(s.x - s.y, 0)


@fault(COMPARISONS, FLOATS)
def comparison_ignores_the_last_bit(s):
    return s.result(*(significant(x, normal_frac(s.source), np.trunc) for x in (s.x, s.y)))


@fault("MAXIMUM MINIMUM", FLOATS)
def nan_gives_the_second_operand(s):
    """As x86's MAXPS does."""
    return np.where(np.isnan(s.x) | np.isnan(s.y), s.y, s.right)


@fault("MAXIMUM MINIMUM", FLOATS)
def ignored_nan_read_as_infinity(s):
    loser = -np.inf if s.op == "MAXIMUM" else np.inf
    return np.where(np.isnan(s.right), loser, s.right) if s.nan_mode == "IGNORE" else None


@fault("CLAMP", FLOATS)
def ignored_nan_clamped_to_the_upper_bound(s):
    return np.where(np.isnan(s.x), s.max_val, s.right) if s.nan_mode == "IGNORE" else None


@fault("CLAMP", FLOATS)
def clamp_bounds_rounded_to_integers(s):
    return s.result(min_val=np.trunc(s.min_val), max_val=np.trunc(s.max_val))


@fault("CLAMP", FLOATS)
def clamp_to_the_finite_range_dropped(s):
    top = normal_max(s.target)
    return s.result(max_val=np.inf) if s.max_val == top else None


@fault("CEIL FLOOR", FLOATS)
def rounds_towards_zero(s):
    return np.trunc(s.x)


@fault("CEIL FLOOR", "bf16 fp32")
def rounds_through_int32(s):
    return np.where(np.isfinite(s.x), np.clip(s.right, -(2.0**31), 2.0**31), s.right)


@fault("CEIL FLOOR", FLOATS)
def rounds_by_adding_a_half(s):
    return np.rint(s.x + (0.5 if s.op == "CEIL" else -0.5))


@fault("CEIL FLOOR", FLOATS)
def tiny_values_round_to_zero(s):
    return np.where(np.abs(s.x) < 2.0 ** -(normal_frac(s.target) + 1), 0, s.right)


@fault("CEIL FLOOR", FLOATS)
def last_binade_with_a_fraction_left_alone(s):
    return np.where(np.abs(s.x) >= 2.0 ** (normal_frac(s.target) - 1), half_away(s.x), s.right)


@fault("EXP", FLOATS, legal="EXP bf16")
def exp_overflows_a_binade_early(s):
    return np.where(s.right > normal_max(s.target) / 2, np.inf, s.right)


@fault("EXP", FLOATS, legal="EXP bf16")
def exp_underflows_early(s):
    return np.where(s.right < 4 * normal_min(s.target), 0, s.right)


@fault("EXP", "bf16 fp32")
def exponent_of_exp_wraps_for_large_arguments(s):
    return np.where((s.x < -200) & np.isfinite(s.x), 1, s.right)


@fault("LOG RSQRT", FLOATS)
def sign_of_the_argument_ignored(s):
    return s.result(np.abs(s.x))


@fault("LOG RSQRT RECIPROCAL", FLOATS)
def zero_read_as_the_least_normal_value(s):
    return s.result(np.where(s.x == 0, normal_min(s.target), s.x))


@fault("RECIPROCAL RSQRT", FLOATS)
def minus_zero_gives_plus_infinity(s):
    return s.result(s.x + 0.0)


@fault("RECIPROCAL RSQRT", FLOATS)
def newton_step_turns_infinity_into_nan(s):
    return np.where(np.isinf(s.x), np.nan, s.right)


@fault("RECIPROCAL RSQRT ERF", FLOATS)
def error_is_twice_the_bound(s):
    allowed = {"RECIPROCAL": 1, "RSQRT": 2, "ERF": 5}[s.op]
    return s.right + 2 * allowed * ulp(np.nan_to_num(s.right), s.target) * (s.right != 0)


@fault("RECIPROCAL RSQRT LOG", FLOATS)
def one_entry_of_the_seed_table_is_wrong(s):
    entry = np.floor(np.abs(np.frexp(s.x)[0]) * 256) - 128
    return np.where(entry == 77, s.right * 1.125, s.right)


@fault("TANH SIGMOID", FLOATS)
def quotient_of_exponentials_overflows(s):
    return np.where(np.isinf(in_own_type(s, np.exp(s.x))), np.nan, s.right)


@fault("TANH SIGMOID ERF", "fp32")
def saturates_too_early(s):
    edge = {"TANH": 5, "SIGMOID": 9, "ERF": 3}[s.op]
    return s.result(np.where(np.abs(s.x) > edge, s.x * np.inf, s.x))


@fault("SIGMOID", FLOATS)
def sigmoid_from_tanh_cancels(s):
    return 0.5 + 0.5 * in_own_type(s, np.tanh(s.x / 2))


@fault("ERF", FLOATS)
def erf_from_its_complement_cancels(s):
    return np.sign(s.x) * (1 - in_own_type(s, 1 - np.abs(s.right)))


@fault("ERF TANH SIN", FLOATS)
def odd_function_loses_its_sign(s):
    return s.result(np.abs(s.x))


@fault("SIN COS", FLOATS)
def argument_not_reduced(s):
    return s.result(np.where(np.isfinite(s.x), np.clip(s.x, -math.pi / 2, math.pi / 2), s.x))


@fault("SIN COS", FLOATS)
def infinite_angle_gives_a_number(s):
    return np.where(np.isinf(s.x), 0, s.right)


@fault("POW")
def zero_to_a_power_is_nan(s):
    return np.where(s.x == 0, np.nan, s.right)


@fault("POW")
def exponent_rounded_to_an_integer(s):
    return np.abs(s.x) ** np.rint(s.y)


@fault("POW")
def constant_exponent_loses_its_sign(s):
    return np.abs(s.x) ** np.abs(s.y) if s.is_constant(1) and s.y.size == 1 else None


@fault("POW")
def power_of_one_with_a_large_exponent_overflows(s):
    return np.where(np.abs(s.y) > 128, np.inf, s.right)


@fault("SELECT", FLOATS)
def select_by_multiplying(s):
    return s.x * s.y + ~s.x * s.operands[2]
