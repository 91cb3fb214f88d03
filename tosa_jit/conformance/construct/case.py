"""A graph with its inputs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from tosa_jit.blocks import split
from tosa_jit.conformance.target import CONSTANTS, WEIGHTS
from tosa_jit.datagen import Lazy
from tosa_jit.dtypes import Array, DType
from tosa_jit.ir import Graph, Node, Value
from tosa_jit.spec import OPERATORS

MAX_STORED = 64  # elements of a constant that stays in a lazy test's graph
CUSTOM_KEY = ("tosa_jit", "reverse_list")


def constant_node(value: Value) -> Node:
    """The node that gives a value which has data."""
    return Node("CONST_SHAPE" if value.dtype is DType.SHAPE else "CONST", [], [value])


def _reverse_list(inputs: list[Array], implementation_attrs: bytes) -> list[Array]:
    return inputs[::-1]


@dataclass(repr=False)
class Case:
    """`inputs` are in the graph's order. `test_set` is set if they are one of the specification's dot-product sets."""

    graph: Graph
    inputs: list[Any]
    test_set: int | None = None

    @property
    def custom(self) -> dict[tuple[str, str], Any]:
        """The `custom` option that runs the CUSTOM operator of constructed cases, which reverses its list."""
        return {CUSTOM_KEY: _reverse_list}

    @property
    def operators(self) -> list[Node]:
        """The nodes, those of sub-graphs included, that are not constants."""
        return [node for node in self.graph.walk() if node.op not in CONSTANTS]

    def materialised(self) -> "Case":
        """Replace every description of data with its array, in place, and return the case."""
        self.inputs = list(map(np.asarray, self.inputs))
        for value in (*self.graph.variables.values(), *(out for node in self.graph.walk() for out in node.outputs)):
            if isinstance(value.data, Lazy):
                value.data = np.asarray(value.data)
        return self

    def keeping(self, outputs: Sequence[Value], dead: Iterable[Node] = ()) -> "Case":
        """The case with other outputs, less all that neither they nor the nodes `dead` need."""
        needed, kept = set(outputs), set(dead)
        for node in reversed(self.graph.nodes):
            if node in kept or not node.outputs or not needed.isdisjoint(node.outputs):
                kept.add(node)
                needed.update(node.inputs)
        inputs = {value: data for value, data in zip(self.graph.inputs, self.inputs, strict=True) if value in needed}
        nodes = [node for node in self.graph.nodes if node in kept]
        graph = replace(self.graph, inputs=list(inputs), outputs=list(outputs), nodes=nodes)
        return Case(graph, list(inputs.values()), self.test_set)

    def with_constant_weights(self) -> "Case | None":
        """The case with each convolution's weights and bias as constants, or None if none of them is an input."""
        weights = {
            value
            for node in self.graph.nodes
            for operand, value in zip(OPERATORS[node.op].inputs, node.inputs, strict=False)
            if operand.name in WEIGHTS
        }
        data = dict(zip(self.graph.inputs, self.inputs, strict=True))
        constants = {value: replace(value, data=data.pop(value)) for value in self.graph.inputs if value in weights}
        nodes = list(map(constant_node, constants.values()))
        nodes += [replace(node, inputs=[constants.get(x, x) for x in node.inputs]) for node in self.graph.nodes]
        graph = replace(self.graph, inputs=list(data), nodes=nodes)
        return Case(graph, list(data.values()), self.test_set) if constants else None

    def __repr__(self) -> str:
        return "\n".join(["Case:", *_lines(self.graph, self.inputs, "  ")])

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Hypothesis would otherwise print every field of every value."""
        printer.text(repr(self))


def _data(data: Any) -> str:
    if isinstance(data, Lazy):
        fields = (f"{key}={item}" for key, item in vars(data).items() if key not in ("shape", "element"))
        return f"{type(data).__name__}({', '.join(fields)})"[:200]
    flat = (np.asarray(part).reshape(-1) for part in split(data))
    return " scaled by ".join(np.array2string(x, threshold=12, separator=", ", max_line_width=200) for x in flat)


def _lines(graph: Graph, inputs: Sequence[Any], indent: str) -> Iterable[str]:
    for name, variable in graph.variables.items():
        yield f"{indent}variable {name}: {variable.type}"
    for index, value in enumerate(graph.inputs):
        yield f"{indent}input {value.name}: {value.type}" + (f" = {_data(inputs[index])}" if inputs else "")
    for node in graph.nodes:
        arguments = [value.name for value in node.inputs] + [_data(v.data) for v in node.outputs if v.data is not None]
        arguments += [f"{key}={attr}" for key, attr in node.attrs.items() if not isinstance(attr, Graph)]
        results = ", ".join(f"{value.name}: {value.type}" for value in node.outputs)
        yield f"{indent}{results}{' = ' if results else ''}{node.op}({', '.join(arguments)})"
        for inner in node.subgraphs:
            yield from _lines(inner, (), indent + "    ")
    yield f"{indent}return {', '.join(value.name for value in graph.outputs)}"
