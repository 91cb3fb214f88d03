"""Turns an expression into a chain and its arguments."""

import functools
import struct
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from tosa_jit.graph.plan.checks import ANY_CHECK
from tosa_jit.graph.plan.expr import Expr, instructions
from tosa_jit.graph.plan.views import Storage, View
from tosa_jit.kernels.elementwise import MOST_INTERLEAVED, Access, Chain, ChainArgs, MapTile, Operation, Walk
from tosa_jit.kernels.integers import ceil_div, floor_power_of_two, powers_of_two
from tosa_jit.kernels.lanes import ITEMSIZE, Lane, is_float
from tosa_jit.kernels.targets import Target

_SUM_LANES = 16  # the order of a float reduction must not depend on the target
_MOST_LANES, _MOST_GATHERED_LANES = 64, 8
_SHORT, _LIGHT = 12, 34  # instructions: of a chain that is worth unrolling, and of one that a tile can take
_SUMS_IN_FLIGHT = 4  # registers
_LOOP_COST = 0.4  # of one turn, in registers' worth of work
_INSTRUCTIONS_A_CYCLE = 2.5


def _bits(value: float, lane: Lane) -> int:
    if not is_float(lane):
        return int(value)
    return int(struct.unpack("q", struct.pack("f4x" if lane == "f32" else "d", value))[0])


@functools.lru_cache(4096)
def _best_lanes(columns: int, most: int, per_register: int) -> int:
    """The power of two that covers the columns at the least cost."""

    def cost(lanes: int) -> float:
        return ceil_div(columns, lanes) * (max(lanes / per_register, 1) + _LOOP_COST)

    return min(powers_of_two(min(columns, most)), key=cost)


class ChainBuilder:
    """The operations that store `expr` in `output`, and their words.

    `strides` gives each view's strides over the axes of the step. `local` has the word of the frame that holds the
    address of each view in scratch memory. `is_interleaved` is for a `MapTile` that is.
    """

    def __init__(
        self,
        target: Target,
        output: View,
        expr: Expr,
        strides: Mapping[View, Sequence[int]],
        local: Mapping[View, int] | None = None,
        index: Expr | None = None,
        is_interleaved: bool = False,
    ) -> None:
        self._vector_bytes, self._strides, self._local = target.vector_bytes, strides, local or {}
        self._axes = len(strides[output])
        self._operations: list[Operation] = []
        self._words: list[Any] = []
        self._positions: dict[Hashable, int] = {}
        self._varies: list[bool] = []  # whether each operation differs between columns
        self._widest, self._cost, self._gathers, self._is_cold = 1, 0, False, False
        self._picks_rows = False  # whether it takes whole rows by index, which stacked rows would turn into a gather
        operands = [self._add(expr)] + ([self._add(index)] if index else [])
        self._gathers |= index is not None and self._varies[operands[1]]
        self._append(Operation("store", output.lane, (self._pointer(output, is_interleaved), *operands)), varies=True)
        self.args = ChainArgs(ANY_CHECK, self._words)

    def _append(self, operation: Operation, words: Sequence[Any] = (), varies: bool = False) -> int:
        varies = varies or any(self._varies[operand] for operand in operation.operands)
        if varies and not self._is_cold:
            self._widest = max(self._widest, ITEMSIZE.get(operation.lane, 1))
            self._cost += instructions(operation.name)
        self._operations.append(operation)
        self._varies.append(varies)
        self._words += words
        return len(self._operations) - 1

    def _pure(self, operation: Operation) -> int:
        key = operation if operation.name != "literal" else (operation, repr(operation.detail))  # -0.0 equals 0.0
        if key not in self._positions:
            self._positions[key] = self._append(operation)
        return self._positions[key]

    def _pointer(self, view: View, may_shuffle: bool = True) -> int:
        if view not in self._positions:
            strides, local = self._strides.get(view) or [0] * self._axes, self._local.get(view, 0)
            walks = {0: Walk.SAME, view.itemsize: Walk.DENSE, -view.itemsize: Walk.REVERSED}
            walk, is_position = walks.get(strides[-1], Walk.STRIDED), view.buffer.storage is Storage.POSITIONS
            spacing = strides[-1] / view.itemsize
            spacing = int(spacing) if may_shuffle and spacing in range(2, MOST_INTERLEAVED + 1) else 0
            self._gathers |= walk is Walk.STRIDED and not is_position and not spacing
            access = Access(walk, any(strides[:-1]) or walk is Walk.SAME, local, spacing)
            pointer = Operation("pointer", view.lane, (), access)
            address = view.offset if local or is_position else view
            self._positions[view] = self._append(pointer, [address, *strides], walk is not Walk.SAME)
        return self._positions[view]

    def _add(self, expr: Expr) -> int:
        if expr in self._positions:
            return self._positions[expr]
        op, lane = expr.op, expr.lane
        operands = tuple(map(self._add, expr.args[: 2 if op == "check" else None]))
        if op == "param":
            position = self._append(Operation(op, lane, ()), [_bits(expr.detail, lane)])
        elif op == "check":
            was_cold, self._is_cold = self._is_cold, True  # what only a failure shows costs nothing
            shown, self._is_cold = self._add(expr.args[2]), was_cold
            position = self._append(Operation(op, lane, (*operands, shown)), [expr.detail])
        elif type(expr.detail) is View:
            if op == "take":
                self._gathers |= self._varies[operands[0]]
                self._picks_rows |= not self._varies[operands[0]]
            position = self._pure(Operation(op, lane, (self._pointer(expr.detail), *operands)))
        else:
            position = self._pure(Operation(op, lane, operands, expr.detail))
        self._positions[expr] = position
        return position

    def _chain(self, lanes: int, stack: int = 1) -> Chain:
        return Chain(tuple(self._operations), self._axes, lanes, stack)

    def _lanes(self, columns: int, may_unroll: bool = True) -> int:
        per_register = self._vector_bytes // self._widest
        looks_up = any(operation.name == "look_up" for operation in self._operations)
        registers = 4 if looks_up or (self._cost <= _SHORT and may_unroll) else 2
        most = _MOST_GATHERED_LANES if self._gathers else min(registers * per_register, _MOST_LANES)
        return _best_lanes(columns, most, per_register)

    def for_map(self, rows: int, columns: int, by_columns: bool = False) -> MapTile:
        """For blocks of at least this size. A long chain over very short rows fills its vectors with several."""
        lanes = self._lanes(columns, may_unroll=not by_columns)
        stack = self._vector_bytes // max(self._widest, 4) // lanes
        if self._picks_rows or self._cost <= _SHORT or not 2 <= stack <= rows:
            return MapTile(self._chain(lanes), by_columns)
        return MapTile(self._chain(lanes, stack))

    def for_interleaving(self, rows: int) -> MapTile:
        return MapTile(self._chain(self._vector_bytes // self._widest), interleaved=rows)

    def for_reduction(self, columns: int, along_columns: bool) -> Chain:
        if along_columns and is_float(self._operations[-1].lane):
            return self._chain(min(floor_power_of_two(columns), _SUM_LANES))
        return self._chain(self._lanes(columns))

    def stacked(self, chain: Chain, rows: int) -> Chain:
        """A short float reduction waits for each addition, unless it takes several of its rows at a time."""
        stack = _SUMS_IN_FLIGHT * self._vector_bytes // (chain.lanes * self._widest)
        is_short = self._cost <= _SHORT and not (self._gathers or self._picks_rows)
        fits = is_float(chain.operations[-1].lane) and is_short and 1 < stack <= rows
        return chain._replace(stack=stack) if fits else chain

    def for_epilogue(self, lanes: int) -> Chain:
        """Narrowing is cheapest when its result fills 16 bytes."""
        stacks = lanes * ITEMSIZE[self._operations[-1].lane] < 16 and not self._picks_rows
        return self._chain(lanes, 1 + stacks)

    @property
    def is_light(self) -> bool:
        """Whether the chain is short enough to be repeated for every register of a tile."""
        return self._cost <= _LIGHT and self._widest <= 4 and not self._gathers

    def cycles(self, elements: int) -> float:
        per_register = self._vector_bytes / self._widest
        return elements * (self._cost / _INSTRUCTIONS_A_CYCLE / per_register + self._gathers)
