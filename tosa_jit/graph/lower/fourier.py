"""FFT2D and RFFT2D: Stockham's radix-2 passes in f64, each one lane-wise step over strided views."""

import math

import numpy as np

from tosa_jit.graph.lower.context import Context, lowers
from tosa_jit.graph.tensor import maps
from tosa_jit.graph.tensor.expr import Expr, apply, load, param
from tosa_jit.graph.tensor.views import View, allocate
from tosa_jit.ir import Node


def _transform(c: Context, data: View, sign: int) -> View:
    """Transform axis 1 of a dense view whose axis 0 holds the real and the imaginary part."""
    length, inner = data.shape[1], math.prod(data.shape[2:])
    shape = data.shape
    for done in (1 << k for k in range(length.bit_length() - 1)):
        rest = length // (2 * done) * inner
        halves = data.reshape(2, 1, done, 2, rest)
        even, odd = (halves.cut(3, half, 1).reshape(2, 1, done, rest) for half in (0, 1))
        # math's functions are the C library's; numpy's vary with the instruction set.
        angles = [math.pi * k / done for k in range(done)]
        cos, sin = np.array(
            [[0.0 if 2 * k == done else math.cos(a) for k, a in enumerate(angles)], [*map(math.sin, angles)]]
        )
        turns = np.array([1.0, -1.0]).reshape(1, 2, 1, 1)
        straight = param(turns * cos.reshape(1, 1, done, 1), "f64")
        crossed = param(sign * turns.reshape(2, 1, 1, 1) * turns * sin.reshape(1, 1, done, 1), "f64")
        result = apply("fma", load(odd.cut(0, 1, 2, -1)), crossed, apply("fma", load(odd), straight, load(even)))
        data = maps.copy(c.program, result, (2, 2, done, rest))
    return data.reshape(*shape)


@lowers("FFT2D", "RFFT2D")
def _fourier(c: Context, node: Node) -> list[Expr]:
    (batch, height, width), kept = node.inputs[0].shape, node.outputs[0].shape[2]
    sign = -1 if node.attrs.get("inverse") else 1
    data = allocate("f64", (2, width, batch, height))
    for part in range(2):
        given = load(c.view(node.inputs[part])).to("f64") if part < len(node.inputs) else param(0, "f64")
        maps.write(c.program, data.cut(0, part, 1).reshape(width, batch, height).permute((1, 2, 0)), given)
    data = _transform(c, data, sign).cut(1, 0, kept).permute((0, 3, 2, 1))
    data = _transform(c, maps.copy(c.program, load(data), data.shape), sign)
    parts = [data.cut(0, part, 1).reshape(height, batch, kept).permute((1, 0, 2)) for part in range(2)]
    # The direct sum turns an infinity into NaN wherever it meets a zero sine. The plain sum of all inputs shows
    # whether an image has one; every error bound of that image is then infinite, and NaN is always right.
    real, imaginary = (load(part.cut(1, 0, 1).cut(2, 0, 1)) for part in parts)
    poison = real * 0 + imaginary * 0
    return [c.encode(load(part) + poison, output) for part, output in zip(parts, node.outputs, strict=True)]
