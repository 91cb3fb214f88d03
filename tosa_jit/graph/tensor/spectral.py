"""Steps of 3 x 3 convolutions by Winograd's method, which needs up to four times fewer multiplications."""

import functools
import itertools

import numpy as np

from tosa_jit.graph.tensor import grid, maps, products
from tosa_jit.graph.tensor.expr import Expr, apply, param
from tosa_jit.graph.tensor.program import Note, Program
from tosa_jit.graph.tensor.views import Buffer, View
from tosa_jit.graph.tensor.windows import Source, WindowStep, offsets
from tosa_jit.kernels import abi
from tosa_jit.kernels.bodies import WINOGRAD_FILTER, WINOGRAD_SCALE, Driver, Gemm, Winograd
from tosa_jit.kernels.isa import Isa

_SPECTRUM_BYTES = 192 << 10  # of a block's input, and again of its output, to stay in the second-level cache
_LEAST_CHANNELS = 8
_LEAST_NORMAL = 2.0**-126


def best_size(source: Source, channels: int, sizes: tuple[int, ...], rate: float, direct_rate: float) -> int:
    """Return the size of tile that takes the least time, or 0 if the direct sum is about as fast.

    The rates are multiplications a cycle.
    """
    deep, high, wide = source.slides
    inputs, images = source.view.shape[4], source.view.shape[0] * deep.outputs
    if deep.taps > 1 or min(inputs, channels) < _LEAST_CHANNELS:
        return 0
    if min(source.view.shape[2:4]) < 2:
        return 0
    if any((slide.taps, slide.stride, slide.dilation) != (3, 1, 1) for slide in (high, wide)):
        return 0
    fetch = inputs * channels * abi.ITEMSIZE[source.lane] / 8  # cycles to bring in one matrix of weights

    def cycles(size: int) -> float:
        if not size:
            return 0.85 * 9 * max(high.outputs * wide.outputs * inputs * channels / direct_rate, fetch / images)
        count = -(-high.outputs // size) * -(-wide.outputs // size)
        each = count * (inputs * channels / rate + (inputs + 2 * channels) * 3 / rate)
        return (size + 2) ** 2 * (max(each, fetch) + fetch / 4 + 60)

    return min((0, *sizes), key=cycles)


@functools.lru_cache(256)
def _choose(
    isa: Isa, operand: str, span: int, down: int, across: int, inputs: int, channels: int, threads: int
) -> tuple[Gemm, int, int, int, float]:
    """Return the tile, a block's Winograd tiles down and across and its channels, and the cycles for one image."""
    lanes, row_bytes = isa.vector_bytes // 4, inputs * abi.ITEMSIZE[operand]
    most = max(_SPECTRUM_BYTES // (span * span * row_bytes), 16)
    blocks = {(rows, across) for rows in range(1, min(down, most // across) + 1)}
    blocks |= {(1, -(-across // parts)) for parts in range(-(-across // most), -(-across // most) + 3)}
    options = []
    for high, wide in blocks:
        count, number = high * wide, -(-down // high) * -(-across // wide)
        inward = count * row_bytes / isa.vector_bytes * 3
        for rows, vectors, word_cycles in products.tiles(isa, operand, count + 1):
            width, tile = vectors * lanes, Gemm(operand, rows, vectors, streams=count >= 2 * rows)
            panels = -(-channels // width)
            multiply = -(-count // rows) * panels * (row_bytes / 4 * word_cycles + rows * vectors + 12)
            least = -(-panels // max(_SPECTRUM_BYTES // (2 * span * span * count * width * 4), 1))
            for group, groups in products.groupings(panels, least, number, threads):
                repeats = min(groups, -(-threads // number))  # threads that each transform the same input
                cycles = span * span * number * (multiply + row_bytes * channels / 12 + groups * 40 + inward * repeats)
                score = products.spread(cycles, number * groups, number, threads, 16 * down * across * row_bytes)
                options.append((score, tile, high, wide, group * width, cycles))
    return min(options)[1:]


def _spectrum(weights: products.Weights, size: int) -> products.Weights:
    """The filter transform, with the frequency as the batch axis. Floats are transformed in f64 and unscaled."""
    expr, (_, channels, _, _, _, inputs) = weights
    matrix, lane = np.array(WINOGRAD_FILTER[size]), "f64" if expr.lane[0] == "f" else expr.lane
    total = param(0, lane)
    for y, x in itertools.product(range(3), repeat=2):
        factors = np.outer(matrix[:, y], matrix[:, x]).reshape(-1, 1, 1, 1, 1, 1)
        tap = expr.map_views(lambda view, y=y, x=x: view.expand(weights.shape).cut(3, y, 1).cut(4, x, 1))  # type: ignore[misc]
        total = apply(
            "fma", tap.to(lane), param(factors / WINOGRAD_SCALE[size] if lane == "f64" else factors, lane), total
        )
    return products.Weights(total.to(expr.lane), (len(matrix) ** 2, channels, 1, 1, 1, inputs))


def meets_bound(program: Program, weights: products.Weights, is_padded: bool) -> bool:
    """Whether F(2 x 2) in fp32 meets the dot-product bound on any data. docs/numerics.md has the argument."""
    channels, inputs = weights.shape[1], weights.shape[5]
    sizes = weights.expr.like(_LEAST_NORMAL).max(apply("abs", weights.expr)).to("f64")
    with program.once():
        taps = program.evaluate(maps.reduce(program, sizes, weights.shape, 5, "add")).reshape(channels, 3, 3)
    if not np.isfinite(taps).all():
        return False
    rows, columns = taps[:, :, 0] + taps[:, :, 1] + taps[:, :, 2], taps[:, 0] + taps[:, 1] + taps[:, 2]
    total = (rows[:, 0] + rows[:, 1] + rows[:, 2])[:, None, None]
    sides, corners = rows[:, ::2, None] + columns[:, None, ::2], taps[:, ::2, ::2]
    magnitude = (2 * total + 2 * sides + 4 * corners).max((1, 2))
    inside = (total - sides + corners if is_padded else total).min((1, 2))
    roundings = inputs + 10
    return bool((roundings * magnitude <= 18 * inputs * inside * (1 - roundings * 2.0**-24)).all())


def multiply(
    program: Program,
    size: int,
    source: Source,
    weights: products.Weights,
    initial: Expr,
    target: View,
    expr: Expr,
    sums: Buffer,
    gain: int = 0,
) -> None:
    """As `products.multiply`, for fixed weights.

    A float sum that is not finite is computed again directly. Integer products are shifted left by `gain`.
    """
    batch, depth, height, width, channels = target.shape
    isa, inputs, span, lane = program.isa, source.view.shape[4], size + 2, products.sum_lane(source.lane)
    operand, macs = abi.ITEMSIZE[source.lane], target.size * 9 * inputs
    threads = -(-program.sharers(macs * operand / isa.vector_bytes / 4) // (batch * depth))
    tile, down, across, columns, cycles = _choose(
        isa, source.lane, span, -(-height // size), -(-width // size), inputs, channels, threads
    )
    panel, words = tile.vectors * isa.vector_bytes // 4, -(-inputs * operand // 4)
    splits = [grid.split(batch, 1), grid.split(depth, 1), grid.split(height, down * size)]
    splits += grid.split(width, across * size), grid.split(channels, columns, min(panel, channels))
    step = WindowStep(program, target, expr, sums, splits, size)
    layout = step.plan_input(source, by_channel=False, stage=True)
    with program.once():
        panels = products.pack(program, _spectrum(weights, size), 1, panel, 4 // operand)
        plain = maps.copy(program, weights.expr, weights.shape) if lane == "f32" else None
    start = products.per_channel(program, initial, channels, channels)

    count, pitch = max(down * across, tile.rows), step.pitch(panel)
    input_bytes, output_bytes = (-(-count * row // 128) * 128 + 64 for row in (4 * words, pitch))  # spread over sets
    zeros = np.zeros(panels.shape[1] * panel, np.int32)
    gemm_args = [words, offsets((words,), (4,)), offsets((count,), (4 * words,)), program.address(panels)]
    gemm_args += panels.strides[0], panels.strides[0], zeros, 0, 0, pitch
    outward_args = [pitch * step.width, pitch, output_bytes, pitch, program.address(start)]
    args = abi.Spectral(
        size,
        inputs,
        Winograd(True, size, source.lane, _lanes(inputs, isa.vector_bytes // operand)),
        [layout.row, layout.pixel, input_bytes, 4 * words],
        step.reserve(span * span * input_bytes),
        input_bytes,
        tile,
        gemm_args,
        tile.rows,
        step.reserve(span * span * output_bytes),
        output_bytes,
        Winograd(False, size, lane, _lanes(grid.smallest(splits[4]), isa.vector_bytes // 4), gain),
        outward_args,
        Driver("tosa_jit.kernels.drivers", "repair") if plain else 0,
        abi.Repair(
            program.address(plain), program.address(start), inputs, layout.row, layout.pixel, pitch * step.width, pitch
        )
        if plain
        else 0,
    )
    note = Note("winograd", program.sources, macs, panels.buffer.size, source.lane)
    step.add(Driver("tosa_jit.kernels.drivers", "winograd"), args, pitch, cycles * batch * depth, note)


def _lanes(channels: int, per_register: int) -> int:
    return min(1 << channels.bit_length() - 1, 2 * per_register if channels % (2 * per_register) == 0 else per_register)
