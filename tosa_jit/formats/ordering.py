"""Put operators into an order in which they can run."""

from graphlib import CycleError, TopologicalSorter

from tosa_jit.errors import InvalidGraphError
from tosa_jit.ir import Node, Value


def runnable_order(nodes: list[Node], inputs: list[Value]) -> list[Node]:
    """`nodes` with each producer before its readers. Operators that may touch variables keep their order."""
    ready = set(inputs)
    for node in nodes:
        if not ready.issuperset(node.inputs):
            return _sort(nodes)
        ready.update(node.outputs)
    return nodes


def _sort(nodes: list[Node]) -> list[Node]:
    producers = {value: node for node in nodes for value in node.outputs}
    sorter: TopologicalSorter[Node] = TopologicalSorter()
    last_access: list[Node] = []
    for node in nodes:
        sorter.add(node, *(producers[value] for value in node.inputs if value in producers))
        if _touches_variables(node):
            sorter.add(node, *last_access)
            last_access = [node]
    try:
        return list(sorter.static_order())
    except CycleError as error:
        raise InvalidGraphError(f"{error.args[1][0]} depends on its own result", rule="cycle") from None


def _touches_variables(node: Node) -> bool:
    inner = (inner for graph in node.subgraphs for inner in graph.walk())
    return any(each.op.startswith("VARIABLE_") for each in (node, *inner))
