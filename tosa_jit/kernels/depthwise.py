"""The register tile of depthwise convolution and pooling. `bodies.Depthwise` is its contract."""

from tosa_jit.kernels import abi
from tosa_jit.kernels.bodies import Depthwise
from tosa_jit.kernels.primitives import PRIMITIVES
from tosa_jit.kernels.simd import Body, Variable


def emit(body: Body, tile: Depthwise) -> None:
    runs, starts, row_bytes, pixel_bytes, weights, channels, initial, pitch = body.next_words(8)
    source, target, first = (body.frame_word(word) for word in (abi.SOURCE, abi.TARGET, abi.AT + 4))
    height, width, depth = (body.frame_word(word) for word in (abi.PLANES, abi.ROWS, abi.COLS))
    size, weighted = abi.ITEMSIZE[tile.sum], tile.combine == "fma"
    users: dict[int, list[tuple[int, int]]] = {}  # each input is loaded once, for all the outputs that need it
    for output in range(tile.pixels):
        for tap in range(tile.run):
            users.setdefault(output * tile.stride + tap * tile.dilation, []).append((output, tap))

    with body.cover(depth, tile.lanes) as c, body.loop(height) as y, body.cover(width, tile.pixels) as x:
        channel = (first + c) * size
        corner = source + y * row_bytes + x * tile.stride * pixel_bytes + c * abi.ITEMSIZE[tile.operand]
        sums = [Variable(body.load(initial, channel, tile.sum, tile.lanes)) for _ in range(tile.pixels)]
        with body.loop(runs) as run:
            start = corner + body.load(starts, run * 4, "i32").to("i64")
            factors = [
                body.load(weights + channel, (run * tile.run + tap) * channels, tile.sum, tile.lanes)
                for tap in range(tile.run if weighted else 0)
            ]
            for position in sorted(users):
                value = body.load(start, pixel_bytes * position, tile.operand, tile.lanes).to(tile.sum)
                for output, tap in users[position]:
                    operands = (value, factors[tap], sums[output].get()) if weighted else (sums[output].get(), value)
                    sums[output].set(PRIMITIVES[tile.combine](*operands))
        for output, total in enumerate(sums):
            body.store(target + c * size, (y * width + x + output) * pitch, total.get())
