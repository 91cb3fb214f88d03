"""`python -m cts` counts what Arm's tools pass, and nothing else."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("tosa_tools")

ROOT = Path(__file__).resolve().parents[1]

# As sitecustomize.py, it spoils tosa_jit in Arm's runner: one bit of each result, and the class of each refusal.
FAULTS = """
import sys

if "--sut-module" in sys.orig_argv:
    import numpy as np
    from tosa_jit import InputError, InvalidGraphError
    from tosa_jit.cli import reference_files

    def run_files(args, rightly=reference_files.run_files):
        try:
            rightly(args)
        except InvalidGraphError:
            raise InputError("another error") from None
        result = np.load(file := args.test_desc.with_name("result-0.npy"))
        result.flat[-1] ^= 1
        np.save(file, result)

    reference_files.run_files = run_files
"""


@pytest.fixture
def cts(tmp_path):
    def run(*operators, status=0):
        command = [sys.executable, "-m", "cts", *operators, "--folder", tmp_path / "results"]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    return run


@pytest.fixture
def customize(tmp_path, monkeypatch):
    """Makes every later Python process begin with this code."""

    def install(code):
        (tmp_path / "sitecustomize.py").write_text(code)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)

    return install


def test_passed_operators_are_not_made_again_and_unmade_ones_fail(cts, customize):
    assert cts("clz").endswith("\n12 of 12 tests passed\n")
    customize("import os, sys\nif '--tosa-version' in sys.orig_argv: os._exit(3)")
    assert cts("CLZ", "abs", status=1).endswith("\n12 of 12 tests passed; no verdicts for abs\n")


def test_a_wrong_bit_and_a_wrong_error_fail_and_are_kept(cts, customize, tmp_path):
    customize(FAULTS)
    said = cts("clz", status=1)
    assert said.endswith("\n0 of 12 tests passed\n")
    assert "UNEXPECTED_FAILURE" in said and "another error" in said
    assert len(list(tmp_path.glob("results/*/failed/*/desc.json"))) == 12
    assert not list(tmp_path.glob("results/*/clz.json"))


def test_an_unknown_operator_gets_the_list_of_all_70(cts):
    _, _, listed = cts("argmin", status=2).partition("no tests of argmin. Its operators are ")
    assert len(listed.split(", ")) == 70
