"""What the compiler removes, moves and fuses, seen from the steps that it makes."""

import numpy as np

import tosa_jit
from tosa_jit import Builder, DType, oracle
from tosa_jit.graph.plan.printer import checks

X = np.random.default_rng(0).normal(size=(1, 6, 5, 8)).astype(np.float32)
WEIGHTS, BIAS = np.ones((4, 2, 2, 8), np.float32), np.zeros(4, np.float32)


def start(x=X):
    b = Builder()
    return b, b.input("x", DType.FP32 if x.dtype.kind == "f" else DType.INT8, x.shape)


def steps_of(b, outputs, x=X):
    graph = b.build(outputs)
    model = tosa_jit.compile(graph)
    for found, expected in zip(model.run([x]).values(), oracle.run(graph, [x]).values(), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)
    return model.schedule().main


def kernels_of(b, outputs):
    return [step.kernel for step in steps_of(b, outputs)]


def test_dead_and_duplicate_work_is_removed():
    b, x = start()
    b.reduce_max(x, axis=1)
    twice = [b.reduce_sum(b.add(x, np.ones((1, 1, 1, 8), np.float32)), axis=3) for _ in range(2)]
    assert kernels_of(b, b.mul(*twice)) == ["reduce", "elementwise"]


def test_constant_work_is_done_once():
    b, x = start()
    assert kernels_of(b, b.add(x, b.reduce_sum(b.tanh(b.const(X)), axis=2))) == ["elementwise"]


def test_padding_joins_the_convolution_after_it():
    b, x = start()
    padded = b.pad(x, [0, 0, 1, 2, 3, 0, 0, 0], np.float32([0]))
    assert kernels_of(b, b.conv2d(padded, WEIGHTS, BIAS)) == ["conv"]


def test_other_padding_does_not():
    b, x = start()
    padded = b.pad(x, [0, 0, 1, 0, 0, 0, 0, 0], np.float32([1]))
    assert kernels_of(b, b.conv2d(padded, WEIGHTS, BIAS)) == ["elementwise", "elementwise", "conv"]


def test_producers_write_straight_into_a_concatenation():
    b, x = start()
    parts = [b.tanh(b.conv2d(x, WEIGHTS * scale, BIAS)) for scale in (0.5, 0.25)]
    assert kernels_of(b, b.concat(parts, axis=3)) == ["conv", "conv"]


def test_views_cost_nothing():
    b, x = start()
    there = b.transpose(b.reverse(x, axis=1), perms=(0, 3, 1, 2))
    back = b.slice(b.transpose(there, perms=(0, 2, 3, 1)), [0, 1, 1, 0], [1, 4, 4, 8])
    assert kernels_of(b, b.reshape(b.conv2d(back, WEIGHTS, BIAS), [9, 4])) == ["conv"]


def test_transposes_around_convolutions_cancel():
    """As exporters that keep channels first write them."""
    b, x = start()

    def convolve(x, weights):
        return b.transpose(b.conv2d(x, weights, BIAS), perms=(0, 3, 1, 2))

    first, second = (b.mul(convolve(x, WEIGHTS * k), X[:, :4, :1, :1]) for k in (0.5, 0.25))
    joined = b.concat([b.tanh(b.add(first, second)), second], axis=1)
    last = convolve(b.transpose(joined, perms=(0, 2, 3, 1)), WEIGHTS)
    assert kernels_of(b, b.reduce_max(last, axis=2)) == ["conv", "conv", "elementwise", "conv", "reduce", "elementwise"]


def test_short_rows_are_joined():
    image = np.random.default_rng(0).normal(size=(1, 40, 30, 3)).astype(np.float32)
    b, x = start(image)
    (step,) = steps_of(b, b.mul(b.sub(x, image[:, :1, :1]), image[:, 1:2, :1]), image)
    assert step.tile.chain.lanes >= 8


def test_ranges_prove_checks_away():
    small = np.arange(-128, 128, dtype=np.int8).reshape(16, 16)
    b, x = start(small)
    square = b.mul(x, x)
    (proved,) = steps_of(b, b.reduce_sum(b.add(square, square), axis=1), small)
    (checked,) = steps_of(b, b.intdiv(square, b.bitwise_or(square, b.bitwise_not(square))), small)
    assert not checks(proved.record)
    assert "division_by_zero" in [check.rule for check in checks(checked.record)]


def test_a_long_chain_is_cut_into_steps():
    b, x = start()
    for _ in range(1000):
        x = b.add(b.abs(x), np.float32([[[[-0.5]]]]))
    assert 5 <= len(kernels_of(b, x)) <= 30


def test_a_large_step_has_chunks_for_many_cores():
    b = Builder()
    y = b.conv2d(b.input("x", DType.FP32, (1, 56, 56, 64)), np.ones((64, 1, 1, 64), np.float32), np.ones(1, np.float32))
    schedule = tosa_jit.compile(b.build(y), threads=64).schedule()
    (step,) = schedule.main
    assert step.threads(schedule.machine) == 64 <= step.chunks


def test_a_huge_input_stays_out_of_the_frequencies_where_its_cosine_is_zero():
    x = np.float32([0, 0, 0, 3e13, 1e-4, 0, 0, 0]).reshape(1, 8, 1)
    b, given = start(x)
    real, _ = tosa_jit.execute(b.build(b.rfft2d(given, local_bound=True)), [x]).values()
    assert real[0, 2, 0] == x[0, 4, 0]
