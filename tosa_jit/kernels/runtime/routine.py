"""A linked table of steps, and the call into the scheduler that runs it."""

import ctypes
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.kernels.blocks import EACH_BLOCK, FRAME_BYTES, BlocksArgs, Split
from tosa_jit.kernels.integers import round_up
from tosa_jit.kernels.kernel import Kernel, LoopNest, Microkernel
from tosa_jit.kernels.runtime import loader, pool
from tosa_jit.kernels.runtime.memory import address_of, aligned
from tosa_jit.kernels.runtime.steps import COMPUTE, RUN, RoutineRecord, StepRecord
from tosa_jit.kernels.runtime.tables import TableWriter
from tosa_jit.kernels.targets import PORTABLE, Target

_PAGE_BYTES = 4096
_word: Callable[[int], Any] = ctypes.c_int64.from_param  # the form of an argument that a call need not convert
_FROM_THE_START = _word(0)
_NO_PATCHES = np.zeros((0, 3), np.int64)


def scratch_pitch(scratch_bytes: int) -> int:
    """The bytes between the frames of neighbouring threads, which share no page."""
    return round_up(FRAME_BYTES + scratch_bytes, _PAGE_BYTES)


class Routine:
    """Steps that are ready to run, for one caller at a time. `words` starts with their records.

    `scratch` has an equal part for each thread. `failed` starts with the word that a failed check sets.
    """

    def __init__(
        self, words: Array, length: int, threads: int, scratch: Array, failed: Array, patches: Array = _NO_PATCHES
    ) -> None:
        self.length, self.threads = length, threads
        self._held = words, scratch, failed, patches
        record = RoutineRecord(
            steps=address_of(words),
            length=length,
            scratch=address_of(scratch),
            scratch_bytes=scratch.size // threads,
            pool=pool.POOL.address,
            failed=address_of(failed),
            patches=address_of(patches),
            patch_count=len(patches),
            ticks=0,
        )
        self._record = np.array(record, np.int64)
        self._address, self._threads = _word(address_of(self._record)), _word(threads)
        self._run: Callable[..., int] = pool.entry_point(RUN)
        # As `advance`, where there are no workers to wake: the smallest models notice each call in Python.
        self.start = partial(self._run, self._address, _FROM_THE_START, self._threads) if threads == 1 else None

    def count_ticks(self, counters: Array | None) -> None:
        """Have the steps add to int64 counters, as in `RoutineRecord.ticks`, until this is called with None."""
        self._counters = counters
        self._record[RoutineRecord._fields.index("ticks")] = 0 if counters is None else address_of(counters)

    def advance(self, index: int = 0) -> int:
        """Run from step `index`, and return what `scheduler.run` does."""
        if self.threads > pool.POOL.awake:
            pool.POOL.wake(self.threads)
        return self._run(self._address, _word(index) if index else _FROM_THE_START, self._threads)


def single_step(step: StepRecord, target: Target = PORTABLE, scratch_bytes: int = 0) -> Routine:
    """Link a step whose words hold no address but those of kernels and arrays. The caller keeps the arrays."""
    writer = TableWriter()
    writer.append(step)
    addresses = [loader.address(x, target) if isinstance(x, Kernel) else address_of(x) for x in writer.symbols[1:]]
    scratch = aligned(scratch_pitch(scratch_bytes) * step.threads, zeroed=True)
    return Routine(writer.finish().linked([0, *addresses]), 1, step.threads, scratch, np.zeros(1, np.int64))


def repeated(tile: Microkernel, args: Sequence[Any], times: int = 1, threads: int = 1) -> StepRecord:
    """A step that calls a microkernel which needs no block."""
    return StepRecord(COMPUTE, EACH_BLOCK, BlocksArgs(1, Split(times, 1, times), tile, args), times, threads)


def parallel(nest: LoopNest, args: Sequence[Any], chunks: int, threads: int | None = None) -> None:
    """Call `nest(args, chunk, frame)` for every chunk, on the worker pool."""
    sharers = max(1, min(chunks, pool.thread_count(threads)))
    single_step(StepRecord(COMPUTE, nest, args, chunks, sharers)).advance()
