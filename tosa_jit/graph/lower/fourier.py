"""FFT2D and RFFT2D, computed in f64 one axis after the other."""

from tosa_jit.graph.lower.context import Context, lowers
from tosa_jit.graph.plan.expr import Expr, load
from tosa_jit.graph.plan.records import FftPass
from tosa_jit.graph.plan.views import View
from tosa_jit.graph.plan.writer import Writer
from tosa_jit.ir import Node
from tosa_jit.kernels.lanes import ITEMSIZE, LINE_BYTES, Lane

_FEW_ROWS = 8  # of an image, which cannot fill a vector by themselves
_SAME_SETS = 1024  # bytes between frequencies that would make a column's results evict each other from the cache


def _transform(writer: Writer, data: View, kept: int, lane: Lane) -> View:
    """From [part, batch, rows, length] to [part, batch, frequency, rows]."""
    parts, batch, rows, length = data.shape
    if length > 1 and data.strides[-1] != data.itemsize:
        data = writer.copy(load(data), data.shape)
    if rows < _FEW_ROWS and batch > 1:
        together = _transform(writer, writer.reshaped(data, (parts, 1, batch * rows, length)), kept, lane)
        return together.reshape(2, kept, batch, rows).permute((0, 2, 1, 3))
    pitch = rows + LINE_BYTES // ITEMSIZE[lane] * (rows * ITEMSIZE[lane] % _SAME_SETS == 0)
    result = writer.allocate(lane, (2, batch, kept, pitch)).cut(3, 0, rows)
    writer.add(FftPass(result, data, writer.sources))
    return result


@lowers("FFT2D", "RFFT2D")
def _fourier(c: Context, node: Node) -> list[Expr]:
    """An image with an infinity or NaN gives NaN throughout, since every result reads every input.

    The direct sum turns an infinity into NaN wherever it meets a zero sine. Every error bound of that image is
    infinite, so NaN is always right.
    """
    writer, shape, output = c.writer, node.inputs[0].shape, node.outputs[0]
    order = (1, 0) if node.attrs.get("inverse") else (0, 1)  # the inverse is the forward transform of swapped parts
    if node.op == "RFFT2D":
        data = c.view(node.inputs[0]).reshape(1, *shape)
    else:
        data = writer.allocate(c.lane(output), (2, *shape))
        for part, value in zip(order, node.inputs, strict=True):
            writer.write(data.cut(0, part, 1).reshape(*shape), c.expr(value))
    data = _transform(writer, _transform(writer, data, output.shape[2], "f64"), shape[1], c.lane(output))
    return [load(data.cut(0, part, 1).reshape(*output.shape)) for part in order]
