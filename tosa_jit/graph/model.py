"""A graph that is ready to run many times."""

import os
import threading
import weakref
from collections.abc import Callable, Generator, Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tosa_jit.blocks import ports
from tosa_jit.dtypes import Array, plain_bools
from tosa_jit.errors import InputError, UnpredictableError
from tosa_jit.graph.capacity import allocating
from tosa_jit.graph.executor import Executor, new_variable
from tosa_jit.graph.infer import deciding_inputs, is_static, specialise
from tosa_jit.graph.inputs import as_array, conform, in_order
from tosa_jit.graph.lower import Context
from tosa_jit.graph.lower.context import Custom, Variable
from tosa_jit.graph.tensor.program import Program
from tosa_jit.graph.tensors import computed_tensors
from tosa_jit.graph.validate import check
from tosa_jit.ir import Graph, Value
from tosa_jit.kernels import isa
from tosa_jit.kernels.runtime.floatmode import default_float_mode
from tosa_jit.kernels.runtime.pool import thread_count

if TYPE_CHECKING:
    from tosa_jit.graph.samples import Outcome
    from tosa_jit.graph.trace import Tracer

_Compiled = TypeVar("_Compiled")
_KEPT_SPECIALISATIONS, _KEPT_TRACERS = 64, 4
_models: "weakref.WeakSet[Model]" = weakref.WeakSet()


class Model:
    """A compiled graph and the state of its variables. Calls from several threads take turns.

    A graph with dynamic shapes is compiled when it runs, once for each set of input shapes. A model pickles as its
    graph, options and variables, and is compiled again for the CPU that loads it.
    """

    @default_float_mode()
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
        self.inputs, self.outputs = ports(graph.inputs), ports(graph.outputs)
        self._deciding = deciding_inputs(graph)
        self._isa, self._custom = isa.current(), custom or {}
        self._lock = threading.RLock()
        self._variables: dict[str, Variable] = {}
        self._options = {"threads": threads, "level": level, "precise": precise, "custom": custom}
        context = self._context()
        with allocating(f"a variable of graph '{graph.name}'"):
            self._variables.update((name, new_variable(value, context)) for name, value in graph.variables.items())
        self.reset_variables()
        self._specialised: dict[Hashable, Executor] = {}
        self._tracers: dict[Hashable, Tracer] = {}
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
            given if hasattr(given, "shape") and value not in self._deciding else as_array(given, f"'{value.name}'")
            for given, value in zip(inputs, self.inputs, strict=True)
        ]
        key = tuple(
            repr(array.tolist()) if value in self._deciding else tuple(array.shape)
            for array, value in zip(arrays, self.inputs, strict=True)
        )

        def build() -> Executor:
            static = specialise(self.graph, arrays)
            if self.level != "none":
                check(static, self.level)
            return Executor(static, self._context())

        return _recall(self._specialised, key, build, _KEPT_SPECIALISATIONS)

    def map(
        self, samples: Iterable[Any], *, start: int = 0, scheduler: Any = None, progress: bool = True
    ) -> Generator["Outcome", None, None]:
        """Yield the outputs of each sample from `start` on, in order, or a `FailedSample` for one that cannot run.

        A sample is what `run` takes, or one array. `scheduler` is a Dask address or client. The progress bar
        appears only on a terminal.
        """
        from tosa_jit.graph.samples import map_samples

        return map_samples(self, samples, start, scheduler, progress)

    @property
    def tensors(self) -> dict[str, Value]:
        """What `trace` gives by default: the results of the outermost graph's operators, by name and in order."""
        return computed_tensors(self.graph)

    def trace(self, inputs: Any = (), names: Iterable[str] | str | None = None) -> dict[str, Array]:
        """Like `run`, but the outputs are followed by the named tensors: by default, all that operators compute."""
        from tosa_jit.graph.trace import Tracer, select

        inputs = in_order(inputs, self.inputs)
        chosen = None if names is None else (names,) if isinstance(names, str) else tuple(names)
        with self._lock:
            graph = self.executor(inputs).graph

            def build() -> Tracer:
                return Tracer(graph, select(graph, chosen), self._context())

            return _recall(self._tracers, (graph, chosen), build, _KEPT_TRACERS).run(inputs)

    @default_float_mode()
    def bounds(self, inputs: Any = ()) -> dict[str, Array]:
        """The bound tensor of the specification's dot-product check, for each output that such an operator gives.

        It needs `precise=True`, and leaves the variables as they are.
        """
        from tosa_jit.graph.bounds import operands_of, output_bounds
        from tosa_jit.graph.trace import Tracer

        if not self.precise:
            raise InputError("bounds are computed in fp64: compile the model with precise=True")
        inputs = in_order(inputs, self.inputs)
        with self._lock:
            graph, state = self.executor(inputs).graph, self._state()
            wanted = operands_of(graph)
            tracer = _recall(self._tracers, graph, lambda: Tracer(graph, wanted, self._context()), _KEPT_TRACERS)
            try:
                found = tracer.run(inputs)
            finally:
                self._restore(state)
        operands = {value: found[name] for name, value in wanted.items()}
        return output_bounds(graph, operands, lambda bounding: Executor(bounding, self._context()))

    def _state(self) -> list[Array]:
        return [part.array.copy() for variable in self._variables.values() for part in variable]

    def _restore(self, state: Sequence[Array]) -> None:
        for part, saved in zip(
            (part for variable in self._variables.values() for part in variable), state, strict=True
        ):
            part.array[...] = saved

    def __getstate__(self) -> tuple[Graph, Mapping[str, Any], list[Array]]:
        with self._lock:
            return self.graph, self._options, self._state()

    def __setstate__(self, saved: tuple[Graph, Mapping[str, Any], list[Array]]) -> None:
        Model.__init__(self, saved[0], **saved[1])
        self._restore(saved[2])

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

    @default_float_mode()
    def set_variable(self, name: str, array: Any) -> None:
        with self._lock:
            value, written = self._variable(name)
            value.array[...] = plain_bools(
                conform(array, self.graph.variables[name], f"variable '{name}'", self.precise)
            )
            written.array[...] = True

    @default_float_mode()
    def reset_variables(self) -> None:
        """Give each variable its initial value. One that has none becomes unwritten."""
        with self._lock:
            for name, (value, written) in self._variables.items():
                initial = self.graph.variables[name].data
                written.array[...] = initial is not None
                if initial is not None:
                    value.array[...] = plain_bools(np.asarray(initial))


def _recall(kept: dict[Hashable, _Compiled], key: Hashable, build: Callable[[], _Compiled], most: int) -> _Compiled:
    """Find or build an entry. Only the `most` that were used last are kept."""
    found = kept[key] = kept.pop(key, None) or build()
    if len(kept) > most:
        del kept[next(iter(kept))]
    return found


def _unlock_all() -> None:
    """The child of a fork has no thread that could finish a run in progress."""
    for model in _models:
        model._lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_all)
