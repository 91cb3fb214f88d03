"""Commands and Python functions as backends, and the ways in which their runs end."""

import numpy as np
import pytest

from tosa_jit import Builder, DType
from tosa_jit.conformance.suite.backends import open_backend, split_words
from tosa_jit.conformance.suite.executors import Job
from tosa_jit.conformance.suite.logs import telling_line
from tosa_jit.conformance.suite.problems import Kind, Problem, attempt
from tosa_jit.errors import InputError

MOODY = """
import os, sys, time

def run(model, inputs):
    print("noise")
    match inputs["x"].item():
        case 1: raise ValueError("no such tile")
        case 2: raise NotImplementedError("later")
        case 3: os.kill(os.getpid(), 9 if os.name == "posix" else -0x3FFFFFFB)  # 0xC0000005, an access violation
        case 4: time.sleep(60)
        case 5: return None
        case 6: sys.exit(77)
        case 7: return [inputs["x"] + 1]
    return inputs["x"]
"""


def job(x, dtype=DType.INT32):
    b = Builder()
    return Job.of(b.build(b.identity(b.input("x", dtype, x.shape), name="y")), [x])


def test_a_function_is_called_again_however_its_last_run_ended(tmp_path):
    (tmp_path / "moody.py").write_text(MOODY)
    with open_backend(f"{tmp_path / 'moody.py'}:run", timeout=0.001) as backend:  # which does not limit the import

        def run(x):
            backend.timeout = 0.3 if x == 4 else 60
            return attempt(backend, job(np.int32([x])), lambda outputs: None if outputs["y"] == x else "off by one")

        problems = [run(x) for x in range(9)]
    kinds = [Kind.REFUSAL, Kind.UNSUPPORTED, Kind.CRASH, Kind.TIMEOUT, Kind.CRASH, Kind.UNSUPPORTED, Kind.WRONG]
    assert [problem and problem.kind for problem in problems] == [None, *kinds, None]
    assert problems[1].message.endswith("ValueError: no such tile")
    assert "expected an array for 'y', found NoneType" in problems[5].message


def test_a_function_gets_its_inputs_in_their_own_types():
    x = np.array([1.5], DType.BF16.numpy)
    with open_backend("tosa_jit:execute") as backend:
        assert backend(job(x, DType.BF16))["y"].tobytes() == x.tobytes()


@pytest.mark.parametrize(
    ("name", "complaint"),
    [("no_such:run", "No module named 'no_such'"), ("os:nothing", "no attribute"), ("os:sep", "is no function")],
)
def test_a_function_that_cannot_be_loaded(name, complaint):
    with pytest.raises(InputError, match=complaint):
        open_backend(name)


def test_a_backend_gets_true_as_one(tmp_path):
    (tmp_path / "raw.py").write_text("def run(model, inputs): return inputs['x'].view('i1')")
    with open_backend(f"{tmp_path / 'raw.py'}:run") as backend:
        assert backend(job(np.uint8([255, 0]).view(bool), DType.BOOL))["y"].tolist() == [1, 0]


def test_windows_paths_keep_their_backslashes():
    line = r'C:\npu\run.exe "C:\My Files\a" {desc} #1'
    assert split_words(line, escapes=False) == [r"C:\npu\run.exe", r"C:\My Files\a", "{desc}", "#1"]


def test_the_line_that_tells_is_found_in_a_long_log(tmp_path):
    (tmp_path / "log").write_text("starting\n\x1b[31ma.mlir:3:4: error: no tile\x1b[0m\n" + "%0 = op\n" * 100_000)
    assert telling_line(tmp_path / "log") == "a.mlir:3:4: error: no tile"


def test_causes_ignore_sizes_and_paths_but_not_types_or_statuses():
    def cause(status, text):
        return Problem(Kind.REFUSAL, f"the command ended with status {status}: {text}").cause

    first = cause(1, "/tmp/a1/x.mlir:3:4: bf16 %arg0 tensor<2x3xbf16> [1, 2]")
    assert first == cause(1, "/tmp/zz/x.mlir:13:9: bf16 %7 tensor<5xbf16> [4]")
    assert first != cause(2, "/tmp/a1/x.mlir:3:4: bf16 %arg0 tensor<2x3xbf16> [1, 2]")
    assert cause(1, "no fp16") != cause(1, "no fp32")


def test_a_functions_file_need_not_be_named_like_a_module(tmp_path):
    (tmp_path / "my-backend.py").write_text("def run(model, inputs): return inputs['x']")
    with open_backend(f"{tmp_path / 'my-backend.py'}:run") as backend:
        assert backend(job(np.int32([4])))["y"].tolist() == [4]


def test_a_file_that_exits_when_it_is_imported_cannot_be_loaded(tmp_path):
    (tmp_path / "script.py").write_text("def run(model, inputs): pass\nraise SystemExit")
    with pytest.raises(InputError, match="cannot be loaded: it ended with status 0"):
        open_backend(f"{tmp_path / 'script.py'}:run")


def test_a_function_that_exits_with_a_negative_status_has_crashed(tmp_path):
    (tmp_path / "exits.py").write_text("def run(model, inputs): raise SystemExit(-100)")
    with open_backend(f"{tmp_path / 'exits.py'}:run") as backend:
        assert attempt(backend, job(np.int32([4])), str) == (Kind.CRASH, "the command crashed, with status 156")
