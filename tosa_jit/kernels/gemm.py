"""The register tile of every dense convolution and matrix product. `bodies.Gemm` is its contract."""

from tosa_jit.kernels import abi
from tosa_jit.kernels.bodies import Gemm
from tosa_jit.kernels.simd import Body, Variable


def emit(body: Body, tile: Gemm) -> None:
    lane = tile.operand if tile.operand[0] == "f" else "i32"
    size, vector = abi.ITEMSIZE[lane], body.isa.vector_bytes
    lanes, step = vector // size, tile.vectors * vector
    depth, taps, pixels, panels, batch, initial, initial_batch, pitch = body.next_words(8)
    source, target, first = (body.frame_word(word) for word in (abi.SOURCE, abi.TARGET, abi.AT + 4))
    count = body.frame_word(abi.PLANES) * body.frame_word(abi.ROWS)
    panels += body.frame_word(abi.AT) * batch
    initial += body.frame_word(abi.AT) * initial_batch

    with body.loop(body.frame_word(abi.COLS) * size, step) as column, body.loop(count, tile.rows) as pixel:
        panel = panels + (first * size + column) * depth
        starts = [source + body.load(pixels, (pixel + r).min(count - 1) * 4, "i32").to("i64") for r in range(tile.rows)]
        start = [body.load(initial, first * size + column + v * vector, lane, lanes) for v in range(tile.vectors)]
        sums = [[Variable(value) for value in start] for _ in starts]
        with body.loop(depth) as k:
            tap = body.load(taps, k * 4, "i32")
            weights = [body.load(panel, k * step + v * vector, lane, lanes) for v in range(tile.vectors)]
            for address, row in zip(starts, sums, strict=True):
                x = body.load(address, tap, lane).spread(lanes)
                for total, w in zip(row, weights, strict=True):
                    total.set(total.get().dot(x, w, tile.operand))
        for r, row in enumerate(sums):
            for v, total in enumerate(row):
                body.store(target + (pixel + r) * pitch, column + v * vector, total.get())
