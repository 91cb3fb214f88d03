"""No kernel reads or writes outside its tensors, its tables or its scratch memory."""

import numpy as np
import pytest
from support.guards import guarded_copy, run_guarded
from support.layers import layer
from support.properties import FACTOR, assert_same_bits, run

import tosa_jit
from tosa_jit import Builder, DType
from tosa_jit.blocks import split_named
from tosa_jit.conformance.construct import Case, Seeded, Style, graph_case, operator_case
from tosa_jit.conformance.construct.steps import FAMILIES
from tosa_jit.kernels import targets
from tosa_jit.spec import OPERATORS


def assert_stays_inside(case, seed, monkeypatch):
    name = targets.runnable()[seed % len(targets.runnable())]
    monkeypatch.setenv("TOSA_JIT_ISA", name)
    try:
        expected = run(case, name)
    except tosa_jit.errors.RuleError:
        expected = None
    for at_end, threads in ((True, 1), (False, 1), (True, 8)):
        found = run_guarded(case.graph, case.inputs, at_end, threads)
        assert (found is None) == (expected is None)
        assert_same_bits(split_named(found or {}), expected, "between guards and in the arena")


def is_plain(case):
    shapes = any(value.dtype is DType.SHAPE for value in case.graph.inputs)
    return not (shapes or case.graph.variables or any(node.op == "CUSTOM" for node in case.graph.walk()))


@pytest.mark.parametrize("seed", range(3 * (FACTOR or 1)))
@pytest.mark.parametrize("op", [name for name, op in OPERATORS.items() if op.family in FAMILIES and name != "CUSTOM"])
def test_an_operator_stays_inside(op, seed, monkeypatch):
    style = Style(max_elements=6000, dynamic=30, undefined=10, oversize=True)
    draws = (Seeded(op, seed, turn) for turn in range(50))
    cases = (operator_case(c, OPERATORS[op], c.pick(OPERATORS[op].rows), style).materialised() for c in draws)
    assert_stays_inside(next(filter(is_plain, cases)), seed, monkeypatch)


@pytest.mark.parametrize("seed", range(24 * (FACTOR or 1)))
def test_a_graph_stays_inside(seed, monkeypatch):
    style = Style(max_elements=1024, dynamic=10, undefined=10)
    cases = (graph_case(Seeded("graph", seed + 1000 * turn), style).materialised() for turn in range(50))
    assert_stays_inside(next(filter(is_plain, cases)), seed, monkeypatch)


@pytest.mark.parametrize("seed", range(8 * (FACTOR or 1)))
@pytest.mark.parametrize("quantized", [True, False], ids=["int8", "fp32"])
@pytest.mark.parametrize("kind", ["conv", "depthwise", "winograd"])
def test_a_layer_stays_inside(kind, quantized, seed, monkeypatch):
    case = layer(Seeded(kind, seed), quantized, kind)
    assert_stays_inside(case.keeping(case.graph.outputs[-1:]), seed, monkeypatch)


@pytest.mark.parametrize("index", [-(2**31), -1, 5, 2**31 - 1])
def test_a_wild_index_reaches_no_memory(index):
    b = Builder()
    values, indices = b.input("v", DType.INT32, (1, 5, 9)), b.input("i", DType.INT32, (1, 2))
    for result in (b.gather(values, indices), b.scatter(values, indices, np.ones((1, 2, 9), np.int32))):
        inputs = [np.ones((1, 5, 9), np.int32), np.int32([[0, index]])]
        assert run_guarded(b.build(result), inputs, index > 0, 1) is None


@pytest.mark.parametrize("at_end", [True, False])
def test_a_callers_array_is_read_in_place_and_no_further(at_end):
    b, x = Builder(), np.random.default_rng(0).integers(-128, 128, (1, 67, 61, 7)).astype(np.int8)
    image, bias = b.input("x", DType.INT8, x.shape), np.zeros(7, np.int32)
    outputs = [b.bitwise_not(image), b.transpose(image, perms=(0, 3, 1, 2)), b.conv2d(image, x[0, :7, None, :1], bias)]
    outputs.append(b.max_pool2d(image, kernel=(3, 3), stride=(1, 1), pad=(1, 1, 1, 1)))
    graph = b.build(outputs)
    assert_same_bits(run(Case(graph, [guarded_copy(x, at_end)])), run(Case(graph, [x])), "beside a guard page")
