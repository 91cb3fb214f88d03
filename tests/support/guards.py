"""Runs a graph with every buffer by itself between inaccessible pages, so that a stray access is a crash."""

import ctypes
import mmap
import sys

import numpy as np

from tosa_jit.blocks import split
from tosa_jit.graph.plan.checks import ANY_CHECK
from tosa_jit.graph.runtime.compiler import Compiler
from tosa_jit.graph.schedule.assemble import list_steps
from tosa_jit.kernels import targets
from tosa_jit.kernels.blocks import FRAME_BYTES
from tosa_jit.kernels.kernel import Kernel
from tosa_jit.kernels.runtime import loader
from tosa_jit.kernels.runtime.routine import Routine

CANARY = 0xA5


def forbid_access(address, size):
    if sys.platform == "win32":
        no_access, before = 1, ctypes.c_uint32()
        assert ctypes.windll.kernel32.VirtualProtect(address, size, no_access, ctypes.byref(before))
    else:
        assert not ctypes.CDLL(None).mprotect(address, size, 0)


class Guarded:
    """`size` bytes that touch a guard page at one end, and have guard bytes up to the page at the other."""

    def __init__(self, size, at_end):
        page = mmap.PAGESIZE
        room = -(-size // page) * page
        whole = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
        self._room = whole[page : page + room]
        self._room[:] = CANARY
        self._start = room - size if at_end else 0
        self.bytes = self._room[self._start : self._start + size]
        for address in (whole.ctypes.data, whole.ctypes.data + page + room):
            forbid_access(ctypes.c_void_p(address), ctypes.c_size_t(page))

    def is_intact(self):
        return (self._room[: self._start] == CANARY).all() and (
            self._room[self._start + self.bytes.size :] == CANARY
        ).all()


def guarded_copy(array, at_end):
    copy = Guarded(array.nbytes, at_end).bytes.view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def run_guarded(graph, inputs, at_end, threads):
    """Return the outputs, or None if a check failed. The work is split for `threads`, and done by one."""
    target, checks, homes = targets.current(), {ANY_CHECK: 0}, {}
    schedule = Compiler(target, threads, precise=False).schedule(graph)
    listings = [list_steps(steps, schedule.machine, checks) for steps in (schedule.setup, schedule.main)]
    status = Guarded(16 * len(checks), at_end)
    status.bytes[:] = 0

    def home(symbol):
        if id(symbol) not in homes:
            data = symbol.reshape(-1).view(np.uint8) if isinstance(symbol, np.ndarray) else symbol.data
            homes[id(symbol)] = Guarded(symbol.size if data is None else data.size, at_end)
            if data is not None:
                homes[id(symbol)].bytes[:] = data
        return homes[id(symbol)].bytes

    def address(symbol):
        if isinstance(symbol, Kernel):
            return loader.address(symbol, target)
        return (status.bytes if symbol is ANY_CHECK else home(symbol)).ctypes.data

    for port, array in zip(schedule.inputs, [part for given in inputs for part in split(given)], strict=True):
        home(port.view.buffer)[:] = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    failed = False
    for listing in listings:
        scratch = Guarded(FRAME_BYTES + listing.scratch_bytes, at_end)
        words = listing.table.linked([0, *map(address, listing.symbols[1:])])
        routine, index = Routine(words, len(listing.uses), 1, scratch.bytes, status.bytes), 0
        while index < routine.length:
            index = routine.advance(index)
        failed |= index > routine.length
        assert scratch.is_intact()
    assert all(guarded.is_intact() for guarded in (status, *homes.values()))
    outputs = {x.name: home(view.buffer).view(x.dtype.numpy).reshape(x.shape) for x, view in schedule.outputs}
    return None if failed else outputs
