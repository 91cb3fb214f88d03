"""Steps of dense convolutions and matrix products: the choice of tile and blocks, and the packing of weights."""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.graph.tensor import grid, maps, paired
from tosa_jit.graph.tensor.expr import Expr
from tosa_jit.graph.tensor.program import Note, Program
from tosa_jit.graph.tensor.views import NUMPY, Buffer, View, allocate, constant, dense
from tosa_jit.graph.tensor.windows import Source, WindowStep, flatten_pixels, offsets
from tosa_jit.kernels import abi
from tosa_jit.kernels.bodies import PAIRED_WINDOW, Gemm
from tosa_jit.kernels.isa import Isa

# Rows and vectors of the tiles that fit 16 and 32 registers.
_TILES = {
    16: ((6, 2), (5, 2), (4, 2), (4, 3), (3, 3), (8, 1), (7, 1), (2, 4), (1, 8), (1, 2)),
    32: ((6, 4), (5, 4), (8, 3), (7, 3), (8, 2), (7, 2), (8, 1), (2, 8), (1, 8), (1, 2)),
}
_SUMS_BYTES = 16 << 10  # of a block, to stay in the first-level cache
_INPUT_BYTES = 192 << 10  # of a block, to stay in the second-level cache beside a panel
_CACHED_WEIGHTS_BYTES = 256 << 10
_BLOCK_CYCLES = 400


class Weights(NamedTuple):
    """Values in the tile's operand type over the axes batch, output channel, depth, height, width and channel."""

    expr: Expr
    shape: tuple[int, ...]


class Bytes(NamedTuple):
    """Constant weights over the same axes, to multiply in pairs by unsigned input, and shift left by `gain`."""

    values: Array
    zero: int
    gain: int


def sum_lane(operand: str) -> str:
    return operand if operand[0] == "f" else "i32"


def tiles(isa: Isa, operand: str, pixels: int) -> Iterator[tuple[int, int, float]]:
    """Yield the rows and vectors of each tile that can serve, and its cycles for one word of depth."""
    separate_add = operand == "i16" and not isa.byte_dot
    for rows, vectors in _TILES[isa.registers]:
        if operand == "u8":
            if rows <= pixels and vectors <= 3 and (rows + 1) * vectors + 4 <= isa.registers:
                yield rows, vectors, rows * max(vectors + 0.1, (3 * vectors + 1) / 3.3) + 0.25
        elif rows == 1 or (rows <= pixels and (rows + 1) * vectors + 1 + separate_add <= isa.registers):
            products, loads = rows * vectors, rows + vectors
            issue = (2 * products + loads) / 4 if separate_add else max(products / 2, (loads + 1) / 2, 4.3)
            fetch = vectors * isa.vector_bytes / 32  # weights come from the second-level cache
            yield rows, vectors, max(issue + 0.25, fetch)


def spread(cycles: float, chunks: int, shares: int, threads: int, moved: int) -> float:
    """Weigh a step's cycles by how well so many equal chunks keep the threads busy.

    If the image has too few `shares` to give each thread its own pixels, `moved` bytes travel between cores.
    """
    if threads == 1:
        return cycles
    waiting = -chunks % threads / chunks + min(cycles / 1e6, 1) * threads / 2 / chunks  # noise needs spare chunks
    return cycles * (1 + waiting) + (moved / 8 if shares % threads and shares < 4 * threads else 0)


def groupings(panels: int, least: int, blocks: int, threads: int) -> set[tuple[int, int]]:
    """Ways to cut panels into at least `least` groups, as the size of one and their number: as few as may be, and
    enough to give each thread one or eight chunks when there are so many blocks of pixels."""
    sizes = {-(-panels // max(least, -(-chunks // blocks))) for chunks in (1, threads, 8 * threads)}
    return {(size, -(-panels // size)) for size in sizes}


def _shapes(height: int, width: int, rows: int, aims: set[int]) -> set[tuple[int, int]]:
    """Blocks of about so many pixels: whole rows, or whole tiles of one row."""
    shapes = set()
    for aim in aims:
        if aim >= width:
            shapes.add((max(-(-height // -(-height // (aim // width))), -(-rows // width)), width))
        else:
            shapes.add((1, min(-(-width // (-(-width // aim) * rows)) * rows, width)))
    return {shape for shape in shapes if shape[0] * shape[1] >= rows}


@functools.lru_cache(1024)
def _choose(
    isa: Isa, operand: str, height: int, width: int, channels: int, depth: int, pixel_bytes: int, threads: int
) -> tuple[Gemm, int, int, int, float]:
    """Return the tile, the rows, pixels and channels of a block, and the cycles that one image takes."""
    size, pixels = abi.ITEMSIZE[sum_lane(operand)], height * width
    lanes, weight_bytes = isa.vector_bytes // size, depth * channels * size
    refetch = weight_bytes / (24 if weight_bytes > _CACHED_WEIGHTS_BYTES else 400)
    most, moved = max(_INPUT_BYTES // pixel_bytes, 8), pixels * (pixel_bytes + channels * int(operand[1:]) // 8)
    shares = [-(-height // n) * width if height >= n else -(-pixels // n) for n in (threads, 2 * threads, 4 * threads)]
    candidates = sorted(
        (-(-channels // (vectors * lanes)) * (depth * cycles + rows * vectors + 12) / rows, rows, vectors)
        for rows, vectors, cycles in tiles(isa, operand, pixels)
    )
    options = []
    for pixel_cycles, rows, vectors in candidates[:4]:
        panels = -(-channels // (vectors * lanes))
        aims = {min(aim, most, 48 * rows) for aim in (8 * rows, 16 * rows, most, *shares)}
        for high, wide in _shapes(height, width, rows, aims):
            blocks = -(-height // high) * -(-width // wide)
            calls = (height // high) * (width // wide) * -(-high * wide // rows)
            calls += -(-(height % high) * width // rows) + height * -(-(width % wide) // rows)
            least = -(-panels // max(_SUMS_BYTES // (high * wide * vectors * lanes * size), 1))
            for group, groups in groupings(panels, least, blocks, threads):
                chunks = blocks * groups
                cycles = calls * rows * pixel_cycles + blocks * refetch + chunks * _BLOCK_CYCLES
                score = spread(cycles, chunks, blocks, threads, moved)
                options.append((score, Gemm(operand, rows, vectors), high, wide, group * vectors * lanes, cycles))
    return min(options)[1:]


def pack(program: Program, weights: Weights, runs: int, columns: int, group: int) -> View:
    """Lay weights out as `Gemm` reads them. Each of the `runs` is padded to whole words."""
    expr, shape = weights
    batch, channels, length = *shape[:2], math.prod(shape[2:]) // runs
    word = f"i{8 * group * abi.ITEMSIZE[expr.lane]}"
    words = -(-length // group)
    flat = expr.detail.expand(shape).try_reshape((batch, channels, runs * length)) if expr.op == "load" else None
    if flat and group == 1:
        rows = flat._replace(lane=word)
    elif flat and flat.is_dense and length % group == 0:
        rows = dense(flat.buffer, word, (batch, channels, runs * words))._replace(offset=flat.offset)
    else:
        padded = allocate(expr.lane, (batch, channels, runs, words * group))
        if length % group:
            maps.fill(program, padded)
        maps.write(program, padded.cut(3, 0, length).reshape(*shape), expr)
        rows = dense(padded.buffer, word, (batch, channels, runs * words))
    panels = allocate(word, (batch, -(-channels // columns), runs * words, columns))
    (full, rest), width = divmod(channels, columns), min(channels, columns)
    if not full:
        maps.fill(program, panels)
    for first, count, start in ((0, full, 0), (full, int(rest > 0), channels - width)):
        if count:
            part = rows.cut(1, start, count * width).reshape(batch, count, width, runs * words)
            target = panels.cut(1, first, count).cut(3, 0, width)
            maps.write(program, target, Expr("load", word, (), part.permute((0, 1, 3, 2))))
    return panels


def per_channel(program: Program, values: Expr, channels: int, padded: int) -> View:
    """For each batch entry that `values` tells apart, a dense vector of them followed by zeros."""
    if (known := values.known()) is not None:
        array = np.zeros((1, padded), NUMPY[values.lane])
        array[0, :channels] = known.reshape(-1)
        return constant(array, values.lane)
    vector = allocate(values.lane, (max([view.shape[0] for view in values.views()], default=1), 1, 1, 1, padded))
    with program.once(values.is_fixed):
        if padded > channels:
            maps.fill(program, vector)
        maps.write(program, vector.cut(4, 0, channels), values)
    return vector


def multiply(
    program: Program,
    source: Source,
    weights: Weights | Bytes,
    initial: Expr,
    target: View,
    expr: Expr,
    sums: Buffer,
) -> bool:
    """Add the steps that write `expr` to `target`, where `sums` stands for `initial` + source x weights.

    The result is false, and nothing is added, for `Bytes` that do not pair up well.
    """
    batched = isinstance(weights, Weights) and weights.shape[0] > 1
    channels, inputs = target.shape[4], source.view.shape[4]
    source, target, expr = flatten_pixels(source, target, expr, batched)
    deep, high, wide = source.slides
    kind = "u8" if isinstance(weights, Bytes) else source.lane
    operand, size = abi.ITEMSIZE[source.lane], abi.ITEMSIZE[sum_lane(source.lane)]
    group, images = size // operand, target.shape[0] * deep.outputs
    macs = target.size * source.taps * inputs
    threads = program.sharers(macs * operand / program.isa.vector_bytes / 2 + target.size / 4)
    pixel_bytes = inputs * operand * deep.taps * min(high.stride, high.taps) * min(wide.stride, wide.taps)
    tile, rows, pixels, columns, cycles = _choose(
        program.isa, kind, high.outputs, wide.outputs, channels, -(-source.taps * inputs // group),
        pixel_bytes, -(-threads // images) if images % threads else 1,
    )  # fmt: skip
    panel = tile.vectors * program.isa.vector_bytes // size
    splits = [
        grid.split(target.shape[0], 1),
        grid.split(deep.outputs, 1),
        grid.split(high.outputs, rows, -(-tile.rows // pixels)),
    ]
    splits += (
        grid.split(wide.outputs, pixels, min(tile.rows, pixels)),
        grid.split(channels, columns, min(panel, channels)),
    )

    step = WindowStep(program, target, expr, sums, splits)
    layout = step.plan_input(
        source, by_channel=False, stage=not source.is_usable or source.overhang > 0 or inputs % group > 0
    )
    joined = layout.taps[2] == inputs * operand
    run = -(-inputs * (wide.taps if joined else 1) // group)
    runs = deep.taps, high.taps, 1 if joined else wide.taps
    depth: abi.Word
    if isinstance(weights, Bytes):
        packed = paired.pack(weights.values.reshape(channels, math.prod(runs), -1), weights.zero, tile.vectors)
        if packed is None:
            return False
        panels, depth, tile = packed.words, packed.ends, tile._replace(gain=weights.gain)
        windows = -(-run * group // PAIRED_WINDOW)
        taps, pitches = offsets((*runs, windows), (*layout.taps, PAIRED_WINDOW))[packed.windows], (0, 0)
    else:
        taps = offsets((*runs, run), (*layout.taps, size))
        if source.lane == "i16" and high.outputs * wide.outputs <= 2 * tile.rows and weights.expr.within(-128, 127):
            tile, weights = tile._replace(narrow=True), weights._replace(expr=weights.expr.to("i8"))
        with program.once(weights.expr.is_fixed):
            panels = pack(program, weights, math.prod(runs), panel, group)
        depth, pitches = len(taps), (panels.strides[0], panels.strides[1])
    tile = tile._replace(
        wide=initial.lane == "i64",
        streams=splits[2].blocks * splits[3].blocks <= 4 and high.outputs * wide.outputs >= 3 * tile.rows,
    )
    start = per_channel(program, initial, channels, max(channels, panel))
    pixel_offsets = offsets((step.height, step.width), (layout.row, layout.pixel))
    words = [depth, taps, pixel_offsets, program.address(panels), *pitches]
    words += program.address(start), start.strides[0]
    note = Note("gemm", program.sources, macs, panels.buffer.size, kind)
    step.add_tile(tile, words, panel // tile.vectors, panel, cycles * images, note)
    return True
