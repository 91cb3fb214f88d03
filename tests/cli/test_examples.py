"""The backends in examples/, where their compilers are installed."""

import shutil
from pathlib import Path

import pytest

from tosa_jit.cli import main
from tosa_jit.conformance.suite.known_failures import read_known_failures
from tosa_jit.conformance.target import read_target

EXAMPLES = Path(__file__).parents[2] / "examples"


def words(name, suite):
    folder = EXAMPLES / name
    return ["test", str(suite), "--target", str(folder / "target.toml"), "--command", f"{folder / 'backend.py'}:run"]


def test_their_files_are_readable():
    assert read_target(EXAMPLES / "vela/target.toml").constant_weights
    assert read_target(EXAMPLES / "iree/target.toml").profiles == ("PRO-INT", "PRO-FP")
    assert read_known_failures(EXAMPLES / "iree/known_failures.toml")


def test_iree_passes_with_its_known_failures_and_not_without(tmp_path):
    pytest.importorskip("iree.compiler")
    assert main(["generate", str(tmp_path), "--ops", "cond_if,conv2d", "--per-op", "8", "--lazy"]) == 0
    assert main([*words("iree", tmp_path), "--known-failures", str(EXAMPLES / "iree/known_failures.toml")]) == 0
    assert main([*words("iree", tmp_path), "-k", "cond_if"]) == 1


@pytest.mark.skipif(not shutil.which("vela"), reason="needs ethos-u-vela")
def test_vela_compiles_lazy_convolutions(tmp_path):
    target = ["--target", str(EXAMPLES / "vela/target.toml")]
    assert main(["generate", str(tmp_path), "--ops", "conv2d", "--per-op", "24", "--lazy", *target]) == 0
    assert main(words("vela", tmp_path)) == 0
