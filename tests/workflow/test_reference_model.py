"""The stand-ins for Arm's binding and command, beside the originals."""

import functools
import importlib.util
import json
import os
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest
from support.shared import SHARED, needs_shared
from support.workflow import assert_same, doubling, finish, running_sum, start_python

import tosa_jit
from tosa_jit import Builder, DType, reference_model
from tosa_jit.cli.reference_model import main
from tosa_jit.formats.graph_files import encode_graph
from tosa_jit.reference_model import GraphStatus

TOOLS = importlib.util.find_spec("tosa_tools")
needs_tools = pytest.mark.skipif(TOOLS is None, reason="needs tosa-tools")
SCRIPTS = Path(sysconfig.get_path("scripts"))
FILES = ["--tosa_file=g.tosa", "--ifm_name=x", "--ifm_file=x.npy", "--ofm_name=y", "--ofm_file=y.npy"]
X = np.int32([[1, 2, 3, 4]])


def binary(graph):
    return b"".join(encode_graph(graph, ".tosa"))


def reversing(dtype):
    b = Builder()
    return b.build(b.reverse(b.input("x", dtype, (2, 2)), axis=1, name="y"))


def invalid():
    graph = doubling()
    graph.outputs[0].shape = (1, 5)
    return graph


def wide_pooling():
    b = Builder()
    return b.build(b.max_pool2d(b.input("x", DType.INT8, (1, 1, 8193, 1)), kernel=(1, 8193), name="y"))


@pytest.fixture
def command(cli):
    return functools.partial(cli, command=main)


TYPES = (DType.BOOL, DType.INT8, DType.INT16, DType.FP16, DType.BF16, DType.FP32, DType.FP8E4M3, DType.FP8E5M2)
CALLS = {
    **{
        x.name: (reversing(x), np.array([[0, 1], [1, 1]]).astype(x.numpy).view(f"u{x.numpy.itemsize}"), {})
        for x in TYPES
    },
    "bytes": (doubling(), X.view(np.uint8).ravel(), {}),
    "transposed": (reversing(DType.FP32), np.float32([[1, 2], [3, 4]]).T, {}),
    "variable": (running_sum(), np.float32([1, 2]), {}),
    "variable from numpy": (running_sum(), np.float32([1, 2]), {"initialize_variable_tensor_from_numpy": True}),
    "overflow": (doubling(), np.int32([[0, 2**30, 0, 0]]), {}),
    "level": (wide_pooling(), np.ones((1, 1, 8193, 1), np.int8), {"tosa_level": "EIGHTK"}),
    "no level": (wide_pooling(), np.ones((1, 1, 8193, 1), np.int8), {"verbosity": "MED", "debug_mode": None}),
}


@needs_tools
@pytest.mark.parametrize("call", CALLS)
def test_run_answers_as_the_binding_does(call, monkeypatch):
    from tosa_tools import tosa_reference_model as arm

    monkeypatch.setenv("PATH", os.devnull)  # or it starts gdb on a fatal error
    graph, x, options = CALLS[call]
    expected, status = arm.run(binary(graph), [x], **options)
    for _ in range(2):  # the second call finds the model compiled
        outputs, found = reference_model.run(binary(graph), [x], **options)
        assert (found.name, int(found), str(found)) == (status.name, int(status), str(status))
        if found is GraphStatus.TOSA_VALID:
            assert_same(dict(enumerate(outputs)), dict(enumerate(expected)))


@pytest.mark.parametrize(
    ("data", "inputs", "options"),
    [
        (b"not a graph", [X], {}),
        (binary(doubling()), [], {}),
        (binary(doubling()), [X.astype(np.int64)], {}),
        (binary(doubling()), [X], {"tosa_level": "8k"}),
    ],
    ids=["graph", "count", "size", "level"],
)
def test_run_raises_value_error_as_the_binding_does(data, inputs, options):
    with pytest.raises(ValueError, match=r"Invalid|tosa_level"):
        reference_model.run(data, inputs, **options)


def test_run_reports_an_invalid_graph_by_its_status(capsys):
    assert reference_model.run(binary(invalid()), [X]) == ([], GraphStatus.TOSA_ERROR)
    assert "ADD 'y'" in capsys.readouterr().err


def test_run_gives_precise_results_bounds_and_dumps(tmp_path):
    b = Builder()
    data = binary(b.build(b.reduce_sum(b.negate(b.input("x", DType.FP32, (2,)), name="minus"), axis=0)))
    run = functools.partial(reference_model.run, data, [np.float32([1, -(2.0**-40)])], precise_mode=1)
    assert run()[0][0].tolist() == [2.0**-40 - 1]
    assert run(bounds_mode=True)[0][0].tolist() == [2.0**-40 + 1]
    run(dump_intermediates=1, fp_format="0.2", debug_filename=str(tmp_path / "log"))
    assert "Name: minus DType=float64 Rank=1 Shape=[2]\n[ -1.00  0.00 ]" in (tmp_path / "log").read_text()


def test_install_answers_to_the_bindings_names():
    code = """
        import tosa_jit
        tosa_jit.reference_model.install()
        import tosa_reference_model
        from tosa_tools.tosa_reference_model import run
        print(run.__module__, tosa_reference_model.run.__module__)
    """
    assert finish(start_python(code)).split() == ["tosa_jit.reference_model"] * 2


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
        *(
            (running_sum(), np.float32([1, 2]), ["--variable_name=total", "--variable_file=v.npy", flag])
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
