"""Choose a graph file's format, and name the file in every error."""

import mmap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from tosa_jit.errors import FormatError, LimitError, TosaError
from tosa_jit.formats.files import Chunks, read_file, to_text, write_files
from tosa_jit.ir import Graph

_MLIR_BYTECODE, _VGF = b"ML\xefR", b"VGF1"
_HEAD_BYTES = 8  # that tell a format
_BY_IDENTIFIER = {b"TOSA": "tosa", b"TFL3": "tflite", b"ET12": "pte"}  # flatbuffers have it at byte 4
_BY_SUFFIX = {".json": "json", ".mlir": "mlir", ".tflite": "tflite", ".pte": "pte"}
_PYTORCH = "this is a PyTorch file; load it with PyTorch, and give the module or program to tosa_jit.torch.compile"
_NOT_TOSA = {
    ".vgf": "this is a VGF file, which is TOSA compiled for Vulkan; use the .tosa or .mlir file that it was made from, "
    "or lower the module with ExecuTorch's TOSAPartitioner",
    ".onnx": "this is an ONNX model; convert it to TOSA with onnx-mlir (`onnx-mlir-opt --convert-onnx-to-tosa`) or "
    "torch-mlir, or give the PyTorch module that it came from to tosa_jit.torch.compile",
    ".pt": _PYTORCH,
    ".pt2": _PYTORCH,
    ".pth": _PYTORCH,
}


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
    """`tosa`, `json`, `mlir`, `bytecode`, `tflite` or `pte`. The content decides if it can, and else the suffix."""
    if data.startswith(_MLIR_BYTECODE):
        return "bytecode"
    if data[4:8] in _BY_IDENTIFIER:
        return _BY_IDENTIFIER[data[4:8]]
    suffix = ".vgf" if data.startswith(_VGF) else path.suffix.lower() if path else ""
    if suffix in _NOT_TOSA:
        raise FormatError(_NOT_TOSA[suffix])
    return _BY_SUFFIX.get(suffix, "tosa")


def reading_of(data: bytes | mmap.mmap, path: Path | None, entry: str | None) -> str | None:
    """What decides a file's graph besides its bytes; None if another program has a say."""
    form = format_of(path, data[:_HEAD_BYTES])
    if form in ("bytecode", "tflite"):
        return None
    return repr((form, entry, str(path) if form == "mlir" else None))  # operators of MLIR text name their file


def read_graph(path: Path, entry: str | None = None) -> Graph:
    return parse_graph(read_file(path), path, entry)


def parse_graph(data: bytes | mmap.mmap, path: Path | None, entry: str | None) -> Graph:
    """The graph that the bytes of a file hold. Its constants may be views of them."""
    with naming(path):
        graph = _parse(data, path, entry)
    graph.source = str(path) if path else None
    return graph


def _parse(given: Any, path: Path | None, entry: str | None) -> Graph:
    from tosa_jit.formats.flatbuffer_reader import decode
    from tosa_jit.formats.from_document import to_graph

    form = format_of(path, given[:_HEAD_BYTES])
    if form == "tosa":
        return to_graph(decode(given), entry)
    data = bytes(given)
    if form == "json":
        from tosa_jit.formats import flatbuffer_json

        return to_graph(flatbuffer_json.decode(to_text(data)), entry)
    if form == "pte":
        from tosa_jit.formats import pte

        return pte.parse(data, entry)
    from tosa_jit.formats import mlir

    if form == "mlir":
        return mlir.Source(to_text(data), str(path)).program().graph(entry)
    from tosa_jit.formats.converters import CONVERTERS, name_tflite_tensors

    graph = mlir.Source(to_text(CONVERTERS[form].convert(data)), str(path or form)).program().graph(entry)
    if form == "tflite":
        name_tflite_tensors(graph)
    return graph


def write_graph(graph: Graph, path: Path) -> None:
    with naming(path):
        try:
            write_files({path: encode_graph(graph, path.suffix.lower())})
        except MemoryError:
            raise LimitError("the graph's constants do not fit in memory") from None


def encode_graph(graph: Graph, suffix: str) -> Chunks:
    """The pieces of a `.tosa`, `.json` or `.mlir` file, stamped with the lowest version that holds the graph."""
    from tosa_jit.formats.writable import check_writable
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
