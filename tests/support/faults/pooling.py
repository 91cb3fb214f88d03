"""Faults of the poolings."""

import math
from dataclasses import replace

import numpy as np

from support.faults.planting import ALL_FLOATS, FLOATS, fault
from support.faults.rounding import half_away, rounded, significant, unsigned, wrap
from tosa_jit import DType
from tosa_jit.oracle.windows import pool
from tosa_jit.spec.number_formats import normal_max, normal_min

POOLS = "AVG_POOL2D MAX_POOL2D"


def sums(s):
    return pool(s.node, s.x - s.y[0], 0, np.add)


def counts(s):
    return pool(s.node, np.ones((1, *s.x.shape[1:3], 1), np.int64), 0, np.add)


def finished(s, mean):
    return mean if s.target.is_float else np.clip(mean.astype(np.int64) + s.operands[2][0], *s.target.limits)


def divided(s, total, count):
    if s.target.is_float:
        return total / count
    k = np.frexp(count - 1)[1].astype(np.int64)
    return (total * ((((1 << 30) + 1) << k) // count) + (1 << (29 + k))) >> (30 + k)


def max_with_padding(s, value):
    sides = (0, 0), s.pad[:2], s.pad[2:], (0, 0)
    return s.result(np.pad(s.x, sides, constant_values=value), pad=(0, 0, 0, 0))


@fault("AVG_POOL2D")
def average_counts_the_padding(s):
    return finished(s, divided(s, sums(s), np.int64(math.prod(s.kernel))))


@fault("AVG_POOL2D")
def count_ignores_padding_on_the_far_side_only(s):
    node = replace(s.node, attrs=s.node.attrs | {"pad": (s.pad[0], 0, s.pad[2], 0)})
    count = pool(node, np.ones((1, s.x.shape[1] + s.pad[1], s.x.shape[2] + s.pad[3], 1), np.int64), 0, np.add)
    return finished(s, divided(s, sums(s), count))


@fault("AVG_POOL2D", "i8 i16")
def average_truncates(s):
    return finished(s, np.trunc(sums(s) / counts(s)))


@fault("AVG_POOL2D", "i8 i16")
def average_rounds_ties_to_even(s):
    return finished(s, np.rint(sums(s) / counts(s)))


@fault("AVG_POOL2D", "i8 i16")
def average_rounds_ties_up(s):
    return finished(s, np.floor(sums(s) / counts(s) + 0.5))


@fault("AVG_POOL2D", "i8 i16")
def reciprocal_of_count_has_16_bits(s):
    return finished(s, half_away(sums(s) * significant(1 / counts(s), 16, np.ceil)))


@fault("AVG_POOL2D", "i8", bits=(16, 24))
def pool_accumulator_wraps(s, bits):
    return finished(s, divided(s, wrap(sums(s), bits), counts(s)))


@fault("AVG_POOL2D", "i16", bits=(24, 31))
def wide_pool_accumulator_wraps(s, bits):
    return finished(s, divided(s, wrap(sums(s), bits), counts(s)))


@fault("AVG_POOL2D", "i8 i16", bits=(8, 16))
def count_is_narrow(s, bits):
    return finished(s, divided(s, sums(s), (counts(s) - 1) % 2**bits + 1))


@fault("AVG_POOL2D", "i8")
def average_wraps_instead_of_saturating(s):
    return divided(s, sums(s), counts(s)) + s.operands[2][0]


@fault("AVG_POOL2D", "i8")
def zero_points_applied_after_the_division(s):
    return finished(s, divided(s, sums(s) + counts(s) * s.y[0], counts(s)) - s.y[0])


@fault("AVG_POOL2D", "i8")
def zero_point_subtracted_for_the_padding_too(s):
    return finished(s, divided(s, sums(s) - (math.prod(s.kernel) - counts(s)) * s.y[0], counts(s)))


@fault("AVG_POOL2D", "i8")
def average_saturates_before_the_zero_point(s):
    return finished(s, np.clip(divided(s, sums(s), counts(s)), -128, 127))


@fault("AVG_POOL2D", "fp32")
def reciprocal_of_count_in_fp16(s):
    return sums(s) * rounded(1 / counts(s), DType.FP16)


@fault("AVG_POOL2D", "fp8e4m3 fp8e5m2")
def pool_sum_kept_in_the_input_type(s):
    return rounded(sums(s), s.source) / counts(s)


@fault("MAX_POOL2D")
def padding_takes_part_as_zero(s):
    return max_with_padding(s, 0)


@fault("MAX_POOL2D REDUCE_MAX", "i8 i16 i32")
def maximum_starts_one_above_the_least(s):
    return np.maximum(s.right, s.target.limits[0] + 1)


@fault("MAX_POOL2D", "i16")
def padding_is_the_least_byte(s):
    return max_with_padding(s, -128)


@fault("MAX_POOL2D REDUCE_MAX", f"{FLOATS} fp8e5m2")
def maximum_starts_at_the_least_finite_value(s):
    return np.maximum(s.right, -normal_max(s.target))


@fault("MAX_POOL2D REDUCE_MAX", ALL_FLOATS)
def maximum_starts_at_flt_min(s):
    return np.maximum(s.right, normal_min(s.target))


@fault("MAX_POOL2D", "i8 i16")
def pool_compares_as_unsigned(s):
    bits = s.source.bits
    return wrap(s.result(unsigned(s.x, bits)), bits)


@fault("MAX_POOL2D", ALL_FLOATS)
def padding_replaces_a_window_of_ignored_nans(s):
    return max_with_padding(s, -normal_max(s.target)) if s.nan_mode == "IGNORE" else None


@fault(POOLS)
def pool_strides_swapped(s):
    return s.result(stride=s.stride[::-1])


@fault(POOLS)
def pool_padding_centred(s):
    top, left = sum(s.pad[:2]) // 2, sum(s.pad[2:]) // 2
    return s.result(pad=(top, sum(s.pad[:2]) - top, left, sum(s.pad[2:]) - left))


@fault(POOLS, most=(8, 256))
def pool_window_cut_short(s, most):
    kernel = tuple(min(size, most) for size in s.kernel)
    return s.result(kernel=kernel, pad=tuple(min(side, most - 1) for side in s.pad))


@fault(POOLS)
def pool_stride_field_has_8_bits(s):
    return s.result(stride=tuple((step - 1) % 256 + 1 for step in s.stride))


@fault(POOLS)
def pool_channel_index_wraps_at_8_bits(s):
    return s.result(s.x[..., np.arange(s.x.shape[-1]) % 256])
