"""Read the parts of ExecuTorch's `.pte` flatbuffer that say how a program calls its delegates."""

import struct
from typing import Any, NamedTuple, TypeAlias

from flatbuffers.table import Table

from tosa_jit.errors import FormatError
from tosa_jit.formats.limits import MAX_EXPANSION

IDENTIFIER = b"ET12"

# The leading fields of each table of ExecuTorch's program.fbs, in slot order. A union takes two slots.
_FIELDS = {
    "Program": "version execution_plan constant_buffer backend_delegate_data segments",
    "ExecutionPlan": "name container_meta_type values inputs outputs chains operators delegates",
    "Chain": "inputs outputs instructions",
    "Union": "type value",
    "Call": "index args",
    "Operator": "name overload",
    "Tensor": "scalar_type storage_offset sizes dim_order",
    "Number": "value",
    "BackendDelegate": "id processed",
    "DataReference": "location index",
    "InlineData": "data",
    "DataSegment": "offset size",
}
_SLOTS = {table: {field: slot for slot, field in enumerate(fields.split())} for table, fields in _FIELDS.items()}
_INT, _DOUBLE, _TENSOR = 2, 4, 5  # members of the union of values
_KERNEL_CALL, _DELEGATE_CALL, _FREE_CALL = 1, 2, 5  # members of the union of instructions
_INLINE = 0
_HEADER = struct.Struct("<8x4s4x8xQ")  # the magic of the extended header, and where the segments begin
_HEADER_MAGIC = b"eh00"


class Tensor(NamedTuple):
    """`sizes` are PyTorch's, and `dim_order` lists the axes from the outermost in memory to the innermost."""

    scalar_type: int
    sizes: tuple[int, ...]
    dim_order: tuple[int, ...]


class Delegate(NamedTuple):
    backend: str
    data: memoryview


class Call(NamedTuple):
    """A call of a delegate or of the named operator. `arguments` index the method's values, and end in the results."""

    target: Delegate | str
    arguments: tuple[int, ...]


Constant: TypeAlias = int | float | None


class Method(NamedTuple):
    values: list[Tensor | Constant]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    delegates: list[Delegate]
    calls: list[Call]


def read_methods(data: bytes) -> dict[str, Method]:
    if data[4:8] != IDENTIFIER:
        raise FormatError(f"not an ExecuTorch program: expected 'ET12' at byte 4, but it starts with {data[:8]!r}")
    try:
        program = _Record("Program", _File(data), 0)
        plans = program.tables("execution_plan", "ExecutionPlan")
        return {plan.text("name"): _method(plan, program) for plan in plans}
    except (IndexError, TypeError, struct.error, UnicodeDecodeError):  # flatbuffers has TypeError for a bad offset
        raise FormatError(f"the ExecuTorch program is damaged or cut short, at {len(data)} bytes") from None


class _File:
    """Offsets may share a target, so a small file can describe a huge one. `budget` is what may still be read."""

    def __init__(self, data: bytes) -> None:
        self.data, self.budget = data, MAX_EXPANSION * len(data)

    def span(self, start: int, size: int) -> memoryview:
        self.budget -= size
        if start + size > len(self.data) or self.budget < 0:
            raise IndexError
        return memoryview(self.data)[start : start + size]


class _Record:
    """The table that the offset at byte `at` points to."""

    def __init__(self, kind: str, file: _File, at: int) -> None:
        self.file, self._slots = file, _SLOTS[kind]
        self._table = Table(file.data, at + struct.unpack_from("<I", file.data, at)[0])

    def _offset(self, field: str) -> int:
        return int(self._table.Offset(4 + 2 * self._slots[field]))

    def number(self, field: str, code: str) -> Any:
        offset = self._offset(field)
        return struct.unpack_from(f"<{code}", self.file.data, self._table.Pos + offset)[0] if offset else 0

    def table(self, field: str, kind: str) -> "_Record":
        if not (offset := self._offset(field)):
            raise IndexError
        return _Record(kind, self.file, self._table.Pos + offset)

    def vector(self, field: str, width: int = 1) -> memoryview:
        offset = self._offset(field)
        if not offset:
            return memoryview(b"")
        return self.file.span(self._table.Vector(offset), self._table.VectorLen(offset) * width)

    def text(self, field: str) -> str:
        return str(self.vector(field), "utf-8")

    def integers(self, field: str) -> tuple[int, ...]:
        return tuple(self.vector(field, 4).cast("i"))

    def tables(self, field: str, kind: str) -> list["_Record"]:
        size = len(self.vector(field, 4))
        start = self._table.Vector(self._offset(field)) if size else 0
        return [_Record(kind, self.file, at) for at in range(start, start + size, 4)]


def _method(plan: _Record, program: _Record) -> Method:
    values = [_value(value) for value in plan.tables("values", "Union")]
    operators = [f"{op.text('name')}.{op.text('overload')}" for op in plan.tables("operators", "Operator")]
    delegates = [_delegate(delegate, program) for delegate in plan.tables("delegates", "BackendDelegate")]
    calls = []
    for chain in plan.tables("chains", "Chain"):
        for instruction in chain.tables("instructions", "Union"):
            kind = instruction.number("type", "B")
            if kind in (_KERNEL_CALL, _DELEGATE_CALL):
                call = instruction.table("value", "Call")
                target = (operators if kind == _KERNEL_CALL else delegates)[call.number("index", "I")]
                calls.append(Call(target, call.integers("args")))
            elif kind != _FREE_CALL:
                calls.append(Call("control flow", ()))
    method = Method(values, plan.integers("inputs"), plan.integers("outputs"), delegates, calls)
    for indices in (method.inputs, method.outputs, *(call.arguments for call in calls)):
        if not all(0 <= index < len(values) for index in indices):
            raise IndexError
    return method


def _value(value: _Record) -> Tensor | Constant:
    kind = value.number("type", "B")
    if kind == _TENSOR:
        tensor = value.table("value", "Tensor")
        sizes, dim_order = tensor.integers("sizes"), tuple(tensor.vector("dim_order"))
        if sorted(dim_order) != list(range(len(sizes))):
            raise IndexError
        return Tensor(tensor.number("scalar_type", "b"), sizes, dim_order)
    if kind in (_INT, _DOUBLE):
        number: int | float = value.table("value", "Number").number("value", "q" if kind == _INT else "d")
        return number
    return None


def _delegate(delegate: _Record, program: _Record) -> Delegate:
    reference = delegate.table("processed", "DataReference")
    index = reference.number("index", "I")
    if reference.number("location", "b") == _INLINE:
        data = program.tables("backend_delegate_data", "InlineData")[index].vector("data")
    else:
        segment = program.tables("segments", "DataSegment")[index]
        magic, base = _HEADER.unpack_from(program.file.data)
        if magic != _HEADER_MAGIC:
            raise IndexError
        data = program.file.span(base + segment.number("offset", "Q"), segment.number("size", "Q"))
    return Delegate(delegate.text("id"), data)
