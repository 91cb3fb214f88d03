"""The transforms of Winograd's 3 x 3 convolution. `bodies.Winograd` is their contract.

The filter transform is scaled to whole numbers, so that the same formulas are exact for integers. The output is
then a multiple of the true sum: float weights are divided beforehand, and integer sums here.
"""

from collections.abc import Sequence

from tosa_jit.kernels import abi
from tosa_jit.kernels.bodies import WINOGRAD_SCALE, Winograd
from tosa_jit.kernels.function import Body, Variable
from tosa_jit.kernels.simd import Vec


def _inward(d: Sequence[Vec]) -> list[Vec]:
    if len(d) == 4:
        return [d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]]
    even, odd, outer, inner = d[2].multiply_add(-4, d[4]), d[1].multiply_add(-4, d[3]), d[4] - d[2], d[3] - d[1]
    first, last = (d[0] - d[2]).multiply_add(4, outer), inner.multiply_add(-4, d[5] - d[3])
    return [first, even + odd, even - odd, inner.multiply_add(2, outer), inner.multiply_add(-2, outer), last]


def _outward(m: Sequence[Vec]) -> list[Vec]:
    plus, minus = m[1] + m[2], m[1] - m[2]
    if len(m) == 4:
        return [m[0] + plus, minus - m[3]]
    far_plus, far_minus = m[3] + m[4], m[3] - m[4]
    last = m[5].multiply_add(2, far_minus.multiply_add(8, minus))
    return [m[0] + plus + far_plus, far_minus.multiply_add(2, minus), far_plus.multiply_add(4, plus), last]


def _unscaled(total: Vec, scale: int, gain: int) -> Vec:
    """Divide exactly: the sum has wrapped, but its odd factor has an inverse modulo 2^32."""
    twos = (scale & -scale).bit_length() - 1
    return (total * pow(scale >> twos, -1, 1 << 32)) >> (twos - gain)


def emit(body: Body, side: Winograd) -> None:
    row_bytes, pixel_bytes, frequency_bytes, tile_bytes = body.next_words(4)
    image, spectrum = (body.frame_word(word) for word in (abi.SOURCE, abi.TARGET)[:: 1 if side.inward else -1])
    down, across, channels = (body.frame_word(word) for word in (abi.PLANES, abi.ROWS, abi.COLS))
    span, size = side.size + 2, abi.ITEMSIZE[side.lane]
    if not side.inward:
        initial = body.next_word()
        initial += body.frame_word(abi.AT + 4) * size
        poison = Variable(body.const(0, side.lane, side.lanes))

    with body.loop(down) as y, body.loop(across) as x, body.cover(channels, side.lanes) as c:
        in_image = image + (y * row_bytes + x * pixel_bytes) * side.size + c * size, row_bytes, pixel_bytes
        in_spectrum = spectrum + (y * across + x) * tile_bytes + c * size, frequency_bytes * span, frequency_bytes
        (source, *steps), (target, *strides) = (in_image, in_spectrum)[:: 1 if side.inward else -1]
        transform, count = (_inward, span) if side.inward else (_outward, side.size)
        halfway = body.stack(count * span * side.lanes * size)  # loops through memory keep code and spills small
        with body.loop(body.const(span)) as i:
            row = [body.load(source + i * steps[0], steps[1] * k, side.lane, side.lanes) for k in range(span)]
            for k, value in enumerate(transform(row)):
                body.store(halfway, (i + k * span) * (side.lanes * size), value)
        with body.loop(body.const(count)) as j:
            places = ((j * span + k) * (side.lanes * size) for k in range(span))
            column = transform([body.load(halfway, at, side.lane, side.lanes, fixed=False) for at in places])
            if not side.inward:
                if column[0].is_float:
                    poison.set(sum(column[1:], column[0]).multiply_add(0, poison.get()))
                else:
                    column = [_unscaled(total, WINOGRAD_SCALE[side.size], side.gain) for total in column]
                column = [total + body.load(initial, c * size, side.lane, side.lanes) for total in column]
            for k, value in enumerate(column):
                body.store(target + j * strides[1], strides[0] * k, value)
    if not side.inward and side.lane[0] == "f":
        with body.when(poison.get().is_nan().any()):
            body.store(body.frame, 8 * abi.NOT_FINITE, body.const(1))
