"""Reduce a failing case to few operators and small tensors, in few runs of the executor under test."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from tosa_jit import oracle
from tosa_jit.conformance.construct import Case, Seeded, Style, graph_case, operator_case
from tosa_jit.graph.validate.node import row_of
from tosa_jit.ir import Node
from tosa_jit.spec import OPERATORS

Fails = Callable[[Case], bool]
_LOOKALIKES = [size for size in (2, 8, 32, 128) for _ in range(4)]  # the most elements of each


def weight(case: Case) -> tuple[int, int]:
    """What shrinking lessens: the number of operators, then of elements."""
    values = [*case.graph.inputs, *(value for node in case.graph.walk() for value in node.outputs)]
    return len(case.operators), sum(value.size for value in values)


def shrink(case: Case, fails: Fails) -> Case:
    """A case no larger than `case` for which `fails` still holds."""
    case = _pruned(case, fails)
    for smaller in _lookalikes(case):
        if weight(smaller)[1] < weight(case)[1] and fails(smaller):
            return min(case, _pruned(smaller, fails), key=weight)
    return case


def _pruned(case: Case, fails: Fails) -> Case:
    while smaller := next((other for other in _parts(case) if weight(other) < weight(case) and fails(other)), None):
        case = smaller
    return case


def _parts(case: Case) -> Iterator[Case]:
    """Parts of the graph, fed with the values that the oracle gives them. The smallest come first."""
    graph = case.graph
    if graph.variables:
        return
    arrays = oracle.trace(graph, case.inputs)
    nodes = [node for node in graph.nodes if node.inputs]

    def part(last: Node, cut: list[Node]) -> Case:
        """All that `last` needs, with the outputs of the nodes `cut` as inputs."""
        inputs = [*graph.inputs, *(value for node in cut for value in node.outputs)]
        whole = replace(graph, inputs=inputs, nodes=[node for node in graph.nodes if node not in cut])
        kept = Case(whole, [arrays[value] for value in inputs], case.test_set).keeping(last.outputs)
        # What was an output stays one: it may be a value that implementations round differently.
        made = [value for node in kept.graph.nodes for value in node.outputs]
        return kept.keeping([value for value in made if value in graph.outputs or value in last.outputs])

    for node in nodes:
        yield part(node, [other for other in nodes if other is not node])
    for node in nodes:
        yield part(node, [])
    for node in reversed(nodes[:-1]):
        yield part(nodes[-1], [node])
    for node in nodes:
        for inner in node.subgraphs:
            inputs = [arrays[value] for value in node.inputs[len(node.inputs) - len(inner.inputs) :]]
            results = [value for value in dict.fromkeys(inner.outputs) if value not in inner.inputs]
            if results:
                yield Case(inner, inputs).keeping(results)


def _lookalikes(case: Case) -> Iterator[Case]:
    """Small cases of the same operators and types."""
    nodes = case.operators
    for attempt, size in enumerate(_LOOKALIKES if nodes and case.graph.inputs else ()):
        choices, style = Seeded(attempt), Style(max_elements=size)
        operator = OPERATORS[nodes[0].op]
        if len(nodes) == 1 and (row := row_of(nodes[0], operator)):
            yield operator_case(choices, operator, row, style).materialised()
        else:
            yield graph_case(choices, style, 3, {node.op for node in nodes}, [case.graph.inputs[0].dtype])
