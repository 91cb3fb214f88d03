"""Print MLIR in the generic form, which every version of MLIR reads."""

import re
from collections.abc import Iterator
from typing import Any

from tosa_jit.blocks import is_joined, split
from tosa_jit.dtypes import Array, DType
from tosa_jit.formats.mlir import elements
from tosa_jit.formats.mlir.scanner import refusal
from tosa_jit.formats.mlir.syntax import UNIT, Dense, Number, NumberArray, Operation, Signature, Ssa, Tensor, Verbatim
from tosa_jit.formats.names import UniqueNames
from tosa_jit.formats.origins import print_loc
from tosa_jit.formats.quoting import quote

_BARE_NAME = re.compile(r"[A-Za-z_][\w$.]*", re.ASCII)
_NOT_IN_VALUE_NAMES = re.compile(r"[^\w$.-]", re.ASCII)


def print_module(module: Operation) -> Iterator[str]:
    """The text, in pieces."""
    return _Printer().operation(module, "")


def print_attribute(attr: Any) -> str:
    match attr:
        case bool():
            return "true" if attr else "false"
        case bytes():
            return quote(attr)
        case list():
            return f"[{', '.join(map(print_attribute, attr))}]"
        case dict():
            entries = (_name(key) + ("" if attr[key] == UNIT else f" = {print_attribute(attr[key])}") for key in attr)
            return f"{{{', '.join(entries)}}}"
        case Number(text, kind):
            return f"{text} : {kind}" if kind else text
        case NumberArray(kind, literals):
            return f"array<{kind}: {', '.join(literals)}>" if literals else f"array<{kind}>"
        case Dense(tensor, None, resource):
            return f"dense_resource<{_name(resource or '')}> : {tensor}"
        case Dense(tensor, data) if data is not None and (layout := elements.layout_of(tensor.element.storage)):
            if is_joined(data) or layout.dtype is DType.MXINT8:
                return _typed_dense(tensor, data, layout)
            return f"dense<{elements.print_dense(data, layout)}> : {tensor}"
        case Verbatim(text):
            return text
    return str(attr)  # a type


def _typed_dense(tensor: Tensor, data: Array, layout: elements.Layout) -> str:
    """The form for element types that MLIR itself lacks. The type comes first, and holds any block scales."""
    values, *scales = split(data)
    kind = str(Tensor(tensor.element, tensor.shape))
    literal = "i8" if layout.dtype is DType.MXINT8 else elements.SPELLINGS[layout.dtype]
    if scales:
        listed = ", ".join(elements.print_literals(scales[0], elements.SCALE_LAYOUT))
        kind = kind.removesuffix(">>") + ", {" + listed + "}>>"
    return f"dense<{kind} : {elements.print_dense(values, layout, f' : {literal}')}>"


def _name(name: str) -> str:
    return name if _BARE_NAME.fullmatch(name) else print_attribute(name.encode())


class _Printer:
    """Values keep their names where those are legal and unique in their function."""

    def __init__(self) -> None:
        self.taken = UniqueNames()
        self.names: dict[Ssa, str] = {}

    def define(self, value: Ssa) -> str:
        name = _NOT_IN_VALUE_NAMES.sub("_", value.name)
        # A name that starts with a digit must be all digits, so it cannot take a suffix.
        if not name or (name[0].isdigit() and (not name.isdigit() or name in self.taken)):
            name = f"v{name}"
        self.names[value] = f"%{self.taken.claim(name)}"
        return self.names[value]

    def operation(self, op: Operation, indent: str) -> Iterator[str]:
        if op.is_opaque or any(region.skipped for region in op.regions):
            what = "is in the syntax of its own dialect" if op.is_opaque else "has several blocks"
            raise refusal(op, f"'{op.name}' {what}, and cannot be printed; choose one TOSA function with --entry")
        results = ", ".join(map(self.define, op.results))
        operands = ", ".join(self.names[value] for value in op.operands)
        yield f"{indent}{results}{' = ' if results else ''}{print_attribute(op.name.encode())}({operands})"
        printer = _Printer() if op.name == "func.func" else self
        for index, region in enumerate(op.regions):
            yield ", {\n" if index else " ({\n"
            arguments = ", ".join(f"{printer.define(value)}: {value.type}" for value in region.arguments)
            if arguments or (op.name == "builtin.module" and not region.operations):
                yield f"{indent}^bb0({arguments}):\n"
            for inner in region.operations:
                yield from printer.operation(inner, indent + "  ")
            yield f"{indent}}}{')' if region is op.regions[-1] else ''}"
        if op.attrs:
            yield f" {print_attribute(op.attrs)}"
        yield f" : {Signature(*(tuple(value.type for value in side) for side in (op.operands, op.results)))}"
        yield f" {print_loc(op.origin)}\n" if op.origin else "\n"
