"""TFLite files and MLIR bytecode load through their makers' programs; other files are named for what they are."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from support.shared import SHARED, needs_shared
from support.workflow import assert_same, doubling, finish, start_python

import tosa_jit
from tosa_jit import FormatError

PATH = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
CONVERTER, OPT = (shutil.which(name, path=PATH) for name in ("tosa-converter-for-tflite", "tosa-opt"))
needs_converter = pytest.mark.skipif(not CONVERTER, reason="needs the tflite extra")
needs_opt = pytest.mark.skipif(not OPT, reason="needs the mlir extra")
TFLITE, BYTECODE = b"\0\0\0\0TFL3", b"ML\xefR"
KWS = SHARED / "zoo/tflite_kws_int8"


@needs_converter
@needs_shared
@pytest.mark.parametrize("twin", sorted(SHARED.glob("zoo/*/twin.tflite")), ids=lambda twin: twin.parent.name)
def test_tflite_files_equal_the_reference_model(twin):
    inputs, expected = ([*map(np.load, sorted(twin.parent.glob(f"{kind}_*.npy")))] for kind in ("input", "expected"))
    assert_same(dict(enumerate(tosa_jit.execute(twin, inputs).values())), dict(enumerate(expected)))


@needs_converter
@needs_shared
def test_tflite_names_are_kept():
    model, pooling = tosa_jit.compile(KWS / "twin.tflite"), "functional_1/average_pooling2d/AvgPool"
    found = model.trace({"input_1": np.load(KWS / "input_0.npy")}, pooling)
    assert {name: array.shape for name, array in found.items()} == {"Identity": (1, 12), pooling: (1, 1, 1, 64)}
    assert f"(from {pooling})" in str(next(node for node in model.graph.nodes if node.op == "AVG_POOL2D"))


@needs_opt
def test_bytecode_loads_under_any_name(cli):
    tosa_jit.save(doubling(), "text.mlir")
    name = "-a $(b); c.mlir"
    subprocess.run([OPT, "text.mlir", "--emit-bytecode", f"-o={name}"], check=True)
    (y,) = tosa_jit.execute(name, [[[1, 2, 3, 4]]]).values()
    assert y.tolist() == [[2, 4, 6, 8]]
    cli("validate", f"./{name}")


@pytest.mark.parametrize(
    ("data", "said"),
    [
        pytest.param(TFLITE, "(?s)tosa-converter-for-tflite failed.*couldn't parse flatbuffer", marks=needs_converter),
        pytest.param(BYTECODE + b"junk", "(?s)tosa-opt failed.*bytecode version", marks=needs_opt),
    ],
)
def test_a_converter_that_fails_is_quoted(data, said):
    with pytest.raises(FormatError, match=said):
        tosa_jit.load(data)


@pytest.mark.parametrize(("data", "extra"), [(TFLITE, "tflite"), (BYTECODE, "mlir")])
def test_a_missing_extra_is_named(data, extra, monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(sysconfig, "get_path", lambda name: str(tmp_path))
    with pytest.raises(FormatError, match=rf"pip install .*\[{extra}\]"):
        tosa_jit.load(data)


def test_the_missing_torch_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "executorch", None)
    monkeypatch.delitem(sys.modules, "tosa_jit.torch", raising=False)
    with pytest.raises(ImportError, match=r"pip install .*\[torch\]"):
        import tosa_jit.torch  # noqa: F401


@pytest.mark.parametrize(
    ("name", "data", "said"),
    [
        ("model.onnx", b"\x08\x09", "ONNX model.*onnx-mlir"),
        ("model.vgf", b"", "VGF file.*TOSAPartitioner"),
        ("model.bin", b"VGF1\0\4\0\0", "VGF file"),
        ("model.pt2", b"PK", "tosa_jit.torch.compile"),
        ("model.pte", b"", "not an ExecuTorch program"),
        ("model.pte", b"\xff\xff\xff\xffET12", "damaged"),
    ],
)
def test_other_files_are_named(name, data, said, cli):
    Path(name).write_bytes(data)
    with pytest.raises(FormatError, match=f"{name}: .*{said}"):
        tosa_jit.load(name)
    assert name in cli("run", name, status=2)


def test_a_tosa_file_needs_no_extra(tmp_path):
    tosa_jit.save(doubling(), tmp_path / "model.tosa")
    code = "import sys, tosa_jit; tosa_jit.execute(sys.argv[1], [[[1, 2, 3, 4]]]); print(*sys.modules)"
    extras = (
        "torch",
        "executorch",
        "tosa_tools",
        "tosa_converter",
        "tosa_jit.formats.converters",
        "tosa_jit.formats.pte",
    )
    assert not [name for name in finish(start_python(code, tmp_path / "model.tosa")).split() if name.startswith(extras)]
