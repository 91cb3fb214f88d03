"""FFT2D and RFFT2D, computed in f64 one axis after the other."""

from collections.abc import Sequence

from tosa_jit.dtypes import Shape
from tosa_jit.graph.lower.context import Context, lowers
from tosa_jit.graph.plan.expr import Expr, load
from tosa_jit.graph.plan.records import FftPass
from tosa_jit.graph.plan.views import View
from tosa_jit.graph.plan.writer import Writer
from tosa_jit.ir import Node
from tosa_jit.kernels.lanes import ITEMSIZE, LINE_BYTES, Lane

_FEW_ROWS = 8  # of an image, which cannot fill a vector by themselves
_SAME_SETS = 1024  # bytes between frequencies that would make a column's results evict each other from the cache


def _transform(writer: Writer, parts: Sequence[View], kept: int, lane: Lane) -> list[View]:
    """From [batch, rows, length] to [batch, frequency, rows]."""
    batch, rows, length = parts[0].shape
    if rows < _FEW_ROWS and batch > 1:
        together = _transform(writer, [writer.reshaped(part, (1, batch * rows, length)) for part in parts], kept, lane)
        return [part.reshape(kept, batch, rows).permute((1, 0, 2)) for part in together]
    if parts[0].strides != parts[-1].strides or (length > 1 and parts[0].strides[-1] != parts[0].itemsize):
        parts = [part if part.is_dense else writer.copy(load(part), part.shape) for part in parts]
    pitch = rows + LINE_BYTES // ITEMSIZE[lane] * (rows * ITEMSIZE[lane] % _SAME_SETS == 0)
    results = [part.cut(2, 0, rows) for part in _allocate_parts(writer, lane, (batch, kept, pitch))]
    writer.add(FftPass(tuple(results), tuple(parts), writer.sources))
    return results


def _allocate_parts(writer: Writer, lane: Lane, shape: Shape) -> list[View]:
    """A buffer for each, so that they can be the caller's arrays. A step of the setup writes only one."""
    if not writer.is_folding:
        return [writer.allocate(lane, shape) for _ in range(2)]
    both = writer.allocate(lane, (2, *shape))
    return [both.cut(0, part, 1).reshape(*shape) for part in range(2)]


@lowers("FFT2D", "RFFT2D")
def _fourier(c: Context, node: Node) -> list[Expr]:
    """An image with an infinity or NaN gives NaN throughout, since every result reads every input.

    The direct sum turns an infinity into NaN wherever it meets a zero sine. Every error bound of that image is
    infinite, so NaN is always right.
    """
    output, order = node.outputs[0], -1 if node.attrs.get("inverse") else 1  # the inverse swaps the parts, twice
    along_rows = _transform(c.writer, [*map(c.view, node.inputs[::order])], output.shape[2], "f64")
    return [*map(load, _transform(c.writer, along_rows, output.shape[1], c.lane(output))[::order])]
