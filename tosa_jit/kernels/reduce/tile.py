"""Emits `ReduceTile`."""

import math
from collections.abc import Callable

from tosa_jit.kernels.blocks import COLUMNS, FRAME_BYTES, PLANES, ROWS
from tosa_jit.kernels.codegen.function import Function, Variable, emitter
from tosa_jit.kernels.codegen.primitives import primitives
from tosa_jit.kernels.codegen.vector import Vec, join
from tosa_jit.kernels.elementwise.tile import ChainEmitter, Place
from tosa_jit.kernels.integers import powers_of_two
from tosa_jit.kernels.lanes import LIMITS, Lane, is_float
from tosa_jit.kernels.reduce import CHECKED_ADD, ROWS_IN_REGISTERS, ReduceArgs, ReduceTile, lanes_of_sum
from tosa_jit.kernels.transpose.tile import deinterleaved


def _identity(reducer: str, lane: Lane) -> float:
    if not reducer.startswith(("max", "min")):
        return int(reducer in ("mul", "and"))
    least, greatest = (-math.inf, math.inf) if is_float(lane) else LIMITS[lane]
    return math.nan if reducer.endswith("ignore") else least if reducer.startswith("max") else greatest


class _Reduction:
    def __init__(self, function: Function, tile: ReduceTile) -> None:
        self.function, self.args = function, function.record(ReduceArgs, function.args)
        self.chain = ChainEmitter(function, tile.chain, self.args.chain)
        self.output, self.lanes = self.chain.output, tile.chain.lanes
        self.planes, self.rows, self.columns = map(function.frame_word, (PLANES, ROWS, COLUMNS))
        self.is_checked = tile.reducer == CHECKED_ADD
        self.counts_repeats = tile.reducer in ("add", "mul", CHECKED_ADD)
        self.combine = primitives(function.isa)["add" if self.is_checked else tile.reducer]
        self.identity = function.const(_identity(tile.reducer, self.output.lane), self.output.lane, self.lanes)

    def along_columns(self) -> None:
        """The rows of a stack go side by side, so that each need not wait for its own last term."""
        with self.function.loop(self.planes) as plane, self.function.cover(self.rows, self.chain.stack) as row:
            if self.is_checked:
                results = [self._checked_sum(plane, row)]
            else:
                totals = self._partial_totals(plane, row, self.combine)
                results = [total.fold(self.combine) for total in totals.parts(self.lanes)]
            for down, result in enumerate(results):
                self.output.row(plane, row, down).store(0, result)

    def _partial_totals(self, plane: Vec, row: Vec, combine: Callable[[Vec, Vec], Vec]) -> Vec:
        function, lanes, stack = self.function, self.lanes, self.chain.stack
        identity = join([self.identity] * stack)
        total = Variable(identity)
        with function.loop(self.columns, lanes) as start:
            column = start.min(self.columns - lanes)
            term = self.chain.evaluate(plane, row, [Place(down, column) for down in range(stack)])[0]
            if self.counts_repeats:  # the last vector overlaps its neighbour
                is_new = function.vector([*range(lanes)] * stack, "i32") >= (start - column).to("i32")
                term = is_new.select(term, identity)
            total.set(combine(total.get(), term))
        return total.get()

    def _checked_sum(self, plane: Vec, row: Vec) -> Vec:
        """The partial sums are worked out only if a term is so large that one of them might not fit."""
        lane, large_bits = self.output.lane, Variable(self.identity)
        length_bits = 64 - self.columns.intrinsic("ctlz", flags=[True])
        safe = (self.function.const(LIMITS[lane][1]) >> length_bits).to(lane)

        def add(total: Vec, term: Vec) -> Vec:
            large_bits.set(large_bits.get() | (term ^ (term >> (term.bits - 1))))
            return total + term

        total = self._partial_totals(plane, row, add).fold(self.combine)
        with self.function.when((large_bits.get() >= safe).any()):
            self._partial_totals(plane, row, self._add_in_order)
        return total

    def packed_rows(self, length: int, parts: int) -> None:
        """Each of the `parts` totals takes the terms that its lane would in `along_columns`."""
        function, lanes, size = self.function, self.lanes, self.lanes * self.output.itemsize
        values = function.stack(length * size)
        with function.loop(self.planes) as plane, function.cover(self.rows, lanes) as row:
            with function.loop(function.const(length)) as piece:
                values.store(piece * size, self.chain.evaluate(plane, row, [Place(0, piece * lanes)])[0])
            terms = deinterleaved([values.load(k * size, self.output.lane, lanes, False) for k in range(length)])
            totals = [self.identity] * parts
            for start in range(0, length, parts):
                first = min(start, length - parts)
                for k in range(start - first if self.counts_repeats else 0, parts):
                    totals[k] = self._with_term(totals[k], terms[first + k])
            while half := len(totals) // 2:
                totals = [*map(self.combine, totals[:half], totals[half:])]
            self.output.row(plane, row).store(0, totals[0])

    def _with_term(self, total: Vec, term: Vec) -> Vec:
        if self.is_checked:
            self._require_fits(total, term)
        return self.combine(total, term)

    def _add_in_order(self, total: Vec, term: Vec) -> Vec:
        """Add the lanes of `term` to `total`, which all lanes hold, and check every partial sum."""
        sums, lanes = term, self.lanes
        for distance in powers_of_two(lanes // 2):
            sums += sums.shuffle([k - distance if k >= distance else lanes for k in range(lanes)], sums.const(0))
        self._require_fits(total + sums - term, term)
        return total + sums[lanes - 1]

    def _require_fits(self, before: Vec, term: Vec) -> None:
        total = before + term
        self.chain.require(((before ^ total) & (term ^ total)) >= 0, term, self.args.overflow)

    def along_rows(self) -> None:
        function, lanes, size = self.function, self.lanes, self.output.itemsize
        totals, last = function.frame + FRAME_BYTES, self.columns - lanes

        def total_at(start: Vec) -> Vec:
            return totals.load(start * size, self.output.lane, lanes, invariant=False)

        with function.loop(self.planes) as plane:
            with function.loop(self.columns, lanes) as start:
                totals.store(start * size, self.identity)
            with function.loop(self.rows, ROWS_IN_REGISTERS) as first, function.loop(self.columns, lanes) as start:
                totals.store(start * size, self._with_rows(total_at(start), plane, first, start.min(last)))
            with function.loop(self.columns, lanes) as start:
                self.output.store(self.output.row(plane, function.const(0)), start.min(last), total_at(start))

    def along_few_rows(self) -> None:
        function, first = self.function, self.function.const(0)
        with function.loop(self.planes) as plane, function.cover(self.columns, self.lanes) as column:
            total = self._with_rows(self.identity, plane, first, column)
            self.output.store(self.output.row(plane, first), column, total)

    def _with_rows(self, before: Vec, plane: Vec, first: Vec, column: Vec) -> Vec:
        total = Variable(before)
        with self.function.loop((self.rows - first).min(ROWS_IN_REGISTERS)) as row:
            total.set(self._with_term(total.get(), self.chain.evaluate(plane, first + row, [Place(0, column)])[0]))
        return total.get()


@emitter(ReduceTile)
def _emit(function: Function, tile: ReduceTile) -> None:
    reduction = _Reduction(function, tile)
    if tile.packed:
        reduction.packed_rows(tile.packed, lanes_of_sum(tile.packed, tile.reducer))
    elif tile.along_columns:
        reduction.along_columns()
    elif tile.has_few_rows:
        reduction.along_few_rows()
    else:
        reduction.along_rows()
