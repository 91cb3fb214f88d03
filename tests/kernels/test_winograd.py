"""Winograd's method at the edges of what it may do."""

import numpy as np
import pytest
from support.layers import Net
from support.properties import assert_right, kernels_of, run

from tosa_jit import oracle
from tosa_jit.conformance.construct import Seeded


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
    assert kernels_of(case) == ["winograd" if pad == 1 and kept.all() else "conv"]


def test_local_bound_rules_winograd_out():
    net, x, weights, bias = three_by_three(quantized=False)
    assert kernels_of(net.case(net.b.conv2d(x, weights, bias, pad=(1, 1, 1, 1), local_bound=True))) == ["conv"]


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
