"""Cuts a pipeline into the groups that cost least, and chooses their bands.

A step of its own makes the threads wait for each other, and its output moves between their caches.
A group saves both, but computes halos twice and reads all the weights for each band.
"""

import functools
import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tosa_jit.graph.plan.records import Contraction, Reduce
from tosa_jit.graph.schedule.group.bands import Flow, rows_backwards
from tosa_jit.graph.schedule.group.pipelines import Pipeline
from tosa_jit.graph.schedule.group.stages import Sliding, Stage
from tosa_jit.graph.schedule.matmul import FAR_BYTES_A_CYCLE, NEAR_BYTES_A_CYCLE
from tosa_jit.graph.schedule.step import Machine
from tosa_jit.kernels.integers import ceil_div, round_up
from tosa_jit.kernels.lanes import ITEMSIZE, LINE_BYTES, is_float
from tosa_jit.kernels.runtime.steps import MOST_STAGES
from tosa_jit.kernels.targets import Target
from tosa_jit.kernels.window import CHANNEL

_WAIT_CYCLES, _STAGE_CYCLES = 2400, 200  # for threads to meet after a step; to start a stage on a band
_SHARED_BYTES_A_CYCLE = 8  # for each thread, of output that others may have in their caches
# What it adds for each byte that a thread passes on: if they outgrow the first-level cache, the second, and all.
_FIRST_CACHE_BYTES, _LAST_CACHE_BYTES = 20 << 10, 16 << 20
_SECOND_CACHE_CYCLES, _LAST_CACHE_CYCLES, _MEMORY_CYCLES = 1 / 128, 1 / 16, 1 / 4
_LANEWISE_BYTES_A_CYCLE, _EPILOGUE_CYCLES = 32, 1.5  # the latter for each vector
_PACKED_BYTES_A_CYCLE, _SCATTERED_BYTES_A_CYCLE = 12, 4
_SPARE_PIXELS = 1.5  # that a product's last tile computes in vain, on average
_NOISE = 0.03  # the share of a chunk by which the slowest thread lags
_BANDS_EACH = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 64, 128, 256, 512, 1024)  # for each thread
_SMALL_BAND_BYTES = 8 << 10
_FEW_ROWS = 48  # that a band may have whatever their bytes


class Written(NamedTuple):
    """The bytes in each row of the tensor that a stage writes all or part of."""

    tensor: int  # its number
    whole: int
    reach: int  # of the lines that the stage touches


class Load(NamedTuple):
    """What a stage does for each row."""

    cycles: float
    written: Written
    weights: int = 0  # the bytes that a product needs for any row
    pixels: int = 1
    packing: float = 0  # the cycles for each batch entry, if the weights are not fixed


class Segment(NamedTuple):
    """Stages `begin` to `end`, with so many rows of the last in a band; or with 0, one step of its own."""

    begin: int
    end: int
    band_rows: int = 0


def segments(pipeline: Pipeline, machine: Machine) -> tuple[Segment, ...]:
    numbers = {stage.target.buffer: number for number, stage in enumerate(pipeline.stages)}
    loads = [_load(stage, _written(stage, numbers[stage.target.buffer]), machine.target) for stage in pipeline.stages]
    return _cheapest(pipeline.flows, tuple(loads), pipeline.stages[0].rows.batch, machine)


def _written(stage: Stage, number: int) -> Written:
    view, rows = stage.target, math.prod(stage.rows)
    runs, whole = view.size // view.shape[-1], view.buffer.size // rows
    return Written(number, whole, min(runs * round_up(view.shape[-1] * view.itemsize, LINE_BYTES) // rows, whole))


def _load(stage: Stage, written: Written, target: Target) -> Load:
    record, elements = stage.record, stage.target.size // math.prod(stage.rows)
    if not isinstance(record, Sliding):
        terms = elements * (record.length if isinstance(record, Reduce) else 1)
        return Load(terms * stage.target.itemsize / _LANEWISE_BYTES_A_CYCLE, written)
    channels, lanes = record.sums.shape[CHANNEL], target.vector_bytes // ITEMSIZE["i32"]
    pixels = elements // channels
    vectors, words = pixels * round_up(channels, lanes) / lanes, record.slides.taps
    if not isinstance(record, Contraction):
        return Load(vectors * (words / target.rates.products + _EPILOGUE_CYCLES), written)
    in_word = 1 if is_float(record.sums.lane) else 4 if target.byte_dot else 2
    words = ceil_div(words * record.input.view.shape[CHANNEL], in_word)
    weights = record.weights.view.footprint // record.weights.view.shape[0]
    packing = 0 if record.weights.view.buffer.is_fixed else weights / _PACKED_BYTES_A_CYCLE
    return Load(vectors * (words / target.rates.products + _EPILOGUE_CYCLES), written, weights, pixels, packing)


@functools.lru_cache(256)
def _cheapest(flows: tuple[Flow, ...], loads: tuple[Load, ...], batch: int, machine: Machine) -> tuple[Segment, ...]:
    """By dynamic programming: `best[end]` has the cost of all stages before `end`, and the last of their segments."""
    best = [(0.0, Segment(0, 0))]
    for end in range(1, len(flows) + 1):
        last = flows[end - 1]
        best.append((best[-1][0] + _cost_alone(loads[end - 1], batch, last.rows, machine), Segment(end - 1, end)))
        widest = max(load.written.whole for load in loads[:end][-MOST_STAGES:])
        for size in candidates(last.rows, widest, batch, machine):
            for begin, cost in _costs_of_groups(flows[:end], loads, size, batch, machine):
                if begin < end - 1 and best[begin][0] + cost < best[end][0]:
                    best[end] = best[begin][0] + cost, Segment(begin, end, size)
    chosen = [best[-1][1]]
    while chosen[-1].begin:
        chosen.append(best[chosen[-1].begin][1])
    return tuple(reversed(chosen))


def candidates(rows: int, row_bytes: int, batch: int, machine: Machine) -> list[int]:
    """The rows of bands that the threads can share evenly, from whole images to what the first-level cache holds."""
    unit, sizes = machine.threads // math.gcd(machine.threads, batch), [rows]
    for each in _BANDS_EACH:
        sizes.append(ceil_div(rows, each * unit))
        if sizes[-1] * row_bytes <= _SMALL_BAND_BYTES:
            break
    fitting = [size for size in sizes if size * row_bytes <= _room(machine.target) or size <= _FEW_ROWS]
    return list(dict.fromkeys(fitting or sizes[-1:]))


def _room(target: Target) -> int:
    """The bytes of a tensor, or of weights, that stay in the second-level cache beside the rest."""
    return target.cache_size // 2


def _spill_cycles(size: float, target: Target) -> float:
    if size >= _room(target):
        return size * (_MEMORY_CYCLES if size >= _LAST_CACHE_BYTES else _LAST_CACHE_CYCLES)
    return size * _SECOND_CACHE_CYCLES if size >= _FIRST_CACHE_BYTES else 0


def _handover_cycles(size: int, machine: Machine) -> float:
    """For a whole tensor that the threads write for a later step."""
    each = size / machine.threads
    return _spill_cycles(each, machine.target) + (each / _SHARED_BYTES_A_CYCLE if machine.threads > 1 else 0)


def _scatter_cycles(load: Load, rows: int) -> float:
    """A copy into a little of each row waits for every line that the first-level cache has not kept."""
    _, whole, reach = load.written
    is_sparse = 2 * reach < whole and not load.weights
    return rows * reach / _SCATTERED_BYTES_A_CYCLE if is_sparse and rows * whole > _FIRST_CACHE_BYTES else 0


def _cost_alone(load: Load, batch: int, rows: int, machine: Machine) -> float:
    """A product's threads share its pixels, or else its weights; but then half of the tensors changes hands."""
    cycles, size = batch * (rows * load.cycles + load.packing), batch * rows * load.written.reach
    threads, fetch = machine.sharers(cycles), load.weights / FAR_BYTES_A_CYCLE
    fetch = min(fetch, fetch / threads + size / _SHARED_BYTES_A_CYCLE)
    waiting = _WAIT_CYCLES * (2 if load.packing else 1) if threads > 1 else 0
    return (cycles + _scatter_cycles(load, batch * rows)) / threads + fetch + waiting + _handover_cycles(size, machine)


def _costs_of_groups(
    flows: Sequence[Flow], loads: Sequence[Load], size: int, batch: int, machine: Machine
) -> Iterator[tuple[int, float]]:
    """For ever longer groups that end with the last of the flows: where each begins, and its cost.

    A band in the middle stands for all; of two, the one with more rows.
    """
    end, rows = len(flows), flows[-1].rows
    bands = ceil_div(rows, size)
    threads = min(machine.threads, batch * bands)
    rounds = ceil_div(batch * bands, threads)
    starts = (0, rows - size) if bands == 2 else (min(bands // 2 * size, rows - size),)
    each_band, once = 0.0, float(_WAIT_CYCLES if threads > 1 else 0)  # cycles
    weights = 0  # bytes
    touched = Counter[int]()  # the bytes of a row of each tensor
    computed = [rows_backwards(flows, end, range(start, start + size)) for start in starts]
    for begin, *ranges in zip(reversed(range(max(end - MOST_STAGES, 0), end)), *computed, strict=False):
        flow, load, own = flows[begin], loads[begin], max(ranges, key=len)
        each_band += (len(own) + _SPARE_PIXELS / load.pixels * (load.weights > 0)) * load.cycles + _STAGE_CYCLES
        tensor, whole, reach = load.written
        new = min(reach, whole - touched[tensor])
        touched[tensor] += new
        if flow.stays_before(end):
            each_band += _spill_cycles(len(own) * whole, machine.target) * reach / whole
        else:
            once += _handover_cycles(batch * flow.rows * new, machine)
        each_band += _scatter_cycles(load, len(own))
        once += ceil_div(batch, threads) * load.packing
        weights += load.weights
        again = weights / (FAR_BYTES_A_CYCLE if weights > _room(machine.target) else NEAR_BYTES_A_CYCLE)
        lag = _NOISE * each_band * (threads > 1)
        yield begin, rounds * each_band + weights / FAR_BYTES_A_CYCLE + (rounds - 1) * again + once + lag
