"""The two ends of a tile's sums: what they start from, and how the output reads them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tosa_jit.graph.plan.expr import Expr, load, param
from tosa_jit.graph.plan.records import Factor, Windowed
from tosa_jit.graph.plan.views import Buffer, Storage, View, allocate, constant
from tosa_jit.graph.plan.writer import Writer
from tosa_jit.kernels.lanes import NUMPY, Lane

_MOST_GAIN = 2


class Output(NamedTuple):
    """What a tile stores. `expr` reads the buffer `sums`, which is never in memory as a whole."""

    target: View
    expr: Expr
    sums: Buffer

    @classmethod
    def of(cls, record: Windowed) -> "Output":
        if record.epilogue:
            return cls(record.epilogue.target, record.epilogue.expr, record.sums.buffer)
        sums = allocate(record.sums.lane, record.sums.shape, storage=Storage.SCRATCH)
        return cls(record.sums, load(sums), sums.buffer)

    def map_views(self, change: Callable[[View], View]) -> "Output":
        return Output(change(self.target), self.expr.map_views(change), self.sums)

    def _reads_sums(self, node: Expr) -> bool:
        return node.op == "load" and node.detail.buffer is self.sums

    def _shift_of_sums(self, node: Expr) -> int | None:
        is_shift = node.op == "shl" and self._reads_sums(node.args[0]) and node.args[1].is_constant
        return node.args[1].detail if is_shift else None

    def wanted_gain(self) -> int:
        """By how many bits it shifts the sums left before it does anything else with them, as RESCALE often does."""
        shifts = {self._shift_of_sums(node) for node in self.expr.nodes() if any(map(self._reads_sums, node.args))}
        shift = shifts.pop() if len(shifts) == 1 else None
        return shift if shift and shift <= _MOST_GAIN else 0

    def with_gain(self, gain: int) -> "Output":
        """For a tile that leaves its sums shifted left: by `wanted_gain`, or by any amount that loses no bit."""

        def rule(node: Expr) -> Expr | None:
            shift = 0 if self._reads_sums(node) else self._shift_of_sums(node)
            if shift is None:
                return None
            raw = Expr("load", node.lane, (), (node.args[0] if node.args else node).detail)
            return raw >> (gain - shift) if shift < gain else raw << (shift - gain)

        return self._replace(expr=self.expr.rewritten(rule)) if gain else self

    def from_lane(self, lane: Lane, convert: Callable[[Expr], Expr]) -> "Output":
        """For a tile whose sums are of another type."""
        sums = allocate(lane, self.target.shape, storage=Storage.SCRATCH)
        converted = convert(load(sums))
        return Output(
            self.target, self.expr.rewritten(lambda x: converted if self._reads_sums(x) else None), sums.buffer
        )


def initial_sums(writer: Writer, bias: Expr, weights: Factor, shift: int, gain: int = 0) -> Expr:
    """For a tile that reads integer input plus `shift`: the bias less `shift` times the sum of the weights, as i32.

    The weights have the axes of a `Contraction`'s. The result is shifted left by `gain`.
    """
    view = weights.view
    flat = (view.shape[0], 1, 1, 1, view.shape[1], math.prod(view.shape[2:]))
    known, values = bias.known(), view.known() if view.shape[0] == 1 and weights.zero_point.is_constant else None
    if known is not None and not shift:
        return param(known << gain, "i32")
    if known is not None and values is not None:
        totals = np.add.reduce(values.reshape(flat), 5, np.int32) - flat[5] * weights.zero_point.detail
        return param((known - totals * shift) << gain, "i32")
    if shift:
        numbers = weights.numbers("i16")
        terms = numbers.try_reshape(view.shape, flat) or load(writer.copy(numbers, view.shape).reshape(*flat))
        bias -= load(writer.reduce(terms.to("i32"), flat, 5, "add").reshape(*flat[:5])) * param(shift, "i32")
    return bias << gain if gain else bias


def per_channel(writer: Writer, values: Expr, channels: int, padded: int) -> View:
    """For each batch entry that `values` tells apart, a dense vector of them followed by zeros."""
    if (known := values.known()) is not None:
        array = np.zeros((1, padded), NUMPY[values.lane])
        array[0, :channels] = known.reshape(-1)
        return constant(array, values.lane)
    batch = max([view.shape[0] for view in values.views()], default=1)
    vector = writer.allocate(values.lane, (batch, 1, 1, 1, padded), fixed=values.is_fixed)
    if padded > channels:
        writer.fill(vector)
    writer.write(vector.cut(4, 0, channels), values)
    return vector
