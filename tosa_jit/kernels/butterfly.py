"""The body of one FFT pass. `bodies.Butterfly` is its contract."""

from tosa_jit.kernels import abi
from tosa_jit.kernels.bodies import DENSE, Access, Butterfly
from tosa_jit.kernels.function import Body
from tosa_jit.kernels.operands import Pointer
from tosa_jit.kernels.simd import Vec

Complex = tuple[Vec, Vec]


def _transform(values: list[Complex]) -> list[Complex]:
    """The forward DFT of 1, 2 or 4 values."""
    if len(values) == 1:
        return values
    even, odd = _transform(values[::2]), _transform(values[1::2])
    odd[1:] = [(imaginary, -real) for real, imaginary in odd[1:]]
    pairs = list(zip(even, odd, strict=True))
    return [(a + c, b + d) for (a, b), (c, d) in pairs] + [(a - c, b - d) for (a, b), (c, d) in pairs]


def emit(body: Body, butterfly: Butterfly) -> None:
    source, (source_step, source_part) = Pointer(body, "f64", Access(DENSE, True), 3), body.next_words(2)
    target, (target_step, target_part) = Pointer(body, "f64", Access(DENSE, True), 3), body.next_words(2)
    twiddles, lanes, zero = body.next_word(), butterfly.lanes, body.const(0)
    with body.loop(body.frame_word(abi.ROWS)) as k, body.cover(body.frame_word(abi.COLS), lanes) as column:
        values = []
        for r in range(butterfly.radix):
            start, turn = source.row(zero, k) + source_step * r, (body.frame_word(abi.AT + 1) + k) * butterfly.radix + r
            x, y = (source.load(start + source_part * part, column, lanes) for part in (0, 1))
            cos, sin = (body.load(twiddles + turn * 16, 8 * part, "f64") for part in (0, 1))
            values.append((x.multiply_add(cos, -(y * sin)), x.multiply_add(sin, y * cos)) if r else (x, y))
        for s, value in enumerate(_transform(values)):
            for part in (0, 1):
                target.store(target.row(zero, k) + target_step * s + target_part * part, column, value[part])
