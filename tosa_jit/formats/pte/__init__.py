"""An ExecuTorch program as a graph that has the program's own inputs and outputs.

ExecuTorch passes a delegate its inputs in another order, in their memory layout, and quantized. The graph is the
delegate's, between operators that do the same.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tosa_jit.dtypes import DType
from tosa_jit.errors import FormatError, InputError, RuleError
from tosa_jit.formats.flatbuffer_reader import decode
from tosa_jit.formats.from_document import to_graph
from tosa_jit.formats.pte.reader import Call, Delegate, Method, Tensor, read_methods
from tosa_jit.graph.builder import Builder
from tosa_jit.graph.quantization import Quantization, dequantize, quantize
from tosa_jit.ir import DYNAMIC, Graph, Value

_QUANTIZE = "quantized_decomposed::quantize_per_tensor.out"
_DEQUANTIZE = "quantized_decomposed::dequantize_per_tensor.out"
_BACKENDS = {"EthosUBackend": "Ethos-U", "VgfBackend": "Vulkan (VGF)", "VulkanBackend": "Vulkan"}
# By the code of ExecuTorch's ScalarType. Unsigned data is held as its bits.
_TYPES = {
    0: DType.INT8,
    1: DType.INT8,
    2: DType.INT16,
    3: DType.INT32,
    4: DType.INT64,
    5: DType.FP16,
    6: DType.FP32,
    11: DType.BOOL,
    15: DType.BF16,
    23: DType.FP8E5M2,
    24: DType.FP8E4M3,
    27: DType.INT16,
}


def require_tosa(backends: Sequence[str]) -> None:
    """Raise unless a program has delegates, and all of them are TOSA."""
    advice = "lower the module with ExecuTorch's TOSAPartitioner, or give it to tosa_jit.torch.compile"
    for backend in backends:
        if backend != "TOSABackend":
            raise FormatError(f"this ExecuTorch program is for {_BACKENDS.get(backend, backend)}, not TOSA; {advice}")
    if not backends:
        raise FormatError(f"this ExecuTorch program has no TOSA delegate; {advice}")


def parse(data: bytes, entry: str | None) -> Graph:
    """`entry` is a method, by default `forward` or the only one. `METHOD/N` is its delegate N, as that is stored."""
    methods = read_methods(data)
    name, _, number = (entry or "").partition("/")
    name = name or (next(iter(methods)) if len(methods) == 1 else "forward")
    if name not in methods:
        raise FormatError(f"the program has no method {name!r}; it has {list(methods)}")
    method = methods[name]
    if number:
        if number not in map(str, range(len(method.delegates))):
            raise FormatError(f"{name!r} has no delegate {number}; it has {len(method.delegates)}, counted from 0")
        require_tosa([method.delegates[int(number)].backend])
        return _graph_of(method.delegates[int(number)])
    require_tosa([delegate.backend for delegate in method.delegates])
    outside = {call.target for call in method.calls if isinstance(call.target, str)} - {_QUANTIZE, _DEQUANTIZE}
    calls = [call for call in method.calls if isinstance(call.target, Delegate)]
    if outside or len(calls) != 1:
        found = f"runs {', '.join(sorted(outside))} outside TOSA" if outside else f"calls {len(calls)} delegates"
        raise FormatError(
            f"{name!r} {found}, so it is not one graph; give the module to tosa_jit.torch.compile, "
            f"or choose a delegate with the entry '{name}/0'"
        )
    try:
        return _Splicer(method, calls[0]).graph()
    except (InputError, RuleError) as error:
        raise FormatError(f"the ExecuTorch program is damaged: {error}") from None


def _graph_of(delegate: Delegate) -> Graph:
    return to_graph(decode(bytes(delegate.data)), None)


class _Splicer:
    """Follows the calls of a method that has one delegate. `values` holds each tensor with PyTorch's order of axes."""

    def __init__(self, method: Method, call: Call) -> None:
        assert isinstance(call.target, Delegate)
        self.method, self.inner, self.builder = method, _graph_of(call.target), Builder()
        self.values: dict[int, Value] = {}
        if len(call.arguments) != len(self.inner.inputs) + len(self.inner.outputs):
            raise FormatError("the delegate's graph has other inputs or outputs than the program gives it")
        self.inner_inputs = dict(zip(call.arguments, self.inner.inputs, strict=False))

    def graph(self) -> Graph:
        tensors = [index for index in self.method.inputs if isinstance(self.method.values[index], Tensor)]
        inputs = [self._input(index, place) for place, index in enumerate(tensors)]
        self.values.update(zip(tensors, inputs, strict=True))
        for call in self.method.calls:
            if isinstance(call.target, Delegate):
                self._call_delegate(call.arguments)
            else:
                self._call_conversion(call)
        outputs = list(map(self._value, self.method.outputs))
        for place, value in enumerate(outputs):
            if value not in self.inner.outputs and value not in inputs:
                value.name = f"output_{place}"
        return replace(self.inner, inputs=inputs, outputs=outputs, nodes=self.builder.nodes)

    def _tensor(self, index: int) -> Tensor:
        tensor = self.method.values[index]
        if not isinstance(tensor, Tensor) or tensor.scalar_type not in _TYPES:
            raise FormatError(f"value {index} of the program is not a tensor of a type that TOSA has")
        return tensor

    def _value(self, index: int) -> Value:
        if index not in self.values:
            raise FormatError(f"the program reads its value {index}, which is no input and no result of TOSA")
        return self.values[index]

    def _input(self, index: int, place: int) -> Value:
        """An input. The program holds only the bound of a dynamic size, so the delegate says which are dynamic."""
        tensor = self._tensor(index)
        quantized = [c.arguments[-1] for c in self.method.calls if c.target == _QUANTIZE and index in c.arguments[:1]]
        sizes = list(tensor.sizes)
        for inner in filter(None, map(self.inner_inputs.get, [index, *quantized])):
            for axis, size in zip(tensor.dim_order, inner.shape, strict=False):
                sizes[axis] = DYNAMIC if size == DYNAMIC else sizes[axis]
        name = self.inner_inputs[index].name if index in self.inner_inputs else f"input_{place}"
        return Value(name, _TYPES[tensor.scalar_type], tuple(sizes))

    def _call_delegate(self, arguments: tuple[int, ...]) -> None:
        given = {}
        for index, inner in zip(arguments, self.inner.inputs, strict=False):
            value = self._transposed(self._value(index), self._tensor(index).dim_order)
            given[inner] = self._shaped(value, inner.shape)
        for node in self.inner.nodes:
            self.builder.nodes.append(replace(node, inputs=[given.get(value, value) for value in node.inputs]))
        for index, inner in zip(arguments[len(given) :], self.inner.outputs, strict=True):
            sizes, order = self._tensor(index)[1:]
            value = self._shaped(given.get(inner, inner), tuple(sizes[axis] for axis in order))
            self.values[index] = self._transposed(value, np.argsort(order).tolist())

    def _transposed(self, value: Value, order: Sequence[int]) -> Value:
        return value if list(order) == sorted(order) else self.builder.transpose(value, perms=order)

    def _shaped(self, value: Value, shape: tuple[int, ...]) -> Value:
        """A delegate may hold a scalar as a tensor of one element."""
        return value if value.rank == len(shape) else self.builder.reshape(value, shape)

    def _call_conversion(self, call: Call) -> None:
        """The arguments are the source, the scale, zero point, least and greatest integer, types, and the result."""
        numbers = [self.method.values[index] for index in call.arguments[1:5]]
        match numbers:
            case [float(scale), int(zero_point), int(low), int(high)] if scale > 0:
                quantization = Quantization(scale, zero_point, low, high)
            case _:
                raise FormatError(f"the ExecuTorch program is damaged: {call.target} has the parameters {numbers}")
        source, result = self._value(call.arguments[0]), call.arguments[-1]
        dtype = _TYPES[self._tensor(result).scalar_type]
        floats, integers = (source.dtype, dtype) if call.target == _QUANTIZE else (dtype, source.dtype)
        if floats is not DType.FP32 or not integers.is_int:
            raise FormatError(f"{call.target} from {source.dtype} to {dtype} is not supported; its floats must be fp32")
        if call.target == _QUANTIZE:
            self.values[result] = quantize(self.builder, source, quantization, dtype)
        else:
            self.values[result] = dequantize(self.builder, source, quantization)
