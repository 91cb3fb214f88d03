"""Turns a declarative case into a graph, runs it and judges the outputs."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tosa_jit import oracle
from tosa_jit.conformance.accuracy import graph_references
from tosa_jit.conformance.suite.executors import Executor, Job
from tosa_jit.conformance.verifier import Failure, Reference, elements_failure, verify
from tosa_jit.datagen import Lazy
from tosa_jit.dtypes import Array, DType, Shape
from tosa_jit.errors import InputError
from tosa_jit.formats.npy import restore
from tosa_jit.graph.builder import Builder
from tosa_jit.ir import Graph, Value
from tosa_jit.oracle.numerics import widen
from tosa_jit.spec import OPERATORS

UNSQUEEZE = "ai.onnx.Unsqueeze"
# Operators whose cases take inputs that are not their operands.
_OWN_INPUTS = {
    UNSQUEEZE: ["data", "axes"],
    "CONST": ["values"],
    "CONST_SHAPE": ["values"],
    "VARIABLE": ["initial_value"],
    "VARIABLE_READ": ["initial_value"],
}


def operands_of(op: str) -> tuple[list[str], list[str], bool]:
    """The inputs that a case must have, those that it may have, and whether any others form a list of tensors."""
    if op in _OWN_INPUTS:
        return _OWN_INPUTS[op], [], False
    single = [operand for operand in OPERATORS[op].inputs if not operand.variadic]
    optional = [x.name for x in single if x.default is not None or (x.scales and OPERATORS[op].scales_are_optional)]
    return [x.name for x in single if x.name not in optional], optional, len(single) < len(OPERATORS[op].inputs)


class Tensor(NamedTuple):
    """An input or output. Unsigned data travels as the bits of the signed type."""

    dtype: DType
    unsigned: bool
    shape: Shape
    data: Lazy | None
    tolerance: float | None

    @property
    def is_empty(self) -> bool:
        return 0 in self.shape


@dataclass(frozen=True)
class Case:
    """One case of a case file."""

    name: str
    op: str
    inputs: dict[str, Tensor]
    attributes: dict[str, Any]
    outputs: dict[str, Tensor]

    def run(self, executor: Executor) -> str | None:
        """Return why the executor fails this case, or None if it passes."""
        arrays = {name: np.asarray(tensor.data) for name, tensor in self.inputs.items()}
        graph = self._build(arrays)
        if len(graph.outputs) != len(self.outputs):
            return f"the case has {len(self.outputs)} outputs, but {self.op} gives {len(graph.outputs)}"
        inputs = {value.name: arrays[value.name] for value in graph.inputs}
        if any(self.inputs[name].is_empty for name in inputs):
            results = self._by_numpy(graph, arrays)  # TOSA has no empty tensors, so no executor is asked
        else:
            found = executor(Job(graph, inputs, [value.name for value in graph.outputs]))
            results = [restore(found[value.name], value.dtype) for value in graph.outputs]
        for index, ((name, output), actual) in enumerate(zip(self.outputs.items(), results, strict=True)):
            if (actual.dtype, actual.shape) != (output.dtype.numpy, output.shape):
                wanted = f"{output.dtype.numpy}{list(output.shape)}"
                return f"output '{name}': expected {wanted}, found {actual.dtype}{list(actual.shape)}"
            if failure := None if output.is_empty else self._judge(graph, arrays, index, output, actual):
                return f"output '{name}': {failure}"
        return None

    def _judge(
        self, graph: Graph, arrays: dict[str, Array], index: int, output: Tensor, actual: Array
    ) -> Failure | None:
        if output.data is not None:
            return _compare(actual, np.asarray(output.data), output)
        if output.tolerance is not None or self.op == UNSQUEEZE:
            return _compare(actual, self._by_numpy(graph, arrays)[index], output)
        references: dict[str, Reference] = graph_references(graph, [arrays[value.name] for value in graph.inputs])
        return verify(actual, references[graph.outputs[index].name])

    def _by_numpy(self, graph: Graph, arrays: dict[str, Array]) -> list[Array]:
        if self.op == UNSQUEEZE:
            return [_unsqueeze(arrays["data"], arrays["axes"])]
        return list(oracle.run(graph, [arrays[value.name] for value in graph.inputs]).values())

    def _build(self, arrays: dict[str, Array]) -> Graph:
        """The case's graph. A size of 0 becomes 1."""
        b, attributes = Builder(), dict(self.attributes)

        def given(name: str) -> Value:
            return b.input(name, self.inputs[name].dtype, [size or 1 for size in self.inputs[name].shape])

        if self.op == UNSQUEEZE:
            shape = [size or 1 for size in _unsqueeze(arrays["data"], arrays["axes"]).shape]
            return b.build(b.op("RESHAPE", given("data"), b.const(np.array(shape, np.int64), DType.SHAPE)))
        operator = OPERATORS[self.op]
        if operator.family in ("constant", "variable"):
            ((name, tensor),) = self.inputs.items()
            if operator.family == "constant":
                return b.build(b.const(arrays[name], DType.SHAPE if self.op == "CONST_SHAPE" else tensor.dtype))
            variable = attributes.get("name", "variable")
            b.variable(variable, tensor.dtype, tensor.shape, arrays[name] if name == "initial_value" else None)
            if self.op == "VARIABLE_WRITE":
                b.op("VARIABLE_WRITE", given(name), name=variable)
            return b.build(b.op("VARIABLE_READ", name=variable))

        declared = {operand.name: operand for operand in operator.inputs if not operand.variadic}
        of_shapes = operator.family == "shape"
        listed = [b.const(arrays[x], DType.SHAPE) if of_shapes else given(x) for x in self.inputs if x not in declared]
        attributes |= {operand.name: listed for operand in operator.inputs if operand.variadic}
        for name in (name for name in self.inputs if name in declared):
            dtype = DType.SHAPE if declared[name].type is DType.SHAPE else self.inputs[name].dtype
            attributes[name] = b.const(arrays[name], dtype) if declared[name].constant else given(name)
        if self.op == "CUSTOM":
            attributes["outputs"] = [(output.dtype, output.shape) for output in self.outputs.values()]
        elif any(operand.type == "out_t" for operand in operator.outputs):
            attributes["dtype"] = next(iter(self.outputs.values())).dtype
        return b.build(b.op(self.op, **attributes))


def _unsqueeze(data: Array, axes: Array) -> Array:
    try:
        return np.expand_dims(data, tuple(axes.ravel().tolist()))
    except (ValueError, TypeError, OverflowError) as error:
        raise InputError(f"the axes {axes.tolist()} do not fit data of rank {data.ndim}: {error}") from None


@np.errstate(all="ignore")
def _compare(actual: Array, expected: Array, output: Tensor) -> Failure | None:
    if actual.shape != expected.shape:
        return Failure(f"expected the shape {list(expected.shape)}, found {list(actual.shape)}")
    tolerance, bits = output.tolerance or 0, f"u{actual.itemsize}"
    if output.dtype.is_float:
        actual, expected = widen(actual), widen(expected)
        right = (
            (actual == expected) | (np.abs(actual - expected) <= tolerance) | (np.isnan(actual) & np.isnan(expected))
        )
    else:
        if output.unsigned or output.dtype is DType.BOOL:
            actual, expected = actual.view(bits), expected.view(bits)
        right = np.asarray(np.maximum(actual, expected) - np.minimum(actual, expected)).view(bits) <= tolerance
    return elements_failure("TOLERANCE", right, actual, expected, tolerance)
