"""Faults in the arithmetic of the convolutions and MATMUL: accumulators, zero points, biases and precision."""

import numpy as np

from support.faults.planting import ALL_FLOATS, FLOATS, fault
from support.faults.products import CONVOLUTIONS, DENSE, PRODUCTS, bias, centred, dot, part, term_numbers
from support.faults.rounding import rounded, saturate, significant, through_fp32, unsigned, wrap
from tosa_jit import DType


def accumulated(s, store, steps=4):
    """The sums, if `store` is applied to the accumulator after each of a few parts."""
    k, total = term_numbers(s), 0
    for step in range(steps):
        total = store(total + part(s, k * steps // k.size == step))
    return total


@fault(PRODUCTS, "i8", bits=(20, 24, 28, 31))
def accumulator_wraps(s, bits):
    return wrap(dot(s), bits) + bias(s)


@fault(PRODUCTS, "i16", bits=(32, 40))
def wide_accumulator_wraps(s, bits):
    return wrap(dot(s), bits) + bias(s)


@fault("MATMUL", "i16")
def wide_accumulator_lacks_its_top_bit(s):
    return wrap(s.right, 47)


@fault(PRODUCTS, "i8")
def accumulator_saturates_below_only(s):
    return np.maximum(dot(s), -(1 << 25)) + bias(s)


@fault(PRODUCTS, "i8")
def accumulator_saturates_above_only(s):
    return np.minimum(dot(s), (1 << 25) - 1) + bias(s)


@fault(PRODUCTS, "i8 i16")
def integers_summed_in_fp32(s):
    return through_fp32(dot(s)) + bias(s)


@fault(PRODUCTS, "i16")
def partial_sums_kept_in_32_bits(s):
    first = part(s, term_numbers(s) < 1024)
    return s.right - first + wrap(first, 32)


@fault(PRODUCTS, "i8")
def eight_products_summed_in_14_bits(s):
    first = part(s, term_numbers(s) < 8)
    return s.right - first + wrap(first, 14)


@fault(DENSE, "i8")
def pair_of_products_saturates_at_16_bits(s):
    """As x86's PMADDUBSW does. 4-bit weights are scaled up to bytes for it."""
    scale = 16 if s.node.inputs[1].dtype is DType.INT4 else 1
    first = part(s, term_numbers(s) < 2)
    return s.right - first + saturate(first * scale, 16) // scale


@fault("MATMUL", "i16")
def pair_of_products_wraps_at_32_bits(s):
    """As x86's PMADDWD does, if all four factors are -32768."""
    first = part(s, term_numbers(s) < 2)
    return s.right - first + wrap(first, 32)


@fault("MATMUL", "i8")
def product_wraps_at_16_bits(s):
    first = part(s, term_numbers(s) < 1)
    return s.right - first + wrap(first, 16)


@fault(PRODUCTS, "i8")
def input_less_zero_point_wraps_at_8_bits(s):
    return dot(s, x=wrap(centred(s)[0], 8)) + bias(s)


@fault("MATMUL", "i8")
def weight_less_zero_point_saturates_at_8_bits(s):
    return dot(s, weight=saturate(centred(s)[1], 8))


@fault(PRODUCTS, "i8 i16")
def least_input_is_clipped_to_be_symmetric(s):
    return s.result(np.maximum(s.x, s.source.limits[0] + 1))


@fault(PRODUCTS, "i8 i16")
def least_weight_is_one_too_high(s):
    return s.result(None, np.maximum(s.y, s.node.inputs[1].dtype.limits[0] + 1))


@fault(PRODUCTS, "i8 i16")
def weights_read_as_unsigned(s):
    return s.result(None, unsigned(s.y, s.node.inputs[1].dtype.bits))


@fault(PRODUCTS, "i16")
def low_byte_of_input_read_as_signed(s):
    return s.result((s.x >> 8 << 8) + wrap(s.x, 8))


@fault(PRODUCTS, "i8")
def input_zero_point_read_as_unsigned(s):
    return dot(s, x=s.x - unsigned(s.operands[-2], 8)) + bias(s)


@fault(PRODUCTS, "i8")
def negated_zero_point_wraps_at_8_bits(s):
    return dot(s, x=s.x + wrap(-s.operands[-2], 8)) + bias(s)


@fault(PRODUCTS, "i8")
def zero_point_of_second_factor_ignored(s):
    """Only 8-bit weights have one; with 4-bit weights, the input's is the one that is lost."""
    return (dot(s, x=s.x) if s.node.inputs[1].dtype is DType.INT4 else dot(s, weight=s.y)) + bias(s)


@fault("MATMUL", "i8")
def product_of_zero_points_left_out(s):
    return s.right - s.x.shape[-1] * s.operands[2][0] * s.operands[3][0]


@fault(PRODUCTS, "i8")
def sum_of_weights_for_zero_point_wraps_at_16_bits(s):
    sums = dot(s, x=np.ones_like(s.x))
    return s.right + (sums - wrap(sums, 16)) * s.operands[-2][0]


@fault(PRODUCTS, "i8 i16")
def inputs_of_zero_skipped_before_the_zero_point(s):
    """Without a zero point, the skip looks at the low byte only."""
    return dot(s, x=np.where(s.x & 0xFF == 0, 0, centred(s)[0])) + bias(s)


@fault(CONVOLUTIONS, "i8", bits=(16, 24, 31))
def bias_is_narrow(s, bits):
    return dot(s) + wrap(bias(s), bits)


@fault(CONVOLUTIONS, "i16", bits=(32, 40, 47))
def wide_bias_is_narrow(s, bits):
    return dot(s) + wrap(bias(s), bits)


@fault(PRODUCTS, "fp32", bits=(8, 11, 16))
def factors_lose_precision(s, bits):
    """To bf16, to TF32, or to a sum of two bf16."""
    return s.result(significant(s.x, bits), significant(s.y, bits))


@fault(PRODUCTS, "fp16")
def fp16_factors_rounded_to_bf16(s):
    return s.result(significant(s.x, 8), significant(s.y, 8))


@fault(PRODUCTS, "bf16 fp32")
def factors_pass_through_the_range_of_fp16(s):
    return s.result(np.clip(s.x, -65504, 65504))


@fault(PRODUCTS, "fp32")
def fp32_accumulated_in_fp16_precision(s):
    return accumulated(s, lambda total: significant(total, 11)) + bias(s)


@fault("MATMUL", "fp16 bf16", to="fp32")
def wide_result_rounded_to_the_input_type(s):
    return rounded(s.right, s.source)


@fault(PRODUCTS, "fp8e4m3 fp8e5m2")
def fp8_result_rounded_to_the_input_type(s):
    return rounded(dot(s), s.source) + bias(s)


@fault(PRODUCTS, "fp8e4m3 fp8e5m2")
def fp8_subnormal_factors_flushed(s):
    least = 2.0**-6 if s.source is DType.FP8E4M3 else 2.0**-14
    return s.result(np.where(np.abs(s.x) < least, 0, s.x))


@fault(CONVOLUTIONS, "fp32")
def bias_rounded_to_bf16(s):
    return dot(s) + significant(bias(s), 8)


@fault(PRODUCTS, ALL_FLOATS)
def nan_input_read_as_zero(s):
    return s.result(np.where(np.isnan(s.x), 0, s.x))


@fault(PRODUCTS, ALL_FLOATS)
def weights_of_zero_skipped_beside_nan(s):
    reached = dot(s, np.isnan(s.x) * 1.0, (s.y != 0) * 1.0) > 0
    return np.where(reached, np.nan, s.result(np.where(np.isnan(s.x), 0, s.x)))


@fault(PRODUCTS, FLOATS)
def negative_results_clamped_by_a_stray_relu(s):
    return np.maximum(s.right, 0)
