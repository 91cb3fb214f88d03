"""Calls between the functions of a module. TOSA has none, so each is replaced by a copy of its callee's body."""

from typing import NamedTuple

from tosa_jit.errors import LimitError
from tosa_jit.formats.limits import MAX_EXPANSION, MAX_INLINED, MAX_NESTING
from tosa_jit.formats.mlir import attributes
from tosa_jit.formats.mlir.scanner import refusal
from tosa_jit.formats.mlir.syntax import Operation, Region, Verbatim


def callee_name(op: Operation) -> str | None:
    """The function that `op` calls, if it is a call."""
    callee = op.attrs.get("callee") if op.name == "func.call" else None
    return attributes.text(callee) if isinstance(callee, Verbatim) and callee.text.startswith("@") else None


class _Extent(NamedTuple):
    """Of a region whose calls have been replaced."""

    operations: int
    depth: int


class Functions:
    """The functions that have a body."""

    def __init__(self) -> None:
        self.by_name: dict[str, Operation] = {}
        self._extents: dict[str, _Extent] = {}
        self._written = 0  # operations in the text

    def add(self, name: str, function: Operation) -> None:
        if self.by_name.setdefault(name, function) is not function:
            raise refusal(function, f"the function '{name}' is defined twice")
        self._written += sum(1 for _ in function.regions[0].walk())

    def check_calls(self, name: str) -> None:
        """Refuse a function that recurses, nests too deeply or would grow too large, before anything is copied."""
        function, most = self.by_name[name], max(MAX_INLINED, MAX_EXPANSION * self._written)
        operations = self._measure(function.regions[0], (name,), 0).operations
        if operations > most:
            message = f"calls would grow '{name}' to {operations:,} operations, past the limit of {most:,}"
            raise LimitError(f"{function.location}: {message}")

    def _measure(self, region: Region, callers: tuple[str, ...], depth: int) -> _Extent:
        operations, deepest = len(region.operations), 0
        for op in region.operations:
            if not op.regions and op.name != "func.call":
                continue
            self._check_depth(op, depth + 1)
            inner = [self._measure(each, callers, depth + 1) for each in op.regions]
            if (name := callee_name(op)) in self.by_name:
                inner.append(self._measure_call(op, name, callers, depth + 1))
            for extent in inner:
                operations, deepest = operations + extent.operations, max(deepest, extent.depth + 1)
            self._check_depth(op, depth + deepest)
        return _Extent(operations, deepest)

    def _measure_call(self, call: Operation, name: str, callers: tuple[str, ...], depth: int) -> _Extent:
        if name in callers:
            circle = " -> ".join(f"@{each}" for each in (*callers[callers.index(name) :], name))
            raise refusal(call, f"this call is recursive ({circle}), and TOSA has no recursion")
        if name not in self._extents:
            self._extents[name] = self._measure(self.by_name[name].regions[0], (*callers, name), depth)
        return self._extents[name]

    @staticmethod
    def _check_depth(op: Operation, depth: int) -> None:
        if depth > MAX_NESTING:
            raise LimitError(f"{op.location}: regions and calls nest deeper than the limit of {MAX_NESTING}")
