"""What every description of a tensor has. The validator and the executor need no more, so this imports little."""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tosa_jit.dtypes import Array, DType, Shape
from tosa_jit.errors import InputError
from tosa_jit.kernels.runtime.floatmode import default_float_mode

_INTEGERS = (int, np.integer)


@dataclass(frozen=True)
class Lazy(ABC):
    """A tensor that is generated when it is needed. It stands wherever an input or constant array may.

    `element` may be given as a `DType`, its name or a numpy type. `dtype` is the numpy type, as on an array.
    """

    shape: Shape
    element: DType

    def __post_init__(self) -> None:
        if type(self.element) is not DType or self.element is DType.FP64:
            from tosa_jit.datagen.values import element_type

            self._settle(element=element_type(self.element))
        if not isinstance(self.shape, Sequence):
            raise InputError(f"a shape is a sequence of sizes, not {self.shape!r}")
        self._settle(shape=tuple([natural("a size in the shape", size) for size in self.shape]))

    def _settle(self, **fields: Any) -> None:
        """Replace fields with their checked forms, while the description is being made."""
        vars(self).update(fields)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.element.numpy

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def fill(self, out: Array, threads: int | None = None) -> None:
        """Generate the data into a C-contiguous array of this size and dtype, by default on every core."""
        if (out.size, out.dtype) != (self.size, self.dtype) or not (out.flags.c_contiguous and out.flags.writeable):
            wanted, found = f"{self.dtype}{list(self.shape)}", f"{out.dtype}{list(out.shape)}"
            raise InputError(f"fill needs a writeable C-contiguous {wanted} array; this one is {found}")
        if self.size:
            with default_float_mode():
                self._generate(np.asarray(out).reshape(-1), threads)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        array = np.empty(self.shape, self.dtype)
        self.fill(array)
        return array if dtype is None else array.astype(dtype, copy=False)

    @abstractmethod
    def _generate(self, out: Array, threads: int | None) -> None:
        """Fill a flat, non-empty array."""


def natural(what: str, value: Any, limit: int = 2**64 - 1) -> int:
    """Return `value`, which must be an integer from 0 to `limit`."""
    if not isinstance(value, _INTEGERS) or not 0 <= value <= limit:
        raise InputError(f"{what} must be an integer from 0 to {limit}, not {value!r}")
    return operator.index(value)
