"""FFT2D and RFFT2D, computed in f64 one axis after the other."""

from tosa_jit.graph.lower.context import Context, lowers
from tosa_jit.graph.tensor import fft, maps
from tosa_jit.graph.tensor.expr import Expr, load, param
from tosa_jit.graph.tensor.views import allocate
from tosa_jit.ir import Node


@lowers("FFT2D", "RFFT2D")
def _fourier(c: Context, node: Node) -> list[Expr]:
    program, (batch, height, width), kept = c.program, node.inputs[0].shape, node.outputs[0].shape[2]
    order = (1, 0) if node.attrs.get("inverse") else (0, 1)  # the inverse is the forward transform of swapped parts
    data = allocate("f64", (2, width, batch, height))
    for index, part in enumerate(order):
        given = load(c.view(node.inputs[index])).to("f64") if index < len(node.inputs) else param(0, "f64")
        maps.write(program, data.cut(0, part, 1).reshape(width, batch, height).permute((1, 2, 0)), given)
    data = fft.transform(program, data).cut(1, 0, kept).permute((0, 3, 2, 1))
    data = fft.transform(program, maps.copy(program, load(data), data.shape))
    parts = [data.cut(0, part, 1).reshape(height, batch, kept).permute((1, 0, 2)) for part in order]
    # The direct sum turns an infinity into NaN wherever it meets a zero sine. The plain sum of all inputs shows
    # whether an image has one; every error bound of that image is then infinite, and NaN is always right.
    real, imaginary = (load(part.cut(1, 0, 1).cut(2, 0, 1)) for part in parts)
    poison = real * 0 + imaginary * 0
    return [c.encode(load(part) + poison, output) for part, output in zip(parts, node.outputs, strict=True)]
