"""Emits `Butterfly`."""

from tosa_jit.kernels.blocks import AT, COLUMNS, ROWS
from tosa_jit.kernels.codegen.function import Function, emitter
from tosa_jit.kernels.codegen.operands import Pointer
from tosa_jit.kernels.codegen.vector import Vec
from tosa_jit.kernels.elementwise import Access, Walk
from tosa_jit.kernels.fft import Butterfly, ButterflyArgs

Complex = tuple[Vec, Vec]


def _transform(values: list[Complex]) -> list[Complex]:
    """The forward DFT of 1, 2 or 4 values."""
    if len(values) == 1:
        return values
    even, odd = _transform(values[::2]), _transform(values[1::2])
    odd[1:] = [(imaginary, -real) for real, imaginary in odd[1:]]
    pairs = list(zip(even, odd, strict=True))
    return [(a + c, b + d) for (a, b), (c, d) in pairs] + [(a - c, b - d) for (a, b), (c, d) in pairs]


@emitter(Butterfly)
def _emit(function: Function, butterfly: Butterfly) -> None:
    args, lanes, plane = function.record(ButterflyArgs, function.args), butterfly.lanes, function.const(0)
    source, target = (
        Pointer(function, side, "f64", Access(Walk.DENSE, True), 3) for side in (args.source, args.target)
    )
    with function.loop(function.frame_word(ROWS)) as k, function.cover(function.frame_word(COLUMNS), lanes) as column:
        values = []
        for r in range(butterfly.radix):
            start = source.row(plane, k) + args.source_step * r
            x, y = source.load(start, column, lanes), source.load(start + args.part_bytes, column, lanes)
            twiddle = args.twiddles + ((function.frame_word(AT + 1) + k) * butterfly.radix + r) * 16
            cos, sin = twiddle.load(0, "f64"), twiddle.load(8, "f64")
            values.append((x.multiply_add(cos, -(y * sin)), x.multiply_add(sin, y * cos)) if r else (x, y))
        for s, (real, imaginary) in enumerate(_transform(values)):
            start = target.row(plane, k) + args.target_step * s
            target.store(start, column, real)
            target.store(start + args.part_bytes, column, imaginary)
