"""Gets the programs of one graph, from the cache or the compiler.

A program from the cache needs neither the graph nor the code that checks and compiles it, so that is imported late.
"""

import functools
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from tosa_jit.blocks import ports
from tosa_jit.graph.runtime.graph_file import GraphFile, release
from tosa_jit.graph.runtime.program import Program
from tosa_jit.graph.runtime.program_cache import ProgramCache
from tosa_jit.ir import Graph, Value
from tosa_jit.kernels.targets import Target

if TYPE_CHECKING:
    from tosa_jit.graph.runtime.compiler import Compiler

_WORTH_CACHING = 8  # operators, constants included


class Signature(NamedTuple):
    """What a model needs of its graph in order to run. It holds none of the graph's memory."""

    name: str
    inputs: list[Value]
    outputs: list[Value]
    deciding: list[bool]  # for each input, whether its elements decide shapes
    variables: dict[str, Value]


class Programs:
    def __init__(self, source: Graph | GraphFile, target: Target, threads: int, level: str, precise: bool) -> None:
        self._source, self._level, self._settings = source, level, (target, threads, precise)
        is_cached = isinstance(source, GraphFile) and source.reading is not None
        self._cache = ProgramCache(source, (self._settings, level)) if is_cached else None  # type: ignore[arg-type]

    @property
    def graph(self) -> Graph:
        return self._source.graph if isinstance(self._source, GraphFile) else self._source

    @functools.cached_property
    def compiler(self) -> "Compiler":
        from tosa_jit.graph.runtime.compiler import Compiler

        return Compiler(*self._settings)

    def first(self) -> tuple[Signature, Program | None]:
        """Check the graph. One with dynamic shapes has no program yet."""
        if found := self._cache and self._cache.read(None):
            return found  # type: ignore[no-any-return]
        from tosa_jit.graph.infer import deciding_inputs, is_static
        from tosa_jit.graph.validate import check

        check(graph := self.graph, self._level)
        inputs, outputs, deciding = ports(graph.inputs), ports(graph.outputs), deciding_inputs(graph)
        variables = dict(graph.variables)
        if isinstance(self._source, GraphFile):
            outputs = [replace(value, data=None) for value in outputs]
            variables = {name: _with_own_data(value) for name, value in variables.items()}
        signature = Signature(graph.name, inputs, outputs, [value in deciding for value in inputs], variables)
        found = signature, self.compiler.program(graph) if is_static(graph) else None
        self._keep(None, found)
        vars(self).pop("compiler", None)  # its digests hold the constants
        return found

    def static_graph(self, arrays: Sequence[Any]) -> Graph:
        from tosa_jit.graph.infer import specialise
        from tosa_jit.graph.validate import check

        static = specialise(self.graph, arrays)
        if self._level != "none":
            check(static, self._level)
        return static

    def specialised(self, key: Hashable, arrays: Sequence[Any]) -> Program:
        """`key` stands for all that the arrays decide."""
        program: Program | None = self._cache and self._cache.read(key)  # type: ignore[assignment]
        if not program:
            self._keep(key, program := self.compiler.program(self.static_graph(arrays)))
        return program

    def _keep(self, key: Hashable, compiled: Any) -> None:
        if self._cache and len(self.graph.nodes) >= _WORTH_CACHING:
            self._cache.write(key, compiled)

    def set_file_aside(self) -> None:
        if isinstance(self._source, GraphFile):
            self._source.set_aside()

    def release(self) -> None:
        if isinstance(self._source, GraphFile):
            release(self._source.data)


def _with_own_data(value: Value) -> Value:
    """A splat stays one element."""
    if value.data is None or not any(getattr(value.data, "strides", ())):
        return value
    return replace(value, data=value.data.copy())
