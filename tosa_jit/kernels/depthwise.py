"""The register tile of depthwise convolution and pooling. `bodies.Depthwise` is its contract."""

from collections.abc import Callable, Sequence

from tosa_jit.kernels import abi
from tosa_jit.kernels.bodies import Depthwise
from tosa_jit.kernels.chain import Outlet
from tosa_jit.kernels.primitives import PRIMITIVES
from tosa_jit.kernels.simd import Body, Variable, Vec


class _Ring:
    """The last few input rows of a block, padded and packed into words, in the order in which tiles read them."""

    def __init__(self, body: Body, tile: Depthwise) -> None:
        self.body, self.tile, self.words = body, tile, tile.words
        self.row_bytes, self.pixel_bytes, self.padding, self.mask = body.next_words(4)
        self.height, self.stride, self.dilation, top, self.span, self.width, left = body.next_words(7)
        self.top = body.frame_word(abi.AT + 2) * self.stride - top
        self.left = body.frame_word(abi.AT + 3) * tile.stride - left
        self.pixels, self.columns = body.frame_word(abi.ROWS), body.frame_word(abi.COLS)
        self.vector_bytes = tile.lanes * abi.ITEMSIZE[tile.packed] * tile.group
        self.tile_bytes = len(self.words) * self.vector_bytes
        tiles = ((self.pixels + (tile.pixels - 1)) / tile.pixels) * ((self.columns + (tile.lanes - 1)) / tile.lanes)
        self.slot_bytes = tiles * self.tile_bytes

    def slot(self, row: Vec) -> Vec:
        return self.body.frame + abi.FRAME_BYTES + (row & self.mask) * self.slot_bytes

    def advance(self, y: Vec) -> None:
        """Pack the rows that output row `y` is the first to read."""
        body, tile = self.body, self.tile
        count = y.equals(0).select(self.span, self.span.min(self.stride))
        positions = sorted({position for word in self.words for position in word})
        with body.loop(count) as turn:
            row = y * self.stride + self.span - count + turn
            inside, target = (self.top + row).is_below(self.height), Variable(self.slot(row))
            start = inside.select(body.frame_word(abi.SOURCE) + row * self.row_bytes, self.padding)
            pitch = inside.select(self.pixel_bytes, 0)
            with body.cover(self.pixels, tile.pixels) as x:
                addresses = {position: start + (x * tile.stride + position) * pitch for position in positions}
                for position in positions:
                    if min(position, positions[-1] - position) < tile.edge:
                        inside = (self.left + x * tile.stride + position).is_below(self.width)
                        addresses[position] = inside.select(addresses[position], self.padding)
                with body.cover(self.columns, tile.lanes) as c:
                    for index, word in enumerate(self.words):
                        self._pack([addresses[at] for at in word], c, target.get() + index * self.vector_bytes)
                    target.set(target.get() + self.tile_bytes)

    def _pack(self, addresses: Sequence[Vec], c: Vec, target: Vec) -> None:
        """Store the words of one tile's channels. Spare places repeat a value; their weights are zero."""
        body, tile = self.body, self.tile
        size, word_bytes = abi.ITEMSIZE[tile.operand], self.vector_bytes // tile.lanes
        lanes = min(tile.lanes, body.isa.vector_bytes // word_bytes)
        for first in range(0, tile.lanes, lanes):
            values = [body.load(at + first * size, c * size, tile.operand, lanes, fixed=False) for at in addresses]
            word = values[0].zip([values[k % len(values)] for k in range(1, tile.group)], tile.packed)
            flips = tile.group == 4 and body.isa.byte_dot == "unsigned"
            body.store(target, first * word_bytes, word ^ -128 if flips else word)


def emit(body: Body, tile: Depthwise) -> None:
    runs, weights, channels, initial = body.next_words(4)
    ring = _Ring(body, tile) if tile.group else None
    if not ring:
        starts, row_bytes, pixel_bytes = body.next_words(3)
    outlet = Outlet(body, tile.epilogue)
    rows, pixels, columns = (body.frame_word(word) for word in (abi.PLANES, abi.ROWS, abi.COLS))
    size, terms = abi.ITEMSIZE[tile.sum], tile.terms
    factors = tile.phases * tile.reach

    def combine(c: Vec, reader: Callable[[Vec], Callable[[int, int], Vec]]) -> list[Vec]:
        channel = (body.frame_word(abi.AT + 4) + c) * size
        sums = [Variable(body.load(initial, channel, tile.sum, tile.lanes)) for _ in range(tile.pixels)]
        with body.loop(runs) as run:
            first, read = weights + channel + run * factors * channels, reader(run)
            taps = range(factors if tile.combine in ("fma", "dot") else 0)
            loaded = [body.load(first, tap * channels, tile.sum, tile.lanes, fixed=False) for tap in taps]
            for index, (word, uses) in enumerate(terms.items()):
                value = read(index, word[0])
                for output, tap in uses:
                    total = sums[output].get()
                    if tile.combine == "dot":
                        total = total.dot(value.view("i32"), loaded[tap], tile.packed)
                    else:
                        value = value.to(tile.sum)
                        total = PRIMITIVES[tile.combine](*((value, loaded[tap], total) if taps else (total, value)))
                    sums[output].set(total.pinned())
        return [total.get() for total in sums]

    def from_ring(run: Vec) -> Callable[[int, int], Vec]:
        assert ring
        start, lanes = ring.slot(y * ring.stride + run * ring.dilation) + done.get(), tile.lanes * tile.group
        return lambda index, _: body.load(start, index * ring.vector_bytes, tile.packed, lanes, fixed=False)

    def in_place(run: Vec) -> Callable[[int, int], Vec]:
        start = body.frame_word(abi.SOURCE) + y * row_bytes + x * tile.stride * pixel_bytes
        start += c * abi.ITEMSIZE[tile.operand] + body.load(starts, run * 4, "i32").to("i64")
        return lambda _, position: body.load(start, pixel_bytes * position, tile.operand, tile.lanes, fixed=False)

    with body.loop(rows) as y:
        if ring:
            ring.advance(y)
        done = Variable(body.const(0))
        with body.cover(pixels, tile.pixels) as x, body.cover(columns, tile.lanes) as c:
            outlet.take([[total] for total in combine(c, from_ring if ring else in_place)], y, x, c)
            if ring:
                done.set(done.get() + ring.tile_bytes)
