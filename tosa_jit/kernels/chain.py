"""The body of fused elementwise work, with or without a reduction at its end. `bodies.Chain` is its contract.

Every operation is written into the innermost loop. Values that are the same in all columns stay scalars, and LLVM
hoists whatever a loop does not change.
"""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

from tosa_jit.kernels import abi
from tosa_jit.kernels.bodies import Access, Chain
from tosa_jit.kernels.function import Body, Variable
from tosa_jit.kernels.operands import Pointer
from tosa_jit.kernels.primitives import PRIMITIVES
from tosa_jit.kernels.simd import Vec

_ROWS_IN_REGISTERS = 8  # rows reduced between visits to the running totals: few enough streams to prefetch

Place: TypeAlias = tuple[int, Vec]  # how many rows down, and the column; rows apart share their address arithmetic


class Emitter:
    """Reads a chain's words from `args`, and writes its operations wherever the body stands."""

    def __init__(self, body: Body, chain: Chain) -> None:
        self.body, self.chain, self.lanes, self.stack = body, chain, chain.lanes, chain.stack
        self.failed = body.next_word()
        self.fixed: dict[int, Any] = {}
        for position, (name, lane, _, detail) in enumerate(chain.operations):
            if isinstance(detail, Access):
                self.fixed[position] = Pointer(body, lane, detail, chain.axes)
            elif name == "param":
                self.fixed[position] = body.next_word(lane)
            elif name == "check":
                self.fixed[position] = body.next_word()
        self.output: Pointer = self.fixed[chain.operations[-1][2][0]]
        self.planes, self.rows, self.columns = (body.frame_word(word) for word in (abi.PLANES, abi.ROWS, abi.COLS))
        self.checked = chain.reducer == "checked_add"
        self.site = body.next_word() if self.checked else self.failed
        self.combine = PRIMITIVES.get(chain.reducer, PRIMITIVES["add"])

    def evaluate(self, plane: Vec, row: Vec, places: Sequence[Place], sums: Vec | None = None) -> list[Vec]:
        """Return the operands of the final store, for all the places end to end. `sums`, if given, stands for the
        operand in scratch memory."""
        values: list[Any] = []
        for position, (name, lane, operands, detail) in enumerate(self.chain.operations[:-1]):
            args = [values[operand] for operand in operands]
            if name in ("pointer", "param"):
                value = self.fixed[position]
            elif name == "literal":
                assert isinstance(detail, int | float)
                value = self.body.const(detail, lane)
            elif name == "load" and sums and args[0].access.local:
                value = sums
            elif name in ("load", "take"):
                pointer, *index = args
                found = [
                    pointer.load(pointer.row(plane, row, down), at, self.lanes, *[self._part(x, k) for x in index])
                    for k, (down, at) in enumerate(places)
                ]
                value = found[0] if len(found) == 1 else self.body.join([part.spread(self.lanes) for part in found])
            elif name == "look_up":
                value = args[1].look_up(args[0].origin)
            elif name == "check":
                self.require(args[1], args[2], self.fixed[position])
                value = args[0]
            else:
                value = PRIMITIVES[name](*args) if detail is None else PRIMITIVES[name](*args, detail)
            values.append(value)
        value, *index = (values[operand] for operand in self.chain.operations[-1][2][1:])
        return [value.spread(self.lanes * len(places)), *index]

    def _part(self, value: Vec, place: int) -> Vec:
        """The lanes of one of the places that were evaluated together."""
        first = place * self.lanes
        return value if value.lanes <= self.lanes else value.shuffle(range(first, first + self.lanes))

    def require(self, good: Vec, shown: Vec, site: Vec) -> None:
        good, shown = good.unify(shown)
        bad = (~good).as_integer()
        with self.body.when(~bad.equals(0)):
            first = shown[bad.intrinsic("cttz", flags=[True])]
            self.body.store(site, 8, first.to("f64" if first.is_float else "i64"))
            for flag in (site, self.failed):
                self.body.store(flag, 0, self.body.const(1))

    def require_sum(self, before: Vec, term: Vec) -> None:
        total = before + term
        self.require(((before ^ total) & (term ^ total)) >= 0, term, self.site)

    def identity(self) -> Vec:
        lane, reducer = self.output.lane, self.chain.reducer
        if reducer[:3] not in ("max", "min"):
            return self.body.const(reducer in ("mul", "and"), lane, self.lanes)
        if lane[0] == "f":
            number = math.nan if reducer.endswith("ignore") else -math.inf if reducer[:3] == "max" else math.inf
        else:
            number = (1 << (int(lane[1:]) - 1)) - (reducer == "min")  # the greatest value wraps to the least
        return self.body.const(number, lane, self.lanes)

    def store(self, plane: Vec, row: Vec, places: Sequence[Place], sums: Vec | None = None) -> None:
        operands = self.evaluate(plane, row, places, sums)
        for k, (down, column) in enumerate(places):
            self.output.store(self.output.row(plane, row, down), column, *[self._part(x, k) for x in operands])

    def by_rows(self) -> None:
        body, stack, lanes = self.body, self.stack, self.lanes
        with body.loop(self.planes) as plane, body.cover(self.rows, stack) as y, body.cover(self.columns, lanes) as x:
            self.store(plane, y, [(down, x) for down in range(stack)])

    def by_columns(self) -> None:
        body = self.body
        with body.cover(self.columns, self.lanes) as col, body.loop(self.planes) as plane, body.loop(self.rows) as row:
            self.store(plane, row, [(0, col)])

    def by_reduce_columns(self) -> None:
        """Lane k takes every `lanes`-th column, and the lanes are folded at the end of the row."""
        body, identity = self.body, self.identity()
        with body.loop(self.planes) as plane, body.loop(self.rows) as row:
            total = Variable(identity)
            with body.loop(self.columns, self.lanes) as start:
                column = start.min(self.columns - self.lanes)
                term = self.evaluate(plane, row, [(0, column)])[0]
                if self.chain.reducer in ("add", "mul", "checked_add"):  # the last piece repeats columns
                    term = (body.vector(range(self.lanes), "i32") >= (start - column).to("i32")).select(term, identity)
                total.set(self.add_in_order(total.get(), term) if self.checked else self.combine(total.get(), term))
            result = total.get()[0] if self.checked else total.get().fold(self.combine)
            body.store(self.output.row(plane, row), 0, result)

    def add_in_order(self, total: Vec, term: Vec) -> Vec:
        """Add the lanes of `term` to `total`, which all lanes hold, and check every partial sum."""
        sums, lanes = term, self.lanes
        for distance in (1 << k for k in range(lanes.bit_length() - 1)):
            sums += sums.shuffle([k - distance if k >= distance else lanes for k in range(lanes)], sums.const(0))
        self.require_sum(total + sums - term, term)
        return total + sums[lanes - 1]

    def by_reduce_rows(self) -> None:
        """Each column takes its rows in order. Running totals rest in scratch memory."""
        body, identity, size = self.body, self.identity(), self.output.size
        totals = body.frame + abi.FRAME_BYTES
        with body.loop(self.planes) as plane:
            with body.loop(self.columns, self.lanes) as start:
                body.store(totals, start * size, identity)
            with body.loop(self.rows, _ROWS_IN_REGISTERS) as first, body.loop(self.columns, self.lanes) as start:
                total = Variable(body.load(totals, start * size, identity.lane, self.lanes, fixed=False))
                with body.loop((self.rows - first).min(_ROWS_IN_REGISTERS)) as row:
                    term = self.evaluate(plane, first + row, [(0, start.min(self.columns - self.lanes))])[0]
                    if self.checked:
                        self.require_sum(total.get(), term)
                    total.set(self.combine(total.get(), term))
                body.store(totals, start * size, total.get())
            with body.loop(self.columns, self.lanes) as start:
                result = body.load(totals, start * size, identity.lane, self.lanes, fixed=False)
                self.output.store(self.output.row(plane, body.const(0)), start.min(self.columns - self.lanes), result)


class Outlet:
    """Where a register tile puts its sums: through a chain, or else into scratch memory."""

    def __init__(self, body: Body, chain: Chain | None) -> None:
        self.body = body
        self.chain = Emitter(body, chain) if chain else None
        self.pitches = [] if chain else body.next_words(2)

    def take(self, tile: Sequence[Sequence[Vec]], y: Vec, pixel: Vec, column: Vec, add: Vec | None = None) -> None:
        """Take the sums of consecutive pixels, each a row of vectors. Where `add` holds, add to those in memory."""
        body, lanes = self.body, tile[0][0].lanes
        if self.chain:
            group = max(self.chain.lanes // lanes, 1)
            pieces = [
                ((r, column + v * lanes), body.join(row[v : v + group]))
                for v in range(0, len(tile[0]), group)
                for r, row in enumerate(tile)
            ]
            while pieces:
                count = min(self.chain.stack, 1 << len(pieces).bit_length() - 1)
                places, values = zip(*pieces[:count], strict=True)
                self.chain.store(y, pixel, places, body.join(values))
                del pieces[:count]
        else:
            size, (row_bytes, pitch) = abi.ITEMSIZE[tile[0][0].lane], self.pitches
            address = body.frame_word(abi.TARGET) + y * row_bytes + pixel * pitch + column * size
            for row in tile:
                for v, sums in enumerate(row):
                    if add:
                        sums += add.select(body.load(address, v * lanes * size, sums.lane, lanes, fixed=False), 0)
                    body.store(address, v * lanes * size, sums)
                address += pitch


def emit(body: Body, chain: Chain) -> None:
    getattr(Emitter(body, chain), f"by_{chain.order}")()
