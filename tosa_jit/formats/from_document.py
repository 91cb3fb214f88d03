"""Turn the document of a flatbuffer or JSON file into a Graph.

Faults that a Graph can express, such as a wrong operand count, are left for the validator to name.
"""

from collections import Counter
from typing import Any

from tosa_jit.blocks import join, scale_shape
from tosa_jit.dtypes import BLOCK, BLOCK_SCALED, Array, DType
from tosa_jit.errors import FormatError, InvalidGraphError, LimitError
from tosa_jit.formats.limits import MAX_EXPANSION, MAX_NESTING
from tosa_jit.formats.ordering import runnable_order
from tosa_jit.formats.packing import Buffer, unpack
from tosa_jit.formats.schema import ATTRIBUTE_TABLES, ATTRIBUTES, Document
from tosa_jit.formats.versions import READABLE, check_compatibility, check_version
from tosa_jit.formats.writable import clamp_type
from tosa_jit.ir import Graph, Node, Origin, Value
from tosa_jit.kernels.runtime.floatmode import default_float_mode

_DTYPES = dict(DType.__members__)


def to_graph(document: Document, entry: str | None = None) -> Graph:
    """The graph in the region `entry`: by default `main`, or else the first."""
    version = check_version(document["version"])
    check_compatibility(document["compatibility"])
    reader = _FileReader(document)
    if not reader.blocks:
        raise FormatError("the file holds no graph")
    if entry is None:
        entry = "main" if "main" in reader.blocks else next(iter(reader.blocks))
    elif entry not in reader.blocks:
        raise FormatError(f"no graph is named '{entry}'; the file has {', '.join(reader.blocks)}")
    graph = reader.graph(entry, ())
    graph.variables, graph.version = reader.variables, version
    return graph


def _dtype(name: str | int, owner: str) -> DType:
    if name in _DTYPES:
        return _DTYPES[name]
    if name == "UNKNOWN":
        raise InvalidGraphError(f"{owner} has no element type", rule="unknown_type")
    raise FormatError(f"{owner} has the unknown element type {name}; {READABLE}")


def _block_scaled(tensor: Document, dtype: DType) -> DType:
    if (tensor["scale_type"], tensor["block_shape"]) != ("FP8UE8M0", "BLOCK_SHAPE_32") or dtype not in BLOCK_SCALED:
        found = f"{dtype} values with {tensor['scale_type']} scales and the block shape {tensor['block_shape']}"
        raise FormatError(f"tensor '{tensor['name']}' has {found}, which is no type; {READABLE}")
    return BLOCK_SCALED[dtype]


@default_float_mode()
def _as_float(number: Array) -> float:
    return float(number)


def _weight(block: Document) -> int:
    return 1 + sum(len(block[part]) for part in ("operators", "tensors", "shapes"))


class _FileReader:
    """What the graphs of one file share: their names and the variables."""

    def __init__(self, document: Document) -> None:
        regions = [region for region in document["regions"] if region["blocks"]]
        blocks = [block for region in regions for block in region["blocks"]]
        self.blocks = {region["name"]: region["blocks"][0] for region in regions}
        for block in blocks:  # some writers keep sub-graphs as further blocks of one region
            self.blocks.setdefault(block["name"], block)
        self.variables: dict[str, Value] = {}
        self.budget = MAX_EXPANSION * sum(map(_weight, blocks))  # each use of a sub-graph gets a copy

    def graph(self, name: str, callers: tuple[str, ...]) -> Graph:
        if name not in self.blocks:
            raise InvalidGraphError(f"'{callers[-1]}' uses the missing sub-graph '{name}'", rule="missing_graph")
        if name in callers:
            raise InvalidGraphError(f"the sub-graph '{name}' contains itself", rule="cycle")
        if len(callers) > MAX_NESTING:
            raise LimitError(f"sub-graphs nest deeper than the limit of {MAX_NESTING}")
        self.budget -= _weight(self.blocks[name])
        if self.budget < 0:
            raise LimitError(f"shared sub-graphs expand the file more than the limit of {MAX_EXPANSION} times")
        return _BlockReader(self, (*callers, name)).read(self.blocks[name])


class _BlockReader:
    def __init__(self, file: _FileReader, path: tuple[str, ...]) -> None:
        self.file, self.path = file, path
        self.values: dict[str, Value] = {}
        self.data: dict[str, Buffer] = {}
        self.scales: dict[str, Buffer] = {}
        self.variables: dict[Value, str] = {}  # the tensors that stand for a variable
        self.nodes: list[Node] = []

    def read(self, block: Document) -> Graph:
        self.declare(block)
        inputs = self.find(block["inputs"])
        # Arm's lazy tests list a constant among the inputs, yet keep its CONST, without data.
        fed = {name for name in block["inputs"] if not len(self.data.get(name, b""))}
        for operator in block["operators"]:
            if operator["op"] in ("CONST", "CONST_SHAPE") and not fed.isdisjoint(operator["outputs"]):
                continue
            node = self.node(operator)
            if self.variables or node.op.startswith("VARIABLE"):
                self.add_with_variables(node)
            else:
                self.nodes.append(node)
        outputs = [self.read_variable(value, value.name) for value in self.find(block["outputs"])]
        return Graph(inputs, outputs, runnable_order(self.nodes, inputs), name=self.path[-1])

    def declare(self, block: Document) -> None:
        values, data = self.values, self.data
        for tensor in block["tensors"]:
            name, unranked = tensor["name"], tensor["is_unranked"]
            dtype = _DTYPES.get(tensor["type"]) or _dtype(tensor["type"], f"tensor '{name}'")
            if tensor["scale_type"] != "UNKNOWN":
                dtype, self.scales[name] = _block_scaled(tensor, dtype), tensor["scale_data"]
            value = values[name] = Value(name, dtype, () if unranked else tensor["shape"], None, unranked)
            data[name] = tensor["data"]
            if tensor["variable"]:
                self.declare_variable(value, tensor["variable_name"] or name)
        for shape in block["shapes"]:
            name = shape["name"]
            values[name], data[name] = Value(name, DType.SHAPE, (shape["rank"],)), shape["data"]
        if len(values) < len(block["tensors"]) + len(block["shapes"]):
            [(twice, _)] = Counter(entry["name"] for entry in (*block["tensors"], *block["shapes"])).most_common(1)
            raise InvalidGraphError(f"tensor '{twice}' is declared twice", rule="duplicate_name")

    def declare_variable(self, tensor: Value, name: str) -> None:
        """Every block that uses a variable declares it again."""
        self.variables[tensor] = name
        variable = self.file.variables.setdefault(name, Value(name, tensor.dtype, tensor.shape, None, tensor.unranked))
        if variable.type != tensor.type:
            message = f"variable '{name}' is declared as both {variable.type} and {tensor.type}"
            raise InvalidGraphError(message, rule="variable_redeclared")
        if variable.data is None and len(self.data[tensor.name]):
            variable.data = self.elements(tensor, f"variable '{name}'")

    def elements(self, value: Value, owner: str) -> Array:
        if not value.dtype.is_block_scaled:
            return unpack(self.data[value.name], value.dtype, value.shape, owner)
        if not value.shape or value.shape[-1] % BLOCK:
            message = f"{owner} is {value.type}, but its last size must be a multiple of {BLOCK}"
            raise InvalidGraphError(message, rule="block_incomplete")
        values = unpack(self.data[value.name], value.dtype.unscaled, value.shape, owner)
        scales = unpack(self.scales[value.name], DType.FP8UE8M0, scale_shape(value.shape), f"the scale of {owner}")
        return join(values, scales, value.dtype)

    def find(self, names: list[str]) -> list[Value]:
        values = self.values
        # A name that nothing declares becomes a value that nothing defines.
        return [values.get(name) or Value(name, DType.INT32, ()) for name in names]

    def node(self, operator: Document) -> Node:
        op, names = operator["op"], operator["outputs"]
        node = Node(op, self.find(operator["inputs"]), self.find(names), {})
        if operator["location"] and (text := operator["location"]["text"]) not in ("", "loc(unknown)"):
            from tosa_jit.formats.origins import read_record  # most files have none, and need not wait for it

            node.origin = read_record(text)
        if op not in ATTRIBUTES:
            raise FormatError(f"{node} is no TOSA operator that we know; {READABLE}")
        if names and names[0] not in self.values:
            raise InvalidGraphError(f"{node} writes a tensor that is not declared", rule="undeclared_tensor")
        if op == "CONST" or op == "CONST_SHAPE":
            if names:
                node.outputs[0].data = self.elements(node.outputs[0], f"constant '{names[0]}'")
        elif ATTRIBUTES[op]:
            node.attrs = self.attributes(node, operator)
        return node

    def attributes(self, node: Node, operator: Document) -> dict[str, Any]:
        op, attrs = node.op, operator["attribute"]
        if op == "CAST":  # it had no attribute before the draft
            return {"input_unsigned": bool(attrs and attrs.get("input_unsigned"))}
        if attrs is None or operator["attribute_type"] != ATTRIBUTE_TABLES[op]:
            message = f"{node} needs a {ATTRIBUTE_TABLES[op]}, but has {attrs and operator['attribute_type']}"
            raise InvalidGraphError(message, rule="wrong_attributes")
        attrs = dict(attrs)
        if "acc_type" in attrs:
            attrs["acc_type"] = _dtype(attrs["acc_type"], f"the accumulator of {node}")
        elif op == "CLAMP":
            dtype = clamp_type(node)
            for bound in ("min_val", "max_val"):
                number = unpack(attrs[bound], dtype, (), f"{bound} of {node}")
                attrs[bound] = _as_float(number) if dtype.is_float else int(number)
        elif op == "CUSTOM":
            attrs["implementation_attrs"] = bytes(attrs["implementation_attrs"])
        elif op == "COND_IF" or op == "WHILE_LOOP":
            attrs = {key: self.file.graph(name, self.path) for key, name in attrs.items()}
        return attrs

    def add_with_variables(self, node: Node) -> None:
        """Files name a variable's tensor as an operand of IDENTITY, VARIABLE_READ, VARIABLE_WRITE or any operator."""
        if node.op == "VARIABLE" or (node.op == "CONST" and self.variables.keys() & node.outputs):
            return  # the tensor's own entry declares the variable and holds its initial value
        reads, writes = ([value in self.variables for value in side] for side in (node.inputs, node.outputs))
        is_copy = node.op in ("IDENTITY", "VARIABLE_READ", "VARIABLE_WRITE") and len(reads) == len(writes) == 1
        if is_copy and writes[0]:
            self.write_variable(node.outputs[0], self.read_variable(node.inputs[0]), node.origin)
        elif is_copy and reads[0]:
            attrs = {"name": self.variables[node.inputs[0]]}
            self.nodes.append(Node("VARIABLE_READ", [], node.outputs, attrs, origin=node.origin))
        elif node.op.startswith("VARIABLE"):
            raise InvalidGraphError(f"{node} does not link one variable and one tensor", rule="variable_undeclared")
        else:
            self.add_between_accesses(node)

    def add_between_accesses(self, node: Node) -> None:
        node.inputs = [self.read_variable(value) for value in node.inputs]
        targets, node.outputs = node.outputs, [self.stand_in(value) for value in node.outputs]
        self.nodes.append(node)
        for target, result in zip(targets, node.outputs, strict=True):
            if target is not result:
                self.write_variable(target, result, node.origin)

    def stand_in(self, value: Value, name: str | None = None) -> Value:
        """A fresh value for a variable's tensor; any other value stands for itself."""
        if value not in self.variables:
            return value
        return Value(name or f"{value.name}#{len(self.nodes)}", value.dtype, value.shape, None, value.unranked)

    def read_variable(self, value: Value, name: str | None = None) -> Value:
        result = self.stand_in(value, name)
        if result is not value:
            self.nodes.append(Node("VARIABLE_READ", [], [result], {"name": self.variables[value]}))
        return result

    def write_variable(self, target: Value, source: Value, origin: Origin | None) -> None:
        self.nodes.append(Node("VARIABLE_WRITE", [source], [], {"name": self.variables[target]}, origin=origin))
