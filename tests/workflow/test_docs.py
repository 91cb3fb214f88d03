"""Runs the examples of every page, in a folder that holds the files which they name."""

import doctest
import json
import os
import re
import shlex
import shutil
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

import tosa_jit
from tosa_jit import Builder, DType, oracle
from tosa_jit.cli import main, reference_model
from tosa_jit.cli.demo_network import network
from tosa_jit.formats.npy import write_arrays

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PROGRAMS = {"tosa-jit": main, "tosa-jit-reference-model": reference_model.main}
SHORTENED = {"generate": ["--ops", "conv2d", "--per-op", "2"], "fuzz": ["--time", "1"]}  # later options win
STAND_IN = f'"{sys.executable}" -c "from tosa_jit.cli.reference_model import main; raise SystemExit(main())"'
if sys.platform == "win32":
    BACKEND_FILE, BACKEND = "my_backend.bat", f"@{STAND_IN} --test_desc %1 --output_dir %2\n"
else:
    BACKEND_FILE, BACKEND = "my_backend", f'#!/bin/sh\nexec {STAND_IN} --test_desc "$1" --output_dir "$2"\n'


def blocks(page):
    return re.findall(r"^```(python|sh|console|json)\n(.*?)^```$", page.read_text("utf-8"), re.M | re.S)


def write_test(folder, graph, inputs):
    folder.mkdir(parents=True)
    tosa_jit.save(graph, folder / "test.tosa")
    write_arrays(folder, inputs)
    desc, outputs = {"tosa_file": "test.tosa"}, [value.name for value in graph.outputs]
    for kind, names in (("ifm", list(inputs)), ("ofm", outputs)):
        desc |= {f"{kind}_name": names, f"{kind}_file": [f"{name}.npy" for name in names]}
    (folder / "desc.json").write_text(json.dumps(desc))
    return tosa_jit.execute(graph, inputs)


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    root, rng = tmp_path_factory.mktemp("examples"), np.random.default_rng(0)
    graph = network(rng)
    tosa_jit.save(graph, root / "model.tosa")
    image, *_ = images = rng.integers(-128, 128, (12, *graph.inputs[0].shape), np.int8)
    write_arrays(root / "images", {str(index): array for index, array in enumerate(images)})
    arrays = {graph.inputs[0]: image}
    for node in graph.nodes:
        (arrays[node.outputs[0]],) = oracle.evaluate(node, [arrays[value] for value in node.inputs])
        if node.outputs[0].name == "conv2d_5":
            arrays[node.outputs[0]][0, 2, 3, 4] = 1_000_000
    write_arrays(root / "dump", {value.name: array for value, array in arrays.items() if value.data is None})

    b = Builder()
    masked = b.build(b.select(b.input("mask", DType.BOOL, (2,)), b.input("x", DType.INT8, (2,)), np.int8([0, 0])))
    for name in ("model.mlir", "old.mlir", "level_check.mlir"):
        tosa_jit.save(masked, root / name)
    b = Builder()
    x = b.rescale(
        b.input("x", DType.INT32, (2,)), multiplier=1, shift=32, dtype=DType.INT16, rounding_mode="DOUBLE_ROUND"
    )
    tosa_jit.save(b.build(b.table(x, np.zeros(513, np.int16))), root / "kws.tosa")
    b, x = Builder(), np.float32([[[1, 2], [3, 4]]])
    exp = write_test(root / "suite/exp/test_0", b.build(b.exp(b.input("x", DType.FP32, x.shape), name="y")), {"x": x})
    b = Builder()
    real, imag = b.fft2d(*[b.input("x", DType.FP32, x.shape)] * 2, inverse=False)
    fft = write_test(root / "suite/fft2d/test_0", b.build({"real": real, "imag": imag}), {"x": x})
    write_arrays(root / "out", exp)
    write_arrays(root, {"image": image, "m": np.array([True, False]), "result": exp["y"], "re": fft["real"]})
    (root / "more_cases.json").write_text(next(x for kind, x in blocks(ROOT / "docs/testing.md") if kind == "json"))
    (root / BACKEND_FILE).write_text(BACKEND)
    (root / BACKEND_FILE).chmod(0o755)
    return root


def run_line(cli, line, shown):
    program, *arguments = shlex.split(line, comments=True) or [""]
    if program not in PROGRAMS or "--scheduler" in arguments or "../shared" in line:
        return  # other people's tools; test_cluster.py starts a cluster
    if "tosa_reference_model" in line and not shutil.which("tosa_reference_model"):
        return
    if arguments[0] == "generate":
        shutil.rmtree(arguments[1], ignore_errors=True)
    arguments += SHORTENED.get(arguments[0], [])
    said = cli(*arguments, status=int("divergence" in shown), command=PROGRAMS[program])
    assert not shown or arguments[0] == "demo" or doctest.OutputChecker().check_output(shown, said, doctest.ELLIPSIS)
    if arguments[0] == "fuzz":  # this backend has no faults, so the next line needs a test from elsewhere
        shutil.copytree("suite/exp", "fuzz-failures", dirs_exist_ok=True)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
def test_examples_run(page, files, cli, tmp_path, monkeypatch):
    for needed in ("executorch",) if page.name == "pytorch.md" else ("hypothesis", "matplotlib"):
        pytest.importorskip(needed)
    shutil.copytree(files, tmp_path, dirs_exist_ok=True)
    monkeypatch.setenv("PATH", os.pathsep.join([str(tmp_path), sysconfig.get_path("scripts"), os.environ["PATH"]]))
    monkeypatch.setattr(tosa_jit.reference_model, "install", lambda: None)  # other tests here need Arm's binding
    scope = {"__name__": "example"}
    for kind, text in blocks(page):
        if kind == "python":
            exec(compile(text, page.name, "exec"), scope)
            for name in [name for name in scope if name.startswith("test_")]:
                scope.pop(name)()
        elif kind == "json":
            assert json.loads(text)
        else:
            pattern = r"^\$ (.*)\n((?:[^$].*\n)*)" if kind == "console" else r"^(.+)()$"
            for line, shown in re.findall(pattern, text.replace("\\\n", " "), re.M):
                run_line(cli, line, shown)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_between_pages_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists(), file
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]
