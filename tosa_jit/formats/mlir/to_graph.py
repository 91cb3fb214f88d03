"""Turn a function of an upgraded module into a Graph. What breaks a rule is left for the validator to name."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, cast

from tosa_jit.datagen import Lazy
from tosa_jit.dtypes import Array, DType
from tosa_jit.errors import FormatError
from tosa_jit.formats.mlir import attributes, elements
from tosa_jit.formats.mlir.calls import callee_name
from tosa_jit.formats.mlir.scanner import ParseError, refusal
from tosa_jit.formats.mlir.syntax import (
    CASTS,
    Dense,
    Element,
    Operation,
    Region,
    ShapeType,
    Signature,
    Ssa,
    Tensor,
    Type,
    index_constant,
)
from tosa_jit.ir import UNSIGNED_TYPES, Graph, Node, Origin, Value
from tosa_jit.spec.view import Undecided

# Operators that do not care whether the bits that they handle are signed.
_CARRY_UNSIGNED = """RESCALE CONST IDENTITY CONCAT PAD RESHAPE REVERSE SLICE TILE TRANSPOSE GATHER SCATTER SELECT
    COND_IF WHILE_LOOP CUSTOM VARIABLE_READ VARIABLE_WRITE""".split()  # noqa: SIM905


class _NoData(FormatError, Undecided):
    """It stops running and saving. A rule that asks for the data is left undecided."""


@dataclass(frozen=True)
class Elided(Lazy):
    """A constant that the text names but does not hold."""

    reason: str

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        raise _NoData(self.reason)

    def _generate(self, out: Array, threads: int | None) -> None:
        raise _NoData(self.reason)


def symbol(op: Operation) -> str:
    try:
        return attributes.text(op.attrs.get("sym_name"))
    except ValueError as error:
        raise refusal(op, f"sym_name: {error}") from None


def _value(name: str, kind: Type) -> Value:
    if isinstance(kind, ShapeType):
        return Value(name, DType.SHAPE, (kind.length,))
    if not isinstance(kind, Tensor):
        return Value(name, DType.INT32, (), foreign_type=str(kind))
    storage = kind.element.storage
    dtype, foreign = elements.DTYPES.get(storage), None
    if dtype is None or dtype is DType.SHAPE:
        layout = elements.layout_of(storage)
        dtype = layout.dtype if layout else DType.INT32
        foreign = None if storage[0] == "s" and storage[1:] in elements.DTYPES else storage
    return Value(name, dtype, kind.shape or (), None, kind.shape is None, foreign)


def _fill(value: Value, op: Operation, key: str) -> None:
    """Give a constant or variable the data of the attribute `key`."""
    dense = op.attrs.get(key)
    if value.foreign_type not in (None, *UNSIGNED_TYPES):
        return
    if not isinstance(dense, Dense):
        raise refusal(op, f"'{op.name}' needs the attribute {key}, a dense constant")
    reason = f"{op.location}: the text does not hold the data of dense_resource<{dense.resource}>"
    data = Elided(dense.type.shape or (), _value("", dense.type).dtype, reason) if dense.data is None else dense.data
    value.data = cast(Array, data)
    if not value.is_static:
        value.shape, value.unranked = data.shape, False
    elif value.dtype is DType.SHAPE and value.size == 0:  # MLIR once had no empty constant to write
        value.data = index_constant(()).data


def read_variable(op: Operation) -> Value:
    name, element = symbol(op), op.attrs.get("type")
    try:
        if op.fault or not isinstance(element, Element):
            raise ValueError(op.fault.reason if op.fault else "it has no element type")
        variable = _value(name, Tensor(element, attributes.integers(op.attrs.get("var_shape"))))
    except ValueError as error:
        raise refusal(op, f"variable '{name}': {error}") from None
    variable.location = op.location
    if "initial_value" in op.attrs:
        _fill(variable, op, "initial_value")
    return variable


def read_function(name: str, functions: Mapping[str, Operation]) -> tuple[Graph, list[Operation]]:
    """The graph of a function whose calls have been checked, and the declarations of variables that it holds."""
    scope = _Scope(functions, {})
    return scope.read(functions[name], functions[name].regions[0], name), list(scope.declarations)


def _keeps_bits(cast: Operation) -> bool:
    types = [value.type for value in cast.operands + cast.results]
    if len(cast.operands) != 1 or len(cast.results) != 1 or not all(isinstance(kind, Tensor) for kind in types):
        return False
    source, result = (_value("", kind) for kind in types)
    return source.dtype is result.dtype


@dataclass
class _Scope:
    """A region being read. MLIR's may use the values around them; a Graph is given those as further inputs.

    The body of a called function is a scope of its own that adds to its caller's `nodes`.
    """

    functions: Mapping[str, Operation]
    declarations: dict[Operation, None]  # of variables, in all scopes
    parent: "_Scope | None" = None
    prefix: str = ""  # of the names of values
    origin: Origin | None = None  # for operations that state none
    nodes: list[Node] = field(default_factory=list)
    values: dict[Ssa, Value] = field(default_factory=dict)
    captured: dict[Value, Value] = field(default_factory=dict)  # from the parent's value to the input for it

    def define(self, ssa: Ssa) -> Value:
        name = f"%{ssa.name}" if ssa.name[0].isdigit() else ssa.name
        value = self.values[ssa] = _value(self.prefix + name, ssa.type)
        return value

    def find(self, ssa: Ssa) -> Value:
        if ssa not in self.values:
            assert self.parent, "the parser resolves every use"
            outer = self.parent.find(ssa)
            if outer.data is None:
                self.values[ssa] = self.captured.setdefault(outer, replace(outer))
            else:  # zero points and shapes must stay constants
                value = self.values[ssa] = replace(outer)
                self.nodes.append(Node("CONST_SHAPE" if value.dtype is DType.SHAPE else "CONST", [], [value]))
        return self.values[ssa]

    def read(self, owner: Operation, region: Region, name: str) -> Graph:
        inputs = [*map(self.define, region.arguments)]
        return Graph(inputs, self.body(owner, region), self.nodes, name=name)

    def body(self, owner: Operation, region: Region) -> list[Value]:
        """Add the nodes of a region whose arguments are known, and return its results."""
        if region.skipped:
            reason = "this region has a second block, but TOSA has no branches"
            raise ParseError(f"{region.skipped}: {reason}", region.skipped, reason)
        if not region.operations:
            return []
        *body, last = region.operations
        for op in body:
            if op.name == "tosa.variable" and not op.results:
                self.declarations[op] = None
            elif (callee := callee_name(op)) and callee in self.functions:
                self.inline(op, callee)
            else:
                self.nodes.append(self.node(op))
        endings = ("tosa.yield",) if self.parent else ("func.return", "onnx.Return")
        if last.name not in endings:
            raise refusal(last, f"this region must end with '{endings[0]}', but ends with '{last.name}'")
        declared = getattr(owner.attrs.get("function_type"), "results", None)
        if declared is not None and declared != (returned := tuple(value.type for value in last.operands)):
            found, wanted = (", ".join(map(str, types)) for types in (returned, declared))
            raise refusal(last, f"this returns ({found}), but the function's type says ({wanted})")
        return [*map(self.find, last.operands)]

    def inline(self, call: Operation, name: str) -> None:
        function = self.functions[name]
        region = function.regions[0]
        found, wanted = (
            Signature(tuple(value.type for value in inputs), tuple(value.type for value in results))
            for inputs, results in ((call.operands, call.results), (region.arguments, region.operations[-1].operands))
        )
        if found != wanted and not region.skipped:
            raise refusal(call, f"this call has the type {found}, but '{name}' has {wanted}")
        inner = _Scope(self.functions, self.declarations, None, f"{name}/", call.origin or self.origin, self.nodes)
        inner.values = dict(zip(region.arguments, map(self.find, call.operands), strict=False))
        self.values.update(zip(call.results, inner.body(function, region), strict=True))

    def node(self, op: Operation) -> Node:
        is_cast = op.name in CASTS and _keeps_bits(op)
        operator = attributes.OPERATORS_BY_NAME.get("tosa.identity" if is_cast else op.name)
        if op.name in ("tosa.yield", "func.return"):
            raise refusal(op, f"'{op.name}' must be the last operation of its region")
        name = operator.name if operator else op.name[5:].upper() if op.name.startswith("tosa.") else op.name
        inputs, outputs = [*map(self.find, op.operands)], [*map(self.define, op.results)]
        node = Node(name, inputs, outputs, {}, op.location, op.spelling, op.fault, op.origin or self.origin, op.liberty)
        if operator is None:
            if callee := callee_name(op):
                node.fault = "operator_unknown", f"the text holds no body for the function '{callee}'"
            return node
        if operator.family == "constant":
            for value in outputs:
                _fill(value, op, "values")
        elif not node.fault:
            try:
                node.attrs = attributes.decode(op, operator)
            except ValueError as error:
                node.fault = "attribute_invalid", str(error)
        for value in inputs + outputs:
            if value.foreign_type in UNSIGNED_TYPES and name not in _CARRY_UNSIGNED:
                node.fault = "types_unsupported", f"'{value.name}' is {value.foreign_type}, but {name} has no such type"
        keys = [attr.name for attr in operator.attrs if attr.type is Graph]
        if len(keys) != len(op.regions):
            raise refusal(op, f"'{op.name}' takes {len(keys)} regions, but has {len(op.regions)}")
        if keys:
            self.add_subgraphs(node, op, keys)
        return node

    def add_subgraphs(self, node: Node, op: Operation, keys: list[str]) -> None:
        scopes = {key: _Scope(self.functions, self.declarations, self, self.prefix, self.origin) for key in keys}
        for key, region in zip(keys, op.regions, strict=True):
            node.attrs[key] = scopes[key].read(op, region, key)
        captured = list(dict.fromkeys(value for scope in scopes.values() for value in scope.captured))
        for key, scope in scopes.items():
            graph = node.attrs[key]
            if node.op == "COND_IF" and not graph.inputs:  # a branch need not name operands that it does not use
                graph.inputs = [replace(value, data=None) for value in node.inputs[1:]]
            passed = [scope.captured.get(value) or replace(value) for value in captured]
            graph.inputs += passed
            graph.outputs += passed if key == "body_graph" else []
        node.inputs += captured
        if node.op == "WHILE_LOOP":
            node.outputs += [replace(value, name=f"{value.name}_after_loop") for value in captured]
