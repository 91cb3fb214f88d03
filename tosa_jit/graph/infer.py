"""Work out the types of outputs from those of inputs: for one node, and for a graph with dynamic shapes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tosa_jit.dtypes import Array, DType, Shape
from tosa_jit.errors import InputError, InvalidGraphError
from tosa_jit.graph.validate import Diagnostic, check
from tosa_jit.graph.validate.node import bind, output_shape
from tosa_jit.ir import DYNAMIC, Graph, Node, Value
from tosa_jit.spec import OPERATORS
from tosa_jit.spec.view import UNKNOWN, as_known, differ


def infer_shapes(node: Node) -> None:
    """Narrow the shapes of the node's outputs to what its inputs and attributes give. Raise its first problem."""
    operator = OPERATORS[node.op]
    problems: list[Diagnostic] = []
    n = bind(node, operator, problems)
    shape = None if n is None or problems else output_shape(node, operator, n, problems)
    if problems:
        raise problems[0].exception()
    if shape is not None:
        for value in node.outputs:
            _narrow(value, tuple([DYNAMIC if size is UNKNOWN else size for size in shape]))
    elif operator.results and n is not None:
        for value, source in zip(node.outputs, operator.results(node), strict=True):
            if not source.unranked:
                _narrow(value, source.shape)


def _narrow(value: Value, shape: Shape) -> None:
    if not value.unranked:
        shape = tuple([old if new == DYNAMIC else new for old, new in zip(value.shape, shape, strict=True)])
    value.shape, value.unranked = shape, False


def is_static(graph: Graph) -> bool:
    """Whether every shape is known without the inputs, so that `specialise` has nothing to do."""
    return all(
        value.is_static and (value.dtype is not DType.SHAPE or value.data is not None) for value in graph.inputs
    ) and all(
        all(value.is_static for value in node.outputs) and (not node.attrs or all(map(is_static, node.subgraphs)))
        for node in graph.nodes
    )


def specialise(graph: Graph, inputs: Sequence[Array]) -> Graph:
    """A checked, static copy of `graph` for inputs of these shapes. Its inputs of type SHAPE are bound to their values.

    `graph` has passed `check`. Constants are shared with it.
    """
    if len(inputs) != len(graph.inputs):
        raise InputError(f"the graph has {len(graph.inputs)} inputs, but {len(inputs)} were given")
    static = _copy(graph, list(map(_bound, graph.inputs, inputs)), graph.variables)
    check(static)
    return static


def _bound(declared: Value, array: Array) -> Value:
    given = replace(declared, shape=tuple(map(int, np.shape(array))), unranked=False)
    is_shape = declared.dtype is DType.SHAPE
    if differ(as_known(declared), given) or (given.rank != 1 if is_shape else 0 in given.shape):
        raise InputError(
            f"input '{declared.name}' is {declared.type}, but an array of shape {list(given.shape)} was given"
        )
    if is_shape:
        if given.size and np.asarray(array).dtype.kind not in "iu":
            raise InputError(f"input '{declared.name}' is a shape, but an array of {np.asarray(array).dtype} was given")
        given.data = np.array(array, np.int64)
    return given


def _slice_to_the_end(node: Node) -> list[Node]:
    """Replace each size of -1 with the rest of its axis. Return the constant that this needs, if any."""
    source, start, size = node.inputs
    if start.data is None or size.data is None or not start.shape == size.shape == (source.rank,):
        return []
    sizes = np.where(np.equal(size.data, -1), np.array(source.shape, np.int64) - start.data, size.data)
    node.inputs[2] = replace(size, data=sizes)
    return [Node("CONST_SHAPE", [], [node.inputs[2]])]


def _copy(graph: Graph, inputs: list[Value], variables: dict[str, Value]) -> Graph:
    copies = dict(zip(graph.inputs, inputs, strict=True))
    nodes: list[Node] = []
    for old in graph.nodes:
        node = replace(
            old,
            inputs=[copies[value] for value in old.inputs],
            outputs=list(map(replace, old.outputs)),
            attrs=dict(old.attrs),
        )
        copies.update(zip(old.outputs, node.outputs, strict=True))
        if node.op == "SLICE" and not old.inputs[0].is_static:
            nodes += _slice_to_the_end(node)
        nodes.append(node)
        if not node.inputs and all(value.is_static for value in node.outputs) and not node.subgraphs:
            continue
        if node.op == "VARIABLE_READ":
            _narrow(node.outputs[0], variables[node.attrs["name"]].shape)
        infer_shapes(node)
        for name, inner in old.attrs.items():
            if isinstance(inner, Graph):
                passed = node.inputs[len(node.inputs) - len(inner.inputs) :]
                formal = [
                    Value(value.name, value.dtype, actual.shape)
                    for value, actual in zip(inner.inputs, passed, strict=True)
                ]
                node.attrs[name] = _copy(inner, formal, variables)
        if node.subgraphs:
            infer_shapes(node)
        for value in node.outputs:
            if not value.is_static:
                text = f"'{value.name}' is {value.type}, and the inputs do not fix its shape"
                raise InvalidGraphError(f"{node} breaks rule shape_unknown: {text}", "shape_unknown")
    return replace(graph, inputs=inputs, outputs=[copies[value] for value in graph.outputs], nodes=nodes)
