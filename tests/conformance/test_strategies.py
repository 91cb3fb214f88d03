"""Constructed cases are valid, varied and mostly defined, and the judge of whole cases can fail them."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import find, given, settings
from support.properties import FACTOR, examples
from support.samples import draft_sample

from tosa_jit import DType, InputError, TosaError, oracle, strategies
from tosa_jit.conformance.construct import Seeded, Style, graph_case, operator_case
from tosa_jit.graph.validate import validate
from tosa_jit.spec import OPERATORS
from tosa_jit.spec.requires import REQUIRES


def expected(case):
    return oracle.run(case.graph, case.inputs, custom=case.custom)


@pytest.mark.parametrize("operator", OPERATORS.values(), ids=OPERATORS)
def test_every_row_gives_valid_and_defined_cases(operator):
    for row in (*operator.stable, *draft_sample(operator, FACTOR)):
        for seed in range(4):
            style = Style(max_elements=256, oversize=True, dynamic=20)
            case = operator_case(Seeded(operator.name, str(row), seed), operator, row, style).materialised()
            assert validate(case.graph) == []
            assert any(node.op.startswith(operator.name) for node in case.graph.nodes)
            assert strategies.differences(case, expected(case)) == []


def test_undefined_cases_break_every_kind_of_rule_on_data():
    met = Counter()
    for op in ("ADD", "REDUCE_SUM", "RESCALE", "INTDIV", "SCATTER", "TABLE", "POW", "CAST", "VARIABLE", "NEGATE"):
        for seed in range(60):
            c, operator = Seeded(op, seed), OPERATORS[op]
            try:
                expected(
                    operator_case(
                        c, operator, c.pick(operator.stable), Style(max_elements=64, undefined=100, dynamic=20)
                    )
                )
            except TosaError as error:
                met[error.rule] += 1
    assert set(met) >= set(REQUIRES) - {"table_size", "shape_domain"} | {"input_zero_point", "output_zero_point"}


def test_graphs_hold_what_fusion_looks_for():
    edges, shapes = Counter(), Counter()
    for seed in range(120):
        case = graph_case(Seeded(seed), Style(max_elements=256, dynamic=10))
        graph = case.graph
        assert validate(graph) == []
        assert strategies.differences(case, expected(case)) == []
        makers = {value: node.op for node in graph.nodes for value in node.outputs}
        uses = Counter(value for node in graph.nodes for value in node.inputs)
        edges.update((makers.get(x), node.op) for node in graph.nodes for x in node.inputs if x not in graph.outputs)
        signatures = Counter((node.op, *node.inputs) for node in case.operators)
        shapes["shared"] += any(count > 1 for count in uses.values())
        shapes["duplicate"] += any(count > 1 for count in signatures.values())
        shapes["dead"] += len(case.keeping(graph.outputs).graph.nodes) < len(graph.nodes)
        shapes["weights as inputs"] += any(n.op == "CONV2D" and n.inputs[1].data is None for n in graph.nodes)
        shapes["control flow"] += any(node.subgraphs for node in graph.nodes)
    wanted = [*pairwise(["CONV2D", "RESCALE", "CLAMP", "DEPTHWISE_CONV2D"]), *pairwise(["RESCALE", "ADD", "RESCALE"])]
    wanted += [("CONV2D", "CLAMP"), ("CONV2D", "ADD"), ("RESHAPE", "MATMUL"), ("REDUCE_MAX", "SUB"), ("PAD", "CONV2D")]
    assert [edge for edge in wanted if not edges[edge]] == []
    assert min(shapes.values()) >= 5, shapes


def test_any_wrong_output_is_a_difference():
    for seed in range(20):
        case = graph_case(Seeded(seed), Style(max_elements=64), dtypes=[DType.INT8])
        for value in (value for value in case.graph.outputs if not value.dtype.is_float):
            outputs = expected(case)
            outputs[value.name] = ~outputs[value.name] ^ (value.dtype is not DType.BOOL and np.int8(21))
            assert strategies.differences(case, outputs)
    assert "expected the outputs" in strategies.differences(case, {})[0]


def test_the_order_of_the_outputs_is_no_difference():
    case = operator_case(Seeded(0), OPERATORS["RFFT2D"], OPERATORS["RFFT2D"].rows[0], Style(max_elements=16))
    assert strategies.differences(case, dict(reversed(expected(case).items()))) == []


@examples(15)
@given(strategies.graphs(["add", "clamp", "transpose"], dtypes=["fp32"]))
def test_graphs_keep_to_the_operators_and_types_named(case):
    assert {node.op for node in case.operators} <= {"ADD", "CLAMP", "TRANSPOSE"}
    assert {value.dtype for value in case.graph.inputs} <= {DType.FP32}


def test_a_case_shrinks_to_the_smallest():
    def is_strided(case):
        return max(case.graph.nodes[-1].attrs["stride"]) > 1

    case = find(strategies.operators("CONV2D", row="i8_i8_i32_i32"), is_strided, settings=settings(derandomize=True))
    assert [array.shape for array in case.inputs[:2]] == [(1, 1, 1, 1)] * 2
    assert "CONV2D(input_0" in repr(case)


@pytest.mark.parametrize(
    "make",
    [
        lambda: strategies.operators("CONV2"),
        lambda: strategies.operators("EXP", dtypes=["i8"]),
        lambda: strategies.operators(max_elements=0),
        lambda: strategies.graphs(dtypes=[]),
        lambda: strategies.graphs(dtypes=["i7"]),
        lambda: strategies.invalid_operators("CONST"),
    ],
)
def test_bad_arguments_are_refused_at_the_call(make):
    with pytest.raises(InputError):
        make()
