"""Convolutions and MATMUL."""

import copy
import itertools
import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tosa_jit.dtypes import DType, Shape
from tosa_jit.graph.lower.accumulate import EXACT, Sum, deferred, image, slides_of, trimmed
from tosa_jit.graph.lower.context import Context, lowers
from tosa_jit.graph.passes.fusion import Role
from tosa_jit.graph.tensor import channelwise, maps, products, spectral
from tosa_jit.graph.tensor.expr import Expr, load, param
from tosa_jit.graph.tensor.views import View, allocate
from tosa_jit.graph.tensor.windows import Slide, Source
from tosa_jit.ir import Node, Value
from tosa_jit.kernels import abi

Slides = tuple[Slide, ...]


class _Dense(Sum):
    """A sum over input channels, on the widest multiplication that is exact for the node's types."""

    def __init__(self, c: Context, node: Node, terms: int) -> None:
        super().__init__(c, node, terms)
        self.operand, self.local_bound = self.lane, node.attrs.get("local_bound", True)
        if not self.is_float:
            self.lane = "i32" if self.bound <= EXACT["i32"] else "i64"
            self.operand = "i8" if self.is_bytewise and self.lane == "i32" else "i16"
        self.part: Callable[[Expr], Expr] = lambda weights: weights  # what to multiply by

    def emit(self, x: View, slides: Sequence[Slide], w: View, target: View, expr: Expr, sums: View) -> None:
        """`w` has the axes of `products.Weights`."""
        slides, w = trimmed(x, slides, w)
        if size := self._winograd_size(x, slides, w):
            self._emit_winograd(size, x, slides, w, target, expr, sums)
        else:
            self._emit_direct(x, slides, w, target, expr, sums)

    def _weights(self, w: View, lane: str) -> products.Weights:
        return products.Weights(self.part(self.weights(w, lane)), w.shape)

    def _emit_direct(
        self, x: View, slides: Slides, w: View, target: View, expr: Expr, sums: View, late: bool = False
    ) -> None:
        weights = self._weights(w, self.operand)
        source, shift = Source(x, slides, self.operand, self.converter(self.operand)), 0
        if self.operand == "i8":
            flip = self.flip
            source = Source(x, slides, "i8", (lambda byte: byte ^ flip) if flip else None, self.input_zp.detail ^ flip)
            shift = self.input_zp.detail - flip
        initial = self.initial(*weights, shift)
        products.multiply(self.c.program, source, weights, initial, target, expr, sums.buffer, late)

    def _winograd_size(self, x: View, slides: Slides, w: View) -> int:
        """Floats may use Winograd's method unless `local_bound` is set, and choose alike on every instruction set.
        Integers may where its transforms fit 16 bits and its scaled sums 32."""
        program = self.c.program
        if (
            w.shape[2:5] != (1, 3, 3)
            or self.lane not in ("f32", "i32")
            or not self._weights(w, self.operand).expr.is_fixed
        ):
            return 0
        if self.is_float:
            source = Source(x, slides, "f32")
            allowed = not self.local_bound and program.current is program.main and source.overhang <= 1
            return spectral.best_size(source, w.shape[1], (2, 4), 24, 24) if allowed else 0
        rate, known = program.isa.vector_bytes, w.known()
        rates = (rate, rate * (2.4 if self.operand == "i8" else 1)) if program.isa.byte_dot else (rate * 3 // 4,) * 2
        source = Source(x, slides, "i16")
        size = spectral.best_size(source, w.shape[1], (2, 4), *rates)
        if not size or known is None or self.x.dtype is not DType.INT8 or not self.weight_zp.is_constant:
            return 0
        centred = known.astype(np.int16) - self.weight_zp.detail
        magnitudes, values = np.abs(centred), self.centred(load(x), self.x, self.input_zp, "i16")
        total, signed = (terms.reshape(w.shape[1], -1).sum(1, np.int64) for terms in (magnitudes, centred))
        bound = int((total * (values.high - values.low) + abs(signed * (values.high + values.low))).max()) // 2
        if values.low <= 0 <= values.high and bound < 1 << 25 and 144 * int(magnitudes.max()) < 1 << 15:
            return size
        return spectral.best_size(source, w.shape[1], (2,), *rates) if self.bound < 1 << 29 else 0

    def _emit_winograd(self, size: int, x: View, slides: Slides, w: View, target: View, expr: Expr, sums: View) -> None:
        """The transforms spread a NaN over a tile and may overflow, so a float result that is not finite is
        computed again directly. So is one whose weights leave too small an error bound at the edges."""
        program, lane = self.c.program, "f32" if self.is_float else "i16"
        source, weights = Source(x, slides, lane, self.converter(lane)), self._weights(w, lane)
        if not self.is_float:
            spectral.multiply(program, size, source, weights, self.initial(*weights), target, expr, sums.buffer, None)
        elif expr.checked:  # a check must not see sums that are going to be replaced
            stored, raw = allocate(lane, target.shape), allocate(lane, target.shape)
            self._emit_winograd(size, x, slides, w, stored, load(raw), raw)
            maps.write(program, target, expr.map_views(lambda view: stored if view.buffer is sums.buffer else view))
        else:
            flag = allocate("i8", ())
            maps.write(program, flag, spectral.is_lopsided(program, weights) if source.overhang else param(0, "i8"))
            spectral.multiply(program, size, source, weights, self.initial(*weights), target, expr, sums.buffer, flag)
            skip = program.control(abi.JUMP_UNLESS, flag)
            self._emit_direct(x, slides, w, target, expr, sums, late=True)
            program.land(skip)

    def sums(self, x: View, slides: Sequence[Slide], w: View) -> Expr:
        shape = x.shape[0], *[slide.outputs for slide in slides], w.shape[1]
        return deferred(self.lane, shape, self.output, lambda *rest: self.emit(x, slides, w, *rest))


@lowers("CONV2D", "CONV3D", role=Role.TILE)
def _convolution(c: Context, node: Node) -> Expr:
    x, w = image(c, node.inputs[0]), c.view(node.inputs[1])
    slides = slides_of(node, w.shape[1:-1])
    w = w.reshape(1, w.shape[0], *[slide.taps for slide in slides], w.shape[-1])
    dense = _Dense(c, node, math.prod(w.shape[2:]))
    return dense.finish(dense.sums(x, slides, w))


def _vector_product(total: Sum, a: View, b: View, is_turned: bool) -> Expr:
    """A product that uses each element of a matrix once, and so is not worth packing: multiply and reduce in place.

    The operands have depth as their last axis. The graph, not the layout that fusion left, chooses the order of terms.
    """
    b = b.reshape(b.shape[0], 1, *b.shape[1:])
    order = (0, 1, 2, 3) if b.shape[2] == 1 or (total.w in total.c.transposed) != is_turned else (0, 1, 3, 2)
    terms = total.centred(load(a.permute(order)), total.x, total.input_zp, total.lane)
    terms *= total.weights(b.permute(order), total.lane)
    shape = tuple([max(a.shape[axis], b.shape[axis]) for axis in order])
    return load(maps.reduce(total.c.program, terms, shape, order.index(3), "add").reshape(*total.output.shape))


def _matrices(c: Context, value: Value, batches: Shape) -> View:
    """A matrix operand with its batch axes broadcast to `batches` and merged."""
    view = c.view(value).expand((*batches, *value.shape[-2:]))
    with c.program.once(view.buffer.setup):
        return maps.reshaped(c.program, view, (math.prod(batches), *value.shape[-2:]))


@lowers("MATMUL", "MATMUL_T", role=Role.TILE)
def _matmul(c: Context, node: Node) -> Expr:
    (left, right), batches = node.inputs[:2], node.outputs[0].shape[:-2]
    a = _matrices(c, left, batches)
    a = image(c, c.define(Expr("load", a.lane, (), a), left.dtype, a.shape))
    b = _matrices(c, right, batches if math.prod(right.shape[:-2]) > 1 else right.shape[:-2])
    b = b.permute((0, 2, 1)) if node.op == "MATMUL" else b
    w = b.reshape(*b.shape[:2], 1, 1, 1, b.shape[2])
    dense, slides = _Dense(c, node, b.shape[2]), (Slide(1), Slide(1), Slide(a.shape[3]))
    if dense.is_float and (b.shape[1] == 1 or (a.shape[3] == 1 and not b.buffer.setup)):
        rows = a.reshape(a.shape[0], a.shape[3], 1, b.shape[2])
        return dense.finish(_vector_product(dense, rows, b, is_turned=node.op == "MATMUL_T"))
    if dense.lane != "i64" or b.lane != "i16":
        return dense.finish(dense.sums(a, slides, w))
    upper = copy.copy(dense)  # i32 lanes cannot add up products of two int16, so B goes a byte at a time
    dense.part, upper.part = (lambda weights: weights & 255), (lambda weights: weights >> 8)
    high = maps.settled(c.program, upper.sums(a, slides, w))
    return dense.finish((high << 8) + dense.sums(a, slides, w))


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
    dense = _Dense(c, node, -(-taps[0] // down) * -(-taps[1] // across) * w.shape[5])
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
    maps.write(c.program, sums, dense.initial(load(w), w.shape))
    placeholder = allocate(dense.lane, shape)
    emit(sums, load(placeholder), placeholder)
    return dense.finish(load(sums.reshape(*output.shape)))


@lowers("DEPTHWISE_CONV2D", role=Role.TILE)
def _depthwise(c: Context, node: Node) -> Expr:
    """Without a dot product of bytes, small integers are multiplied as f32: that is exact, and one instruction."""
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
            if total.is_bytewise and channels >= 4 and w.buffer.setup:
                total.lane, combine, lane, shift = "i32", "dot", "i8", shift - total.flip
    by_channel = w.permute((3, 0, 1, 2)).reshape(1, channels, *w.shape[:3], 1)
    initial = total.initial(total.weights(by_channel, "i16" if shift else lane), by_channel.shape, shift)
    sweep = channelwise.Sweep(combine, initial, total.weights(w.reshape(*w.shape[1:]), lane))

    def emit(target: View, expr: Expr, sums: View) -> None:
        channelwise.slide(program, source, sweep, target, expr, sums.buffer)

    return total.finish(deferred(total.lane, source.result_shape(channels), output, emit))
