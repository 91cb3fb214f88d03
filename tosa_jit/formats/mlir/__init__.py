"""TOSA as MLIR text: read in the generic, attribute-dictionary and keyword syntaxes, and printed in the first."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from tosa_jit.formats.mlir import attributes
from tosa_jit.formats.mlir.from_graph import from_graph
from tosa_jit.formats.mlir.parser import parse
from tosa_jit.formats.mlir.printer import print_module
from tosa_jit.formats.mlir.program import Program
from tosa_jit.formats.mlir.syntax import Operation
from tosa_jit.formats.mlir.upgrade import upgrade
from tosa_jit.ir import Graph

SPLIT_MARKER = "// -----\n"
_SPLIT = re.compile(r"^[ \t]*+// -----[ \t\r]*+$\n?", re.MULTILINE)


class Source(NamedTuple):
    """The text of a file, or a chunk of it."""

    text: str
    file: str
    first_line: int = 1

    def split(self) -> Iterator["Source"]:
        """The chunks between lines of `// -----`, as mlir-opt's `--split-input-file` takes them."""
        line = self.first_line
        for text in _SPLIT.split(self.text):
            yield Source(text, self.file, line)
            line += text.count("\n") + 1

    def module(self) -> Operation:
        module = parse(*self)
        upgrade(module)
        return module

    def program(self) -> Program:
        return Program(self.module())

    def reprinted(self) -> Iterator[str]:
        """The upgraded text, in pieces. It keeps every function, and what a Graph cannot hold."""
        module = self.module()
        for op in module.regions[0].walk():
            if operator := attributes.OPERATORS_BY_NAME.get(op.name):
                with suppress(ValueError):  # an attribute of the wrong kind stays as it was written
                    op.attrs |= attributes.encode(op, operator, attributes.decode(op, operator))
        return print_module(module)


def print_graph(graph: Graph) -> Iterator[str]:
    return print_module(from_graph(graph))
