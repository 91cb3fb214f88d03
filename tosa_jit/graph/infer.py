"""Work out the types of outputs from those of inputs: for one node, and for a graph with dynamic shapes."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from tosa_jit.blocks import parts
from tosa_jit.dtypes import BLOCK, Array, DType, Shape
from tosa_jit.errors import InputError, InvalidGraphError
from tosa_jit.graph.inputs import conform
from tosa_jit.graph.validate import Diagnostic, check
from tosa_jit.graph.validate.node import bind, folded, output_shapes, with_constants
from tosa_jit.ir import DYNAMIC, Graph, Node, Value
from tosa_jit.spec import OPERATORS
from tosa_jit.spec.view import UNKNOWN, as_known, differ

_SHAPE_OPS = {name for name, operator in OPERATORS.items() if operator.family == "shape"}
# How many of an operator's operands, which come last, are `sizing`.
_SIZING = {name: count for name, op in OPERATORS.items() if (count := sum(operand.sizing for operand in op.inputs))}


def infer_shapes(node: Node, constants: dict[Value, Value] | None = None) -> None:
    """Narrow the shapes of the node's outputs to what its inputs and attributes give. Raise its first problem.

    `constants` holds the results of the shape operators so far, and gains this node's.
    """
    operator = OPERATORS[node.op].revised or OPERATORS[node.op]
    problems: list[Diagnostic] = []
    n = bind(with_constants(node, constants) if constants else node, operator, problems)
    shapes = None if n is None or problems else output_shapes(node, operator, n, problems)
    if problems:
        raise problems[0].exception()
    if shapes is not None and n is not None:
        for value, shape in zip(node.outputs, shapes, strict=True):
            _narrow(value, tuple([DYNAMIC if size is UNKNOWN else size for size in shape]))
        if operator.fold and constants is not None:
            constants |= folded(node, operator, n)
    elif operator.results and n is not None:
        for value, source in zip(node.outputs, operator.results(node), strict=True):
            if not source.unranked:
                _narrow(value, source.shape)


def fold_shapes(graph: Graph) -> Graph:
    """A checked, static graph with constants in the place of its own shape operators."""
    if not any(node.op in _SHAPE_OPS for node in graph.nodes):
        return graph
    constants: dict[Value, Value] = {}
    nodes = []
    for node in graph.nodes:
        if node.op not in _SHAPE_OPS:
            nodes.append(with_constants(node, constants))
            continue
        infer_shapes(node, constants)
        if not all(value in constants for value in node.outputs):
            raise _unknown(node, "its operands are computed by the graph, and a shape must be known before it runs")
    return replace(graph, nodes=nodes, outputs=[constants.get(value, value) for value in graph.outputs])


def _unknown(node: Node, text: str) -> InvalidGraphError:
    return InvalidGraphError(f"{node} breaks rule shape_unknown: {text}", "shape_unknown")


def _narrow(value: Value, shape: Shape) -> None:
    if not value.unranked:
        shape = tuple([old if new == DYNAMIC else new for old, new in zip(value.shape, shape, strict=True)])
    value.shape, value.unranked = shape, False


def deciding_inputs(graph: Graph) -> set[Value]:
    """The inputs whose elements decide shapes."""
    sizing = {value for node in graph.nodes if node.op in _SIZING for value in node.inputs[-_SIZING[node.op] :]}
    return {value for value in graph.inputs if value.data is None and (value.dtype is DType.SHAPE or value in sizing)}


def is_static(graph: Graph) -> bool:
    """Whether every shape is known without the inputs, so that `specialise` has nothing to do."""
    return not deciding_inputs(graph) and _has_fixed_shapes(graph)


def _has_fixed_shapes(graph: Graph) -> bool:
    return all(value.is_static for value in graph.inputs) and all(
        all(value.is_static for value in node.outputs)
        and (not node.attrs or all(map(_has_fixed_shapes, node.subgraphs)))
        for node in graph.nodes
    )


def specialise(graph: Graph, inputs: Sequence[Array]) -> Graph:
    """A checked, static copy of `graph` for inputs of these shapes. Its `deciding_inputs` are bound to their values.

    `graph` has passed `check`. Constants are shared with it. A block-scaled input is one array or two.
    """
    if len(inputs) > len(graph.inputs):
        is_first = [index == 0 for value in graph.inputs for index in range(len(parts(value)))]
        inputs = list(compress(inputs, is_first)) if len(inputs) == len(is_first) else inputs
    if len(inputs) != len(graph.inputs):
        raise InputError(f"the graph has {len(graph.inputs)} inputs, but {len(inputs)} were given")
    bound, deciding = list(map(_bound, graph.inputs, inputs)), deciding_inputs(graph)
    constants = {
        value: replace(value, data=conform(array, value, f"input '{value.name}'").copy())
        for old, value, array in zip(graph.inputs, bound, inputs, strict=True)
        if old in deciding and value.data is None
    }
    static = _copy(graph, bound, graph.variables, constants)
    check(static)
    return static


def _bound(declared: Value, array: Array) -> Value:
    given = replace(declared, shape=tuple(map(int, np.shape(array))), unranked=False)
    is_shape = declared.dtype is DType.SHAPE
    cuts_a_block = declared.dtype.is_block_scaled and (not given.shape or given.shape[-1] % BLOCK)
    if differ(as_known(declared), given) or (given.rank != 1 if is_shape else 0 in given.shape) or cuts_a_block:
        raise InputError(
            f"input '{declared.name}' is {declared.type}, but an array of shape {list(given.shape)} was given"
        )
    if is_shape:
        if given.size and np.asarray(array).dtype.kind not in "iu":
            raise InputError(f"input '{declared.name}' is a shape, but an array of {np.asarray(array).dtype} was given")
        given.data = np.array(array, np.int64)
    return given


def _slice_to_the_end(node: Node, constants: dict[Value, Value]) -> list[Node]:
    """Replace each size of -1 with the rest of its axis. Return the constant that this needs, if any."""
    source, start, size = with_constants(node, constants).inputs
    if start.data is None or size.data is None or not start.shape == size.shape == (source.rank,):
        return []
    sizes = np.where(np.equal(size.data, -1), np.array(source.shape, np.int64) - start.data, size.data)
    node.inputs[2] = replace(size, data=sizes)
    return [Node("CONST_SHAPE", [], [node.inputs[2]])]


def _copy(graph: Graph, inputs: list[Value], variables: dict[str, Value], given: dict[Value, Value]) -> Graph:
    """`given` has a constant for each input that is a tensor and is bound to its value."""
    copies = {old: given.get(new, new) for old, new in zip(graph.inputs, inputs, strict=True)}
    nodes = [Node("CONST", [], [value]) for value in given.values()]
    constants: dict[Value, Value] = {}
    for old in graph.nodes:
        node = replace(
            old,
            inputs=[copies[value] for value in old.inputs],
            outputs=list(map(replace, old.outputs)),
            attrs=dict(old.attrs),
        )
        copies.update(zip(old.outputs, node.outputs, strict=True))
        if node.op == "SLICE" and not old.inputs[0].is_static:
            nodes += _slice_to_the_end(node, constants)
        nodes.append(node)
        if not node.inputs and all(value.is_static for value in node.outputs) and not node.subgraphs:
            continue
        if node.op == "VARIABLE_READ":
            _narrow(node.outputs[0], variables[node.attrs["name"]].shape)
        infer_shapes(node, constants)
        for name, inner in old.attrs.items():
            if isinstance(inner, Graph):
                passed = node.inputs[len(node.inputs) - len(inner.inputs) :]
                formal = [
                    Value(value.name, value.dtype, actual.shape)
                    for value, actual in zip(inner.inputs, passed, strict=True)
                ]
                node.attrs[name] = _copy(inner, formal, variables, {})
        if node.subgraphs:
            infer_shapes(node)
        for value in node.outputs:
            if not value.is_static:
                raise _unknown(node, f"'{value.name}' is {value.type}, and the inputs do not fix its shape")
    return replace(graph, inputs=inputs, outputs=[copies[value] for value in graph.outputs], nodes=nodes)
