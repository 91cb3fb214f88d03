"""Emits chains.

Every operation is written into the innermost loop. Values that are the same in all columns stay scalars, and LLVM
hoists whatever a loop does not change.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from tosa_jit.kernels.blocks import COLUMNS, PLANES, ROWS
from tosa_jit.kernels.codegen.function import Function, emitter
from tosa_jit.kernels.codegen.operands import Pointer
from tosa_jit.kernels.codegen.primitives import primitives
from tosa_jit.kernels.codegen.vector import Vec, join
from tosa_jit.kernels.elementwise import Access, Chain, ChainArgs, Failure, MapTile, Operation
from tosa_jit.kernels.transpose.tile import interleaved

_FAILED, _SHOWN = (8 * Failure._fields.index(field) for field in ("failed", "shown"))


class Place(NamedTuple):
    """Where a vector lies. Rows count from a common one, so that they share their address arithmetic."""

    down: int
    column: Vec


class ChainEmitter:
    """Reads a chain's `ChainArgs`, and writes its operations wherever the function stands."""

    def __init__(self, function: Function, chain: Chain, args: Vec) -> None:
        self.function, self.chain, self.lanes, self.stack = function, chain, chain.lanes, chain.stack
        self._primitives = primitives(function.isa)
        self._args = function.record(ChainArgs, args)
        self._given = self._read_words()
        self.output: Pointer = self._given[chain.operations[-1].operands[0]]

    def _read_words(self) -> dict[int, Any]:
        """What the arguments hold for each operation that has words, by its position."""
        given: dict[int, Any] = {}
        address = self._args.words
        for position, (name, lane, _, detail) in enumerate(self.chain.operations):
            if isinstance(detail, Access):
                given[position] = Pointer(self.function, address, lane, detail, self.chain.axes)
                address += 8 * (1 + self.chain.axes)
            elif name in ("param", "check"):
                given[position] = address.load(0, lane if name == "param" else "i64")
                address += 8
        return given

    def evaluate(self, plane: Vec, row: Vec, places: Sequence[Place], sums: Vec | None = None) -> list[Vec]:
        """The operands of the final store, for all the places end to end.

        `sums`, if given, stands for the operand in scratch memory.
        """
        values: list[Any] = []
        for position, operation in enumerate(self.chain.operations[:-1]):
            operands = [values[operand] for operand in operation.operands]
            if operation.name == "load" and sums and operands[0].access.local:
                values.append(sums)
            elif operation.name in ("load", "take", "position"):
                values.append(self._read(operation, operands, plane, row, places))
            else:
                values.append(self._compute(position, operation, operands))
        value, *index = (values[operand] for operand in self.chain.operations[-1].operands[1:])
        return [value.spread(self.lanes * len(places)), *index]

    def _compute(self, position: int, operation: Operation, operands: list[Any]) -> Any:
        name, lane, _, detail = operation
        if name in ("pointer", "param"):
            return self._given[position]
        if name == "literal":
            assert isinstance(detail, int | float)
            return self.function.const(detail, lane)
        if name == "look_up":
            return self.function.isa.look_up(operands[0].origin, operands[1])
        if name == "check":
            self.require(operands[1], operands[2], self._given[position])
            return operands[0]
        return self._primitives[name](*operands, *([] if detail is None else [detail]))

    def _read(self, operation: Operation, operands: list[Any], plane: Vec, row: Vec, places: Sequence[Place]) -> Vec:
        pointer, *indices = operands
        read = pointer.positions if operation.name == "position" else pointer.load
        found = [
            read(pointer.row(plane, row, down), column, self.lanes, *[self._part(index, k) for index in indices])
            for k, (down, column) in enumerate(places)
        ]
        return found[0] if len(found) == 1 else join([part.spread(self.lanes) for part in found])

    def _part(self, value: Vec, place: int) -> Vec:
        """The lanes of one of the places that were evaluated together."""
        first = place * self.lanes
        return value if value.lanes <= self.lanes else value.shuffle(range(first, first + self.lanes))

    def require(self, good: Vec, shown: Vec, failure: Vec) -> None:
        """Fill in the `Failure` at an address, if `good` is false in some lane."""
        function = self.function
        good, shown = good.unify(shown)
        bad = (~good).as_integer()
        with function.when(~bad.equals(0)), function.when(failure.load(_FAILED, "i64", invariant=False).equals(0)):
            first = shown[bad.intrinsic("cttz", flags=[True])]
            failure.store(_SHOWN, first.to("f64" if first.is_float else "i64"))
            failure.store(_FAILED, function.const(1))
            self._args.failed.store(0, function.const(1))

    def store(self, plane: Vec, row: Vec, places: Sequence[Place], sums: Vec | None = None) -> None:
        operands = self.evaluate(plane, row, places, sums)
        for k, (down, column) in enumerate(places):
            self.output.store(self.output.row(plane, row, down), column, *[self._part(x, k) for x in operands])


@emitter(MapTile)
def _emit_map(function: Function, tile: MapTile) -> None:
    chain = ChainEmitter(function, tile.chain, function.args)
    planes, rows, columns = map(function.frame_word, (PLANES, ROWS, COLUMNS))
    if tile.by_columns:
        with function.cover(columns, chain.lanes) as column, function.loop(planes) as plane, function.loop(rows) as row:
            chain.store(plane, row, [Place(0, column)])
        return
    if tile.interleaved:
        with function.loop(planes) as plane, function.cover(columns, chain.lanes) as column:
            first = function.const(0)
            values = [chain.evaluate(plane, first, [Place(down, column)])[0] for down in range(tile.interleaved)]
            chain.output.row(plane, first).store(column * chain.output.step, interleaved(values))
        return
    with (
        function.loop(planes) as plane,
        function.cover(rows, chain.stack) as row,
        function.cover(columns, chain.lanes) as column,
    ):
        chain.store(plane, row, [Place(down, column) for down in range(chain.stack)])
