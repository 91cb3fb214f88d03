"""Turn a Graph into the document of a flatbuffer or JSON file."""

from typing import Any

import numpy as np

from tosa_jit.blocks import split
from tosa_jit.dtypes import DType
from tosa_jit.errors import FormatError
from tosa_jit.formats.floats import from_doubles
from tosa_jit.formats.names import UniqueNames
from tosa_jit.formats.origins import print_loc
from tosa_jit.formats.packing import pack
from tosa_jit.formats.schema import (
    ATTRIBUTE_TABLES,
    CODES,
    DEFAULTS,
    MXFP_FEATURE,
    ROOT,
    TABLES,
    UNSIGNED_CAST_FEATURE,
    Document,
)
from tosa_jit.formats.versions import SCHEMA_RELEASE
from tosa_jit.formats.writable import clamp_type
from tosa_jit.ir import Graph, Node, Value

_SHAPE = DType.SHAPE  # looking up a member is slow
_TYPE_NAMES = {dtype: dtype.name for dtype in DType if dtype.name in CODES["DType"]}


def from_graph(graph: Graph) -> Document:
    writer = _Writer(graph)
    writer.region(graph, "main")
    version = dict(zip(TABLES["Version"], graph.version, strict=True))
    document = DEFAULTS[ROOT] | {"version": version, "regions": writer.regions}
    if writer.features:
        year, month = SCHEMA_RELEASE
        reader = DEFAULTS["SoftwareVersion"] | {"_major": year, "_minor": month, "_micro": 0}
        document["compatibility"] = {"min_reader_version": reader, "features": writer.features}
    return document


def _type_name(dtype: DType, owner: str) -> str:
    if dtype not in _TYPE_NAMES:
        raise FormatError(f"{owner} has the type {dtype}, which a TOSA flatbuffer cannot hold")
    return _TYPE_NAMES[dtype]


def _check_int32(numbers: tuple[int, ...], owner: str) -> None:
    if numbers and not -(1 << 31) <= min(numbers) <= max(numbers) < 1 << 31:
        raise FormatError(f"{owner} is {list(numbers)}, but a TOSA flatbuffer holds it in 32 bits")


class _Writer:
    def __init__(self, graph: Graph) -> None:
        self.variables = graph.variables
        self.variable_names = {value: name for name, value in graph.variables.items()}
        self.regions: list[Document] = []
        self.region_names, self.tensor_names = UniqueNames(), UniqueNames()
        self.names: dict[Value, str] = {}
        self.formals: dict[tuple[Any, ...], str] = {}
        self.features = 0

    def name(self, value: Value) -> str:
        return self.names.get(value) or self.names.setdefault(value, self.tensor_names.claim(value.name or "tensor"))

    def name_formals(self, graph: Graph) -> None:
        """Inputs of sub-graphs that agree in place, name and type share a name, and so a table of the flatbuffer."""
        for index, value in enumerate(graph.inputs):
            key = index, value.name, value.type
            if value not in self.names and value.data is None:
                self.names[value] = self.formals[key] = self.formals.get(key) or self.name(value)

    def region(self, graph: Graph, name: str) -> str:
        name = self.region_names.claim(name)
        block: Document = {"name": name}
        self.regions.append({"name": name, "blocks": [block]})
        if name != "main":
            self.name_formals(graph)
        # Inputs and outputs are named first, so that they keep their names.
        block["inputs"], block["outputs"] = ([*map(self.name, side)] for side in (graph.inputs, graph.outputs))
        block["operators"] = [self.operator(node) for node in graph.nodes]
        if self.variables:
            operands = [value for node in graph.nodes for side in self.operands(node) for value in side]
        else:
            operands = [value for node in graph.nodes for value in node.inputs + node.outputs]
        declared = self.variables.values() if name == "main" else ()
        values = dict.fromkeys([*declared, *graph.inputs, *operands, *graph.outputs])
        block["tensors"] = [self.tensor(value) for value in values if value.dtype is not _SHAPE]
        block["shapes"] = [self.shape(value) for value in values if value.dtype is _SHAPE]
        return name

    def tensor(self, value: Value) -> Document:
        owner = f"tensor '{value.name}'"
        _check_int32(value.shape, f"the shape of {owner}")
        stored: list[Any] = split(value.data) if value.dtype.is_block_scaled else [value.data]
        data, *scales = stored
        dtype = value.dtype.unscaled
        tensor = DEFAULTS["TosaTensor"] | {
            "name": self.name(value),
            "shape": value.shape,
            "type": _type_name(dtype, owner),
            "data": b"" if data is None else pack(data, dtype),
            "scale_data": None,
            "is_unranked": value.unranked,
            "variable": value in self.variable_names,
            "variable_name": self.variable_names.get(value, ""),
        }
        if value.dtype.is_block_scaled:
            self.features |= MXFP_FEATURE
            tensor["scale_data"] = pack(scales[0], DType.FP8UE8M0) if scales else b""
            tensor |= {"scale_type": DType.FP8UE8M0.name, "block_shape": "BLOCK_SHAPE_32"}
        return tensor

    def shape(self, value: Value) -> Document:
        if not value.is_static or not 0 <= value.size < 1 << 32:
            raise FormatError(f"shape '{value.name}' has no length that a TOSA flatbuffer can hold: {value.type}")
        data = b"" if value.data is None else pack(value.data, value.dtype)
        return {"name": self.name(value), "rank": value.size, "data": data}

    def operands(self, node: Node) -> tuple[list[Value], list[Value]]:
        """A variable's tensor is the input of a read and the output of a write."""
        if not node.op.startswith("VARIABLE_"):
            return node.inputs, node.outputs
        variable = [self.variables[node.attrs["name"]]]
        return (variable, node.outputs) if node.op == "VARIABLE_READ" else (node.inputs, variable)

    def operator(self, node: Node) -> Document:
        inputs, outputs = self.operands(node)
        table = ATTRIBUTE_TABLES[node.op]
        if node.op == "CAST" and node.attrs.get("input_unsigned"):
            self.features |= UNSIGNED_CAST_FEATURE
        attrs = {key: self.attribute(node, key, kind) for key, kind in TABLES[table].items() if key in node.attrs}
        return {
            "op": "IDENTITY" if node.op.startswith("VARIABLE_") else node.op,  # the form that Arm's tools run
            "attribute_type": table,
            "attribute": DEFAULTS[table] | attrs,
            "inputs": [*map(self.name, inputs)],
            "outputs": [*map(self.name, outputs)],
            "location": node.origin and {"text": print_loc(node.origin)},
        }

    def attribute(self, node: Node, key: str, kind: str) -> Any:
        attr = node.attrs[key]
        if isinstance(attr, Graph):
            return self.region(attr, key)
        if isinstance(attr, DType):
            return _type_name(attr, f"{key} of {node}")
        if kind in CODES and attr not in CODES[kind] and not isinstance(attr, int):
            raise FormatError(f"{key} of {node} is {attr}, but must be one of {', '.join(list(CODES[kind])[1:])}")
        if "int32" in kind:
            _check_int32(attr if kind == "[int32]" else (attr,), f"{key} of {node}")
        if node.op == "CLAMP" and kind == "[ubyte]":
            dtype = clamp_type(node)
            bound = from_doubles(attr, dtype) if dtype.is_float else np.array(attr)
            return bytes(pack(bound, dtype)).ljust(8, b"\0")
        return attr
