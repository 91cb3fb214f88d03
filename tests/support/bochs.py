"""Runs the kernels of an AVX-512 CPU on any x86-64 Linux host, in Bochs.

The guest sees this process's memory at the same addresses, so a routine runs in it unchanged, on one thread.
"""

import atexit
import contextlib
import ctypes
import functools
import os
import sys
from pathlib import Path
from unittest import mock

import llvmlite.binding as llvm
import numpy as np

from tosa_jit.kernels import targets
from tosa_jit.kernels.runtime import loader, pool, routine
from tosa_jit.kernels.runtime.memory import address_of
from tosa_jit.kernels.runtime.steps import RUN
from tosa_jit.kernels.targets import machine

_PAGE, _GIB = 1 << 12, 1 << 30
_WRITABLE, _HUGE = 0x63, 0x80  # bits of a page table entry: present, writable, accessed and dirty; a whole GiB
_TABLES, _STACK_BYTES = 64, 1 << 20
_HLT = 0xF4
_SAPPHIRE_RAPIDS = ctypes.c_int64(30)  # among the CPU models of Bochs. The default, Cannon Lake, has no VNNI


def _import():
    """The wheel names two functions of glibc 2.38 that it never calls here, so they are bound lazily.

    The binding has no setting for the CPU model, so Bochs's own `bx_param_num_c::set_range` and `set` choose it.
    """
    flags = sys.getdlopenflags()
    sys.setdlopenflags(os.RTLD_LAZY)
    try:
        import bochscpu
        import bochscpu.memory
    finally:
        sys.setdlopenflags(flags)
    library = ctypes.CDLL(bochscpu._bochscpu.__file__, os.RTLD_LAZY)
    library.sim_get_param_enum.restype = ctypes.c_void_p
    model = ctypes.c_void_p(library.sim_get_param_enum(b"cpu.model"))
    library["_ZN14bx_param_num_c9set_rangeEmm"](model, _SAPPHIRE_RAPIDS, _SAPPHIRE_RAPIDS)
    library["_ZN14bx_param_num_c3setEl"](model, _SAPPHIRE_RAPIDS)
    return bochscpu


def _pages(size):
    raw = np.zeros(size + _PAGE, np.uint8)
    return raw[-raw.ctypes.data % _PAGE :][:size]


class _Guest:
    """A CPU in long mode. Its first physical GiB holds the page tables, and each other one is a GiB of ours."""

    def __init__(self):
        self.bochs = _import()
        self.tables = _pages(_TABLES * _PAGE).view(np.uint64).reshape(_TABLES, -1)
        self.homes = [self.tables.ctypes.data]  # for each physical GiB, our address
        self.stack, self.halt = _pages(_STACK_BYTES), _pages(_PAGE)
        self.halt[:] = _HLT
        self.session, self.hook, self.fault = self.bochs.Session(), self.bochs.Hook(), None
        self.session.missing_page_handler = self._lend_page
        self.hook.hlt = lambda session, _cpu: session.stop()
        self.hook.exception = self._stop_at_fault

    def _lend_page(self, physical):
        page = physical & -_PAGE
        self.bochs.memory.page_insert(page, self.homes[page // _GIB] + page % _GIB)

    def _stop_at_fault(self, session, _cpu, vector, _code):
        self.fault = self.fault or f"exception {vector} at {session.cpu.rip:#x}"
        session.stop()

    def _map_process(self):
        for line in Path("/proc/self/maps").read_text().splitlines():
            start, stop = (int(text, 16) for text in line.split()[0].split("-"))
            for home in range(start & -_GIB, min(stop, 1 << 47), _GIB):
                if home in self.homes[1:]:
                    continue
                top, (outer, inner) = self.tables[0], divmod(home // _GIB, 512)
                if not top[outer]:
                    top[outer] = (np.count_nonzero(top) + 1) * _PAGE | _WRITABLE
                self.tables[int(top[outer]) // _PAGE, inner] = len(self.homes) * _GIB | _WRITABLE | _HUGE
                self.homes.append(home)

    def _segment(self, selector, attributes):
        segment = self.bochs.Segment()
        segment.present, segment.selector, segment.limit, segment.attr = True, selector, 0xFFFFFFFF, attributes
        return segment

    def call(self, function, *args):
        """Call machine code with three words, and return one."""
        self._map_process()
        state = self.bochs.State()
        state.cr0, state.cr3, state.efer = 0x80010033, 0, 0x500  # paging and long mode
        state.cr4, state.xcr0 = 0x40620, 0xE7  # the registers of SSE, AVX and AVX-512
        state.rflags, state.mxcsr, state.mxcsr_mask = 2, 0x1F80, 0xFFFF  # rounding to nearest, and no traps
        state.cs = self._segment(0x10, 0x209B)
        state.ss = state.ds = state.es = self._segment(0x18, 0xC093)
        self.stack.view(np.uint64)[-1] = self.halt.ctypes.data
        state.rip, state.rsp = function, self.stack.ctypes.data + _STACK_BYTES - 8
        state.rdi, state.rsi, state.rdx = args
        self.session.cpu.state, self.fault = state, None
        self.session.run([self.hook])
        assert self.fault is None, self.fault
        return int(np.uint64(self.session.cpu.rax).view(np.int64))


@functools.cache
def guest():
    made = _Guest()
    atexit.register(vars(made).clear)  # the callbacks form a cycle, which the binding would report as a leak
    return made


@contextlib.contextmanager
def compiling_for(cpu):
    """Have the package take the host for LLVM's `cpu`: "cascadelake", or one that also has VBMI."""
    features = llvm.FeatureMap(dict.fromkeys(targets.AVX512.needs, True), avx512vbmi=cpu != "cascadelake")
    caches = targets.host_features, machine.target_machine, loader.toolchain_digest

    def forget():
        for cached in caches:
            cached.cache_clear()

    with (
        mock.patch.object(llvm, "get_host_cpu_name", lambda: cpu),
        mock.patch.object(llvm, "get_host_cpu_features", lambda: features),
        mock.patch.object(loader, "_loaded", _loaded(cpu)),
        mock.patch.dict(os.environ, TOSA_JIT_ISA="avx512"),
    ):
        forget()
        try:
            yield
        finally:
            forget()


@functools.cache
def _loaded(_cpu):
    return {}


@contextlib.contextmanager
def emulating(cpu):
    """Compile for `cpu`, and run every routine in the guest."""
    run = loader.address(RUN, targets.PORTABLE)

    def advance(self, index=0):
        return guest().call(run, address_of(self._record), index, 1)

    pool.entry_point(RUN)
    with (
        compiling_for(cpu),
        mock.patch.object(routine.Routine, "advance", advance),
        mock.patch.object(routine.Routine, "start", property(lambda _: None, lambda *_: None), create=True),
    ):
        yield
