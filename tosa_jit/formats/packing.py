"""Tensor elements to and from the bytes that a flatbuffer holds."""

import math

import numpy as np

from tosa_jit.dtypes import Array, DType, Shape
from tosa_jit.errors import FormatError

Buffer = bytes | memoryview


def packed_size(dtype: DType, count: int) -> int:
    """Bytes for `count` elements: int4 goes two to a byte, low half first; int48 takes six and bool one."""
    return count if dtype.bits == 1 else (count * dtype.bits + 7) // 8


def unpack(data: Buffer, dtype: DType, shape: Shape, owner: str) -> Array:
    """The elements at the start of `data`, as a view where the layout allows. Converters pad, so more is no fault."""
    count = math.prod(shape)
    size = packed_size(dtype, count)
    if size > len(data):
        raise FormatError(f"{owner} has {len(data)} bytes of data, but {dtype}{list(shape)} takes {size}")
    try:
        if dtype not in _REPACKED:
            return np.ndarray(shape, dtype.numpy, data)
        raw = np.frombuffer(data, np.uint8, size)
        if dtype is DType.BOOL:
            return raw.astype(bool).reshape(shape)
        if dtype is DType.INT4:
            halves: Array = np.stack([raw << 4, raw], axis=1).view(np.int8) >> 4
            return halves.ravel()[:count].reshape(shape)
        wide = np.zeros((count, 8), np.uint8)
        wide[:, 2:] = raw.reshape(count, 6)
        return (wide.view(np.int64) >> 16).reshape(shape)
    except ValueError as error:  # a negative size, or more dimensions than numpy has
        raise FormatError(f"{owner} cannot have the shape {list(shape)}: {error}") from None


def pack(array: Array, dtype: DType) -> memoryview:
    """The bytes of `array`, without a copy where the layout allows."""
    raw = np.ascontiguousarray(array, dtype.numpy).reshape(-1).view(np.uint8)
    if dtype is DType.INT4:
        halves = np.append(raw, np.zeros(raw.size % 2, np.uint8))
        raw = halves[::2] & 15 | halves[1::2] << 4
    elif dtype is DType.INT48:
        raw = raw.reshape(-1, 8)[:, :6].flatten()
    return raw.data


_REPACKED = {DType.BOOL, DType.INT4, DType.INT48}
