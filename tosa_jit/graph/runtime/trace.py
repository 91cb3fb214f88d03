"""Runs of a graph that also return tensors from inside it."""

import difflib
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tosa_jit.blocks import parts, split_named
from tosa_jit.dtypes import Array
from tosa_jit.errors import InputError
from tosa_jit.graph.runtime.executor import Arenas, Executor
from tosa_jit.graph.tensors import computed_tensors, named_tensors, own_tensors
from tosa_jit.graph.variables import Variable
from tosa_jit.ir import Graph, Node, Value


def select(graph: Graph, names: Iterable[str] | None) -> dict[str, Value]:
    """The outputs and then the named tensors. The default is all that the outermost graph's operators compute."""
    known = named_tensors(graph)
    chosen = {value.name: value for value in graph.outputs}
    for name in computed_tensors(graph) if names is None else names:
        if name not in known:
            close = ", ".join(map(repr, difflib.get_close_matches(str(name), known)))
            raise InputError(f"the graph has no tensor {name!r}" + (f"; the closest are {close}" if close else ""))
        chosen[name] = known[name]
    return chosen


class Tracer:
    """A static graph compiled to return the `wanted` values under their keys.

    A value of the outermost graph becomes an output. One of a sub-graph is written to a variable of its own, so it
    comes as it last was, or not at all if that sub-graph did not run.
    """

    def __init__(
        self,
        graph: Graph,
        wanted: Mapping[str, Value],
        precise: bool,
        compile: Callable[[Graph, Mapping[str, Variable]], Executor],
    ) -> None:
        self.graph, self.wanted, outer = graph, wanted, set(own_tensors(graph))
        self._names = [port.name for name, value in wanted.items() for port in parts(replace(value, name=name))]
        aliases = [
            Node("IDENTITY", [value], [Value(name, value.dtype, value.shape)])
            for name, value in wanted.items()
            if value in outer
        ]
        inner = {value: name for name, value in wanted.items() if value not in outer}
        self._probes = {name: Variable.unwritten(value, precise) for value, name in inner.items()}
        nodes = _probed(graph, inner).nodes if inner else graph.nodes
        traced = replace(graph, nodes=nodes + aliases, outputs=[alias.outputs[0] for alias in aliases])
        self._executor = compile(traced, {_probe(name): probe for name, probe in self._probes.items()})

    def run(self, arenas: Arenas, inputs: Sequence[Any]) -> dict[str, Array]:
        for probe in self._probes.values():
            probe.written[...] = False
        found = arenas.run(self._executor, inputs)
        found |= split_named({name: probe.value.copy() for name, probe in self._probes.items() if probe.written})
        return {name: found[name] for name in self._names if name in found}


def _probe(name: str) -> str:
    return f"\udc00{name}"  # no file can name a variable so, since it has no UTF-8 form


def _probed(graph: Graph, names: Mapping[Value, str]) -> Graph:
    nodes = [
        replace(node, attrs={key: _probed(x, names) if isinstance(x, Graph) else x for key, x in node.attrs.items()})
        for node in graph.nodes
    ]
    nodes += [Node("VARIABLE_WRITE", [x], [], {"name": _probe(names[x])}) for x in own_tensors(graph) if x in names]
    return replace(graph, nodes=nodes)
