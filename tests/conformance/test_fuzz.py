"""`tosa-jit fuzz` finds planted faults, shrinks them and saves tests that show them."""

import json
import shlex
import sys
from itertools import islice

import pytest
from support import backends, faulty

from tosa_jit import DType, oracle
from tosa_jit.cli import main
from tosa_jit.conformance.construct.steps import find_operators
from tosa_jit.conformance.fuzz import Fuzzer
from tosa_jit.conformance.shrink import weight
from tosa_jit.conformance.suite.backends import Command
from tosa_jit.conformance.suite.executors import Own
from tosa_jit.conformance.suite.folder import Folder
from tosa_jit.conformance.target import Target

COMMAND = f"{shlex.join([sys.executable, faulty.__file__])} {{desc}} {{out}}"


def test_three_faults_are_found_and_shrunk():
    fuzzer = Fuzzer(
        faulty.execute, find_operators("rescale,reduce_max,sub,transpose,mul,reduce_sum,clamp,while_loop"), 0, Target()
    )
    findings = [finding for finding in islice(fuzzer.run(), 150) if finding]
    found = {frozenset(node.op for node in finding.case.operators) for finding in findings}
    assert found == set(map(frozenset, faulty.FAULTS))
    assert all(weight(finding.case)[1] < 300 for finding in findings)


def test_a_right_executor_passes():
    fuzzer = Fuzzer(lambda job: oracle.run(job.graph, job.data(job.graph)), find_operators(None), 0, Target())
    assert list(islice(fuzzer.run(), 150)) == [None] * 150


def test_a_backend_that_flushes_passes():
    operators = find_operators("add,mul,sub,ceil,greater,reciprocal,log,cast,select,maximum")
    fuzzer = Fuzzer(backends.in_process(backends.flushing), operators, 0, Target())
    assert [finding for finding in islice(fuzzer.run(), 300) if finding] == []


def test_one_finding_hides_no_other_and_repeats_are_counted(tmp_path, capsys):
    words = ["fuzz", "--command", backends.named(backends.two_faults), "--ops", "add", "-o", str(tmp_path), "--json"]
    assert main([*words, "--cases", "60"]) == 1
    report = json.loads(capsys.readouterr().out)
    found = {(each["kind"], Folder(tmp_path / each["test"]).graph.outputs[0].dtype) for each in report["failures"]}
    assert found == {("refusal", DType.BF16), ("wrong", DType.INT32)}
    assert report["failed"] == 2 and report["passed"] + report["repeated"] == 58 and report["repeated"] > 0
    assert main([*words, "--max-failures", "2"]) == 1
    assert len(list(tmp_path.glob("*/desc.json"))) == 4  # a later run replaces no finding


def test_a_type_that_is_refused_everywhere_is_one_finding():
    target = Target(types=frozenset([DType.BF16, DType.FP32]))
    fuzzer = Fuzzer(backends.in_process(backends.two_faults), find_operators("add,sub,abs,exp,tanh"), 0, target)
    assert len([finding for finding in islice(fuzzer.run(), 60) if finding]) == 1


def test_only_what_the_target_has_is_run():
    target, graphs = Target(profiles=("PRO-INT",), extensions=(), constant_weights=True), []

    def execute(job):
        graphs.append(job.graph)
        return backends.in_process(backends.right)(job)

    assert not any(islice(Fuzzer(execute, find_operators("conv2d,exp"), 0, target).run(), 20))
    nodes = [node for graph in graphs for node in graph.nodes if node.inputs]
    assert {(node.op, node.inputs[1].dtype, node.inputs[1].data is None) for node in nodes} == {
        ("CONV2D", DType.INT8, False)
    }


def test_what_a_backend_does_not_support_is_counted(tmp_path, capsys):
    words = ["fuzz", "--ops", "abs", "--cases", "20", "-o", str(tmp_path), "--command"]
    assert main([*words, backends.named(backends.without_fp16)]) == 0
    assert capsys.readouterr().out.endswith(" unsupported\n")
    assert main([*words, backends.exiting(77)]) == 2


def test_a_failure_is_saved_as_a_test_that_shows_it(tmp_path, capsys):
    words = [
        "fuzz",
        "--command",
        backends.exiting(1),
        "--ops",
        "transpose",
        "--profile",
        "pro_int",
        "--json",
        "--max-failures=1",
        "-o",
        str(tmp_path),
    ]
    assert main(words) == 1
    (failure,) = json.loads(capsys.readouterr().out)["failures"]
    assert failure["operators"] == ["TRANSPOSE"]
    test = Folder(tmp_path / failure["test"])
    assert test.run(Own(1)) is None
    assert "status 1" in str(test.run(Command(backends.exiting(1))))


def test_a_command_that_is_right_leaves_no_folder(tmp_path, capsys):
    assert main(["fuzz", "--command", COMMAND, "--ops", "abs", "--cases", "2", "-o", str(tmp_path / "out")]) == 0
    assert capsys.readouterr().out == "2 passed, 0 failed\n"
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--command", "no-such-program {desc}"], "not found"),
        (["--ops", "nope"], "no operator 'nope'"),
        (["--ops", "custom"], "nothing to compare"),
        (["--ops", "exp", "--profile", "pro_int"], "allow none"),
        (["--profile", "big"], "no profile 'big'"),
        (["-o", "."], "holds other files"),
    ],
)
def test_bad_input(tmp_path, monkeypatch, capsys, words, message):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.txt").touch()
    assert main(["fuzz", "--command", COMMAND, *words]) == 2
    assert message in capsys.readouterr().err
    assert [file.name for file in tmp_path.iterdir()] == ["mine.txt"]
