"""Make the tensors of a case smaller, and keep its operators, their attributes and a window of its data."""

import math
from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tosa_jit import oracle
from tosa_jit.conformance.construct.case import Case, constant_node
from tosa_jit.dtypes import Array, DType, Shape
from tosa_jit.errors import RuleError
from tosa_jit.graph.infer import infer_shapes
from tosa_jit.graph.validate import check
from tosa_jit.ir import DYNAMIC, Node, Value


class Focus(NamedTuple):
    """An element of an output, around which the data is to be kept."""

    shape: Shape
    position: tuple[int, ...]


def croppable_sizes(case: Case) -> list[int]:
    """The sizes of the axes of inputs and constants. Those that span the most elements come first."""
    elements: Counter[int] = Counter()
    for value in _data(case):
        for size in value.shape:
            elements[size] += value.size
    return sorted((size for size in elements if size > 1), key=lambda size: -elements[size] * math.log(size))


def cropped(case: Case, old: int, new: int, focus: Focus | None) -> Case | None:
    """The case with each axis of size `old` cut to `new`, or None if that is invalid or has no defined result."""
    graph, copies = case.graph, dict[Value, Value]()
    inputs = dict(zip(graph.inputs, case.inputs, strict=True))
    for value, array in _data(case).items():
        window = array[_window(value.shape, old, new, focus, is_input=value in inputs)]
        if value in inputs:
            copies[value], inputs[value] = replace(value, shape=window.shape), window
        else:
            copies[value] = replace(value, shape=window.shape, data=window)
    try:
        nodes = [copy for node in graph.nodes for copy in _refitted(node, copies, old, new)]
        outputs = _copied(graph.outputs, copies)
        smaller = replace(graph, inputs=_copied(graph.inputs, copies), outputs=outputs, nodes=nodes)
        check(smaller)
        oracle.run(smaller, list(inputs.values()))
    except RuleError:
        return None
    return Case(smaller, list(inputs.values()))


def _copied(values: list[Value], copies: dict[Value, Value]) -> list[Value]:
    return [copies.get(value, value) for value in values]


def _data(case: Case) -> dict[Value, Array]:
    """The inputs and constants that may be cropped."""
    graph = case.graph
    if graph.variables or any(node.subgraphs for node in graph.nodes):
        return {}
    arrays = dict(zip(graph.inputs, case.inputs, strict=True))
    arrays |= {value: value.data for node in graph.nodes for value in node.outputs if value.data is not None}
    tables = {node.inputs[1] for node in graph.nodes if node.op == "TABLE"}
    return {x: np.asarray(arrays[x]) for x in arrays if x.rank and x.dtype is not DType.SHAPE and x not in tables}


def _window(shape: Shape, old: int, new: int, focus: Focus | None, is_input: bool) -> tuple[slice, ...]:
    window = [slice(None)] * len(shape)
    for axis in (axis for axis, size in enumerate(shape) if size == old):
        centre = _centre(shape, axis, focus, is_input) if focus else 0
        start = min(max(centre - (new - 1) // 2, 0), old - new)
        window[axis] = slice(start, start + new)
    return tuple(window)


def _centre(shape: Shape, axis: int, focus: Focus, is_input: bool) -> int:
    """A guess at the index on one axis of an operand that matters most to the element in focus."""
    size, is_aligned = shape[axis], len(shape) == len(focus.shape)
    if is_aligned and focus.shape[axis] == size:
        return focus.position[axis]
    if is_aligned and is_input and axis < len(shape) - 1:  # rows or columns, under a stride
        return focus.position[axis] * size // focus.shape[axis]
    return dict(zip(focus.shape, focus.position, strict=True)).get(size, 0)


def _refitted(node: Node, copies: dict[Value, Value], old: int, new: int) -> list[Node]:
    """A copy of the node for the operands in `copies`, which gains its results, and any constant that it needs."""
    if not node.inputs:
        return [replace(node, outputs=_copied(node.outputs, copies))]
    operands = _copied(node.inputs, copies)
    results = [replace(value, shape=(DYNAMIC,) * value.rank) for value in node.outputs]
    constants = []
    if node.op in ("RESHAPE", "SLICE") and operands[-1].data is not None:
        sizes = [new if size == old else size for size in node.outputs[0].shape]
        if node.op == "RESHAPE" and math.prod(sizes) != operands[0].size:  # the cropped axes are merged into one
            merged = max(range(len(sizes)), key=lambda axis: node.outputs[0].shape[axis], default=0)
            sizes[merged] = max(operands[0].size * sizes[merged] // math.prod(sizes), 1)
        if tuple(sizes) != node.outputs[0].shape:
            name = f"{results[0].name}_sizes_{new}"
            operands[-1] = replace(operands[-1], name=name, data=np.array(sizes, np.int64))
            constants.append(constant_node(operands[-1]))
    copy = replace(node, inputs=operands, outputs=results)
    infer_shapes(copy)
    copies.update(zip(node.outputs, results, strict=True))
    return [*constants, copy]
