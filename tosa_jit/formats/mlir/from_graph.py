"""Turn a Graph into a module of one function, `main`."""

import numpy as np

from tosa_jit.dtypes import DType
from tosa_jit.errors import InvalidGraphError
from tosa_jit.formats.mlir import attributes, elements
from tosa_jit.formats.mlir.program import NAME_ATTRIBUTE, VERSION_ATTRIBUTE
from tosa_jit.formats.mlir.syntax import (
    Dense,
    Element,
    Operation,
    Region,
    ShapeType,
    Signature,
    Ssa,
    Tensor,
    index_constant,
)
from tosa_jit.ir import Graph, Node, Value
from tosa_jit.spec import OPERATORS


def from_graph(graph: Graph) -> Operation:
    body = _region(graph, "func.return")
    attrs = {
        "sym_name": b"main",
        "function_type": Signature(*(tuple(map(_type, side)) for side in (graph.inputs, graph.outputs))),
    }
    for key, side in (("arg_attrs", graph.inputs), ("res_attrs", graph.outputs)):
        if side:
            attrs[key] = [{NAME_ATTRIBUTE: value.name.encode()} for value in side]
    members = [_variable(name, value) for name, value in graph.variables.items()]
    members.append(Operation("func.func", [], [], attrs, [body]))
    version = str(graph.version).replace("-draft", "d").encode()
    return Operation("builtin.module", [], [], {VERSION_ATTRIBUTE: version}, [Region([], members)])


def _tensor(value: Value) -> Tensor:
    return Tensor(Element.of(elements.SPELLINGS[value.dtype]), None if value.unranked else value.shape)


def _type(value: Value) -> Tensor | ShapeType:
    return ShapeType(value.size) if value.dtype is DType.SHAPE else _tensor(value)


def _dense(value: Value) -> Dense:
    return Dense(_tensor(value), np.asarray(value.data))


def _variable(name: str, value: Value) -> Operation:
    attrs = {"sym_name": name.encode(), "type": _tensor(value).element, "var_shape": index_constant(value.shape)}
    return Operation("tosa.variable", [], [], attrs | ({} if value.data is None else {"initial_value": _dense(value)}))


def _region(graph: Graph, terminator: str) -> Region:
    values: dict[Value, Ssa] = {}

    def define(side: list[Value]) -> list[Ssa]:
        values.update({value: Ssa(value.name.removeprefix("%"), _type(value)) for value in side})
        return [values[value] for value in side]

    def use(side: list[Value], user: Node | str) -> list[Ssa]:
        if missing := [value.name for value in side if value not in values]:
            message = f"{user} breaks rule value_undefined: nothing defines '{missing[0]}' before it"
            raise InvalidGraphError(message, "value_undefined")
        return [values[value] for value in side]

    region = Region(define(graph.inputs), [])
    for node in graph.nodes:
        operator = OPERATORS[node.op]
        if len(node.inputs) < sum(not (operand.variadic or operand.scales) for operand in operator.inputs):
            message = f"{node} breaks rule operand_count: its {len(node.inputs)} inputs could read as an older spelling"
            raise InvalidGraphError(message, "operand_count")
        op = Operation(f"tosa.{node.op.lower()}", use(node.inputs, node), define(node.outputs), origin=node.origin)
        op.attrs = attributes.encode(op, operator, node.attrs)
        if node.outputs and node.outputs[0].data is not None:
            op.attrs["values"] = _dense(node.outputs[0])
        op.regions = [_region(node.attrs[attr.name], "tosa.yield") for attr in operator.attrs if attr.type is Graph]
        region.operations.append(op)
    region.operations.append(Operation(terminator, use(graph.outputs, f"the end of '{graph.name}'"), []))
    return region
