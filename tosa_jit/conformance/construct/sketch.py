"""A case under construction: a builder, with the data of each value that it has been given."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from tosa_jit.conformance.construct.case import Case
from tosa_jit.conformance.construct.choices import Choices
from tosa_jit.conformance.construct.data import Domain, describe, whole
from tosa_jit.conformance.construct.style import Style
from tosa_jit.datagen import Random, Special
from tosa_jit.dtypes import DType, Shape
from tosa_jit.graph.builder import Builder
from tosa_jit.ir import Value
from tosa_jit.spec import OPERATORS

Arguments: TypeAlias = dict[str, Any]  # an operator's operands and attributes, by name
MANY = 8  # a longer list of operands repeats one value, to keep the test small
# Small sizes, then primes and the sizes about the edges of vectors and register tiles.
_SIZES = (1, 2, 3, 4, 5, 7, 8, 1, 2, 3, 6, 9, 11, 13, 15, 16, 17, 23, 24, 31, 32, 33, 47, 48, 63, 64, 65, 97, 129, 257)


@cache
def _sizes_up_to(most: int) -> list[int]:
    return [size for size in _SIZES if size <= max(most, 1)]


@cache
def _deciding(op: str) -> list[str]:
    """The operands whose elements decide shapes."""
    return [x.name for x in OPERATORS[op].inputs if x.sizing or x.type is DType.SHAPE]


def as_list(values: Any) -> list[Any]:
    """The builder takes and gives a single value as it is, and several as a list."""
    return values if isinstance(values, list) else [values]


class Sketch:
    """`parent` is the sketch of the enclosing graph. A `reckless` one may choose what breaks a REQUIRE."""

    def __init__(self, choices: Choices, style: Style, parent: "Sketch | None" = None) -> None:
        self.choices, self.style, self.parent = choices, style, parent
        self.builder: Builder = Builder(parent=parent.builder if parent else None)
        self.data: dict[Value, Any] = {}
        self.reckless: bool = parent is None and choices.chance(style.undefined)

    def given(self, name: str, chosen: Any) -> Any:
        """The argument that the style fixes, or else `chosen`."""
        return self.style.fixed.get(name, chosen)

    def size(self, most: int) -> int:
        """The size of a dimension: in the style's range if it has one, and at most `most` if that range allows."""
        if self.style.sizes:
            low, high = self.style.sizes
            return self.choices.integer(low, max(low, min(high, most)))
        return self.choices.pick(_sizes_up_to(min(most, _SIZES[-1])))

    def room(self, beside: int) -> int:
        """How large a dimension may be whose fellows hold `beside` elements."""
        return max(2, self.style.max_elements // beside)

    def shape(self, rank: int) -> Shape:
        sizes = [1] * rank
        for order, axis in enumerate(self.choices.shuffled(range(rank)[::-1])):
            if self.style.long:
                sizes[axis] = self.choices.integer(1, 1 + (order < 3)) if order else self.choices.integer(65531, 65541)
            elif self.style.sizes:  # the range is the user's, so it alone limits the tensor
                sizes[axis] = self.choices.integer(*self.style.sizes)
            else:  # leave the later axes some room
                sizes[axis] = self.size(self.style.max_elements // math.prod(sizes) >> min(rank - order - 1, 4))
        return tuple(sizes)

    def add(self, data: Any, dtype: DType, constant: bool) -> Value:
        """An input or constant that holds `data`. A sub-graph has no inputs but its operator's."""
        if constant or self.parent:
            value = self.builder.const(data, dtype)
        else:
            value = self.builder.input(f"input_{len(self.data)}", dtype, data.shape)
        self.data[value] = data
        return value

    def tensor(self, dtype: DType, shape: Shape, domain: Domain | None = None, constant_percent: int = 30) -> Value:
        """A new operand with chosen data, which may by chance be a constant."""
        domain = whole(dtype) if domain is None or (self.reckless and domain.special == ()) else domain
        data = describe(self.choices, self.style, dtype, shape, domain, len(self.data))
        return self.add(data, dtype, self.choices.chance(constant_percent))

    def partner(self, dtype: DType, shape: Shape, domain: Domain | None = None) -> Value:
        """A further operand of the same standing as the first. In a whole graph it may be an earlier value."""
        return self.tensor(dtype, shape, domain)

    def parameter(self, dtype: DType, items: Sequence[float]) -> Value:
        """A compile-time constant operand."""
        dynamic = self.choices.chance(self.style.dynamic // (4 if dtype is DType.SHAPE else 1))
        dynamic &= dtype is not DType.SHAPE or self.reckless  # a shape as an input runs, but is not valid TOSA
        return self.add(np.array(items).astype(dtype.numpy), dtype, not dynamic)

    def shape_parameter(self, name: str, items: Sequence[int]) -> Value:
        return self.parameter(DType.SHAPE, self.given(name, items))

    def magnitude(self, value: Value) -> int:
        """A bound on the absolute values of an integer tensor."""
        data = self.data.get(value)
        if isinstance(data, np.ndarray):
            return max(-int(data.min()), int(data.max()))
        low, high = (data.low, data.high) if isinstance(data, Random | Special) else value.dtype.limits
        return int(max(-low, high))

    def emit(self, op: str, **arguments: Any) -> Any:
        """Add an operator. Its outputs get their shapes even if a shape operand is an input."""
        operands = (x for name in _deciding(op) for x in as_list(arguments.get(name)))
        unbound = [x for x in operands if isinstance(x, Value) and x.data is None and x in self.data]
        for value in unbound:
            value.data = self.data[value]
        try:
            return self.builder.op(op, **arguments)
        finally:
            for value in unbound:
                value.data = None

    def finish(self, outputs: Sequence[Value], test_set: int | None = None) -> Case:
        graph = self.builder.build(outputs)
        return Case(graph, [self.data[value] for value in graph.inputs], test_set)
