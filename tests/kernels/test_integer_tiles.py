"""The shortcuts of the integer tiles, at the values where they could stop being exact."""

import numpy as np
import pytest
from support.layers import Net
from support.properties import FACTOR, assert_right, steps_of

from tosa_jit import DType
from tosa_jit.conformance.construct import Seeded
from tosa_jit.graph.schedule import paired
from tosa_jit.kernels import targets

needs_avx2 = pytest.mark.skipif("avx2" not in targets.runnable(), reason="bytes are paired only on AVX2")


def operands_of(case):
    return [step.work.operand for step in steps_of(case)]


def awkward_weights(random, shape, zero):
    """Mostly small, with runs of extremes that no order of a window can pair harmlessly."""
    weights = random.normal(size=shape) * random.choice([10, 45]) + zero
    for _ in range(weights.size // 3000):
        start = random.integers(weights.size)
        weights.flat[start : start + random.integers(1, 14)] = random.choice([-128, 127])
    return np.clip(weights, -128, 127).astype(np.int8)


@needs_avx2
@pytest.mark.parametrize("seed", range(40 * (FACTOR or 1)))
def test_paired_weights_are_whole_and_cannot_saturate(seed, monkeypatch):
    monkeypatch.setattr(paired, "_MOST_GROWTH", 4)
    choices, random = Seeded("paired", seed), np.random.default_rng(seed)
    vectors, zero, length = choices.integer(1, 3), choices.pick([0, 0, -9, 21]), choices.integer(40, 90)
    weights = awkward_weights(random, (8 * vectors * choices.integer(4, 6), choices.integer(2, 3), length), zero)
    packed = paired.pack(weights, zero, vectors, targets.AVX2)
    words = packed.words.known().reshape(-1, 1 + vectors, 8, 4).astype(int)
    assert abs(words[:, 1:].reshape(-1, 2).clip(0).sum(1)).max() <= 128
    assert abs(words[:, 1:].reshape(-1, 2).clip(None, 0).sum(1)).max() <= 128

    found = np.zeros((len(weights), weights.shape[1] * (length + -length % 16)), int)
    panels = np.searchsorted(packed.ends, np.arange(len(words)), "right") - 1
    channels = panels[:, None] * 8 * vectors + np.arange(8 * vectors)
    places = packed.windows[:, None, None, None] * 16 + words[:, :1]
    np.add.at(found, (channels.reshape(-1, vectors, 8, 1), places), words[:, 1:])
    expected = np.pad(weights.astype(int) - zero, ((0, 0), (0, 0), (0, -length % 16)))
    np.testing.assert_array_equal(found.reshape(expected.shape), expected)


@needs_avx2
@pytest.mark.parametrize("seed", range(12 * (FACTOR or 1)))
def test_a_convolution_in_pairs_is_exact_on_the_largest_inputs(seed, monkeypatch):
    monkeypatch.setenv("TOSA_JIT_ISA", "avx2")
    monkeypatch.setattr(paired, "_MOST_GROWTH", 4)
    choices = Seeded("pairs", seed)
    net, inputs, channels = Net(choices, quantized=True), choices.integer(48, 130), choices.integer(40, 70)
    x, zero = net.input(1, choices.integer(4, 9), choices.integer(5, 9), inputs), choices.pick([0, 0, 17])
    net.inputs[0][0, :2], net.inputs[0][0, 2] = 127, net.random.choice([-128, 127], x.shape[2:])
    taps = choices.pick([1, 3])
    weights, bias = awkward_weights(net.random, (channels, 1, taps, inputs), zero), np.zeros(channels, np.int32)
    sums = net.b.conv2d(x, weights, bias, net.zero_point(-128), np.int8([zero]), pad=(0, 0, taps // 2, taps // 2))
    case = net.case(sums)
    assert operands_of(case) == ["u8"]
    assert assert_right(case, ["avx2"]) is not None


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_a_batch_of_very_small_images(width):
    net = Net(Seeded("small"), quantized=True)
    weights, bias = awkward_weights(net.random, (20, 2, 2, 16), 0), np.zeros(20, np.int32)
    assert assert_right(net.case(net.b.conv2d(net.input(14, 2, 1 + width, 16), weights, bias))) is not None


@pytest.mark.parametrize("dilation", [31, 32, 900])
def test_rows_far_apart_need_no_large_ring(dilation):
    net = Net(Seeded("far"), quantized=True)
    x, weights, bias = net.input(1, 1000, 9, 16), net.data(3, 3, 16, 1), np.zeros(16, np.int32)
    case = net.case(net.b.depthwise_conv2d(x, weights, bias, pad=(dilation, dilation, 1, 1), dilation=(dilation, 1)))
    assert operands_of(case) == ["f32"] or dilation < 32
    assert assert_right(case) is not None


@pytest.mark.parametrize("weight", [127, -128, 60])
def test_weights_that_all_clash_are_exact_too(weight):
    net = Net(Seeded("clash"), quantized=True)
    x, weights = net.input(1, 5, 5, 64), np.zeros((32, 1, 1, 64), np.int8)
    weights[..., :16], weights[..., 16:24], net.inputs[0][...] = weight, np.sign(weight) * 100, 127
    assert assert_right(net.case(net.b.conv2d(x, weights, np.zeros(32, np.int32), np.int8([-128])))) is not None


@pytest.mark.parametrize("depthwise", [False, True], ids=["dense", "depthwise"])
@pytest.mark.parametrize("bias", [0, 2**22, 2**23 - 2**19, 2**28, 2**29 - 2**23, 2**30])
@pytest.mark.parametrize("rounding", ["SINGLE_ROUND", "DOUBLE_ROUND"])
def test_sums_that_are_left_shifted_rescale_at_every_shift(depthwise, bias, rounding):
    net, channels = Net(Seeded("gain"), quantized=True), 31
    x, biases = net.input(1, 9, 9, channels), np.int32([bias, -bias, bias // 3] * 11)[:channels]
    weights = net.data(3, 3, channels, 1) if depthwise else net.data(channels, 3, 3, channels)
    sums = net.b.op("DEPTHWISE_CONV2D" if depthwise else "CONV2D", x, weights, biases, np.int8([-128]), np.int8([0]))
    multipliers = net.random.choice([2**31 - 1, 2**30, 1518500250], channels).astype(np.int32)
    rescaled = net.b.rescale(
        sums, multipliers, np.arange(32, 63, dtype=np.int8), np.int32([0]), np.int32([0]), dtype=DType.INT32,
        scale32=True, per_channel=True, rounding_mode=rounding,
    )  # fmt: skip
    assert assert_right(net.case(rescaled)) is not None


@pytest.mark.parametrize("seed", range(10 * (FACTOR or 1)))
@pytest.mark.parametrize("quantized", [True, False], ids=["int8", "fp32"])
def test_depthwise_rows_that_outgrow_the_ring_are_cut_into_blocks(quantized, seed):
    choices = Seeded("ring", seed)
    net, size = Net(choices, quantized), choices.integer
    x = net.input(1, size(3, 24), *choices.pick([(size(70, 150), size(17, 70)), (size(5, 20), size(300, 700))]))
    kernel, stride, dilation = (size(1, 7), size(1, 7)), choices.pick([1, 1, 2, 3]), choices.pick([1, 1, 2, 3])
    sums = net.convolve(x, 0, kernel, stride, dilation, depthwise=True)
    assert assert_right(net.case(net.activate(sums) if quantized and seed % 2 else sums)) is not None


@pytest.mark.parametrize("channels", [3, 16, 50])
def test_a_table_after_a_convolution(channels):
    net = Net(Seeded("table"), quantized=True)
    y = net.activate(net.convolve(net.input(1, 20, 21, 16), channels, (1, 1)))
    assert assert_right(net.case(net.b.table(y, net.data(256)))) is not None
