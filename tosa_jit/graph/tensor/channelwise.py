"""Steps of depthwise convolutions and pooling: the choice of tile and blocks."""

import functools

from tosa_jit.graph.tensor import maps
from tosa_jit.graph.tensor.expr import Expr
from tosa_jit.graph.tensor.products import per_channel
from tosa_jit.graph.tensor.program import Note, Program
from tosa_jit.graph.tensor.views import Buffer, View
from tosa_jit.graph.tensor.windows import Source, WindowStep, offsets
from tosa_jit.kernels import abi
from tosa_jit.kernels.bodies import Depthwise

_SUMS_BYTES = 24 << 10
_CHANNEL_BYTES = 128  # of each input pixel in a block, at least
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
    unit = min(channels, max(_CHANNEL_BYTES // size, per_register))

    pixels = min(wide.outputs, max(_SUMS_BYTES // (unit * size), 16))
    rows = 1 if pixels < wide.outputs else min(high.outputs, max(_SUMS_BYTES // (unit * size * pixels), 1))
    columns = max(_SUMS_BYTES // (rows * pixels * size * unit), 1) * unit
    missing = -(-program.chunks_wanted(cycles) // (target.shape[0] * -(-high.outputs // rows)))
    columns = max(min(columns, channels // missing // unit * unit), unit)
    missing = -(-missing // -(-channels // columns))
    rows = -(-high.outputs // min(-(-high.outputs // rows) * missing, high.outputs))

    run = wide.taps if short and wide.span(pixels) <= wide.taps * pixels else 1
    tile_pixels, lanes = _choose_tile(pixels, unit, per_register, program.isa.registers, run, wide.stride)
    splits = [maps.split(target.shape[0], 1), maps.split(1, 1), maps.split(high.outputs, rows)]
    splits += maps.split(wide.outputs, pixels, tile_pixels), maps.split(channels, columns, lanes)
    step = WindowStep(program, target, expr, sums)
    layout = step.plan_input(source, splits, by_channel=True, copy=False)
    if run > 1 and layout.pixel * wide.dilation == layout.taps[2] * wide.stride:
        shape, pixel_bytes = (run, wide.stride, wide.dilation), layout.taps[2] // wide.dilation
    else:
        shape, pixel_bytes = (1, 1, 1), layout.pixel
    starts = offsets((high.taps, wide.taps // shape[0]), layout.taps[1:])
    start, pitch = per_channel(program, initial, channels, channels), maps.largest(splits[4]) * size
    words = [len(starts), starts, layout.row, pixel_bytes, program.address(weights) if weights else 0]
    words += channels * size, program.address(start), pitch
    tile = Depthwise(source.lane, initial.lane, combine, tile_pixels, lanes, *shape)
    note = Note(
        "depthwise" if weights else "pool", program.sources, target.size * source.taps * bool(weights), 0, "f32"
    )
    step.add(tile, words, rows * maps.largest(splits[3]), pitch, cycles, note)
