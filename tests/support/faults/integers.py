"""Faults of the elementwise operators on integers and bools."""

import numpy as np

from support.faults.planting import INTEGERS, fault
from support.faults.rounding import half_away, rounded, saturate, through_fp32, unsigned, wrap
from tosa_jit import DType

SHIFTS = "ARITHMETIC_RIGHT_SHIFT LOGICAL_LEFT_SHIFT LOGICAL_RIGHT_SHIFT"
ORDERS = "GREATER GREATER_EQUAL MAXIMUM MINIMUM"
BITWISE = "BITWISE_AND BITWISE_OR BITWISE_XOR"


def is_power_of_two(x):
    return (x > 0) & (x & (x - 1) == 0)


def shifted_product(s, rounding):
    """`rounding` takes the quotient, rounded down, and the remainder's comparison with a half: -1, 0 or 1."""
    shift = int(s.operands[2][0])
    if shift == 0:
        return None
    product = s.x * s.y
    return rounding(product >> shift, np.sign((product & ((1 << shift) - 1)) - (1 << (shift - 1))))


@fault("ADD SUB ABS NEGATE MAXIMUM MINIMUM", "i32")
def computed_in_fp32(s):
    return saturate(through_fp32(s.right), 32)


@fault("ADD SUB ABS NEGATE", "i32")
def result_lacks_its_top_bit(s):
    return wrap(s.right, 31)


@fault("ADD SUB MUL INTDIV", "i32")
def least_result_clipped_to_be_symmetric(s):
    return np.maximum(wrap(s.right, 32), 1 - 2**31)


@fault("ADD SUB", "i32")
def carry_lost_between_halves(s):
    sign = 1 if s.op == "ADD" else -1
    return ((s.x >> 16) + sign * (s.y >> 16) << 16) + unsigned(s.x + sign * s.y, 16)


@fault("ADD", "i32")
def carry_chain_stops_after_24_bits(s):
    """The carry into the top byte is lost if it has to ripple all the way from bit 0."""
    ripples = (unsigned(s.x ^ s.y, 24) == 0xFFFFFE) & (s.x & 1 == 1)
    return s.right - (ripples << 24)


@fault("SUB", "i32")
def subtrahend_negated_with_saturation(s):
    return s.x + saturate(-s.y, 32)


@fault("MUL", "i32")
def unshifted_product_saturates(s):
    return saturate(s.right, 32)


@fault("MUL", "i32")
def shifted_product_truncates(s):
    return shifted_product(s, lambda floor, side: floor)


@fault("MUL", "i32")
def shifted_product_ties_to_even(s):
    return shifted_product(s, lambda floor, side: floor + ((side > 0) | (side == 0) & (floor & 1 == 1)))


@fault("MUL", "i32")
def shifted_product_ties_away_from_zero(s):
    return shifted_product(s, lambda floor, side: floor + ((side > 0) | (side == 0) & (floor >= 0)))


@fault("MUL", "i32", bits=(32, 48, 63))
def product_wraps_before_the_shift(s, bits):
    return s.result(wrap(s.x * s.y, bits), 1) if s.operands[2][0] else None


@fault("MUL", "i32")
def product_shift_has_5_bits(s):
    shift = int(s.operands[2][0]) % 32
    return (s.x * s.y + (1 << shift >> 1)) >> shift


@fault("MUL", "i32")
def product_in_fp64(s):
    return (s.x * s.y).astype(np.float64).astype(np.int64) if s.operands[2][0] == 0 else None


@fault("MUL", "i8 i16")
def square_of_the_least_value_overflows(s):
    return wrap(s.right, 2 * s.source.bits - 1)


@fault("MUL", "i8 i16")
def second_factor_read_as_unsigned(s):
    return s.x * unsigned(s.y, s.source.bits)


@fault("INTDIV")
def division_floors(s):
    return s.x // s.y


@fault("INTDIV")
def division_in_fp32(s):
    return np.trunc(rounded(through_fp32(s.x) / through_fp32(s.y), DType.FP32)).astype(np.int64)


@fault("INTDIV")
def division_by_a_power_of_two_shifts(s):
    return np.where(is_power_of_two(s.y), s.x // s.y, s.right)


@fault("INTDIV")
def division_by_a_constant_multiplies_by_a_short_reciprocal(s):
    if s.y.size > 1 or not s.is_constant(1):
        return None
    return np.sign(s.x * s.y) * (np.abs(s.x) * -(-(2**31) // np.abs(s.y)) >> 31)


@fault("INTDIV")
def magnitude_of_the_least_dividend_saturates(s):
    return s.result(np.maximum(s.x, 1 - 2**31))


@fault("INTDIV")
def exact_quotient_is_one_short(s):
    """A reciprocal that is slightly too small shows only where the division is exact."""
    return s.right - np.sign(s.right) * ((s.x % s.y == 0) & ~is_power_of_two(np.abs(s.y)) & (np.abs(s.y) > 255))


@fault(ORDERS, "i32")
def compared_as_unsigned(s):
    return s.result(unsigned(s.x, 32), unsigned(s.y, 32))


@fault("GREATER GREATER_EQUAL", "i32")
def compared_by_a_difference_that_wraps(s):
    return s.result(wrap(s.x - s.y, 32), 0)


@fault("MAXIMUM MINIMUM", "i32")
def chosen_by_a_difference_that_wraps(s):
    return np.where((wrap(s.x - s.y, 32) > 0) == (s.op == "MAXIMUM"), s.x, s.y)


@fault("EQUAL GREATER GREATER_EQUAL", "i32")
def compared_in_fp32(s):
    return s.result(through_fp32(s.x), through_fp32(s.y))


@fault("EQUAL", "i32", bit=(15, 23, 31))
def comparison_misses_one_bit(s, bit):
    return unsigned(s.x ^ s.y, 32) & ~(1 << bit) == 0


@fault("GREATER GREATER_EQUAL", "i32")
def low_half_compared_as_signed(s):
    return s.result(s.x ^ 0x8000, s.y ^ 0x8000)


@fault("GREATER GREATER_EQUAL")
def equal_operands_give_the_other_answer(s):
    return s.right ^ (s.x == s.y)


@fault("ARITHMETIC_RIGHT_SHIFT")
def shift_never_rounds(s):
    return s.result(round=False)


@fault("ARITHMETIC_RIGHT_SHIFT")
def shift_always_rounds(s):
    return s.result(round=True)


@fault("ARITHMETIC_RIGHT_SHIFT")
def shift_rounds_ties_away_from_zero(s):
    return half_away(s.x / 2.0**s.y).astype(np.int64) if s.round else None


@fault("ARITHMETIC_RIGHT_SHIFT")
def rounding_term_overflows_before_the_shift(s):
    return wrap(s.x + (1 << s.y >> 1), s.source.bits) >> s.y if s.round else None


@fault("ARITHMETIC_RIGHT_SHIFT")
def shift_by_zero_rounds_with_the_sign_bit(s):
    return s.right + ((s.y == 0) & (s.x < 0)) if s.round else None


@fault("ARITHMETIC_RIGHT_SHIFT")
def shift_divides_towards_zero(s):
    return None if s.round else np.trunc(s.x / 2.0**s.y).astype(np.int64)


@fault("LOGICAL_RIGHT_SHIFT")
def logical_shift_extends_the_sign(s):
    return s.x >> s.y


@fault("LOGICAL_LEFT_SHIFT")
def left_shift_saturates(s):
    return saturate(s.x << s.y, s.source.bits)


@fault(SHIFTS)
def greatest_shift_is_one_short(s):
    return s.result(None, np.minimum(s.y, s.source.bits - 2))


@fault(f"{BITWISE} BITWISE_NOT")
def sign_bit_lost(s):
    return unsigned(s.right, s.source.bits - 1)


@fault("LOGICAL_XOR BITWISE_XOR")
def exclusive_or_is_inclusive(s):
    return s.x | s.y


@fault("LOGICAL_AND LOGICAL_OR")
def logic_returns_its_first_operand(s):
    return np.broadcast_to(s.x, s.right.shape)


@fault("CLZ")
def leading_zeros_of_zero_are_31(s):
    return np.minimum(s.right, 31)


@fault("CLZ")
def leading_zeros_from_an_fp32_exponent(s):
    return s.result(through_fp32(s.x))


@fault("CLZ")
def leading_zeros_wrong_in_the_second_byte(s):
    return np.where(s.right == 20, 21, s.right)


@fault("CLZ")
def leading_zeros_of_the_magnitude(s):
    return s.result(np.abs(s.x))


@fault("NEGATE", "i8 i16")
def negation_wraps(s):
    return s.operands[2] - (s.x - s.y)


@fault("NEGATE", "i8")
def negation_saturates_before_the_zero_point(s):
    return saturate(saturate(s.y - s.x, 8) + s.operands[2], 8)


@fault("NEGATE", "i8")
def negation_adds_the_input_zero_point(s):
    return s.result(None, -s.y)


@fault("CLAMP", "i16")
def clamp_bounds_have_8_bits(s):
    return np.clip(s.x, saturate(s.min_val, 8), saturate(s.max_val, 8))


@fault("CLAMP", "i8 i16")
def clamp_by_a_difference_that_wraps(s):
    bits = s.source.bits
    return np.where(wrap(s.x - s.min_val, bits) < 0, s.min_val, np.minimum(s.x, s.max_val))


@fault("CLAMP", "i8 i16")
def clamp_lets_the_next_value_through(s):
    return np.where(s.x == s.max_val + 1, s.x, s.right)


@fault("CLAMP")
def clamp_from_zero_taken_for_relu(s):
    return np.maximum(s.x, 0) if s.min_val == 0 else None


@fault("CLAMP")
def clamp_with_equal_bounds_dropped(s):
    return s.x if s.min_val == s.max_val else None


@fault("TABLE", "i8")
def table_indexed_by_the_unsigned_byte(s):
    return s.y[unsigned(s.x, 8)]


@fault("TABLE", INTEGERS)
def last_table_entry_missing(s):
    return s.result(None, np.append(s.y[:-1], s.y[-2]))


@fault("TABLE", "i16")
def table_does_not_interpolate(s):
    return s.result(s.x & ~0x7F)


@fault("TABLE", "i16")
def table_slope_has_15_bits(s):
    index = (s.x + 32768) >> 7
    return (s.y[index] << 7) + wrap(s.y[index + 1] - s.y[index], 15) * (s.x & 0x7F)


@fault("TABLE", "i16")
def table_result_lacks_its_top_bit(s):
    return wrap(s.right, 22)


@fault("TABLE", "i16")
def table_input_clipped_to_be_symmetric(s):
    return s.result(np.maximum(s.x, -32767))
