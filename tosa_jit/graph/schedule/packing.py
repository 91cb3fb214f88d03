"""Lays weights out in the panels that `MatmulTile` reads."""

import math

import numpy as np

from tosa_jit.dtypes import Array, Shape
from tosa_jit.graph.plan.expr import Expr, load
from tosa_jit.graph.plan.narrow import LARGE
from tosa_jit.graph.plan.records import Factor, Scaling
from tosa_jit.graph.plan.views import View, dense
from tosa_jit.graph.plan.writer import Writer
from tosa_jit.kernels.integers import ceil_div, round_up
from tosa_jit.kernels.lanes import ITEMSIZE, NUMPY, Lane, integer_lane
from tosa_jit.kernels.matmul import Scales

_SAMPLED = 64
NIBBLE_OFFSET = 8  # takes int4 to the range of `matmul.NIBBLES`


def narrowest_floats(weights: Factor) -> tuple[str, Expr]:
    """The name of a 16-bit format that holds large, fixed fp32 weights exactly, and their codes; or else no name."""
    view, template, numbers = weights.view, weights.template, weights.numbers("f32")
    if view.size < LARGE or not view.buffer.is_fixed:
        return "", numbers
    if template.op == "decode" and template.detail in ("bf16", "fp16"):
        return template.detail, load(view)
    if view.lane == "f32" and (values := view.known()) is not None:
        sample = values.flat[:: view.size // _SAMPLED | 1]
        for name, fits in (("bf16", _fits_bf16), ("fp16", _fits_fp16)):
            if fits(sample) and fits(values):
                return name, Expr("encode", "i16", (numbers,), name)
    return "", numbers


def _fits_bf16(values: Array) -> bool:
    return not np.bitwise_or.reduce(values.view(np.uint32), axis=None) & 0xFFFF


def _fits_fp16(values: Array) -> bool:
    with np.errstate(over="ignore", invalid="ignore"):
        return bool((values.astype(np.float16) == values).all())


def fit_nibbles(weights: Factor) -> bool:
    """Whether they are large, constant, and within the range of int4, whatever type they are declared as."""
    view, is_plain = weights.view, weights.template.op == "element" and weights.zero_point.within(0, 0)
    values = view.known() if view.size >= LARGE and is_plain else None
    return values is not None and all(
        part.min() >= -NIBBLE_OFFSET and part.max() < NIBBLE_OFFSET
        for part in (values.flat[:: view.size // _SAMPLED | 1], values)
    )


def as_nibbles(writer: Writer, panels: View, vectors: int) -> View:
    """Put the panels that `pack` made of bytes from 0 to 15 into half the memory."""
    *outer, columns = panels.shape
    pairs = panels.reshape(*outer, vectors // 2, 2, columns // vectors)
    lower, upper = (load(pairs.cut(len(outer) + 1, half, 1)) for half in range(2))
    return writer.copy(lower | upper << 4, lower.detail.shape).reshape(*outer, columns // 2)


def pack(writer: Writer, weights: Expr, shape: Shape, runs: int, columns: int, group: int) -> View:
    """Return word[batch, panel, depth, column], with `group` values in a word.

    The weights have the axes of a `Contraction`'s. Each channel's are so many `runs`, each padded to whole words.
    """
    rows = _as_words(writer, weights, shape, runs, group)
    batch, channels, depth = rows.shape
    (full, rest), width = divmod(channels, columns), min(channels, columns)
    panels = writer.allocate(rows.lane, (batch, ceil_div(channels, columns), depth, columns), fixed=weights.is_fixed)
    if not full:
        writer.fill(panels)
    for first, count, start in ((0, full, 0), (full, int(rest > 0), channels - width)):
        if count:
            part = rows.cut(1, start, count * width).reshape(batch, count, width, depth).permute((0, 1, 3, 2))
            target = panels.cut(1, first, count).cut(3, 0, width)
            writer.write(target, Expr("load", part.lane, (), part))
    return panels


def pack_scales(writer: Writer, scaling: Scaling, weights: View, columns: int) -> Scales:
    channels, depth = weights.shape[1], math.prod(weights.shape[2:])
    shape, word_bytes = (1, channels, 1, 1, 1, depth // scaling.length), columns * ITEMSIZE["f32"]
    offsets, scales = (pack(writer, x, shape, 1, columns, 1) if x else 0 for x in (scaling.offset, scaling.scale))
    places = np.arange(depth, dtype=np.int32) // scaling.length * word_bytes
    return Scales(offsets, scales, shape[-1] * word_bytes, places)


def _as_words(writer: Writer, weights: Expr, shape: Shape, runs: int, group: int) -> View:
    """The weights as word[batch, channel, depth]. They are copied only if they must be converted or padded."""
    batch, channels, length = *shape[:2], math.prod(shape[2:]) // runs
    word, words = integer_lane(group * ITEMSIZE[weights.lane]), ceil_div(length, group)
    view: View | None = weights.detail if weights.op == "load" else None
    flat = view and view.expand(shape).try_reshape((batch, channels, runs * length))
    if flat and group == 1:
        return flat._replace(lane=word)
    if flat and flat.strides[2] == flat.itemsize and length % group == 0:
        strides = (*flat.strides[:2], ITEMSIZE[word] * (runs * words > 1))
        return View(flat.buffer, word, (batch, channels, runs * words), strides, flat.offset)
    padded = writer.allocate(weights.lane, (batch, channels, runs, words * group), fixed=weights.is_fixed)
    if length % group:
        writer.fill(padded)
    writer.write(padded.cut(3, 0, length).reshape(*shape), weights)
    return dense(padded.buffer, word, (batch, channels, runs * words))


def zero_point_words(zero_point: int, runs: int, length: int, lane: Lane) -> Array:
    """A zero point in the place of each of the weights that `pack` lays out for one channel, as `lane`."""
    words = np.zeros((runs, round_up(length, ITEMSIZE["i32"] // ITEMSIZE[lane])), NUMPY[lane])
    words[:, :length] = zero_point
    return words
