"""The candidates for a matrix product's tile and blocks, and their cost."""

import functools
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from tosa_jit.kernels.integers import ceil_div, even_share, round_up
from tosa_jit.kernels.lanes import ITEMSIZE
from tosa_jit.kernels.matmul import HALVES, NIBBLES, PAIRED, SQUARES, MatmulTile, sum_lane
from tosa_jit.kernels.targets import Target

_MOST_ROWS = 8  # each needs a general register for its address
_MOST_VECTORS = {"": 4, SQUARES: 3, HALVES: 5}
_FEW_ROWS, _VECTORS_FOR_FEW_ROWS = 2, 8  # such a tile takes several panels, to have enough sums in flight
_SUMS_BYTES = 16 << 10  # of a block, to stay in the first-level cache
_INPUT_BYTES = 192 << 10  # of a block, to stay in the second-level cache beside a panel
_CACHED_WEIGHTS_BYTES = 256 << 10
FAR_BYTES_A_CYCLE, NEAR_BYTES_A_CYCLE = 24, 400  # what fetching weights adds, if they are more than that and if not
_TILE_CYCLES, _BLOCK_CYCLES, _LOOP_CYCLES = 12, 400, 0.25
_HALVES_CYCLES = 1.25  # to finish one vector of them
_WHOLE_DEPTH_BYTES, _PART_BYTES = 4096, 1536  # the most of a pixel: in a product of one part, and in each of several
_PARTS_SUMS_BYTES = 96 << 10  # of a block in parts, which reads each part of its input for several panels


class Problem(NamedTuple):
    """One image. `model` is the tile but for its rows and its number of panels."""

    model: MatmulTile
    height: int
    width: int
    channels: int
    depth: int  # in words
    pixel_bytes: int  # of new input for each output pixel
    threads: int


class Blocking(NamedTuple):
    tile: MatmulTile
    height: int
    width: int
    channels: int


def panel_columns(tile: MatmulTile, target: Target) -> int:
    return tile.vectors * tile.lanes(target.vector_bytes)


def _adds_apart(tile: MatmulTile, target: Target) -> bool:
    """Whether each product needs an addition of its own, and a register for it."""
    return tile.operand == "i16" and not target.byte_dot


def _most_rows(tile: MatmulTile, target: Target) -> int:
    if tile.long_words == SQUARES:  # two rows share an input register, and each vector of sums has two of weights
        return min((target.registers - 4) // tile.vectors - 2, _MOST_ROWS) // 2 * 2
    spare = 4 if tile.operand == PAIRED else 1 + _adds_apart(tile, target)
    return min((target.registers - spare) // (tile.vectors + tile.has_zero_point) - 1, _MOST_ROWS)


def word_cycles(tile: MatmulTile, target: Target) -> float:
    """For one word of depth."""
    rates, vectors = target.rates, tile.panels * tile.vectors
    if tile.operand == PAIRED:  # a shuffle for each row, and three instructions for each product
        return tile.rows * max(vectors + 0.1, (3 * vectors + 1) / 3.3) + _LOOP_CYCLES
    products, loads = tile.rows * (vectors + tile.has_zero_point), tile.rows + vectors
    if tile.long_words == SQUARES:  # and one instruction joins each two rows
        vectors *= 2
        products, loads = ceil_div(tile.rows, 2) * (vectors + 1), tile.rows + vectors
    if _adds_apart(tile, target):
        issue = (2 * products + loads) / rates.instructions
    else:
        issue = max(products / rates.products, (loads + 1) / rates.loads, rates.latency)
    return max(issue + _LOOP_CYCLES, vectors * target.vector_bytes / rates.cache_bytes)


def row_cycles(tile: MatmulTile, channels: int, depth: int, target: Target) -> float:
    """For all the channels of as many pixels as the tile has rows."""
    strips, sums = ceil_div(channels, tile.panels * panel_columns(tile, target)), tile.rows * tile.panels * tile.vectors
    ending = sums * (_HALVES_CYCLES if tile.long_words == HALVES else 1)
    return strips * (depth * word_cycles(tile, target) + ending + _TILE_CYCLES)


def panel_widths(model: MatmulTile, target: Target) -> list[MatmulTile]:
    """The model with each number of vectors that leaves registers for several rows, and with all those rows."""
    step, most = 2 if model.stored == NIBBLES else 1, _MOST_VECTORS[model.long_words]
    options = [replace(model, vectors=vectors) for vectors in range(most, 0, -step)]
    return [replace(tile, rows=rows) for tile in options if (rows := _most_rows(tile, target)) > _FEW_ROWS]


@functools.lru_cache(1024)
def with_best_panel(model: MatmulTile, channels: int, depth: int, target: Target) -> MatmulTile:
    """Choose the tile's vectors. That fixes the layout of the weights, so it takes no account of the input's shape."""

    return min(panel_widths(model, target), key=lambda tile: row_cycles(tile, channels, depth, target) / tile.rows)


@functools.lru_cache(1024)
def best_long_words(model: MatmulTile, channels: int, runs: int, length: int, target: Target) -> str:
    """For a product of bytes over so many runs of input. This too is part of the layout of the weights."""

    def pixel_cycles(long_words: str) -> float:
        tile = replace(model, long_words=long_words)
        depth = runs * ceil_div(length, tile.word_bytes)
        tile = with_best_panel(tile, channels, depth, target)
        return row_cycles(tile, channels, depth, target) / tile.rows

    return SQUARES if target.has_squares else min(("", HALVES), key=pixel_cycles)


def part_words(problem: Problem) -> int:
    """Few pixels read each panel only once or twice, and so gain nothing from parts."""
    model, has_few_pixels = problem.model, problem.height * problem.width <= 2 * _MOST_ROWS
    if model.is_wide or model.operand == PAIRED or has_few_pixels:
        return problem.depth
    is_deep = problem.depth * model.word_bytes > _WHOLE_DEPTH_BYTES
    return even_share(problem.depth, _PART_BYTES // model.word_bytes) if is_deep else problem.depth


def tiles(model: MatmulTile, pixels: int, channels: int, target: Target) -> Iterator[MatmulTile]:
    """Those that can serve so many pixels."""
    most = _most_rows(model, target)
    for rows in sorted({min(max(most - fewer, 1), pixels) for fewer in range(3 if most > 5 else 2)}):
        panels = 1
        if rows <= _FEW_ROWS and model.operand != PAIRED and not model.is_wide:
            vectors = min(_VECTORS_FOR_FEW_ROWS, target.registers // (8 if model.long_words == SQUARES else 2 * rows))
            panels = min(max(vectors // model.vectors, 1), ceil_div(channels, panel_columns(model, target)))
        yield replace(model, rows=rows, panels=panels)


def groupings(strips: int, least: int, blocks: int, threads: int) -> list[int]:
    """Sizes of groups of strips, for at least `least` groups: as few as may be, and enough to give each thread one or
    eight chunks when there are so many blocks of pixels."""
    return sorted({ceil_div(strips, max(least, ceil_div(chunks, blocks))) for chunks in (1, threads, 8 * threads)})


def shared_cycles(cycles: float, chunks: int, shares: int, threads: int, moved: int, largest: float = 0) -> float:
    """Weigh a step's cycles by how well its chunks keep the threads busy. Unless equal, the `largest` has that share.

    If the image has too few `shares` to give each thread its own pixels, `moved` bytes travel between cores.
    """
    if threads == 1:
        return cycles
    largest = largest or 1 / chunks
    waiting = min(round_up(chunks, threads) * largest - 1, (threads - 1) * largest)
    waiting += min(cycles / 1e6, 1) * threads / 2 / chunks  # noise needs spare chunks
    return cycles * (1 + waiting) + (moved / 8 if shares % threads and shares < 4 * threads else 0)


def _block_shapes(problem: Problem, rows: int) -> list[tuple[int, int]]:
    """Blocks of whole rows, or of whole tiles of one row, with about the pixels that suit the caches or the threads."""
    read_at_once = min(problem.pixel_bytes, part_words(problem) * problem.model.word_bytes)
    height, width, most = problem.height, problem.width, max(_INPUT_BYTES // read_at_once, 8)
    parts = [problem.threads * each for each in (1, 2, 4)]
    shares = [ceil_div(height, n) * width if height >= n else ceil_div(height * width, n) for n in parts]
    shapes = set()
    for aim in {min(aim, most, 48 * rows) for aim in (8 * rows, 16 * rows, most, *shares)}:
        if aim >= width:
            shapes.add((max(even_share(height, aim // width), ceil_div(rows, width)), width))
        else:
            shapes.add((1, min(round_up(even_share(width, aim), rows), width)))
    return sorted(shape for shape in shapes if shape[0] * shape[1] >= rows)


def candidates(problem: Problem, target: Target) -> Iterator[Blocking]:
    sums_bytes = _SUMS_BYTES if part_words(problem) == problem.depth else _PARTS_SUMS_BYTES
    for tile in tiles(problem.model, problem.height * problem.width, problem.channels, target):
        columns = tile.panels * panel_columns(tile, target)
        strips, strip_bytes = ceil_div(problem.channels, columns), columns * ITEMSIZE[sum_lane(tile.operand)]
        for height, width in _block_shapes(problem, tile.rows):
            blocks = ceil_div(problem.height, height) * ceil_div(problem.width, width)
            least = ceil_div(strips, max(sums_bytes // (height * width * strip_bytes), 1))
            for group in groupings(strips, least, blocks, problem.threads):
                yield Blocking(tile, height, width, group * columns)


def _counts(problem: Problem, choice: Blocking) -> tuple[int, int]:
    """The blocks of pixels, and the chunks."""
    blocks = ceil_div(problem.height, choice.height) * ceil_div(problem.width, choice.width)
    return blocks, blocks * ceil_div(problem.channels, choice.channels)


def cycles(problem: Problem, choice: Blocking, target: Target) -> float:
    """On one thread."""
    (down, rows_over), (across, pixels_over) = (
        divmod(problem.height, choice.height),
        divmod(problem.width, choice.width),
    )
    rows, (blocks, chunks) = choice.tile.rows, _counts(problem, choice)
    tile_rows = down * across * ceil_div(choice.height * choice.width, rows)
    tile_rows += ceil_div(rows_over * problem.width, rows) + problem.height * ceil_div(pixels_over, rows)
    weight_bytes = problem.depth * problem.channels * choice.tile.word_bytes
    fetch = weight_bytes / (FAR_BYTES_A_CYCLE if weight_bytes > _CACHED_WEIGHTS_BYTES else NEAR_BYTES_A_CYCLE)
    multiply = tile_rows * row_cycles(choice.tile, problem.channels, problem.depth, target)
    return multiply + blocks * fetch + chunks * _BLOCK_CYCLES


def cost(problem: Problem, choice: Blocking, target: Target) -> float:
    blocks, chunks = _counts(problem, choice)
    output_bytes = problem.channels * ITEMSIZE.get(choice.tile.operand, 1)
    moved = problem.height * problem.width * (problem.pixel_bytes + output_bytes)
    largest: float = choice.height * choice.width * min(choice.channels, problem.channels)
    largest /= problem.height * problem.width * problem.channels
    return shared_cycles(cycles(problem, choice, target), chunks, blocks, problem.threads, moved, largest)


@functools.lru_cache(1024)
def choose(problem: Problem, target: Target) -> Blocking:
    return min(candidates(problem, target), key=lambda choice: cost(problem, choice, target))
