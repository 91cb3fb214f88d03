"""`tosa-jit convert`."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from tosa_jit.cli import SUCCESS
from tosa_jit.cli.arguments import MODEL_FILE, add_entry, add_split
from tosa_jit.errors import InputError

if TYPE_CHECKING:
    from tosa_jit.formats.mlir import Source


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="IN", type=Path, help=MODEL_FILE)
    parser.add_argument("target", metavar="OUT", type=Path, help="a .tosa, .json or .mlir file to write")
    add_entry(parser)
    add_split(parser)


def main(args: argparse.Namespace) -> int:
    from tosa_jit.formats.files import read_file, to_text, write_files
    from tosa_jit.formats.graph_files import format_of, naming, parse_graph, write_graph

    with naming(args.source):
        data = read_file(args.source)
        whole_text = format_of(args.source, data) == "mlir" and args.target.suffix.lower() == ".mlir" and not args.entry
        if whole_text:
            from tosa_jit.formats import mlir

            source = mlir.Source(to_text(data), str(args.source))
            text = list(_reprinted(source.split() if args.split_input_file else iter([source])))
        elif args.split_input_file:
            raise InputError("--split-input-file needs MLIR text on both sides, and no --entry")
        else:
            graph = parse_graph(data, args.source, args.entry)
    if whole_text:
        write_files({args.target: map(str.encode, text)})
    else:
        write_graph(graph, args.target)
    return SUCCESS


def _reprinted(chunks: Iterator["Source"]) -> Iterator[str]:
    from tosa_jit.formats.mlir import SPLIT_MARKER

    for index, chunk in enumerate(chunks):
        if index:
            yield f"\n{SPLIT_MARKER}\n"
        yield from chunk.reprinted()
