"""The process's worker threads. They spin in native code while there is work about, and then sleep."""

import functools
import os
import threading
from collections.abc import Callable
from ctypes import CFUNCTYPE, c_int64

import numpy as np

from tosa_jit.errors import InputError
from tosa_jit.kernels.kernel import LoopNest
from tosa_jit.kernels.runtime import loader
from tosa_jit.kernels.runtime.memory import address_of, aligned
from tosa_jit.kernels.runtime.quotas import usable_cores
from tosa_jit.kernels.runtime.steps import LINE_WORDS, RUNNING, SLOTS, WORK
from tosa_jit.kernels.targets import PORTABLE

MAX_THREADS = 1024


def thread_count(threads: int | None) -> int:
    """Check the `threads` option. Its default is the number of cores that this process may use."""
    if threads is None:
        return min(usable_cores(), MAX_THREADS)
    if not isinstance(threads, int | np.integer) or not 1 <= threads <= MAX_THREADS:
        raise InputError(f"threads is {threads!r}; expected a whole number from 1 to {MAX_THREADS}")
    return int(threads)


@functools.cache
def entry_point(function: LoopNest) -> Callable[[c_int64, c_int64, c_int64], int]:
    """Return a function of `scheduler`. A call of it releases the GIL.

    It declares no argument types, which would double the cost of a call.
    """
    call = CFUNCTYPE(c_int64)(loader.address(function, PORTABLE))
    call.argtypes = None  # type: ignore[assignment]
    return call


class _Pool:
    """One set of workers serves every model. Worker numbers start at 1: the caller is thread 0."""

    def __init__(self) -> None:
        self._memory = aligned(8 * (SLOTS + LINE_WORDS * MAX_THREADS))
        self.address = address_of(self._memory)
        self.reset()

    def reset(self) -> None:
        """Forget all workers, as the child of a fork must."""
        self._memory[:] = 0
        self._lock = threading.Lock()
        self._bells: list[threading.Semaphore] = []
        self._asleep: set[int] = set()
        self.awake = 1  # threads below this number need no waking

    def wake(self, threads: int) -> None:
        """Have the workers below `threads` spin."""
        work = entry_point(WORK)
        with self._lock:
            for thread in range(len(self._bells) + 1, threads):
                bell = threading.Semaphore(0)
                try:
                    threading.Thread(None, self._serve, f"tosa_jit-{thread}", (work, thread, bell), daemon=True).start()
                except RuntimeError:  # the system has no more threads, or Python is exiting
                    break
                self._bells.append(bell)
            for thread in [thread for thread in self._asleep if thread < threads]:
                self._asleep.remove(thread)
                self._bells[thread - 1].release()
            self.awake = min(self._asleep, default=len(self._bells) + 1)

    def _serve(self, work: Callable[..., int], thread: int, bell: threading.Semaphore) -> None:
        while True:
            work(c_int64(self.address), c_int64(thread), c_int64(0))
            with self._lock:
                if self._memory.view(np.int64)[RUNNING] > thread:
                    continue  # a run began while this thread waited for the GIL
                self._asleep.add(thread)
                self.awake = min(self.awake, thread)
            bell.acquire()


POOL = _Pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=POOL.reset)
