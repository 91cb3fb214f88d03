"""Real converter output, judged by the rule of the zoo's README."""

import numpy as np
import pytest
from support.properties import assert_same_bits
from support.shared import ZOO, needs_shared

import tosa_jit
from tosa_jit import oracle
from tosa_jit.graph.schedule.assemble import arena_layout, list_steps
from tosa_jit.kernels import targets

pytestmark = needs_shared
zoo = pytest.mark.parametrize("folder", ZOO, ids=lambda folder: folder.name)


def inputs_of(folder):
    return [np.load(file) for file in sorted(folder.glob("input_*.npy"))]


def test_the_zoo_is_whole():
    assert len(ZOO) >= 14


@zoo
def test_right_outputs_with_the_same_bits_on_any_threads_and_instruction_set(folder, monkeypatch):
    graph, inputs = tosa_jit.load(folder / "model.tosa"), inputs_of(folder)
    outputs = tosa_jit.execute(graph, inputs, threads=1)
    for index, found in enumerate(outputs.values()):
        if found.dtype.kind == "f":
            precise = np.load(folder / f"precise_{index}.npy")
            assert np.abs(found - precise).max() <= 1e-4 * np.abs(precise).max()
        else:
            np.testing.assert_array_equal(found, np.load(folder / f"expected_{index}.npy"))
    assert_same_bits(tosa_jit.execute(graph, inputs, threads=2), outputs, "on two threads")
    for name in targets.runnable()[1:]:
        monkeypatch.setenv("TOSA_JIT_ISA", name)
        assert_same_bits(tosa_jit.execute(graph, inputs, threads=64), outputs, f"on {name}, split for 64 threads")


@pytest.mark.parametrize("folder", [f for f in ZOO if "fp32" not in f.name], ids=lambda folder: folder.name)
def test_fresh_inputs_give_the_oracles_intermediate_tensors(folder):
    """Some outputs hold few distinct values, so every tenth int8 tensor becomes an output too."""
    graph, random = tosa_jit.load(folder / "model.tosa"), np.random.default_rng(1)
    inputs = [random.permutation(x.ravel()).reshape(x.shape) for x in inputs_of(folder)]
    floats = [index for index, node in enumerate(graph.nodes) if node.op == "CAST" and node.outputs[0].dtype.is_float]
    exact = graph.nodes[: min(floats, default=len(graph.nodes))]
    tensors = [node.outputs[0] for node in exact if node.op == "RESCALE" and node.outputs[0].dtype.bits <= 16]
    graph.outputs = tensors[::-10]
    assert_same_bits(tosa_jit.execute(graph, inputs), oracle.run(graph, inputs), "and in the oracle")


@zoo
def test_the_arena_is_close_to_the_tensors_that_are_live_at_once(folder):
    schedule = tosa_jit.compile(folder / "model.tosa").schedule()
    arena = arena_layout(schedule, list_steps(schedule.main, schedule.machine, {}))
    assert arena.peak_live <= arena.size <= 1.5 * arena.peak_live
