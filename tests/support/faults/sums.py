"""Faults of the convolutions and MATMUL."""

import math

import numpy as np

from support.faults.planting import (
    ALL_FLOATS,
    FLOATS,
    fault,
    rounded,
    saturate,
    significant,
    through_fp32,
    unsigned,
    wrap,
)
from tosa_jit import DType

SLIDING = "CONV2D CONV3D DEPTHWISE_CONV2D"
CONVOLUTIONS = f"{SLIDING} TRANSPOSE_CONV2D"
PRODUCTS = f"{CONVOLUTIONS} MATMUL"
DENSE = "CONV2D CONV3D TRANSPOSE_CONV2D MATMUL"


def bias(s):
    return 0 if s.op == "MATMUL" else s.operands[2]


def centred(s):
    """The two factors, less their zero points."""
    return s.x - s.operands[-2][0], s.y - s.operands[-1][0]


def dot(s, x=None, weight=None):
    """The sums of products of centred factors, without the bias."""
    x, weight = (own if other is None else other for own, other in zip(centred(s), (x, weight), strict=True))
    return s.result(x, weight, *[np.zeros(1, s.x.dtype)] * (len(s.operands) - 2))


def term_numbers(s):
    """For each weight, its place in the sum that it belongs to."""
    shape = s.y.shape
    summed = {"MATMUL": (1, shape[1], 1), "DEPTHWISE_CONV2D": (*shape[:2], 1, 1)}.get(s.op, (1, *shape[1:]))
    return np.arange(math.prod(summed)).reshape(summed)


def part(s, chosen):
    """The sums over the chosen terms only."""
    return dot(s, weight=np.where(chosen, centred(s)[1], 0))


def accumulated(s, store, steps=4):
    """The sums, if `store` is applied to the accumulator after each of a few parts."""
    k, total = term_numbers(s), 0
    for step in range(steps):
        total = store(total + part(s, k * steps // k.size == step))
    return total


def kernel_axes(s):
    return (0, 1) if s.op == "DEPTHWISE_CONV2D" else tuple(range(1, s.y.ndim - 1))


def pad_name(s):
    return "out_pad" if s.op == "TRANSPOSE_CONV2D" else "pad"


def with_stride(s, stride):
    """A transposed convolution keeps its output's size, whatever its stride."""
    if s.op != "TRANSPOSE_CONV2D":
        return s.result(stride=stride)
    lost = [(size - 1) * (old - new) for size, old, new in zip(s.x.shape[1:3], s.stride, stride, strict=True)]
    top, bottom, left, right = s.out_pad
    return s.result(stride=stride, out_pad=(top, bottom + lost[0], left, right + lost[1]))


def padded_explicitly(s, **how):
    sides = [(0, 0), *zip(s.pad[::2], s.pad[1::2], strict=True), (0, 0)]
    return s.result(np.pad(s.x, sides, **how), pad=(0,) * len(s.pad))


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


@fault(CONVOLUTIONS)
def single_bias_reaches_first_channel_only(s):
    return dot(s) + np.pad(bias(s), (0, s.node.outputs[0].shape[-1] - len(bias(s))))


@fault(CONVOLUTIONS)
def bias_repeats_after_256_channels(s):
    return dot(s) + bias(s)[np.arange(len(bias(s))) % 256]


@fault(SLIDING, "i8")
def padding_is_zero_and_not_the_zero_point(s):
    return padded_explicitly(s)


@fault(SLIDING)
def padding_repeats_the_edge(s):
    return padded_explicitly(s, mode="edge")


@fault(SLIDING)
def window_wholly_in_padding_loses_its_bias(s):
    touched = dot(s, np.ones_like(s.x), np.ones_like(s.y)) > 0
    return np.where(touched, s.right, 0)


@fault(CONVOLUTIONS)
def padding_sides_swapped(s):
    *others, left, right = s.node.attrs[pad_name(s)]
    return s.result(**{pad_name(s): (*others, right, left)})


@fault(SLIDING, bits=(3, 7))
def padding_field_is_narrow(s, bits):
    sides = zip(s.pad[::2], s.pad[1::2], strict=True)
    pad = [side for before, after in sides for side in (before % 2**bits, after + before - before % 2**bits)]
    return s.result(pad=tuple(pad))


@fault(CONVOLUTIONS)
def strides_swapped(s):
    return with_stride(s, s.stride[::-1])


@fault(CONVOLUTIONS, bits=(2, 8))
def stride_field_is_narrow(s, bits):
    return with_stride(s, tuple((step - 1) % 2**bits + 1 for step in s.stride))


@fault(SLIDING, bits=(1, 3, 8))
def dilation_field_is_narrow(s, bits):
    return s.result(dilation=tuple((step - 1) % 2**bits + 1 for step in s.dilation))


@fault(SLIDING)
def dilation_ignored_when_strided(s):
    return s.result(dilation=(1,) * len(s.dilation)) if max(s.stride) > 1 else None


@fault(CONVOLUTIONS)
def kernel_flipped(s):
    return s.result(None, np.flip(s.y, kernel_axes(s)))


@fault(CONVOLUTIONS, taps=(8, 256))
def kernel_cut_short(s, taps):
    places = np.indices(s.y.shape, sparse=True)
    return part(s, sum(places[axis] >= taps for axis in kernel_axes(s)) == 0) + bias(s)


@fault(DENSE, lanes=(4, 32))
def tail_of_channels_dropped(s, lanes):
    depth = s.x.shape[-1]
    return dot(s, x=centred(s)[0] * (np.arange(depth) < depth // lanes * lanes)) + bias(s) if depth > lanes else None


@fault(DENSE, bits=(8, 12))
def input_channel_index_wraps(s, bits):
    return s.result(s.x[..., np.arange(s.x.shape[-1]) % 2**bits]) if s.x.shape[-1] > 2**bits else None


@fault(PRODUCTS, "i8 i16")
def term_counter_stops_at_16_bits(s):
    k = term_numbers(s)
    return part(s, k < 2**16) + bias(s) if k.size > 2**16 else None


@fault(PRODUCTS, lanes=(16, 128))
def last_partial_tile_of_outputs_unwritten(s, lanes):
    width = s.node.outputs[0].shape[-1]
    return np.where(np.arange(width) < width // lanes * lanes, s.right, 0) if width > lanes else None


@fault(PRODUCTS)
def column_index_wraps_at_8_bits(s):
    width = s.node.outputs[0].shape[-2]
    return s.right[..., np.arange(width) % 256, :] if width > 256 else None


@fault(PRODUCTS)
def every_batch_reads_the_first(s):
    return s.result(np.broadcast_to(s.x[:1], s.x.shape))


@fault("MATMUL")
def second_matrix_shared_by_all_batches(s):
    return s.result(None, np.broadcast_to(s.y[:1], s.y.shape))


@fault("DEPTHWISE_CONV2D")
def multiplier_and_channel_swapped(s):
    y = dot(s)
    return y.reshape(*y.shape[:3], *s.y.shape[2:]).swapaxes(3, 4).reshape(y.shape) + bias(s)


@fault("TRANSPOSE_CONV2D")
def negative_output_padding_ignored(s):
    return s.result(out_pad=tuple(max(side, 0) for side in s.out_pad))


@fault("TRANSPOSE_CONV2D")
def gaps_between_strides_lose_their_bias(s):
    return np.where(dot(s, np.ones_like(s.x), np.ones_like(s.y)) > 0, s.right, 0)


@fault("CONV2D")
def pointwise_shortcut_ignores_stride(s):
    return s.result(stride=(1, 1)) if s.y.shape[1:3] == (1, 1) else None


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
