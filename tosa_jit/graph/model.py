"""A graph that is ready to run many times."""

import contextlib
import functools
import os
import threading
import weakref
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from tosa_jit.dtypes import Array
from tosa_jit.errors import InputError
from tosa_jit.graph.inputs import as_array, in_order
from tosa_jit.graph.runtime.executor import Arenas, CustomFunctions, Executor
from tosa_jit.graph.runtime.graph_file import GraphFile
from tosa_jit.graph.runtime.program import Program
from tosa_jit.graph.runtime.programs import Programs
from tosa_jit.graph.runtime.status import Handler, handler
from tosa_jit.graph.variables import Variable, Variables
from tosa_jit.ir import Graph, Value
from tosa_jit.kernels import targets
from tosa_jit.kernels.runtime.floatmode import default_float_mode
from tosa_jit.kernels.runtime.pool import thread_count

if TYPE_CHECKING:
    from tosa_jit.graph.plan.records import Plan
    from tosa_jit.graph.runtime.profile import Timing
    from tosa_jit.graph.runtime.trace import Tracer
    from tosa_jit.graph.samples import Outcome
    from tosa_jit.graph.schedule.step import Schedule

_Compiled = TypeVar("_Compiled")
_KEPT_SPECIALISATIONS, _KEPT_TRACERS = 64, 4
_models: "weakref.WeakSet[Model]" = weakref.WeakSet()


class Model:
    """A compiled graph and the state of its variables.

    Several threads can run it at once, unless it has variables or CUSTOM functions: then they take turns. A graph with
    dynamic shapes is compiled when it runs, once for each set of input shapes. A model pickles as its graph, options
    and variables, and is compiled again for the CPU that loads it.
    """

    @default_float_mode()
    def __init__(
        self,
        graph: Graph | GraphFile,
        *,
        threads: int | None = None,
        level: str = "none",
        precise: bool = False,
        custom: CustomFunctions | None = None,
        on_unpredictable: str | Handler = "raise",
    ) -> None:
        self.threads, self.level, self.precise = thread_count(threads), level, precise
        self._options: dict[str, Any] = {"threads": threads, "level": level, "precise": precise, "custom": custom}
        self._options["on_unpredictable"] = on_unpredictable
        self._custom, self._handle = custom or {}, handler(on_unpredictable)
        self._programs = Programs(graph, targets.current(), self.threads, level, precise)
        self._signature, program = self._programs.first()
        self.inputs, self.outputs = self._signature.inputs, self._signature.outputs
        self._variables = Variables(self._signature.variables, precise)
        self._takes_turns = bool(self._signature.variables or custom)
        self._lock, self._is_running = threading.RLock(), False
        self._arenas = Arenas()
        self._specialised: dict[Hashable, Executor] = {}
        self._tracers: dict[Hashable, Tracer] = {}
        self._executor = program and self._load(program)
        _models.add(self)

    @property
    def graph(self) -> Graph:
        return self._programs.graph

    def run(self, inputs: Any = (), out: Mapping[str, Array] | None = None) -> dict[str, Array]:
        """Run on inputs in the graph's order or by name. The outputs come by name and belong to the caller.

        Those that `out` names are written into its arrays, which may be inputs too.
        """
        if type(inputs) is not list or len(inputs) != len(self.inputs):
            inputs = in_order(inputs, self.inputs)
        if not self._takes_turns:
            return self._arenas.run(self._executor or self.executor(inputs), inputs, out)
        with self._turn():
            return self._arenas.run(self._executor or self.executor(inputs), inputs, out)

    @contextlib.contextmanager
    def _turn(self) -> Iterator[None]:
        with self._lock:
            if self._is_running:
                raise InputError("a CUSTOM function cannot run the model that called it")
            try:
                self._is_running = True
                yield
            finally:
                self._is_running = False

    def set_file_aside(self) -> None:
        """Stop holding the bytes of the model's file in memory, if it has one."""
        self._programs.set_file_aside()

    def _load(self, program: Program, more_variables: Mapping[str, Variable] | None = None) -> Executor:
        """Run the setup of a program that uses this model's variables and CUSTOM functions."""
        variables = {**self._variables.by_name, **(more_variables or {})}
        executor = Executor(program, f"graph '{self._signature.name}'", variables, self._custom, self._handle)
        self._programs.release()
        return executor

    def _specialisation(self, inputs: Sequence[Any]) -> tuple[Hashable, list[Any]]:
        """What decides every shape, and the inputs as things that have one."""
        arrays, key = [], []
        for given, value, decides in zip(inputs, self.inputs, self._signature.deciding, strict=True):
            arrays.append(given if hasattr(given, "shape") and not decides else as_array(given, f"'{value.name}'"))
            key.append(repr(arrays[-1].tolist()) if decides else tuple(arrays[-1].shape))
        return tuple(key), arrays

    def executor(self, inputs: Sequence[Any]) -> Executor:
        """The one for these inputs, which are in the graph's order."""
        if self._executor:
            return self._executor
        key, arrays = self._specialisation(inputs)
        with self._lock:
            return _recall(
                self._specialised,
                key,
                lambda: self._load(self._programs.specialised(key, arrays)),
                _KEPT_SPECIALISATIONS,
            )

    def static_graph(self, inputs: Any = None) -> Graph:
        """The graph with the shapes that these inputs give it. A graph that is static anyway needs none."""
        if self._executor:
            return self.graph
        if inputs is None:
            raise InputError("the graph has dynamic shapes, so this needs inputs")
        return self._programs.static_graph(self._specialisation(in_order(inputs, self.inputs))[1])

    def plan(self, inputs: Any = None) -> "Plan":
        """What the graph computes for these inputs, lowered and fused."""
        return self._programs.compiler.plan(self.static_graph(inputs))

    def schedule(self, inputs: Any = None) -> "Schedule":
        """The steps that run these inputs. They are worked out again, since a model keeps only its program."""
        return self._programs.compiler.schedule(self.static_graph(inputs))

    def explain(self, inputs: Any = None, *, assembly: bool = False) -> str:
        """The steps that the graph is compiled to, as text. A graph with dynamic shapes needs inputs."""
        from tosa_jit.graph.runtime.explain import explain

        return explain(self.schedule(inputs), assembly)

    def profile(self, inputs: Any, seconds: float = 1.0) -> list["Timing"]:
        """Run for about so long, and return a `Timing` for each step that ran."""
        from tosa_jit.graph.runtime.profile import time_steps

        inputs = in_order(inputs, self.inputs)
        graph, compiler = self.static_graph(inputs), self._programs.compiler
        steps = compiler.schedule(graph)
        with self._turn():
            return time_steps(steps, self._load(compiler.program(graph, steps)), inputs, seconds)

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
        from tosa_jit.graph.tensors import computed_tensors

        return computed_tensors(self.graph)

    def trace(self, inputs: Any = (), names: Iterable[str] | str | None = None) -> dict[str, Array]:
        """Like `run`, but the outputs are followed by the named tensors: by default, all that operators compute."""
        from tosa_jit.graph.runtime.trace import select

        inputs = in_order(inputs, self.inputs)
        chosen = None if names is None else (names,) if isinstance(names, str) else tuple(names)
        with self._turn():
            return self._tracer(inputs, chosen, functools.partial(select, names=chosen)).run(self._arenas, inputs)

    @default_float_mode()
    def bounds(self, inputs: Any = ()) -> dict[str, Array]:
        """The bound tensor of the specification's dot-product check, for each output that such an operator gives.

        It needs `precise=True`, and leaves the variables as they are.
        """
        from tosa_jit.graph.runtime.bounds import operands_of, output_bounds

        if not self.precise:
            raise InputError("bounds are computed in fp64: compile the model with precise=True")
        inputs = in_order(inputs, self.inputs)
        with self._turn():
            tracer, state = self._tracer(inputs, "bounds", operands_of), self._variables.saved()
            try:
                found = tracer.run(self._arenas, inputs)
            finally:
                self._variables.restore(state)
        operands = {value: found[name] for name, value in tracer.wanted.items()}
        return output_bounds(
            tracer.graph, operands, lambda graph: functools.partial(Arenas().run, self._compile(graph))
        )

    def _compile(self, graph: Graph, more_variables: Mapping[str, Variable] | None = None) -> Executor:
        return self._load(self._programs.compiler.program(graph), more_variables)

    def _tracer(self, inputs: Sequence[Any], name: Hashable, choose: Callable[[Graph], dict[str, Value]]) -> "Tracer":
        from tosa_jit.graph.runtime.trace import Tracer

        def build() -> Tracer:
            graph = self.static_graph(inputs)
            return Tracer(graph, choose(graph), self.precise, self._compile)

        shapes = None if self._executor else self._specialisation(inputs)[0]
        return _recall(self._tracers, (shapes, name), build, _KEPT_TRACERS)

    def __getstate__(self) -> tuple[Graph, Mapping[str, Any], list[Array]]:
        with self._lock:
            return self.graph, self._options, self._variables.saved()

    def __setstate__(self, saved: tuple[Graph, Mapping[str, Any], list[Array]]) -> None:
        Model.__init__(self, saved[0], **saved[1])
        self._variables.restore(saved[2])

    def get_variable(self, name: str) -> Array:
        """Return a copy of a variable's value."""
        with self._lock:
            return self._variables.get(name)

    def set_variable(self, name: str, array: Any) -> None:
        with self._lock:
            self._variables.set(name, array)

    def reset_variables(self) -> None:
        """Give each variable its initial value. One that has none becomes unwritten."""
        with self._lock:
            self._variables.reset()


def _recall(kept: dict[Hashable, _Compiled], key: Hashable, build: Callable[[], _Compiled], most: int) -> _Compiled:
    """Find or build an entry. Only the `most` that were used last are kept."""
    found = kept[key] = kept.pop(key, None) or build()
    if len(kept) > most:
        del kept[next(iter(kept))]
    return found


def _unlock_all() -> None:
    """The child of a fork has no thread that could finish a run in progress."""
    for model in _models:
        model._lock, model._is_running = threading.RLock(), False


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_all)
