"""Runs nodes and graphs: operand types, control flow, variables and CUSTOM."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np

from tosa_jit.blocks import join_ports, ports, split_named
from tosa_jit.dtypes import Array
from tosa_jit.errors import InputError, RuleError
from tosa_jit.ir import Graph, Node, Value
from tosa_jit.oracle import (  # noqa: F401 (they register)
    elementwise,
    fourier,
    layout,
    reductions,
    resize,
    shapes,
    variants,
    windows,
)
from tosa_jit.oracle.numerics import require
from tosa_jit.oracle.registry import ARITHMETIC, MOVEMENT
from tosa_jit.spec.number_formats import narrow, widen

Custom: TypeAlias = Mapping[tuple[str, str], Callable[[list[Array], bytes], Sequence[Array]]]


def run(
    graph: Graph,
    inputs: Sequence[Any],
    *,
    precise: bool = False,
    custom: Custom | None = None,
    variables: dict[str, Array] | None = None,
) -> dict[str, Array]:
    """Return the graph's outputs by name. `variables` holds the state between runs, and is updated in place."""
    arrays = trace(graph, inputs, precise=precise, custom=custom, variables=variables)
    return split_named({value.name: arrays[value] for value in graph.outputs})


def trace(
    graph: Graph,
    inputs: Sequence[Any],
    *,
    precise: bool = False,
    custom: Custom | None = None,
    variables: dict[str, Array] | None = None,
) -> dict[Value, Array]:
    """Like `run`, but return every value of the outermost graph. A block-scaled one is a single array."""
    if len(inputs) > len(graph.inputs) and len(inputs) == len(ports(graph.inputs)):
        inputs = join_ports(inputs, graph.inputs)
    machine = Machine(precise, custom or {}, {} if variables is None else variables)
    for name, variable in graph.variables.items():
        if variable.data is not None:
            machine.variables.setdefault(name, machine.store(variable.data, variable))
    return machine.trace(graph, [machine.store(x, value) for x, value in zip(inputs, graph.inputs, strict=True)])


def evaluate(node: Node, inputs: Sequence[Any], precise: bool = False) -> list[Array]:
    """Return the outputs of one node, given an array for each of its operands."""
    machine = Machine(precise)
    return machine.evaluate(node, [machine.store(x, value) for x, value in zip(inputs, node.inputs, strict=True)])


@dataclass
class Machine:
    """One run of a graph, with its mode and its variables."""

    precise: bool
    custom: Custom = field(default_factory=dict)
    variables: dict[str, Array] = field(default_factory=dict)

    def store(self, data: Any, value: Value) -> Array:
        """Return a copy of `data` in the type that `value` has in this mode."""
        return narrow(np.asarray(data), value.dtype.precise if self.precise else value.dtype)

    def trace(self, graph: Graph, inputs: list[Array]) -> dict[Value, Array]:
        arrays = dict(zip(graph.inputs, inputs, strict=True))
        for node in graph.nodes:
            arrays.update(zip(node.outputs, self.evaluate(node, [arrays[x] for x in node.inputs]), strict=True))
        return arrays

    def call(self, graph: Graph, inputs: list[Array]) -> list[Array]:
        arrays = self.trace(graph, inputs)
        return [arrays[value] for value in graph.outputs]

    def evaluate(self, node: Node, inputs: list[Array]) -> list[Array]:
        if node.op == "COND_IF":
            return self.call(node.attrs["then_graph" if inputs[0].item() else "else_graph"], inputs[1:])
        if node.op == "WHILE_LOOP":
            while self.call(node.attrs["cond_graph"], inputs)[0].item():
                inputs = self.call(node.attrs["body_graph"], inputs)
            return inputs
        try:
            with np.errstate(all="ignore"):
                results = self._compute(node, inputs)
        except RuleError as error:
            raise type(error)(f"{node} {error}", error.rule) from None
        return [self.store(result, value) for result, value in zip(results, node.outputs, strict=True)]

    def _compute(self, node: Node, inputs: list[Array]) -> Sequence[Any]:
        match node.op:
            case "VARIABLE_WRITE":
                self.variables[node.attrs["name"]] = inputs[0].copy()
                return []
            case "VARIABLE_READ":
                require(node.attrs["name"] in self.variables, "variable_unwritten", variable=node.attrs["name"])
                return [self.variables[node.attrs["name"]]]
            case "CUSTOM":
                key = node.attrs["domain_name"], node.attrs["operator_name"]
                if key not in self.custom:
                    raise InputError(f"{node} needs a function: pass custom={{{key!r}: function}}")
                return self.custom[key](inputs, node.attrs["implementation_attrs"])
        if node.op in MOVEMENT or (node.op == "RESIZE" and node.inputs[0].dtype.is_block_scaled):
            result = (MOVEMENT.get(node.op) or ARITHMETIC[node.op])(node, *inputs)
        else:
            result = ARITHMETIC[node.op](node, *map(widen, inputs))
        return result if isinstance(result, tuple) else [result]
