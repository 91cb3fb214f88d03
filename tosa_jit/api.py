"""The functions that `tosa_jit` exports."""

import functools
import mmap
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from tosa_jit.dtypes import Array
from tosa_jit.errors import InputError
from tosa_jit.formats.files import open_file
from tosa_jit.formats.graph_files import naming, parse_graph, read_graph, reading_of, write_graph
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
    data = _bytes_or_path(source)
    return read_graph(data, entry) if isinstance(data, Path) else parse_graph(data, None, entry)


def _bytes_or_path(source: GraphLike) -> bytes | Path:
    if isinstance(source, bytes | bytearray | memoryview):
        return bytes(source)  # constants are views, so a mutable buffer is copied
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"a graph must be a Graph, a path or flatbuffer bytes, but is {type(source).__name__}")
    return Path(source)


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
    """Check a graph and prepare it to run many times.

    The options are `threads`, `level`, `precise`, `custom` and `on_unpredictable`.
    """
    model = _model(graph, entry, options)
    model.set_file_aside()
    return model


def execute(graph: GraphLike, inputs: Any = (), *, entry: str | None = None, **options: Any) -> dict[str, Array]:
    """Run a graph once, on inputs in the graph's order or by name. The outputs come by name, in the graph's order."""
    model = _model(graph, entry, options)
    with naming(_name(graph)):
        return model.run(inputs)


def _name(source: GraphLike) -> str | Path | None:
    if isinstance(source, Graph):
        return source.source
    return Path(source) if isinstance(source, str | os.PathLike) else None


def _model(source: GraphLike, entry: str | None, options: dict[str, Any]) -> "Model":
    """A file is parsed only if the cache lacks its program."""
    from tosa_jit.graph.model import Model
    from tosa_jit.graph.runtime.graph_file import GraphFile

    with naming(_name(source)):
        if isinstance(source, Graph):
            return Model(source, **options)
        given = _bytes_or_path(source)
        data, path = (_read_or_set_aside(given), given) if isinstance(given, Path) else (given, None)
        file = GraphFile(data, functools.partial(parse_graph, path=path, entry=entry), reading_of(data, path, entry))
        return Model(file, **options)


def _read_or_set_aside(path: Path) -> bytes | mmap.mmap:
    from tosa_jit.graph.runtime.graph_file import NEVER_HELD, set_aside

    with open_file(path) as file:
        return set_aside(file, NEVER_HELD)
