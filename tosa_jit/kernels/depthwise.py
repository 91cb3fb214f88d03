"""The register tile of depthwise convolution and pooling. `bodies.Depthwise` is its contract."""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from tosa_jit.kernels import abi, floats
from tosa_jit.kernels.bodies import Depthwise
from tosa_jit.kernels.chain import Outlet
from tosa_jit.kernels.function import Body, Variable
from tosa_jit.kernels.primitives import PRIMITIVES
from tosa_jit.kernels.simd import Vec

Reader: TypeAlias = Callable[[int], Vec]  # the words of one run of a tile, by number


def _read(body: Body, tile: Depthwise, address: Vec, offset: Vec, lanes: int) -> Vec:
    """Were this load `fixed`, LLVM would make all of a tile's at once, and spill."""
    values = body.load(address, offset, tile.operand, lanes, fixed=False)
    return floats.decode(values, tile.code) if tile.code else values


class _Padded:
    """Input that tiles read where it is."""

    def __init__(self, body: Body, tile: Depthwise) -> None:
        self.body, self.tile, self.words = body, tile, list(tile.terms)
        self.starts, self.row_bytes, self.pixel_bytes = body.next_words(3)

    def advance(self, y: Vec) -> None:
        self.row = self.body.frame_word(abi.SOURCE) + y * self.row_bytes

    def reader(self, x: Vec, c: Vec, _place: tuple[Vec, Vec], run: Vec) -> Reader:
        body, tile = self.body, self.tile
        start = self.row + x * tile.stride * self.pixel_bytes + c * abi.ITEMSIZE[tile.operand]
        start += body.load(self.starts, run * 4, "i32").to("i64")
        return lambda k: _read(body, tile, start, self.pixel_bytes * self.words[k][0], tile.lanes)


class _Ring:
    """The last few input rows of a block, padded and packed into words, in the order in which tiles read them."""

    def __init__(self, body: Body, tile: Depthwise) -> None:
        self.body, self.tile, self.words = body, tile, list(tile.terms)
        self.row_bytes, self.pixel_bytes, self.padding, self.mask, self.slot_bytes, self.tile_bytes = body.next_words(6)
        self.height, self.stride, self.dilation, top, self.span, self.width, left = body.next_words(7)
        self.top = body.frame_word(abi.AT + 2) * self.stride - top
        self.left = body.frame_word(abi.AT + 3) * tile.stride - left

    def _slot(self, row: Vec) -> Vec:
        return self.body.frame + abi.FRAME_BYTES + (row & self.mask) * self.slot_bytes

    def advance(self, y: Vec) -> None:
        """Bring in the rows that output row `y` is the first to read."""
        body, tile, self.first = self.body, self.tile, y * self.stride
        count = y.equals(0).select(self.span, self.span.min(self.stride))
        positions = sorted({position for word in self.words for position in word})
        with body.loop(count) as turn:
            row = self.first + self.span - count + turn
            inside = (self.top + row).is_below(self.height)
            start = inside.select(body.frame_word(abi.SOURCE) + row * self.row_bytes, self.padding)
            pitch = inside.select(self.pixel_bytes, 0)
            with body.tiles(body.frame_word(abi.ROWS), tile.pixels) as (x, across):
                addresses = {position: start + (x * tile.stride + position) * pitch for position in positions}
                for position in positions:
                    if min(position, positions[-1] - position) < tile.edge:
                        inside = (self.left + x * tile.stride + position).is_below(self.width)
                        addresses[position] = inside.select(addresses[position], self.padding)
                target = self._slot(row) + across * self.tile_bytes
                self._store([[addresses[position] for position in word] for word in self.words], target)

    def _store(self, words: Sequence[Sequence[Vec]], target: Vec) -> None:
        """Spare places of a word repeat a value; their weights are zero."""
        body, tile, size = self.body, self.tile, abi.ITEMSIZE[self.tile.operand]
        if tile.is_indirect:
            for k, (address,) in enumerate(words):
                body.store(target, 8 * k, address)
            return
        lanes = min(tile.lanes, body.isa.vector_bytes // tile.word_bytes)
        with body.tiles(body.frame_word(abi.COLS), tile.lanes) as (c, deep):
            for k, addresses in enumerate(words):
                for first in range(0, tile.lanes, lanes):
                    values = [_read(body, tile, at + first * size, c * size, lanes) for at in addresses]
                    word = values[0].zip([values[n % len(values)] for n in range(1, tile.group)], tile.packed)
                    word = word ^ -128 if tile.group == 4 and body.isa.byte_dot == "unsigned" else word
                    body.store(target, ((deep * len(words) + k) * tile.lanes + first) * tile.word_bytes, word)

    def reader(self, _x: Vec, c: Vec, place: tuple[Vec, Vec], run: Vec) -> Reader:
        body, tile = self.body, self.tile
        start = self._slot(self.first + run * self.dilation) + place[0] * self.tile_bytes
        if tile.is_indirect:
            offset = c * abi.ITEMSIZE[tile.operand]
            return lambda k: _read(body, tile, body.load(start, 8 * k, "i64", fixed=False), offset, tile.lanes)
        size = tile.lanes * tile.word_bytes
        start += place[1] * (len(self.words) * size)
        return lambda k: body.load(start, k * size, tile.packed, tile.lanes * tile.group, fixed=False)


def emit(body: Body, tile: Depthwise) -> None:
    runs, weights, channels, initial = body.next_words(4)
    source = (_Ring if tile.group else _Padded)(body, tile)
    outlet = Outlet(body, tile.epilogue)
    rows, pixels, columns, first = (body.frame_word(word) for word in (abi.PLANES, abi.ROWS, abi.COLS, abi.AT + 4))
    multiplies, terms = tile.combine in ("fma", "dot"), tile.terms.values()

    def combine(total: Vec, value: Vec, factor: Vec | None) -> Vec:
        if factor is None:
            return PRIMITIVES[tile.combine](total, value.to(tile.sum))
        if tile.combine == "dot":
            return total.dot(value.view("i32"), factor, tile.packed)
        return value.to(tile.sum).multiply_add(factor, total)

    def sweep(sums: Sequence[Variable], read: Reader, start: Vec) -> None:
        """Take one run into the sums. Each word is read once for all the factors that are held together."""
        for turn in range(0, tile.reach, tile.held):
            held = [k for k in range(tile.phases * tile.reach) if 0 <= k % tile.reach - turn < tile.held]
            factors = {k: body.load(start, k * channels, tile.sum, tile.lanes, False) for k in held if multiplies}
            for word, uses in enumerate(terms):
                value = read(word)
                for output, k in uses:
                    if k in held:
                        sums[output].set(combine(sums[output].get(), value, factors.get(k)).pinned())

    with body.loop(rows) as y:
        source.advance(y)
        with body.tiles(pixels, tile.pixels) as (x, across), body.tiles(columns, tile.lanes) as (c, deep):
            channel = (first + c) * abi.ITEMSIZE[tile.sum]
            sums = [Variable(body.load(initial, channel, tile.sum, tile.lanes)) for _ in range(tile.pixels)]
            with body.loop(runs) as run:
                start = weights + channel + run * (tile.phases * tile.reach) * channels
                sweep(sums, source.reader(x, c, (across, deep), run), start)
            outlet.take([[total.get()] for total in sums], y, x, c)
