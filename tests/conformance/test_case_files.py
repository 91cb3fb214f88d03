"""Declarative case files."""

import json

import numpy as np
import pytest
from support.shared import SHARED, needs_shared

import tosa_jit
from tosa_jit import DType, FormatError, oracle
from tosa_jit.cli import main
from tosa_jit.conformance.construct import Seeded, Style, operator_case
from tosa_jit.conformance.suite.bench import Bench
from tosa_jit.conformance.suite.case_file import read_cases
from tosa_jit.conformance.suite.executors import Own
from tosa_jit.ir import Graph
from tosa_jit.spec import OPERATORS

SEED = SHARED / "seeds" / "unsqueeze_cases.json"


def tensor(dtype, values, **extra):
    data = {"kind": "values", "values": np.ravel(values).tolist()}
    return {"dtype": dtype, "shape": list(np.shape(values)), "data": data} | extra


def write(folder, op, inputs, outputs, **extra):
    path = folder / "cases.json"
    path.write_text(json.dumps({"op": op, "cases": [{"name": "one", "inputs": inputs, "outputs": outputs} | extra]}))
    return path


def failures(path):
    return [problem.message for case in read_cases(path) if (problem := Bench(Own()).run(case).problem)]


@needs_shared
def test_the_unsqueeze_cases_pass(capsys):
    assert main(["test", str(SEED), "-j1"]) == 0
    assert capsys.readouterr().out == "36 passed, 0 failed\n"


@needs_shared
def test_changed_expectations_fail(tmp_path):
    document = json.loads(SEED.read_text())
    first, *others = (case["outputs"]["expanded"] for case in document["cases"])
    first["data"]["values"][-1] -= 1
    for output in others:
        output["shape"].append(1)
    (tmp_path / "cases.json").write_text(json.dumps(document), encoding="utf-8-sig")
    found = failures(tmp_path / "cases.json")
    assert len(found) == 36
    assert "at [0, 3, 0], is 32767, expected 32766" in found[0]


@pytest.mark.parametrize(
    "operator", [op for op in OPERATORS.values() if op.inputs and op.outputs], ids=lambda op: op.name
)
def test_every_operator_can_be_written_as_a_case(operator, tmp_path):
    case = operator_case(Seeded("case file"), operator, operator.rows[0], Style(max_elements=64)).materialised()
    node = next(node for node in case.graph.nodes if node.op == operator.name)
    arrays = oracle.trace(case.graph, case.inputs, custom=case.custom)
    names = [x.name for x in operator.inputs if not x.variadic and (not x.scales or x.dtypes(operator.rows[0]))] + [
        f"item{i}" for i in range(len(node.inputs))
    ]

    def described(value):
        dtype = "int64" if value.dtype is DType.SHAPE else value.dtype.name
        return tensor(dtype, arrays[value].astype(np.float64 if value.dtype.is_float else np.int64))

    attributes = dict(node.attrs)
    for key, value in node.attrs.items():
        if isinstance(value, Graph):
            tosa_jit.save(value, tmp_path / f"{key}.tosa")
            attributes[key] = f"{key}.tosa"
        elif isinstance(value, DType | bytes):
            attributes[key] = value.name if isinstance(value, DType) else value.hex()
    inputs = dict(zip(names, map(described, node.inputs), strict=False))
    outputs = {x.name: {key: described(x)[key] for key in ("dtype", "shape")} for x in node.outputs}
    found = failures(write(tmp_path, f"tosa.{operator.name.lower()}", inputs, outputs, attributes=attributes))
    assert "reverse_list" in found[0] if operator.name == "CUSTOM" else found == []


@pytest.mark.parametrize(
    ("op", "name", "dtype"),
    [
        ("const", "values", "int8"),
        ("const_shape", "values", "int64"),
        ("variable", "initial_value", "int8"),
        ("variable_read", "initial_value", "float16"),
        ("variable_write", "input1", "float32"),
    ],
)
def test_constants_and_variables_give_back_their_data(tmp_path, op, name, dtype):
    assert failures(write(tmp_path, f"tosa.{op}", {name: tensor(dtype, [4, 5])}, {"y": tensor(dtype, [4, 5])})) == []


@pytest.mark.parametrize(
    ("dtype", "value", "expected", "tolerance", "passes"),
    [
        ("float32", 1.5, 1.75, 0.25, True),
        ("float32", 1.5, 1.75, 0.24, False),
        ("float32", "nan", "nan", 0, True),
        ("float32", "nan", 1, 9, False),
        ("uint8", 127, 128, 1, True),
        ("uint8", 255, 0, 1, False),
        ("uint8", "max", "255", 0, True),
        ("int8", 127, -128, 1, False),
        ("bool", 1, 0, 0, False),
    ],
)
def test_tolerance(tmp_path, dtype, value, expected, tolerance, passes):
    inputs, outputs = {"input1": tensor(dtype, value)}, {"y": tensor(dtype, expected, tolerance=tolerance)}
    assert (failures(write(tmp_path, "tosa.identity", inputs, outputs)) == []) == passes


def test_an_empty_tensor_is_judged_on_its_shape(tmp_path):
    inputs = {"input1": tensor("int32", np.zeros((0, 1))), "input2": tensor("int32", [[1, 2]])}
    assert failures(write(tmp_path, "tosa.add", inputs, {"y": {"dtype": "int32", "shape": [0, 2]}})) == []
    (found,) = failures(write(tmp_path, "tosa.add", inputs, {"y": {"dtype": "int32", "shape": [2, 0]}}))
    assert "expected int32[2, 0], found int32[0, 2]" in found


def test_fill_float32_follows_its_documented_formula(tmp_path):
    waves = {"dtype": "float32", "shape": [2], "data": {"kind": "fillFloat32", "sinStep": 1, "cosStep": 2, "scale": 4}}
    expected = tensor("float32", [2, 2 * (np.sin(1) + np.cos(2))])
    assert failures(write(tmp_path, "tosa.identity", {"input1": waves}, {"y": expected})) == []


@pytest.mark.parametrize(
    ("old", "new", "complaint"),
    [
        ("tosa.reverse", "tosa.revers", "op: unknown operator 'tosa.revers'"),
        ('"name"', '"nmae"', r"cases\[0\]: unknown key 'nmae'"),
        ('"input1"', '"input"', r"cases\[0\].inputs: unknown input 'input'; expected input1"),
        ('"axis"', '"axes"', r"cases\[0\].attributes: unknown attribute 'axes'"),
        ("uint8", "uint9", r"inputs.input1.dtype: unknown dtype 'uint9'"),
        ('"kind": "values"', '"kind": "list"', r"input1.data.kind: unknown kind 'list'"),
        ("[7, 8]", "[7]", "2 elements, but got 1 values"),
        ("[7, 8]", "[7, 256]", "256 does not fit uint8"),
        ("[7, 8]", '[7, "x"]', "input1.data: expected a number"),
        ("[7, 8]", '{"$ref": "#/fixtureArrays/none"}', "leads to nothing"),
        ("[2]", "[-2]", "input1.shape: a size must be"),
        ('"tolerance": 0', '"tolerance": -1', "y.tolerance: a tolerance cannot be negative"),
        ("}]}", "}]", "not JSON: .* line 1"),
    ],
)
def test_faults_are_named_with_their_place(tmp_path, old, new, complaint):
    inputs, outputs = {"input1": tensor("uint8", [7, 8])}, {"y": tensor("uint8", [8, 7], tolerance=0)}
    path = write(tmp_path, "tosa.reverse", inputs, outputs, attributes={"axis": 0})
    assert len(read_cases(path)) == 1
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(FormatError, match=f"cases.json: .*{complaint}"):
        read_cases(path)


def test_expected_data_from_another_formula_is_not_blamed_on_the_executor(tmp_path):
    waves = {"dtype": "float32", "shape": [2], "data": {"kind": "fillFloat32", "sinStep": 1, "cosStep": 2}}
    (found,) = failures(write(tmp_path, "tosa.identity", {"input1": waves}, {"y": tensor("float32", [7, 7])}))
    assert "does not fit tosa_jit's formula for fillFloat32" in found
