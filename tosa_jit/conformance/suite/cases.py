"""Turns a declarative case into a graph, runs it and judges the outputs."""

import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tosa_jit import oracle
from tosa_jit.conformance.error_bounds import distance
from tosa_jit.conformance.judge import Judge
from tosa_jit.conformance.suite.executors import Executor, Job, Own
from tosa_jit.conformance.suite.problems import Kind, Problem, attempt
from tosa_jit.conformance.verifier import Failure, elements_failure
from tosa_jit.datagen import Lazy
from tosa_jit.dtypes import Array, DType, Shape
from tosa_jit.errors import InputError
from tosa_jit.formats.npy import restore
from tosa_jit.graph.builder import Builder
from tosa_jit.ir import Graph, Value
from tosa_jit.spec import OPERATORS
from tosa_jit.spec.number_formats import narrow, widen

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


@dataclass(frozen=True)
class Waves(Lazy):
    """Our stand-in for `fillFloat32`, whose formula is not published."""

    sin_step: float
    cos_step: float
    scale: float

    def _generate(self, out: Array, threads: int | None) -> None:
        i = np.arange(out.size)
        out[:] = narrow(self.scale * (np.sin(i * self.sin_step) + np.cos(i * self.cos_step)) / 2, self.element)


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
class DeclaredCase:
    """One case of a case file."""

    name: str
    root: Path  # its file, or the folder in which that was found
    op: str
    inputs: dict[str, Tensor]
    attributes: dict[str, Any]
    outputs: dict[str, Tensor]
    expected_error: None = None  # a case always has results

    @functools.cached_property
    def _arrays(self) -> dict[str, Array]:
        return {name: np.asarray(tensor.data) for name, tensor in self.inputs.items()}

    @functools.cached_property
    def graph(self) -> Graph:
        b = Builder()
        if self.op == UNSQUEEZE:
            return b.build(self._add_unsqueeze(b))
        by_family = {"constant": self._add_constant, "variable": self._add_variable}
        return b.build(by_family.get(OPERATORS[self.op].family, self._add_operator)(b))

    def run(self, executor: Executor) -> Problem | None:
        """Return why the executor does not pass this case, or None if it does."""
        graph = self.graph
        if len(graph.outputs) != len(self.outputs):
            counts = f"the case has {len(self.outputs)} outputs, but {self.op} gives {len(graph.outputs)}"
            return Problem(Kind.NO_VERDICT, counts)
        if any(self.inputs[value.name].is_empty for value in graph.inputs):
            if not isinstance(executor, Own):
                return Problem(Kind.UNSUPPORTED, "TOSA has no empty tensors")
            executor = self._on_numpy
        job = Job.of(graph, self._operands())
        problem = attempt(executor, job, self._difference)
        has_waves = any(isinstance(tensor.data, Waves) for tensor in self.inputs.values())
        if problem and problem.kind is Kind.WRONG and has_waves and self._difference(self._on_numpy(job)):
            return Problem(Kind.NO_VERDICT, f"the case does not fit tosa_jit's formula for fillFloat32: {problem}")
        return problem

    def _operands(self) -> list[Array]:
        return [self._arrays[value.name] for value in self.graph.inputs]

    def _on_numpy(self, job: Job) -> dict[str, Array]:
        return dict(zip(job.outputs, self._by_numpy(), strict=True))

    def _difference(self, found: dict[str, Array]) -> str | None:
        results = {value.name: restore(found[value.name], value.dtype) for value in self.graph.outputs}
        judge = Judge(self.graph, self._operands)
        for index, ((name, output), value) in enumerate(zip(self.outputs.items(), self.graph.outputs, strict=True)):
            actual = results[value.name]
            if (actual.dtype, actual.shape) != (output.dtype.numpy, output.shape):
                wanted = f"{output.dtype.numpy}{list(output.shape)}"
                return f"output '{name}': expected {wanted}, found {actual.dtype}{list(actual.shape)}"
            if output.is_empty:
                continue
            if output.data is not None:
                failure = _compare(actual, np.asarray(output.data), output)
            elif output.tolerance is not None or self.op == UNSQUEEZE:
                failure = _compare(actual, self._by_numpy()[index], output)
            else:
                failure = judge.failure(value.name, results)
            if failure:
                return f"output '{name}': {failure}"
        return None

    def _by_numpy(self) -> list[Array]:
        if self.op == UNSQUEEZE:
            return [_unsqueeze(self._arrays["data"], self._arrays["axes"])]
        return list(oracle.run(self.graph, self._operands()).values())

    def _input(self, b: Builder, name: str) -> Value:
        """A size of 0 becomes 1."""
        return b.input(name, self.inputs[name].dtype, [size or 1 for size in self.inputs[name].shape])

    def _add_unsqueeze(self, b: Builder) -> Any:
        shape = [size or 1 for size in _unsqueeze(self._arrays["data"], self._arrays["axes"]).shape]
        return b.op("RESHAPE", self._input(b, "data"), b.const(np.array(shape, np.int64), DType.SHAPE))

    def _add_constant(self, b: Builder) -> Any:
        dtype = DType.SHAPE if self.op == "CONST_SHAPE" else self.inputs["values"].dtype
        return b.const(self._arrays["values"], dtype)

    def _add_variable(self, b: Builder) -> Any:
        ((name, tensor),) = self.inputs.items()
        variable = self.attributes.get("name", "variable")
        b.variable(variable, tensor.dtype, tensor.shape, self._arrays.get("initial_value"))
        if self.op == "VARIABLE_WRITE":
            b.op("VARIABLE_WRITE", self._input(b, name), name=variable)
        return b.op("VARIABLE_READ", name=variable)

    def _add_operator(self, b: Builder) -> Any:
        operator, arrays = OPERATORS[self.op], self._arrays
        declared = {operand.name: operand for operand in operator.inputs if not operand.variadic}
        listed = [
            b.const(arrays[name], DType.SHAPE) if operator.family == "shape" else self._input(b, name)
            for name in self.inputs
            if name not in declared
        ]
        arguments = dict(self.attributes)
        arguments |= {operand.name: listed for operand in operator.inputs if operand.variadic}
        for name in (name for name in self.inputs if name in declared):
            dtype = DType.SHAPE if declared[name].type is DType.SHAPE else self.inputs[name].dtype
            arguments[name] = b.const(arrays[name], dtype) if declared[name].constant else self._input(b, name)
        if self.op == "CUSTOM":
            arguments["outputs"] = [(output.dtype, output.shape) for output in self.outputs.values()]
        elif any(operand.type == "out_t" for operand in operator.outputs):
            arguments["dtype"] = next(iter(self.outputs.values())).dtype
        return b.op(self.op, **arguments)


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
        right = distance(actual, expected) <= tolerance
    else:
        if output.unsigned or output.dtype is DType.BOOL:
            actual, expected = actual.view(bits), expected.view(bits)
        right = np.asarray(np.maximum(actual, expected) - np.minimum(actual, expected)).view(bits) <= tolerance
    return elements_failure("TOLERANCE", right, actual, expected, tolerance)
