"""Layers, each added to a TOSA graph and to its ONNX twin at once.

Tensors of rank 4 and 5 have their channels last in TOSA and second in the twin. An int8 twin is in QDQ form, with
uint8 activations and the graph's own scales.
"""

import math
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from perf.arithmetic import Arithmetic, Real
from perf.engines import Array

_WEIGHT_LIMIT = 63  # seven bits: the runtimes' int8 sums cannot saturate, so their outputs can be checked


class Tensor(NamedTuple):
    """A tensor of the TOSA graph, and the name of the same one in the twin."""

    real: Real
    twin: str

    @property
    def shape(self) -> tuple[int, ...]:
        return self.real.value.shape


def for_twin(array: Array) -> Array:
    """With the channels second, and int8 moved up to uint8."""
    moved = np.ascontiguousarray(np.moveaxis(array, -1, 1) if array.ndim > 3 else array)
    return moved.view(np.uint8) ^ 128 if array.dtype == np.int8 else moved


def _same(x: Tensor, kernel: Sequence[int], stride: int, dilation: int = 1) -> tuple[dict[str, Any], dict[str, Any]]:
    """The attributes, TOSA's and ONNX's, of a window that is padded so that the stride alone sets the output's size."""
    totals = [(k - 1) * dilation - (size - 1) % stride for size, k in zip(x.shape[1:-1], kernel, strict=True)]
    pads, strides = np.array([(total // 2, total - total // 2) for total in totals]), [stride] * len(kernel)
    twin = {"pads": pads.T.ravel().tolist(), "strides": strides, "kernel_shape": kernel}
    return {"pad": pads.ravel(), "stride": strides}, twin


class Net:
    """An fp32 network or, given the `samples` of its tensors from a run in fp32, an int8 one with their ranges."""

    def __init__(self, samples: Iterable[Array] | None = None) -> None:
        self.tosa, self._rng = Arithmetic(samples), np.random.default_rng(0)
        self._nodes: list[tuple[str, list[str], list[str], dict[str, Any]]] = []
        self._constants: dict[str, Array] = {}

    def _node(self, op: str, *operands: Any, **attrs: Any) -> str:
        names = [x if isinstance(x, str) else f"c{len(self._nodes)}_{index}" for index, x in enumerate(operands)]
        self._constants |= {name: np.asarray(x) for name, x in zip(names, operands, strict=True) if name is not x}
        self._nodes.append((op, names, [name := f"t{len(self._nodes)}"], attrs))
        return name

    def _linear(self, op: str, twin: str, real: Real) -> str:
        return self._node(op, twin, np.float32(real.scale), np.uint8(real.zero + 128)) if self.tosa.quantized else twin

    def _pair(self, real: Real, twin: str) -> Tensor:
        """In an int8 twin, each result is quantized and dequantized again."""
        return Tensor(real, self._linear("DequantizeLinear", self._linear("QuantizeLinear", twin, real), real))

    def _weights(self, x: Tensor, shape: Sequence[int], terms: float) -> tuple[Array, Array, Array]:
        """Random weights with output channels first, their scales, and a bias."""
        weight = self._rng.integers(-_WEIGHT_LIMIT, _WEIGHT_LIMIT + 1, shape, np.int8)
        scales = self._rng.uniform(1.6, 2.4, shape[0]) / (_WEIGHT_LIMIT * math.sqrt(terms))
        bias = self._rng.normal(0, 0.1, shape[0])
        if self.tosa.quantized:
            return weight, scales, (bias / (scales * x.real.scale)).round().astype(np.int32)
        return np.ascontiguousarray((weight.T * scales).T, np.float32), scales, bias.astype(np.float32)

    def _constant(self, array: Array, scales: Array, axis: int = 0) -> Any:
        if not self.tosa.quantized:
            return array
        zeros = np.zeros(scales.size, array.dtype)
        return self._node("DequantizeLinear", array, scales.astype(np.float32), zeros, axis=axis)

    def input(self, shape: Sequence[int]) -> Tensor:
        real = self.tosa.input(shape)
        return Tensor(real, self._linear("DequantizeLinear", "x", real))

    def conv(
        self, x: Tensor, channels: int | None, *kernel: int, stride: int = 1, dilation: int = 1, relu: bool = True
    ) -> Tensor:
        """A convolution in two or three dimensions. Without `channels` it is depthwise."""
        shape = (channels, *kernel, x.shape[-1]) if channels else (x.shape[-1], *kernel, 1)
        weight, scales, bias = self._weights(x, shape, math.prod(shape[1:]))
        op, ours = (f"CONV{len(kernel)}D", weight) if channels else ("DEPTHWISE_CONV2D", np.moveaxis(weight, 0, 2))
        (attrs, twin_attrs), dilations = _same(x, kernel, stride, dilation), [dilation] * len(kernel)
        real = self.tosa.convolve(op, x.real, ours, scales, bias, relu, dilation=dilations, **attrs)
        operands = self._constant(np.moveaxis(weight, -1, 1), scales), self._constant(bias, scales * x.real.scale)
        twin = self._node("Conv", x.twin, *operands, dilations=dilations, group=x.shape[-1] // shape[-1], **twin_attrs)
        return self._pair(real, self._node("Relu", twin) if relu else twin)

    def up_conv(self, x: Tensor, channels: int, size: int) -> Tensor:
        """A transposed convolution with a kernel of even `size`, which doubles height and width."""
        weight, scales, bias = self._weights(x, (channels, size, size, x.shape[-1]), size * size * x.shape[-1] / 4)
        crop = size // 2 - 1
        attrs = {"stride": (2, 2), "out_pad": [-crop] * 4}
        real = self.tosa.convolve("TRANSPOSE_CONV2D", x.real, weight, scales, bias, False, **attrs)
        operands = self._constant(np.moveaxis(weight, -1, 0), scales, 1), self._constant(bias, scales * x.real.scale)
        return self._pair(real, self._node("ConvTranspose", x.twin, *operands, strides=[2, 2], pads=[crop] * 4))

    def dense(self, x: Tensor, channels: int) -> Tensor:
        weight, scales, bias = self._weights(x, (channels, 1, 1, x.shape[-1]), x.shape[-1])
        rows = self.tosa.keep("RESHAPE", x.real, [math.prod(x.shape[:-1]), 1, 1, x.shape[-1]])
        real = self.tosa.convolve("CONV2D", rows, weight, scales, np.zeros_like(bias), False)
        twin = self._node("MatMul", x.twin, self._constant(weight[:, 0, 0].T, scales, 1))
        return self._pair(self.tosa.keep("RESHAPE", real, [*x.shape[:-1], channels]), twin)

    def max_pool(self, x: Tensor, size: int, stride: int) -> Tensor:
        attrs, twin_attrs = _same(x, (size, size), stride)
        real = self.tosa.keep("MAX_POOL2D", x.real, kernel=(size, size), **attrs)
        return self._pair(real, self._node("MaxPool", x.twin, **twin_attrs))

    def mean_pool(self, x: Tensor) -> Tensor:
        real = self.tosa.keep("AVG_POOL2D", x.real, x.real.zero, x.real.zero, kernel=x.shape[1:3])
        return self._pair(real, self._node("GlobalAveragePool", x.twin))

    def upsample(self, x: Tensor) -> Tensor:
        real = self.tosa.keep("RESIZE", x.real, [4, 2, 4, 2], [-1, -1], [1, 1], mode="NEAREST")
        return self._pair(real, self._node("Resize", x.twin, "", np.array([1, 1, 2, 2], np.float32), mode="nearest"))

    def concat(self, *parts: Tensor) -> Tensor:
        twin = self._node("Concat", *(x.twin for x in parts), axis=1)
        return self._pair(self.tosa.concat([x.real for x in parts]), twin)

    def add(self, x: Tensor, y: Tensor) -> Tensor:
        return self._pair(self.tosa.add(x.real, y.real), self._node("Add", x.twin, y.twin))

    def mul(self, x: Tensor, y: Tensor) -> Tensor:
        return self._pair(self.tosa.mul(x.real, y.real), self._node("Mul", x.twin, y.twin))

    def matmul(self, x: Tensor, y: Tensor) -> Tensor:
        return self._pair(self.tosa.matmul(x.real, y.real), self._node("MatMul", x.twin, y.twin))

    def sigmoid(self, x: Tensor) -> Tensor:
        return self._pair(self.tosa.function("SIGMOID", x.real), self._node("Sigmoid", x.twin))

    def reshape(self, x: Tensor, *shape: int) -> Tensor:
        return self._pair(self.tosa.keep("RESHAPE", x.real, shape), self._node("Reshape", x.twin, np.array(shape)))

    def transpose(self, x: Tensor, *perms: int) -> Tensor:
        return self._pair(self.tosa.keep("TRANSPOSE", x.real, perms=perms), self._node("Transpose", x.twin, perm=perms))

    def softmax(self, x: Tensor, factor: float) -> Tensor:
        t = self.tosa
        scaled = t.times(x.real, factor)
        powers = t.function("EXP", t.add(scaled, t.keep("REDUCE_MAX", scaled, axis=len(x.shape) - 1), "SUB"))
        real = t.mul(powers, t.function("RECIPROCAL", t.sum_rows(powers)))
        return self._pair(real, self._node("Softmax", self._node("Mul", x.twin, np.float32(factor))))

    def layer_norm(self, x: Tensor) -> Tensor:
        t, count = self.tosa, x.shape[-1]
        centred = t.add(x.real, t.times(t.sum_rows(x.real), 1 / count), "SUB")
        real = t.mul(centred, t.function("RSQRT", t.times(t.sum_rows(t.mul(centred, centred)), 1 / count)))
        return self._pair(real, self._node("LayerNormalization", x.twin, np.ones(count, np.float32), epsilon=0.0))

    def twin(self, sample: Array, output: Tensor) -> bytes:
        """The ONNX file, for an input like `sample`."""
        from onnx import helper, numpy_helper

        nodes = self._nodes[:-1] if self.tosa.quantized else self._nodes  # the output stays quantized
        kind = helper.np_dtype_to_tensor_dtype(sample.dtype)
        graph = helper.make_graph(
            [helper.make_node(op, inputs, outputs, **attrs) for op, inputs, outputs, attrs in nodes],
            "twin",
            [helper.make_tensor_value_info("x", kind, sample.shape)],
            [helper.make_tensor_value_info(nodes[-1][2][0], kind, for_twin(np.empty(output.shape)).shape)],
            [numpy_helper.from_array(array, name) for name, array in self._constants.items()],
        )
        model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
        return bytes(model.SerializeToString())
