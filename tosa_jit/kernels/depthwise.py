"""The register tile of depthwise convolution and pooling. `bodies.Depthwise` is its contract."""

from tosa_jit.kernels import abi
from tosa_jit.kernels.bodies import Depthwise
from tosa_jit.kernels.chain import Outlet
from tosa_jit.kernels.primitives import PRIMITIVES
from tosa_jit.kernels.simd import Body, Variable


def emit(body: Body, tile: Depthwise) -> None:
    runs, starts, row_bytes, pixel_bytes, weights, channels, initial = body.next_words(7)
    if tile.edge:
        padding, height, stride, dilation, top, width, left = body.next_words(7)
    outlet = Outlet(body, tile.epilogue)
    rows, pixels, columns = (body.frame_word(word) for word in (abi.PLANES, abi.ROWS, abi.COLS))
    source, first_y, first_x, first_c = (body.frame_word(w) for w in (abi.SOURCE, abi.AT + 2, abi.AT + 3, abi.AT + 4))
    size, weighted = abi.ITEMSIZE[tile.sum], tile.combine == "fma"
    users: dict[int, list[tuple[int, int]]] = {}  # each input is loaded once, for all the outputs that need it
    for output in range(tile.pixels):
        for tap in range(tile.run):
            users.setdefault(output * tile.stride + tap * tile.dilation, []).append((output, tap))
    last = max(users)

    with body.loop(rows) as y, body.cover(pixels, tile.pixels) as x, body.cover(columns, tile.lanes) as c:
        channel = (first_c + c) * size
        corner = source + y * row_bytes + x * tile.stride * pixel_bytes + c * abi.ITEMSIZE[tile.operand]
        sums = [Variable(body.load(initial, channel, tile.sum, tile.lanes)) for _ in range(tile.pixels)]
        with body.loop(runs) as run:
            address, step = corner + body.load(starts, run * 4, "i32").to("i64"), pixel_bytes
            if tile.edge:
                inside = ((first_y + y) * stride - top + run * dilation).is_below(height)
                address, step = inside.select(address, padding), inside.select(step, 0)
            factors = [
                body.load(weights + channel, (run * tile.run + tap) * channels, tile.sum, tile.lanes)
                for tap in range(tile.run if weighted else 0)
            ]
            for position in range(last + 1):
                place, address = address, address + step
                if position not in users:
                    continue
                if min(position, last - position) < tile.edge:
                    place = ((first_x + x) * tile.stride - left + position).is_below(width).select(place, padding)
                value = body.load(place, 0, tile.operand, tile.lanes).to(tile.sum)
                for output, tap in users[position]:
                    operands = (value, factors[tap], sums[output].get()) if weighted else (sums[output].get(), value)
                    sums[output].set(PRIMITIVES[tile.combine](*operands))
        outlet.take([[total.get()] for total in sums], y * pixels + x, c)
