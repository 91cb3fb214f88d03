"""Operators as functions on arrays."""

import inspect
from dataclasses import replace

import numpy as np
import pytest
from support.samples import operators

from tosa_jit import Builder, DType, InputError, InvalidGraphError, UnpredictableError, execute, ops, oracle
from tosa_jit.blocks import join_ports
from tosa_jit.ops import calls, generate
from tosa_jit.spec import OPERATORS
from tosa_jit.spec.number_formats import widen

CASES = {label: case for label, case in operators() if label.split()[0].lower() in ops.__all__}
RANDOM = np.random.default_rng(0)


def test_the_generated_file_is_current():
    assert generate.FILE.read_text() == generate.source(), "run `python -m tosa_jit.ops.generate`"


def test_every_operator_on_arrays_has_a_function():
    left_out = {"CONST", "CONST_SHAPE", "CUSTOM", "VARIABLE", "VARIABLE_READ", "VARIABLE_WRITE"}
    assert {name.upper() for name in ops.__all__} == OPERATORS.keys() - left_out
    assert inspect.signature(ops.conv2d).parameters["stride"].default == (1, 1)
    assert "weight: weight_t [OC, KH, KW, IC]" in ops.conv2d.__doc__


@pytest.mark.parametrize("label", CASES)
def test_each_function_equals_its_graph(label):
    case, name = CASES[label], label.split()[0]
    arrays = dict(zip(case.graph.inputs, case.inputs, strict=True))
    for node in case.graph.nodes:
        operands = [arrays[value] for value in node.inputs]
        arrays.update(zip(node.outputs, oracle.evaluate(node, operands), strict=True))
        if node.op == name:
            break
    function = getattr(ops, name.lower())
    choice = {"dtype": node.outputs[0].dtype} if "dtype" in inspect.signature(function).parameters else {}
    found = function(*operands, **node.attrs, **choice)
    found = () if found is None else found if isinstance(found, tuple) else (found,)
    results = join_ports(execute(replace(case.graph, outputs=node.outputs), case.inputs).values(), node.outputs)
    for actual, result, value in zip(found, results, node.outputs, strict=True):
        assert (actual.dtype, actual.shape) == (value.dtype.numpy, value.shape)
        expected = widen(result)
        tolerance = 0.01 * np.abs(expected[np.isfinite(expected)]).max(initial=0) if value.dtype.is_float else 0
        np.testing.assert_allclose(widen(actual), expected, rtol=0, atol=tolerance)


def test_operands_may_change_between_calls():
    x, weight = RANDOM.integers(-128, 128, (2, 1, 5, 5, 8), np.int8)
    weight, bias, zero_point = weight[:, :3, :3].copy(), np.int32([0]), np.int8([0])
    for turn in range(3):
        weight += 7
        bias[0], zero_point[0] = 1000 * turn, turn // 2
        b = Builder()
        (expected,) = execute(b.build(b.conv2d(b.const(x), weight, bias, zero_point, pad=(1, 1, 1, 1)))).values()
        np.testing.assert_array_equal(ops.conv2d(x, weight, bias, zero_point, pad=[1, 1, 1, 1]), expected)


def test_a_repeated_call_compiles_nothing(monkeypatch):
    first = ops.add(np.float32([1, 2]), [0.1, 0.2])
    monkeypatch.setattr(calls, "Model", None)
    assert ops.add(np.float32([3, 4]), [1.0, 2.0]).tolist() == [4, 6]
    assert first.tolist() == (np.float32([1, 2]) + np.float32([0.1, 0.2])).tolist()


def test_the_two_zeros_are_different_constants():
    signs = [np.signbit(ops.pad(np.float32([1]), [0, 1], zero)[1]) for zero in (0.0, -0.0)]
    assert signs == [False, True]


def test_types_follow_the_first_array():
    assert ops.exp([0.0]).dtype == np.float32
    assert ops.add([1], np.float16([2])).dtype == np.float16
    assert ops.select([True, False], [1.5, 2.5], [0, 0]).tolist() == [1.5, 0]
    assert ops.concat([np.int8([1]), [2, 3]], axis=0).tolist() == ops.concat([1], np.int8([2, 3]), axis=0).tolist()
    assert ops.gather(np.float32([[[1], [2]]]), np.int64([[1]])).tolist() == [[[2]]]
    assert ops.rescale(np.uint8([200]), 1 << 30, 30, input_unsigned=True, dtype=DType.INT16).tolist() == [200]
    wide = ops.matmul(np.int16([[[300]]]), np.int16([[[400]]]))
    assert ops.rescale(wide, 4, 2, scale32=False, dtype=DType.INT32).item() == 120000


@pytest.mark.parametrize(
    ("function", "error", "said"),
    [
        (lambda: ops.exp(np.ones(2)), InputError, "float64"),
        (lambda: ops.add(np.float16([1]), np.float32([0.1])), InvalidGraphError, "input1 fp16, input2 fp32"),
        (lambda: ops.add(np.int32([1]), [0.5]), InputError, "does not fit"),
        (lambda: ops.cast(np.int8([1])), InputError, "needs dtype"),
        (lambda: ops.avg_pool2d_adaptive(np.ones((1, 1, 1, 1), np.int8)), InputError, "needs the operand kernel"),
        (lambda: ops.reduce_sum(np.int32([1]), axis=1), InvalidGraphError, "axis"),
        (lambda: ops.intdiv([1], [0]), UnpredictableError, "division_by_zero"),
    ],
)
def test_bad_arguments_are_named(function, error, said):
    with pytest.raises(error, match=said):
        function()


def test_memory_is_bounded(monkeypatch):
    monkeypatch.setattr(calls, "KEPT_CALLS", 4)
    for size in range(1, 9):
        assert ops.abs(np.full(size, -1, np.int32)).sum() == size
    assert len(calls._compiled) == 4
    monkeypatch.setattr(calls, "KEPT_BYTES", 20_000)
    for size in (1000, 1001, 1002):
        ops.abs(np.ones(size, np.int32))
    assert len(calls._compiled) == 2
