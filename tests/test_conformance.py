"""A sample of Arm's conformance suite, built and judged by Arm's own tools."""

import re
import subprocess
import sys

import pytest
from support.shared import SHARED, needs_shared

pytest.importorskip("tosa_tools")
pytestmark = needs_shared


def judge(*arguments):
    done = subprocess.run([sys.executable, SHARED / "judge/judge.py", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


@pytest.mark.parametrize(("version", "operators"), [("1.0.2", 70)])
def test_a_sample_of_every_operator_passes(version, operators, tmp_path):
    judge("build", tmp_path / "suite", "--version", version, "--per-op", "4")
    passed = re.search(r"(\d+) passed, 0 failed$", judge("run", tmp_path / "suite"))
    assert int(passed[1]) >= 3 * operators
