"""What convolutions, matrix products and pooling share: exact sums of products around zero points."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from tosa_jit.dtypes import DType, Shape
from tosa_jit.graph.lower.context import Context
from tosa_jit.graph.lower.elementwise import checked
from tosa_jit.graph.tensor import maps
from tosa_jit.graph.tensor.expr import Deferred, Expr, load, param
from tosa_jit.graph.tensor.views import LIMITS, View, dense
from tosa_jit.graph.tensor.windows import Slide
from tosa_jit.ir import Node, Value

# The largest sum that each lane type can hold.
EXACT = {"f32": 1 << 24, "i32": LIMITS["i32"][1], "f64": 1 << 51, "i64": LIMITS["i64"][1]}
_WHOLE = 1.5 * 2.0**52  # added to a whole f64, it leaves the integer in the low bits


def image(c: Context, value: Value) -> View:
    """An input with the axes batch, depth, height, width and channel, its channels adjacent."""
    view = c.view(value)
    if view.shape[-1] > 1 and view.strides[-1] != view.itemsize:
        view = maps.copy(c.program, load(view), view.shape)
    return view.reshape(view.shape[0], *[1] * (5 - value.rank), *view.shape[1:])


def slides_of(node: Node, taps: Sequence[int]) -> list[Slide]:
    """The three slides of a convolution or pooling."""
    attrs, outputs = node.attrs, node.outputs[0].shape[1:-1]
    fields = outputs, taps, attrs["stride"], attrs.get("dilation", (1, 1)), attrs["pad"][::2]
    return [Slide(1)] * (3 - len(taps)) + [Slide(*axis) for axis in zip(*fields, strict=True)]


def trimmed(view: View, slides: Sequence[Slide], weights: View) -> tuple[tuple[Slide, ...], View]:
    """Drop the taps that meet only padding, from the slides and from the three axes before the weights' last."""
    kept = []
    for axis, slide in enumerate(slides):
        slide, first = slide.trimmed(view.shape[1 + axis])
        weights = weights.cut(len(weights.shape) - 4 + axis, first, slide.taps)
        kept.append(slide)
    return tuple(kept), weights


def deferred(lane: str, shape: Shape, output: Value, emit: Callable[[View, Expr, View], None]) -> Expr:
    """Sums of the five-axis `shape`, seen in the shape of `output`."""
    return load(dense(Deferred(shape, emit), lane, output.shape))


class Sum:
    """The arithmetic of bias + sum((x - input_zp) * (w - weight_zp)) over `terms` terms, for one node."""

    def __init__(self, c: Context, node: Node, terms: int) -> None:
        self.c, self.output = c, node.outputs[0]
        self.x, self.w, *bias, input_zp, weight_zp = node.inputs
        self.input_zp = c.zero_point(input_zp, "input_zero_point")
        self.weight_zp = c.zero_point(weight_zp, "weight_zero_point")
        self.is_float = self.x.dtype.is_float
        # The lane type of the sums. Integer operators choose their own.
        self.lane = "f64" if c.precise or self.x.dtype is DType.FP64 else "f32"
        self.gain = 0  # how many bits too far left the tile leaves integer sums
        self._bias = c.view(bias[0]) if bias else None
        self._biases: dict[int, Expr] = {}
        self.bound = self.raw_bound = 0
        # Whether the instruction set's dot product of bytes serves, and what it needs the input to be XORed with.
        self.is_bytewise = self.x.dtype is DType.INT8 and self.input_zp.is_constant and self.weight_zp.within(0, 0)
        self.is_bytewise &= bool(c.program.isa.byte_dot)
        self.flip = -128 if c.program.isa.byte_dot == "unsigned" else 0
        if not self.is_float:
            x, w = (Expr("load", c.lane(v), (), None, (c.expr(v).low, c.expr(v).high)) for v in (self.x, self.w))
            largest = terms * (w.to("i32") - self.weight_zp).magnitude
            self.bound = largest * (x.to("i32") - self.input_zp).magnitude
            self.raw_bound = largest * max(x.magnitude, self.input_zp.magnitude)

    def bias(self, rank: int) -> Expr:
        if self._bias is None:
            return param(0, self.c.lane(self.output) if not self.is_float else self.lane)
        if rank not in self._biases:
            values = load(self._bias.reshape(*[1] * (rank - 1), self._bias.size))
            self._biases[rank] = self.c.decode(values, self.output.dtype)
        return self._biases[rank]

    def centred(self, x: Expr, value: Value, zero: Expr, lane: str) -> Expr:
        """An element less its zero point, as `lane`."""
        if self.is_float:
            return self.c.decode(x, value.dtype).to(lane)
        return x.to(lane) if zero.within(0, 0) else (x.to("i16") - zero.to("i16")).to(lane)

    def weights(self, view: View, lane: str) -> Expr:
        return self.centred(load(view), self.w, self.weight_zp, lane)

    def converter(self, lane: str) -> Callable[[Expr], Expr] | None:
        if lane == self.c.lane(self.x) and self.input_zp.within(0, 0):
            return None
        return lambda x: self.centred(x, self.x, self.input_zp, lane)

    def _starts_with_bias(self) -> bool:
        """Whether the sums can start from the bias, with nothing left to check."""
        if self.lane == "i64":
            return False
        room = min(EXACT[self.lane], self.output.dtype.limits[1])
        return (
            self.is_float or max(self.bound, 2 * self.raw_bound * (self.lane == "f32")) + self.bias(5).magnitude <= room
        )

    def has_room(self, gain: int) -> bool:
        """Whether i32 sums, bias included, can be shifted left by `gain`."""
        return (self.bound + self.bias(5).magnitude) << gain <= EXACT["i32"]

    def initial(self, w: View, shift: int = 0) -> Expr:
        """What the sums start from. If the tile reads `x - input_zp + shift`, this takes `shift * sum(w)` away.

        `w` has the axes batch, output channel, depth, height, width and input channel.
        """
        start, program = self.bias(5) if self._starts_with_bias() else param(0, "i32"), self.c.program
        known, flat = start.known(), (w.shape[0], 1, 1, 1, w.shape[1], math.prod(w.shape[2:]))
        values = w.known() if shift and w.shape[0] == 1 and self.weight_zp.is_constant else None
        if known is not None and values is not None:
            totals = np.add.reduce(values.reshape(flat), 5, np.int32) - flat[5] * self.weight_zp.detail
            known = known - totals * shift
        elif shift:
            weights, known = self.weights(w, "i16"), None
            with program.once(weights.is_fixed):
                terms = weights.try_reshape(w.shape, flat) or load(maps.copy(program, weights, w.shape).reshape(*flat))
                sums = maps.reduce(program, terms.to("i32"), flat, 5, "add")
            start = start.to("i32") - load(sums.reshape(*flat[:5])) * param(shift, "i32")
        if known is not None:
            return param(known << self.gain if self.gain else known, self.lane)
        return start.to(self.lane) << self.gain if self.gain else start.to(self.lane)

    def finish(self, sums: Expr) -> Expr:
        """The output, from the sums."""
        c, output = self.c, self.output
        if self.is_float:
            return c.encode(sums, output)
        if sums.lane == "f64":
            sums = (sums + _WHOLE).bits("i64") - sums.like(_WHOLE).bits("i64")
        elif sums.lane == "f32":
            sums = sums.to("i32")
        bias, site, lane = self.bias(output.rank), c.site("sum_overflows", "the sum"), c.lane(output)
        if self._starts_with_bias():
            low, high = bias.low - self.bound, bias.high + self.bound
            if self.gain:
                raw = sums.assume(low << self.gain, high << self.gain)
                return Expr("unshift", "i32", (raw, raw.like(self.gain)), None, (low, high)).to(lane)
            return sums.assume(low, high).to(lane)
        if self.bound <= EXACT[self.lane]:
            sums = sums.assume(-self.bound, self.bound)
        sums = sums.require_between(*output.dtype.limits, site).to(lane)
        return checked("add", sums, bias, site).require_between(*output.dtype.limits, site)
