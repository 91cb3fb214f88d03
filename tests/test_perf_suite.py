"""The performance suite runs, and notices wrong outputs. No test judges a time."""

import json
import subprocess
import sys
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest

import tosa_jit
from tosa_jit.spec import OPERATORS

ROOT = Path(__file__).resolve().parents[1]
ENGINES = ["tosa_jit", "reference"] if find_spec("tosa_tools") else ["tosa_jit"]

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="the suite stops idle engines with signals")


def write_doubler(folder, array, **about):
    folder.mkdir(parents=True)
    b = tosa_jit.Builder()
    x = b.input("x", tosa_jit.DType.FP32, array.shape)
    tosa_jit.save(b.build(b.add(x, x)), folder / "model.tosa")
    np.save(folder / "input_0.npy", array)
    np.save(folder / "expected_0.npy", 2 * array)
    (folder / "about.json").write_text(json.dumps({"macs": 0, **about}))


@pytest.fixture
def zoo(tmp_path):
    """One model, which doubles its input."""
    write_doubler(tmp_path / "zoo" / "double", np.arange(4, dtype=np.float32))
    (tmp_path / "zoo" / "README.md").write_text("| Model | MMAC | Target | ms |\n| double | 0 | 1.5 (why) | 7 |\n")
    return tmp_path / "zoo"


@pytest.fixture
def perf(tmp_path):
    def run(*arguments, status=0):
        file = tmp_path / "results.json"
        command = [sys.executable, "-m", "perf", *arguments, "--rounds", "1", "--seconds", "0.001", "--json", file]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
        assert done.returncode == status, done.stdout + done.stderr
        run.printed = done.stdout
        return json.loads(file.read_text())["rows"]

    return run


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(ROOT)
    return lambda name: import_module(f"perf.{name}")


def test_models_are_timed(perf, zoo):
    (row,) = perf("models", "--zoo", zoo, "--engines", *ENGINES)
    assert (set(row["seconds"]), row["target"]) == (set(ENGINES), 1.5)


def test_only_the_zoo_has_a_target_for_the_mean(perf, zoo):
    pytest.importorskip("tosa_tools")
    perf("models", "--zoo", zoo, "--engines", *ENGINES)
    assert perf.printed.splitlines()[-1].endswith("; 1 models)")


@pytest.mark.skipif(sys.platform != "linux", reason="needs /proc")
def test_each_model_has_its_own_peak_memory_and_a_decoder_its_tokens(perf, zoo):
    large = np.ones(2**23, np.float32)
    write_doubler(zoo / "a_large_decoder", large, inputs=[{"name": "token"}])
    first, second = perf("models", "--zoo", zoo, "--engines", "tosa_jit")
    assert first["peak_bytes"]["tosa_jit"] - second["peak_bytes"]["tosa_jit"] > 1.5 * large.nbytes
    assert first["tokens_per_second"] == {"tosa_jit": 1 / first["seconds"]["tosa_jit"]}
    assert not second["tokens_per_second"]


def test_a_wrong_output_gets_no_time(perf, zoo):
    np.save(zoo / "double" / "expected_0.npy", np.float32([0, 2, 4, 6.01]))
    (row,) = perf("models", "--zoo", zoo, "--engines", "tosa_jit", status=1)
    assert not row["seconds"] and "wrong output" in row["failed"]["tosa_jit"]


def test_hub_times_an_export_that_it_has_kept(perf, zoo):
    (zoo / "double").rename(zoo / "minilm_fp32")
    (row,) = perf("hub", "--folder", zoo, "-k", "minilm_fp32", "--engines", "tosa_jit")
    assert (row["name"], list(row["seconds"])) == ("minilm_fp32", ["tosa_jit"])


def test_a_chart_has_a_panel_for_each_file(tmp_path):
    pytest.importorskip("matplotlib")
    for name, speedup in (("small", 2.5), ("large", 1.25)):
        row = {"name": f"{name}_net", "seconds": {"tosa_jit": 1, "openvino": speedup}}
        means = row["speedup"] = {"best runtime": speedup}
        setting = {"machine": {"cpu": "any", "isa": "portable"}, "settings": {"threads": 2}}
        (tmp_path / f"{name}.json").write_text(json.dumps({"rows": [row], "means": means, **setting}))
    files = [tmp_path / name for name in ("small.json", "large.json", "chart.svg")]
    subprocess.run([sys.executable, "-m", "perf", "chart", *files, "--titles", "$1 & $2", "B"], cwd=ROOT, check=True)
    drawn = files[-1].read_text()
    assert [text for text in ("small_net", "large_net", "2.50x", "1.25x", "$1 &amp; $2") if text not in drawn] == []


def test_networks_are_timed(perf):
    (row,) = perf("networks", "-k", "language_one_token_int8", "--engines", "tosa_jit")
    assert list(row["seconds"]) == ["tosa_jit"]


def test_operators_are_timed(perf):
    (row,) = perf("operators", "-k", "SUB fp32 small")
    assert set(row["seconds"]) == {"tosa_jit", "numpy", "copy"}


def test_a_token_is_timed_for_each_kind_of_weights(perf):
    rows = perf("tokens", "--channels", "16", "-k", "int")
    assert [row["name"] for row in rows] == ["reading alone", "int8", "int4", "int8, CAST and MUL", "mxint8 in blocks"]


def test_every_operator_has_cases_that_build(module):
    graphs = [build()[0] for name, build in module("cases").cases() if " small" in name]
    assert set(OPERATORS) - {node.op for graph in graphs for node in graph.walk()} == {"CUSTOM", "VARIABLE"}


def test_startup_is_timed(perf, zoo):
    rows = perf(
        "startup",
        "--zoo",
        zoo,
        "--model",
        "double",
        "--parts",
        "trivial",
        "threads",
        "idle",
        "ops",
        "callers",
        "memory",
    )
    assert [row["value"] is not None for row in rows] == [True] * 7


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a git checkout")
def test_a_revision_is_timed(perf, zoo):
    (row,) = perf("compare", "HEAD", "--zoo", zoo, "--tolerance", "1e9")
    assert set(row["seconds"]) == {"tosa_jit", "revision"}


@pytest.mark.parametrize(
    ("ratios", "slower"),
    [([1.1, 1.08, 0.5, 1.12], True), ([1.0, 3.0, 0.99, 2.0], False), ([1.04] * 4, False), ([0.5] * 4, False)],
)
def test_only_a_steady_slowdown_counts(module, ratios, slower):
    assert module("compare").is_slower(ratios, 0.05) is slower
