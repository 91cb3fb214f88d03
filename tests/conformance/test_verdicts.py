"""A backend that the specification allows passes, any other fails, and how a test is stored makes no difference."""

import io
import json
import shlex
import sys

import numpy as np
import pytest
from support import backends
from support.modes import flushing, needs_modes, wide_true
from support.verdicts import ARM_BIN, needs_arm, write_test

from tosa_jit import Builder, DType, oracle, strategies
from tosa_jit.cli import main
from tosa_jit.conformance.accuracy import check, graph_references
from tosa_jit.conformance.suite.folder import Folder
from tosa_jit.conformance.suite.refusals import Trial
from tosa_jit.conformance.suite.runner import find_tests
from tosa_jit.conformance.target import Target
from tosa_jit.spec import OPERATORS

TINY = 1e-40  # subnormal in fp32


def generate(folder, *options):
    assert main(["generate", str(folder), *options]) == 0
    return folder


def stored(folder, graph, inputs):
    """A test with the oracle's results as files."""
    write_test(folder, graph, inputs)
    for index, reference in enumerate(graph_references(graph, inputs).values()):
        np.save(folder / f"out{index}.npy", reference.value)
    return Folder(folder)


@pytest.mark.parametrize("form", [[], ["--lazy"]], ids=["stored", "lazy"])
def test_a_backend_that_flushes_passes(tmp_path, form):
    options = ["--ops", "add,mul,greater,ceil,log,cast,matmul", "--per-op", "24", "--target-dtype", "fp32", *form]
    tests = list(find_tests([generate(tmp_path, *options)]))
    assert [problem for test in tests if (problem := test.run(backends.in_process(backends.flushing)))] == []


def test_flushing_is_all_or_nothing_and_excuses_no_other_element(tmp_path):
    b = Builder()
    test = stored(tmp_path, b.build(b.ceil(b.input("x", DType.FP32, (3,)), name="y")), [np.float32([TINY, TINY, 1.5])])

    def passes(*result):
        return test.verify("y", np.float32(result)) is None

    assert passes(1, 1, 2) and passes(0, 0, 2) and not passes(0, 1, 2) and not passes(0, 0, 3)
    np.save(tmp_path / "out0.npy", np.float64([1, 1, 7]))
    assert passes(0, 0, 7) and not passes(0, 0, 2)


def test_one_type_may_be_flushed_and_another_not(tmp_path):
    b = Builder()
    half, single = b.ceil(b.input("h", DType.FP16, (1,))), b.ceil(b.input("f", DType.FP32, (1,)))
    graph = b.build({"y": b.add(b.cast(half, dtype=DType.FP32), single)})
    test = stored(tmp_path, graph, [np.float16([1e-6]), np.float32([TINY])])
    assert [test.verify("y", np.float32([y])) is None for y in range(4)] == [True, True, True, False]


def test_strategies_and_case_files_allow_flushing_too(tmp_path, capsys):
    b = Builder()
    case = strategies.Case(b.build(b.ceil(b.input("x", DType.FP32, (1,)), name="y")), [np.float32([TINY])])
    assert strategies.differences(case, {"y": np.float32([0])}) == []
    assert strategies.differences(case, {"y": np.float32([0])}, flushing=False) != []
    tensor = {"dtype": "float32", "shape": [1]}
    inputs = {"input1": tensor | {"data": {"kind": "constant", "value": TINY}}}
    cases = {"op": "tosa.ceil", "cases": [{"name": "tiny", "inputs": inputs, "outputs": {"y": tensor}}]}
    (tmp_path / "cases.json").write_text(json.dumps(cases))
    assert main(["test", str(tmp_path), "--command", backends.named(backends.flushing)]) == 0


@needs_modes
def test_the_callers_floating_point_mode_changes_no_verdict():
    b, x = Builder(), np.float32([TINY])
    node = b.build(b.ceil(b.input("x", DType.FP32, (1,)))).nodes[-1]
    with flushing():
        assert check(node, [x], [np.ones(1, np.float32)]) == []


def test_the_error_that_one_operator_is_allowed_is_no_fault_of_the_next(tmp_path):
    b, x = Builder(), np.float32([0.3])
    power = b.exp(b.input("x", DType.FP32, (1,)), name="power")
    test = stored(tmp_path, b.build([power, b.sub(power, [1.3], name="y")]), [x])
    given = np.nextafter(oracle.run(test.graph, [x])["power"], np.float32(2))
    assert test.run(lambda job: {"power": given, "y": given - np.float32(1.3)}) is None
    assert "output 'y'" in str(test.run(lambda job: {"power": given, "y": given - np.float32(1.3001)}))
    np.save(tmp_path / "out1.npy", np.float64([5]))
    assert "output 'y'" in str(test.run(lambda job: {"power": given, "y": given - np.float32(1.3)}))


def test_a_stored_result_that_is_rounded_moves_no_bound(tmp_path):
    b, x = Builder(), np.float32([3])
    test = Folder(write_test(tmp_path, b.build(b.reciprocal(b.input("x", DType.FP32, (1,)), name="y")), [x]))
    nearby = [((1 / x).view(np.int32) + step).view(np.float32) for step in range(-2, 3)]
    lazy = [test.verify("y", y) is None for y in nearby]
    np.save(tmp_path / "out0.npy", 1 / x)
    assert [test.verify("y", y) is None for y in nearby] == lazy == [False, True, True, False, False]


def test_zeros_and_infinities_are_held_to_their_table_unless_the_rules_are_anothers(tmp_path):
    b, x = Builder(), np.float32([0, 1])
    graph = b.build(b.negate(b.input("x", DType.FP32, (2,)), name="y"))
    assert "SPECIAL_VALUES" in str(stored(tmp_path / "ours", graph, [x]).verify("y", 0 - x))
    meta = {"compliance": {"tensors": {"y": {"mode": "EXACT", "data_type": "FP32"}}}}
    assert Folder(write_test(tmp_path / "arms", graph, [x], meta=meta)).verify("y", 0 - x) is None


def test_true_is_any_byte_but_zero(tmp_path):
    b, x = Builder(), np.array([True, False])
    graph = b.build(b.logical_not(b.input("x", DType.BOOL, (2,)), name="y"))
    test = stored(tmp_path / "folder", graph, [x])
    np.save(tmp_path / "folder/in0.npy", wide_true(x))
    assert test.run(lambda job: {"y": (1 - job.data(graph)[0].view(np.uint8)).view(bool)}) is None
    assert test.run(lambda job: {"y": wide_true(~x)}) is None
    tensor = {"dtype": "bool", "shape": [1], "data": {"kind": "constant", "value": True}}
    case = {"name": "true", "inputs": {"input1": tensor}, "outputs": {"y": tensor}}
    (tmp_path / "cases.json").write_text(json.dumps({"op": "tosa.identity", "cases": [case]}))
    (found,) = find_tests([tmp_path / "cases.json"])
    assert found.run(lambda job: {job.outputs[0]: wide_true(np.array([True]))}) is None


@pytest.fixture(scope="module")
def negatives(tmp_path_factory):
    """Tests of ABS that must be refused, and no others."""
    root = generate(tmp_path_factory.mktemp("all"), "--ops", "abs", "--lazy")
    return [test.name for test in find_tests([root]) if test.expected_error]


def test_a_broken_command_passes_no_test(negatives, capsys):
    command = f"{shlex.quote(sys.executable)} nosuch.py {{desc}} {{out}}"
    assert main(["test", *negatives, "--command", command, "--json", "-j1"]) == 1
    report = json.loads(capsys.readouterr().out)
    assert (report["passed"], report["failed"]) == (0, len(negatives))
    assert "nosuch.py" in report["failures"][0]["failure"]


def test_a_backend_that_works_passes_by_its_refusals_alone(negatives, capsys):
    assert main(["test", *negatives, "--command", backends.named(backends.right), "-j1"]) == 0
    assert capsys.readouterr().out == f"{len(negatives)} passed, 0 failed\n"


@pytest.mark.parametrize("op", ["CONV2D", "CONV3D", "DEPTHWISE_CONV2D", "TRANSPOSE_CONV2D"])
def test_a_backend_that_needs_constant_weights_can_be_shown_to_work(op):
    for row in OPERATORS[op].stable:
        target = Target(operators=frozenset([op]), types=frozenset(row.types.values()), constant_weights=True)
        assert Trial(backends.in_process(backends.right), target).succeeds([op])


def test_a_known_failure_of_one_case_file_hides_none_of_another(tmp_path):
    def write_case(folder, expected):
        x, y = ({"dtype": "int32", "shape": [1], "data": {"kind": "constant", "value": k}} for k in (1, expected))
        case = {"name": "one", "inputs": {"input1": x}, "outputs": {"y": y}}
        folder.mkdir(parents=True)
        (folder / "cases.json").write_text(json.dumps({"op": "tosa.abs", "cases": [case]}))

    suite, known = tmp_path / "suite", str(tmp_path / "known.toml")
    write_case(suite / "old", expected=2)
    assert main(["test", str(suite), "-j1", "--write-known-failures", known]) == 0
    write_case(suite / "new", expected=3)
    assert main(["test", str(suite), "-j1", "--known-failures", known]) == 1


def test_our_own_refusal_of_a_graph_is_not_the_backends(tmp_path, capsys):
    b = Builder()
    graph = b.build(b.abs(b.input("x", DType.FP32, (1,)), name="y"))
    write_test(tmp_path, graph, [np.float32([1])], expected_failure=True, tosa_file="test.json")
    assert main(["convert", str(tmp_path / "test.tosa"), str(tmp_path / "test.json")]) == 0
    document = json.loads((tmp_path / "test.json").read_text())
    document["regions"][0]["blocks"][0]["operators"][0]["outputs"] = ["undeclared"]
    (tmp_path / "test.json").write_text(json.dumps(document))
    assert main(["test", str(tmp_path), "--command", backends.exiting(0)]) == 1
    assert "cannot be given to a backend" in capsys.readouterr().out


def test_a_backend_passes_no_case_that_it_was_not_given(tmp_path, capsys):
    empty = {"dtype": "int32", "shape": [0]}
    case = {"name": "empty", "inputs": {"input1": empty | {"data": {"kind": "random"}}}, "outputs": {"y": empty}}
    (tmp_path / "cases.json").write_text(json.dumps({"op": "tosa.abs", "cases": [case]}))
    assert main(["test", str(tmp_path), "--command", backends.exiting(1)]) == 2
    assert capsys.readouterr().out == "0 passed, 0 failed, 1 unsupported\n"


def test_a_lazy_tests_constants_reach_the_backend_as_constants(tmp_path):
    lazy = generate(tmp_path / "lazy", "--ops", "conv2d,const", "--per-op", "16", "--lazy")
    full = generate(tmp_path / "full", "--ops", "conv2d,const", "--per-op", "16")

    def inputs_given(root):
        given = []

        def execute(job):
            given.append(list(job.inputs))
            return backends.in_process(backends.right)(job)

        assert [problem for test in find_tests([root]) if (problem := test.run(execute))] == []
        return given

    assert inputs_given(lazy) == inputs_given(full) != [list(test.job.inputs) for test in find_tests([lazy])]


@needs_arm
def test_arms_valid_examples_pass(capsys):
    assert main(["test", str(ARM_BIN.parent / "assets/reference_model/examples"), "-j1"]) == 1
    failure, summary = capsys.readouterr().out.splitlines()
    assert summary == "5 passed, 1 failed"
    assert "lstm" in failure and "value_undefined: 'layer_19'" in failure  # the reference model refuses it for this too


def test_a_test_may_read_only_inside_the_path_that_was_given(tmp_path, capsys):
    b = Builder()
    graph = b.build(b.abs(b.input("x", DType.INT32, (1,))))
    folder = write_test(tmp_path / "suite/test", graph, [np.int32([1])], ifm_file=["../x.npy"])
    (folder / "in0.npy").rename(tmp_path / "suite/x.npy")
    assert main(["test", str(tmp_path / "suite")]) == 0
    assert main(["test", str(folder)]) == 1
    assert "is not a file inside the folder" in capsys.readouterr().out


def test_a_path_that_stdouts_encoding_lacks(tmp_path, monkeypatch):
    b = Builder()
    folder = write_test(tmp_path / "模型", b.build(b.abs(b.input("x", DType.INT32, (1,)))), [np.int32([1])])
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), "ascii"))
    assert main(["validate", str(folder / "test.tosa")]) == 0
    assert rb"\u6a21\u578b" in sys.stdout.buffer.getvalue()


def test_a_custom_operator_is_held_to_its_stored_result(tmp_path):
    b, x = Builder(), np.float32([1, 2])
    operand, types = b.input("x", DType.FP32, x.shape), [(DType.FP32, x.shape)]
    (y,) = b.op("CUSTOM", input_list=[operand], domain_name="npu", operator_name="twice", outputs=types)
    test = Folder(write_test(tmp_path, b.build({"y": b.exp(y)}), [x]))
    np.save(tmp_path / "out0.npy", np.exp(2 * x))
    assert test.verify("y", np.exp(2 * x)) is None
    assert test.verify("y", np.exp(x * x)).wrong == 1
