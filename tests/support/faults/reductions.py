"""Faults of the reductions, ARGMAX and the FFTs."""

import numpy as np

from support.faults.planting import ALL_FLOATS, FLOATS, INTEGERS, fault
from support.faults.rounding import rounded, significant, through_fp32, unsigned, wrap
from tosa_jit import DType
from tosa_jit.spec.number_formats import normal_max

EXTREMES = "REDUCE_MAX REDUCE_MIN"
REDUCTIONS = f"{EXTREMES} REDUCE_SUM REDUCE_PRODUCT REDUCE_ALL REDUCE_ANY ARGMAX"
NAN_AWARE = f"{EXTREMES} ARGMAX MAX_POOL2D MAXIMUM MINIMUM CLAMP"
FFTS = "FFT2D RFFT2D"


def of_first(s, count):
    return s.result(s.x.take(np.arange(count), s.axis)) if 0 < count < s.x.shape[s.axis] else None


@fault(REDUCTIONS)
def last_element_left_out(s):
    return of_first(s, s.x.shape[s.axis] - 1)


@fault(REDUCTIONS, lanes=(8, 64))
def tail_of_the_axis_dropped(s, lanes):
    return of_first(s, s.x.shape[s.axis] // lanes * lanes)


@fault(REDUCTIONS, bits=(8, 16))
def axis_counter_is_narrow(s, bits):
    return of_first(s, 2**bits)


@fault("REDUCE_SUM REDUCE_PRODUCT")
def overlapping_last_vector_counted_twice(s):
    length = s.x.shape[s.axis]
    return s.result(s.x.take([*range(length // 8 * 8), *range(length - 8, length)], s.axis)) if length > 8 else None


@fault(f"{EXTREMES} REDUCE_ALL")
def last_vector_filled_with_zeros(s):
    sides = [(0, -size % 16 * (axis == s.axis)) for axis, size in enumerate(s.x.shape)]
    return s.result(np.pad(s.x, sides))


@fault(REDUCTIONS)
def inner_axis_reduced_as_if_it_were_last(s):
    moved = np.moveaxis(s.x, s.axis, -1)
    return s.result(np.moveaxis(s.x.reshape(moved.shape), -1, s.axis))


@fault("REDUCE_SUM", "i32", bits=(24, 31))
def reduction_accumulator_wraps(s, bits):
    return wrap(s.right, bits)


@fault(f"REDUCE_SUM {EXTREMES}", "i32")
def integers_reduced_in_fp32(s):
    return np.clip(through_fp32(s.right), *s.target.limits)


@fault("REDUCE_SUM", "fp32")
def sum_of_fp16_terms(s):
    return s.result(significant(s.x, 11))


@fault("REDUCE_SUM", "bf16")
def bf16_sum_accumulated_in_bf16(s):
    if s.x.shape[s.axis] > 5000:
        return None
    total = 0
    for term in np.moveaxis(s.x, s.axis, 0):
        total = significant(total + term, 8)
    return np.expand_dims(total, s.axis)


@fault("REDUCE_PRODUCT")
def product_by_logarithms_loses_its_sign(s):
    return np.abs(s.right)


@fault("REDUCE_PRODUCT")
def product_stops_at_a_zero(s):
    return np.where((s.x == 0).any(s.axis, keepdims=True), 0, s.right)


@fault("REDUCE_MIN", INTEGERS)
def minimum_starts_one_below_the_greatest(s):
    return np.minimum(s.right, s.target.limits[1] - 1)


@fault("REDUCE_MIN", FLOATS)
def minimum_starts_at_the_greatest_finite_value(s):
    return np.minimum(s.right, normal_max(s.target))


@fault("REDUCE_MIN", INTEGERS)
def minimum_as_negated_maximum(s):
    return wrap(-wrap(-s.x, s.source.bits).max(s.axis, keepdims=True), s.source.bits)


@fault(f"{EXTREMES} ARGMAX", INTEGERS)
def reduction_compares_as_unsigned(s):
    return s.result(unsigned(s.x, s.source.bits))


@fault(f"{EXTREMES} ARGMAX MAX_POOL2D", ALL_FLOATS)
def floats_ordered_by_their_bits(s):
    """Negative floats then come in reverse."""
    found = s.result(np.where(s.x < 0, 1 / s.x, s.x))
    return found if s.op == "ARGMAX" else np.where(found < 0, 1 / found, found)


@fault(NAN_AWARE, ALL_FLOATS)
def nan_always_propagates(s):
    return s.result(nan_mode="PROPAGATE")


@fault(NAN_AWARE, ALL_FLOATS)
def nan_always_ignored(s):
    return s.result(nan_mode="IGNORE")


@fault(f"{EXTREMES} MAX_POOL2D", ALL_FLOATS)
def only_nans_give_the_starting_value(s):
    start = normal_max(s.target) * (1 if s.op == "REDUCE_MIN" else -1)
    return np.where(np.isnan(s.right), start, s.right) if s.nan_mode == "IGNORE" else None


@fault(f"{EXTREMES} ARGMAX", ALL_FLOATS)
def leading_nan_is_never_replaced(s):
    first = s.x.take([0], s.axis)
    return s.result(np.where(np.isnan(first), np.nan, s.x)) if s.nan_mode == "IGNORE" else None


@fault("ARGMAX")
def argmax_takes_the_last_of_equals(s):
    return s.x.shape[s.axis] - 1 - s.result(np.flip(s.x, s.axis))


@fault("ARGMAX")
def argmax_takes_the_lowest_lane_of_equals(s):
    order = np.argsort(np.arange(s.x.shape[s.axis]) % 16, kind="stable")
    return order[s.result(s.x.take(order, s.axis))]


@fault("ARGMAX", bits=(8, 15, 16))
def argmax_index_is_narrow(s, bits):
    return unsigned(s.right, bits)


@fault("ARGMAX")
def argmax_starts_at_zero(s):
    return s.result(np.maximum(s.x, 0))


@fault("ARGMAX")
def argmax_of_least_values_is_minus_one(s):
    least = s.source.limits[0] if s.source.is_int else -normal_max(s.source)
    return np.where((s.x <= least).all(s.axis), -1, s.right)


@fault("ARGMAX", "i16 fp16 fp32")
def argmax_ignores_the_last_bit(s):
    return s.result(s.x >> 1 if s.source.is_int else significant(s.x, 10 if s.source is DType.FP16 else 23, np.trunc))


@fault("ARGMAX", ALL_FLOATS)
def argmax_takes_the_last_nan(s):
    last = s.x.shape[s.axis] - 1 - np.flip(np.isnan(s.x), s.axis).argmax(s.axis)
    return np.where(np.isnan(s.x).any(s.axis), last, s.right) if s.nan_mode == "PROPAGATE" else None


@fault("ARGMAX", ALL_FLOATS)
def argmax_puts_minus_zero_below_zero(s):
    return s.result(np.where((s.x == 0) & np.signbit(s.x), -1e-300, s.x))


@fault("REDUCE_ANY")
def any_counts_in_8_bits(s):
    return s.x.sum(s.axis, keepdims=True) % 256 != 0


@fault("FFT2D")
def inverse_flag_ignored(s):
    return s.result(inverse=False)


@fault("FFT2D")
def inverse_is_normalised(s):
    return [part / s.x[0].size for part in s.right] if s.inverse else None


@fault(FFTS)
def imaginary_part_negated(s):
    real, imaginary = s.right
    return real, -imaginary


@fault(FFTS)
def transform_passes_through_fp16(s):
    return [rounded(significant(part, 11), DType.FP32) for part in s.right]


@fault("RFFT2D")
def highest_frequency_left_out(s):
    return [np.where(np.arange(part.shape[2]) < max(part.shape[2] - 1, 1), part, 0) for part in s.right]


@fault(FFTS)
def transform_reads_the_first_batch(s):
    return s.result(np.broadcast_to(s.x[:1], s.x.shape))
