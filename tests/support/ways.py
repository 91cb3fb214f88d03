"""Runs one operator in every way that reaches different code: oracle, alone, fused, folded and fully dynamic."""

from typing import NamedTuple

import numpy as np
import pytest

import tosa_jit
from tosa_jit import Builder, DType, oracle
from tosa_jit.graph.runtime.status import always_raise
from tosa_jit.spec import OPERATORS

WAYS = ("oracle", "alone", "fused", "folded", "dynamic")
every_way = pytest.mark.parametrize("way", WAYS)
_SELECTABLE = {row.types["in_out_t"] for row in OPERATORS["SELECT"].stable}


class Tensor(NamedTuple):
    dtype: DType
    values: object


def run(way, op, *operands, **attrs):
    """Return the operator's output.

    Data operands are inputs and compile-time constants are constants, but `folded` makes all of them constants and
    `dynamic` all inputs. `fused` puts a SELECT that changes nothing before and after the operator.
    """
    b, inputs = Builder(), []

    def given(dtype, array):
        inputs.append(array)
        return b.input(f"x{len(inputs)}", dtype, array.shape)

    def wrapped(value):
        if way != "fused" or value.dtype not in _SELECTABLE:
            return value
        ones = (1,) * value.rank
        return b.select(given(DType.BOOL, np.ones(ones, bool)), value, b.const(np.zeros(ones), value.dtype))

    values = []
    for declared, (dtype, data) in zip(OPERATORS[op].inputs, operands, strict=False):
        array = np.asarray(data).astype(dtype.numpy)
        if way == "folded" or (declared.constant and way != "dynamic"):
            values.append(b.const(array, dtype))
        else:
            values.append(given(dtype, array) if declared.constant else wrapped(given(dtype, array)))
    graph = b.build({"y": wrapped(b.op(op, *values, **attrs))})
    if way == "oracle":
        return oracle.run(graph, inputs)["y"]
    return tosa_jit.execute(graph, inputs, on_unpredictable=always_raise)["y"]


def assert_values(actual, expected):
    np.testing.assert_array_equal(actual.astype(np.float64).ravel(), np.ravel(expected))
