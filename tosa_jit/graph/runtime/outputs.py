"""Memory for large outputs. Fresh pages cost several times as much as filling them, so it is used again."""

import math
import weakref
from typing import Any, NamedTuple

import numpy as np

from tosa_jit.dtypes import Array, Shape
from tosa_jit.kernels.runtime.memory import aligned

_KEPT = 2  # for each output: a caller in a loop still holds the last result while the next is computed
_WORTH_KEEPING = 1 << 17  # bytes; the C library keeps less by itself


def aligned_array(shape: Shape, dtype: np.dtype[Any]) -> Array:
    return np.ndarray(shape, dtype, aligned(math.prod(shape) * dtype.itemsize))


class _Loan(NamedTuple):
    memory: Array
    lent: "weakref.ref[Array]"  # the base of every array that the caller has of it


class OutputMemory:
    """An output belongs to its caller. Its memory comes back only once every view of it is gone."""

    def __init__(self) -> None:
        self._loans: dict[int, list[_Loan]] = {}

    def empty(self, output: int, shape: Shape, dtype: np.dtype[Any]) -> Array:
        size = math.prod(shape) * dtype.itemsize
        if size < _WORTH_KEEPING:
            return aligned_array(shape, dtype)
        loans = self._loans.get(output, [])
        returned = [loan for loan in loans if loan.lent() is None and loan.memory.size == size]
        memory = returned[0].memory if returned else aligned(size)
        lent = np.frombuffer(memory.data, np.uint8)  # numpy does not look for a view's base beyond a memoryview
        others = [loan for loan in loans if loan.memory is not memory]
        self._loans[output] = [_Loan(memory, weakref.ref(lent)), *others][:_KEPT]
        return np.ndarray(shape, dtype, lent)
