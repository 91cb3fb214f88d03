"""The names by which users ask for a graph's tensors."""

from tosa_jit.ir import Graph, Value


def own_tensors(graph: Graph) -> list[Value]:
    """The inputs, constants and results of one graph, without those of its sub-graphs."""
    return [*graph.inputs, *(value for node in graph.nodes for value in node.outputs)]


def named_tensors(graph: Graph) -> dict[str, Value]:
    """Every tensor under a name of its own, outputs first.

    One in a sub-graph whose name is taken goes by `SUBGRAPH/NAME`. If that is taken too, it gets a number.
    """
    found = {value.name: value for value in graph.outputs}
    named, graphs, seen = set(graph.outputs), [graph], {graph}
    for owner in graphs:
        for value in own_tensors(owner):
            if value not in named:
                name = f"{owner.name}/{value.name}" if value.name in found and owner is not graph else value.name
                while name in found:
                    name = f"{name}#{len(found)}"
                found[name] = value
                named.add(value)
        inner = dict.fromkeys(x for node in owner.nodes for x in node.subgraphs if x not in seen)
        seen.update(inner)
        graphs += inner
    return found


def computed_tensors(graph: Graph) -> dict[str, Value]:
    """The results of the outermost graph's operators, in order. Constants are left out."""
    names = {value: name for name, value in named_tensors(graph).items()}
    return {names[value]: value for node in graph.nodes for value in node.outputs if value.data is None}
