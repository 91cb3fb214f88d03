"""Emits the register tile of depthwise convolutions and pooling, and the packing of rows for it."""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from tosa_jit.kernels.blocks import AT, COLUMNS, FRAME_BYTES, ROWS, SOURCE
from tosa_jit.kernels.codegen import floats
from tosa_jit.kernels.codegen.function import Function, Variable, emitter
from tosa_jit.kernels.codegen.primitives import primitives
from tosa_jit.kernels.codegen.vector import Vec
from tosa_jit.kernels.depthwise import (
    DepthwiseTile,
    DepthwiseTileArgs,
    InputRow,
    OutputRow,
    PaddedInput,
    Reading,
    Ring,
    RowPacker,
)
from tosa_jit.kernels.lanes import ITEMSIZE
from tosa_jit.kernels.window import CHANNEL, WIDTH
from tosa_jit.kernels.window.epilogue import Epilogue

_Reader: TypeAlias = Callable[[int], Vec]  # the words of one run of a tile, by number


class _Position(NamedTuple):
    """Where a tile lies in its row: its first pixel and channel, and its number along each."""

    pixel: Vec
    across: Vec
    channel: Vec
    deep: Vec


def _read(function: Function, reading: Reading, address: Vec, offset: Vec, lanes: int) -> Vec:
    """Were this load invariant, LLVM would make all of a tile's at once, and spill."""
    values = address.load(offset, reading.operand, lanes, invariant=False)
    return floats.decode(function.isa, values, reading.code) if reading.code else values


@emitter(RowPacker)
def _emit_packer(function: Function, packer: RowPacker) -> None:
    ring, row = function.record(Ring, function.args), function.record(InputRow, function.call)
    run, words = packer.reading.run, list(packer.reading.run.words())
    positions = sorted({position for word in words for position in word})
    left = function.frame_word(AT + WIDTH) * run.stride - ring.left
    with function.numbered_cover(function.frame_word(ROWS), run.pixels) as (pixel, across):
        addresses = {}
        for position in positions:
            x = pixel * run.stride + position
            addresses[position] = row.source + x * row.pixel_bytes
            if min(position, positions[-1] - position) < packer.edge:
                addresses[position] = (left + x).is_below(ring.width).select(addresses[position], ring.padding)
        target = row.slot + across * ring.tile_bytes
        if packer.reading.is_indirect:
            for k, (position,) in enumerate(words):
                target.store(8 * k, addresses[position])
        else:
            _pack_words(function, packer.reading, words, addresses, target)


def _pack_words(
    function: Function, reading: Reading, words: Sequence[tuple[int, ...]], addresses: dict[int, Vec], target: Vec
) -> None:
    """Pack the pixels at the positions of each word. Spare places of a word repeat a value; their weights are zero."""
    isa, size, group = function.isa, ITEMSIZE[reading.operand], reading.run.group
    lanes = min(reading.lanes, isa.interleaved_lanes(reading.word_bytes, group))
    flips = group == 4 and isa.target.byte_dot == "unsigned"
    with function.numbered_cover(function.frame_word(COLUMNS), reading.lanes) as (channel, deep):
        for first in range(0, reading.lanes, lanes):

            @functools.cache
            def read(position: int, first: int = first) -> Vec:
                return _read(function, reading, addresses[position] + first * size, channel * size, lanes)

            for k, positions in enumerate(words):
                values = [read(positions[place % len(positions)]) for place in range(group)]
                word = isa.interleave(values, reading.packed, flips)
                target.store(((deep * len(words) + k) * reading.lanes + first) * reading.word_bytes, word)


class _Tile:
    def __init__(self, function: Function, tile: DepthwiseTile) -> None:
        self.function, self.tile, self.reading, self.run = function, tile, tile.reading, tile.reading.run
        self.args = function.record(DepthwiseTileArgs, function.args)
        self.input = function.record(Ring if tile.reading.has_ring else PaddedInput, self.args.input)
        self.y = function.record(OutputRow, function.call).y
        self.words = self.run.words()

    def emit(self) -> None:
        function, args, lane, lanes = self.function, self.args, self.tile.sum, self.reading.lanes
        epilogue = Epilogue(function, self.tile.epilogue, args.output)
        reader = self._ring_reader if self.reading.has_ring else self._padded_reader
        with (
            function.numbered_cover(function.frame_word(ROWS), self.run.pixels) as (pixel, across),
            function.numbered_cover(function.frame_word(COLUMNS), lanes) as (channel, deep),
        ):
            offset = (function.frame_word(AT + CHANNEL) + channel) * ITEMSIZE[lane]
            sums = [Variable(args.initial.load(offset, lane, lanes)) for _ in range(self.run.pixels)]
            with function.loop(args.runs) as number:
                weights = args.weights + offset + number * (self.run.phases * self.run.reach) * args.factor_bytes
                self._take_run(sums, reader(_Position(pixel, across, channel, deep), number), weights)
            epilogue.take([[total.get()] for total in sums], self.y, pixel, channel)

    def _padded_reader(self, at: _Position, number: Vec) -> _Reader:
        function, reading, padded = self.function, self.reading, self.input
        start = (
            function.frame_word(SOURCE) + self.y * padded.row_bytes + at.pixel * self.run.stride * padded.pixel_bytes
        )
        start += at.channel * ITEMSIZE[reading.operand]
        start += padded.starts.load(4 * number, "i32").to("i64")
        positions = [position for (position,) in self.words]
        return lambda k: _read(function, reading, start, padded.pixel_bytes * positions[k], reading.lanes)

    def _ring_reader(self, at: _Position, number: Vec) -> _Reader:
        function, reading, ring = self.function, self.reading, self.input
        row = self.y * ring.stride + number * ring.dilation
        start = function.frame + FRAME_BYTES + (row & ring.mask) * ring.slot_bytes + at.across * ring.tile_bytes
        if reading.is_indirect:
            offset = at.channel * ITEMSIZE[reading.operand]
            return lambda k: _read(function, reading, start.load(8 * k, "i64", invariant=False), offset, reading.lanes)
        size = reading.lanes * reading.word_bytes
        start += at.deep * (len(self.words) * size)
        return lambda k: start.load(k * size, reading.packed, reading.lanes * self.run.group, invariant=False)

    def _take_run(self, sums: Sequence[Variable], read: _Reader, weights: Vec) -> None:
        """Each word is read once for all the factors that are held in registers together."""
        run, lane, lanes = self.run, self.tile.sum, self.reading.lanes
        multiplies = self.tile.combine in ("fma", "dot")
        for first in range(0, run.reach, run.held):
            held = [k for k in range(run.phases * run.reach) if first <= k % run.reach < first + run.held]
            factors = {k: weights.load(k * self.args.factor_bytes, lane, lanes, False) for k in held if multiplies}
            for number, terms in enumerate(self.words.values()):
                word = read(number)
                for pixel, factor in terms:
                    if factor in held:
                        total = self._combine(sums[pixel].get(), word, factors.get(factor))
                        sums[pixel].set(self.function.isa.pinned(total))

    def _combine(self, total: Vec, word: Vec, factor: Vec | None) -> Vec:
        isa = self.function.isa
        if factor is None:
            return primitives(isa)[self.tile.combine](total, word.to(total.lane))
        if self.tile.combine == "dot":
            return isa.dot(total, word.view("i32"), factor, self.reading.packed)
        return word.to(total.lane).multiply_add(factor, total)


@emitter(DepthwiseTile)
def _emit(function: Function, tile: DepthwiseTile) -> None:
    _Tile(function, tile).emit()
