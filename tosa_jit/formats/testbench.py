"""Arrays as C and Verilog testbenches read them: the bits of each element in row-major order, and no header."""

import numpy as np

from tosa_jit.dtypes import Array, plain_bools
from tosa_jit.formats.files import Chunks
from tosa_jit.formats.npy import ArrayFormat

_AT_ONCE = 1 << 20  # elements


def _bits(array: Array) -> Array:
    """A row of bytes for each element, the least significant first."""
    return np.ascontiguousarray(plain_bools(array)).reshape(-1, 1).view(np.uint8)


def _raw(array: Array) -> Chunks:
    """The bytes that an exported model takes and gives."""
    yield _bits(array).reshape(-1).data


def _readmemh(array: Array) -> Chunks:
    """An element to a line, in hexadecimal, for a memory whose words are as wide as the element's storage."""
    bits = _bits(array)
    for start in range(0, len(bits), _AT_ONCE):
        yield bits[start : start + _AT_ONCE, ::-1].tobytes().hex("\n", array.itemsize).encode() + b"\n"


FORMATS = {"raw": ArrayFormat(".bin", _raw), "readmemh": ArrayFormat(".hex", _readmemh)}
