"""Raw memory that kernels can use."""

from ctypes import c_ssize_t

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.kernels.lanes import LINE_BYTES


def address_of(array: Array) -> int:
    """`array.ctypes.data` at a sixth of its cost. NumPy's C interface has it right after the object's header."""
    return c_ssize_t.from_address(id(array) + object.__basicsize__).value


def aligned(size: int, zeroed: bool = False) -> Array:
    """Return `size` bytes that start on a cache line."""
    raw = (np.zeros if zeroed else np.empty)(size + LINE_BYTES, np.uint8)
    start = -address_of(raw) % LINE_BYTES
    return raw[start : start + size]
