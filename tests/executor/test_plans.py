"""What the compiler removes, moves and fuses, seen from the steps that it makes."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tosa_jit
from tosa_jit import Builder, DType, cli, oracle
from tosa_jit.graph import memory
from tosa_jit.graph.tensor.views import Buffer
from tosa_jit.kernels import abi

X = np.random.default_rng(0).normal(size=(1, 6, 5, 8)).astype(np.float32)
WEIGHTS, BIAS = np.ones((4, 2, 2, 8), np.float32), np.zeros(4, np.float32)


def start(x=X):
    b = Builder()
    return b, b.input("x", DType.FP32 if x.dtype.kind == "f" else DType.INT8, x.shape)


def program_of(b, outputs, x=X):
    graph = b.build(outputs)
    model = tosa_jit.compile(graph)
    for found, expected in zip(model.run([x]).values(), oracle.run(graph, [x]).values(), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)
    return model.executor([x]).program


def kernels_of(b, outputs):
    return [note.kind for note in program_of(b, outputs).main.notes]


def test_dead_and_duplicate_work_is_removed():
    b, x = start()
    b.reduce_max(x, axis=1)
    twice = [b.reduce_sum(b.add(x, np.ones((1, 1, 1, 8), np.float32)), axis=3) for _ in range(2)]
    assert kernels_of(b, b.mul(*twice)) == ["reduce", "map"]


def test_constant_work_is_done_once():
    b, x = start()
    assert kernels_of(b, b.add(x, b.reduce_sum(b.tanh(b.const(X)), axis=2))) == ["map"]


def test_padding_joins_the_convolution_after_it():
    b, x = start()
    padded = b.pad(x, [0, 0, 1, 2, 3, 0, 0, 0], np.float32([0]))
    assert kernels_of(b, b.conv2d(padded, WEIGHTS, BIAS)) == ["gemm"]


def test_other_padding_does_not():
    b, x = start()
    padded = b.pad(x, [0, 0, 1, 0, 0, 0, 0, 0], np.float32([1]))
    assert kernels_of(b, b.conv2d(padded, WEIGHTS, BIAS)) == ["map", "map", "gemm"]


def test_producers_write_straight_into_a_concatenation():
    b, x = start()
    parts = [b.tanh(b.conv2d(x, WEIGHTS * scale, BIAS)) for scale in (0.5, 0.25)]
    assert kernels_of(b, b.concat(parts, axis=3)) == ["gemm", "gemm"]


def test_views_cost_nothing():
    b, x = start()
    there = b.transpose(b.reverse(x, axis=1), perms=(0, 3, 1, 2))
    back = b.slice(b.transpose(there, perms=(0, 2, 3, 1)), [0, 1, 1, 0], [1, 4, 4, 8])
    assert kernels_of(b, b.reshape(b.conv2d(back, WEIGHTS, BIAS), [9, 4])) == ["gemm"]


def test_transposes_around_convolutions_cancel():
    """As exporters that keep channels first write them."""
    b, x = start()

    def convolve(x, weights):
        return b.transpose(b.conv2d(x, weights, BIAS), perms=(0, 3, 1, 2))

    first, second = (b.mul(convolve(x, WEIGHTS * k), X[:, :4, :1, :1]) for k in (0.5, 0.25))
    joined = b.concat([b.tanh(b.add(first, second)), second], axis=1)
    last = convolve(b.transpose(joined, perms=(0, 2, 3, 1)), WEIGHTS)
    assert kernels_of(b, b.reduce_max(last, axis=2)) == ["gemm", "gemm", "map", "gemm", "reduce", "map"]


def test_short_rows_are_joined():
    image = np.random.default_rng(0).normal(size=(1, 40, 30, 3)).astype(np.float32)
    b, x = start(image)
    (step,) = program_of(b, b.mul(b.sub(x, image[:, :1, :1]), image[:, 1:2, :1]), image).main.steps
    assert step.args.body.lanes >= 8


def test_ranges_prove_checks_away():
    small = np.arange(-128, 128, dtype=np.int8).reshape(16, 16)
    b, x = start(small)
    square = b.mul(x, x)
    assert not program_of(b, b.reduce_sum(b.add(square, square), axis=1), small).sites
    assert program_of(b, b.intdiv(square, b.bitwise_or(square, b.bitwise_not(square))), small).sites


def test_a_long_chain_is_cut_into_steps():
    b, x = start()
    for _ in range(1000):
        x = b.add(b.abs(x), np.float32([[[[-0.5]]]]))
    assert 5 <= len(kernels_of(b, x)) <= 30


def test_a_large_step_has_chunks_for_many_cores():
    b = Builder()
    y = b.conv2d(b.input("x", DType.FP32, (1, 56, 56, 64)), np.ones((64, 1, 1, 64), np.float32), np.ones(1, np.float32))
    (step,) = tosa_jit.compile(b.build(y), threads=64).executor([]).program.main.steps
    assert step.threads == 64 <= step.chunks


@given(st.lists(st.tuples(st.integers(1, 5000), st.integers(0, 19), st.integers(0, 19)), max_size=300), st.booleans())
def test_buffers_that_are_live_together_never_overlap(uses, looped):
    steps = [abi.Step(1, 0, 1, 1, 0)] * 20
    steps[14] = abi.Step(0, 0, abi.JUMP, 5, 0) if looped else steps[14]
    lives = {Buffer(size): sorted(ends) for size, *ends in uses}
    arena = memory.plan(lives, steps)
    for moment in range(20):
        again = looped and 5 <= moment <= 14
        live = [b for b, (first, last) in lives.items() if first <= moment <= last or (again and first < 5 <= last)]
        spans = sorted((arena.offsets[buffer], arena.offsets[buffer] + buffer.size) for buffer in live)
        assert all(
            end <= following for (_, end), (following, _) in zip(spans, [*spans[1:], (arena.size, 0)], strict=False)
        )


def test_a_crowd_of_live_buffers_is_placed_apart():
    lives = {Buffer(64): [0, 1] for _ in range(1000)}
    arena = memory.plan(lives, [abi.Step(1, 0, 1, 1, 0)] * 2)
    assert sorted(arena.offsets.values()) == list(range(0, 64000, 64))


def test_profile_names_the_operators_of_each_step(tmp_path, capsys):
    b, x = start()
    tosa_jit.save(
        b.build(
            b.max_pool2d(
                b.tanh(b.conv2d(x, WEIGHTS, BIAS, name="c"), name="t"),
                kernel=(2, 2),
                stride=(1, 1),
                pad=(0,) * 4,
                name="p",
            )
        ),
        tmp_path / "m.tosa",
    )
    command = ["profile", str(tmp_path / "m.tosa"), "--seconds", "0.01"]
    assert cli.main([*command, "--json", "--trace", str(tmp_path / "trace.json")]) == 0
    first, second = json.loads(capsys.readouterr().out)["steps"]
    assert (first["kernel"], first["operators"]) == ("gemm", ["CONV2D 'c'", "TANH 't'"])
    assert (second["kernel"], second["operators"]) == ("pool", ["MAX_POOL2D 'p'"])
    assert first["gmacs"] * first["us"] * 1e3 == pytest.approx(5 * 4 * 4 * 32)
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert [(event["ts"], event["dur"]) for event in events] == [(0, first["us"]), (first["us"], second["us"])]
    assert cli.main(command) == 0
    assert "CONV2D 'c', TANH 't'" in capsys.readouterr().out


def test_a_huge_input_stays_out_of_the_frequencies_where_its_cosine_is_zero():
    x = np.float32([0, 0, 0, 3e13, 1e-4, 0, 0, 0]).reshape(1, 8, 1)
    b, given = start(x)
    real, _ = tosa_jit.execute(b.build(b.rfft2d(given, local_bound=True)), [x]).values()
    assert real[0, 2, 0] == x[0, 4, 0]
