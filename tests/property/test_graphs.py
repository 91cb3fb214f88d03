"""Whole graphs against the oracle: rewrites, fusion and the memory plan."""

import contextlib

import numpy as np
import pytest
from hypothesis import given
from support.properties import SEEDS, assert_right, assert_same_bits, examples, run

import tosa_jit
from tosa_jit import strategies
from tosa_jit.conformance.construct import Seeded, Style, graph_case
from tosa_jit.dtypes import BLOCK_SCALED, DType
from tosa_jit.ir import DYNAMIC
from tosa_jit.kernels import targets

NETWORK_OPS = {"CONV2D", "DEPTHWISE_CONV2D", "TRANSPOSE_CONV2D", "MATMUL", "MAX_POOL2D", "AVG_POOL2D"}
NETWORK_OPS |= {"RESCALE", "CLAMP", "ADD", "TABLE", "PAD", "RESHAPE", "TRANSPOSE", "SLICE", "CONCAT"}


def assert_graph_right(case, isas=None):
    outputs = assert_right(case, isas)
    if outputs is None:
        return
    # Outputs keep operators apart. With only the last ones left, all that can fuse does, and no bit may change.
    used = {value for node in case.graph.nodes for value in node.inputs}
    last = [value for value in case.graph.outputs if value not in used]
    if last and len(last) < len(case.graph.outputs):
        assert_same_bits(run(case.keeping(last), isas and isas[0]), outputs, "with and without intermediate outputs")


@examples(40)
@given(strategies.graphs(dynamic=True, undefined=True))
def test_any_graph(case):
    assert_graph_right(case)


@examples(60)
@given(seed=SEEDS)
def test_seeded_graph(seed):
    """The instruction sets take turns, so that the time goes into more graphs."""
    case = graph_case(Seeded("graph", seed), Style(max_elements=1024, dynamic=10, undefined=10))
    assert_graph_right(case, [targets.runnable()[seed % len(targets.runnable())]])


@examples(16)
@given(seed=SEEDS)
def test_seeded_graph_of_the_draft(seed):
    dtypes = [DType.INT64, DType.FP32, DType.BF16, DType.INT8, *list(BLOCK_SCALED.values())[seed % 6 :][:1]]
    case = graph_case(
        Seeded("draft", seed), Style(max_elements=1024, dynamic=10, undefined=10, draft=True), dtypes=dtypes
    )
    assert_graph_right(case, [targets.runnable()[seed % len(targets.runnable())]])


@pytest.mark.parametrize("dtype", [DType.INT8, DType.FP32], ids=str)
@examples(16)
@given(seed=SEEDS)
def test_network_layers(seed, dtype):
    style = Style(max_elements=40000 if seed % 4 == 0 else 3000, dynamic=5)
    assert_graph_right(graph_case(Seeded("network", seed), style, 4, NETWORK_OPS, [dtype]))


@examples(12)
@given(seed=SEEDS)
def test_a_second_run_owes_nothing_to_the_first(seed):
    case = graph_case(Seeded("graph", seed), Style(max_elements=1024, dynamic=10))
    model = tosa_jit.compile(case.graph)
    first = model.run(case.inputs)
    kept = {name: array.copy() for name, array in first.items()}
    with contextlib.suppress(tosa_jit.UnpredictableError):  # other data may break a REQUIRE
        model.run([np.flip(case.inputs[0]), *case.inputs[1:]] if case.inputs else [])
    assert_same_bits(first, kept, "after another run")
    assert_same_bits(model.run(case.inputs), kept, "in the third run and the first")


@examples(12)
@given(seed=SEEDS)
def test_inferred_shapes_give_the_results_of_declared_ones(seed):
    case = graph_case(Seeded("graph", seed), Style(max_elements=1024, dynamic=10))
    expected = run(case)
    for value in case.graph.inputs:
        value.shape = (DYNAMIC,) * value.rank
    for value in (value for node in case.graph.walk() for value in node.outputs if value.data is None):
        value.shape, value.unranked = (), True
    assert_same_bits(run(case), expected, "with inferred shapes and declared ones")
