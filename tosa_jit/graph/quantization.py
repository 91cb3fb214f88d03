"""PyTorch's per-tensor quantization as TOSA operators, with the same roundings."""

from typing import NamedTuple

import numpy as np

from tosa_jit.dtypes import DType
from tosa_jit.graph.builder import Builder
from tosa_jit.ir import Value


class Quantization(NamedTuple):
    """An integer `q` from `low` to `high` stands for `(q - zero_point) * scale`. Unsigned ones are held as bits."""

    scale: float
    zero_point: int
    low: int
    high: int


def quantize(b: Builder, x: Value, quantization: Quantization, dtype: DType) -> Value:
    scale, zero_point, low, high = quantization
    steps = b.clamp(b.mul(x, _scalar(1 / scale, x)), min_val=low - zero_point, max_val=high - zero_point)
    wide: Value = b.add(b.cast(steps, dtype=DType.INT32), _scalar(zero_point, x))
    return wide if dtype is DType.INT32 else b.cast(wide, dtype=dtype)


def dequantize(b: Builder, q: Value, quantization: Quantization) -> Value:
    if quantization.high > q.dtype.limits[1]:
        q = b.bitwise_and(b.cast(q, dtype=DType.INT32), _scalar((1 << q.dtype.bits) - 1, q))
    steps = b.sub(b.cast(q, dtype=DType.FP32), _scalar(quantization.zero_point, q))
    x: Value = b.mul(steps, _scalar(quantization.scale, q))
    return x


def _scalar(number: float, like: Value) -> object:
    """A number that broadcasts against `like`. It has no type, so the operator chooses it."""
    return np.full((1,) * like.rank, number).tolist()
