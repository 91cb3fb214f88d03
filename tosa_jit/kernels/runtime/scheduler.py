"""The Numba functions that run a routine on the calling thread and the pool's workers.

The caller alone walks the steps. For a parallel step it gives each thread a slot with a contiguous range of chunks,
so that a thread meets the same rows in step after step. A thread takes its own chunks from the front and then steals
others' from the back: one that is late or asleep delays nobody.

A slot is one cache line with all that a thread needs, since each line that moves between cores costs as much as a
small chunk. A thread reads the job only after it has claimed a chunk, and the job cannot change until it reports.
"""

from tosa_jit.kernels.blocks import COUNTERS, STAGED
from tosa_jit.kernels.codegen.intrinsics import (
    acquire,
    call,
    ceil_div,
    clock,
    fetch_add,
    give_way,
    inline,
    nap,
    read_byte,
    record,
    release,
    replace,
    words,
)
from tosa_jit.kernels.runtime.steps import (
    AWAITED,
    COMPUTE,
    DONE,
    JUMP,
    LINE_WORDS,
    MOST_STAGES,
    RETURN,
    RUNNING,
    SLOTS,
    TAKEN,
    Patch,
    RoutineRecord,
    StepRecord,
)
from tosa_jit.kernels.targets.control import DEFAULT_FLOAT_MODE, float_mode, pause, set_float_mode

_CYCLES_BETWEEN_SIGNALS = 1 << 27
_SPINS_BEFORE_YIELD = 1 << 8
_SPINS_BEFORE_NAP = 1 << 11
_SPINS_BEFORE_SLEEP = 1 << 14
_NEST, _ARGS, _SCRATCH, _SCRATCH_BYTES, _THREADS = range(1, 6)  # the words of a slot after its range
_NEXT = 1 << 32  # a range has the next chunk in its upper half and the end in its lower


@inline
def _slot(pool: int, thread: int) -> int:
    return pool + 8 * (SLOTS + LINE_WORDS * thread)


@inline
def _drain(slot: int, thread: int, own: bool) -> int:
    """Run chunks of a slot until it has none, and return how many."""
    job, done = words(slot), 0
    while True:
        held = acquire(slot)
        first, end = held >> 32, held & (_NEXT - 1)
        if first >= end:
            return done
        if replace(slot, held, held + _NEXT if own else held - 1):
            frame = job[_SCRATCH] + thread * job[_SCRATCH_BYTES]
            if not done:
                words(frame)[STAGED] = -1
                if thread:  # only the caller counts the ticks of stages
                    words(frame)[COUNTERS] = 0
            call(job[_NEST], job[_ARGS], first if own else end - 1, frame)
            done += 1


@inline
def _share(pool: int, thread: int) -> int:
    """Run this thread's chunks and then others', and return how many. A worker steals only after one of its own."""
    done = _drain(_slot(pool, thread), thread, True)
    if done or not thread:
        threads = words(_slot(pool, thread))[_THREADS]
        for turn in range(thread + 1, thread + threads):
            done += _drain(_slot(pool, turn - threads if turn >= threads else turn), thread, False)
    return done


@inline
def _spin(spins: int) -> int:
    pause()
    if spins % _SPINS_BEFORE_YIELD == _SPINS_BEFORE_YIELD - 1:
        give_way()
    return spins + 1


def work(pool: int, thread: int, _unused: int) -> int:
    """Serve the pool as worker `thread` until it has been idle for a while."""
    set_float_mode(DEFAULT_FLOAT_MODE)  # a new thread inherits its creator's
    spins = 0
    while spins < _SPINS_BEFORE_SLEEP or acquire(pool + 8 * RUNNING) > thread:
        done = _share(pool, thread)
        if done:
            fetch_add(pool + 8 * DONE, done)
        spins = 0 if done else _spin(spins)
    return 0


@inline
def _run_shared(routine: RoutineRecord, step: StepRecord, threads: int) -> None:
    pool, began = routine.pool, clock()
    for thread in range(threads - 1, -1, -1):
        job = words(_slot(pool, thread))
        job[_NEST], job[_ARGS], job[_THREADS] = step.nest, step.args, threads
        job[_SCRATCH], job[_SCRATCH_BYTES] = routine.scratch, routine.scratch_bytes
        first, end = ceil_div(thread * step.chunks, threads), ceil_div((thread + 1) * step.chunks, threads)
        release(_slot(pool, thread), first * _NEXT + end)
    own = _share(pool, 0)
    words(pool)[AWAITED] += step.chunks - own
    spins, finished = 0, clock()
    while acquire(pool + 8 * DONE) < words(pool)[AWAITED]:
        spins = _spin(spins)
        # After twice the time of a chunk, its worker has probably lost its core. An idle one lets the system move it.
        if spins > _SPINS_BEFORE_NAP and (clock() - finished) * own > 2 * (finished - began):
            nap()


@inline
def _compute(routine: RoutineRecord, step: StepRecord, threads: int) -> None:
    if threads > 1:
        _run_shared(routine, step, threads)
    else:
        words(routine.scratch)[STAGED] = -1
        for chunk in range(step.chunks):
            call(step.nest, step.args, chunk, routine.scratch)


def run(address: int, index: int, threads: int) -> int:
    """Run a routine from step `index` on at most `threads` threads, and return the step to go on from.

    It stops at the end, and now and then for Python's signals. After a RETURN step the result is negated. After a step
    in which a check has failed, it has the routine's length added.
    """
    routine = record(RoutineRecord, address, 0)
    for number in range(routine.patch_count):
        patch = record(Patch, routine.patches, number)
        words(patch.place)[0] = words(patch.pointer)[0] + patch.offset
    pool, cycles, callers_mode = routine.pool, 0, float_mode()
    set_float_mode(DEFAULT_FLOAT_MODE)
    if threads > 1 and replace(pool + 8 * TAKEN, 0, 1):
        release(pool + 8 * RUNNING, threads)
    else:
        threads = 1  # a second caller works alone
    while 0 <= index < routine.length and cycles < _CYCLES_BETWEEN_SIGNALS:
        step = record(StepRecord, routine.steps, index)
        counter, began = routine.ticks + 8 * index, clock() if routine.ticks else 0
        words(routine.scratch)[COUNTERS] = (
            routine.ticks + 8 * (routine.length + MOST_STAGES * index) if routine.ticks else 0
        )
        index, cycles = index + 1, cycles + step.cycles
        if step.action == COMPUTE:
            _compute(routine, step, min(step.threads, threads))
            if words(routine.failed)[0]:
                index += routine.length
        elif step.action == RETURN:
            index = -index
        elif step.action == JUMP or not read_byte(step.args):
            index = step.destination
        if routine.ticks:
            words(counter)[0] += clock() - began
    if threads > 1:
        release(pool + 8 * RUNNING, 0)
        release(pool + 8 * TAKEN, 0)
    set_float_mode(callers_mode)
    return index
