"""Every rewrite of a float sum, on weights and data that are chosen to break the dot-product bound."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.adversaries import adversarial
from support.properties import SEEDS, assert_right, assert_same_bits, examples, kernels_of, run

from tosa_jit import Builder, DType, oracle
from tosa_jit.conformance.construct import Case
from tosa_jit.oracle.bounds import dot_product_bounds

sizes = st.integers(6, 18)


def single(op, x, *constants, **attrs):
    b = Builder()
    return Case(b.build(b.op(op, b.input("x", DType.FP32, x.shape), *constants, name="y", **attrs)), [x])


def assert_within_bound(case, terms):
    """Each output meets the specification's absolute bound for a sum of so many terms and a bias."""
    node = case.graph.nodes[-1]
    operands = [case.inputs[case.graph.inputs.index(x)] if x.data is None else x.data for x in node.inputs]
    (bound,), exact = dot_product_bounds(node, operands), oracle.run(case.graph, case.inputs, precise=True)["y"]
    allowed = 2 * (terms + 1) * np.maximum(bound * 2.0**-24, 2.0**-126)
    assert (abs(run(case)["y"] - exact) <= allowed)[abs(exact) < 3e38].all()


@st.composite
def three_by_threes(draw, weights=adversarial, depths=(16, 24, 64)):
    channels, pad = draw(st.sampled_from(depths)), draw(st.sampled_from([(1, 1, 1, 1), (0,) * 4, (0, 1, 1, 0)]))
    x = draw(adversarial((1, draw(sizes) + 8, draw(sizes) + 8, channels)))
    return single("CONV2D", x, draw(weights((32, 3, 3, channels))), pad=pad)


def bell_shaped(shape):
    return st.integers(0, 2**32).map(lambda seed: np.random.default_rng(seed).normal(size=shape).astype(np.float32))


@examples(60)
@given(three_by_threes())
def test_a_three_by_three_convolution_meets_the_bound_for_any_weights(case):
    assert_within_bound(case, 9 * case.inputs[0].shape[3])


@examples(30)
@given(three_by_threes(bell_shaped, (40, 64)))
def test_winograd_meets_the_bound_for_any_data(case):
    assert "winograd" in kernels_of(case)
    assert_within_bound(case, 9 * case.inputs[0].shape[3])


@examples(30)
@given(
    three_by_threes(bell_shaped, (40, 64)),
    st.integers(2, 11),
    st.integers(2, 11),
    st.sampled_from([-1e9, 3e38, np.inf, np.nan]),
)
def test_an_outlier_moves_no_output_whose_window_lacks_it(case, y, x, outlier):
    assert "winograd" in kernels_of(case)
    before, (top, _, left, _) = run(case), case.graph.nodes[-1].attrs["pad"]
    case.inputs[0][0, y, x, 3] = outlier
    after, window = run(case), np.s_[0, y + top - 2 : y + top + 1, x + left - 2 : x + left + 1]
    with np.errstate(all="ignore"):
        expected = oracle.run(case.graph, case.inputs)["y"][window]
    if np.isfinite(outlier):
        assert_within_bound(case, 9 * case.inputs[0].shape[3])
    else:
        np.testing.assert_array_equal(after["y"][window], expected)
    assert np.isfinite(after["y"][window][abs(expected) < 1e38]).all()
    after["y"][window] = before["y"][window]
    assert_same_bits(after, before, "outside the outlier's windows")


@pytest.mark.parametrize("channels", [8, 32])
@examples(5)
@given(data=st.data())
def test_weights_in_one_corner_tap_and_pruned_ones(channels, data):
    random = np.random.default_rng(data.draw(st.integers(0, 2**32)))
    x, shift = random.uniform(-1, 1, (1, 32, 32, channels)).astype(np.float32), np.zeros((channels, 3, 3, channels))
    shift[:, 2, 2] = 0.7 * np.eye(channels)
    for weights in (shift, random.normal(size=shift.shape) * (random.random(shift.shape) < 0.05)):
        for pad in (0, 1):
            assert_within_bound(single("CONV2D", x, weights.astype(np.float32), pad=(pad,) * 4), 9 * channels)


@examples(20)
@given(data=st.data(), shape=st.sampled_from([(3, 12_000), (70, 37), (2304, 17)]), axis=st.integers(0, 1))
def test_sums_in_lanes_and_in_parts(data, shape, axis):
    assert_within_bound(single("REDUCE_SUM", data.draw(adversarial(shape)), axis=axis), shape[axis])


@examples(20)
@given(data=st.data(), rows=st.sampled_from([1, 7]), columns=st.sampled_from([1, 40]), depth=st.integers(1, 300))
def test_products_of_matrices_and_vectors(data, rows, columns, depth):
    a, b = data.draw(adversarial((1, rows, depth))), data.draw(adversarial((1, depth, columns)))
    assert_within_bound(single("MATMUL", a, b), depth)


@examples(20)
@given(data=st.data(), channels=st.sampled_from([2, 20]))
def test_windows_of_one_channel(data, channels):
    x, weights = data.draw(adversarial((1, 9, 24, channels))), data.draw(adversarial((3, 3, channels, 1)))
    assert_within_bound(single("DEPTHWISE_CONV2D", x, weights, pad=(1, 1, 1, 1)), 9)
    assert_within_bound(single("AVG_POOL2D", x, kernel=(3, 3), stride=(1, 1), pad=(1, 1, 1, 1)), 9)


@examples(20)
@given(data=st.data(), stride=st.integers(1, 3))
def test_the_phases_of_a_transposed_convolution(data, stride):
    x, weights = data.draw(adversarial((1, 12, 12, 16))), data.draw(adversarial((16, 3 * stride, 3 * stride, 16)))
    assert_within_bound(single("TRANSPOSE_CONV2D", x, weights, stride=(stride,) * 2), weights[0].size)


@examples(6)
@given(seed=SEEDS)
def test_the_guard_of_a_softmax_reads_the_maximum(seed):
    """PyTorch gives zeros for a row in which every score is -inf."""
    b, random = Builder(), np.random.default_rng(seed)
    scores = random.choice(np.float32([-np.inf, -np.inf, -np.inf, np.nan, np.inf, -3e38, 0]), (90, 1 + seed % 5))
    x = b.input("x", DType.FP32, scores.shape)
    greatest = b.reduce_max(x, axis=1)
    case = Case(b.build([greatest, b.reduce_any(b.logical_not(b.equal(x, np.float32([[-np.inf]]))), axis=1)]), [scores])
    assert kernels_of(case).count("reduce") <= 1
    assert assert_right(case) is not None
