"""The Numba functions that run a plan on the calling thread and the pool's workers.

The caller alone walks the steps. For a parallel step it gives each thread a slot with a contiguous range of chunks,
so that a thread meets the same rows in step after step. A thread takes its own chunks from the front and then steals
others' from the back: one that is late or asleep delays nobody. A worker reads the job only after it has claimed a
chunk, and the job cannot change before that chunk is done.
"""

from tosa_jit.kernels.abi import DONE, JOB, JUMP, LINE_WORDS, RETURN, RUNNING, SLOTS, STAGED, TAKEN, Plan, Step
from tosa_jit.kernels.runtime.native import (
    acquire,
    call,
    clock,
    fetch_add,
    give_way,
    inline,
    pause,
    read_byte,
    record,
    release,
    replace,
    words,
)

_CYCLES_BETWEEN_SIGNALS = 1 << 27
_SPINS_BEFORE_YIELD = 1 << 8
_SPINS_BEFORE_SLEEP = 1 << 14
_DRIVER, _ARGS, _SCRATCH, _SCRATCH_BYTES, _THREADS = range(JOB, JOB + 5)
_NEXT = 1 << 32  # a slot holds the next chunk in its upper half and the end of its range in the lower


@inline
def _slot(pool: int, thread: int) -> int:
    return pool + 8 * (SLOTS + LINE_WORDS * thread)


@inline
def _claim(slot: int, own: bool) -> int:
    """Take a chunk from a slot, or return -1."""
    while True:
        held = acquire(slot)
        first, end = held >> 32, held & (_NEXT - 1)
        if first >= end:
            return -1
        if replace(slot, held, held + _NEXT if own else held - 1):
            return first if own else end - 1


@inline
def _share(pool: int, thread: int) -> int:
    """Run this thread's chunks and then others', and return how many. It joins only a job that gives it a chunk."""
    chunk, done = _claim(_slot(pool, thread), True), 0
    if chunk < 0 and thread:
        return 0
    job = words(pool)
    frame, threads, turn = job[_SCRATCH] + thread * job[_SCRATCH_BYTES], job[_THREADS], 0
    words(frame)[STAGED] = -1
    while turn < threads:
        if chunk < 0:
            turn += 1
        else:
            call(job[_DRIVER], job[_ARGS], chunk, frame)
            done += 1
        chunk = _claim(_slot(pool, thread + turn - (threads if thread + turn >= threads else 0)), turn == 0)
    return done


@inline
def _spin(spins: int) -> int:
    pause()
    if spins % _SPINS_BEFORE_YIELD == _SPINS_BEFORE_YIELD - 1:
        give_way()
    return spins + 1


def work(pool: int, thread: int, _unused: int) -> int:
    """Serve the pool as worker `thread` until it has been idle for a while."""
    spins = 0
    while spins < _SPINS_BEFORE_SLEEP or acquire(pool + 8 * RUNNING) > thread:
        done = _share(pool, thread)
        if done:
            fetch_add(pool + 8 * DONE, done)
        spins = 0 if done else _spin(spins)
    return 0


def run(address: int, index: int, threads: int) -> int:
    """Run a plan from step `index` on at most `threads` threads, and return the step to go on from.

    It stops at the end, and now and then for Python's signals. After a RETURN step the result is negated. Once a
    check has failed, it is one more than the number of steps.
    """
    plan = record(Plan, address, 0)
    for patch in range(plan.patch_count):
        entry = words(plan.patches + 24 * patch)
        words(entry[0])[0] = words(entry[1])[0] + entry[2]
    pool, cycles = plan.pool, 0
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
            job = words(pool)
            job[_DRIVER], job[_ARGS], job[_THREADS] = step.driver, step.args, sharers
            job[_SCRATCH], job[_SCRATCH_BYTES] = plan.scratch, plan.scratch_bytes
            release(pool + 8 * DONE, 0)
            for thread in range(sharers):
                first, end = thread * step.chunks // sharers, (thread + 1) * step.chunks // sharers
                release(_slot(pool, thread), first * _NEXT + end)
            others, spins = step.chunks - _share(pool, 0), 0
            while acquire(pool + 8 * DONE) < others:
                spins = _spin(spins)
        if plan.ticks:
            words(counter)[0] += clock() - began
    if threads > 1:
        release(pool + 8 * RUNNING, 0)
        release(pool + 8 * TAKEN, 0)
    return plan.length + 1 if words(plan.failed)[0] else index
