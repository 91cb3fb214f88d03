"""The stand-in for Arm's binding, beside the original."""

import functools
import os

import numpy as np
import pytest
from support.modes import flushing
from support.stand_in import (
    ERRORS_AT_LEVEL_8K,
    X,
    binary,
    invalid,
    needs_tools,
    reversing,
    single,
    unwritten_variable,
    wide_pooling,
)
from support.workflow import assert_same, doubling, finish, running_sum, start_python

from tosa_jit import Builder, DType, reference_model
from tosa_jit.reference_model import GraphStatus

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
    "cast of NaN": (*single("CAST", np.float32([np.nan, 1.5]), dtype=DType.INT32), {}),
    "unwritten variable": (*unwritten_variable(), {}),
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


def test_a_rule_that_arm_does_not_check_is_logged_and_hides_no_other(capsys):
    b = Builder()
    data = binary(
        b.build(b.intdiv(b.cast(b.input("x", DType.FP32, (2,)), dtype=DType.INT32), b.input("d", DType.INT32, (2,))))
    )
    for divisor, status in [(1, GraphStatus.TOSA_VALID), (0, GraphStatus.TOSA_UNPREDICTABLE)]:
        (y,), found = reference_model.run(data, [np.float32([np.nan, 6]), np.int32([divisor, 2])])
        assert (y[1], found, capsys.readouterr().err.count("cast_of_nan")) == (3, status, 1)


def test_a_negative_base_is_unpredictable_with_the_mathematical_power():
    graph, x = single("POW", np.float32([-3, 2]), [2, 2])
    (y,), status = reference_model.run(binary(graph), [x])
    assert (y.tolist(), status) == ([9, 4], GraphStatus.TOSA_UNPREDICTABLE)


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


@pytest.mark.parametrize("case", ERRORS_AT_LEVEL_8K)
def test_an_error_comes_before_an_exceeded_limit(case):
    graph, x = ERRORS_AT_LEVEL_8K[case]
    assert reference_model.run(binary(graph), [x], tosa_level="EIGHTK") == ([], GraphStatus.TOSA_ERROR)


@pytest.mark.parametrize("dtype", [dtype for dtype in TYPES if dtype is not DType.BOOL], ids=str)
def test_every_bit_pattern_passes_through(dtype):
    halves = np.arange(1 << 16, dtype=np.uint16)
    bits = np.concatenate([halves, halves.repeat(2)]).view(f"u{dtype.numpy.itemsize}")
    graph, _ = single("REVERSE", bits.view(dtype.numpy), axis=0)
    with flushing():
        (y,), _ = reference_model.run(binary(graph), [bits])
    assert y.tobytes() == bits[::-1].tobytes()


@pytest.mark.parametrize("held_as", [bool, np.uint8])
@pytest.mark.parametrize(("op", "expected"), [("IDENTITY", 1), ("LOGICAL_NOT", 0)])
def test_any_byte_but_zero_is_true(held_as, op, expected):
    x = np.arange(256, dtype=np.uint8)
    (y,), _ = reference_model.run(binary(single(op, x.view(bool))[0]), [x.view(held_as)])
    assert y.view(np.uint8).tolist() == [1 - expected] + [expected] * 255


def test_dumps_show_subnormals_whatever_the_callers_mode(tmp_path):
    graph, x = single("IDENTITY", np.float32([1e-40]))
    with flushing():
        reference_model.run(binary(graph), [x], dump_intermediates=1, fp_format="0.41", debug_filename=tmp_path / "log")
    assert f"{1e-40:0.41f}" in (tmp_path / "log").read_text()
