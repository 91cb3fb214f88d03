"""Reads a declarative case file: one operator, and for each case its inputs and outputs as described data."""

from pathlib import Path
from typing import Any

from tosa_jit import api
from tosa_jit.conformance.suite.cases import UNSQUEEZE, DeclaredCase, Tensor, Waves, operands_of
from tosa_jit.conformance.suite.documents import Entry, read_document
from tosa_jit.datagen import Constant, Fixed, Lazy, Random
from tosa_jit.datagen.lazy import natural
from tosa_jit.datagen.values import element_type, number
from tosa_jit.dtypes import DType, Shape
from tosa_jit.ir import Graph
from tosa_jit.spec import OPERATORS

_DTYPES = {
    "bool": DType.BOOL,
    **{f"int{bits}": DType[f"INT{bits}"] for bits in (4, 8, 16, 32, 48, 64)},
    **{f"uint{bits}": DType[f"INT{bits}"] for bits in (8, 16, 32, 64)},
    **{x.numpy.name: x for x in DType if "float" in x.numpy.name and x is not DType.FP64},
    "mxint8": DType.MXINT8,
}
_DATA_KEYS = {
    "values": ["values"],
    "constant": ["value"],
    "fillFloat32": ["sinStep", "cosStep", "scale"],
    "random": ["seed", "low", "high"],
}


def read_cases(path: Path, root: Path | None = None) -> list[DeclaredCase]:
    """Read and check every case of a file, which was found in `root`. No tensor is generated yet."""
    document = read_document(path)
    document.allow(["op", "fixtureArrays", "cases"])
    if not (entries := document.at("cases").items()):
        document.at("cases").fail("there are no cases")
    return [_case(entry, document, root or path) for entry in entries]


def _case(entry: Entry, document: Entry, root: Path) -> DeclaredCase:
    entry.allow(["name", "op", "inputs", "attributes", "outputs", "provenance", "tunables"])
    op = _operator((entry if entry.has("op") else document).at("op"))
    inputs, outputs = entry.at("inputs", {}), entry.at("outputs")
    required, optional, takes_list = operands_of(op)
    if not takes_list:
        inputs.allow(required + optional, "input")
    for name in required:
        inputs.at(name)
    if not outputs.fields():
        outputs.fail("a case needs an output")
    return DeclaredCase(
        f"{document.file}::{entry.at('name').a(str)}",
        root,
        op,
        {name: _tensor(item, document, is_output=False) for name, item in inputs.fields().items()},
        _attributes(entry.at("attributes", {}), op),
        {name: _tensor(item, document, is_output=True) for name, item in outputs.fields().items()},
    )


def _operator(entry: Entry) -> str:
    domain, _, name = entry.a(str).partition(".")
    if domain == "tosa" and name.upper() in OPERATORS:
        return name.upper()
    if entry.value != UNSQUEEZE:
        entry.fail(f"unknown operator '{entry.value}'; expected {UNSQUEEZE}, or tosa.NAME such as tosa.add")
    return UNSQUEEZE


def _attributes(entry: Entry, op: str) -> dict[str, Any]:
    kinds = {attr.name: attr.type for attr in OPERATORS[op].attrs} if op in OPERATORS else {}
    entry.allow(kinds, "attribute")
    attributes = {}
    for name, item in entry.fields().items():
        value = item.value
        with item.blamed():
            if kinds[name] is Graph:
                value = api.load(item.path())
            elif kinds[name] is DType:
                value = _dtype(item)
            elif kinds[name] is bytes:
                value = item.a(str).encode()
            elif kinds[name] is float:
                value = number(value, DType.FP32)
        attributes[name] = value
    return attributes


def _dtype(entry: Entry) -> DType:
    name = entry.a(str)
    if name not in _DTYPES and not any(name in (dtype.name, dtype.label) for dtype in _DTYPES.values()):
        entry.fail(f"unknown dtype '{name}'; expected {', '.join(_DTYPES)}")
    return _DTYPES.get(name) or element_type(name)


def _tensor(entry: Entry, document: Entry, *, is_output: bool) -> Tensor:
    entry.allow(["dtype", "shape", "data", *(["tolerance"] if is_output else [])])
    dtype, unsigned = _dtype(entry.at("dtype")), entry.at("dtype").value.startswith("uint")
    with entry.at("shape").blamed():
        shape = tuple(natural("a size", size.a(int)) for size in entry.at("shape").items())
    tolerance = entry.at("tolerance").real() if entry.has("tolerance") else None
    if tolerance is not None and tolerance < 0:
        entry.at("tolerance").fail("a tolerance cannot be negative")
    if is_output and not entry.has("data"):
        return Tensor(dtype, unsigned, shape, None, tolerance)
    with entry.at("data").blamed():
        return Tensor(dtype, unsigned, shape, _data(entry.at("data"), document, shape, dtype, unsigned), tolerance)


def _data(entry: Entry, document: Entry, shape: Shape, dtype: DType, unsigned: bool) -> Lazy:
    kind = entry.at("kind").a(str)
    if kind not in _DATA_KEYS:
        entry.at("kind").fail(f"unknown kind '{kind}'; expected {', '.join(_DATA_KEYS)}")
    entry.allow(["kind", *_DATA_KEYS[kind]])

    def signed(given: Any) -> float:
        if unsigned and given in ("-max", "max"):
            return -1 if given == "max" else 0
        value = number(given, dtype)
        if unsigned and not 0 <= value < 1 << dtype.bits:
            entry.fail(f"{value} does not fit uint{dtype.bits}")
        return value - (1 << dtype.bits) if unsigned and value > dtype.limits[1] else value

    if kind == "constant":
        return Constant(shape, dtype, signed(entry.at("value").value))
    if kind == "values":
        data = Fixed(shape, dtype, [signed(value) for value in _resolved(entry.at("values"), document).a(list)])
        if len(data.values) != data.size:
            entry.fail(f"shape {list(shape)} has {data.size} elements, but got {len(data.values)} values")
        return data
    if kind == "random":
        if unsigned and (entry.has("low") or entry.has("high")):
            entry.fail("unsigned random data covers its whole type, and takes no range")
        return Random(shape, dtype, entry.at("seed", 0).a(int), entry.value.get("low"), entry.value.get("high"))
    if not dtype.is_float:
        entry.fail(f"fillFloat32 gives floats, not {dtype}")
    return Waves(shape, dtype, entry.at("sinStep").real(), entry.at("cosStep").real(), entry.at("scale", 1).real())


def _resolved(entry: Entry, document: Entry) -> Entry:
    """The entry itself, or what its `$ref` points to."""
    if not isinstance(entry.value, dict):
        return entry
    entry.allow(["$ref"])
    start, *keys = entry.at("$ref").a(str).split("/")
    for key in (key.replace("~1", "/").replace("~0", "~") for key in keys):
        if start != "#" or not isinstance(document.value, dict) or not document.has(key):
            entry.fail(f"{entry.value['$ref']!r} leads to nothing in this file")
        document = document.at(key)
    return document
