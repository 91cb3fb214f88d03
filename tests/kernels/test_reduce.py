"""Every tile of the reductions, of elementwise work and of transposes, reached through its shape."""

import numpy as np
import pytest
from support.layers import Net
from support.properties import assert_right, steps_of

from tosa_jit import DType
from tosa_jit.conformance.construct import Seeded


@pytest.mark.parametrize("length", [5, 9, 19, 131])
@pytest.mark.parametrize("along_columns", [True, False])
@pytest.mark.parametrize("op", ["REDUCE_SUM", "REDUCE_MAX"])
@pytest.mark.parametrize("quantized", [True, False], ids=["integer", "fp32"])
def test_each_reduction_tile(length, along_columns, op, quantized):
    net = Net(Seeded("reduce"), quantized)
    x = net.input(11, length)
    if quantized and op == "REDUCE_SUM":  # of unknown range, so that every partial sum is checked
        net.inputs[0] = net.inputs[0].astype(np.int32) << 16
        x.dtype = DType.INT32
    case = net.case(net.b.op(op, x, axis=int(along_columns)))
    (step,) = steps_of(case)
    assert (step.kernel, step.tile.along_columns) == ("reduce", along_columns)
    assert (step.tile.reducer == "checked_add") == (quantized and op == "REDUCE_SUM")
    assert length // 2 < step.tile.chain.lanes <= length or step.tile.chain.lanes >= 4
    assert assert_right(case) is not None


@pytest.mark.parametrize("columns", [1, 2, 5, 9, 19, 35, 131])
def test_each_width_of_an_elementwise_tile(columns):
    net = Net(Seeded("map"), quantized=True)
    case = net.case(net.b.maximum(*[net.b.cast(net.input(3, size), dtype=DType.INT32) for size in (columns, 1)]))
    assert steps_of(case)[-1].tile.chain.lanes <= max(columns, 3)
    assert assert_right(case) is not None


@pytest.mark.parametrize("quantized", [True, False], ids=["int8", "fp32"])
@pytest.mark.parametrize(("rows", "columns"), [(67, 3), (5, 37), (19, 9), (67, 35)])
def test_each_transposing_tile(quantized, rows, columns):
    net = Net(Seeded("transpose"), quantized)
    case = net.case(net.b.transpose(net.input(columns, rows), perms=(1, 0)))
    (step,) = steps_of(case)
    assert (step.kernel, step.tile.is_packed) == ("transpose", columns <= 4)
    assert assert_right(case) is not None
