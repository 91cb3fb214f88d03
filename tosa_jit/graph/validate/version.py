"""The lowest version of TOSA that can hold a graph."""

from tosa_jit.dtypes import DType
from tosa_jit.graph.validate.diagnostic import Diagnostic
from tosa_jit.graph.validate.node import bind, row_of
from tosa_jit.ir import Graph, Node, Version
from tosa_jit.spec import OPERATORS
from tosa_jit.spec.features import V1_0, V1_1


def draft_form(node: Node, shapes: bool = True) -> str | None:
    """What a node takes from the draft, apart from its operator and types. `shapes` counts the shapes it allows."""
    operator = OPERATORS[node.op]
    for attr in operator.attrs:
        if attr.since > V1_0 and node.attrs.get(attr.name, attr.default) != attr.default:
            return attr.name
    if shapes and operator.revised:
        problems: list[Diagnostic] = []
        bind(node, operator, problems)
        if any(problem.rule in ("rank_out_of_range", "dimension_mismatch") for problem in problems):
            return f"{node.op} of {' and '.join(value.type for value in node.inputs[:2])}"
    return None


def lowest_version(graph: Graph, widest: bool = False) -> Version:
    """The version to stamp a graph with. Shapes that its own version forbids stay forbidden, unless `widest`."""
    if graph.version[:2] not in (V1_0[:2], V1_1[:2]):
        return graph.version
    is_draft = graph.version >= V1_1[:2]
    if any(value.dtype.is_mx or value.dtype is DType.INT64 for value in graph.inputs):
        return V1_1
    for node in graph.walk():
        if (operator := OPERATORS.get(node.op)) is None:
            continue
        row = row_of(node, operator) if operator.stable else operator.rows[0]
        if (row.since > V1_0 if row else is_draft) or draft_form(node, is_draft or widest):
            return V1_1
    return V1_0 if is_draft else graph.version
