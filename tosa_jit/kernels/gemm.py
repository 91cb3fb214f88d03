"""The register tile of every dense convolution and matrix product. `bodies.Gemm` is its contract."""

from tosa_jit.kernels import abi
from tosa_jit.kernels.bodies import PAIRED_WINDOW, Gemm
from tosa_jit.kernels.chain import Outlet
from tosa_jit.kernels.function import Body, Variable
from tosa_jit.kernels.simd import Vec

_WORDS_IN_I32 = 128


def emit(body: Body, tile: Gemm) -> None:
    lane, paired = tile.operand if tile.operand[0] == "f" else "i32", tile.operand == "u8"
    size = abi.ITEMSIZE[lane]
    lanes, item = body.isa.vector_bytes // size, size >> tile.narrow
    width, word = tile.vectors * lanes, (tile.vectors + paired) * lanes * item
    depths, taps, pixels, panels, batch, ahead, initial, initial_batch = body.next_words(8)
    outlet, zero = Outlet(body, tile.epilogue), body.const(0)
    source, first, columns = (body.frame_word(word) for word in (abi.SOURCE, abi.AT + 4, abi.COLS))
    count = body.frame_word(abi.PLANES) * body.frame_word(abi.ROWS)
    panels += body.frame_word(abi.AT) * batch
    initial += body.frame_word(abi.AT) * initial_batch
    lines = -(-word // 128)  # each tile prefetches its share of the next panel, a little with each word
    pace = (count + (word * tile.rows // lines - 1)) / count

    def weights(k: Vec, vector: int) -> Vec:
        offset = k * word + vector * lanes * item
        if tile.narrow:
            return body.load(panel, offset, "i8", 2 * lanes).to("i16").view(lane)
        return body.load(panel, offset, *(("i8", 4 * lanes) if paired else (lane, lanes)))

    def multiply(start: list[Vec], done: Vec, words: Vec) -> list[list[Vec]]:
        """Add so many words, after those that are `done`, to the tile that the loops below stand at."""
        sums = [[Variable(value) for value in start] for _ in starts]
        with body.loop(words) as more:
            k = done + more
            tap = body.load(own_taps, k * 4, "i32")
            factors = [weights(k, v) for v in range(paired + tile.vectors)]
            for line in range(lines * tile.streams):
                body.prefetch(fetched, (k * lines + line) * pace)
            for address, row in zip(starts, sums, strict=True):
                if paired:
                    x = body.join([body.load(address, tap, "i8", PAIRED_WINDOW)] * 2).pick(factors[0])
                    for total, factor in zip(row, factors[1:], strict=True):
                        total.set(total.get().dot_paired(x, factor, tile.gain))
                else:
                    x = body.load(address, tap, lane).spread(lanes)
                    for total, factor in zip(row, factors, strict=True):
                        total.set(total.get().dot(x, factor, tile.operand))
        return [[total.get() for total in row] for row in sums]

    def compute(pixel: Vec, column: Vec) -> None:
        if not tile.wide:
            start = [body.load(initial, (first + column + v) * size, lane, lanes) for v in range(0, width, lanes)]
            outlet.take(multiply(start, zero, depth), zero, pixel, column)
            return
        with body.loop(depth, _WORDS_IN_I32) as done:
            sums = multiply([body.const(0, lane, lanes)] * tile.vectors, done, (depth - done).min(_WORDS_IN_I32))
            outlet.take([[total.to("i64") for total in row] for row in sums], zero, pixel, column, add=done > 0)

    with body.loop(columns, width) as passed:
        number = (first + passed) / width
        before, depth, own_taps = number * depths, depths, taps
        if paired:
            before, end = (body.load(depths, (number + k) * 8, "i64") for k in (0, 1))
            depth, own_taps, ahead = end - before, taps + before * 4, (end - before) * word
        panel, share = panels + before * word, depth * word / count
        with body.cover(count, tile.rows) as pixel:
            fetched = panel + ahead + pixel * share
            starts = [source + body.load(pixels + pixel * 4, r * 4, "i32").to("i64") for r in range(tile.rows)]
            compute(pixel, passed.min(columns - width).max(0))
