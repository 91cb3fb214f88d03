"""Cut some operators out of a case. What they read from the others is fed to them, with its right value."""

import difflib
from collections.abc import Collection, Sequence
from dataclasses import replace

from tosa_jit import oracle
from tosa_jit.conformance.construct.case import Case, constant_node
from tosa_jit.conformance.target import CONSTANTS
from tosa_jit.dtypes import Array, DType
from tosa_jit.errors import InputError
from tosa_jit.graph.tensors import named_tensors, own_tensors
from tosa_jit.ir import Graph, Node, Value


def own_operators(graph: Graph) -> list[Node]:
    """The nodes of the outermost graph that are not constants."""
    return [node for node in graph.nodes if node.op not in CONSTANTS]


def part(case: Case, nodes: Collection[Node], outputs: Sequence[Value] | None = None) -> Case:
    """The case with only these operators. By default, its outputs are all results that leave them."""
    graph, kept = case.graph, set(nodes)
    ordered = [node for node in graph.nodes if node in kept]
    results = {value for node in ordered for value in node.outputs}
    read = {value for node in ordered for value in node.inputs}
    outputs = _leaving(graph, kept) if outputs is None else outputs
    fed = right_values(case, [value for value in own_tensors(graph) if value in read and value not in results])
    fixed = _fixed_values(graph)
    constants = {value: replace(value, data=array) for value, array in fed.items() if value in fixed}
    inputs = {value: array for value, array in fed.items() if value not in fixed}
    new_nodes = list(map(constant_node, constants.values()))
    new_nodes += [replace(node, inputs=[constants.get(x, x) for x in node.inputs]) for node in ordered]
    cut = replace(graph, inputs=list(inputs), outputs=list(outputs), nodes=new_nodes)
    used = {node.attrs["name"] for node in cut.walk() if node.op.startswith("VARIABLE")}
    cut.variables = {name: variable for name, variable in graph.variables.items() if name in used}
    return Case(cut, list(inputs.values()), case.test_set)


def _leaving(graph: Graph, kept: set[Node]) -> list[Value]:
    """The tensors that these operators give to the graph's caller, to other operators, or to none."""
    inside = {value for node in kept for value in node.inputs}
    outside = {*graph.outputs, *(value for node in graph.nodes if node not in kept for value in node.inputs)}
    results = (value for node in graph.nodes if node in kept for value in node.outputs)
    tensors = (value for value in results if value.dtype is not DType.SHAPE or value in graph.outputs)
    return [value for value in tensors if value in outside or value not in inside]


def _fixed_values(graph: Graph) -> set[Value]:
    """Shapes, constants and what is computed from them alone. A backend may need these when it compiles."""
    fixed = {value for value in own_tensors(graph) if value.dtype is DType.SHAPE}
    for node in graph.nodes:
        if fixed.issuperset(node.inputs) and node.op != "VARIABLE_READ" and not node.subgraphs:
            fixed.update(node.outputs)
    return fixed


def right_values(case: Case, wanted: Sequence[Value]) -> dict[Value, Array]:
    """The oracle's arrays for some tensors. Only what they need is computed, and nothing is kept longer than that."""
    graph = case.graph
    arrays = dict(zip(graph.inputs, case.inputs, strict=True))
    nodes = case.keeping(wanted, graph.nodes if graph.variables else ()).graph.nodes
    last_use: dict[Value, Node | None] = {value: node for node in nodes for value in node.inputs}
    last_use |= dict.fromkeys(wanted)
    variables: dict[str, Array] = {}
    for node in nodes:
        if node.op == "CUSTOM":
            raise InputError(f"{node} has no result that the specification defines")
        alone = Graph(node.inputs, node.outputs, [node], graph.variables)
        results = oracle.trace(alone, [arrays[value] for value in node.inputs], variables=variables)
        arrays.update((value, results[value]) for value in node.outputs)
        for value in {*node.inputs, *node.outputs}:
            if last_use.get(value, node) is node:
                del arrays[value]
    return {value: arrays[value] for value in wanted}


def between(case: Case, sources: Sequence[str], targets: Sequence[str]) -> Case:
    """The operators on the way from some named tensors to others. The defaults are the graph's own ends."""
    graph = case.graph
    starts = [_tensor(graph, name) for name in sources]
    ends = [_tensor(graph, name) for name in dict.fromkeys(targets)] or graph.outputs
    reached, downstream = set(starts), []
    for node in own_operators(graph):
        is_reached = not starts or not reached.isdisjoint(node.inputs)
        if is_reached and node.op != "VARIABLE_READ" and set(starts).isdisjoint(node.outputs):
            downstream.append(node)
            reached.update(node.outputs)
    needed, kept = set(ends), []
    for node in reversed(downstream):
        if not needed.isdisjoint(node.outputs):
            kept.append(node)
            needed.update(node.inputs)
    results = {value for node in kept for value in node.outputs}
    outputs = [value for value in ends if value in results]
    if not outputs or (targets and outputs != ends):
        lacking = next((f"'{value.name}'" for value in ends if value not in results), "an output")
        origin = ", ".join(map(repr, sources)) or "the graph's inputs"
        raise InputError(f"no operator leads from {origin} to {lacking}")
    if unused := next((value for value in starts if value not in needed), None):
        raise InputError(f"no operator leads from '{unused.name}' to {', '.join(repr(x.name) for x in outputs)}")
    return part(case, kept, outputs)


def _tensor(graph: Graph, name: str) -> Value:
    known = named_tensors(graph)
    if name not in known:
        close = ", ".join(map(repr, difflib.get_close_matches(name, known)))
        raise InputError(f"the graph has no tensor {name!r}" + (f"; the closest are {close}" if close else ""))
    if known[name] not in own_tensors(graph):
        raise InputError(f"{name!r} is inside a loop or a branch, which can be cut out only as a whole")
    return known[name]
