"""Emits `ReduceTile`."""

import math

from tosa_jit.kernels.blocks import COLUMNS, FRAME_BYTES, PLANES, ROWS
from tosa_jit.kernels.codegen.function import Function, Variable, emitter
from tosa_jit.kernels.codegen.primitives import primitives
from tosa_jit.kernels.codegen.vector import Vec
from tosa_jit.kernels.elementwise.tile import ChainEmitter, Place
from tosa_jit.kernels.integers import powers_of_two
from tosa_jit.kernels.lanes import LIMITS, Lane, is_float
from tosa_jit.kernels.reduce import CHECKED_ADD, ReduceArgs, ReduceTile

_ROWS_IN_REGISTERS = 8  # rows reduced between visits to the running totals: few enough streams to prefetch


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
        function, lanes = self.function, self.lanes
        with function.loop(self.planes) as plane, function.loop(self.rows) as row:
            total = Variable(self.identity)
            with function.loop(self.columns, lanes) as start:
                column = start.min(self.columns - lanes)
                term = self.chain.evaluate(plane, row, [Place(0, column)])[0]
                if self.counts_repeats:  # the last vector overlaps its neighbour
                    is_new = function.vector(range(lanes), "i32") >= (start - column).to("i32")
                    term = is_new.select(term, self.identity)
                total.set((self._add_in_order if self.is_checked else self.combine)(total.get(), term))
            result = total.get()[0] if self.is_checked else total.get().fold(self.combine)
            self.output.row(plane, row).store(0, result)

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
            with function.loop(self.rows, _ROWS_IN_REGISTERS) as first, function.loop(self.columns, lanes) as start:
                total = Variable(total_at(start))
                with function.loop((self.rows - first).min(_ROWS_IN_REGISTERS)) as row:
                    term = self.chain.evaluate(plane, first + row, [Place(0, start.min(last))])[0]
                    if self.is_checked:
                        self._require_fits(total.get(), term)
                    total.set(self.combine(total.get(), term))
                totals.store(start * size, total.get())
            with function.loop(self.columns, lanes) as start:
                self.output.store(self.output.row(plane, function.const(0)), start.min(last), total_at(start))


@emitter(ReduceTile)
def _emit(function: Function, tile: ReduceTile) -> None:
    reduction = _Reduction(function, tile)
    if tile.along_columns:
        reduction.along_columns()
    else:
        reduction.along_rows()
