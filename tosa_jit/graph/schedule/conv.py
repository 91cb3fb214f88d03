"""Emits the steps of dense convolutions and matrix products."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.graph.plan.expr import element
from tosa_jit.graph.plan.records import Contraction, TransposeConv
from tosa_jit.graph.plan.views import View, collapse
from tosa_jit.graph.plan.windows import Slide, Slides
from tosa_jit.graph.plan.writer import Writer
from tosa_jit.graph.schedule import grid, matmul, packing, paired, winograd
from tosa_jit.graph.schedule.methods import SIGN, Method, methods, takes_bytes
from tosa_jit.graph.schedule.step import Machine, Step, Work
from tosa_jit.graph.schedule.sums import Output, initial_sums, per_channel
from tosa_jit.graph.schedule.window import Source, WindowStep, offsets
from tosa_jit.kernels.blocks import Split
from tosa_jit.kernels.conv import CONV, ConvArgs
from tosa_jit.kernels.integers import ceil_div
from tosa_jit.kernels.lanes import ITEMSIZE
from tosa_jit.kernels.matmul import (
    NIBBLES,
    PAIRED,
    PAIRED_WINDOW,
    MatmulTile,
    MatmulTileArgs,
    Product,
    Scales,
    sum_lane,
)
from tosa_jit.kernels.runtime.tables import end_to_end
from tosa_jit.kernels.targets import Target
from tosa_jit.kernels.transpose_conv import TRANSPOSE_CONV, Phase, TransposeConvArgs
from tosa_jit.kernels.window import BATCH, CHANNEL, DEPTH, HEIGHT, WIDTH, TileOutput

_COLD_BYTES = 128 << 10  # of weights, from which it pays to fetch the next panel early
_FEW_BLOCKS = 4  # of pixels


class _Panels(NamedTuple):
    weights: View
    word_bytes: int
    taps: Array
    ends: Array | int = 0
    zero_points: Array | int = 0
    batch_bytes: int = 0
    scales: Scales | int = 0


def schedule_contraction(writer: Writer, record: Contraction, machine: Machine, output: Output | None = None) -> Step:
    output = output or Output.of(record)
    if size := record.winograd or winograd.integer_size(record, machine.target, takes_bytes(record, machine.target)):
        return winograd.emit(writer, record, output, size, machine)
    steps = (emit(writer, record, output, method, machine) for method in methods(record, output, machine.target))
    return next(filter(None, steps))


def schedule_transpose_conv(writer: Writer, record: TransposeConv, machine: Machine) -> Step:
    (down, across), output, steps = record.strides, Output.of(record), []
    for top, left, phase in record.phases:

        def part(view: View, top: int = top, left: int = left, slides: Slides = phase.slides) -> View:
            return view.cut(HEIGHT, top, slides.high.outputs, down).cut(WIDTH, left, slides.wide.outputs, across)

        steps.append(schedule_contraction(writer, phase, machine, output.map_views(part)))
    args = TransposeConvArgs(end_to_end([Phase(step.nest, step.args, step.chunks) for step in steps]), len(steps))
    cycles, traffic, macs = (sum(column) for column in zip(*[step.work[:3] for step in steps], strict=True))
    most = max(steps, key=lambda step: step.chunks)
    work, scratch = Work(cycles, traffic, macs, most.work.operand), max(step.scratch_bytes for step in steps)
    return Step(record, "transpose_conv", TRANSPOSE_CONV, args, most.tile, most.splits, work, scratch)


def emit(writer: Writer, record: Contraction, output: Output, method: Method, machine: Machine) -> Step | None:
    """None, with nothing written, for weights that turn out not to pair up."""
    target, batched = machine.target, record.weights.view.shape[0] > 1
    source, output = _flatten_pixels(method.source, output.with_gain(method.gain), batched)
    problem = _problem(source, output, method.model, machine)
    choice = matmul.choose(problem, target)
    tile, width = choice.tile, matmul.panel_columns(choice.tile, target)
    is_ragged = source.view.shape[CHANNEL] % _group(source, tile) > 0  # the last word of a pixel would run past it
    is_staged = source.overhang > 0 or is_ragged
    if target.has_spare_pipes and not is_staged and tile.operand == "i8" and source.template.op == "xor":
        source, tile = source._replace(template=element(source.view)), replace(tile, flips=True)
    is_staged |= not source.is_usable
    step = WindowStep(record, target, source, output, _splits(output, choice, width), is_staged=is_staged)
    if not (panels := _pack(writer, record, method, source, step, tile, target)):
        return None

    part_words = matmul.part_words(problem)
    if part_words >= problem.depth:
        part_words = len(panels.taps)
    parts = ceil_div(len(panels.taps), part_words)  # the problem's depth leaves out the padding of each run
    lanes = 0 if tile.is_wide or parts > 1 else width // tile.vectors
    epilogue, tile_output = step.plan_output(width, lanes, needs_plane=True)
    tile = replace(tile, epilogue=epilogue, resumes=parts > 1, prefetches=_prefetches(step, tile, panels))
    product = _product(step, tile, tile_output, panels, _initial(writer, record, method, width), target)
    other_sums = step.reserve(step.height * tile_output.row_bytes) if parts > 1 else 0
    args = ConvArgs(step.window(), product, parts, part_words, other_sums, tile_output.pixel_bytes)
    cycles = matmul.cycles(problem, choice, target) * math.prod(output.target.shape[:HEIGHT])
    work = Work(cycles, panels.weights.footprint, _macs(source, output), tile.operand)
    return step.step(record.kernel, CONV, args, tile, work)


def _prefetches(step: WindowStep, tile: MatmulTile, panels: _Panels) -> bool:
    """Whether most blocks find their panels far away, and have the time to fetch the next."""
    high, wide = step.splits[HEIGHT], step.splits[WIDTH]
    has_time = high.extent * wide.extent >= 3 * tile.rows
    return has_time and high.blocks * wide.blocks <= _FEW_BLOCKS and panels.weights.footprint >= _COLD_BYTES


def _initial(writer: Writer, record: Contraction, method: Method, panel_columns: int) -> View:
    initial, channels = record.bias, record.sums.shape[CHANNEL]
    if record.sums.lane == "i32":
        initial = initial_sums(writer, initial, record.weights, method.shift, method.gain)
    return per_channel(writer, initial, channels, max(channels, panel_columns))


def _product(
    step: WindowStep, tile: MatmulTile, output: TileOutput, panels: _Panels, initial: View, target: Target
) -> Product:
    pixels = offsets((step.height, step.width), (step.input.row, step.input.pixel))
    signs = np.full(target.vector_bytes, SIGN, np.int8) if tile.flips else 0
    return Product(
        tile=tile,
        tile_args=MatmulTileArgs(
            pixels, len(panels.taps) * panels.word_bytes, panels.zero_points, output, signs, panels.scales
        ),
        weights=panels.weights,
        weights_batch_bytes=panels.batch_bytes,
        next_bytes=0,
        word_bytes=panels.word_bytes,
        depth=len(panels.taps),
        taps=panels.taps,
        ends=panels.ends,
        initial=initial,
        initial_batch_bytes=initial.strides[BATCH],
        sum_bytes=ITEMSIZE[sum_lane(tile.operand)],
        panel_columns=matmul.panel_columns(tile, target),
        strip_panels=tile.panels,
    )


def _group(source: Source, tile: MatmulTile) -> int:
    """The values in a word."""
    return tile.word_bytes // ITEMSIZE[source.lane]


def _macs(source: Source, output: Output) -> int:
    return output.target.size * source.slides.taps * source.view.shape[CHANNEL]


def _flatten_pixels(source: Source, output: Output, keep_batch: bool) -> tuple[Source, Output]:
    """With one tap and no padding, walk the pixels along as few axes as every operand allows."""
    if source.slides.taps > 1 or source.overhang > 0:
        return source, output
    view, shape, first = source.view, output.target.shape, int(keep_batch)
    for axis, slide in enumerate(source.slides, DEPTH):
        view = view.cut(axis, -slide.pad, slide.outputs, slide.stride)
    views = [view, output.target, *output.expr.views()]
    sizes, _ = collapse(shape[first:CHANNEL], [other.strides[first:CHANNEL] for other in views])
    lead = (*shape[:first], *[1] * (CHANNEL - first - len(sizes)), *sizes)

    def flattened(other: View) -> View:
        return other.reshape(*lead, other.shape[CHANNEL])

    return source._replace(view=flattened(view), slides=Slides(*map(Slide, lead[1:]))), output.map_views(flattened)


def _problem(source: Source, output: Output, model: MatmulTile, machine: Machine) -> matmul.Problem:
    (deep, high, wide), shape = source.slides, output.target.shape
    inputs, size, images = source.view.shape[CHANNEL], ITEMSIZE[source.lane], shape[BATCH] * shape[DEPTH]
    depth, target = ceil_div(source.slides.taps * inputs, _group(source, model)), machine.target
    vectors = _macs(source, output) * size / target.vector_bytes
    threads = machine.sharers(vectors / target.rates.products + output.target.size / 4)
    return matmul.Problem(
        model=matmul.with_best_panel(model, shape[CHANNEL], depth, target),
        height=high.outputs,
        width=wide.outputs,
        channels=shape[CHANNEL],
        depth=depth,
        pixel_bytes=inputs * size * deep.taps * min(high.stride, high.taps) * min(wide.stride, wide.taps),
        threads=ceil_div(threads, images) if images % threads else 1,
    )


def _splits(output: Output, choice: matmul.Blocking, panel_columns: int) -> list[Split]:
    """Every block holds at least a tile."""
    (batch, depth, height, width, channels), rows = output.target.shape, choice.tile.rows
    return [
        grid.split(batch),
        grid.split(depth),
        grid.split(height, choice.height, ceil_div(rows, choice.width)),
        grid.split(width, choice.width, min(rows, choice.width)),
        grid.split(channels, choice.channels, min(panel_columns, channels)),
    ]


def _pack(
    writer: Writer,
    record: Contraction,
    method: Method,
    source: Source,
    step: WindowStep,
    tile: MatmulTile,
    target: Target,
) -> _Panels | None:
    """A *run* is input that lies end to end: a row of the window if its pixels adjoin, or else one pixel."""
    (deep, high, wide), inputs, weights = source.slides, source.view.shape[CHANNEL], record.weights
    pixels_adjoin = step.input.taps[2] == inputs * ITEMSIZE[source.lane]
    grid_of_runs = deep.taps, high.taps, 1 if pixels_adjoin else wide.taps
    runs, length, group = math.prod(grid_of_runs), inputs * (wide.taps if pixels_adjoin else 1), _group(source, tile)
    if tile.operand == PAIRED:
        values = weights.view.known()
        assert values is not None
        pairs = paired.pack(values.reshape(-1, runs, length), weights.zero_point.detail, tile.vectors, target)
        windows = offsets((*grid_of_runs, ceil_div(length, PAIRED_WINDOW)), (*step.input.taps, PAIRED_WINDOW))
        return pairs and _Panels(pairs.words, pairs.word_bytes, windows[pairs.windows], pairs.ends)

    def pack() -> View:
        columns = matmul.panel_columns(tile, target)
        panels = packing.pack(writer, method.weights, weights.view.shape, runs, columns, group)
        return packing.as_nibbles(writer, panels, tile.vectors) if tile.stored == NIBBLES else panels

    panels = writer.once((weights, runs, tile.operand, tile.stored, tile.long_words, tile.vectors, method.gain), pack)
    taps = offsets((*grid_of_runs, ceil_div(length, group)), (*step.input.taps, tile.word_bytes))
    zero_point = packing.NIBBLE_OFFSET if tile.stored == NIBBLES else weights.zero_point.detail
    zero_points = packing.zero_point_words(zero_point, runs, length, tile.operand) if tile.has_zero_point else 0
    scales = record.scaling and packing.pack_scales(writer, record.scaling, weights.view, panels.shape[-1])
    return _Panels(panels, panels.shape[-1] * panels.itemsize, taps, 0, zero_points, panels.strides[BATCH], scales or 0)
