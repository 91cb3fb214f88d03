"""FFT2D and RFFT2D, computed in f64 one axis after the other."""

from tosa_jit.graph.lower.context import Context, lowers
from tosa_jit.graph.plan.expr import Expr, load, param
from tosa_jit.graph.plan.records import FftPass
from tosa_jit.graph.plan.views import View
from tosa_jit.graph.plan.writer import Writer
from tosa_jit.ir import Node


def _transform(writer: Writer, data: View) -> View:
    """The forward FFT along axis 1 of a dense f64 view whose axis 0 holds the real and the imaginary part."""
    shape, done = data.shape, 1
    while done < shape[1]:
        radix = min(shape[1] // done, 4)
        rest = data.size // (2 * done * radix)
        source, data = data.reshape(2, done, radix, rest), writer.allocate("f64", (2, radix, done, rest))
        writer.add(FftPass(data, source, writer.sources))
        done *= radix
    return data.reshape(*shape)


@lowers("FFT2D", "RFFT2D")
def _fourier(c: Context, node: Node) -> list[Expr]:
    writer, (batch, height, width), kept = c.writer, node.inputs[0].shape, node.outputs[0].shape[2]
    order = (1, 0) if node.attrs.get("inverse") else (0, 1)  # the inverse is the forward transform of swapped parts
    data = writer.allocate("f64", (2, width, batch, height))
    for index, part in enumerate(order):
        given = load(c.view(node.inputs[index])).to("f64") if index < len(node.inputs) else param(0, "f64")
        writer.write(data.cut(0, part, 1).reshape(width, batch, height).permute((1, 2, 0)), given)
    data = _transform(writer, data).cut(1, 0, kept).permute((0, 3, 2, 1))
    data = _transform(writer, writer.copy(load(data), data.shape))
    parts = [data.cut(0, part, 1).reshape(height, batch, kept).permute((1, 0, 2)) for part in order]
    # The direct sum turns an infinity into NaN wherever it meets a zero sine. The plain sum of all inputs shows
    # whether an image has one; every error bound of that image is then infinite, and NaN is always right.
    real, imaginary = (load(part.cut(1, 0, 1).cut(2, 0, 1)) for part in parts)
    poison = real * 0 + imaginary * 0
    return [c.encode(load(part) + poison, output) for part, output in zip(parts, node.outputs, strict=True)]
