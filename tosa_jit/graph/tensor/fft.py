"""Steps of a forward FFT."""

import math

import numpy as np

from tosa_jit.graph.tensor import grid
from tosa_jit.graph.tensor.program import Note, Program
from tosa_jit.graph.tensor.views import View, allocate
from tosa_jit.kernels.bodies import Butterfly

_LANES = 8  # a cache line: the strides are powers of two, so a line may not last until the next turn


def _root(power: int, order: int) -> complex:
    """e^(-2 pi i power / order), exact at quarter turns. numpy's sines would vary with the instruction set."""
    quarters, rest = divmod(4 * power, order)
    angle = math.pi / 2 * rest / order
    return complex(math.cos(angle), -math.sin(angle)) * (1, -1j, -1, 1j)[quarters]


def transform(program: Program, data: View) -> View:
    """Transform axis 1 of a dense f64 view whose axis 0 holds the real and the imaginary part."""
    shape, done = data.shape, 1
    while done < shape[1]:
        radix = min(shape[1] // done, 4)
        rest = data.size // (2 * done * radix)
        source, data = data.reshape(2, done, radix, rest), allocate("f64", (2, radix, done, rest))
        twiddles = np.array([_root(k * r, done * radix) for k in range(done) for r in range(radix)])
        words = [program.address(source), 0, source.strides[1], 8, source.strides[2], source.strides[0]]
        words += program.address(data), 0, data.strides[2], 8, data.strides[1], data.strides[0], twiddles
        body, note = (
            Butterfly(radix, min(1 << rest.bit_length() - 1, _LANES)),
            Note("fft", program.sources, traffic=16 * data.size),
        )
        grid.add(
            program,
            grid.cut_evenly((1, done, rest), program.chunks_wanted(data.size), (1, 1, 64)),
            body,
            words,
            data.size,
            note,
        )
        data.buffer.setup, done = source.buffer.setup, done * radix
    return data.reshape(*shape)
