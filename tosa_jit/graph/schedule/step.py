"""Steps, and the machine that they are for."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from tosa_jit.graph.plan.records import Computation, Custom, Port, Sources, target_of
from tosa_jit.graph.plan.views import Buffer, View
from tosa_jit.kernels.blocks import Split
from tosa_jit.kernels.integers import ceil_div
from tosa_jit.kernels.kernel import Kernel, LoopNest, Microkernel
from tosa_jit.kernels.targets import Target

_CYCLES_PER_THREAD = 1500  # handing a step to a thread costs about this much
_CYCLES_PER_CHUNK = 10_000  # a stolen chunk drags its data between cores, so small steps get one for each thread
_CHUNKS_PER_THREAD = 8


class Machine(NamedTuple):
    target: Target
    threads: int

    def sharers(self, cycles: float) -> int:
        """How many threads should share so much work."""
        return max(1, min(self.threads, int(cycles) // _CYCLES_PER_THREAD))

    def chunks_wanted(self, cycles: float) -> int:
        sharers = self.sharers(cycles)
        each = min(ceil_div(int(cycles), sharers * _CYCLES_PER_CHUNK), _CHUNKS_PER_THREAD)
        return 1 if sharers == 1 else sharers * each


class Work(NamedTuple):
    """How much a step does."""

    cycles: float  # estimated, on one thread
    traffic: int  # bytes of the tensors that it reads and writes
    macs: int = 0
    operand: str = ""  # the lane type that its multiplications take


class Group(NamedTuple):
    """Records that run a band of rows at a time, so that their `private` buffers never exist as a whole."""

    records: tuple[Computation, ...]
    private: frozenset[Buffer]
    sources: Sources


class Step(NamedTuple):
    """A loop nest that threads call once for each block."""

    record: Computation | Group
    kernel: str  # the name of its folder in `kernels`
    nest: LoopNest
    args: Any  # the record that the loop nest takes
    tile: Microkernel
    splits: Sequence[Split]
    work: Work
    scratch_bytes: int = 0  # after the frame
    stages: tuple["Step", ...] = ()  # of a group: the main step of each on one band, but with its whole record and work

    @property
    def target(self) -> View:
        """What it writes. For a group, that is what its last stage writes."""
        return target_of(self.records[-1])

    @property
    def records(self) -> tuple[Computation, ...]:
        return self.record.records if isinstance(self.record, Group) else (self.record,)

    @property
    def chunks(self) -> int:
        return math.prod([split.blocks for split in self.splits])

    def buffers(self) -> list[Buffer]:
        """All that it reads and writes."""
        return [word.buffer for word in _leaves(self.args) if isinstance(word, View)]

    def kernels(self) -> list[Kernel]:
        """All that its loop nest calls."""
        return list(dict.fromkeys(word for word in _leaves(self.args) if isinstance(word, Kernel)))

    def microkernels(self) -> list[Microkernel]:
        return [kernel for kernel in self.kernels() if isinstance(kernel, Microkernel)]

    def threads(self, machine: Machine) -> int:
        return min(machine.sharers(self.work.cycles), self.chunks)


def _leaves(words: Sequence[Any]) -> Iterator[Any]:
    for word in words:
        yield from _leaves(word) if isinstance(word, list | tuple) and not isinstance(word, View) else [word]


class Jump(NamedTuple):
    """Go on at another step; if there is a condition, only when that is false."""

    destination: int
    condition: View | None
    sources: Sources


class Schedule(NamedTuple):
    machine: Machine
    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    setup: tuple[Step, ...]
    main: tuple[Step | Jump | Custom, ...]
