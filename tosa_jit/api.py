"""The functions that `tosa_jit` exports."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from tosa_jit.dtypes import Array
from tosa_jit.errors import InputError
from tosa_jit.formats.graph_files import naming, parse_graph, read_graph, write_graph
from tosa_jit.ir import Graph

if TYPE_CHECKING:
    from tosa_jit.graph.model import Model
    from tosa_jit.graph.validate import Diagnostic

GraphLike: TypeAlias = Graph | str | os.PathLike[str] | bytes | bytearray | memoryview


def load(source: GraphLike, *, entry: str | None = None) -> Graph:
    """Read a graph from a `.tosa`, `.json`, `.mlir`, `.pte` or `.tflite` file, or from the bytes of a binary one.

    `entry` names the function, region or method to read: by default `main` or `forward`, or the only one. The graph is
    not validated. A Graph is returned as it is.
    """
    if isinstance(source, Graph):
        return source
    if isinstance(source, bytes | bytearray | memoryview):
        return parse_graph(bytes(source), None, entry)  # constants are views, so a mutable buffer is copied
    if isinstance(source, str | os.PathLike):
        return read_graph(Path(source), entry)
    raise InputError(f"a graph must be a Graph, a path or flatbuffer bytes, but is {type(source).__name__}")


def save(graph: GraphLike, path: str | os.PathLike[str]) -> None:
    """Write a graph in the format that the suffix names: `.tosa`, `.json` or `.mlir`. A failure changes no file."""
    write_graph(load(graph), Path(path))


def validate(graph: GraphLike, *, entry: str | None = None, **options: Any) -> list["Diagnostic"]:
    """Every way in which a graph breaks the specification; none if it is valid.

    The options are `level` (default `"8k"`), `profiles`, `extensions`, `version` and `checks`.
    """
    from tosa_jit.graph.validate import validate

    return validate(load(graph, entry=entry), **options)


def compile(graph: GraphLike, *, entry: str | None = None, **options: Any) -> "Model":
    """Check a graph and prepare it to run many times. The options are `threads`, `level`, `precise` and `custom`."""
    loaded = load(graph, entry=entry)
    from tosa_jit.graph.model import Model

    with naming(loaded.source):
        return Model(loaded, **options)


def execute(graph: GraphLike, inputs: Any = (), *, entry: str | None = None, **options: Any) -> dict[str, Array]:
    """Run a graph once, on inputs in the graph's order or by name. The outputs come by name, in the graph's order."""
    loaded = load(graph, entry=entry)
    with naming(loaded.source):
        return compile(loaded, **options).run(inputs)
