"""Times each step of a program, and measures the limits of this machine to compare them with."""

import functools
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.graph.runtime.executor import Arena, Executor
from tosa_jit.graph.schedule.step import Schedule, Step
from tosa_jit.kernels import targets
from tosa_jit.kernels.lanes import ITEMSIZE
from tosa_jit.kernels.matmul import Peak, PeakArgs
from tosa_jit.kernels.runtime.routine import Routine, repeated, single_step
from tosa_jit.kernels.runtime.steps import MOST_STAGES

_ROUNDS = 20_000  # in one chunk of the measurement of the peak
_MOST_RUNS = 2000


class Timing(NamedTuple):
    number: int  # as `explain` shows it
    step: Step  # or one stage of it
    seconds: float
    threads: int


def time_steps(schedule: Schedule, executor: Executor, inputs: Sequence[Any], seconds: float) -> list[Timing]:
    """Run for about so long, and return the median time of each step that ran. A step in a loop counts every turn.

    A group's time is shared out among its stages, as the calling thread spent it.
    """
    runner, runs = Arena().link(executor), list[Array]()
    runner.run(inputs)
    counters = np.zeros((1 + MOST_STAGES) * runner.routine.length, np.int64)
    of_steps, of_stages = np.split(counters, [runner.routine.length])
    runner.routine.count_ticks(counters)
    end = time.perf_counter() + seconds
    while not runs or (time.perf_counter() < end and len(runs) < _MOST_RUNS):
        of_steps[:] = 0
        runner.run(inputs)
        runs.append(of_steps.copy())
    medians, has_run = np.maximum(np.median(runs, axis=0), 1) * _tick_seconds(), np.any(runs, axis=0)
    timings = []
    for number, step in enumerate(schedule.main):
        if isinstance(step, Step) and has_run[number]:
            parts, threads = step.stages or (step,), step.threads(schedule.machine)
            ticks = of_stages[number * MOST_STAGES :][: len(parts)] + 1
            times = (medians[number] * ticks / ticks.sum()).tolist()
            timings += [Timing(number, part, taken, threads) for part, taken in zip(parts, times, strict=True)]
    return timings


def _peak_routine(operand: str, threads: int) -> tuple[Routine, int]:
    """A routine of nothing but multiply-accumulates, and their number."""
    target = targets.current()
    lane = {"int8": "i8" if target.byte_dot else "i16", "i32": "i16"}.get(operand, operand)
    tile, chunks = Peak(lane, target.registers * 3 // 4), 16 * threads
    size = tile.sums * target.vector_bytes
    routine = single_step(repeated(tile, PeakArgs(_ROUNDS), chunks, threads), target, size)
    return routine, chunks * _ROUNDS * size // ITEMSIZE.get(lane, 1)


def _time(routine: Routine) -> float:
    start = time.perf_counter()
    routine.advance()
    return time.perf_counter() - start


@functools.cache
def _tick_seconds() -> float:
    routine, ticks = _peak_routine("f32", 1)[0], np.zeros(1, np.int64)
    routine.count_ticks(ticks)
    ratios = []
    for _ in range(10):
        ticks[0] = 0
        ratios.append(_time(routine) / max(int(ticks[0]), 1))
    return min(ratios)


def peak(operand: str, threads: int) -> float:
    """The most exact multiply-accumulates a second that so many threads do on "int8" or on a tile's operand type."""
    routine, count = _peak_routine(operand, threads)
    return count / min(_time(routine) for _ in range(100))
