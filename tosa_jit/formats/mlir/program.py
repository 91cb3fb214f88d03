"""The functions and variables of an upgraded module, and the choice of one function as a Graph."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from tosa_jit.dtypes import DType
from tosa_jit.errors import FormatError
from tosa_jit.formats.mlir import attributes
from tosa_jit.formats.mlir.calls import Functions, callee_name
from tosa_jit.formats.mlir.scanner import refusal
from tosa_jit.formats.mlir.syntax import Operation, Verbatim
from tosa_jit.formats.mlir.to_graph import read_function, read_variable, symbol
from tosa_jit.formats.names import UniqueNames
from tosa_jit.formats.versions import check_version
from tosa_jit.graph.validate import check
from tosa_jit.graph.validate.version import lowest_version
from tosa_jit.ir import Graph, Node, Version

NAME_ATTRIBUTE = "tosa.tensor_name"
VERSION_ATTRIBUTE = "tosa.fbs_version"
_VARIABLES_ALONE = "(variables)"
_VERSION = re.compile(r'(?:^|specification_version = ")(\d{1,9})\.(\d{1,9})(?:\.(\d{1,9}))?(\.?d)?')


def _members(module: Operation) -> Iterator[Operation]:
    """The operations of a module and of the modules inside it."""
    for op in (op for region in module.regions for op in region.operations):
        yield from _members(op) if op.name == "builtin.module" else [op]


class Program:
    """`functions` names all that `graph` can give: each function with a body, or else the variables on their own."""

    def __init__(self, module: Operation) -> None:
        self._version = _version(module.attrs)
        self._variables: list[Operation] = []
        self._functions = Functions()
        self._others: dict[str, None] = {}  # the names of other dialects' operations
        for op in _members(module):
            if op.name == "tosa.variable":
                self._variables.append(op)
            elif op.name.startswith("tosa."):
                raise refusal(op, f"'{op.name}' must stand in a function")
            elif op.name != "func.func":
                self._others[op.name] = None
            elif op.regions and op.regions[0].operations:
                self._functions.add(symbol(op), op)
        self.functions = list(self._functions.by_name) or [_VARIABLES_ALONE] * bool(self._variables)

    def graph(self, entry: str | None = None) -> Graph:
        """The function `entry`: by default `main`, or the only one that no other calls."""
        functions = self._functions.by_name
        if not functions:
            variables = self._with_variables(Graph([], [], []), [])
            if entry == _VARIABLES_ALONE:
                return variables
            check(variables)
            raise FormatError("the text holds no function" + f", only {', '.join(self._others)}" * bool(self._others))
        name = entry or self._default_entry()
        if name not in functions:
            raise FormatError(f"no function is named '{name}'; choose the entry from {', '.join(functions)}")
        self._functions.check_calls(name)
        graph, declarations = read_function(name, functions)
        graph.version = self._version or lowest_version(graph, widest=True)
        _name_interface(graph, functions[name])
        return self._with_variables(graph, declarations)

    def _default_entry(self) -> str:
        functions = self._functions.by_name
        if "main" in functions or len(functions) == 1:
            return "main" if "main" in functions else next(iter(functions))
        called = {callee_name(op) for function in functions.values() for op in function.regions[0].walk()}
        roots = [name for name in functions if name not in called]
        public = [name for name in roots if functions[name].attrs.get("sym_visibility", b"public") == b"public"]
        return (public or roots)[0] if len(public or roots) == 1 else "main"

    def _with_variables(self, graph: Graph, declarations: list[Operation]) -> Graph:
        for op in self._variables + declarations:
            variable = read_variable(op)
            if graph.variables.setdefault(variable.name, variable) is not variable:
                raise refusal(op, f"the variable '{variable.name}' is declared twice")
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


def _stated_names(function: Operation, side: str, key: str, count: int) -> list[str | None]:
    """The names that converters give a function's inputs or outputs, whose own attributes are under `key`."""
    own = [attrs if isinstance(attrs, dict) else {} for attrs in _listed(function.attrs.get(key), count)]
    entry = function.attrs.get("tf.entry_function")
    joined = entry.get(f"{side}s") if isinstance(entry, dict) else None
    sources = [  # the first that has a name gives it
        [attrs.get(NAME_ATTRIBUTE) for attrs in own],
        _listed(joined.split(b",") if isinstance(joined, bytes) else None, count),
        [attrs.get("ml_program.identifier") for attrs in own],
        [attrs.get("onnx.name") for attrs in own],
        _listed(function.attrs.get(f"{side}_names"), count),  # onnx-mlir's older form
    ]
    stated = ([name for name in names if name and isinstance(name, bytes)] for names in zip(*sources, strict=True))
    return [attributes.text(names[0]) if names else None for names in stated]


def _listed(attr: Any, count: int) -> list[Any]:
    return attr if isinstance(attr, list) and len(attr) == count else [None] * count


def _name_interface(graph: Graph, function: Operation) -> None:
    taken = UniqueNames()
    for value, name in zip(graph.inputs, _stated_names(function, "input", "arg_attrs", len(graph.inputs)), strict=True):
        value.name, value.location = taken.claim(name or value.name), function.location
    stated, named = _stated_names(function, "output", "res_attrs", len(graph.outputs)), set(graph.inputs)
    for index, (value, name) in enumerate(zip(graph.outputs, stated, strict=True)):
        if value in named:
            if name == value.name or value.dtype is DType.SHAPE:
                continue
            graph.outputs[index] = replace(value, data=None, location=None)  # a second name needs a second value
            graph.nodes.append(Node("IDENTITY", [value], [graph.outputs[index]], location=function.location))
        graph.outputs[index].name = taken.claim(name or f"output_{index}")
        named.add(value)
