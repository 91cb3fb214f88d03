"""Turn a function of an upgraded module into a Graph. What breaks a rule is left for the validator to name."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, cast

from tosa_jit.datagen import Lazy
from tosa_jit.dtypes import Array, DType
from tosa_jit.errors import FormatError, LimitError
from tosa_jit.formats.limits import MAX_NESTING
from tosa_jit.formats.mlir import attributes, elements
from tosa_jit.formats.mlir.scanner import ParseError
from tosa_jit.formats.mlir.syntax import (
    Dense,
    Element,
    Operation,
    Region,
    ShapeType,
    Ssa,
    Tensor,
    Type,
    Verbatim,
    index_constant,
)
from tosa_jit.formats.names import UniqueNames
from tosa_jit.formats.versions import check_version
from tosa_jit.graph.validate.version import lowest_version
from tosa_jit.ir import UNSIGNED_TYPES, Graph, Node, Value, Version
from tosa_jit.spec.view import Undecided

NAME_ATTRIBUTE = "tosa.tensor_name"
VERSION_ATTRIBUTE = "tosa.fbs_version"

# Operators that do not care whether the bits that they handle are signed.
_CARRY_UNSIGNED = """RESCALE CONST IDENTITY CONCAT PAD RESHAPE REVERSE SLICE TILE TRANSPOSE GATHER SCATTER SELECT
    COND_IF WHILE_LOOP CUSTOM VARIABLE_READ VARIABLE_WRITE""".split()  # noqa: SIM905
_VERSION = re.compile(r'(?:^|specification_version = ")(\d{1,9})\.(\d{1,9})(?:\.(\d{1,9}))?(\.?d)?')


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


def _refusal(op: Operation, reason: str) -> ParseError:
    origin = f" (from {op.origin})" if op.origin else ""
    return ParseError(f"{op.location}: {reason}{origin}", op.location, reason)


def _foreign(op: Operation) -> ParseError:
    return _refusal(op, f"'{op.name}' is no TOSA operation that can stand here")


def _members(module: Operation) -> Iterator[Operation]:
    """The functions and variables of a module and of the modules inside it."""
    for op in (op for region in module.regions for op in region.operations):
        if op.name == "builtin.module":
            yield from _members(op)
        elif op.name in ("func.func", "tosa.variable"):
            yield op
        else:
            raise _foreign(op)


class Program:
    """The `functions` of a module that have a body, by name."""

    def __init__(self, module: Operation) -> None:
        members = list(_members(module))
        self._variables = [op for op in members if op.name == "tosa.variable"]
        self._version = _version(module.attrs)
        self.functions: dict[str, Operation] = {}
        for op in members:
            if op.name == "func.func" and op.regions and op.regions[0].operations:
                name = _symbol(op)
                if self.functions.setdefault(name, op) is not op:
                    raise _refusal(op, f"the function '{name}' is defined twice")

    def graph(self, entry: str | None = None) -> Graph:
        """The function `entry`: by default `main`, or the only one."""
        if not self.functions:
            raise FormatError("the text holds no function")
        name = entry or ("main" if len(self.functions) > 1 else next(iter(self.functions)))
        if name not in self.functions:
            raise FormatError(f"no function is named '{name}'; choose the entry from {', '.join(self.functions)}")
        function = self.functions[name]
        graph = _Scope(None).read(function, function.regions[0], name)
        graph.version = self._version or lowest_version(graph, widest=True)
        for op in self._variables + [op for op in function.regions[0].walk() if op.name == "tosa.variable"]:
            variable = _variable(op)
            if graph.variables.setdefault(variable.name, variable) is not variable:
                raise _refusal(op, f"the variable '{variable.name}' is declared twice")
        _name_interface(graph, function)
        return graph


def _version(attrs: dict[str, Any]) -> Version | None:
    stamp = attrs.get(VERSION_ATTRIBUTE, attrs.get("tosa.target_env"))
    text = stamp.text if isinstance(stamp, Verbatim) else attributes.text(stamp) if isinstance(stamp, bytes) else ""
    found = _VERSION.search(text)
    if found is None:
        return None
    if int(found[1]) == 0:  # older text has been upgraded
        return Version(1, 0)
    major, minor, patch = (int(part or 0) for part in found.groups()[:3])
    return check_version({"_major": major, "_minor": minor, "_patch": patch, "_draft": bool(found[4])})


def _symbol(op: Operation) -> str:
    try:
        return attributes.text(op.attrs.get("sym_name"))
    except ValueError as error:
        raise _refusal(op, f"sym_name: {error}") from None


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
        raise _refusal(op, f"'{op.name}' needs the attribute {key}, a dense constant")
    reason = f"{op.location}: the text does not hold the data of dense_resource<{dense.resource}>"
    data = Elided(dense.type.shape or (), _value("", dense.type).dtype, reason) if dense.data is None else dense.data
    value.data = cast(Array, data)
    if not value.is_static:
        value.shape, value.unranked = data.shape, False
    elif value.dtype is DType.SHAPE and value.size == 0:  # MLIR once had no empty constant to write
        value.data = index_constant(()).data


def _variable(op: Operation) -> Value:
    name, element = _symbol(op), op.attrs.get("type")
    try:
        if op.fault or not isinstance(element, Element):
            raise ValueError(op.fault.reason if op.fault else "it has no element type")
        variable = _value(name, Tensor(element, attributes.integers(op.attrs.get("var_shape"))))
    except ValueError as error:
        raise _refusal(op, f"variable '{name}': {error}") from None
    variable.location = op.location
    if "initial_value" in op.attrs:
        _fill(variable, op, "initial_value")
    return variable


def _stated_names(function: Operation, key: str, side: str, count: int) -> list[str | None]:
    """The names that converters give a function's arguments or results."""
    entry, listed = function.attrs.get("tf.entry_function"), function.attrs.get(key)
    joined = entry.get(side) if isinstance(entry, dict) else None
    names: list[Any] = [*joined.split(b",")] if isinstance(joined, bytes) else []
    names = names if len(names) == count else [None] * count
    for index, attrs in enumerate(listed[:count] if isinstance(listed, list) else []):
        if isinstance(attrs, dict):
            names[index] = attrs.get(NAME_ATTRIBUTE) or names[index] or attrs.get("ml_program.identifier")
    return [attributes.text(name) if name and isinstance(name, bytes) else None for name in names]


def _name_interface(graph: Graph, function: Operation) -> None:
    taken = UniqueNames()
    for value, name in zip(
        graph.inputs, _stated_names(function, "arg_attrs", "inputs", len(graph.inputs)), strict=True
    ):
        value.name, value.location = taken.claim(name or value.name), function.location
    stated, named = _stated_names(function, "res_attrs", "outputs", len(graph.outputs)), set(graph.inputs)
    for index, (value, name) in enumerate(zip(graph.outputs, stated, strict=True)):
        if value in named:
            if name == value.name or value.dtype is DType.SHAPE:
                continue
            graph.outputs[index] = replace(value, data=None, location=None)  # a second name needs a second value
            graph.nodes.append(Node("IDENTITY", [value], [graph.outputs[index]], location=function.location))
        graph.outputs[index].name = taken.claim(name or f"output_{index}")
        named.add(value)


class _Scope:
    """A region being read. MLIR's may use the values around them; a Graph is given those as further inputs."""

    def __init__(self, parent: "_Scope | None") -> None:
        self.parent = parent
        self.depth: int = parent.depth + 1 if parent else 0
        self.values: dict[Ssa, Value] = {}
        self.nodes: list[Node] = []
        self.captured: dict[Value, Value] = {}  # from the parent's value to the input that stands for it

    def define(self, ssa: Ssa) -> Value:
        value = self.values[ssa] = _value(f"%{ssa.name}" if ssa.name[0].isdigit() else ssa.name, ssa.type)
        return value

    def find(self, ssa: Ssa) -> Value:
        if ssa not in self.values:
            assert self.parent, "the parser resolves every use"
            outer = self.parent.find(ssa)
            value = self.values[ssa] = replace(outer)
            if outer.data is None:
                self.captured[outer] = value
            else:  # zero points and shapes must stay constants
                self.nodes.append(Node("CONST_SHAPE" if value.dtype is DType.SHAPE else "CONST", [], [value]))
        return self.values[ssa]

    def read(self, owner: Operation, region: Region, name: str) -> Graph:
        if self.depth > MAX_NESTING:
            raise LimitError(f"{owner.location}: regions nest deeper than the limit of {MAX_NESTING}")
        inputs = [*map(self.define, region.arguments)]
        if not region.operations:
            return Graph(inputs, [], [], name=name)
        *body, last = region.operations
        for op in body:
            if op.name != "tosa.variable" or op.results:
                self.nodes.append(self.node(op))
        terminator = "tosa.yield" if self.parent else "func.return"
        if last.name != terminator:
            raise _refusal(last, f"this region must end with '{terminator}', but ends with '{last.name}'")
        declared = getattr(owner.attrs.get("function_type"), "results", None)
        if declared is not None and declared != (returned := tuple(value.type for value in last.operands)):
            found, wanted = (", ".join(map(str, types)) for types in (returned, declared))
            raise _refusal(last, f"this returns ({found}), but the function's type says ({wanted})")
        return Graph(inputs, [*map(self.find, last.operands)], self.nodes, name=name)

    def node(self, op: Operation) -> Node:
        operator = attributes.OPERATORS_BY_NAME.get(op.name)
        name = operator.name if operator else op.name.removeprefix("tosa.").upper()
        if operator is None and (not op.name.startswith("tosa.") or op.name == "tosa.yield"):
            raise _foreign(op)
        inputs, outputs = [*map(self.find, op.operands)], [*map(self.define, op.results)]
        node = Node(name, inputs, outputs, {}, op.location, op.spelling, op.fault, op.origin)
        if operator is None:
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
            raise _refusal(op, f"'{op.name}' takes {len(keys)} regions, but has {len(op.regions)}")
        if keys:
            self.add_subgraphs(node, op, keys)
        return node

    def add_subgraphs(self, node: Node, op: Operation, keys: list[str]) -> None:
        scopes = {key: _Scope(self) for key in keys}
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
