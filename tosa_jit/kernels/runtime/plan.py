"""Links steps into the tables that the scheduler reads, and runs them."""

import array
import ctypes
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.kernels import abi, bodies
from tosa_jit.kernels.isa import PORTABLE, Isa
from tosa_jit.kernels.runtime import loader, pool

_ZERO = ctypes.c_int64(0)
_BODY = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_int64)
_KERNELS = frozenset(bodies.Kernel.__args__)


class Ref(NamedTuple):
    """An address `offset` bytes into memory that is placed later."""

    memory: Any
    offset: int = 0


class Movable(NamedTuple):
    """Memory whose address each run takes from the word at `pointer`."""

    pointer: int


class Plan:
    """Steps that are ready to run, one call at a time.

    A word of a step is an int, or stands for an address: a kernel for its code, an array for its data, a list or
    tuple for a table of its own words, and a `Ref` for whatever `place` says of its memory.
    """

    def __init__(
        self,
        steps: Sequence[abi.Step],
        isa: Isa,
        scratch_bytes: int = 0,
        place: Callable[[Any], int | Movable] = int,
        failed: Ref | Array | None = None,
    ) -> None:
        self.count = len(steps)
        self.threads = max((step.threads for step in steps if step.driver), default=1)
        self._isa, self._place = isa, place
        self._words = array.array("q")
        self._inner: list[int] = []  # words that hold an offset into these tables
        self._patches: list[int] = []
        self._arrays: list[Array] = []
        frame = -(-(abi.FRAME_BYTES + scratch_bytes) // 4096) * 4096
        table = self._table([word for step in steps for word in step])
        patches, self._patches = self._patches, []
        first_patch = len(self._words)
        self._words.extend(patches)
        self._inner += range(first_patch, len(self._words), 3)
        scratch = pool.aligned(frame * self.threads, zeroed=True)
        flag = np.zeros(1, np.int64) if failed is None else failed
        header = abi.Plan(
            table, self.count, scratch, frame, pool.POOL.address, flag, 8 * first_patch, len(patches) // 3, 0
        )
        start = self._table(header)
        self._inner += [start // 8 + abi.Plan._fields.index(field) for field in ("steps", "patches")]
        self._ticks = start // 8 + abi.Plan._fields.index("ticks")
        base = self._words.buffer_info()[0]
        np.frombuffer(self._words, np.int64)[self._inner] += base
        self._address, self._threads = ctypes.c_int64(base + start), ctypes.c_int64(self.threads)
        self._run = pool.scheduler("run")
        del self._place, self._inner

    def _table(self, words: Sequence[abi.Word]) -> int:
        """Append a table and those that it refers to, and return its offset in bytes."""
        start = len(self._words)
        self._words.frombytes(bytes(8 * len(words)))
        for index, word in enumerate(words, start):
            kind = type(word)
            if kind is int:
                pass
            elif kind is Ref:
                home = self._place(word.memory)
                if isinstance(home, Movable):
                    self._patches += 8 * index, home.pointer, word.offset
                    continue
                word = home + word.offset
            elif kind in _KERNELS:
                word = loader.address(word, self._isa)
            elif kind is np.ndarray:
                self._arrays.append(word)
                word = pool.address_of(word)
            elif isinstance(word, list | tuple):
                self._inner.append(index)
                word = self._table(word)
            self._words[index] = word
        return start * 8

    def count_ticks(self, counters: Array | None) -> None:
        """Have each step add its clock ticks to its int64 counter, until this is called with None."""
        self._counters = counters
        self._words[self._ticks] = 0 if counters is None else pool.address_of(counters)

    def advance(self, index: int = 0) -> int:
        """Run from step `index` and return what `scheduler.run` does."""
        if self.threads > pool.POOL.awake:
            pool.POOL.wake(self.threads)
        return self._run(self._address, ctypes.c_int64(index) if index else _ZERO, self._threads)


def run_body(body: bodies.Kernel, words: Sequence[int | Array], isa: Isa) -> None:
    """Call a body that needs no frame, on this thread."""
    args = array.array("q", [word if isinstance(word, int) else pool.address_of(word) for word in words])
    _BODY(loader.address(body, isa))(args.buffer_info()[0], 0)


def parallel(driver: bodies.Driver, args: Sequence[abi.Word], chunks: int, threads: int | None = None) -> None:
    """Call `driver(args, chunk, frame)` for every chunk, on the worker pool."""
    Plan([abi.Step(driver, args, chunks, max(1, min(chunks, pool.thread_count(threads))), 0)], PORTABLE).advance()
