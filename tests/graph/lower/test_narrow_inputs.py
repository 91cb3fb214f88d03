"""The range of int4 and int48 inputs."""

import numpy as np
import pytest

import tosa_jit
from tosa_jit import Builder, DType, InputError


@pytest.mark.parametrize("size", [1, 5, 1 << 16])
@pytest.mark.parametrize("dtype", [DType.INT4, DType.INT48])
def test_an_element_out_of_range_is_refused_before_anything_changes(dtype, size):
    b, top = Builder(), dtype.limits[1]
    b.variable("runs", DType.FP32, (1,), [0])
    b.variable_write(b.add(b.variable_read(name="runs"), [1]), name="runs")
    model = tosa_jit.compile(b.build({"y": b.identity(b.input("x", dtype, (size,)))}), on_unpredictable="warn")
    x = np.resize(np.array([top, -top - 1], dtype.numpy), size)
    assert model.run([x])["y"].tolist() == x.tolist()
    for wrong in (top + 1, -top - 2):
        x[-1] = wrong
        with pytest.raises(InputError, match=rf"input 'x' must be {dtype}\[{size}\], but holds {wrong}$"):
            model.run([x])
    assert model.get_variable("runs").tolist() == [1]
