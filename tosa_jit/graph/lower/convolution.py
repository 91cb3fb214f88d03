"""The four convolutions."""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

from tosa_jit.graph.lower.context import Context, lowers
from tosa_jit.graph.lower.sums import Sum, image, is_column, laid_flat, slides_of, trimmed
from tosa_jit.graph.passes.storage import Role
from tosa_jit.graph.plan.expr import Expr, load
from tosa_jit.graph.plan.records import Depthwise, Phase, TransposeConv
from tosa_jit.graph.plan.views import View
from tosa_jit.graph.plan.windows import Slide, Slides
from tosa_jit.ir import Node
from tosa_jit.kernels.integers import ceil_div

_LONG_PIXEL = 16  # channels, from which vectors along one pixel are full


@lowers("CONV2D", "CONV3D", role=Role.TILE)
def _convolution(c: Context, node: Node) -> Expr:
    x, w = image(c, c.view(node.inputs[0])), c.view(node.inputs[1])
    if node.op == "CONV2D" and w.shape[0] == w.shape[3] == 1:  # one channel fills no panel
        return _by_channel(c, node, x, c.dense(node.inputs[1]).reshape(*w.shape[1:]))
    return _dense(c, node, x, w)


def _dense(c: Context, node: Node, x: View, w: View) -> Expr:
    """`w` has the output channel first and the input channel last."""
    slides = slides_of(node, w.shape[1:-1])
    w = w.reshape(1, w.shape[0], *[slide.taps for slide in slides], w.shape[-1])
    total = Sum(c, node, math.prod(w.shape[2:]))
    if total.is_float and w.shape[1] == slides.taps == 1 and w.shape[-1] >= _LONG_PIXEL and not any(node.attrs["pad"]):
        return total.finish(_vector_product(total, x, slides, w.reshape(*w.shape[1:])))
    return total.finish(total.contract(x, slides, total.weights(w)))


def _vector_product(total: Sum, x: View, slides: Slides, w: View) -> Expr:
    """One output channel would use one lane of a tile, so multiply and reduce along each pixel instead."""
    for axis, slide in enumerate(slides, 1):
        x = x.cut(axis, 0, slide.outputs, slide.stride)
    terms = total.input(x).numbers(total.lane) * total.weights(w).numbers(total.lane)
    sums = total.c.writer.reshaped(total.c.writer.reduce(terms, x.shape, 4, "add"), total.output.shape)
    return load(sums) + total.start.map_views(lambda view: view.reshape(*[1] * total.output.rank))


class _AxisPhase(NamedTuple):
    """The outputs along one axis that lie whole strides from the first. They meet the same taps, backwards."""

    first_output: int
    last_tap: int
    slide: Slide


def _phases(outputs: int, taps: int, stride: int, pad: int) -> Iterator[_AxisPhase]:
    for tap in range(min(taps, stride)):
        (behind, first), count = divmod(tap + pad, stride), ceil_div(taps - tap, stride)
        if first < outputs:
            slide = Slide(ceil_div(outputs - first, stride), count, pad=count - 1 + behind)
            yield _AxisPhase(first, tap + (count - 1) * stride, slide)


@lowers("TRANSPOSE_CONV2D", role=Role.TILE)
def _transposed(c: Context, node: Node) -> Expr:
    """One dense convolution for each phase of the output."""
    x, w, output = image(c, c.view(node.inputs[0])), c.view(node.inputs[1]), node.outputs[0]
    taps, (down, across) = w.shape[1:3], node.attrs["stride"]
    w = w.reshape(1, w.shape[0], 1, *w.shape[1:])
    total = Sum(c, node, ceil_div(taps[0], down) * ceil_div(taps[1], across) * w.shape[5])
    sums, phases = total.allocate((x.shape[0], 1, *output.shape[1:])), []
    if down > taps[0] or across > taps[1]:  # some outputs meet no tap
        c.writer.write(sums, total.start)
    for high, wide in itertools.product(
        *map(_phases, output.shape[1:3], taps, (down, across), node.attrs["out_pad"][::2])
    ):
        weights = w.cut(3, high.last_tap, high.slide.taps, -down).cut(4, wide.last_tap, wide.slide.taps, -across)
        part = sums.cut(2, high.first_output, high.slide.outputs, down).cut(
            3, wide.first_output, wide.slide.outputs, across
        )
        contraction = total.contraction(part, x, Slides(Slide(1), high.slide, wide.slide), total.weights(weights))
        phases.append(Phase(high.first_output, wide.first_output, contraction))
    if phases:
        c.writer.add(TransposeConv(sums, (down, across), tuple(phases), None, c.writer.sources))
    return total.finish(total.read(sums))


@lowers("DEPTHWISE_CONV2D", role=Role.TILE)
def _depthwise(c: Context, node: Node) -> Expr:
    x, w = image(c, c.view(node.inputs[0])), c.dense(node.inputs[1])
    height, width, inputs, multiplier = w.shape
    if inputs == 1 < multiplier:  # every output channel reads the one input channel, as in a dense convolution
        return _dense(c, node, x, w.permute((3, 0, 1, 2)))
    channels = inputs * multiplier
    if multiplier > 1:
        x = c.writer.copy(load(x.reshape(*x.shape, 1)), (*x.shape, multiplier)).reshape(*x.shape[:4], channels)
    return _by_channel(c, node, x, w.reshape(height, width, channels))


def _by_channel(c: Context, node: Node, x: View, w: View) -> Expr:
    """`w` has the axes height, width and channel."""
    slides, w = trimmed(x, slides_of(node, w.shape[:2]), w.reshape(1, *w.shape))
    if is_column(x, slides):
        (x, slides), w = laid_flat(x, slides), w.permute((0, 2, 1, 3))
    total = Sum(c, node, slides.taps)
    sums, weights = total.allocate(slides.output_shape(x, w.shape[3])), total.weights(w.reshape(*w.shape[1:]))
    c.writer.add(Depthwise(sums, total.input(x), slides, weights, total.start, total.bound, None, c.writer.sources))
    return total.finish(total.read(sums))
