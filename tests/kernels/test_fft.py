"""FFT2D and RFFT2D, in shapes that take each way through the kernel."""

import numpy as np
import pytest
from support.properties import assert_right, kernels_of

import tosa_jit
from tosa_jit import Builder, DType
from tosa_jit.conformance.construct import Case


def transform(op, shape, **attrs):
    b, count = Builder(), 1 if op == "RFFT2D" else 2
    graph = b.build(b.op(op, *(b.input(name, DType.FP32, shape) for name in "xy"[:count]), **attrs))
    return graph, list(np.random.default_rng(shape).normal(size=(count, *shape)).astype(np.float32))


@pytest.mark.parametrize("shape", [(1, 1, 1), (11, 1, 32), (3, 16, 2), (5, 4, 4), (2, 8, 16), (1, 32, 64)])
@pytest.mark.parametrize("op", ["RFFT2D", "FFT2D"])
def test_each_shape_is_right_on_every_instruction_set(op, shape):
    assert assert_right(Case(*transform(op, shape))) is not None


@pytest.mark.parametrize("shape", [(2, 256, 512), (130, 2, 256), (1, 1, 1 << 15)])
def test_a_large_inverse_transform_agrees_with_numpy(shape):
    graph, (real, imaginary) = transform("FFT2D", shape, inverse=True)
    expected = np.fft.ifft2(real.astype(np.float64) + 1j * imaginary, norm="forward")
    found = tosa_jit.execute(graph, [real, imaginary]).values()
    np.testing.assert_allclose([*found], [expected.real, expected.imag], rtol=1e-7, atol=1e-9)


@pytest.mark.parametrize("value", [np.inf, np.nan])
@pytest.mark.parametrize("op", ["RFFT2D", "FFT2D"])
def test_only_an_image_that_is_not_finite_gives_nan_and_throughout(op, value):
    graph, inputs = transform(op, (3, 4, 4))
    inputs[-1][1, 0, 0] = value
    for part in tosa_jit.execute(graph, inputs).values():
        assert np.isnan(part).mean(axis=(1, 2)).tolist() == [0, 1, 0]


@pytest.mark.parametrize("op", ["RFFT2D", "FFT2D"])
def test_the_callers_arrays_are_read_and_written_where_they_are(op):
    case = Case(*transform(op, (40, 16, 16)))
    assert kernels_of(case) == ["fft", "fft"]
    assert assert_right(case) is not None


@pytest.mark.parametrize("shape", [(2, 8, 8), (3, 4, 4)])
@pytest.mark.parametrize(
    "kinds", ["input same", "input transposed", "reversed input", "constant input", "constant same"]
)
def test_the_two_parts_may_lie_anywhere(shape, kinds):
    b, (x, fixed) = Builder(), np.random.default_rng(0).normal(size=(2, *shape)).astype(np.float32)
    given = b.input("x", DType.FP32, shape)
    parts = {"input": given, "constant": b.const(fixed)}
    parts |= {"transposed": b.transpose(given, perms=(0, 2, 1)), "reversed": b.reverse(given, axis=1)}
    first, second = kinds.split()
    graph = b.build(b.fft2d(parts[first], parts.get(second, parts[first]), inverse=True))
    assert assert_right(Case(graph, [x])) is not None
