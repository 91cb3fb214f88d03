"""Steps of depthwise convolutions and pooling: the choice of tile and blocks."""

import functools

import numpy as np

from tosa_jit.graph.tensor import maps
from tosa_jit.graph.tensor.expr import Expr
from tosa_jit.graph.tensor.products import per_channel
from tosa_jit.graph.tensor.program import Note, Program
from tosa_jit.graph.tensor.views import NUMPY, Buffer, View
from tosa_jit.graph.tensor.windows import Source, WindowStep, offsets
from tosa_jit.kernels import abi
from tosa_jit.kernels.bodies import Depthwise

_SUMS_BYTES = 24 << 10
_LONGEST_RUN = 7


@functools.lru_cache(1024)
def _choose_tile(
    width: int, channels: int, per_register: int, registers: int, run: int, stride: int
) -> tuple[int, int]:
    """Return the pixels and lanes that cover a row at the least cost."""

    def cycles(pixels: int, lanes: int) -> float:
        vectors = max(lanes // per_register, 1)
        loads = min(pixels * run, (pixels - 1) * stride + run) + run
        each = max(pixels * run * vectors / 2 + loads * vectors / 4, 4 * run) + pixels * vectors / 3 + 2
        return -(-width // pixels) * -(-channels // lanes) * each

    options = [
        (pixels, lanes)
        for lanes in (1 << k for k in range(min(channels, 8 * per_register, 64).bit_length()))
        for pixels in (8, 7, 5, 4, 3, 2, 1)
        if pixels <= width and (pixels + run + 1) * max(lanes // per_register, 1) <= registers + (pixels == 1) * 8
    ]
    return min(options, key=lambda option: cycles(*option))


def slide(
    program: Program,
    source: Source,
    combine: str,
    weights: View | None,
    initial: Expr,
    target: View,
    expr: Expr,
    sums: Buffer,
) -> None:
    """Add the steps that write `expr` to `target`, where `sums` stands for `initial` combined with each window.

    `weights` is dense, with one row for each tap.
    """
    _, high, wide = source.slides
    channels, size = target.shape[4], abi.ITEMSIZE[initial.lane]
    per_register = program.isa.vector_bytes // size
    cycles = target.size * (source.taps * 0.6 + 1) / per_register
    short = wide.taps <= _LONGEST_RUN and max(wide.stride, wide.dilation) <= 4
    run = wide.taps if short else 1
    tile_pixels, lanes = _choose_tile(wide.outputs, channels, per_register, program.isa.registers, run, wide.stride)

    # Blocks are runs of whole pixels where that is possible, so that memory is read in order.
    images = target.shape[0]
    elements = min(_SUMS_BYTES // size, target.size // program.chunks_wanted(cycles))
    columns = -(-channels // -(-channels * tile_pixels // elements) // lanes) * lanes if elements else lanes
    pixels = min(wide.outputs, max(elements // (columns * tile_pixels), 1) * tile_pixels)
    rows = max(elements // (columns * pixels), 1) if pixels == wide.outputs else 1
    splits = [maps.split(images, 1), maps.split(1, 1), maps.split(high.outputs, rows)]
    splits += maps.split(wide.outputs, pixels, tile_pixels), maps.split(channels, columns, lanes)

    width = source.view.shape[3]
    edge = max(wide.pad, wide.span(wide.outputs) - wide.pad - width, 1) if source.is_padded else 0
    stage = not source.is_usable or (edge > 0 and (not short or edge > _LONGEST_RUN))
    start = per_channel(program, initial, channels, channels)
    step = WindowStep(program, target, expr, sums, splits)
    layout = step.plan_input(source, by_channel=True, stage=stage)
    shape, pixel_bytes = (run, wide.stride, wide.dilation), layout.taps[2] // wide.dilation
    if not short or layout.pixel != pixel_bytes * wide.stride or layout.taps[2] != pixel_bytes * wide.dilation:
        shape, pixel_bytes = (1, 1, 1), layout.pixel
    starts = offsets((high.taps, wide.taps // shape[0]), layout.taps[1:])
    words = [len(starts), starts, layout.row, pixel_bytes, program.address(weights) if weights else 0, channels * size]
    words.append(program.address(start))
    tile = Depthwise(source.lane, initial.lane, combine, tile_pixels, lanes, *shape, 0 if stage else edge)
    if tile.edge:
        padding = np.full(lanes, source.fill, NUMPY[source.lane])
        words += padding, source.view.shape[2], high.stride, high.dilation, high.pad, width, wide.pad
    macs = target.size * source.taps if weights else 0
    step.add_tile(
        tile, words, lanes, lanes, cycles, Note("depthwise" if weights else "pool", program.sources, macs, 0, "f32")
    )
