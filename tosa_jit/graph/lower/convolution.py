"""The four convolutions."""

import itertools
import math
from collections.abc import Iterator

from tosa_jit.graph.lower.accumulate import EXACT, Sum, deferred, image, slides_of, trimmed
from tosa_jit.graph.lower.context import Context, lowers
from tosa_jit.graph.lower.dense import Dense
from tosa_jit.graph.passes.fusion import Role
from tosa_jit.graph.tensor import channelwise, maps
from tosa_jit.graph.tensor.expr import Expr, load
from tosa_jit.graph.tensor.views import View, allocate
from tosa_jit.graph.tensor.windows import Slide, Source
from tosa_jit.ir import Node


@lowers("CONV2D", "CONV3D", role=Role.TILE)
def _convolution(c: Context, node: Node) -> Expr:
    x, w = image(c, node.inputs[0]), c.view(node.inputs[1])
    slides = slides_of(node, w.shape[1:-1])
    w = w.reshape(1, w.shape[0], *[slide.taps for slide in slides], w.shape[-1])
    dense = Dense(c, node, math.prod(w.shape[2:]))
    return dense.finish(dense.sums(x, slides, w))


def _phases(outputs: int, taps: int, stride: int, pad: int) -> Iterator[tuple[int, int, Slide]]:
    """For each class of outputs modulo the stride that has taps: its first output, its last tap, and its slide."""
    for tap in range(min(taps, stride)):
        behind, first = divmod(tap + pad, stride)
        count = -(-(taps - tap) // stride)
        if first < outputs:
            yield (
                first,
                tap + (count - 1) * stride,
                Slide(-(-(outputs - first) // stride), count, pad=count - 1 + behind),
            )


@lowers("TRANSPOSE_CONV2D", role=Role.TILE)
def _transposed(c: Context, node: Node) -> Expr:
    """One dense convolution for each phase of the output."""
    x, w, output = image(c, node.inputs[0]), c.view(node.inputs[1]), node.outputs[0]
    taps, (down, across), shape = w.shape[1:3], node.attrs["stride"], (x.shape[0], 1, *output.shape[1:])
    w = w.reshape(1, w.shape[0], 1, *w.shape[1:])
    dense = Dense(c, node, -(-taps[0] // down) * -(-taps[1] // across) * w.shape[5])
    phases = list(map(_phases, shape[2:4], taps, (down, across), node.attrs["out_pad"][::2]))
    pairs = list(itertools.product(*phases))

    def emit(target: View, expr: Expr, sums: View) -> None:
        for (top, tap_y, high), (left, tap_x, wide) in pairs:

            def phase(view: View, top: int = top, left: int = left, y: Slide = high, x: Slide = wide) -> View:
                return view.cut(2, top, y.outputs, down).cut(3, left, x.outputs, across)

            part = w.cut(3, tap_y, high.taps, -down).cut(4, tap_x, wide.taps, -across)
            dense.emit(x, (Slide(1), high, wide), part, phase(target), expr.map_views(phase), sums)

    if down <= taps[0] and across <= taps[1]:
        return dense.finish(deferred(dense.lane, shape, output, emit))
    sums = allocate(dense.lane, shape)  # some outputs have no tap, and keep what the sums start from
    maps.write(c.program, sums, dense.initial(w))
    placeholder = allocate(dense.lane, shape)
    emit(sums, load(placeholder), placeholder)
    return dense.finish(load(sums.reshape(*output.shape)))


@lowers("DEPTHWISE_CONV2D", role=Role.TILE)
def _depthwise(c: Context, node: Node) -> Expr:
    """Integers take several taps in each dot product. In a window too sparse for that, small ones are multiplied as
    f32, which is exact."""
    program, x, w, output = c.program, image(c, node.inputs[0]), c.dense(node.inputs[1]), node.outputs[0]
    channels, multiplier = output.shape[3], w.shape[3]
    if multiplier > 1:
        x = maps.copy(program, load(x.reshape(*x.shape, 1)), (*x.shape, multiplier)).reshape(*x.shape[:4], channels)
    slides, w = trimmed(x, slides_of(node, w.shape[:2]), w.reshape(1, *w.shape[:2], channels))
    total = Sum(c, node, w.size // channels)
    source, shift, combine, lane = Source(x, slides, total.lane, total.converter(total.lane)), 0, "fma", total.lane
    if not total.is_float:
        lane = total.lane = next((lane for lane in ("f32", "i32") if 2 * total.raw_bound <= EXACT[lane]), "f64")
        source = Source(x, slides, "i16", total.converter("i16"))
        if total.input_zp.is_constant and lane != "f64":
            source, shift = Source(x, slides, x.lane, None, total.input_zp.detail), total.input_zp.detail
            gain = 8 * (x.lane == "i8" and not total.is_bytewise)  # bytes become the upper halves of i16
            if channelwise.fits_ring(slides) and channels >= 4 and (not gain or total.has_room(gain)):
                total.lane, total.gain, combine, lane = "i32", gain, "dot", "i8" if total.is_bytewise else "i16"
                shift -= total.flip * total.is_bytewise
    by_channel = w.permute((3, 0, 1, 2)).reshape(1, channels, *w.shape[:3], 1)
    initial = total.initial(by_channel, shift)
    sweep = channelwise.Sweep(combine, initial, total.weights(w.reshape(*w.shape[1:]), lane))

    def emit(target: View, expr: Expr, sums: View) -> None:
        channelwise.slide(program, source, sweep, target, expr, sums.buffer)

    return total.finish(deferred(total.lane, source.result_shape(channels), output, emit))
