"""The network of `tosa-jit demo`."""

import math
from typing import Any

import numpy as np

from tosa_jit.dtypes import DType
from tosa_jit.graph.builder import Builder
from tosa_jit.ir import Graph, Value

SIZE, _CLASSES = 96, 10


def network(rng: np.random.Generator) -> Graph:
    """An int8 image classifier in the manner of MobileNet, with random weights."""
    b = Builder()

    def layer(op: str, x: Value, weights: tuple[int, ...], channels: int, relu: bool = True, **attrs: Any) -> Value:
        weight, bias = rng.integers(-127, 128, weights, np.int8), rng.integers(-1000, 1000, channels, np.int32)
        total = b.op(op, x, weight, bias, **attrs)
        scale = 1 / (50 * math.sqrt(weight.size / channels))  # keeps the activations spread over int8
        y = b.op("RESCALE", total, multiplier=round(scale * 2**36), shift=36, dtype=DType.INT8)
        activated: Value = b.op("CLAMP", y, min_val=0, max_val=127) if relu else y
        return activated

    halve = {"stride": (2, 2), "pad": (0, 1, 0, 1)}
    x = layer("CONV2D", b.input("image", DType.INT8, (1, SIZE, SIZE, 3)), (32, 3, 3, 3), 32, True, **halve)
    for width in (32, 64, 128):
        x = layer("DEPTHWISE_CONV2D", x, (3, 3, width, 1), width, True, **halve)
        x = layer("CONV2D", x, (2 * width, 1, 1, width), 2 * width)
    x = b.op("AVG_POOL2D", x, kernel=x.shape[1:3])
    x = layer("CONV2D", x, (_CLASSES, 1, 1, x.shape[3]), _CLASSES, relu=False)
    return b.build(b.op("RESHAPE", x, [1, _CLASSES], name="scores"))
