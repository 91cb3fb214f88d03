"""Turns an expression into a chain body and its arguments."""

import functools
import struct
from collections.abc import Mapping, Sequence
from typing import Any

from tosa_jit.graph.tensor.expr import Expr, Site
from tosa_jit.graph.tensor.program import Program
from tosa_jit.graph.tensor.views import View
from tosa_jit.kernels import abi
from tosa_jit.kernels.bodies import DENSE, REVERSED, SAME, STRIDED, Access, Chain, Operation
from tosa_jit.kernels.runtime.plan import Ref

# Vector instructions, where an operation takes more than one.
_COST = {"param": 0, "literal": 0, "bits": 0, "mulhi": 5, "div": 10, "sqrt": 10, "look_up": 12, "clz": 14, "check": 3}
_COST |= {"take": 4, "encode": 8, "decode": 3, "exp": 18, "log": 35, "sigmoid": 24, "tanh": 30, "erf": 28}
_COST |= {"sin": 35, "cos": 35, "pow": 130}
_SUM_LANES = 16  # the order of a float reduction must not depend on the instruction set
_MAX_GATHERED_LANES = 8
_LIGHT = 24


def cost(op: str) -> int:
    return _COST.get(op, 1)


def _bits(value: float, lane: str) -> int:
    if lane[0] != "f":
        return int(value)
    return int(struct.unpack("q", struct.pack("f4x" if lane == "f32" else "d", value))[0])


@functools.lru_cache(4096)
def best_lanes(columns: int, most: int, per_register: int) -> int:
    """The power of two that covers the columns at the least cost."""
    options = [1 << k for k in range(min(columns, most).bit_length())]
    return min(options, key=lambda lanes: -(-columns // lanes) * (max(lanes / per_register, 1) + 0.4))


class ChainBuilder:
    """Collects operations and their words. `strides` gives each view's strides over the axes of the step."""

    def __init__(self, program: Program, strides: Mapping[View, Sequence[int]], local: Mapping[View, int]) -> None:
        self.program, self.strides, self.local = program, strides, local
        self.operations: list[Operation] = []
        self.words: list[abi.Word] = [Ref(program.status)]
        self.axes = len(next(iter(strides.values())))
        self._positions: dict[Expr, int] = {}
        self._shared: dict[Any, int] = {}
        self._varies: list[bool] = []  # whether each operation differs between columns
        self._widest, self._cost, self._gathers, self._cold = 1, 0, False, False
        self._picks_rows = False  # whether it takes whole rows by index, which stacked rows would turn into a gather

    def _append(self, operation: Operation, words: Sequence[abi.Word] = (), varies: bool = False) -> int:
        varies = varies or any(self._varies[operand] for operand in operation[2])
        if varies and not self._cold:
            self._widest = max(self._widest, abi.ITEMSIZE.get(operation[1], 1))
            self._cost += cost(operation[0])
        self.operations.append(operation)
        self._varies.append(varies)
        self.words += words
        return len(self.operations) - 1

    def _pure(self, operation: Operation) -> int:
        key = operation if operation[0] != "literal" else (operation, repr(operation[3]))  # -0.0 equals 0.0
        if key not in self._shared:
            self._shared[key] = self._append(operation)
        return self._shared[key]

    def _pointer(self, view: View) -> int:
        if view not in self._shared:
            strides = self.strides.get(view) or [0] * self.axes
            size, local = view.itemsize, self.local.get(view, 0)
            columns = {0: SAME, size: DENSE, -size: REVERSED}.get(strides[-1], STRIDED)
            self._gathers |= columns == STRIDED
            access = Access(columns, any(strides[:-1]) or columns == SAME, local)
            base = 0 if local else self.program.address(view)
            self._shared[view] = self._append(("pointer", view.lane, (), access), [base, *strides], columns != SAME)
        return self._shared[view]

    def _add(self, expr: Expr) -> int:
        if expr in self._positions:
            return self._positions[expr]
        op, lane = expr.op, expr.lane
        operands = tuple(map(self._add, expr.args[: 2 if op == "check" else None]))
        if op == "param":
            position = self._append((op, lane, (), None), [_bits(expr.detail, lane)])
        elif op == "check":
            cold, self._cold = self._cold, True  # what only a failure shows costs nothing
            shown, self._cold = self._add(expr.args[2]), cold
            position = self._append((op, lane, (*operands, shown), None), [self.program.site(expr.detail)])
        elif op in ("load", "take", "look_up"):
            if op == "take":
                self._gathers |= self._varies[operands[0]]
                self._picks_rows |= not self._varies[operands[0]]
            position = self._pure((op, lane, (self._pointer(expr.detail), *operands), None))
        else:
            position = self._pure((op, lane, operands, expr.detail))
        self._positions[expr] = position
        return position

    def store(self, target: View, expr: Expr, index: Expr | None = None) -> "ChainBuilder":
        operands = [self._add(expr)] + ([self._add(index)] if index else [])
        self._gathers |= index is not None and self._varies[operands[1]]
        self._append(("store", target.lane, (self._pointer(target), *operands), None), varies=True)
        return self

    def finish(self, columns: int, order: str = "rows", reducer: str = "", site: Site | None = None) -> Chain:
        """Choose the lanes for rows of this many columns."""
        per_register = self.program.isa.vector_bytes // self._widest
        looks_up = any(operation[0] == "look_up" for operation in self.operations)
        if order == "reduce_columns" and self.operations[-1][1][0] == "f":
            lanes = min(1 << columns.bit_length() - 1, _SUM_LANES)
        else:
            registers = 4 if looks_up or (self._cost <= 12 and order != "columns") else 2
            most = _MAX_GATHERED_LANES if self._gathers else min(registers * per_register, 64)
            lanes = best_lanes(columns, most, per_register)
        if site:
            self.words.append(self.program.site(site))
        return Chain(tuple(self.operations), self.axes, lanes, order, reducer)

    def stacked(self, chain: Chain, rows: int) -> Chain:
        """Fill the vectors of a long chain over very short rows with several of them, if there are so many."""
        count = self.program.isa.vector_bytes // max(self._widest, 4) // chain.lanes
        if self._picks_rows or self._cost <= _LIGHT // 2 or not 2 <= count <= rows:
            return chain
        return chain._replace(order="rows", stack=count)

    def for_tile(self, lanes: int) -> Chain:
        """As a tile's epilogue. Narrowing is cheapest when its result fills 16 bytes."""
        stacks = lanes * abi.ITEMSIZE[self.operations[-1][1]] < 16 and not self._picks_rows
        return Chain(tuple(self.operations), self.axes, lanes, stack=1 + stacks)

    @property
    def is_light(self) -> bool:
        """Whether the chain is short enough to be repeated for every register of a tile."""
        return self._cost <= _LIGHT and self._widest <= 4 and not self._gathers

    def cycles(self, elements: int) -> float:
        per_register = self.program.isa.vector_bytes / self._widest
        return elements * (self._cost / 2.5 / per_register + self._gathers)
