"""MLIR as the text states it: what the parser makes, older spellings are upgraded in, and the printer prints.

An attribute is a bool, bytes (a string), a list, a dict, a type, or one of the classes below.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tosa_jit.dtypes import Array, Shape
from tosa_jit.ir import DYNAMIC, Location, Origin


@dataclass(frozen=True, slots=True)
class Element:
    """An element type, or a type that is neither tensor nor shape. Quantized types are stored as integers."""

    text: str = field(compare=False)
    storage: str
    scales: str = field(default="", compare=False)  # the list that the type of a block-scaled constant holds

    @classmethod
    def of(cls, name: str) -> "Element":
        return cls(name, name)

    def __str__(self) -> str:
        return self.text


INDEX = Element.of("index")
UNSTATED = Element.of("an unstated type")  # of a foreign operation's result, until a use states it


@dataclass(frozen=True, slots=True)
class Tensor:
    """A tensor type, whose `shape` is None if it is unranked."""

    element: Element
    shape: Shape | None
    encoding: str = field(default="", compare=False)  # it says how elements are stored, and changes none

    def __str__(self) -> str:
        sizes = ["*"] if self.shape is None else ["?" if size == DYNAMIC else str(size) for size in self.shape]
        return f"tensor<{'x'.join([*sizes, self.element.text])}{self.encoding and f', {self.encoding}'}>"


@dataclass(frozen=True, slots=True)
class ShapeType:
    length: int

    def __str__(self) -> str:
        return f"!tosa.shape<{self.length}>"


@dataclass(frozen=True, slots=True)
class Signature:
    inputs: tuple["Type", ...]
    results: tuple["Type", ...]

    def __str__(self) -> str:
        inputs, results = (", ".join(map(str, types)) for types in (self.inputs, self.results))
        bare = len(self.results) == 1 and not isinstance(self.results[0], Signature)
        return f"({inputs}) -> {results}" if bare else f"({inputs}) -> ({results})"


Type = Element | Tensor | ShapeType | Signature


@dataclass(frozen=True, slots=True)
class Number:
    """A literal as written: a float may be given as hexadecimal bits, so its meaning depends on its type."""

    text: str
    type: Element | None = None


@dataclass(frozen=True, slots=True)
class NumberArray:
    """`array<i64: 1, 2>`."""

    type: Element
    literals: tuple[str, ...]


@dataclass(eq=False, slots=True)
class Dense:
    """A tensor of constants. With a `resource`, `data` is None until the end of the file supplies it."""

    type: Tensor
    data: Array | None
    resource: str | None = None


def index_constant(sizes: Shape) -> Dense:
    return Dense(Tensor(INDEX, (len(sizes),)), np.array(sizes, np.int64))


@dataclass(frozen=True, slots=True)
class Verbatim:
    """An attribute that is kept as its text: enumerations, symbols and those of other dialects."""

    text: str


UNIT = Verbatim("unit")


@dataclass(eq=False, slots=True)
class Ssa:
    """A value. `name` has no `%`; it need not be unique, or even legal, until it is printed."""

    name: str
    type: Type


@dataclass(eq=False, slots=True)
class Region:
    """TOSA's regions have a single block. Further ones are passed over, and `skipped` is where they start."""

    arguments: list[Ssa]
    operations: list["Operation"]
    skipped: Location | None = None

    def walk(self) -> Iterator["Operation"]:
        for operation in self.operations:
            yield operation
            for region in operation.regions:
                yield from region.walk()


# Operations of other dialects that change a tensor's type, and none of its bits.
CASTS = ("tensor.cast", "quant.scast", "builtin.unrealized_conversion_cast")


class Fault(NamedTuple):
    """Why an operation has no meaning in TOSA 1.0."""

    rule: str
    reason: str


@dataclass(eq=False, slots=True)
class Operation:
    name: str
    operands: list[Ssa]
    results: list[Ssa]
    attrs: dict[str, Any] = field(default_factory=dict)
    regions: list[Region] = field(default_factory=list)
    location: Location | None = None
    spelling: str | None = None  # the name in the file, if an upgrade changed it
    fault: Fault | None = None
    origin: Origin | None = None
    liberty: Fault | None = None  # a rule that the text breaks, and an upgrade made good
    is_opaque: bool = False  # it is in another dialect's own syntax, so only its name and values are known
