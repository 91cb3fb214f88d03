"""Steps of depthwise convolutions and pooling: the choice of tile and blocks."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tosa_jit.dtypes import Shape
from tosa_jit.graph.tensor import grid, maps
from tosa_jit.graph.tensor.expr import Expr, load
from tosa_jit.graph.tensor.products import per_channel
from tosa_jit.graph.tensor.program import Note, Program
from tosa_jit.graph.tensor.views import NUMPY, Buffer, View, allocate
from tosa_jit.graph.tensor.windows import Slide, Source, WindowStep, offsets
from tosa_jit.kernels import abi
from tosa_jit.kernels.bodies import Depthwise
from tosa_jit.kernels.isa import Isa

_SUMS_BYTES = 24 << 10
_LONGEST_RUN = 32
_FEW_CHANNELS = 8
_MOST_TAPS = 256  # whose weights are repeated along a row
_MOST_RING_ROWS = 64
_RING_BYTES = 20 << 10
_BLOCK_BYTES = 256 << 10


class Sweep(NamedTuple):
    """What to do with each window: `combine` its values into `initial`, with `weights` if it multiplies."""

    combine: str  # as in `Depthwise`
    initial: Expr
    weights: Expr | None = None  # over the axes height, width and channel


def _is_short(wide: Slide) -> bool:
    """Whether a window's rows are short and dense enough for the tile to be specialised on them."""
    return wide.taps <= _LONGEST_RUN and max(wide.stride, wide.dilation) <= 4


def fits_ring(slides: Sequence[Slide]) -> bool:
    """Whether a window can take its rows from a ring, as the sweep "dot" must."""
    return _is_short(slides[2]) and slides[1].span(1) <= _MOST_RING_ROWS


@functools.lru_cache(1024)
def _counts(tile: Depthwise) -> tuple[int, int, int]:
    """The words, the terms and the distinct factors of one run."""
    terms = tile.terms
    uses = [factor for word in terms.values() for _, factor in word]
    return len(terms), len(uses), len(set(uses))


@functools.lru_cache(1024)
def _choose_tile(model: Depthwise, width: int, channels: int, runs: int, isa: Isa) -> Depthwise:
    """Give a tile the pixels and lanes that cover a row at the least cost."""
    per_register = isa.vector_bytes // abi.ITEMSIZE[model.sum]
    widths = [1 << k for k in range(min(channels, 8 * per_register, 64).bit_length())]
    held, options = model.phases * model.held, []
    for pixels in range(1, min(width, 8) + 1):
        words, uses, factors = _counts(model._replace(pixels=pixels))
        for lanes in widths[min(len(widths) - 1, 2) :]:
            vectors = max(lanes // per_register, 1)
            if (pixels + min(factors, held) + 1) * vectors + (model.group == 2) <= isa.registers + (pixels == 1) * 8:
                run = max(vectors * (uses / 2 + (words + factors) / 4), 4 * model.run * (model.group < 2))
                packing = words * (vectors + 1) / 2 * bool(model.group)
                each = runs * (run + words / 4 * (not model.group) + 2) + packing + pixels * (vectors + 0.5)
                options.append((-(-width // pixels) * -(-channels // lanes) * each, pixels, lanes))
    _, pixels, lanes = min(options)
    return model._replace(pixels=pixels, lanes=lanes)


def _blocks(program: Program, target: View, cycles: float, tile: Depthwise, slots: int) -> list[abi.Split]:
    """Cut the output into blocks whose ring of so many `slots`, or else whose sums, stay in the first-level cache.

    They have whole pixels if possible, to read memory in order. Each thread gets a band of rows, as in other steps.
    """
    row = _SUMS_BYTES // abi.ITEMSIZE[tile.sum]
    most = _BLOCK_BYTES // abi.ITEMSIZE[tile.sum] if tile.group else row
    if tile.group and not tile.is_indirect:
        row = max(_RING_BYTES * tile.pixels // (slots * _counts(tile)[0] * tile.word_bytes), 1)
    batch, _, height, width, channels = target.shape
    threads, chunks = program.sharers(cycles), program.chunks_wanted(cycles)
    row = min(row, -(-target.size // chunks))
    columns = -(-channels // -(-channels * tile.pixels // row) // tile.lanes) * tile.lanes
    across = max(row // (columns * tile.pixels), 1) * tile.pixels
    across = -(-width // (-(-width // across) * tile.pixels)) * tile.pixels
    sides = grid.split(width, across, tile.pixels), grid.split(channels, columns, tile.lanes)
    bands = max(-(-height // max(most // (columns * across), 1)), chunks // (batch * sides[0].blocks * sides[1].blocks))
    bands += -bands % (threads // math.gcd(threads, batch))
    return [grid.split(batch, 1), grid.split(1, 1), grid.split(height, -(-height // bands)), *sides]


def _pack(program: Program, weights: Expr, shape: Shape, tile: Depthwise) -> View:
    """Lay weights out as the tile reads them."""
    with program.once(weights.is_fixed):
        if tile.combine != "dot":
            return maps.copy(program, weights, shape)
        padded = allocate(weights.lane, (shape[0], tile.phases + tile.reach * tile.group, shape[2]))
        maps.fill(program, padded)
        first = padded.cut(1, tile.phases - 1, tile.run)
        maps.write(program, first, weights)
        (row, tap, channel), sizes = padded.strides, (shape[0], tile.phases, tile.reach, shape[2], tile.group)
        return maps.copy(program, load(first.moved(sizes, (row, -tap, tile.group * tap, channel, tap))), sizes)


def _slide_whole_rows(program: Program, source: Source, sweep: Sweep, target: View, expr: Expr, sums: Buffer) -> None:
    """With too few channels to fill a vector, take each padded row as the channels of one pixel."""
    (_, high, wide), view, channels = source.slides, source.view, target.shape[4]
    inside = padded = allocate(
        source.lane, (*view.shape[:2], high.span(high.outputs), wide.span(wide.outputs), channels)
    )
    maps.fill(program, padded, source.fill)
    for axis, pad in ((2, high.pad), (3, wide.pad)):
        count = min(view.shape[axis] + pad, padded.shape[axis]) - max(pad, 0)
        view, inside = view.cut(axis, max(-pad, 0), count), inside.cut(axis, max(pad, 0), count)
    if min(inside.shape) > 0:
        maps.write(program, inside, source.convert(load(view)) if source.convert else load(view))

    def repeated(values: Expr, *taps: int) -> Expr:
        if values.is_constant:
            return values
        moved = values.map_views(lambda v: v.expand((1, 1, *taps, channels)).reshape(*taps, 1, channels))
        with program.once(values.is_fixed):
            return load(maps.copy(program, moved, (*taps, wide.outputs, channels)).reshape(*taps, row))

    row, size = wide.outputs * channels, padded.itemsize
    rows = padded.moved((*padded.shape[:3], wide.span(1), row), (*padded.strides[:3], channels * size, size))
    slides = Slide(1), high._replace(pad=0), Slide(1, wide.taps, 1, wide.dilation)
    results, raw = (allocate(sweep.initial.lane, (*target.shape[:3], 1, row)) for _ in range(2))
    weights = sweep.weights and repeated(sweep.weights, high.taps, wide.taps)
    sweep = Sweep(sweep.combine, repeated(sweep.initial, 1, 1), weights)
    slide(program, Source(rows, slides, source.lane), sweep, results, load(raw), raw.buffer)
    maps.write(program, target, expr.map_views(lambda v: results.reshape(*target.shape) if v.buffer is sums else v))


def _left_coded(source: Source) -> tuple[str, Source]:
    """Leave a narrow float to the tile, unless the padding needs more than a zero. Also return its name."""
    element = Expr("load", source.view.lane, ())
    decoded = source.convert(element) if source.convert else element
    if decoded.op != "decode" or decoded.args[0] is not element or (source.overhang > 0 and source.fill != 0):
        return "", source
    return decoded.detail, source._replace(lane=element.lane, convert=None, fill=0)


def _plan_ring(step: WindowStep, source: Source, tile: Depthwise, slots: int) -> tuple[Depthwise, list[abi.Word]]:
    """Return the tile, and the words that tell it where its input is."""
    (_, high, wide), (_, _, height, width, channels) = source.slides, source.view.shape
    step.plan_input(source, by_channel=True, stage=False)
    columns = -(-grid.largest(step.splits[4]) // tile.lanes) * tile.lanes
    tile_bytes = _counts(tile)[0] * (8 if tile.is_indirect else columns * tile.word_bytes)
    slot_bytes = -(-step.width // tile.pixels) * tile_bytes
    step.reserve(slots * slot_bytes)
    padding = np.full(channels, source.fill, NUMPY[source.lane])
    words = [*source.view.strides[2:4], padding, slots - 1, slot_bytes, tile_bytes]
    words += height, high.stride, high.dilation, high.pad, high.span(1), width, wide.pad
    return tile._replace(edge=wide.overhang(width)), words


def _plan_padded(step: WindowStep, source: Source, tile: Depthwise) -> tuple[Depthwise, list[abi.Word]]:
    """The same without a ring. Where pixels do not lie as a run expects, each tap is a run of its own."""
    _, high, wide = source.slides
    layout = step.plan_input(source, by_channel=True, stage=not source.is_usable or source.overhang > 0)
    pixel_bytes = layout.taps[2] // wide.dilation
    if tile.run == 1 or layout.pixel != pixel_bytes * wide.stride or layout.taps[2] != pixel_bytes * wide.dilation:
        tile, pixel_bytes = tile._replace(run=1, stride=1, dilation=1), layout.pixel
    return tile, [offsets((high.taps, wide.taps // tile.run), layout.taps[1:]), layout.row, pixel_bytes]


def slide(program: Program, source: Source, sweep: Sweep, target: View, expr: Expr, sums: Buffer) -> None:
    """Add the steps that write `expr` to `target`, where `sums` stands for the results of the sweep."""
    (_, high, wide), (_, _, height, width, channels) = source.slides, source.view.shape
    is_compact = high.span(high.outputs) * wide.span(wide.outputs) <= 4 * height * width and source.taps <= _MOST_TAPS
    if channels < _FEW_CHANNELS <= wide.outputs // 2 and wide.stride == 1 and is_compact:
        _slide_whole_rows(program, source, sweep, target, expr, sums)
        return
    lane, size = sweep.initial.lane, abi.ITEMSIZE[sweep.initial.lane]
    code, source = _left_coded(source)
    group = int(source.overhang > 0 and source.is_usable and fits_ring(source.slides))
    if sweep.weights and sweep.combine == "dot":
        group = 4 // abi.ITEMSIZE[sweep.weights.lane]
    run = (wide.taps, wide.stride, wide.dilation) if _is_short(wide) else (1, 1, 1)
    tile = Depthwise(source.lane, lane, sweep.combine, 1, 1, *run, group, code=code)
    tile = _choose_tile(tile, wide.outputs, channels, source.taps // tile.run, program.isa)

    cycles = target.size * (source.taps + 1) * size / program.isa.vector_bytes
    slots = 1 << (high.span(1) - 1).bit_length()
    step = WindowStep(program, target, expr, sums, _blocks(program, target, cycles, tile, slots))
    tile, input_words = _plan_ring(step, source, tile, slots) if group else _plan_padded(step, source, tile)
    weights = sweep.weights and _pack(program, sweep.weights, (high.taps, wide.taps, channels), tile)
    start = per_channel(program, sweep.initial, channels, channels)
    words = [source.taps // tile.run, program.address(weights) if weights else 0, channels * size]
    words += program.address(start), *input_words
    note = Note("depthwise", program.sources, target.size * source.taps, 0, tile.packed if group > 1 else lane)
    step.add_tile(tile, words, tile.lanes, tile.lanes, cycles, note if weights else Note("pool", program.sources))
