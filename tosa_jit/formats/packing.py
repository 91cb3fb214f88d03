"""Tensor elements to and from the bytes that a flatbuffer holds."""

import math

import numpy as np

from tosa_jit.dtypes import Array, DType, Shape, plain_bools
from tosa_jit.errors import FormatError

Buffer = bytes | memoryview


def packed_size(dtype: DType, count: int) -> int:
    """Bytes for `count` elements, less any block scales. Narrow ones fill a byte from its low end; a bool takes one."""
    return count if dtype.bits == 1 else (count * dtype.bits + 7) // 8


def _regroup(fields: Array, old: int, new: int, count: int) -> Array:
    """Cut a stream of fields of `old` bits, each in a byte, into `count` fields of `new` bits."""
    group = math.lcm(old, new)
    padded = np.append(fields & ((1 << old) - 1), np.zeros(-fields.size % (group // old), np.uint8))
    kind = np.uint8 if group == 8 else np.uint32
    words = sum(column.astype(kind) << k * old for k, column in enumerate(padded.reshape(-1, group // old).T))
    cut = [np.asarray(words >> shift & (1 << new) - 1, np.uint8) for shift in range(0, group, new)]
    return np.stack(cut, axis=1).ravel()[:count]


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
        if dtype.bits < 8:
            codes = _regroup(raw, 8, dtype.bits, count).reshape(shape)
            return (
                np.asarray(np.asarray(codes << 4).view(np.int8) >> 4)
                if dtype is DType.INT4
                else codes.view(dtype.numpy)
            )
        wide = np.zeros((count, 8), np.uint8)
        wide[:, 2:] = raw.reshape(count, 6)
        return (wide.view(np.int64) >> 16).reshape(shape)
    except ValueError as error:  # a negative size, or more dimensions than numpy has
        raise FormatError(f"{owner} cannot have the shape {list(shape)}: {error}") from None


def pack(array: Array, dtype: DType) -> memoryview:
    """The bytes of `array`, without a copy where the layout allows."""
    array = plain_bools(np.ascontiguousarray(array, dtype.numpy))
    if dtype.is_float and dtype.bits < 8 and array.view(np.uint8).max(initial=0) >> dtype.bits:
        array = array.astype(np.float32).astype(dtype.numpy)  # ml_dtypes takes any spare bit for the sign
    raw = array.reshape(-1).view(np.uint8)
    if 1 < dtype.bits < 8:
        raw = _regroup(raw, dtype.bits, 8, packed_size(dtype, raw.size))
    elif dtype is DType.INT48:
        raw = raw.reshape(-1, 8)[:, :6].flatten()
    return raw.data


_REPACKED = {DType.BOOL, DType.INT4, DType.INT48, DType.FP4E2M1, DType.FP6E2M3, DType.FP6E3M2}
