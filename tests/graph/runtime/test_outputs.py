"""Large outputs belong to the caller, though their memory is used again."""

import numpy as np
import pytest

import tosa_jit
from tosa_jit import Builder, DType

SIZE = 1 << 16


@pytest.fixture
def run():
    b = Builder()
    x = b.input("x", DType.INT32, (SIZE,))
    model = tosa_jit.compile(b.build({"y": b.add(x, x)}))
    return lambda value: model.run([np.full(SIZE, value, np.int32)])["y"]


@pytest.mark.parametrize(
    "keep",
    [lambda y: y, lambda y: y[5:].view(np.uint32)[::2], memoryview, np.from_dlpack, lambda y: y.reshape(2, -1).T],
)
def test_what_the_caller_keeps_is_never_written_again(run, keep):
    kept = [keep(run(value)) for value in range(6)]
    assert [np.unique(x).tolist() for x in kept] == [[2 * value] for value in range(6)]


def test_a_loop_gets_the_same_two_blocks_back(run):
    bases = []
    for value in range(6):
        y = run(value)
        bases.append(y.base.base.obj)
    assert len(set(map(id, bases))) == 2
    assert y.flags.writeable
