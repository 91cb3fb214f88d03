"""A graph that is ready to run many times."""

import os
import threading
import weakref
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from tosa_jit.dtypes import Array, DType
from tosa_jit.errors import InputError, UnpredictableError
from tosa_jit.graph.executor import Executor, require_memory
from tosa_jit.graph.infer import is_static, specialise
from tosa_jit.graph.inputs import as_array, conform, in_order
from tosa_jit.graph.lower import Context
from tosa_jit.graph.lower.context import Custom, Variable
from tosa_jit.graph.tensor.program import Program
from tosa_jit.graph.validate import check
from tosa_jit.ir import Graph, Value
from tosa_jit.kernels import isa
from tosa_jit.kernels.runtime.pool import thread_count

_KEPT_SPECIALISATIONS = 64
_models: "weakref.WeakSet[Model]" = weakref.WeakSet()


class Model:
    """A compiled graph and the state of its variables. Calls from several threads take turns.

    A graph with dynamic shapes is compiled when it runs, once for each set of input shapes.
    """

    def __init__(
        self,
        graph: Graph,
        *,
        threads: int | None = None,
        level: str = "none",
        precise: bool = False,
        custom: Custom | None = None,
    ) -> None:
        check(graph, level)
        self.graph, self.threads, self.level, self.precise = graph, thread_count(threads), level, precise
        self.inputs, self.outputs = graph.inputs, graph.outputs
        self._isa, self._custom = isa.current(), custom or {}
        self._lock = threading.Lock()
        self._variables: dict[str, Variable] = {}
        context = self._context()
        for name, value in graph.variables.items():
            require_memory(value.size * context.numpy(value).itemsize, f"variable '{name}'")
            self._variables[name] = Variable(context.shared(value), context.shared(Value(name, DType.BOOL, ())))
        self.reset_variables()
        self._specialised: dict[Hashable, Executor] = {}
        self._executor = Executor(graph, context) if is_static(graph) else None
        _models.add(self)

    def _context(self) -> Context:
        return Context(Program(self._isa, self.threads), self.precise, self._custom, self._variables)

    def run(self, inputs: Any = ()) -> dict[str, Array]:
        """Run on inputs in the graph's order or by name. The outputs come by name and belong to the caller."""
        if type(inputs) is not list or len(inputs) != len(self.inputs):
            inputs = in_order(inputs, self.inputs)
        with self._lock:
            return (self._executor or self.executor(inputs)).run(inputs)

    def executor(self, inputs: Sequence[Any]) -> Executor:
        """The plan that runs these inputs, which are in the graph's order."""
        if self._executor:
            return self._executor
        arrays = [
            given if hasattr(given, "shape") and value.dtype is not DType.SHAPE else as_array(given, f"'{value.name}'")
            for given, value in zip(inputs, self.inputs, strict=True)
        ]
        key = tuple(
            repr(array.tolist()) if value.dtype is DType.SHAPE else tuple(array.shape)
            for array, value in zip(arrays, self.inputs, strict=True)
        )
        executor = self._specialised.pop(key, None)
        if executor is None:
            static = specialise(self.graph, arrays)
            if self.level != "none":
                check(static, self.level)
            executor = Executor(static, self._context())
        self._specialised[key] = executor
        if len(self._specialised) > _KEPT_SPECIALISATIONS:
            del self._specialised[next(iter(self._specialised))]
        return executor

    def _variable(self, name: str) -> Variable:
        if name not in self._variables:
            raise InputError(f"there is no variable {name!r}; the graph has {list(self._variables) or 'none'}")
        return self._variables[name]

    def get_variable(self, name: str) -> Array:
        """Return a copy of a variable's value."""
        with self._lock:
            value, written = self._variable(name)
            if not written.array:
                raise UnpredictableError(f"variable '{name}' has not been written yet", "variable_unwritten")
            return value.array.copy()

    def set_variable(self, name: str, array: Any) -> None:
        with self._lock:
            value, written = self._variable(name)
            value.array[...] = conform(array, self.graph.variables[name], f"variable '{name}'", self.precise)
            written.array[...] = True

    def reset_variables(self) -> None:
        """Give each variable its initial value. One that has none becomes unwritten."""
        with self._lock:
            for name, (value, written) in self._variables.items():
                initial = self.graph.variables[name].data
                written.array[...] = initial is not None
                if initial is not None:
                    value.array[...] = np.asarray(initial)


def _unlock_all() -> None:
    """The child of a fork has no thread that could finish a run in progress."""
    for model in _models:
        model._lock = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_all)
