"""`tosa-jit test` on test folders: ours, Arm's lazy ones, and through someone else's command."""

import json
import os
import shlex
import sys
import time
from types import SimpleNamespace
from xml.etree import ElementTree

import numpy as np
import pytest
from support.verdicts import ARM_BIN, needs_arm, write_test

import tosa_jit
from tosa_jit import Builder, DType
from tosa_jit.cli import main
from tosa_jit.conformance.suite import arm_data
from tosa_jit.conformance.suite.backends import Command
from tosa_jit.conformance.suite.bench import Bench
from tosa_jit.conformance.suite.executors import Own
from tosa_jit.conformance.suite.folder import Folder
from tosa_jit.conformance.suite.runner import run_tests
from tosa_jit.datagen import Random, to_metadata
from tosa_jit.formats.flatbuffer_writer import encode
from tosa_jit.formats.to_document import from_graph

X = np.array([1, -2, 3], np.float32)


def absolute(folder, x=X, result=None, legal=True, **extra):
    """Write a test of ABS."""
    b = Builder()
    graph = b.build(b.abs(b.input("x", DType.INT32 if x.dtype == np.int32 else DType.FP32, x.shape), name="y"))
    graph.outputs[0].shape = x.shape if legal else (9,)
    write_test(folder, graph, [x], **extra)
    if result is not None:
        np.save(folder / "out0.npy", result)
    return folder


def lazy(folder, entry):
    absolute(folder, meta={"data_gen": {"version": "1.2", "tensors": {"x": entry}}})
    (folder / "in0.npy").unlink()
    return folder


def failure(folder, executor=None):
    problem = Bench(executor or Own()).run(Folder(folder)).problem
    return problem and problem.message


CHANGED = "changed &" if os.name == "nt" else "changed <&>"  # all of XML's markup that a file's name can hold


@pytest.fixture
def suite(tmp_path):
    root = tmp_path / "my suite; {out} $HOME"
    absolute(root / "a" / "stored", result=np.array([1.0, 2, 3]))
    absolute(root / "a" / CHANGED, result=np.array([1.0, 2, 4]))
    absolute(root / "illegal", legal=False, expected_failure=True)
    lazy(root / "b" / "lazy", to_metadata(Random((3,), "fp32", 5), "ABS", 0))
    return root


def test_a_suite_is_run_counted_and_reported(suite, tmp_path, capsys):
    if os.name != "nt":  # where links need a privilege
        (suite / "loop").symlink_to(suite)
    assert main(["test", str(suite), "--junit", str(tmp_path / "report.xml"), "-j2"]) == 1
    line, last = capsys.readouterr().out.splitlines()
    assert f"{CHANGED}: output 'y': 1 of 3 elements break rule EXACT; the first, at [2], is 3.0, expected 4.0" in line
    assert last == "3 passed, 1 failed"
    (report,) = ElementTree.parse(tmp_path / "report.xml").getroot()
    assert (report.get("tests"), report.get("failures")) == ("4", "1")
    assert [case.get("name") for case in report if len(case)] == [CHANGED]


@needs_arm
def test_arms_reference_model_as_the_command(suite, capsys):
    command = f"{shlex.quote(str(ARM_BIN / 'tosa_reference_model'))} --test_desc {{desc}} --output_dir {{out}}"
    assert main(["test", str(suite), "--command", f"env PATH= {command}", "--json", "-j1"]) == 1
    report = json.loads(capsys.readouterr().out)
    assert (report["passed"], report["failed"], report["failures"][0]["test"]) == (3, 1, str(suite / "a" / CHANGED))


def test_expected_errors(tmp_path):
    overflowing, deep = np.array([-(2**31)], np.int32), np.ones((1,) * 7, np.float32)
    assert "must be refused" in failure(absolute(tmp_path / "a", expected_failure=True))
    assert "InvalidGraphError" in failure(absolute(tmp_path / "b", legal=False))
    assert "got UnpredictableError" in failure(absolute(tmp_path / "c", overflowing, expected_failure=True))
    assert failure(absolute(tmp_path / "d", overflowing, tag=["unpredictable"])) is None
    assert failure(absolute(tmp_path / "e", deep, tag=["unpredictable", "level-8k"])) is None
    assert "must be refused" in failure(absolute(tmp_path / "f", deep, tag=["unpredictable"]))


# Windows has no signals: a crash ends a process with a status, such as that of an access violation.
CRASH = "os._exit(0xC0000005 - 2**32)" if os.name == "nt" else "os.kill(os.getpid(), 9)"


def python(code, timeout=60):
    start = "import json, os, sys, time; desc = json.load(open(sys.argv[1])); out = sys.argv[2];"
    return Command(shlex.join([sys.executable, "-c", start + code, "{desc}", "{out}"]), timeout)


@pytest.mark.parametrize(
    ("code", "complaint"),
    [
        (CRASH, "crashed, with status 3221225477" if os.name == "nt" else "crashed, with signal 9"),
        ("pass", "wrote no output-0.npy for the output 'y'"),
        ("sys.exit('no such operator')", "ended with status 1: no such operator"),
        ("open(out + '/' + desc['ofm_file'][0], 'w').write('text')", "not an npy file"),
    ],
)
def test_a_faulty_command_fails_the_test(tmp_path, code, complaint):
    assert complaint in failure(absolute(tmp_path, result=np.array([1.0, 2, 3])), python(code))


def test_a_refusal_passes_a_negative_test_but_a_crash_or_hang_does_not(tmp_path):
    folder = absolute(tmp_path, legal=False, expected_failure=True)
    assert failure(folder, python("sys.exit(2)")) is None
    assert "crashed" in failure(folder, python(CRASH))
    assert "no answer in 0.2 s" in failure(folder, python("time.sleep(60)", timeout=0.2))


def test_an_executor_may_flush_subnormal_inputs(tmp_path):
    b = Builder()
    graph = b.build(b.ceil(b.input("x", DType.FP32, (2,)), name="y"))
    test = Folder(write_test(tmp_path, graph, [np.array([1e-40, 1e-41], np.float32)]))
    verdicts = [test.verify("y", np.array(result, np.float32)) is None for result in ([1, 1], [0, 0], [0, 1])]
    assert verdicts == [True, True, False]


def test_a_crash_or_hang_in_a_worker_fails_that_test_alone():
    # `run` is called with the bench's executor, for which these tests pass a number.
    def test(name, run):
        return SimpleNamespace(name=name, root=None, graph=None, expected_error=None, run=run)

    crash, fine = run_tests([test("crash", os._exit), test("fine", {}.get)], Bench(9))
    assert (str(crash.problem), fine.problem) == ("the test crashed its process, with status 9", None)
    (hung,) = run_tests([test("hang", time.sleep)], Bench(60), timeout=0.2)
    assert "no answer" in str(hung.problem)


ARMS = to_metadata(Random((3,), "fp32", 5), "ABS", 0) | {"generator": "PSEUDO_RANDOM"}


@needs_arm
def test_arms_lazy_tests_use_arms_library(tmp_path):
    from tosa_tools.conformance.model_files import TosaFileType, find_tosa_file
    from tosa_tools.generator.datagenerator import GenerateLibrary

    assert failure(lazy(tmp_path, ARMS)) is None
    library = GenerateLibrary(find_tosa_file(TosaFileType.GENERATE_LIBRARY, None))
    for name in ("FP32", "BF16", "INT4", "INT48", "BOOL", "SHAPE"):
        entry = to_metadata(Random((5,), name, 1, 0, 7), "IDENTITY", 0) | {"generator": "PSEUDO_RANDOM"}
        config = {"version": "1.2", "tensors": {"x": entry}}
        np.testing.assert_array_equal(arm_data.ArmData((5,), name, "x", config), library.get_tensor_data("x", config))


def test_a_constant_without_data_that_is_also_an_input_is_an_input(tmp_path):
    graph = tosa_jit.load(absolute(tmp_path) / "test.tosa")
    document = from_graph(graph)
    constant = {"op": "CONST", "attribute_type": "ConstAttribute", "attribute": {}, "inputs": [], "outputs": ["x"]}
    document["regions"][0]["blocks"][0]["operators"].insert(0, constant | {"location": None})
    (tmp_path / "test.tosa").write_bytes(b"".join(encode(document)))
    assert failure(tmp_path) is None


def test_arms_lazy_tests_name_the_missing_library(tmp_path, monkeypatch):
    monkeypatch.setattr(arm_data, "find_spec", lambda name: None)
    arm_data._generate_function.cache_clear()
    assert "install tosa-tools" in failure(lazy(tmp_path, ARMS))


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({"ifm_file": ["../in0.npy"]}, "ifm_file[0]: '../in0.npy' is not a file inside the folder"),
        ({"ofm_file": ["/out.npy"]}, "ofm_file[0]: '/out.npy' is not a file inside the folder"),
        ({"ifm_file": []}, "ifm_name has 1 entries, but ifm_file has 0"),
        ({"ifm_file": ["gone.npy"]}, "gone.npy is missing"),
        ({"ifm_name": ["z"]}, "no data for the input 'x'"),
        ({"ofm_name": ["z"]}, "no output 'z'"),
        ({"ofm_name": [], "ofm_file": []}, "ofm_name: a test needs an output"),
        ({"tosa_file": 3}, "tosa_file: expected a string, found 3"),
        ({"tosa_file": "gone.tosa", "expected_failure": True}, "gone.tosa: cannot be read"),
        ({"meta": {"compliance": {"tensors": {"y": {"mode": "ULP"}}}}}, "tensors.y: the key 'data_type' is missing"),
    ],
)
def test_a_damaged_test_fails_with_its_cause(tmp_path, change, complaint):
    assert complaint in failure(absolute(tmp_path, **change))


@pytest.mark.parametrize(
    ("options", "complaint"),
    [
        (["missing"], "missing: cannot be read"),
        (["empty"], "empty: no tests"),
        (["test", "--command", "true"], "must contain {desc}"),
        (["test", "--command", "no-such-program {desc}"], "'no-such-program' is not found"),
        (["test", "--jobs", "0"], "must be positive"),
        (["test", "--junit", "missing/report.xml"], "a folder that exists"),
    ],
)
def test_wrong_usage(tmp_path, monkeypatch, capsys, options, complaint):
    monkeypatch.chdir(tmp_path)
    absolute(tmp_path / "test")
    (tmp_path / "empty").mkdir()
    assert main(["test", *options]) == 2
    assert complaint in capsys.readouterr().err


def test_a_rule_may_name_its_type_as_the_specification_does(tmp_path):
    meta = {"compliance": {"tensors": {"y": {"mode": "EXACT", "data_type": "fp32"}}}}
    test = Folder(absolute(tmp_path, meta=meta))
    assert test.verify("y", np.abs(X)) is None
    assert test.verify("y", X).wrong == 1
