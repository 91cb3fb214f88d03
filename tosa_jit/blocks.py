"""Block-scaled tensors. Inside a graph each is one value; to files and callers, `x` is the pair `x` and `x_scale`."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tosa_jit.dtypes import BLOCK, BLOCK_SCALED, Array, DType, Shape
from tosa_jit.ir import DYNAMIC, Value

_JOINED = {dtype.numpy for dtype in BLOCK_SCALED.values()}


def scale_name(name: str) -> str:
    return f"{name}_scale"


def scale_shape(shape: Shape) -> Shape:
    return (*shape[:-1], *(DYNAMIC if type(size) is int and size < 0 else size // BLOCK for size in shape[-1:]))


def block_shape(shape: Shape) -> Shape:
    """The shape with one block to a row. Scales broadcast against it once they have a last axis of size 1."""
    return (*scale_shape(shape), BLOCK)


def parts(value: Value) -> list[Value]:
    """The values and the scales of a block-scaled tensor. Any other is its own only part."""
    if not value.dtype.is_block_scaled:
        return [value]
    values = replace(value, dtype=value.dtype.unscaled, data=None)
    return [values, replace(values, name=scale_name(value.name), dtype=DType.FP8UE8M0, shape=scale_shape(value.shape))]


def ports(values: Iterable[Value]) -> list[Value]:
    """A graph's inputs or outputs as its callers see them."""
    return [part for value in values for part in parts(value)]


def join(values: Array, scales: Array, dtype: DType) -> Array:
    """One array of the block-scaled `dtype`."""
    joined = np.empty(block_shape(values.shape), dtype.numpy)
    joined["value"], joined["scale"] = values.reshape(joined.shape), scales[..., None]
    return joined.reshape(values.shape)


def is_joined(data: Any) -> bool:
    return isinstance(dtype := getattr(data, "dtype", None), np.dtype) and dtype in _JOINED


def split(data: Any) -> list[Any]:
    """The values and the scales of a block-scaled array or description. Anything else is its own only part."""
    if not is_joined(data):
        return [data]
    if hasattr(data, "scales"):
        return [data.values, data.scales]
    array = np.asarray(data)
    return [array["value"].copy(), array["scale"][..., ::BLOCK].copy()]


def split_named(arrays: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: part
        for name, data in arrays.items()
        for key, part in zip((name, scale_name(name)), split(data), strict=False)
    }


def join_ports(arrays: Sequence[Any], values: Sequence[Value]) -> list[Any]:
    """One array for each value, from one for each of their ports."""
    rest = iter(arrays)
    return [
        join(np.asarray(next(rest)), np.asarray(next(rest)), value.dtype) if value.dtype.is_block_scaled else next(rest)
        for value in values
    ]
