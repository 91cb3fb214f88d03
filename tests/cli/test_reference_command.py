"""The stand-in for Arm's command, beside the original."""

import functools
import json
import os
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from support.shared import SHARED, needs_shared
from support.stand_in import (
    ERRORS_AT_LEVEL_8K,
    TOOLS,
    X,
    invalid,
    needs_tools,
    reversing,
    single,
    unwritten_variable,
    wide_pooling,
)
from support.workflow import assert_same, doubling, running_sum

import tosa_jit
from tosa_jit import Builder, DType
from tosa_jit.cli.reference_model import main

SCRIPTS = Path(sysconfig.get_path("scripts"))
FILES = ["--tosa_file=g.tosa", "--ifm_name=x", "--ifm_file=x.npy", "--ofm_name=y", "--ofm_file=y.npy"]
VARIABLE = ["--variable_name=total", "--variable_file=v.npy"]


@pytest.fixture
def command(cli):
    return functools.partial(cli, command=main)


@needs_tools
@pytest.mark.parametrize(
    ("graph", "x", "flags"),
    [
        (doubling(), X, []),
        (doubling(), X.ravel().astype(np.int8), ["--output_dir", "out"]),
        (doubling(), X, ["--validate_only", "1"]),
        (doubling(), X, ["--output_tensors=0"]),
        (doubling(), X, ["--eval=0"]),
        (doubling(), X << 28, []),
        (invalid(), X, ["--validate_only=1"]),
        (reversing(DType.INT8), np.uint8([[200, 1], [2, 3]]), []),
        (reversing(DType.BF16), np.ones((2, 2), DType.BF16.numpy), ["-p", "1"]),
        (reversing(DType.FP8E5M2), np.uint8([[60, 1], [2, 3]]), []),
        (wide_pooling(), np.ones((1, 1, 8193, 1), np.int8), ["--tosa_level", "EIGHTK"]),
        *((*case, ["--tosa_level=EIGHTK"]) for case in ERRORS_AT_LEVEL_8K.values()),
        (doubling(), X, ["--ofm_file=x.npy"]),
        (*single("CAST", np.float32([np.nan, 1.5]), dtype=DType.INT32), []),
        (*single("POW", np.float32([-3, 2]), [2, 2]), []),
        (*unwritten_variable(), VARIABLE),
        (running_sum(), np.float32([1, 2]), [*VARIABLE, "--output_tensors=0"]),
        (*single("IDENTITY", np.uint8([0, 1, 2, 255]).view(bool)), []),
        (*single("LOGICAL_NOT", np.uint8([0, 1, 2, 255]).view(bool)), []),
        *(
            (running_sum(), np.float32([1, 2]), [*VARIABLE, flag])
            for flag in ("--initialize_variable_tensor_from_numpy=0", "--initialize_variable_tensor_from_numpy=1")
        ),
    ],
)
def test_command_leaves_the_files_and_status_that_arms_does(command, tmp_path, monkeypatch, graph, x, flags):
    for side in ("arm", "ours"):
        (tmp_path / side / "out").mkdir(parents=True)
        monkeypatch.chdir(tmp_path / side)
        tosa_jit.save(graph, "g.tosa")
        np.save("x.npy", x)
        np.save("v.npy", np.float32([10, 20]))
    program = Path(TOOLS.submodule_search_locations[0], "bin", "tosa_reference_model")
    arm = subprocess.run([program, *FILES, *flags], cwd=tmp_path / "arm", env={"PATH": os.devnull}, capture_output=True)
    command(*FILES, *flags, status=arm.returncode)
    theirs, ours = (
        {str(file.relative_to(tmp_path / side)): np.load(file) for file in sorted((tmp_path / side).rglob("*.npy"))}
        for side in ("arm", "ours")
    )
    assert_same(ours, theirs)


def test_a_tensor_goes_to_each_file_that_is_named_for_it(command):
    tosa_jit.save(doubling(), "g.tosa")
    np.save("x.npy", X)
    command(*FILES, "--ofm_name=y,y", "--ofm_file=a.npy,b.npy")
    assert np.load("a.npy").tolist() == np.load("b.npy").tolist() == (2 * X).tolist()


def test_flags_override_a_description_and_reach_intermediates(command):
    b = Builder()
    total = b.add(b.input("a", DType.INT32, (1, 4)), b.input("b", DType.INT32, (1, 4)), name="sum")
    Path("test").mkdir()
    tosa_jit.save(b.build(b.negate(total, name="y")), "test/g.json")
    np.save("test/a.npy", X)
    np.save("test/b.npy", np.asfortranarray(X * 10).astype(">i4"))
    desc = {"tosa_file": "g.json", "ifm_name": ["a", "b"], "ifm_file": ["a.npy"] * 2, "ofm_name": ["y"]}
    Path("test/desc.json").write_text(json.dumps(desc | {"ofm_file": ["y.npy"]}))
    assert "[ 2  4  6  8 ]" in command("--test_desc", "test/desc.json", "--dump_intermediates=1")
    assert np.load("test/y.npy").tolist() == (-2 * X).tolist()
    command("--test_desc=test/desc.json", "--ifm_file=a.npy,b.npy", "--ofm_name=y,sum", "--ofm_file=y.npy,s.npy")
    assert np.load("test/s.npy").tolist() == (11 * X).tolist()
    Path("test/desc.json").write_text(json.dumps(desc | {"ofm_file": ["../y.npy"]}))
    assert "not a file inside" in command("--test_desc=test/desc.json", status=2)


@pytest.mark.parametrize(
    ("flag", "said"),
    [
        ("--custom_op_lib_path=lib.so", "--custom_op_lib_path is not supported"),
        ("-ix.npy", "--input_tensor_file is not supported"),
        ("--unheard_of", "--unheard_of"),
        ("--ifm_file=missing.npy", "missing.npy"),
        ("--ifm_file=large.npy", "large.npy"),
        ("--ifm_file=x.npy,x.npy", "ifm_name has 1 entries"),
        ("--ofm_name=z", "no tensor 'z'"),
    ],
)
def test_command_names_what_it_refuses(command, flag, said):
    tosa_jit.save(doubling(), "g.tosa")
    np.save("x.npy", X)
    np.save("large.npy", X.astype(np.int64) << 32)
    assert said in command(*FILES, flag, status=2)
    assert not Path("y.npy").exists()


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--logfile=x.npy"], "would replace the input"),
        (["--logfile=g.tosa"], "would replace the input"),
        (["--logfile=v.npy"], "would replace the input"),
        (["--ofm_file=g.tosa"], "would replace the input"),
        (["--ofm_file=v.npy"], "would both be written"),
        (["--variable_name=total,total", "--variable_file=v.npy,x.npy"], "more than once"),
    ],
)
def test_command_loses_no_file(command, flags, said):
    tosa_jit.save(running_sum(), "g.tosa")
    for name in ("x", "v"):
        np.save(name, np.float32([1, 2]))
    before = {file: file.read_bytes() for file in Path().iterdir()}
    assert said in command(*FILES, *VARIABLE, *flags, status=2)
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


@pytest.mark.parametrize("dtype", [DType.INT16, DType.FP16, DType.BF16, DType.FP8E4M3, DType.FP8E5M2], ids=str)
def test_every_bit_pattern_passes_through_files(command, dtype):
    bits = np.arange(1 << dtype.bits).astype(f"u{dtype.numpy.itemsize}")
    tosa_jit.save(single("REVERSE", bits.view(dtype.numpy), axis=0)[0], "g.tosa")
    np.save("x.npy", bits.view(dtype.numpy))
    command(*FILES)
    assert np.load("y.npy").tobytes() == bits[::-1].tobytes()


@needs_tools
@needs_shared
def test_arms_runner_passes_with_our_command(tmp_path):
    build = [SCRIPTS / "python", SHARED / "judge/judge.py", "build", tmp_path, "--ops=matmul,exp", "--per-op=4"]
    subprocess.run(build, check=True, capture_output=True)
    tests = [desc.parent for desc in tmp_path.rglob("desc.json")]
    for file in tmp_path.rglob("*ref-*.npy"):
        file.unlink()
    runner = [SCRIPTS / "tosa_verif_run_tests", "--ref-model-path", SCRIPTS / "tosa-jit-reference-model", "-t", *tests]
    done = subprocess.run([*runner, "--no-color"], cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0 and "FAIL" not in done.stdout, done.stdout + done.stderr
    assert done.stdout.count("tosa_refmodel_sut_run: Result") == len(tests) == 8
