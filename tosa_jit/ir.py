"""The graph as every reader produces it and every later stage consumes it."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tosa_jit.dtypes import Array, DType, Shape

DYNAMIC = -1  # a dimension that is known only once the inputs are
UNSIGNED_TYPES = ("ui8", "ui16")  # the foreign types that RESCALE can read and write
_SHOWN_OF_NAME = 100  # characters


class Version(NamedTuple):
    """A version of the TOSA specification."""

    major: int
    minor: int
    patch: int = 0
    draft: bool = False

    def __str__(self) -> str:
        return f"{self.major}.{self.minor}.{self.patch}{'-draft' if self.draft else ''}"


class Location(NamedTuple):
    """Where an operator stands in a text file. Lines and columns count from 1, and a column of 0 is unknown."""

    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}" if self.column else f"{self.file}:{self.line}"


class Origin(NamedTuple):
    """What an operator was made from, as its exporter says: a layer's name, a place in the model's source, or both."""

    name: str
    place: Location | None = None

    def __str__(self) -> str:
        name = self.name if len(self.name) <= _SHOWN_OF_NAME else f"{self.name[:_SHOWN_OF_NAME]}..."
        return f"{name} at {self.place}" if name and self.place else name or str(self.place)


@dataclass(eq=False, slots=True)
class Value:
    """A tensor, or a shape (dtype SHAPE, shape `(length,)`). Values compare by identity.

    `data` is set on the output of CONST and CONST_SHAPE, and on a variable with an initial value. It has this
    shape and `dtype.numpy`, and may be read-only, unaligned or a broadcast view.
    """

    name: str
    dtype: DType
    shape: Shape
    data: Array | None = None
    unranked: bool = False  # then `shape` is empty and means nothing
    foreign_type: str | None = None  # MLIR's element type, if TOSA lacks it; `dtype` then only carries the bits
    location: Location | None = None  # of a variable or graph input

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_static(self) -> bool:
        return not self.unranked and DYNAMIC not in self.shape

    @property
    def type(self) -> str:
        """The type as messages show it, such as `i8[1,224,224,3]`."""
        sizes = "*" if self.unranked else ",".join("?" if size == DYNAMIC else str(size) for size in self.shape)
        return f"{self.dtype}[{sizes}]"


@dataclass(eq=False, slots=True)
class Node:
    """One operator. `op`, the order of operands and the keys of `attrs` are the specification's.

    Every attribute is present. Lists are tuples of int, enumerations are their names (`"PROPAGATE"`), `acc_type`
    is a `DType`, CLAMP's bounds are Python numbers, `implementation_attrs` is bytes and sub-graphs are `Graph`s.
    VARIABLE_READ and VARIABLE_WRITE have the attribute `name`, a key of the outermost graph's `variables`.
    """

    op: str
    inputs: list[Value]
    outputs: list[Value]
    attrs: dict[str, Any] = field(default_factory=dict)
    location: Location | None = None
    spelling: str | None = None  # its name in MLIR text, if that is an older one
    fault: tuple[str, str] | None = None  # the rule and the reason, if what the text says has no meaning in TOSA
    origin: Origin | None = None
    liberty: tuple[str, str] | None = None  # the rule and the reason, if the text breaks one that its reader made good

    @property
    def is_foreign(self) -> bool:
        """Whether this is an operation of another MLIR dialect. Then `op` is its full name, such as `tfl.relu`."""
        return "." in self.op

    @property
    def subgraphs(self) -> list["Graph"]:
        return [attr for attr in self.attrs.values() if isinstance(attr, Graph)]

    def __str__(self) -> str:
        """The operator, its place and its origin, to begin a message with."""
        place = f"{self.location}: " if self.location else ""
        result = f" '{self.outputs[0].name}'" if self.outputs else ""
        origin = f" (from {self.origin})" if self.origin else ""
        return f"{place}{self.op}{result}{origin}"


@dataclass(eq=False, slots=True)
class Graph:
    """Operators in an order in which they can run. A sub-graph reads nothing but its own inputs and variables.

    The entries of `variables` stand for the VARIABLE operator, which is never a node.
    """

    inputs: list[Value]
    outputs: list[Value]
    nodes: list[Node]
    variables: dict[str, Value] = field(default_factory=dict)
    name: str = "main"
    version: Version = field(default=Version(1, 0))
    source: str | None = None  # the file that it was read from

    def walk(self) -> Iterator[Node]:
        """Yield every node, each followed by those of its sub-graphs."""
        for node in self.nodes:
            yield node
            for graph in node.subgraphs:
                yield from graph.walk()
