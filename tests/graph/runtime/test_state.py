"""Control flow, variables and CUSTOM."""

import signal
import subprocess
import sys

import numpy as np
import pytest

import tosa_jit
from tosa_jit import Builder, DType, InputError, UnpredictableError


def subgraph(parent, values, compute):
    b = Builder(parent=parent)
    return b.build(compute(b, *[b.input(f"in{k}", value.dtype, value.shape) for k, value in enumerate(values)]))


def loop(b, values, condition, body):
    return b.while_loop(values, cond_graph=subgraph(b, values, condition), body_graph=subgraph(b, values, body))


def test_a_loop_swaps_its_values_all_at_once():
    b = Builder()
    values = [b.input(name, DType.INT32, ()) for name in "nab"]
    results = loop(
        b,
        values,
        lambda b, n, *_: b.greater(n, np.int32(0)),
        lambda b, n, x, y: [b.sub(n, np.int32(1)), b.add(x, y), x],
    )
    model = tosa_jit.compile(b.build(results))
    assert [int(v) for v in model.run([np.int32(10), np.int32(1), np.int32(0)]).values()] == [0, 89, 55]
    with pytest.raises(UnpredictableError, match="result_overflows"):
        model.run([np.int32(2**31 - 1), np.int32(1), np.int32(0)])
    assert [int(v) for v in model.run([np.int32(0), np.int32(3), np.int32(4)]).values()] == [0, 3, 4]


def test_a_branch_that_is_not_taken_cannot_fail():
    b = Builder()
    condition, x = b.input("c", DType.BOOL, ()), b.input("x", DType.INT32, ())
    good = subgraph(b, [x], lambda b, x: b.abs(x))
    bad = subgraph(b, [x], lambda b, x: b.intdiv(b.const(np.int32(1)), np.int32(0)))
    model = tosa_jit.compile(b.build(b.cond_if(condition, [x], then_graph=good, else_graph=bad)))
    assert list(model.run([np.True_, np.int32(-3)]).values()) == [3]
    with pytest.raises(UnpredictableError, match="division_by_zero"):
        model.run([np.False_, np.int32(-3)])


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_ctrl_c_ends_an_endless_loop(tmp_path):
    b = Builder()
    forever = loop(b, [b.input("x", DType.BOOL, ())], lambda b, x: b.identity(x), lambda b, x: b.identity(x))
    tosa_jit.save(b.build(forever), tmp_path / "m.tosa")
    script = """if True:
        import os, signal, sys, threading, tosa_jit
        signal.signal(signal.SIGINT, signal.default_int_handler)
        model = tosa_jit.compile(sys.argv[1])
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        model.run([True])
    """
    done = subprocess.run([sys.executable, "-c", script, tmp_path / "m.tosa"], capture_output=True, timeout=120)
    assert done.returncode == -signal.SIGINT
    assert b"advance" in done.stderr


def counter(initial):
    b = Builder()
    b.variable("total", DType.FP32, (2,), initial)
    before = b.variable_read(name="total")
    b.variable_write(b.add(before, b.input("x", DType.FP32, (2,))), name="total")
    return tosa_jit.compile(b.build({"before": before}))


def test_a_variable_keeps_its_state_until_it_is_set_or_reset():
    model, step = counter(np.float32([1, 2])), [np.float32([10, 20])]
    assert [model.run(step)["before"].tolist() for _ in range(2)] == [[1, 2], [11, 22]]
    assert model.get_variable("total").tolist() == [21, 42]
    model.set_variable("total", np.float32([5, 6]))
    assert model.run(step)["before"].tolist() == [5, 6]
    model.reset_variables()
    assert model.run(step)["before"].tolist() == [1, 2]
    with pytest.raises(InputError, match="no variable 'sum'"):
        model.get_variable("sum")
    with pytest.raises(InputError, match=r"'total' must be fp32\[2\]"):
        model.set_variable("total", np.float32([1]))


def test_a_variable_without_a_value_must_be_written_first():
    model = counter(None)
    with pytest.raises(UnpredictableError, match="variable_unwritten"):
        model.run([np.float32([1, 1])])
    model.set_variable("total", np.float32([5, 6]))
    assert model.run([np.float32([1, 1])])["before"].tolist() == [5, 6]


def test_custom_calls_the_users_function():
    b = Builder()
    x = b.abs(b.input("x", DType.FP32, (3,)))
    (y,) = b.custom(
        [x], outputs=[(DType.FP32, (3,))], domain_name="d", operator_name="sort", implementation_attrs=b"\2"
    )
    graph, inputs = b.build({"y": b.negate(y)}), [np.float32([3, -1, -2])]
    custom = {("d", "sort"): lambda arrays, attrs: [np.sort(arrays[0]) * attrs[0]]}
    assert tosa_jit.execute(graph, inputs, custom=custom)["y"].tolist() == [-2, -4, -6]
    with pytest.raises(InputError, match="needs a function"):
        tosa_jit.execute(graph, inputs)
    with pytest.raises(InputError, match="has dtype float64"):
        tosa_jit.execute(graph, inputs, custom={("d", "sort"): lambda arrays, attrs: [np.zeros(3)]})
