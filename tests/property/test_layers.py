"""The tiles, algorithms and epilogues that real networks reach, fused and apart."""

import pytest
from hypothesis import given
from support.layers import Net, layer
from support.properties import SEEDS, assert_right, assert_same_bits, examples, kernels_of, run

from tosa_jit.conformance.construct import Seeded
from tosa_jit.kernels import targets


@pytest.mark.parametrize("quantized", [True, False], ids=["int8", "fp32"])
@pytest.mark.parametrize("kind", ["conv", "depthwise", "winograd"])
@examples(8)
@given(seed=SEEDS)
def test_a_layer_is_right_and_fusion_changes_no_bit(kind, quantized, seed):
    case = layer(Seeded(kind, seed), quantized, kind)
    outputs, fused = assert_right(case), case.keeping(case.graph.outputs[-1:])
    assert outputs is not None
    for name in targets.runnable():
        assert_same_bits(run(fused, name), outputs, f"fused on {name} and apart")
    convolution = next(node for node in case.graph.nodes if node.inputs)
    if kind == "winograd" and not quantized and max(convolution.attrs["pad"]) <= 1:
        assert kernels_of(fused) == [kind]
    if kind == "conv" or (kind == "depthwise" and case.inputs[0].shape[3] >= 8):  # fewer channels go by whole rows
        assert kernels_of(fused) == [kind]


@pytest.mark.parametrize("quantized", [True, False], ids=["int8", "fp32"])
@examples(8)
@given(seed=SEEDS)
def test_windows_over_few_channels(quantized, seed):
    choices = Seeded("few", seed)
    net, kernel = Net(choices, quantized), (choices.integer(1, 5), choices.integer(2, 5))
    x = net.input(choices.integer(1, 2), choices.integer(6, 12), choices.integer(24, 50), choices.integer(1, 7))
    sums = net.convolve(x, 0, kernel, 1, choices.pick([1, 2]), depthwise=True)
    window = {"kernel": kernel, "stride": (1, 1), "pad": (kernel[0] - 1, 0, 1, 1)}
    pools = net.b.max_pool2d(x, **window), net.b.avg_pool2d(x, net.zero_point(), net.zero_point(), **window)
    assert assert_right(net.case(sums, net.activate(sums), *pools)) is not None
