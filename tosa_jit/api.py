"""The functions that `tosa_jit` exports."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from tosa_jit.dtypes import Array
from tosa_jit.formats.flatbuffer_reader import decode
from tosa_jit.formats.from_document import to_graph
from tosa_jit.ir import Graph

if TYPE_CHECKING:
    from tosa_jit.graph.model import Model

GraphLike: TypeAlias = Graph | str | os.PathLike[str] | bytes


def load(source: GraphLike, *, entry: str | None = None) -> Graph:
    """Read a graph from a path or from flatbuffer bytes."""
    if isinstance(source, Graph):
        return source
    if isinstance(source, bytes):
        return to_graph(decode(source), entry)
    graph = to_graph(decode(Path(source).read_bytes()), entry)
    graph.source = os.fspath(source)
    return graph


def compile(graph: GraphLike, *, entry: str | None = None, **options: Any) -> "Model":
    """Check a graph and prepare it to run many times."""
    from tosa_jit.graph.model import Model

    return Model(load(graph, entry=entry), **options)


def execute(graph: GraphLike, inputs: Any = (), **options: Any) -> dict[str, Array]:
    """Run a graph once."""
    return compile(graph, **options).run(inputs)
