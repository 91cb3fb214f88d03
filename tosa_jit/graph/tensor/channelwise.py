"""Steps of depthwise convolutions and pooling: the choice of tile and blocks."""

import functools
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

_SUMS_BYTES = 24 << 10
_LONGEST_RUN = 7
_FEW_CHANNELS = 8
_MOST_TAPS = 256  # whose weights are repeated along a row
_LONGEST_PITCH = 1 << 16  # bytes between pixels, up to which a row of padding is small


class Sweep(NamedTuple):
    """What to do with each window: `combine` its values into `initial`, with `weights` if it multiplies."""

    combine: str  # as in `Depthwise`
    initial: Expr
    weights: Expr | None = None  # over the axes height, width and channel


@functools.lru_cache(1024)
def _choose_tile(
    width: int, channels: int, per_register: int, registers: int, run: int, stride: int
) -> tuple[int, int]:
    """Return the pixels and lanes that cover a row at the least cost."""

    def cycles(pixels: int, lanes: int) -> float:
        vectors, positions = max(lanes // per_register, 1), min(pixels * run, (pixels - 1) * stride + run)
        each = max(pixels * run * vectors / 2 + (positions + run) * vectors / 4, 4 * run) + pixels * vectors / 3
        return -(-width // pixels) * -(-channels // lanes) * (each + positions / 4 + 2)

    widths = [1 << k for k in range(min(channels, 8 * per_register, 64).bit_length())]
    options = [
        (pixels, lanes)
        for lanes in widths
        for pixels in range(8, 0, -1)
        if pixels <= width and lanes >= min(widths[-1], 4)
        if (pixels + run + 1) * max(lanes // per_register, 1) <= registers + (pixels == 1) * 8
    ]
    return min(options, key=lambda option: cycles(*option))


def _blocks(target: View, chunks: int, size: int, pixels: int, lanes: int) -> list[abi.Split]:
    """Cut the output into at least so many blocks: of whole pixels if possible, to read memory in order."""
    batch, _, height, width, channels = target.shape
    elements = min(_SUMS_BYTES // size, -(-target.size // chunks))
    columns = -(-channels // -(-channels * pixels // elements) // lanes) * lanes
    across = min(width, max(elements // (columns * pixels), 1) * pixels)
    rows = max(elements // (columns * across), 1) if across == width else 1
    if across == width and elements < _SUMS_BYTES // size:
        rows = -(-height // -(-chunks // batch))
    splits = [grid.split(batch, 1), grid.split(1, 1), grid.split(height, rows)]
    return [*splits, grid.split(width, across, pixels), grid.split(channels, columns, lanes)]


def _pack(program: Program, weights: Expr, shape: Shape, tile: Depthwise) -> View:
    """Lay weights out as the tile reads them."""
    with program.once(weights.is_fixed):
        plain = maps.copy(program, weights, shape).reshape(shape[0] * shape[1] // tile.run, tile.run, shape[2])
        if tile.combine != "dot":
            return plain
        words = allocate("i8", (-(-plain.shape[0] // tile.group), *plain.shape[1:], 4))
        maps.fill(program, words)
        for byte in range(tile.group):
            part = plain.cut(0, byte, -(-(plain.shape[0] - byte) // tile.group), tile.group)
            maps.write(program, words.cut(0, 0, part.shape[0]).cut(3, byte, 1), load(part.reshape(*part.shape, 1)))
        return words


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


def slide(program: Program, source: Source, sweep: Sweep, target: View, expr: Expr, sums: Buffer) -> None:
    """Add the steps that write `expr` to `target`, where `sums` stands for the results of the sweep."""
    (_, high, wide), (_, _, height, width, channels) = source.slides, source.view.shape
    is_compact = high.span(high.outputs) * wide.span(wide.outputs) <= 4 * height * width and source.taps <= _MOST_TAPS
    if channels < _FEW_CHANNELS <= wide.outputs // 2 and wide.stride == 1 and is_compact:
        _slide_whole_rows(program, source, sweep, target, expr, sums)
        return
    lane, size = sweep.initial.lane, abi.ITEMSIZE[sweep.initial.lane]
    per_register = program.isa.vector_bytes // size
    cycles = target.size * (source.taps + 1) / per_register
    short = wide.taps <= _LONGEST_RUN and max(wide.stride, wide.dilation) <= 4
    shape = (wide.taps, wide.stride, wide.dilation) if short else (1, 1, 1)
    registers = program.isa.registers - 8 * (sweep.combine == "dot")  # interleaving bytes takes some
    pixels, lanes = _choose_tile(wide.outputs, channels, per_register, registers, *shape[:2])
    step = WindowStep(program, target, expr, sums, _blocks(target, program.chunks_wanted(cycles), size, pixels, lanes))

    edge = max(wide.pad, wide.span(wide.outputs) - wide.pad - width, 1) if source.overhang > 0 else 0
    pitch = source.view.strides[3]
    stage = not source.is_usable or (edge > 0 and not (short and edge <= _LONGEST_RUN and 0 <= pitch <= _LONGEST_PITCH))
    layout = step.plan_input(source, by_channel=True, stage=stage)
    pixel_bytes = layout.taps[2] // wide.dilation
    if not short or layout.pixel != pixel_bytes * wide.stride or layout.taps[2] != pixel_bytes * wide.dilation:
        shape, pixel_bytes = (1, 1, 1), layout.pixel
    runs = source.taps // shape[0]
    group = -(-runs // -(-runs // 4)) if sweep.combine == "dot" else 1
    tile = Depthwise(source.lane, lane, sweep.combine, pixels, lanes, *shape, 0 if stage else edge, group)
    spare = -runs % group  # runs that only fill a group: the tile tests rows for padding, else they repeat the last
    starts = offsets((high.taps + spare * bool(tile.edge), wide.taps // tile.run), layout.taps[1:])
    starts = np.append(starts, starts[-1:].repeat(runs + spare - len(starts)))

    weights = sweep.weights and _pack(program, sweep.weights, (high.taps, wide.taps, channels), tile)
    start = per_channel(program, sweep.initial, channels, channels)
    words = [len(starts) // group, starts, layout.row, pixel_bytes, program.address(weights) if weights else 0]
    words += channels * size, program.address(start)
    if tile.edge:
        padding = np.full(
            wide.span(pixels) * pixel_bytes // source.view.itemsize + lanes, source.fill, NUMPY[source.lane]
        )
        words += padding, height, high.stride, high.dilation, high.pad, width, wide.pad
    note = Note("depthwise", program.sources, target.size * source.taps, 0, "i8" if sweep.combine == "dot" else lane)
    step.add_tile(tile, words, lanes, lanes, cycles, note if weights else Note("pool", program.sources))
