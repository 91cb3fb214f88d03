"""The tiles, algorithms and epilogues that real networks reach, fused and apart."""

import numpy as np
import pytest
from support.layers import Net, layer
from support.properties import FACTOR, assert_right, assert_same_bits, kernels_of, run

from tosa_jit import oracle
from tosa_jit.conformance.construct import Seeded
from tosa_jit.kernels import isa


@pytest.mark.parametrize("seed", range(8 * (FACTOR or 1)))
@pytest.mark.parametrize("quantized", [True, False], ids=["int8", "fp32"])
@pytest.mark.parametrize("kind", ["gemm", "depthwise", "winograd"])
def test_a_layer_is_right_and_fusion_changes_no_bit(kind, quantized, seed):
    case = layer(Seeded(kind, seed), quantized, kind)
    outputs, fused = assert_right(case), case.keeping(case.graph.outputs[-1:])
    assert outputs is not None
    for name in isa.runnable():
        assert_same_bits(run(fused, name), outputs, f"fused on {name} and apart")
    convolution = next(node for node in case.graph.nodes if node.inputs)
    if kind == "winograd" and not quantized and max(convolution.attrs["pad"]) <= 1:
        assert kernels_of(fused) == [kind]
    if kind == "gemm" or (kind == "depthwise" and case.inputs[0].shape[3] >= 8):  # fewer channels go by whole rows
        assert kernels_of(fused) == [kind]


def three_by_three(quantized, channels=32):
    net = Net(Seeded("three"), quantized)
    weights, bias = net.data(channels, 3, 3, channels), np.zeros(channels, np.int32 if quantized else np.float32)
    return net, net.input(1, 16, 16, channels), weights, bias


@pytest.mark.parametrize("special", [np.nan, np.inf])
def test_winograd_keeps_a_special_value_to_its_own_window(special):
    net, x, weights, bias = three_by_three(quantized=False)
    case = net.case(net.b.conv2d(x, weights / 64, bias, pad=(1, 1, 1, 1)))
    assert "winograd" in kernels_of(case)
    case.inputs[0][0, 5, 6, 7] = special
    (found,), (expected,) = run(case).values(), oracle.run(case.graph, case.inputs).values()
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("pad", [1, 2, 3])
@pytest.mark.parametrize("taps", [np.s_[:, :], np.s_[0, :], np.s_[2, 2]], ids=["all", "row", "corner"])
def test_an_output_whose_weights_meet_only_padding_is_exactly_zero(taps, pad):
    net, x, weights, bias = three_by_three(quantized=False)
    kept = np.zeros((3, 3, 1), np.float32)
    kept[taps] = 1
    weights[5] *= kept
    case = net.case(net.b.conv2d(x, weights, bias, pad=(pad,) * 4))
    assert assert_right(case) is not None
    assert kernels_of(case) == ["winograd" if pad == 1 and kept.all() else "gemm"]


def test_local_bound_rules_winograd_out():
    net, x, weights, bias = three_by_three(quantized=False)
    assert kernels_of(net.case(net.b.conv2d(x, weights, bias, pad=(1, 1, 1, 1), local_bound=True))) == ["gemm"]


@pytest.mark.parametrize("weight_zp", [0, 127])
@pytest.mark.parametrize("channels", [32, 112, 128, 512])
def test_winograd_is_exact_at_the_extremes_of_int8(channels, weight_zp, monkeypatch):
    """The first output channel reaches the largest sum, which at 114 channels outgrows the larger tile."""
    net, x, weights, bias = three_by_three(quantized=True, channels=channels)
    weights[0], weights[1], net.inputs[0][0, :8] = -128, 127, 127
    net.inputs[0][0, 8:] = np.where(np.indices((8, 16, channels)).sum(0) % 2, 127, -128)
    case = net.case(net.b.conv2d(x, weights, bias, np.int8([-128]), np.int8([weight_zp]), pad=(1, 1, 1, 1)))
    assert assert_right(case) is not None
    monkeypatch.setenv("TOSA_JIT_ISA", "portable")  # which has no faster product of bytes
    assert kernels_of(case) == ["winograd"]


@pytest.mark.parametrize("seed", range(8 * (FACTOR or 1)))
@pytest.mark.parametrize("quantized", [True, False], ids=["int8", "fp32"])
def test_windows_over_few_channels(quantized, seed):
    choices = Seeded("few", seed)
    net, kernel = Net(choices, quantized), (choices.integer(1, 5), choices.integer(2, 5))
    x = net.input(choices.integer(1, 2), choices.integer(6, 12), choices.integer(24, 50), choices.integer(1, 7))
    sums = net.convolve(x, 0, kernel, 1, choices.pick([1, 2]), depthwise=True)
    window = {"kernel": kernel, "stride": (1, 1), "pad": (kernel[0] - 1, 0, 1, 1)}
    pools = net.b.max_pool2d(x, **window), net.b.avg_pool2d(x, net.zero_point(), net.zero_point(), **window)
    assert assert_right(net.case(sums, net.activate(sums), *pools)) is not None


@pytest.mark.parametrize(("rows", "columns"), [(1, 37), (37, 1), (1, 1)])
@pytest.mark.parametrize("transposed", [True, False])
def test_a_product_with_a_vector_reads_the_matrix_in_place(rows, columns, transposed):
    net = Net(Seeded("vector"), quantized=False)
    a, b = net.input(3, rows, 70), net.input(*((3, columns, 70) if transposed else (3, 70, columns)))
    case = net.case(net.b.matmul(a, net.b.transpose(b, perms=(0, 2, 1)) if transposed else b))
    assert assert_right(case) is not None
    assert kernels_of(case) == ["reduce"]


def test_pixels_too_deep_for_the_cache_still_fill_a_tile():
    net = Net(Seeded("deep"), quantized=False)
    sums = net.b.conv2d(net.input(1, 9, 5, 6400), net.data(48, 2, 1, 6400), net.data(48))
    assert assert_right(net.case(sums)) is not None
