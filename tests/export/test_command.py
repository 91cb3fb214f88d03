"""`tosa-jit export` and the files of `tosa-jit run --format`."""

import errno
from pathlib import Path

import numpy as np
import pytest
from support.workflow import doubling

import tosa_jit
from tosa_jit import Builder, DType
from tosa_jit.export import image

FILES = ["my_net.h", "my_net.kernels.o", "my_net.o", "my_net.weights.o"]


def test_a_dynamic_graph_is_exported_with_a_shape_and_no_compiler(cli, monkeypatch):
    monkeypatch.setenv("PATH", "")
    tosa_jit.save(doubling((None, 4)), "m.mlir")
    cli("export", "m.mlir", "-o", "a/b", "--name", "my_net", "--shape", "x=3,4")
    assert sorted(path.name for path in Path("a/b").iterdir()) == FILES
    assert "my_net_input_bytes[] = {48};" in Path("a/b/my_net.h").read_text()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "input 'x' is i32[?,4]: give its shape with --shape x="),
        (["--shape", "x=3,5"], "input 'x' is i32[?,4], but"),
        (["--shape", "x=-3,4"], "which [-3, 4] does not fit"),
        (["--shape", f"x={10**30},4"], "does not fit"),
        (["--shape", "z=3,4"], "the graph's inputs are 'x'"),
        (["--shape", "3,4"], "such as image=1,224,224,3"),
        (["--shape", "x=3,4", "--shape", "x=2,4"], "both [3, 4] and [2, 4]"),
        *[(["--name", name], "no C identifier") for name in ("2net", "my-net", "../net", "né", "net\n", "")],
        (["--name", "n" * 300], "too long for a file"),
        (["--cpu", "z80"], "expected one of native, x86-64"),
    ],
)
def test_bad_options_leave_nothing(cli, arguments, message):
    tosa_jit.save(doubling((None, 4)), "m.mlir")
    assert message in cli("export", "m.mlir", "-o", "out", *arguments, status=2)
    assert not Path("out").exists()


def test_a_failed_write_leaves_no_folder(cli, monkeypatch):
    def full_disk(*_):
        raise OSError(errno.ENOSPC, "No space left on device")
        yield

    tosa_jit.save(doubling(), "m.tosa")
    monkeypatch.setattr("tosa_jit.export.weight_object", full_disk)
    assert "No space left" in cli("export", "m.tosa", "-o", "a/b", status=2)
    assert [path.name for path in Path().iterdir()] == ["m.tosa"]


def test_weights_that_no_linker_can_place_are_refused(cli, monkeypatch):
    tosa_jit.save(doubling(), "m.tosa")
    monkeypatch.setattr(image, "MAX_CONSTANT_BYTES", 100)
    assert "a linker can place at most 100" in cli("export", "m.tosa", "-o", "out", status=2)


def test_run_writes_raw_and_readmemh_files(cli):
    arrays = {
        "bytes": np.int8([[-1, 2], [3, -128]]),
        "words": np.int32([-2, 0x1234]),
        "half": np.float16(1),
        "flags": np.array([True, False]),
    }
    b = Builder()
    outputs = {name: b.identity(b.const(array)) for name, array in arrays.items()}
    tosa_jit.save(b.build(outputs | {"wide": b.identity(b.const(np.int64([-1]), DType.INT48))}), "m.tosa")
    for name in ("raw", "readmemh"):
        cli("run", "m.tosa", "-o", "out", "--format", name)
    assert all(Path(f"out/{name}.bin").read_bytes() == array.tobytes() for name, array in arrays.items())
    assert {path.stem: path.read_text() for path in Path("out").glob("*.hex")} == {
        "bytes": "ff\n02\n03\n80\n",
        "words": "fffffffe\n00001234\n",
        "half": "3c00\n",
        "flags": "01\n00\n",
        "wide": "ffffffffffffffff\n",
    }
    assert "needs -o DIR" in cli("run", "m.tosa", "--format", "raw", status=2)


@pytest.mark.parametrize("kind", ["npy", "raw"])
def test_outputs_named_as_windows_devices_get_files(cli, kind):
    b = Builder()
    tosa_jit.save(b.build({name: b.identity(b.const(np.int8([7]))) for name in ("aux", "NUL")}), "m.tosa")
    cli("run", "m.tosa", "-o", "out", "--format", kind)
    assert [path.read_bytes()[-1] for path in Path("out").iterdir()] == [7, 7]
