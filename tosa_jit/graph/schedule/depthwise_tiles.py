"""The candidates for the tile of a depthwise convolution or pooling, their cost, and the blocks that suit a tile."""

import functools
import math
from collections.abc import Iterator
from typing import NamedTuple

from tosa_jit.dtypes import Shape
from tosa_jit.graph.schedule import grid
from tosa_jit.graph.schedule.step import Machine
from tosa_jit.kernels.blocks import Split
from tosa_jit.kernels.depthwise import Reading, Run
from tosa_jit.kernels.integers import ceil_div, even_share, powers_of_two, round_up
from tosa_jit.kernels.lanes import ITEMSIZE, Lane
from tosa_jit.kernels.targets import Target

_MOST_PIXELS, _MOST_VECTORS, _MOST_LANES, _LEAST_LANES = 8, 8, 64, 4
_SPILLS_OF_ONE_PIXEL = 8  # registers that a tile of one pixel may lack
_SUMS_BYTES, _RING_BYTES = 24 << 10, 20 << 10  # of a block, to stay in the first-level cache
_BLOCK_BYTES = 256 << 10  # of the sums of a block with a ring


class Problem(NamedTuple):
    """One row of outputs. `model` is the tile's reading but for its pixels and lanes."""

    model: Reading
    sum: Lane
    width: int
    channels: int
    runs: int


class RunCounts(NamedTuple):
    words: int
    terms: int
    factors: int  # distinct ones


@functools.lru_cache(1024)
def counts(run: Run) -> RunCounts:
    words = run.words()
    factors = [term.factor for terms in words.values() for term in terms]
    return RunCounts(len(words), len(factors), len(set(factors)))


def _vectors(problem: Problem, lanes: int, target: Target) -> int:
    return max(lanes * ITEMSIZE[problem.sum] // target.vector_bytes, 1)


def candidates(problem: Problem, target: Target) -> Iterator[Reading]:
    """Those whose sums and factors fit the registers."""
    most = min(problem.channels, _MOST_VECTORS * target.vector_bytes // ITEMSIZE[problem.sum], _MOST_LANES)
    widths = [lanes for lanes in powers_of_two(most) if lanes >= _LEAST_LANES or 2 * lanes > most]
    for pixels in range(1, min(problem.width, _MOST_PIXELS) + 1):
        run = problem.model.run._replace(pixels=pixels)
        held = min(counts(run).factors, run.phases * run.held)
        spare = _SPILLS_OF_ONE_PIXEL * (pixels == 1) - (run.group == 2)
        for lanes in widths:
            if (pixels + held + 1) * _vectors(problem, lanes, target) <= target.registers + spare:
                yield problem.model._replace(run=run, lanes=lanes)


def cost(problem: Problem, choice: Reading, target: Target) -> float:
    run, rates, vectors = choice.run, target.rates, _vectors(problem, choice.lanes, target)
    words, terms, factors = counts(run)
    issue = vectors * (terms / rates.products + (words + factors) / rates.instructions)
    each_run = max(issue, int(rates.latency) * run.taps * (run.group == 1)) + 2
    addressing = problem.runs * words / rates.instructions  # without a ring, each word has an address of its own
    packing = words * (vectors + 1) / 2
    each_tile = problem.runs * each_run + (packing if choice.has_ring else addressing) + run.pixels * (vectors + 0.5)
    return ceil_div(problem.width, run.pixels) * ceil_div(problem.channels, choice.lanes) * each_tile


@functools.lru_cache(1024)
def choose(problem: Problem, target: Target) -> Reading:
    return min(candidates(problem, target), key=lambda choice: cost(problem, choice, target))


def blocks(shape: Shape, reading: Reading, sum_bytes: int, slots: int, cycles: float, machine: Machine) -> list[Split]:
    """Cut the output into blocks whose ring of so many `slots`, or else whose sums, stay in the first-level cache.

    They have whole pixels if possible, to read memory in order. Each thread gets a band of rows, as in other steps.
    """
    (batch, _, height, width, channels), pixels = shape, reading.run.pixels
    threads, chunks = machine.sharers(cycles), machine.chunks_wanted(cycles)
    in_row = _SUMS_BYTES // sum_bytes  # outputs in one row of a block
    in_block = _BLOCK_BYTES // sum_bytes if reading.has_ring else in_row
    if reading.has_ring and not reading.is_indirect:
        in_row = max(_RING_BYTES * pixels // (slots * counts(reading.run).words * reading.word_bytes), 1)
    in_row = min(in_row, ceil_div(math.prod(shape), chunks))
    columns = round_up(ceil_div(channels, ceil_div(channels * pixels, in_row)), reading.lanes)
    across = round_up(even_share(width, max(in_row // (columns * pixels), 1) * pixels), pixels)
    sides = grid.split(width, across, pixels), grid.split(channels, columns, reading.lanes)
    bands = ceil_div(height, max(in_block // (columns * across), 1))
    bands = max(bands, chunks // (batch * sides[0].blocks * sides[1].blocks))
    bands = round_up(bands, threads // math.gcd(threads, batch))
    return [grid.split(batch), grid.split(1), grid.split(height, ceil_div(height, bands)), *sides]
