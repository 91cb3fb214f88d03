"""Emits the steps of depthwise convolutions and pooling."""

from typing import NamedTuple

import numpy as np

from tosa_jit.dtypes import Shape
from tosa_jit.graph.plan.expr import Expr, element, load, param
from tosa_jit.graph.plan.records import Depthwise, Pool
from tosa_jit.graph.plan.views import View
from tosa_jit.graph.plan.windows import Slide, Slides
from tosa_jit.graph.plan.writer import Writer
from tosa_jit.graph.schedule import depthwise_tiles, grid
from tosa_jit.graph.schedule.step import Machine, Step, Work
from tosa_jit.graph.schedule.sums import Output, initial_sums, per_channel
from tosa_jit.graph.schedule.window import Source, WindowStep, offsets
from tosa_jit.kernels.depthwise import (
    DEPTHWISE,
    DepthwiseArgs,
    DepthwiseTile,
    DepthwiseTileArgs,
    PaddedInput,
    Reading,
    Ring,
    RowPacker,
    Run,
)
from tosa_jit.kernels.integers import ceil_div, ceil_power_of_two, round_up
from tosa_jit.kernels.lanes import ITEMSIZE, LIMITS, NUMPY, is_float
from tosa_jit.kernels.pool import neutral_value
from tosa_jit.kernels.targets import Target
from tosa_jit.kernels.window import CHANNEL

_LONGEST_RUN, _WIDEST_STEP, _MOST_RING_ROWS = 32, 4, 64
_LEAST_DOT_CHANNELS = 4
_EXACT_IN_F32 = 1 << 24
_WHOLE = 1.5 * 2.0**52  # added to a whole f64, it leaves the integer in the low bits


class Sweep(NamedTuple):
    """What to do with each window: `combine` its values into `initial`, with `weights` if it multiplies."""

    source: Source
    combine: str  # as in `DepthwiseTile`
    initial: Expr
    output: Output
    weights: Expr | None = None  # over the axes height, width and channel


def schedule_pool(writer: Writer, record: Pool, machine: Machine) -> Step:
    x, lane = record.input, record.sums.lane
    source = Source(x.view, record.slides, x.template, neutral_value(record.combine, lane))
    initial = source.fill
    if not x.zero_point.is_constant:
        source = source._replace(template=x.centred("i16"))
    elif zero := x.zero_point.detail:
        source, initial = source._replace(fill=zero), -zero * record.slides.taps
    return emit(writer, record, Sweep(source, record.combine, param(initial, lane), Output.of(record)), machine)


def schedule_depthwise(writer: Writer, record: Depthwise, machine: Machine) -> Step:
    x, lane = record.input, record.sums.lane
    if is_float(lane):
        source = Source(x.view, record.slides, x.centred(lane))
        sweep = Sweep(source, "fma", record.bias, Output.of(record), record.weights.numbers(lane))
    else:
        sweep = _by_dot_products(writer, record, machine.target) or _by_single_products(writer, record)
    return emit(writer, record, sweep, machine)


def _is_short(wide: Slide) -> bool:
    """Whether a window's rows are short and dense enough for the tile to be specialised on them."""
    return wide.taps <= _LONGEST_RUN and max(wide.stride, wide.dilation) <= _WIDEST_STEP


def _fits_ring(slides: Slides) -> bool:
    return _is_short(slides.wide) and slides.high.span(1) <= _MOST_RING_ROWS


def _uncentred(record: Depthwise) -> Source:
    """The integers as they are. Their constant zero point fills the padding, and goes into the initial sums."""
    return Source(record.input.view, record.slides, record.input.template, record.input.zero_point.detail)


def _initial(writer: Writer, record: Depthwise, bias: Expr, shift: int, gain: int = 0) -> Expr:
    height, width, channels = record.weights.view.shape
    by_channel = record.weights.view.permute((2, 0, 1)).reshape(1, channels, 1, height, width, 1)
    return initial_sums(writer, bias, record.weights._replace(view=by_channel), shift, gain)


def _by_dot_products(writer: Writer, record: Depthwise, target: Target) -> Sweep | None:
    """Several taps in each instruction: four bytes, or else two i16."""
    x, weights = record.input, record.weights
    takes_bytes = x.view.lane == "i8" and weights.zero_point.within(0, 0) and bool(target.byte_dot)
    gain = 8 if x.view.lane == "i8" and not takes_bytes else 0  # bytes become the upper halves of i16
    has_room = (record.bound + record.bias.magnitude) << gain <= LIMITS["i32"][1]
    if (
        not (has_room and x.zero_point.is_constant and _fits_ring(record.slides))
        or x.view.shape[4] < _LEAST_DOT_CHANNELS
    ):
        return None
    if not (source := _uncentred(record)).is_usable:
        return None
    shift = x.zero_point.detail + 128 * (takes_bytes and target.byte_dot == "unsigned")
    initial, output = _initial(writer, record, record.bias, shift, gain), Output.of(record).with_gain(gain)
    return Sweep(source, "dot", initial, output, weights.numbers("i8" if takes_bytes else "i16"))


def _by_single_products(writer: Writer, record: Depthwise) -> Sweep:
    """In floats where they are exact, since CPUs multiply those faster than i32 or i64."""
    x, bias, output = record.input, record.bias, Output.of(record)
    source, shift = Source(x.view, record.slides, x.centred("i16")), 0
    if record.sums.lane == "i64":
        output = output.from_lane("f64", lambda sums: (sums + _WHOLE).bits("i64") - sums.like(_WHOLE).bits("i64"))
        return Sweep(source, "fma", param(0, "f64"), output, record.weights.numbers("f64"))
    if x.zero_point.is_constant:
        source, shift = _uncentred(record), x.zero_point.detail
    largest = record.slides.taps * record.weights.centred("i32").magnitude
    reach = 2 * largest * max(x.template.magnitude, x.zero_point.magnitude)  # of any partial sum, without the bias
    if reach > _EXACT_IN_F32:
        return Sweep(source, "fma", _initial(writer, record, bias, shift), output, record.weights.numbers("i32"))
    first, last = (bias, param(0, "i32")) if reach + bias.magnitude <= _EXACT_IN_F32 else (param(0, "i32"), bias)
    output = output.from_lane("f32", lambda sums: sums.to("i32").assume(-_EXACT_IN_F32, _EXACT_IN_F32) + last)
    initial = _initial(writer, record, first, shift)
    initial = initial.to("f32") if (known := initial.known()) is None else param(known, "f32")
    return Sweep(source, "fma", initial, output, record.weights.numbers("f32"))


def emit(writer: Writer, record: Depthwise | Pool, sweep: Sweep, machine: Machine) -> Step:
    target, lane, shape = machine.target, sweep.initial.lane, sweep.output.target.shape
    code, source = _left_coded(sweep.source)
    (_, high, wide), channels = source.slides, shape[CHANNEL]
    reading = depthwise_tiles.choose(_problem(sweep, source, code), target)
    cycles = sweep.output.target.size * (source.slides.taps + 1) * ITEMSIZE[lane] / target.vector_bytes
    slots = ceil_power_of_two(high.span(1))
    splits = depthwise_tiles.blocks(shape, reading, ITEMSIZE[lane], slots, cycles, machine)
    is_staged = not reading.has_ring and (not source.is_usable or source.overhang > 0)
    step = WindowStep(record, target, source, sweep.output, splits, is_staged=is_staged, by_channel=True)
    ring = _ring(step, source, reading, slots) if reading.has_ring else None
    reading, tile_input = (reading, ring) if ring else _padded_input(step, source, reading)
    epilogue, tile_output = step.plan_output(reading.lanes, reading.lanes)
    tile = DepthwiseTile(reading, lane, sweep.combine, epilogue)
    tile_args = DepthwiseTileArgs(
        runs=source.slides.taps // reading.run.taps,
        weights=_pack(writer, sweep.weights, (high.taps, wide.taps, channels), reading.run) if sweep.weights else 0,
        factor_bytes=channels * ITEMSIZE[lane],
        initial=per_channel(writer, sweep.initial, channels, channels),
        input=tile_input,
        output=tile_output,
    )
    args = DepthwiseArgs(step.window(), ring or 0, tile, tile_args)
    if not sweep.weights:
        return step.step("pool", DEPTHWISE, args, tile, Work(cycles, 0))
    macs, operand = sweep.output.target.size * source.slides.taps, reading.packed if reading.run.group > 1 else lane
    return step.step("depthwise", DEPTHWISE, args, tile, Work(cycles, 0, macs, operand))


def _left_coded(source: Source) -> tuple[str, Source]:
    """Leave a narrow float to the tile, unless the padding needs more than a zero. Also return its name."""
    template = source.template
    if template.op != "decode" or template.args[0].op != "element" or (source.overhang > 0 and source.fill != 0):
        return "", source
    return template.detail, source._replace(template=element(source.view), fill=0)


def _problem(sweep: Sweep, source: Source, code: str) -> depthwise_tiles.Problem:
    wide = source.slides.wide
    group = 4 // ITEMSIZE[sweep.weights.lane] if sweep.weights and sweep.combine == "dot" else 1
    has_ring = group > 1 or (source.overhang > 0 and source.is_usable and _fits_ring(source.slides))
    run = Run(1, wide.taps, wide.stride, wide.dilation, group) if _is_short(wide) else Run(1, 1, 1, 1)
    model, channels = Reading(run, 1, source.lane, code, has_ring), source.view.shape[CHANNEL]
    return depthwise_tiles.Problem(model, sweep.initial.lane, wide.outputs, channels, source.slides.taps // run.taps)


def _ring(step: WindowStep, source: Source, reading: Reading, slots: int) -> Ring:
    (_, high, wide), (_, _, height, width, channels) = source.slides, source.view.shape
    columns = round_up(grid.largest(step.splits[CHANNEL]), reading.lanes)
    tile_bytes = depthwise_tiles.counts(reading.run).words * (
        8 if reading.is_indirect else columns * reading.word_bytes
    )
    slot_bytes = ceil_div(step.width, reading.run.pixels) * tile_bytes
    step.reserve(slots * slot_bytes)
    return Ring(
        mask=slots - 1,
        slot_bytes=slot_bytes,
        tile_bytes=tile_bytes,
        packer=RowPacker(reading, wide.overhang(width)),
        row_bytes=source.view.strides[2],
        pixel_bytes=source.view.strides[3],
        padding=np.full(channels, source.fill, NUMPY[source.lane]),
        height=height,
        stride=high.stride,
        dilation=high.dilation,
        top=high.pad,
        span=high.span(1),
        width=width,
        left=wide.pad,
    )


def _padded_input(step: WindowStep, source: Source, reading: Reading) -> tuple[Reading, PaddedInput]:
    """Where pixels do not lie as a run expects, each tap is a run of its own."""
    (_, high, wide), layout = source.slides, step.input
    pixel_bytes = layout.taps[2] // wide.dilation
    is_regular = (layout.pixel, layout.taps[2]) == (pixel_bytes * wide.stride, pixel_bytes * wide.dilation)
    if reading.run.taps == 1 or not is_regular:
        reading, pixel_bytes = reading._replace(run=Run(reading.run.pixels, 1, 1, 1)), layout.pixel
    starts = offsets((high.taps, wide.taps // reading.run.taps), layout.taps[1:])
    return reading, PaddedInput(starts, layout.row, pixel_bytes)


def _pack(writer: Writer, weights: Expr, shape: Shape, run: Run) -> View:
    """Lay weights out as the tile reads them: for words of several taps, once for each phase, among zeros."""
    if run.group == 1:
        return writer.copy(weights, shape)
    height, _, channels = shape
    padded = writer.allocate(
        weights.lane, (height, run.phases + run.reach * run.group, channels), fixed=weights.is_fixed
    )
    writer.fill(padded)
    taps = padded.cut(1, run.phases - 1, run.taps)
    writer.write(taps, weights)
    (row, tap, channel), sizes = padded.strides, (height, run.phases, run.reach, channels, run.group)
    return writer.copy(load(taps.moved(sizes, (row, -tap, run.group * tap, channel, tap))), sizes)
