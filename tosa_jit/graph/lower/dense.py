"""Sums over input channels: the choice of operand type, and between the direct sum and Winograd's."""

from collections.abc import Callable, Sequence

import numpy as np

from tosa_jit.dtypes import DType
from tosa_jit.graph.lower.accumulate import EXACT, Sum, deferred, trimmed
from tosa_jit.graph.lower.context import Context
from tosa_jit.graph.tensor import products, spectral
from tosa_jit.graph.tensor.expr import Expr, load
from tosa_jit.graph.tensor.views import View
from tosa_jit.graph.tensor.windows import Slide, Source
from tosa_jit.ir import Node
from tosa_jit.kernels.isa import AVX2

Slides = tuple[Slide, ...]
_GAIN = 2
_LEAST_PAIRED = 12  # output channels, and bytes in a row of the kernel
_FEW_PIXELS = 12  # up to which a tile mostly waits for its weights, so that they had best stay plain bytes


class Dense(Sum):
    """A sum over input channels, on the widest multiplication that is exact for the node's types."""

    def __init__(self, c: Context, node: Node, terms: int) -> None:
        super().__init__(c, node, terms)
        self.operand, self.local_bound = self.lane, node.attrs.get("local_bound", True)
        if not self.is_float:
            self.lane = "i32" if self.bound <= EXACT["i32"] else "i64"
            self.operand = "i8" if self.is_bytewise and self.lane == "i32" else "i16"
        pixels = self.output.size // self.output.shape[-1]
        self._reuses_bytes = self.x.dtype is DType.INT8 and self.lane == "i32" and pixels > _FEW_PIXELS
        # RESCALE is cheapest on sums that are shifted left, and the tiles that widen bytes can do that for nothing.
        if self.operand == "i16" and self._reuses_bytes and self.has_room(_GAIN):
            self.gain = _GAIN
        self.part: Callable[[Expr], Expr] = lambda weights: weights  # what to multiply by

    def emit(self, x: View, slides: Sequence[Slide], w: View, target: View, expr: Expr, sums: View) -> None:
        """`w` has the axes of `products.Weights`."""
        slides, w = trimmed(x, slides, w)
        if size := self._winograd_size(x, slides, w):
            self._emit_winograd(size, x, slides, w, target, expr, sums)
        elif not self._emit_paired(x, slides, w, target, expr, sums):
            self._emit_direct(x, slides, w, target, expr, sums)

    def _weights(self, w: View, lane: str) -> products.Weights:
        return products.Weights(self.part(self.weights(w, lane)), w.shape)

    def _emit_paired(self, x: View, slides: Slides, w: View, target: View, expr: Expr, sums: View) -> bool:
        """Use AVX2's multiplication of bytes, which beats that of i16, if the weights allow. Return whether they do."""
        zeros = self.input_zp.is_constant and self.weight_zp.is_constant
        known = w.known() if self.c.program.isa is AVX2 and self._reuses_bytes and zeros and w.shape[0] == 1 else None
        if known is None or min(w.shape[1], w.shape[4] * w.shape[5]) < _LEAST_PAIRED:
            return False
        source = Source(x, slides, "i8", lambda byte: byte ^ -128, self.input_zp.detail ^ -128)
        initial = self.initial(w, self.input_zp.detail + 128)
        weights = products.Bytes(known, self.weight_zp.detail, self.gain)
        return products.multiply(self.c.program, source, weights, initial, target, expr, sums.buffer)

    def _emit_direct(self, x: View, slides: Slides, w: View, target: View, expr: Expr, sums: View) -> None:
        weights = self._weights(w, self.operand)
        source, shift = Source(x, slides, self.operand, self.converter(self.operand)), 0
        if self.operand == "i8":
            flip = self.flip
            source = Source(x, slides, "i8", (lambda byte: byte ^ flip) if flip else None, self.input_zp.detail ^ flip)
            shift = self.input_zp.detail - flip
        initial = self.initial(w, shift)
        if self.gain:
            weights = weights._replace(expr=weights.expr << self.gain)
        products.multiply(self.c.program, source, weights, initial, target, expr, sums.buffer)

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
            size = spectral.best_size(source, w.shape[1], (2,), 24, 24) if allowed else 0
            return size and size * spectral.meets_bound(program, self._weights(w, "f32"), source.overhang > 0)
        rate, known = program.isa.vector_bytes, w.known()
        shares = (1, 2.4 if self.operand == "i8" else 1) if program.isa.byte_dot else (0.75, 0.9)
        rates = shares[0] * rate, shares[1] * rate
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
        lane = "f32" if self.is_float else "i16"
        source, weights = Source(x, slides, lane, self.converter(lane)), self._weights(w, lane)
        spectral.multiply(self.c.program, size, source, weights, self.initial(w), target, expr, sums.buffer, self.gain)

    def sums(self, x: View, slides: Sequence[Slide], w: View) -> Expr:
        shape = x.shape[0], *[slide.outputs for slide in slides], w.shape[1]
        return deferred(self.lane, shape, self.output, lambda *rest: self.emit(x, slides, w, *rest))
