"""One TOSA delegate as a function from PyTorch's tensors to PyTorch's tensors."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tosa_jit import api
from tosa_jit.dtypes import Array, DType
from tosa_jit.graph.builder import Builder
from tosa_jit.graph.inputs import as_array
from tosa_jit.graph.model import Model
from tosa_jit.graph.quantization import Quantization, dequantize, quantize
from tosa_jit.ir import DYNAMIC, Value
from tosa_jit.spec.view import as_known, differ
from tosa_jit.torch.lowering import LoweringError

# The types that numpy lacks, and what their bits cross as.
_BITS = {torch.bfloat16: np.int16, torch.float8_e4m3fn: np.int8, torch.float8_e5m2: np.int8}


class Port(NamedTuple):
    """How a tensor crosses the boundary. A step that it does not need is None.

    place       among the delegate's arguments or results
    value       the graph's input or output
    dtype       of an input once it is quantized, or of an output once it is dequantized
    is_scalar   it has rank 0, which the graph may hold as one element
    axes        the transposition between PyTorch's order of axes and that in memory, which the graph has
    conversion  quantizes an input, or dequantizes an output
    """

    place: int
    value: Value
    dtype: torch.dtype
    is_scalar: bool
    axes: tuple[int, ...] | None
    conversion: Model | None


class Delegate:
    """`quantized` and `dequantized` say which arguments and results are floats that cross the boundary as integers."""

    def __init__(
        self,
        lowered: Any,
        quantized: Mapping[int, Quantization],
        dequantized: Mapping[int, Quantization],
        options: Mapping[str, Any],
    ) -> None:
        self.model = api.compile(lowered.processed_bytes, **options)
        conversion_options = {name: options[name] for name in ("threads", "on_unpredictable") if name in options}
        program = lowered.original_module
        names = program.graph_signature.user_inputs
        examples = {node.name: node.meta["val"] for node in program.graph.find_nodes(op="placeholder")}
        self._inputs = []
        for value in self.model.inputs:  # the graph leaves out those that it does not read
            port = _port(names.index(value.name), value, examples[value.name])
            self._inputs.append(_as_input(port, quantized.get(port.place), conversion_options))
        self._outputs = []
        for place, node in enumerate(program.graph.output_node().args[0]):
            port = _port(place, self.model.outputs[place], node.meta["val"])
            self._outputs.append(_as_output(port, dequantized.get(place), conversion_options))

    def arrays(self, tensors: Sequence[Tensor]) -> list[Array]:
        """The model's inputs for these arguments."""
        arrays = []
        for place, value, dtype, is_scalar, axes, conversion in self._inputs:
            tensor = tensors[place]
            array = as_array(tensor, value.name) if dtype in _BITS else tensor.numpy()
            if axes:
                array = array.transpose(axes)
            if is_scalar:
                array = array.reshape(value.shape)
            if conversion:
                (array,) = conversion.run([array]).values()
            elif dtype is torch.uint8:
                array = array.view(np.int8)
            arrays.append(array)
        return arrays

    def run(self, *tensors: Tensor) -> list[Tensor]:
        found = self.model.run(self.arrays(tensors))
        results = []
        for _, value, dtype, is_scalar, axes, conversion in self._outputs:
            array = found[value.name]
            if conversion:
                (array,) = conversion.run([array]).values()
            if axes:
                array = array.transpose(axes)
            if is_scalar:
                array = array.reshape(())
            results.append(to_tensor(array, dtype))
        return results


def to_tensor(array: Array, dtype: torch.dtype) -> Tensor:
    """The array as a tensor of `dtype`. ExecuTorch computes int64 in int32, and precise mode floats in fp64."""
    if dtype in _BITS and array.dtype != np.float64:
        return torch.from_numpy(array.view(_BITS[dtype])).view(dtype)
    tensor = torch.from_numpy(array)
    return tensor if tensor.dtype is dtype else tensor.to(dtype)


def _port(place: int, value: Value, example: Tensor) -> Port:
    order = tuple(example.dim_order())
    sizes = tuple(size if type(size) is int else DYNAMIC for size in (example.shape[axis] for axis in order))
    if order and differ(as_known(replace(value, shape=sizes)), as_known(value)):
        raise LoweringError(f"ExecuTorch gave '{value.name}' the type {value.type}, but the program has sizes {sizes}")
    axes = None if order == tuple(sorted(order)) else order
    return Port(place, value, example.dtype, not order, axes, None)


def _as_input(port: Port, quantization: Quantization | None, options: Mapping[str, Any]) -> Port:
    if quantization is None:
        return port
    b = Builder()
    q = quantize(b, b.input("x", DType.FP32, port.value.shape), quantization, port.value.dtype)
    return port._replace(conversion=Model(b.build(q), **options))


def _as_output(port: Port, quantization: Quantization | None, options: Mapping[str, Any]) -> Port:
    if port.axes:
        port = port._replace(axes=tuple(np.argsort(port.axes).tolist()))
    if quantization is None:
        return port
    b = Builder()
    x = dequantize(b, b.input("q", port.value.dtype, port.value.shape), quantization)
    return port._replace(conversion=Model(b.build(x), **options), dtype=torch.float32)
