"""`tosa-jit fuzz` finds planted faults, shrinks them and saves tests that show them."""

import json
import shlex
import sys
from itertools import islice

import pytest
from support import faulty

from tosa_jit import oracle
from tosa_jit.cli import main
from tosa_jit.conformance.construct.steps import find_operators
from tosa_jit.conformance.fuzz import Fuzzer
from tosa_jit.conformance.shrink import weight
from tosa_jit.conformance.suite.backends import Command
from tosa_jit.conformance.suite.executors import Own
from tosa_jit.conformance.suite.folder import Folder

COMMAND = f"{shlex.join([sys.executable, faulty.__file__])} {{desc}} {{out}}"


def test_three_faults_are_found_and_shrunk():
    fuzzer = Fuzzer(faulty.execute, find_operators("rescale,reduce_max,sub,transpose,mul,reduce_sum,clamp,while_loop"))
    findings = [finding for finding in islice(fuzzer.run(), 150) if finding]
    assert sorted(sorted(node.op for node in finding.case.operators) for finding in findings) == sorted(
        map(sorted, faulty.FAULTS)
    )
    assert all(weight(finding.case)[1] < 300 for finding in findings)


def test_a_right_executor_passes():
    fuzzer = Fuzzer(lambda job: oracle.run(job.graph, job.data(job.graph)), find_operators(None))
    assert list(islice(fuzzer.run(), 150)) == [None] * 150


def test_a_failure_is_saved_as_a_test_that_shows_it(tmp_path, capsys):
    words = [
        "fuzz",
        "--command",
        "false {desc}",
        "--ops",
        "transpose",
        "--profile",
        "pro_int",
        "--json",
        "-o",
        str(tmp_path),
    ]
    assert main(words) == 1
    (failure,) = json.loads(capsys.readouterr().out)["failures"]
    assert failure["operators"] == ["TRANSPOSE"]
    test = Folder(tmp_path / failure["test"])
    assert test.run(Own(1)) is None
    assert "status 1" in test.run(Command("false {desc}"))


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
