"""The tools with which one operation is rewritten as several."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tosa_jit.dtypes import Shape
from tosa_jit.formats.mlir import attributes, elements
from tosa_jit.formats.mlir.syntax import (
    INDEX,
    Dense,
    Element,
    Fault,
    NumberArray,
    Operation,
    ShapeType,
    Ssa,
    Tensor,
    Verbatim,
)
from tosa_jit.ir import DYNAMIC


class NoMeaning(Exception):
    """TOSA 1.0 cannot say what an operation says."""

    def __init__(self, rule: str, reason: str) -> None:
        self.fault = Fault(rule, reason)


def tensor(value: Ssa) -> Tensor:
    if not isinstance(value.type, Tensor):
        raise NoMeaning("types_unsupported", f"%{value.name} is {value.type}, but must be a tensor")
    return value.type


def shape(value: Ssa, rank: int | None = None) -> Shape:
    sizes = tensor(value).shape
    if sizes is None or rank not in (None, len(sizes)):
        needed = "a known rank" if rank is None else f"rank {rank}"
        raise NoMeaning("rank_out_of_range", f"%{value.name} is {value.type}, but must have {needed}")
    return sizes


def signless(value: Ssa) -> Element:
    """The plain type that holds the bits of the value's elements."""
    return Element.of(tensor(value).element.storage.lstrip("su"))


def int_array(*numbers: int) -> NumberArray:
    return NumberArray(Element.of("i64"), tuple(map(str, numbers)))


class Rewrite:
    """A copy `op` of an operation to edit, with the operations that go `before` and `after` it."""

    def __init__(self, op: Operation, constants: dict[Ssa, Dense], in_old_text: bool) -> None:
        self.in_old_text = in_old_text  # whether any operation of the module has an older spelling
        self.op = replace(op, operands=list(op.operands), attrs=dict(op.attrs))
        self.before: list[Operation] = []
        self.after: list[Operation] = []
        self.absorbed: list[Ssa] = []  # constants that were read, and are perhaps no longer used
        self.constants = constants

    def has(self, inputs: int) -> bool:
        """Whether the operation has this many operands, and one result."""
        return len(self.op.operands) == inputs and len(self.op.results) == 1

    def forbid_today(self, rule: str, reason: str) -> None:
        """Only older text may break this rule. Today's still runs, but `validate` reports it."""
        if not self.in_old_text:
            self.op.liberty = Fault(rule, reason)

    def derived(self, name: str, operands: list[Ssa], result: Ssa, **attrs: Any) -> Operation:
        return Operation(name, operands, [result], attrs, location=self.op.location, origin=self.op.origin)

    def constant(self, name: str, numbers: Sequence[int], element: Element) -> Ssa:
        layout = elements.layout_of(element.storage)
        if layout is None:
            raise NoMeaning("types_unsupported", f"TOSA has no type {element}")
        try:
            data = elements.parse_literals([*map(str, numbers)], layout)
        except ValueError as error:
            raise NoMeaning("attribute_invalid", f"{name}: {error}") from None
        values = Dense(Tensor(element, data.shape), data)
        result = Ssa(name, ShapeType(len(data)) if element == INDEX else values.type)
        op = "tosa.const_shape" if element == INDEX else "tosa.const"
        self.before.append(self.derived(op, [], result, values=values))
        self.constants[result] = values
        return result

    def shape_from_attribute(self, name: str) -> Ssa:
        return self.constant(name, attributes.integers(self.op.attrs.pop(name, None)), INDEX)

    def absorb(self, value: Ssa, role: str) -> tuple[int, ...]:
        """The elements of an operand that TOSA 1.0 needs at compile time."""
        if value not in self.constants:
            raise NoMeaning("operand_not_constant", f"{role} is the tensor %{value.name}, but must be a constant")
        self.absorbed.append(value)
        return attributes.integers(self.constants[value])

    def zero_point(self, name: str, like: Ssa) -> Ssa:
        """A constant from the attribute `name`, or from that field of `quantization_info`. It defaults to 0."""
        info, own = self.op.attrs.get("quantization_info"), self.op.attrs.pop(name, None)
        own = info.get(name) if own is None and isinstance(info, dict) else own
        field = re.search(rf"\b{name}\s*=\s*(-?\d+)", info.text) if isinstance(info, Verbatim) else None
        return self.constant(name, [attributes.integer(own) if own else int(field[1]) if field else 0], signless(like))

    def reshaped(self, value: Ssa, sizes: Shape) -> Ssa:
        result = Ssa("reshaped", Tensor(tensor(value).element, sizes))
        self.before.append(self._reshape(value, result, sizes))
        return result

    def cropped(self, value: Ssa, sizes: Shape) -> Ssa:
        result = Ssa("cropped", Tensor(tensor(value).element, sizes))
        bounds = [self.constant("start", [0] * len(sizes), INDEX), self.constant("size", sizes, INDEX)]
        self.before.append(self.derived("tosa.slice", [value, *bounds], result))
        return result

    def compute_as(self, sizes: Shape) -> None:
        """Give the operation a result of this shape, which is then reshaped into the declared one."""
        (declared,) = self.op.results
        self.op.results = [Ssa("computed", Tensor(tensor(declared).element, sizes))]
        self.after.append(self._reshape(self.op.results[0], declared, shape(declared)))

    def _reshape(self, value: Ssa, result: Ssa, sizes: Shape) -> Operation:
        if sizes.count(DYNAMIC) > 1:
            raise NoMeaning("shape_unknown", f"{result.type} needs a RESHAPE, which allows one dynamic size at most")
        return self.derived("tosa.reshape", [value, self.constant("shape", sizes, INDEX)], result)
