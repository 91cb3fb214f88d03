"""`tosa-jit test` day by day: targets, known failures, filters, kept failures and reports."""

import json
import os
import shlex
import subprocess
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from support import backends

from tosa_jit.cli import main
from tosa_jit.conformance.suite.backends import split_words
from tosa_jit.conformance.suite.runner import find_tests

FAULTY = ["--command", backends.named(backends.two_faults), "-j1"]
BF16 = '[[failure]]\nreason = "no bf16 yet"\ntypes = ["bf16"]\nkind = "refusal"\n'
INT32 = '[[failure]]\nreason = "the last bit"\ntests = ["*/*_i32_*"]\n'


@pytest.fixture(scope="module")
def suite(tmp_path_factory):
    """Positive tests of ADD and SUB, in int32, fp16, bf16 and fp32."""
    root = tmp_path_factory.mktemp("daily")
    arguments = [["--target-rank", "1", "--target-rank", "2", "--num-rand-permutations", "1"]]
    operator = {"generation": {"standard": {"no_negative_tests": "true", "generator_args": arguments}}}
    (root / "config.json").write_text(json.dumps({"add": operator, "sub": operator}))
    assert main(["generate", str(root / "my [suite]"), "--config", str(root / "config.json"), "--lazy"]) == 0
    assert len(list(find_tests([root]))) == 16
    return root / "my [suite]"


@pytest.fixture
def run(suite, tmp_path, monkeypatch, capsys):
    """Run the suite in an empty working folder, and return what is printed."""
    monkeypatch.chdir(tmp_path)

    def run(*options, status):
        capsys.readouterr()
        assert main(["test", str(suite), *options]) == status
        return "".join(capsys.readouterr())

    return run


def write(path, text):
    path.write_text(text)
    return str(path)


def test_failures_are_grouped_by_cause_with_a_command_that_repeats_the_smallest(run):
    report = json.loads(run(*FAULTY, "--json", status=1))
    groups = [(group["count"], group["operators"], group["types"]) for group in report["groups"]]
    assert groups == [(4, ["ADD", "SUB"], ["bf16"]), (2, ["ADD"], ["i32"]), (2, ["SUB"], ["i32"])]
    assert main(split_words(report["groups"][1]["command"])[1:]) == 1
    assert "     2  wrong results, in ADD\n" in run(*FAULTY, status=1)


def test_a_target_leaves_tests_out(run, tmp_path):
    target = write(tmp_path / "npu.toml", 'excluded_types = ["bf16", "int32"]\noperators = ["add"]')
    assert run(*FAULTY, "--target", target, status=0) == "4 passed, 0 failed, 12 unsupported\n"
    assert run(*FAULTY, "--profile", "pro_fp", status=1).endswith("8 passed, 4 failed, 4 unsupported\n")
    assert "nothing was tested" in run(*FAULTY, "--target", target, "--profile", "pro_int", status=2)


def test_a_target_of_level_none_need_not_refuse_what_exceeds_8k(tmp_path, capsys):
    assert main(["generate", str(tmp_path / "suite"), "--ops", "cond_if", "--lazy"]) == 0
    words = ["test", str(tmp_path / "suite"), "-k", "nesting_exceeded|ERRORIF", "--command", "tosa_jit:execute", "-j1"]
    assert main(words) == 1
    assert main([*words, "--target", write(tmp_path / "big.toml", 'level = "none"')]) == 0


def test_validate_honours_a_target(suite, tmp_path, capsys):
    model = str(next(suite.glob("add/*_f32_*/test.tosa")))
    assert main(["validate", model, "--target", write(tmp_path / "a.toml", 'operators = ["add"]')]) == 0
    assert main(["validate", model, "--target", write(tmp_path / "b.toml", 'operators = ["sub"]')]) == 1
    assert "the target has no ADD" in capsys.readouterr().out


def test_status_77_is_neither_a_pass_nor_a_failure(run, tmp_path):
    said = run("--command", backends.named(backends.without_fp16), "--junit", "out.xml", "-j1", status=0)
    assert said == "12 passed, 0 failed, 4 unsupported\n"
    assert len(ElementTree.parse(tmp_path / "out.xml").findall(".//skipped")) == 4
    assert "nothing was tested" in run("--command", backends.exiting(77), status=2)


def test_known_failures(run, tmp_path):
    def known(text):
        return [*FAULTY, "--known-failures", write(tmp_path / "known.toml", text)]

    assert run(*known(BF16 + INT32), status=0) == "8 passed, 0 failed, 8 known failures\n"
    assert run(*known(INT32), status=1).endswith("8 passed, 4 failed, 4 known failures\n")
    assert "4 failed" in run(*known(BF16 + INT32 + 'kind = "crash"'), status=1)
    assert "4 failed" in run(*known(INT32 + BF16 + 'message = "out of memory"'), status=1)


def test_an_unexpected_pass_is_reported(run, tmp_path):
    entry = '[[failure]]\nreason = "mended"\noperators = ["sub"]\ntypes = ["fp32"]\n'
    said = run(*FAULTY, "--known-failures", write(tmp_path / "a.toml", BF16 + INT32 + entry), status=0)
    assert said.count("UNEXPECTED PASS") == 2 and "a.toml: failure[2] says: mended" in said
    assert said.endswith("6 passed, 0 failed, 8 known failures, 2 unexpected passes\n")
    some = '[[failure]]\nreason = "some"\noperators = ["add", "sub"]\npartial = true\n'
    said = run(*FAULTY, "--known-failures", write(tmp_path / "b.toml", some + entry + "partial = true"), status=0)
    assert said.count("UNEXPECTED PASS") == 1 and "failure[1]" in said


def test_known_failures_are_written_after_the_users_own(run, tmp_path):
    mine = "# my notes\r\n" + BF16.rstrip()
    (tmp_path / "known.toml").write_bytes(mine.encode())
    assert "2 new entries" in run(*FAULTY, "--write-known-failures", "known.toml", status=0)
    assert (tmp_path / "known.toml").read_bytes().startswith(mine.encode())
    assert run(*FAULTY, "--known-failures", "known.toml", status=0) == "8 passed, 0 failed, 8 known failures\n"


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (BF16 + "why = 1", "failure[0]: unknown key 'why'"),
        (BF16 + INT32 + 'operators = ["addd"]', "failure[1].operators[0]: there is no operator 'addd'"),
        (INT32 + 'types = ["i7"]', "failure[0].types[0]: there is no type 'i7'"),
        (INT32 + 'kind = "slow"', "failure[0].kind: unknown kind 'slow'"),
        (INT32 + "types = []", "failure[0].types: expected a list of names"),
        ('[[failure]]\nreason = "everything"', "failure[0]: expected one of the keys tests, operators, types"),
        ('[[failure]]\ntests = ["*"]', "failure[0]: the key 'reason' is missing"),
        ("add_*", "not TOML"),
    ],
)
def test_a_fault_in_known_failures_is_named_with_its_place(run, tmp_path, text, complaint):
    for option in ("--known-failures", "--write-known-failures"):
        assert f"known.toml: {complaint}" in run(option, write(tmp_path / "known.toml", text), status=2)
    assert (tmp_path / "known.toml").read_text() == text


def test_a_filter_and_the_last_failures(run):
    assert run(*FAULTY, "-k", "sub_.*_f(16|32)_", status=0) == "4 passed, 0 failed\n"
    assert "no test's name has a match" in run("-k", "conv", status=2)
    run(*FAULTY, status=1)
    mended = ["--command", backends.named(backends.right), "--last-failed", "-j1"]
    assert run(*mended, "-k", "add_", status=0) == "4 passed, 0 failed\n"
    assert run(*mended, status=0) == "4 passed, 0 failed\n"
    assert run(*mended, status=0).startswith("16 passed, 0 failed\nnote: none of these tests failed")


def test_a_failure_is_kept_as_a_test_with_its_whole_log(run, tmp_path, suite):
    for _ in range(2):
        run(*FAULTY, "-k", "add_", "--keep", "kept", status=1)
    assert len(list((tmp_path / "kept").iterdir())) == 8
    assert "compiling" in next(tmp_path.glob("kept/*_bf16_*/log.txt")).read_text()
    assert len(list(tmp_path.glob("kept/*_i32_*/actual/output-0.npy"))) == 4
    assert main(["test", "kept", "--command", backends.named(backends.right), "-j1"]) == 0
    run(*FAULTY, "--keep", "new", "--known-failures", write(tmp_path / "known.toml", BF16), status=1)
    assert len(list((tmp_path / "new").iterdir())) == 4
    assert "outside it" in run(*FAULTY, "--keep", str(suite / "kept"), status=2)


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(text)

    def handle_starttag(self, tag, attrs):
        self.tags |= {tag, *dict(attrs)}

    def handle_data(self, data):
        self.texts.append(data)


def test_the_report_is_one_page_in_which_a_backends_words_stay_text(run, tmp_path):
    for _ in range(2):  # it replaces an earlier one
        run(*FAULTY, "--known-failures", write(tmp_path / "known.toml", INT32), "--report", "out.html", status=1)
    page = Page((tmp_path / "out.html").read_text())
    assert not page.tags & {"script", "link", "img", "src", "href"}
    assert {"8 passed", "4 failed", "4 tests: the last bit"} <= set(page.texts)
    assert any(text.endswith("<script>alert(1)</script>") for text in page.texts)
    assert page.texts[-15:-5] == ["Operator", "i32", "fp16", "bf16", "fp32", "ADD", "0/2", "2/2", "0/2", "2/2"]


@pytest.mark.parametrize("option", ["--junit", "--report"])
def test_a_report_replaces_no_other_file(run, tmp_path, option):
    assert "not overwritten" in run(option, write(tmp_path / "notes", "mine"), status=2)
    assert (tmp_path / "notes").read_text() == "mine"


@pytest.mark.skipif(sys.platform == "win32", reason="needs a SIGTERM that can be caught")
def test_a_cancelled_run_leaves_no_backend_running(tmp_path):
    command = shlex.join(
        ["sh", "-c", 'echo $$ > "$0"; sleep 1; kill $PPID; exec sleep 60', str(tmp_path / "pid"), "{desc}"]
    )
    words = [sys.executable, "-m", "tosa_jit", "fuzz", "--command", command, "-o", tmp_path / "out"]
    assert subprocess.run(words).returncode == 130
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


def test_a_model_is_no_test(suite, capsys):
    assert main(["test", str(next(suite.rglob("test.tosa")))]) == 2
    assert "expected a suite, a test folder with a desc.json, or a case file" in capsys.readouterr().err
