"""Times each step of a model, and measures the limits of this machine to compare them with."""

import functools
import time
from typing import Any, NamedTuple

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.graph.inputs import in_order
from tosa_jit.graph.model import Model
from tosa_jit.graph.tensor.program import Note
from tosa_jit.kernels import abi, isa
from tosa_jit.kernels.bodies import Driver, Peak
from tosa_jit.kernels.runtime.plan import Plan

_ROUNDS = 20_000  # in one chunk of the measurement of the peak


class Timing(NamedTuple):
    note: Note
    seconds: float
    threads: int
    chunks: int


def profile(model: Model, inputs: Any, seconds: float = 1.0) -> list[Timing]:
    """Run the model for about so long, and return the median time of each step that ran.

    A step in a loop counts every turn.
    """
    inputs = in_order(inputs, model.inputs)
    model.run(inputs)
    executor = model.executor(inputs)
    runs: list[Array] = []
    end = time.perf_counter() + seconds
    try:
        while not runs or (time.perf_counter() < end and len(runs) < 2000):
            runs.append(np.zeros(executor.plan.count, np.int64))
            executor.plan.count_ticks(runs[-1])
            model.run(inputs)
    finally:
        executor.plan.count_ticks(None)
    main, ticks = executor.program.main, np.array(runs)
    rows = zip(main.notes, np.maximum(np.median(ticks, axis=0), 1) * _tick_seconds(), main.steps, ticks.T, strict=True)
    return [
        Timing(note, float(taken), step.threads, step.chunks)
        for note, taken, step, counts in rows
        if step.driver and counts.any()
    ]


def _peak_plan(operand: str, threads: int) -> tuple[Plan, int]:
    """A plan of nothing but multiply-accumulates, and their number."""
    chosen = isa.current()
    lane = {"int8": "i8" if chosen.byte_dot else "i16", "i32": "i16"}.get(operand, operand)
    body, chunks = Peak(lane, chosen.registers * 3 // 4), 16 * threads
    args = abi.Blocks(1, abi.Split(chunks, 1, chunks), body, [_ROUNDS])
    step = abi.Step(Driver("tosa_jit.kernels.drivers", "blocks"), args, chunks, threads, 0)
    each = body.sums * chosen.vector_bytes // abi.ITEMSIZE.get(lane, 1)
    return Plan([step], chosen, body.sums * chosen.vector_bytes), chunks * _ROUNDS * each


def _time(plan: Plan) -> float:
    start = time.perf_counter()
    plan.advance()
    return time.perf_counter() - start


@functools.cache
def _tick_seconds() -> float:
    plan, ticks = _peak_plan("f32", 1)[0], np.zeros(1, np.int64)
    plan.count_ticks(ticks)
    ratios = []
    for _ in range(10):
        ticks[0] = 0
        ratios.append(_time(plan) / max(int(ticks[0]), 1))
    return min(ratios)


def peak(operand: str, threads: int) -> float:
    """The most exact multiply-accumulates a second that so many threads do on "int8" or on a tile's operand type."""
    plan, count = _peak_plan(operand, threads)
    return count / min(_time(plan) for _ in range(100))
