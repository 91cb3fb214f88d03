"""Faults in the addressing of the convolutions and MATMUL: padding, strides, kernels, channels and batches."""

import numpy as np

from support.faults.planting import fault
from support.faults.products import CONVOLUTIONS, DENSE, PRODUCTS, SLIDING, bias, centred, dot, part, term_numbers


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
