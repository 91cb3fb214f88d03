"""The register tile of depthwise convolution and pooling. `bodies.Depthwise` is its contract."""

from collections.abc import Iterator, Sequence

from tosa_jit.kernels import abi
from tosa_jit.kernels.bodies import Depthwise
from tosa_jit.kernels.chain import Outlet
from tosa_jit.kernels.primitives import PRIMITIVES
from tosa_jit.kernels.simd import Body, Variable, Vec


def emit(body: Body, tile: Depthwise) -> None:
    runs, starts, row_bytes, pixel_bytes, weights, channels, initial = body.next_words(7)
    if tile.edge:
        padding, height, stride, dilation, top, width, left = body.next_words(7)
    outlet = Outlet(body, tile.epilogue)
    rows, pixels, columns = (body.frame_word(word) for word in (abi.PLANES, abi.ROWS, abi.COLS))
    source, first_y, first_x, first_c = (body.frame_word(w) for w in (abi.SOURCE, abi.AT + 2, abi.AT + 3, abi.AT + 4))
    size = abi.ITEMSIZE[tile.sum]
    users: dict[int, list[tuple[int, int]]] = {}  # each input is loaded once, for all the outputs that need it
    for output in range(tile.pixels):
        for tap in range(tile.run):
            users.setdefault(output * tile.stride + tap * tile.dilation, []).append((output, tap))
    last = max(users)

    def inputs(y: Vec, x: Vec, c: Vec, run: Vec) -> Iterator[Vec]:
        """Yield the values of one run at each position that has users."""
        address = source + y * row_bytes + x * tile.stride * pixel_bytes + c * abi.ITEMSIZE[tile.operand]
        address += body.load(starts, run * 4, "i32").to("i64")
        if tile.edge:
            address = ((first_y + y) * stride - top + run * dilation).is_below(height).select(address, padding)
        for position in sorted(users):
            base = address
            if min(position, last - position) < tile.edge:
                base = ((first_x + x) * tile.stride - left + position).is_below(width).select(address, padding)
            # Were these loads `fixed`, LLVM would make them all at once, and spill.
            yield body.load(base, pixel_bytes * position, tile.operand, tile.lanes, fixed=False)

    def operand(values: Sequence[Vec]) -> Vec:
        if tile.combine != "dot":
            return values[0].to(tile.sum)
        rows = body.join([values[k % len(values)] for k in range(4)])  # the weights of the spare bytes are zero
        word = rows.shuffle([row * tile.lanes + lane for lane in range(tile.lanes) for row in range(4)])
        return (word ^ -128 if body.isa.byte_dot == "unsigned" else word).view("i32")

    with body.loop(rows) as y, body.cover(pixels, tile.pixels) as x, body.cover(columns, tile.lanes) as c:
        channel = (first_c + c) * size
        sums = [Variable(body.load(initial, channel, tile.sum, tile.lanes)) for _ in range(tile.pixels)]
        with body.loop(runs) as turn:
            taps = range(tile.run if tile.combine in ("fma", "dot") else 0)
            places = (weights + channel + (turn * tile.run + tap) * channels for tap in taps)
            factors = [body.load(place, 0, tile.sum, tile.lanes, fixed=False) for place in places]
            together = [inputs(y, x, c, turn * tile.group + k) for k in range(tile.group)]
            for position, *values in zip(sorted(users), *together, strict=True):
                value = operand(values)
                for output, tap in users[position]:
                    total = sums[output].get()
                    if tile.combine == "dot":
                        total = total.dot(value, factors[tap], "i8")
                    else:
                        total = PRIMITIVES[tile.combine](*((value, factors[tap], total) if taps else (total, value)))
                    sums[output].set(total)
        outlet.take([[total.get()] for total in sums], y * pixels + x, c)
