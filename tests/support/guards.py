"""Runs a graph with every buffer by itself between inaccessible pages, so that a stray access is a crash."""

import ctypes
import mmap
from unittest import mock

import numpy as np

from tosa_jit.graph.lower import Context
from tosa_jit.graph.tensor import maps
from tosa_jit.graph.tensor.expr import load
from tosa_jit.graph.tensor.program import Program
from tosa_jit.graph.tensor.views import allocate
from tosa_jit.kernels import abi, isa
from tosa_jit.kernels.runtime import pool
from tosa_jit.kernels.runtime.plan import Plan, Ref

CANARY = 0xA5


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
            assert not ctypes.CDLL(None).mprotect(ctypes.c_void_p(address), ctypes.c_size_t(page), 0)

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
    program = Program(isa.current(), threads)
    context = Context(program, False, {}, {})
    views = [allocate(context.lane(value), value.shape) for value in graph.inputs]
    results = [maps.copy(program, load(v), v.shape) for v in context.lower(graph, [*map(load, views)], outermost=True)]
    program.status.size = 16 * (len(program.sites) + 1)
    buffers = {program.status, *program.setup.lives, *program.main.lives, *(view.buffer for view in views)}
    homes = {buffer: Guarded(buffer.size, at_end) for buffer in buffers}
    homes[program.status].bytes[:] = 0
    for buffer, home in homes.items():
        if buffer.data is not None:
            home.bytes[:] = buffer.data
    for view, array in zip(views, inputs, strict=True):
        homes[view.buffer].bytes[:] = np.ascontiguousarray(array).reshape(-1).view(np.uint8)

    def guard_tables(word):
        if type(word) is np.ndarray:
            return guarded_copy(word, at_end)
        return [*map(guard_tables, word)] if type(word) is list or type(word).__module__ == abi.__name__ else word

    failed = False
    for part in (program.setup, program.main):
        steps = [s._replace(args=guard_tables(s.args), threads=1) if s.driver else s for s in part.steps]
        scratch = Guarded(abi.FRAME_BYTES + part.scratch_bytes, at_end)
        scratch.bytes[: abi.FRAME_BYTES] = 0
        with mock.patch.object(pool, "aligned", return_value=scratch.bytes):
            plan = Plan(
                steps, program.isa, part.scratch_bytes, lambda b: homes[b].bytes.ctypes.data, Ref(program.status)
            )
        index = 0
        while index < plan.count:
            index = plan.advance(index)
        failed |= index > plan.count
        assert scratch.is_intact()
    assert all(home.is_intact() for home in homes.values())
    arrays = (homes[view.buffer].bytes for view in results)
    outputs = {v.name: a.view(v.dtype.numpy).reshape(v.shape) for v, a in zip(graph.outputs, arrays, strict=True)}
    return None if failed else outputs
