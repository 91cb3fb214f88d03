"""Refuse to write a graph that a file would give another meaning. Other invalid graphs can be written."""

from tosa_jit.dtypes import BLOCK, DType
from tosa_jit.errors import InvalidGraphError
from tosa_jit.formats.schema import ATTRIBUTES
from tosa_jit.ir import UNSIGNED_TYPES, Graph, Node
from tosa_jit.spec.view import data_out_of_range


def clamp_type(node: Node) -> DType:
    """The type of CLAMP's bounds, even if the node lacks operands."""
    return next((value.dtype for value in node.inputs + node.outputs), DType.INT8)


def check_writable(graph: Graph) -> None:
    nodes = list(graph.walk())
    for node in nodes:
        if fault := node.fault or unwritable(node, graph):
            raise InvalidGraphError(f"{node} breaks rule {fault[0]}: {fault[1]}", fault[0])
    for value in (*graph.variables.values(), *graph.inputs, *(value for node in nodes for value in node.outputs)):
        if value.foreign_type not in (None, *UNSIGNED_TYPES):
            message = f"tensor '{value.name}' has the type {value.foreign_type}, which TOSA lacks"
            raise InvalidGraphError(message, "element_type_illegal")
        if value.dtype.is_block_scaled and value.data is not None and (not value.shape or value.shape[-1] % BLOCK):
            raise InvalidGraphError(f"constant '{value.name}' is {value.type}, not whole blocks", "block_incomplete")
        if reason := data_out_of_range(value):
            raise InvalidGraphError(reason, "constant_data")


def unwritable(node: Node, graph: Graph) -> tuple[str, str] | None:
    """The rule and the reason, if no file can hold the node."""
    if node.op not in ATTRIBUTES or node.op == "VARIABLE":
        return "operator_unknown", f"{node.op} {'is not TOSA' if node.is_foreign else 'cannot be a node'}"
    if node.op.startswith("VARIABLE_") and node.attrs.get("name") not in graph.variables:
        return "variable_undeclared", f"the graph declares no variable '{node.attrs.get('name')}'"
    if node.op == "CLAMP" and not (dtype := clamp_type(node)).is_float:
        for bound in (node.attrs.get("min_val", 0), node.attrs.get("max_val", 0)):
            if not -1 << dtype.bits - 1 <= bound <= dtype.limits[1] or bound != int(bound):
                return "attribute_invalid", f"{dtype} cannot hold the bound {bound}"
    return None
