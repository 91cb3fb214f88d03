"""The records that the scheduler reads."""

from typing import NamedTuple

from tosa_jit.kernels.kernel import Address, LoopNest

# What a step does.
COMPUTE, JUMP, JUMP_UNLESS, RETURN = range(4)

MOST_STAGES = 64  # of a step that is a group

# Words of the pool's shared memory. Each group has a cache line, and its neighbour, to itself.
LINE_WORDS = 16
TAKEN, AWAITED, DONE, RUNNING, SLOTS = (LINE_WORDS * line for line in range(5))


class StepRecord(NamedTuple):
    action: int
    nest: Address = 0
    args: Address = 0  # for JUMP_UNLESS, the address of a bool
    chunks: int = 0
    threads: int = 1
    cycles: int = 100  # a rough cost, which decides when to let Python handle signals
    destination: int = 0  # of a jump


class Patch(NamedTuple):
    """At the start of a run, the word at `place` becomes the word at `pointer` plus `offset`."""

    place: int
    pointer: int
    offset: int


class RoutineRecord(NamedTuple):
    steps: Address
    length: int
    scratch: Address  # that of each thread, end to end
    scratch_bytes: int
    pool: Address
    failed: Address  # of the word that a failed check sets
    patches: Address
    patch_count: int
    ticks: Address  # if not 0, a counter of clock ticks for each step; and after them MOST_STAGES more for each


RUN = LoopNest("tosa_jit.kernels.runtime.scheduler", "run")
WORK = LoopNest("tosa_jit.kernels.runtime.scheduler", "work")
