"""Small graphs and processes for the tests of whole jobs."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np

from tosa_jit import Builder, DType


def doubling(shape=(1, 4)):
    """y = x + x in int32, so that a large input breaks a REQUIRE."""
    b = Builder()
    x = b.input("x", DType.INT32, shape)
    return b.build(b.add(x, x, name="y"))


def running_sum():
    b = Builder()
    b.variable("total", DType.FP32, (2,), [5, 6])
    y = b.add(b.input("x", DType.FP32, (2,)), b.variable_read(name="total"), name="y")
    b.variable_write(y, name="total")
    return b.build(y)


def counting():
    """Counts `i` up to `limit` in steps of `step`, so a step of 0 never ends."""
    b, names = Builder(), ("i", "step", "limit")
    cond, body = Builder("cond", parent=b), Builder("body", parent=b)
    i, _, limit = (cond.input(name, DType.INT32, ()) for name in names)
    going = cond.build(cond.greater(limit, i))
    i, *rest = (body.input(name, DType.INT32, ()) for name in names)
    turn = body.build([body.add(i, rest[0], name="next"), *rest])
    inputs = [b.input(name, DType.INT32, ()) for name in names]
    return b.build({"count": b.while_loop(inputs, cond_graph=going, body_graph=turn)[0]})


def assert_same(actual, expected):
    assert list(actual) == list(expected)
    for name, array in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (array.dtype, array.shape), name
        assert np.asarray(actual[name]).tobytes() == array.tobytes(), name


def start_python(code, *arguments, **environment):
    """Start a script that can import these helpers."""
    path = os.pathsep.join([str(Path(__file__).parents[1]), os.environ.get("PYTHONPATH", "")])
    env = os.environ | {"PYTHONPATH": path.rstrip(os.pathsep)} | {key: str(x) for key, x in environment.items()}
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.Popen(command, env=env, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def finish(process, status=0, timeout=300):
    """Wait for a process and return what it printed."""
    try:
        out, err = process.communicate(timeout=timeout)
    finally:
        process.kill()
    assert process.returncode == status, out[-2000:] + err[-4000:]
    return out
