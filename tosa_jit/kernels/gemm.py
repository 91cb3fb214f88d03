"""The register tile of every dense convolution and matrix product. `bodies.Gemm` is its contract."""

from tosa_jit.kernels import abi
from tosa_jit.kernels.bodies import Gemm
from tosa_jit.kernels.chain import Outlet
from tosa_jit.kernels.simd import Body, Variable, Vec

_WORDS_IN_I32 = 128


def emit(body: Body, tile: Gemm) -> None:
    lane = tile.operand if tile.operand[0] == "f" else "i32"
    size = abi.ITEMSIZE[lane]
    lanes, word = body.isa.vector_bytes // size, size >> tile.narrow
    width = tile.vectors * lanes
    depth, taps, pixels, panels, batch, ahead, initial, initial_batch = body.next_words(8)
    outlet = Outlet(body, tile.epilogue)
    source, first = body.frame_word(abi.SOURCE), body.frame_word(abi.AT + 4)
    count = body.frame_word(abi.PLANES) * body.frame_word(abi.ROWS)
    panels += body.frame_word(abi.AT) * batch
    initial += body.frame_word(abi.AT) * initial_batch
    lines = -(-width * word // 128)  # each tile prefetches its share of the next panel, a little with each word
    share, pace = depth * (width * word) / count, (count + (width * word * tile.rows // lines - 1)) / count

    def weights(offset: Vec) -> Vec:
        if tile.narrow:
            return body.load(panel, offset, "i8", 2 * lanes).to("i16").view(lane)
        return body.load(panel, offset, lane, lanes)

    def multiply(start: list[Vec], done: Vec, words: Vec) -> list[list[Vec]]:
        """Add so many words, after those that are `done`, to the tile that the loops below stand at."""
        sums = [[Variable(value) for value in start] for _ in starts]
        with body.loop(words) as more:
            k = done + more
            tap = body.load(taps, k * 4, "i32")
            factors = [weights((k * width + v * lanes) * word) for v in range(tile.vectors)]
            for line in range(lines * tile.streams):
                body.prefetch(fetched, (k * lines + line) * pace)
            for address, row in zip(starts, sums, strict=True):
                x = body.load(address, tap, lane).spread(lanes)
                for total, factor in zip(row, factors, strict=True):
                    total.set(total.get().dot(x, factor, tile.operand))
        return [[total.get() for total in row] for row in sums]

    with body.loop(body.frame_word(abi.COLS), width) as column, body.cover(count, tile.rows) as pixel:
        panel = panels + (first + column) * depth * word
        fetched = panel + ahead + pixel * share
        starts = [source + body.load(pixels + pixel * 4, r * 4, "i32").to("i64") for r in range(tile.rows)]
        if tile.wide:
            with body.loop(depth, _WORDS_IN_I32) as done:
                sums = multiply([body.const(0, lane, lanes)] * tile.vectors, done, (depth - done).min(_WORDS_IN_I32))
                outlet.take([[total.to("i64") for total in row] for row in sums], pixel, column, add=done > 0)
        else:
            start = [body.load(initial, (first + column + v * lanes) * size, lane, lanes) for v in range(tile.vectors)]
            outlet.take(multiply(start, body.const(0), depth), pixel, column)
