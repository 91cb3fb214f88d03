"""The attributes of TOSA's operators between MLIR's spellings and the IR's values, as `spec` declares them."""

import re
from typing import Any

from tosa_jit.dtypes import DType
from tosa_jit.formats.floats import from_doubles, to_doubles
from tosa_jit.formats.mlir import elements
from tosa_jit.formats.mlir.printer import print_attribute
from tosa_jit.formats.mlir.syntax import Dense, Element, Number, NumberArray, Operation, Tensor, Verbatim
from tosa_jit.formats.quoting import unquote
from tosa_jit.ir import Graph
from tosa_jit.spec import OPERATORS, Attribute, Operator
from tosa_jit.spec.features import V1_0

OPERATORS_BY_NAME = {f"tosa.{name.lower()}": operator for name, operator in OPERATORS.items()}

_ENUM_CASE = re.compile(r"([A-Za-z_]\w*+)[\s>]*+\Z")
_OPTIONAL = {"nan_mode", "local_bound", "input_unsigned", "output_unsigned", "implementation_attrs"}
_ENUM_NAMES = {"mode": "resize_mode"}
_I32, _I64 = Element.of("i32"), Element.of("i64")


def integers(attr: Any) -> tuple[int, ...]:
    """From `array<i64: 1, 2>`, `[1, 2]` or a short dense constant."""
    if isinstance(attr, NumberArray):
        return tuple(map(elements.parse_integer, attr.literals))
    if isinstance(attr, list):
        return tuple(map(integer, attr))
    if isinstance(attr, Dense) and attr.data is not None and attr.data.dtype.kind == "i" and attr.data.size <= 1 << 16:
        return tuple(attr.data.ravel().tolist())
    raise _unexpected("a list of integers", attr)


def integer(attr: Any) -> int:
    if not isinstance(attr, Number):
        raise _unexpected("an integer", attr)
    return elements.parse_integer(attr.text)


def number(attr: Any, element: Element) -> int | float:
    """A number for a tensor of `element`, rounded to that type if it is a float type."""
    target = elements.layout_of(element.storage)
    layout = elements.layout_of((attr.type or element).storage) if isinstance(attr, Number) else None
    if target is None or layout is None or (layout.dtype.is_float and not target.dtype.is_float):
        raise _unexpected(f"a number of type {element}", attr)
    array = elements.parse_literals([attr.text], layout)
    if not target.dtype.is_float:
        return int(array[0])
    return float(to_doubles(from_doubles(to_doubles(array), target.dtype))[0])


def number_attribute(value: float, element: Element) -> Number:
    layout = elements.layout_of(element.storage)
    if layout is None or not layout.dtype.is_float:
        return Number(str(int(value)), Element.of(element.storage))
    return Number(elements.print_literals(from_doubles(value, layout.dtype), layout)[0], element)


def flag(attr: Any) -> bool:
    return attr if isinstance(attr, bool) else bool(integer(attr))


def text(attr: Any) -> str:
    """A string, or the name of a symbol without those of the modules around it."""
    if isinstance(attr, Verbatim) and attr.text.startswith("@"):
        name = attr.text.rpartition("::@")[2].removeprefix("@")
        attr = unquote(name) if name.startswith('"') else name.encode()
    return _string(attr).decode(errors="replace")


def _string(attr: Any) -> bytes:
    if not isinstance(attr, bytes):
        raise _unexpected("a string", attr)
    return attr


def _unexpected(what: str, attr: Any) -> ValueError:
    found = "nothing" if attr is None else f"a {attr.type}" if isinstance(attr, Dense) else print_attribute(attr)[:60]
    return ValueError(f"expected {what}, found {found}")


def first_element(op: Operation) -> Element:
    """The element type of the first operand."""
    if not op.operands or not isinstance(op.operands[0].type, Tensor):
        raise ValueError("the first operand must be a tensor")
    return op.operands[0].type.element


def decode(op: Operation, operator: Operator) -> dict[str, Any]:
    """The declared attributes that `op` has, or may leave out. Raises ValueError for one of the wrong kind."""
    attrs = {}
    for declared in operator.attrs:
        if declared.name in op.attrs and declared.type is not Graph:
            try:
                attrs[declared.name] = _decode(op, declared, op.attrs[declared.name])
            except ValueError as error:
                raise ValueError(f"{declared.name}: {error}") from None
        elif declared.name in _OPTIONAL:
            attrs[declared.name] = declared.default
    return attrs


def _decode(op: Operation, declared: Attribute, attr: Any) -> Any:
    if declared.choices:
        case = _ENUM_CASE.search((attr.text if isinstance(attr, Verbatim) else text(attr))[-64:])
        if case is None:
            raise _unexpected(" or ".join(declared.choices), attr)
        return case[1].removesuffix("_NEIGHBOR")
    if declared.type is DType:
        if not isinstance(attr, Element) or attr.storage not in elements.DTYPES:
            raise _unexpected("an element type", attr)
        return elements.DTYPES[attr.storage]
    if declared.type is float:
        return number(attr, first_element(op))
    return _DECODERS[declared.type](attr)


_DECODERS: dict[type, Any] = {int: integer, tuple: integers, bool: flag, str: text, bytes: _string}


def encode(op: Operation, operator: Operator, attrs: dict[str, Any]) -> dict[str, Any]:
    """The spellings that today's MLIR reads. Sub-graphs are regions, not attributes."""
    return {
        declared.name: _encode(op, declared, attrs[declared.name])
        for declared in operator.attrs
        if declared.name in attrs and declared.type is not Graph
        if declared.since == V1_0 or attrs[declared.name] != declared.default
    }


def _encode(op: Operation, declared: Attribute, value: Any) -> Any:
    if declared.choices:
        case = "NEAREST_NEIGHBOR" if value == "NEAREST" else value
        return Verbatim(f"#tosa.{_ENUM_NAMES.get(declared.name, declared.name)}<{case}>")
    if declared.type is DType:
        return Element.of(elements.SPELLINGS[value])
    if declared.type is float:
        return number_attribute(value, first_element(op) if op.operands else _I64)
    if declared.type is tuple:
        return NumberArray(_I32 if declared.name == "perms" else _I64, tuple(map(str, value)))
    if declared.type is int:
        return Number(str(value), _I32)
    return value.encode() if declared.type is str else value
