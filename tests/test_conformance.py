"""A sample of Arm's conformance suite, built and judged by Arm's own tools."""

import re
import subprocess
import sys

import pytest
from support.shared import SHARED, needs_shared

pytest.importorskip("tosa_tools")
pytestmark = needs_shared

# One operator of each kind that the draft adds or widens, which keeps the build short.
DRAFT = """argmin avg_pool2d_adaptive cast cast_to_block_scaled concat_shape dim intdiv matmul matmul_t
    matmul_t_block_scaled reshape_block_scaled row_gather""".split()  # noqa: SIM905


def judge(*arguments):
    done = subprocess.run([sys.executable, SHARED / "judge/judge.py", *arguments], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-4000:] + done.stderr[-4000:]
    return done.stdout


@pytest.mark.parametrize(
    ("version", "operators", "only"), [("1.0.2", 70, ()), ("1.1.0-draft", len(DRAFT), ("--ops", ",".join(DRAFT)))]
)
def test_a_sample_of_every_operator_passes(version, operators, only, tmp_path):
    judge("build", tmp_path / "suite", "--version", version, "--per-op", "4", *only)
    passed = re.search(r"(\d+) passed, 0 failed$", judge("run", tmp_path / "suite"))
    assert int(passed[1]) >= 3 * operators
