"""The bounds that are carried through operators hold for every right implementation, and stay useful."""

from dataclasses import replace

import numpy as np
import pytest

import tosa_jit
from tosa_jit import Builder, DType, oracle
from tosa_jit.blocks import join_ports, ports
from tosa_jit.conformance import accuracy
from tosa_jit.conformance.construct import Seeded, Style, graph_case, operator_case
from tosa_jit.conformance.divergence import judge
from tosa_jit.conformance.error_bounds import Estimate, Estimator, distance
from tosa_jit.conformance.error_bounds.estimate import Error
from tosa_jit.errors import RuleError
from tosa_jit.spec import OPERATORS
from tosa_jit.spec.number_formats import narrow, widen

FAMILIES_WITHOUT_DATA = ("constant", "custom", "shape", "variable")
COMPUTING = [name for name, operator in OPERATORS.items() if operator.family not in FAMILIES_WITHOUT_DATA]
F32 = np.float32


def disturbed(array, dtype, rng):
    """The array with some of its elements moved a little."""
    if dtype is DType.BOOL:
        return np.asarray(array ^ (rng.random(array.shape) < 0.1))
    if dtype.is_int:
        steps = rng.integers(-2, 3, array.shape) * (rng.random(array.shape) < 0.3)
        least, greatest = dtype.limits
        return narrow(np.asarray(np.clip(widen(array), least + 2, greatest - 2) + steps), dtype)
    return narrow(np.asarray(widen(array) * rng.uniform(0.85, 1.15, array.shape)), dtype)


@pytest.mark.parametrize("name", COMPUTING)
def test_a_result_on_disturbed_operands_is_within_the_bound(name):
    operator, rng, checked = OPERATORS[name], np.random.default_rng(0), 0
    for seed in range(3):
        for row in Seeded(seed).shuffled(operator.rows)[:8]:
            style = Style(max_elements=96, draft=True)
            case = operator_case(Seeded(seed, name), operator, row, style).materialised()
            graph, node = case.graph, next(node for node in case.graph.nodes if node.op == name)
            arrays = oracle.trace(graph, case.inputs)
            moved = {x: disturbed(arrays[x], x.dtype, rng) if x in graph.inputs else arrays[x] for x in node.inputs}
            errors = {x: Error.up_to(distance(widen(moved[x]), widen(arrays[x]))) for x in node.inputs}
            operands = [Estimate.of(arrays[x], errors[x], x.dtype) for x in node.inputs]
            try:
                results = oracle.evaluate(node, [moved[x] for x in node.inputs])
            except RuleError:
                continue
            estimates = Estimator(graph).evaluate(node, operands)
            if name == "CAST_TO_BLOCK_SCALED":  # the bound is on the values under our scales
                results = [widen(results[0]) * (widen(results[1]) / estimates[1].wide).repeat(32, -1)]
            for result, estimate in zip(results, estimates, strict=False):
                assert (distance(widen(result), estimate.wide) <= estimate.error_or_zero.bound).all(), (row, case)
            checked += 1
    assert checked


def last_outputs_only(case):
    """The case without the outputs that other operators read, so that rounding errors pass through them unseen."""
    read = {value for node in case.graph.nodes for value in node.inputs}
    outputs = [value for value in case.graph.outputs if value not in read]
    return replace(case.graph, outputs=outputs or case.graph.outputs)


def flushing(graph, inputs):
    arrays = dict(zip(graph.inputs, inputs, strict=True))
    for node in graph.nodes:
        operands = [accuracy.flush_subnormals(arrays[x]) if node.op != "RESHAPE" else arrays[x] for x in node.inputs]
        arrays.update(zip(node.outputs, oracle.evaluate(node, operands), strict=True))
    return arrays


def fusing(graph, inputs):
    """Holds every float in fp64 until the end."""
    return {x: narrow(array, x.dtype) for x, array in oracle.trace(graph, inputs, precise=True).items()}


def compiled(graph, inputs):
    outputs = tosa_jit.execute(graph, inputs, threads=1)
    return dict(
        zip(graph.outputs, join_ports([outputs[x.name] for x in ports(graph.outputs)], graph.outputs), strict=True)
    )


CASES = {oracle.trace: 150, flushing: 150, fusing: 150, compiled: 15}


@pytest.mark.parametrize("backend", CASES, ids=lambda backend: backend.__name__)
def test_right_backends_pass_on_the_outputs_of_random_graphs(backend):
    judged = 0
    for seed in range(CASES[backend]):
        dtypes = [DType.FP32, DType.FP16, DType.BF16]
        case = graph_case(Seeded(seed), Style(max_elements=256, draft=seed % 3 == 0), 5, None, dtypes)
        graph = last_outputs_only(case)
        try:
            oracle.run(graph, case.inputs)
            arrays = backend(graph, case.inputs)
        except RuleError:
            continue
        for verdict in judge(graph, case.inputs, {x: arrays[x] for x in graph.outputs}.get):
            assert not verdict.failure, (seed, verdict.value.name, verdict.failure, case)
            judged += verdict.is_right
    assert judged > CASES[backend] * 0.8


def verdict_on(graph, inputs, output):
    (verdict,) = judge(graph, inputs, {graph.outputs[0]: output}.get)
    return verdict


def test_a_cast_to_integers_may_differ_only_near_a_tie():
    b = Builder()
    x = b.input("x", DType.FP32, (4,))
    graph = b.build(b.cast(b.exp(x), dtype=DType.INT8))
    inputs = [np.log([2.5, 2.4, 7, 9]).astype(F32)]
    assert verdict_on(graph, inputs, np.int8([2, 2, 7, 9])).is_right
    assert verdict_on(graph, inputs, np.int8([3, 2, 7, 9])).is_right
    assert verdict_on(graph, inputs, np.int8([5, 2, 7, 9])).failure.position == (0,)
    assert verdict_on(graph, inputs, np.int8([2, 3, 7, 9])).failure.position == (1,)


def test_argmax_may_choose_only_among_near_ties():
    b = Builder()
    graph = b.build(b.argmax(b.tanh(b.input("x", DType.FP32, (2, 3))), axis=1))
    inputs = [F32([[0.5, 0.50000006, 0.1], [0.5, 0.51, 0.1]])]
    assert not verdict_on(graph, inputs, np.int32([0, 1])).failure
    assert verdict_on(graph, inputs, np.int32([1, 0])).failure.position == (1,)


def test_values_of_blocks_are_judged_under_the_scales_that_came_with_them():
    b = Builder()
    x = b.exp(b.input("x", DType.FP32, (1, 32)))
    graph = b.build(b.op("CAST_TO_BLOCK_SCALED", x, block_size="BLOCK_SIZE_32", dtype=DType.FP8E4M3))
    inputs = [np.linspace(0, 1, 32, dtype=F32)[None]]
    values, scales = map(widen, oracle.run(graph, inputs).values())

    def are_right(values, scales):
        dumps = {x: narrow(array, x.dtype) for x, array in zip(graph.outputs, (values, scales), strict=True)}
        return [verdict.is_right for verdict in judge(graph, inputs, dumps.get)]

    assert are_right(values, scales) == are_right(values / 2, scales * 2) == [True, True]
    assert are_right(values / 2, scales) == [False, True]
    assert are_right(values / 8, scales * 8) == [True, False]


def test_a_bound_is_carried_round_a_loop():
    b = Builder()
    cond, body = Builder("cond", parent=b), Builder("body", parent=b)
    turn, _ = cond.input("turn", DType.INT32, ()), cond.input("x", DType.FP32, (8,))
    going = cond.build(cond.greater(np.int32(20), turn))
    turn, x = body.input("turn", DType.INT32, ()), body.input("x", DType.FP32, (8,))
    step = body.build([body.add(turn, np.int32(1)), body.add(body.tanh(x), x)])
    inputs = [b.input("turn", DType.INT32, ()), b.input("x", DType.FP32, (8,))]
    graph = b.build(b.while_loop(inputs, cond_graph=going, body_graph=step)[1])
    data = [np.array(0, np.int32), np.linspace(0.1, 2, 8, dtype=F32)]
    (right,) = oracle.run(graph, data).values()
    assert verdict_on(graph, data, right * F32(1 + 1e-6)).is_right
    assert verdict_on(graph, data, right * F32(1.001)).failure


def test_rounding_errors_that_all_lean_one_way_are_permitted():
    """Summed in order, equal terms are all rounded alike, and a second layer of equal weights cancels nothing."""
    b, depth = Builder(), 20_000
    first, second = np.full((1, depth, 64), 0.1, F32), np.full((1, 64, 1), 1, F32)
    graph = b.build(b.matmul(b.matmul(b.input("x", DType.FP32, (1, 1, depth)), first), second))
    in_order = np.cumsum(first, 1, F32)[:, -1:]
    assert abs(in_order[0, 0, 0] / 2000 - 1) > 1e-4
    assert verdict_on(graph, [np.ones((1, 1, depth), F32)], in_order @ second).is_right
