"""Kernels cross-compiled for macOS on Arm. That shows what they need from the system, and not that they run there."""

import os
import pkgutil
from importlib import import_module

import llvmlite.binding as llvm
import pytest
from support import samples

from tosa_jit import kernels
from tosa_jit.graph.runtime.compiler import Compiler
from tosa_jit.kernels.kernel import LoopNest, Microkernel
from tosa_jit.kernels.matmul import Pairing, Peak
from tosa_jit.kernels.runtime import compiler, steps
from tosa_jit.kernels.runtime.symbols import undefined_symbols
from tosa_jit.kernels.targets.cpus import find_cpu

pytestmark = pytest.mark.skipif(os.name == "nt", reason="there, the scheduler is compiled with calls to Windows")
APPLE = find_cpu("aarch64")._replace(triple="arm64-apple-darwin23.0.0")
IN_LIBSYSTEM = {"sched_yield", "usleep", "memcpy", "memmove", "memset", "bzero"}
PER_KIND = 4


def loop_nests():
    contracts = [x.name for x in pkgutil.iter_modules(kernels.__path__, f"{kernels.__name__}.") if x.ispkg]
    modules = [steps, *map(import_module, contracts)]
    return sorted({x for module in modules for x in vars(module).values() if isinstance(x, LoopNest)}, key=repr)


def microkernels():
    """Those that the sample uses on Arm, by kind."""
    found, scheduler = {Peak: {Peak("f32", 2): None}}, Compiler(APPLE.stand_in(), threads=2, precise=False)
    for _, case in (*samples.corners(), *samples.operators()):
        for kernel in scheduler.program(case.graph).kernels:
            if isinstance(kernel, Microkernel):
                found.setdefault(type(kernel), {})[kernel] = None
    return {kind: list(each) for kind, each in found.items()}


def assert_needs_only_libsystem(kernel):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    features = ",".join(f"+{name}" for name in APPLE.features)
    machine = llvm.Target.from_triple(APPLE.triple).create_target_machine(features=features, opt=2, jit=True)
    code = compiler.object_code(kernel, APPLE.target, "kernel", machine)
    assert code.startswith(b"\xcf\xfa\xed\xfe\x0c\0\0\1"), "Mach-O for 64-bit Arm"
    assert undefined_symbols(code) <= IN_LIBSYSTEM, kernel


@pytest.mark.parametrize("nest", loop_nests(), ids=lambda nest: nest.function)
def test_each_loop_nest(nest):
    assert_needs_only_libsystem(nest)


def test_each_kind_of_microkernel():
    by_kind = microkernels()
    assert set(by_kind) == set(Microkernel.__subclasses__()) - {Pairing}  # which only AVX2 uses
    for each in by_kind.values():
        for kernel in each[:: max(1, len(each) // PER_KIND)]:
            assert_needs_only_libsystem(kernel)
