"""Emits the register tile of every dense convolution and matrix product."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from tosa_jit.kernels.blocks import AT, COLUMNS, FRAME_BYTES, PLANES, ROWS, SOURCE
from tosa_jit.kernels.codegen import floats
from tosa_jit.kernels.codegen.function import Function, Variable, emitter
from tosa_jit.kernels.codegen.vector import Vec, join
from tosa_jit.kernels.integers import ceil_div
from tosa_jit.kernels.lanes import ITEMSIZE, LINE_BYTES, integer_lane
from tosa_jit.kernels.matmul import (
    HALVES,
    NIBBLES,
    PAIRED,
    PAIRED_WINDOW,
    SQUARES,
    MatmulTile,
    MatmulTileArgs,
    Pairing,
    Peak,
    PeakArgs,
    Scales,
    Strip,
    sum_lane,
)
from tosa_jit.kernels.matmul.pairing import emit_pairing
from tosa_jit.kernels.window import CHANNEL
from tosa_jit.kernels.window.epilogue import Epilogue, Sums

_WORDS_IN_I32 = 128  # of a wide sum, before they are added to the total
_NIBBLES_AHEAD = 4096  # bytes. Unpacking takes so many instructions that a core does not look that far by itself

emitter(Pairing)(emit_pairing)


class _Panel(NamedTuple):
    weights: Vec
    column: Vec
    number: Vec  # among all of the product


def _halves_exchanged(a: Vec, b: Vec) -> tuple[Vec, Vec]:
    """From two rows of four channels to two squares, and back."""
    return a.shuffle([0, 1, 4, 5], b), a.shuffle([2, 3, 6, 7], b)


class _Tile:
    def __init__(self, function: Function, tile: MatmulTile) -> None:
        self.function, self.isa, self.tile = function, function.isa, tile
        self.args = function.record(MatmulTileArgs, function.args)
        self.strip = function.record(Strip, function.call)
        self.lane = sum_lane(tile.operand)
        self.lanes = tile.lanes(self.isa.target.vector_bytes)
        self.vector_bytes = self.isa.target.vector_bytes // tile.narrowing  # in a panel
        self.loads = tile.vectors * (2 if tile.long_words == SQUARES else 1) + (
            tile.operand == PAIRED
        )  # from each panel, for each word
        self.panel_word_bytes = self.loads * self.vector_bytes
        self.pixels = function.frame_word(PLANES) * function.frame_word(ROWS)
        self.panels = self._find_panels()

    def _find_panels(self) -> list[_Panel]:
        """One that lies past the end of the block repeats the first."""
        columns, width = self.function.frame_word(COLUMNS), self.tile.vectors * self.lanes
        panels = []
        for index in range(self.tile.panels):
            number = (self.strip.column + index * width < columns).select(columns.const(index), 0)
            column = (self.strip.column + number * width).min(columns - width).max(0)
            first = (self.function.frame_word(AT + CHANNEL) + self.strip.column) / width
            panels.append(_Panel(self.strip.weights + number * self.args.panel_bytes, column, first + number))
        return panels

    def emit(self) -> None:
        function, tile, depth = self.function, self.tile, self.strip.depth
        epilogue, source, zero = (
            Epilogue(function, tile.epilogue, self.args.output),
            function.frame_word(SOURCE),
            depth.const(0),
        )
        with function.cover(self.pixels, tile.rows) as pixel:
            offsets = [(self.args.pixels + 4 * pixel).load(4 * row, "i32") for row in range(tile.rows)]
            inputs = [source + offset.to("i64") for offset in offsets]
            if tile.is_wide:
                with function.loop(depth, _WORDS_IN_I32) as done:
                    start = [[function.const(0, self.lane, self.lanes)] * tile.vectors] * tile.rows
                    sums = self._sum(inputs, pixel, start, done, (depth - done).min(_WORDS_IN_I32))
                    wide = [[total.to("i64") for total in row] for row in sums]
                    epilogue.take(wide, zero, pixel, self.panels[0].column, add=done > 0)
            else:
                start = [self._initial(pixel + row) for row in range(tile.rows)]
                add_up = {"": self._sum, SQUARES: self._sum_in_squares, HALVES: self._sum_in_halves}[tile.long_words]
                sums = add_up(inputs, pixel, start, self.strip.first, depth)
                for index, panel in enumerate(self.panels):
                    own = slice(index * tile.vectors, (index + 1) * tile.vectors)
                    epilogue.take([row[own] for row in sums], zero, pixel, panel.column)

    def _initial(self, pixel: Vec) -> list[Vec]:
        address = (
            self.strip.initial + pixel * self.strip.initial_pixel_bytes if self.tile.resumes else self.strip.initial
        )
        return [
            address.load((panel.column + vector * self.lanes) * ITEMSIZE[self.lane], self.lane, self.lanes)
            for panel in self.panels
            for vector in range(self.tile.vectors)
        ]

    def _sum(self, inputs: Sequence[Vec], pixel: Vec, start: Sums, first: Vec, words: Vec) -> Sums:
        """Add so many words, from the `first`, to sums that begin at `start`.

        A zero point is one more column of weights, whose sums are taken from all the others.
        """
        tile = self.tile
        sums = [[Variable(value) for value in [*row, *[row[0].const(0)] * tile.has_zero_point]] for row in start]
        with self._words(pixel, first, words) as (word, tap, weights):
            if tile.has_zero_point:
                weights.append(self.args.zero_points.load(4 * word, "i32").spread(self.lanes))
            for address, row in zip(inputs, sums, strict=True):
                self._multiply_row(row, address, tap, weights)
        rows = [[total.get() for total in row] for row in sums]
        return [[total - row[-1] for total in row[:-1]] for row in rows] if tile.has_zero_point else rows

    def _sum_in_halves(self, inputs: Sequence[Vec], pixel: Vec, start: Sums, first: Vec, words: Vec) -> Sums:
        """As `_sum`. The halves of two vectors are added at once: of those two that the epilogue is going to join."""
        spread = [[value.to("i64", unsigned=True).view(self.lane) for value in row] for row in start]
        halves = self._sum(inputs, pixel, spread, first, words)
        places = [(row, vector) for row in range(len(halves)) for vector in range(len(halves[0]))]
        if self.tile.vectors % 2:
            places.sort(key=lambda place: place[::-1])
        sums: dict[tuple[int, int], Vec] = {}
        for two in (places[index : index + 2] for index in range(0, len(places), 2)):
            both = join([halves[row][vector] for row, vector in two])
            total = both.shuffle(range(0, both.lanes, 2)) + both.shuffle(range(1, both.lanes, 2))
            sums.update(zip(two, total.parts(self.lanes), strict=True))
        return [[sums[row, vector] for vector in range(len(halves[0]))] for row in range(len(halves))]

    def _sum_in_squares(self, inputs: Sequence[Vec], pixel: Vec, start: Sums, first: Vec, words: Vec) -> Sums:
        """As `_sum`. Each register holds two channels of two rows meanwhile. An odd row is paired with itself."""
        pairs = [(row, min(row + 1, len(inputs) - 1)) for row in range(0, len(inputs), 2)]
        squares = [
            [Variable(square) for two in zip(start[a], start[b], strict=True) for square in _halves_exchanged(*two)]
            for a, b in pairs
        ]
        with self._words(pixel, first, words) as (_, tap, weights):
            for pair, totals in zip(pairs, squares, strict=True):
                both = join([inputs[row].load(tap, "i64") for row in pair]).view("i8")
                for total, factor in zip(totals, weights, strict=True):
                    total.set(self.isa.dot_square(total.get(), both, factor.view("i8")))
        rows: list[Sequence[Vec]] = []
        for totals in squares:
            vectors = [_halves_exchanged(a.get(), b.get()) for a, b in zip(totals[::2], totals[1::2], strict=True)]
            rows += zip(*vectors, strict=True)
        return rows[: len(inputs)]

    @contextmanager
    def _words(self, pixel: Vec, first: Vec, count: Vec) -> Iterator[tuple[Vec, Vec, list[Vec]]]:
        """The loop over the depth: each word's number, where its input lies, and its weights."""
        with self.function.loop(count) as turn:
            word = first + turn
            tap = self.strip.taps.load(4 * word, "i32")
            weights = [self._weights(panel, word, vector) for panel in self.panels for vector in range(self.loads)]
            if self.tile.prefetches:
                self._prefetch(pixel, turn)
            yield word, tap, weights

    def _weights(self, panel: _Panel, word: Vec, vector: int) -> Vec:
        offset, stored = word * self.panel_word_bytes + vector * self.vector_bytes, self.tile.stored
        if stored == NIBBLES:
            if vector * self.vector_bytes % LINE_BYTES == 0:
                panel.weights.prefetch(offset + _NIBBLES_AHEAD)
            pair = panel.weights.load(offset - vector % 2 * self.vector_bytes, "i32", self.vector_bytes // 2)
            values = (pair >> 4 * (vector % 2) & 0x0F0F0F0F).view("i8")
            return values.to(self.tile.operand).view(self.lane)
        if not stored:
            return panel.weights.load(offset, self.lane, self.vector_bytes // ITEMSIZE[self.lane])
        if self.tile.operand == "i16":
            return panel.weights.load(offset, "i8", 2 * self.lanes).to("i16").view(self.lane)
        codes = panel.weights.load(offset, integer_lane(self.vector_bytes // self.lanes), self.lanes)
        values = codes.to("i32").to("f32") if stored == "i8" else floats.decode(self.isa, codes, stored)
        return self._scaled(values, panel, word, vector)

    def _scaled(self, values: Vec, panel: _Panel, word: Vec, vector: int) -> Vec:
        if not (self.tile.has_offsets or self.tile.has_scales):
            return values
        tables = self.function.record(Scales, self.args.scales)
        start = panel.number * tables.panel_bytes + vector * self.isa.target.vector_bytes
        place = tables.places.load(4 * word, "i32")
        if self.tile.has_offsets:
            values -= (tables.offsets + start).load(place, "f32", self.lanes)
        return values * (tables.scales + start).load(place, "f32", self.lanes) if self.tile.has_scales else values

    def _multiply_row(self, sums: Sequence[Variable], address: Vec, tap: Vec, weights: Sequence[Vec]) -> None:
        isa = self.isa
        if self.tile.operand == PAIRED:
            order, *weights = (vector.view("i8") for vector in weights)
            picked = isa.pick_bytes(join([address.load(tap, "i8", PAIRED_WINDOW)] * 2), order)
            for total, factor in zip(sums, weights, strict=True):
                total.set(isa.dot_paired(total.get(), picked, factor, self.tile.gain))
        else:
            if self.tile.long_words == HALVES:
                repeated = address.load(tap, "i64").spread(self.lanes).view(self.lane)
            else:
                repeated = isa.repeated(address.load(tap, self.lane), self.lanes)
            if self.tile.flips:
                repeated ^= self.args.signs.load(0, self.lane, repeated.lanes)
            for total, factor in zip(sums, weights, strict=True):
                total.set(isa.dot(total.get(), repeated, factor, self.tile.operand))

    def _prefetch(self, pixel: Vec, word: Vec) -> None:
        """Each tile fetches its share of the next panel, a little with each word."""
        lines = ceil_div(self.panel_word_bytes, 2 * LINE_BYTES)
        share = self.strip.depth * self.panel_word_bytes / self.pixels
        pace = (self.pixels + (self.panel_word_bytes * self.tile.rows // lines - 1)) / self.pixels
        for line in range(lines):
            (self.strip.next_weights + pixel * share).prefetch((word * lines + line) * pace)


@emitter(MatmulTile)
def _emit(function: Function, tile: MatmulTile) -> None:
    _Tile(function, tile).emit()


@emitter(Peak)
def _emit_peak(function: Function, peak: Peak) -> None:
    isa, lane, scratch = function.isa, sum_lane(peak.operand), function.frame + FRAME_BYTES
    size = isa.target.vector_bytes
    lanes = size // ITEMSIZE[lane]
    sums = [Variable(scratch.load(k * size, lane, lanes, invariant=False)) for k in range(peak.sums)]
    with function.loop(function.record(PeakArgs, function.args).rounds) as turn:
        factor = scratch.load((turn & 1) * size, lane, lanes, invariant=False)
        others = [total.get() for total in sums[1:] + sums[:1]]  # the products are distinct, so that none is shared
        for total, other in zip(sums, others, strict=True):
            if peak.operand == PAIRED:
                total.set(isa.dot_paired(total.get(), factor.view("i8"), other.view("i8"), 0))
            else:
                total.set(isa.dot(total.get(), factor, other, peak.operand))
    for k, total in enumerate(sums):
        scratch.store(k * size, total.get())
