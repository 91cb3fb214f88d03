"""The keys under which the process shares weights: a constant's bytes, or how the setup makes a buffer of constants."""

import mmap
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.graph.plan.checks import Check
from tosa_jit.graph.plan.expr import Expr
from tosa_jit.graph.plan.records import Record, reads
from tosa_jit.graph.plan.views import Buffer, Storage
from tosa_jit.graph.schedule.step import Step
from tosa_jit.kernels.runtime import store
from tosa_jit.kernels.runtime.memory import address_of


class Digests:
    """Those of constants. One that cannot change is read once, for all the shapes that a model is compiled for."""

    def __init__(self) -> None:
        self._known: dict[tuple[int, int], tuple[Array, bytes]] = {}

    def of(self, data: Array) -> bytes:
        if not _is_immutable(data):
            return store.digest(data)
        if (place := (address_of(data), data.size)) not in self._known:
            self._known[place] = data, store.digest(data)
        return self._known[place][1]


def _is_immutable(data: Any) -> bool:
    while isinstance(data, np.ndarray | memoryview):
        data = data.base if isinstance(data, np.ndarray) else data.obj
    return isinstance(data, bytes) or (isinstance(data, mmap.mmap) and memoryview(data).readonly)


class Keys:
    """A folded buffer has no key if making it involves a check, which each model must see fail for itself."""

    def __init__(self, setup: Iterable[Step], digests: Digests) -> None:
        self._digests = digests
        self._writers: dict[Buffer, list[Record]] = defaultdict(list)
        for step in setup:
            self._writers[step.target.buffer] += step.records
        self._keys: dict[Buffer, bytes | None] = {}

    def of(self, buffer: Buffer) -> bytes | None:
        pending = [buffer]  # a chain of operators on constants may be too long to recurse through
        while pending:
            current = pending[-1]
            inputs = [x for record in self._writers[current] for x in reads(record) if x is not current]
            if missing := [x for x in inputs if x not in self._keys and x.is_fixed]:
                pending += missing
            elif pending.pop() not in self._keys:
                self._keys[current] = self._work_out(current)
        return self._keys[buffer]

    def _work_out(self, buffer: Buffer) -> bytes | None:
        if buffer.data is not None:
            return buffer.key if isinstance(buffer.key, bytes) else self._digests.of(buffer.data)
        parts: list[Any] = [buffer.storage is Storage.FOLDED, buffer.size]
        return store.digest(repr(parts).encode()) if self._describe(self._writers[buffer], buffer, parts) else None

    def _describe(self, item: Any, own: Buffer, parts: list[Any]) -> bool:
        """Append what decides an item's result, and return whether it may be shared."""
        if isinstance(item, Buffer):
            parts.append("own" if item is own else self._keys.get(item, "sums"))
            return parts[-1] is not None
        if isinstance(item, Expr):
            numbers = {node: number for number, node in enumerate(item.nodes())}
            item = [(node.op, node.lane, [numbers[arg] for arg in node.args], node.detail) for node in numbers]
        if not isinstance(item, list | tuple):
            parts.append(item)
            return True
        names = getattr(item, "_fields", None)
        fields = [field for name, field in zip(names, item, strict=True) if name != "sources"] if names else item
        parts += type(item).__name__, len(fields)
        return not isinstance(item, Check) and all(self._describe(field, own, parts) for field in fields)
