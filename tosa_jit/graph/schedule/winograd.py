"""Schedules 3 x 3 convolutions by Winograd's method."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from tosa_jit.dtypes import Shape
from tosa_jit.graph.plan.expr import Expr, apply, param
from tosa_jit.graph.plan.records import Contraction
from tosa_jit.graph.plan.views import View
from tosa_jit.graph.plan.windows import best_winograd_size
from tosa_jit.graph.plan.writer import Writer
from tosa_jit.graph.schedule import grid, matmul, packing
from tosa_jit.graph.schedule.step import Machine, Step, Work
from tosa_jit.graph.schedule.sums import Output, initial_sums, per_channel
from tosa_jit.graph.schedule.window import Source, WindowStep, offsets
from tosa_jit.kernels.blocks import Split
from tosa_jit.kernels.integers import ceil_div, floor_power_of_two, round_up
from tosa_jit.kernels.lanes import ITEMSIZE, LIMITS, LINE_BYTES, Lane, is_float
from tosa_jit.kernels.matmul import MatmulTile, MatmulTileArgs, Product
from tosa_jit.kernels.targets import Target
from tosa_jit.kernels.window import CHANNEL, TileOutput
from tosa_jit.kernels.winograd import FILTER, REPAIR, SCALE, WINOGRAD, TransformArgs, WinogradArgs, WinogradTransform

_WORD_BYTES = 4
_SPECTRUM_BYTES = 192 << 10  # of a block's input, and again of its output, to stay in the second-level cache
_CACHED_WEIGHTS_BYTES = 320 << 10
_FAR_BYTES_A_CYCLE, _NEAR_BYTES_A_CYCLE = 12, 100  # what fetching weights adds, if they are more than that and if not
_CALL_CYCLES, _TRANSFORM_CYCLES = 40, 3  # the last for each vector of a spectrum
_GROWTH_OF_4 = 144  # the most by which F(4 x 4) enlarges a weight
_MOST_SUM = {2: 1 << 29, 4: 1 << 25}  # the scaled sums of each size must fit i32, once their odd factor is gone


class Problem(NamedTuple):
    """One image."""

    operand: Lane
    frequencies: int
    down: int  # in patches, like the next
    across: int
    input_bytes: int  # of one pixel
    channels: int
    threads: int


def integer_size(record: Contraction, target: Target, takes_bytes: bool) -> int:
    """The size of the patch for an integer convolution, or 0. Its transforms must fit 16 bits and its sums 32."""
    x, weights, rates = record.input, record.weights, target.rates
    if (
        record.sums.lane != "i32"
        or x.view.lane != "i8"
        or record.slides.taps != 9
        or not weights.zero_point.is_constant
    ):
        return 0
    direct = rates.direct_bytes if takes_bytes else rates.direct_words
    speeds = rates.winograd * target.vector_bytes, direct * target.vector_bytes

    def best(*sizes: int) -> int:
        return best_winograd_size(x.view, record.slides, weights.view.shape[1], sizes, ITEMSIZE["i16"], speeds)

    if not (size := best(2, 4)) or (known := weights.view.known()) is None:
        return 0
    centred, values = known.astype(np.int16) - weights.zero_point.detail, x.centred("i16")
    magnitudes = np.abs(centred)
    total, signed = (terms.reshape(known.shape[1], -1).sum(1, np.int64) for terms in (magnitudes, centred))
    bound = int((total * (values.high - values.low) + abs(signed * (values.high + values.low))).max()) // 2
    if (
        values.low <= 0 <= values.high
        and bound < _MOST_SUM[4]
        and _GROWTH_OF_4 * int(magnitudes.max()) <= LIMITS["i16"][1]
    ):
        return size
    return best(2) if record.bound < _MOST_SUM[2] else 0


def candidates(problem: Problem, target: Target) -> Iterator[matmul.Blocking]:
    """Blocks count patches."""
    most, across = max(_SPECTRUM_BYTES // (problem.frequencies * problem.input_bytes), 16), problem.across
    shapes = {(rows, across) for rows in range(1, min(problem.down, most // across) + 1)}
    shapes |= {(1, ceil_div(across, ceil_div(across, most) + more)) for more in range(3)}
    models = matmul.panel_widths(MatmulTile(problem.operand, 0, 0), target)
    for high, wide in sorted(shapes):
        patches, blocks = high * wide, ceil_div(problem.down, high) * ceil_div(across, wide)
        for tile in (tile for model in models for tile in matmul.tiles(model, patches + 1, problem.channels, target)):
            columns = tile.panels * matmul.panel_columns(tile, target)
            strips, strip_bytes = (
                ceil_div(problem.channels, columns),
                problem.frequencies * patches * columns * _WORD_BYTES,
            )
            least = ceil_div(strips, max(_SPECTRUM_BYTES // (2 * strip_bytes), 1))
            for group in matmul.groupings(strips, least, blocks, problem.threads):
                yield matmul.Blocking(tile, high, wide, group * columns)


def _counts(problem: Problem, choice: matmul.Blocking) -> tuple[int, int]:
    """The blocks of patches, and the groups of channels."""
    blocks = ceil_div(problem.down, choice.height) * ceil_div(problem.across, choice.width)
    return blocks, ceil_div(problem.channels, choice.channels)


def cycles(problem: Problem, choice: matmul.Blocking, target: Target) -> float:
    patches, (blocks, groups) = choice.height * choice.width, _counts(problem, choice)
    each_row = matmul.row_cycles(choice.tile, problem.channels, ceil_div(problem.input_bytes, _WORD_BYTES), target)
    matrix_bytes = problem.input_bytes * problem.channels
    is_cached = problem.frequencies * matrix_bytes <= _CACHED_WEIGHTS_BYTES
    fetch = matrix_bytes / (_NEAR_BYTES_A_CYCLE if is_cached else _FAR_BYTES_A_CYCLE)
    repeats = min(groups, ceil_div(problem.threads, blocks))  # threads that each transform the same input
    inward = repeats * patches * problem.input_bytes / target.vector_bytes * _TRANSFORM_CYCLES
    multiply = ceil_div(patches, choice.tile.rows) * each_row
    return problem.frequencies * blocks * (multiply + fetch + groups * _CALL_CYCLES + inward)


def cost(problem: Problem, choice: matmul.Blocking, target: Target) -> float:
    (blocks, groups), moved = _counts(problem, choice), 16 * problem.down * problem.across * problem.input_bytes
    return matmul.shared_cycles(cycles(problem, choice, target), blocks * groups, blocks, problem.threads, moved)


@functools.lru_cache(256)
def choose(problem: Problem, target: Target) -> matmul.Blocking:
    return min(candidates(problem, target), key=lambda choice: cost(problem, choice, target))


def _problem(source: Source, output: Output, size: int, machine: Machine) -> Problem:
    (batch, depth, height, width, channels), target = output.target.shape, machine.target
    input_bytes = source.view.shape[CHANNEL] * ITEMSIZE[source.lane]
    threads = ceil_div(machine.sharers(output.target.size * 9 * input_bytes / target.vector_bytes / 4), batch * depth)
    return Problem(
        source.lane, (size + 2) ** 2, ceil_div(height, size), ceil_div(width, size), input_bytes, channels, threads
    )


def _splits(shape: Shape, choice: matmul.Blocking, size: int, panel_columns: int) -> list[Split]:
    batch, depth, height, width, channels = shape
    pixels = grid.split(height, choice.height * size), grid.split(width, choice.width * size)
    return [
        grid.split(batch),
        grid.split(depth),
        *pixels,
        grid.split(channels, choice.channels, min(panel_columns, channels)),
    ]


def _filter_transform(weights: Expr, shape: Shape, size: int) -> tuple[Expr, Shape]:
    """With the frequency as the batch axis. Floats are transformed in f64, and unscaled."""
    matrix, lane = np.array(FILTER[size]), "f64" if is_float(weights.lane) else weights.lane
    total = param(0, lane)
    for y, x in itertools.product(range(3), repeat=2):

        def one_tap(view: View, y: int = y, x: int = x) -> View:
            return view.expand(shape).cut(3, y, 1).cut(4, x, 1)

        factors = np.outer(matrix[:, y], matrix[:, x]).reshape(-1, 1, 1, 1, 1, 1)
        factor = param(factors / SCALE[size] if is_float(lane) else factors, lane)
        total = apply("fma", weights.map_views(one_tap).to(lane), factor, total)
    return total.to(weights.lane), (len(matrix) ** 2, shape[1], 1, 1, 1, shape[5])


def _lanes(channels: int, per_register: int) -> int:
    return min(floor_power_of_two(channels), per_register * (1 if channels % (2 * per_register) else 2))


def _frequency_bytes(patches: int, patch_bytes: int) -> int:
    """An odd number of lines, so that the frequencies spread over the sets of the cache."""
    return round_up(patches * patch_bytes, 2 * LINE_BYTES) + LINE_BYTES


def emit(writer: Writer, record: Contraction, output: Output, size: int, machine: Machine) -> Step:
    target, lane, shape = machine.target, record.sums.lane, record.weights.view.shape
    operand, gain = (lane, 0) if is_float(lane) else ("i16", output.wanted_gain())
    source, weights = (
        Source(record.input.view, record.slides, record.input.centred(operand)),
        record.weights.numbers(operand),
    )
    problem = _problem(source, output, size, machine)
    choice = choose(problem, target)
    patches, width = max(choice.height * choice.width, choice.tile.rows), matmul.panel_columns(choice.tile, target)
    tile = replace(choice.tile, prefetches=patches >= 2 * choice.tile.rows)
    splits = _splits(output.target.shape, choice, size, width)
    step = WindowStep(record, target, source, output.with_gain(gain), splits, is_staged=True, unit=size)
    _, sums = step.plan_output(width)

    group = _WORD_BYTES // ITEMSIZE[operand]
    panels = writer.once(
        (record.weights, size, width),
        lambda: packing.pack(writer, *_filter_transform(weights, shape, size), 1, width, group),
    )
    initial = record.bias if is_float(lane) else initial_sums(writer, record.bias, record.weights, 0, gain)
    depth, patch_bytes = panels.shape[2], panels.shape[2] * _WORD_BYTES
    inward = TransformArgs(step.input.row, step.input.pixel, _frequency_bytes(patches, patch_bytes), patch_bytes)
    outward = TransformArgs(
        sums.row_bytes, sums.pixel_bytes, _frequency_bytes(patches, sums.pixel_bytes), sums.pixel_bytes
    )
    product = Product(
        tile=tile,
        tile_args=MatmulTileArgs(
            offsets((patches,), (patch_bytes,)), panels.strides[1], 0, TileOutput(0, 0, sums.pixel_bytes)
        ),
        weights=panels,
        weights_batch_bytes=panels.strides[0],
        next_bytes=panels.strides[0],
        word_bytes=width * _WORD_BYTES,
        depth=depth,
        taps=offsets((depth,), (_WORD_BYTES,)),
        ends=0,
        initial=np.zeros(panels.shape[1] * width, np.int32),
        initial_batch_bytes=0,
        sum_bytes=_WORD_BYTES,
        panel_columns=width,
        strip_panels=tile.panels,
    )
    outward_lanes = _lanes(grid.smallest(splits[CHANNEL]), target.vector_bytes // _WORD_BYTES)
    args = WinogradArgs(
        window=step.window(),
        size=size,
        input_channels=shape[5],
        inward=WinogradTransform(True, size, operand, _lanes(shape[5], target.vector_bytes // ITEMSIZE[operand])),
        inward_args=inward,
        input_spectrum=step.reserve(problem.frequencies * inward.frequency_bytes),
        product=product,
        least_patches=tile.rows,
        output_spectrum=step.reserve(problem.frequencies * outward.frequency_bytes),
        outward=WinogradTransform(False, size, lane, outward_lanes, gain),
        outward_args=outward,
        initial=per_channel(writer, initial, problem.channels, problem.channels),
        repair=REPAIR if is_float(lane) else 0,
        weights=writer.copy(weights, shape) if is_float(lane) else 0,
    )
    images = output.target.shape[0] * output.target.shape[1]
    work = Work(cycles(problem, choice, target) * images, panels.footprint, output.target.size * 9 * shape[5], operand)
    return step.step("winograd", WINOGRAD, args, tile, work)
