"""The exact ways to multiply the operands of a dense convolution or matrix product."""

import math
from dataclasses import replace
from typing import NamedTuple

from tosa_jit.graph.plan.expr import Expr, element, load
from tosa_jit.graph.plan.narrow import FEW_PIXELS
from tosa_jit.graph.plan.records import Contraction
from tosa_jit.graph.schedule import matmul, packing
from tosa_jit.graph.schedule.sums import Output
from tosa_jit.graph.schedule.window import Source
from tosa_jit.kernels.lanes import LIMITS, is_float
from tosa_jit.kernels.matmul import (
    NIBBLES,
    PAIRED,
    MatmulTile,
)
from tosa_jit.kernels.targets import Target
from tosa_jit.kernels.window import CHANNEL

_LEAST_PAIRED = 12  # output channels, and bytes in a row of the kernel
_WITHIN_E5M2 = "fp4e2m1", "fp6e3m2"  # that format holds all their values, and is the quickest to widen
SIGN = -128  # XOR with it adds 128 to a signed byte, and leaves an unsigned one


class Method(NamedTuple):
    """How to multiply. The tile reads `source`, which is the input's numbers plus `shift`.

    Its sums come out shifted left by `gain`. The `model` has no rows or vectors yet.
    """

    model: MatmulTile
    source: Source
    weights: Expr
    shift: int = 0
    gain: int = 0


def _is_of_bytes(record: Contraction) -> bool:
    """Whether int8 is multiplied by int8, around zero points that are known by now, and the sums fit i32."""
    return record.sums.lane == "i32" and all(
        factor.view.lane == "i8" and factor.zero_point.is_constant for factor in (record.input, record.weights)
    )


def takes_bytes(record: Contraction, target: Target) -> bool:
    return bool(target.byte_dot) and _is_of_bytes(record)


def methods(record: Contraction, output: Output, target: Target) -> list[Method]:
    """The fastest first. The last always serves."""
    weights, lane = record.weights, record.sums.lane
    if is_float(lane):
        return [_on_floats(record)]
    pixels, shape = record.sums.size // record.sums.shape[CHANNEL], weights.view.shape
    if pixels <= FEW_PIXELS and _is_of_bytes(record) and packing.fit_nibbles(weights):
        return [_on_nibbles(record, target)]
    if takes_bytes(record, target):
        return [_on_bytes(record, _byte_tile(record, target), _flip(target))]
    gain = output.wanted_gain() if lane == "i32" else 0
    is_large = pixels > FEW_PIXELS and min(shape[1], shape[4] * shape[5]) >= _LEAST_PAIRED
    if target.pairs_bytes and _is_of_bytes(record) and is_large and shape[0] == 1 and weights.view.known() is not None:
        in_pairs = _on_bytes(record, MatmulTile(PAIRED, 0, 0, gain=gain), SIGN)._replace(gain=gain)
        return [in_pairs, _on_words(record, gain)]
    return [_on_words(record, gain)]


def _on_floats(record: Contraction) -> Method:
    x, weights, scaling, lane = record.input, record.weights, record.scaling, record.sums.lane
    model, source = MatmulTile(lane, 0, 0), Source(x.view, record.slides, x.centred(lane))
    if scaling:
        stored = weights.template.detail if weights.template.op == "decode" else weights.view.lane
        codes = load(weights.view)
        if stored in _WITHIN_E5M2:
            stored, codes = "fp8e5m2", Expr("encode", "i8", (weights.numbers("f32"),), "fp8e5m2")
        model = replace(model, stored=stored, has_offsets=bool(scaling.offset), has_scales=bool(scaling.scale))
        return Method(model, source, codes)
    stored, values = packing.narrowest_floats(weights) if lane == "f32" else ("", weights.numbers(lane))
    return Method(replace(model, stored=stored), source, values)


def _flip(target: Target) -> int:
    return SIGN if target.byte_dot == "unsigned" else 0


def _byte_tile(record: Contraction, target: Target) -> MatmulTile:
    model, (_, channels, *taps, inputs) = MatmulTile("i8", 0, 0), record.weights.view.shape
    if not record.weights.zero_point.within(0, 0):
        return replace(model, has_zero_point=True)
    in_run = taps[-1] if record.slides.wide.dilation == 1 else 1  # pixels whose input lies end to end
    long_words = matmul.best_long_words(model, channels, math.prod(taps) // in_run, in_run * inputs, target)
    return replace(model, long_words=long_words)


def _on_bytes(record: Contraction, model: MatmulTile, flip: int) -> Method:
    """The input's zero point, and its flipped sign, go into the initial sums."""
    x, zero = record.input, record.input.zero_point.detail
    source = Source(x.view, record.slides, element(x.view) ^ flip if flip else element(x.view), zero ^ flip)
    return Method(model, source, record.weights._replace(zero_point=x.zero_point.like(0)).numbers("i8"), zero - flip)


def _on_nibbles(record: Contraction, target: Target) -> Method:
    """For few pixels, whose time goes into reading the weights. Their offset is taken off again as a zero point."""
    plain = MatmulTile("i8", 0, 0)
    method = _on_bytes(record, plain, _flip(target)) if target.byte_dot else _on_words(record, gain=0)
    model = replace(method.model, stored=NIBBLES, has_zero_point=True)
    return method._replace(model=model, weights=method.weights + packing.NIBBLE_OFFSET)


def _on_words(record: Contraction, gain: int) -> Method:
    model, weights = MatmulTile("i16", 0, 0, is_wide=record.sums.lane == "i64"), record.weights.numbers("i16")
    source = Source(record.input.view, record.slides, record.input.centred("i16"))
    if record.sums.size <= FEW_PIXELS * record.sums.shape[CHANNEL] and weights.within(*LIMITS["i8"]):
        return Method(replace(model, stored="i8"), source, weights.to("i8"))
    if not gain or weights.magnitude << gain > LIMITS["i16"][1]:
        return Method(model, source, weights)
    return Method(model, source, weights << gain, gain=gain)
