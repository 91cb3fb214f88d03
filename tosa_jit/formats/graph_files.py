"""Choose a graph file's format, and name the file in every error."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from tosa_jit.errors import FormatError, LimitError, TosaError
from tosa_jit.formats.files import Chunks, read_file, to_text, write_files
from tosa_jit.formats.flatbuffer_reader import decode
from tosa_jit.formats.from_document import to_graph
from tosa_jit.formats.schema import IDENTIFIER
from tosa_jit.formats.writable import check_writable
from tosa_jit.ir import Graph

_MLIR_BYTECODE = b"ML\xefR"
_TEXT_FORMATS = {".json": "json", ".mlir": "mlir"}


@contextmanager
def naming(file: str | Path | None) -> Iterator[None]:
    """Begin the message of any TosaError with `file`, unless it does already."""
    try:
        yield
    except TosaError as error:
        if file is not None and not str(error).startswith(f"{file}:"):
            error.args = (f"{file}: {error}", *error.args[1:])
        raise


def format_of(path: Path | None, data: bytes) -> str:
    """`tosa`, `json` or `mlir`. Binary files are known by their content and text by its suffix."""
    if data.startswith(_MLIR_BYTECODE):
        raise FormatError(
            "this is MLIR bytecode, and only MLIR text is read; make text of it with "
            "`tosa-opt BYTECODE -o model.mlir`, or export it again with `tosa-converter-for-tflite --text`"
        )
    return "tosa" if path is None or data[4:8] == IDENTIFIER else _TEXT_FORMATS.get(path.suffix.lower(), "tosa")


def read_graph(path: Path, entry: str | None = None) -> Graph:
    with naming(path):
        graph = parse_graph(read_file(path), path, entry)
    graph.source = str(path)
    return graph


def parse_graph(data: bytes, path: Path | None, entry: str | None) -> Graph:
    form = format_of(path, data)
    if form == "tosa":
        return to_graph(decode(data), entry)
    if form == "json":
        from tosa_jit.formats import flatbuffer_json

        return to_graph(flatbuffer_json.decode(to_text(data)), entry)
    from tosa_jit.formats import mlir

    return mlir.Source(to_text(data), str(path)).program().graph(entry)


def write_graph(graph: Graph, path: Path) -> None:
    with naming(path):
        try:
            write_files({path: encode_graph(graph, path.suffix.lower())})
        except MemoryError:
            raise LimitError("the graph's constants do not fit in memory") from None


def encode_graph(graph: Graph, suffix: str) -> Chunks:
    """The pieces of a `.tosa`, `.json` or `.mlir` file, stamped with the lowest version that holds the graph."""
    from tosa_jit.graph.validate.version import lowest_version

    check_writable(graph)
    if (version := lowest_version(graph)) != graph.version:
        graph = replace(graph, version=version)
    if suffix == ".mlir":
        from tosa_jit.formats import mlir

        return map(str.encode, mlir.print_graph(graph))
    if suffix not in (".tosa", ".json"):
        raise FormatError(f"the suffix chooses the format and must be .tosa, .json or .mlir, but is '{suffix}'")
    from tosa_jit.formats import flatbuffer_writer, to_document

    document = to_document.from_graph(graph)
    if suffix == ".tosa":
        return flatbuffer_writer.encode(document)
    from tosa_jit.formats import flatbuffer_json

    return flatbuffer_json.encode(document)
