"""The Numba functions that run a plan on the calling thread and the pool's workers.

The caller alone walks the steps. For a parallel step it gives each thread a slot with a contiguous range of chunks,
so that a thread meets the same rows in step after step. A thread takes its own chunks from the front and then steals
others' from the back: one that is late or asleep delays nobody.

A slot is one cache line with all that a thread needs, since each line that moves between cores costs as much as a
small chunk. A thread reads the job only after it has claimed a chunk, and the job cannot change until it reports.
"""

from tosa_jit.kernels.abi import AWAITED, DONE, JUMP, LINE_WORDS, RETURN, RUNNING, SLOTS, STAGED, TAKEN, Plan, Step
from tosa_jit.kernels.runtime.native import (
    DEFAULT_FLOAT_MODE,
    acquire,
    call,
    clock,
    fetch_add,
    float_mode,
    give_way,
    inline,
    nap,
    pause,
    read_byte,
    record,
    release,
    replace,
    set_float_mode,
    words,
)

_CYCLES_BETWEEN_SIGNALS = 1 << 27
_SPINS_BEFORE_YIELD = 1 << 8
_SPINS_BEFORE_NAP = 1 << 11
_SPINS_BEFORE_SLEEP = 1 << 14
_DRIVER, _ARGS, _SCRATCH, _SCRATCH_BYTES, _THREADS = range(1, 6)  # the words of a slot after its range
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
            call(job[_DRIVER], job[_ARGS], first if own else end - 1, frame)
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
def _run_shared(plan: Plan, step: Step, threads: int) -> None:
    pool, began = plan.pool, clock()
    for thread in range(threads - 1, -1, -1):
        job = words(_slot(pool, thread))
        job[_DRIVER], job[_ARGS], job[_THREADS] = step.driver, step.args, threads
        job[_SCRATCH], job[_SCRATCH_BYTES] = plan.scratch, plan.scratch_bytes
        first, end = -(-thread * step.chunks // threads), -(-(thread + 1) * step.chunks // threads)
        release(_slot(pool, thread), first * _NEXT + end)
    own = _share(pool, 0)
    words(pool)[AWAITED] += step.chunks - own
    spins, finished = 0, clock()
    while acquire(pool + 8 * DONE) < words(pool)[AWAITED]:
        spins = _spin(spins)
        # After twice the time of a chunk, its worker has probably lost its core. An idle one lets the system move it.
        if spins > _SPINS_BEFORE_NAP and (clock() - finished) * own > 2 * (finished - began):
            nap()


def run(address: int, index: int, threads: int) -> int:
    """Run a plan from step `index` on at most `threads` threads, and return the step to go on from.

    It stops at the end, and now and then for Python's signals. After a RETURN step the result is negated. Once a
    check has failed, it is one more than the number of steps.
    """
    plan = record(Plan, address, 0)
    for patch in range(plan.patch_count):
        entry = words(plan.patches + 24 * patch)
        words(entry[0])[0] = words(entry[1])[0] + entry[2]
    pool, cycles, callers_mode = plan.pool, 0, float_mode()
    set_float_mode(DEFAULT_FLOAT_MODE)
    if threads > 1 and replace(pool + 8 * TAKEN, 0, 1):
        release(pool + 8 * RUNNING, threads)
    else:
        threads = 1  # a second caller works alone
    while index < plan.length and cycles < _CYCLES_BETWEEN_SIGNALS and not words(plan.failed)[0]:
        step = record(Step, plan.steps, index)
        counter, began = plan.ticks + 8 * index, clock() if plan.ticks else 0
        index, cycles = index + 1, cycles + step.cycles
        sharers = min(step.threads, threads)
        if not step.driver:
            if step.chunks == RETURN:
                index = -index
                break
            if step.chunks == JUMP or not read_byte(step.args):
                index = step.threads
        elif sharers == 1:
            words(plan.scratch)[STAGED] = -1
            for chunk in range(step.chunks):
                call(step.driver, step.args, chunk, plan.scratch)
        else:
            _run_shared(plan, step, sharers)
        if plan.ticks:
            words(counter)[0] += clock() - began
    if threads > 1:
        release(pool + 8 * RUNNING, 0)
        release(pool + 8 * TAKEN, 0)
    set_float_mode(callers_mode)
    return plan.length + 1 if words(plan.failed)[0] else index
