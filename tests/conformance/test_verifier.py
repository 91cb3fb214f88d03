"""The verifier against Arm's, and on results whose verdict follows from the specification by hand."""

import json

import numpy as np
import pytest
from support.verdicts import arm_accepts, edge, needs_arm, write_test

from tosa_jit import Builder, DType, FormatError, oracle
from tosa_jit.cli import main
from tosa_jit.conformance.accuracy import check, compliance, graph_references
from tosa_jit.conformance.construct import Seeded, Style, operator_case
from tosa_jit.conformance.verifier import Reference, verify
from tosa_jit.datagen import dot_product_inputs
from tosa_jit.spec import OPERATORS
from tosa_jit.spec.features import V1_0


def single(op, *arrays, **attrs):
    """A graph of one operator on fp32 inputs, its node and the node's operands."""
    b, arrays = Builder(), [np.asarray(array, np.float32) for array in arrays]
    graph = b.build(b.op(op, *(b.input(f"x{i}", DType.FP32, x.shape) for i, x in enumerate(arrays)), name="y", **attrs))
    node = graph.nodes[-1]
    return graph, node, arrays + [value.data for value in node.inputs[len(arrays) :]]


@needs_arm
@pytest.mark.parametrize(
    "operator", [op for op in OPERATORS.values() if op.family != "custom" and op.stable], ids=lambda op: op.name
)
def test_verdicts_equal_arms_just_inside_and_outside_the_bounds(operator, tmp_path):
    choices, verdicts = Seeded("verifier", operator.name), []
    for row in choices.shuffled([row for row in operator.rows if row.since == V1_0])[:3]:
        case = operator_case(choices, operator, row, Style()).materialised()
        name, right = next(iter(oracle.run(case.graph, case.inputs).items()))
        reference = graph_references(case.graph, case.inputs, case.test_set)[name]
        assert verify(right, reference) is None
        for direction in (1, -1):
            for result in edge(right, reference, choices.integer(0, right.size - 1), direction) or [right]:
                verdicts.append(verify(result, reference) is None)
                assert arm_accepts(tmp_path, result, reference) == verdicts[-1], case
    assert True in verdicts


def test_a_failure_gives_index_values_bound_and_count():
    _, node, inputs = single("RECIPROCAL", [[1, 0.25], [0.5, 2]])
    right = np.array([[1, 4], [2, 0.5]], np.float32)
    assert check(node, inputs, [right * np.float32(1 + 2**-23)]) == []
    (failure,) = check(node, inputs, [right * np.array([1, 1 + 2**-22], np.float32)])
    assert failure[1:] == (2, (0, 1), 4 + 2**-20, 4, 2**-21)
    assert "RECIPROCAL 'y': 2 of 4 elements break rule ULP; the first, at [0, 1], is 4.00000095" in str(failure)


def test_a_large_tensor_is_counted_and_indexed_as_a_whole():
    _, node, inputs = single("RECIPROCAL", np.full((5, 7001), 4))
    result = np.full((5, 7001), 0.25, np.float32)
    assert check(node, inputs, [result]) == []
    result[2, 3000] = result[4, 7000] = result[3, 0] = 1
    (failure,) = check(node, inputs, [result])
    assert failure[1:5] == (3, (2, 3000), 1, 0.25)
    assert "3 of 35005 elements break rule ULP; the first, at [2, 3000]" in str(failure)


@pytest.mark.parametrize(("count", "passes"), [(500, True), (600, False)])
def test_the_bias_of_a_large_dot_product_is_summed_over_all_of_it(count, passes):
    """Each error is 2 units, and their sum may be sqrt(10 * 4 * 30000), which is 1095."""
    info = {"s": 5, "ksb": 1, "variance_error_bound": 4}
    ones, result = np.ones(30_000), np.ones(30_000, np.float32)
    result[:: 30_000 // count] += 2**-23
    failure = verify(
        result, Reference({"mode": "DOT_PRODUCT", "data_type": "FP32", "dot_product_info": info}, ones, ones)
    )
    assert failure is None if passes else "their sum is 1200" in str(failure)


@pytest.mark.parametrize(("op", "x", "wrong"), [("NEGATE", 0, 0), ("TANH", -0.0, 0), ("EXP", np.inf, 3e38)])
def test_special_values_must_be_those_of_the_table(op, x, wrong):
    _, node, inputs = single(op, [x])
    assert check(node, inputs, oracle.evaluate(node, inputs)) == []
    assert "SPECIAL_VALUES" in str(check(node, inputs, [np.array([wrong], np.float32)])[0])


@pytest.mark.parametrize(
    ("units", "alternate", "complaint"), [(2, True, None), (2, False, "sum"), (9, True, "variance")]
)
def test_dot_product_statistics_are_judged_on_test_sets(units, alternate, complaint):
    _, node, _ = single("REDUCE_SUM", np.zeros((2000, 16)), axis=1)
    inputs = list(map(np.asarray, dot_product_inputs(node, 5)))
    (exact,), (bound,) = oracle.evaluate(node, inputs, precise=True), oracle.dot_product_bounds(node, inputs)
    signs = np.resize([1, -1 if alternate else 1], exact.shape)
    result = (exact + signs * units * bound * 2**-24).astype(np.float32)
    assert check(node, inputs, [result]) == []
    failures = check(node, inputs, [result], test_set=5)
    assert complaint in str(failures[0]) if complaint else failures == []


def test_inexact_rescale_allows_either_neighbour_of_a_tie():
    b = Builder()
    scaling = {"scale32": True, "rounding_mode": "INEXACT_ROUND", "per_channel": False, "output_unsigned": True}
    b.rescale(b.input("x", DType.INT16, (1,)), [1 << 30], [31], dtype=DType.INT8, **scaling)
    node = b.build([]).nodes[-1]
    inputs = [np.array([255], np.int16), *(value.data for value in node.inputs[1:])]
    allowed = [n for n in range(256) if not check(node, inputs, [np.array([n], np.uint8).view(np.int8)])]
    assert allowed == [127, 128]


def test_wrong_types_shapes_and_rules_are_named():
    _, node, inputs = single("EXP", [1, 2])
    assert "expected float32[2], found float64[2]" in str(check(node, inputs, [np.exp([1.0, 2.0])])[0])
    assert "found float32[1]" in str(check(node, inputs, [inputs[0][:1]])[0])
    with pytest.raises(FormatError, match="needs a bounds tensor"):
        verify(inputs[0], Reference(compliance(node, inputs)[0], np.ones(2)))
    with pytest.raises(FormatError, match="ROUGHLY"):
        verify(inputs[0], Reference({"mode": "ROUGHLY", "data_type": "FP32"}, np.ones(2)))


def test_verify_command(tmp_path, capsys):
    graph, _, inputs = single("ADD", [1, 2], [3, np.inf])
    folder = str(write_test(tmp_path / "add", graph, inputs))
    right, wrong, precise = tmp_path / "out0.npy", tmp_path / "wrong.npy", tmp_path / "precise.npy"
    np.save(right, np.array([4, np.inf], np.float32))
    np.save(wrong, np.array([4, 5], np.float32))
    np.save(precise, np.array([4.0, 5.0]))
    for results in ([str(right)], [f"y={right}"], [str(tmp_path)], [str(wrong), "--reference", str(precise)]):
        assert main(["verify", folder, *results]) == 0
        assert capsys.readouterr().out == "y: passed\n"
    assert main(["verify", folder, str(wrong), "--json"]) == 1
    verdict = json.loads(capsys.readouterr().out)["y"]
    assert [verdict[key] for key in ("passed", "position", "actual", "expected")] == [False, [1], 5, "inf"]
    assert main(["verify", folder, f"z={right}"]) == 2
    assert "no output 'z'" in capsys.readouterr().err
