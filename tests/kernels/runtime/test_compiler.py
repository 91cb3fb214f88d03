"""Compiling under unusual conditions, and for other systems."""

import sys

import llvmlite.binding as llvm
import pytest
from support.workflow import finish, start_python

from tosa_jit.kernels import targets
from tosa_jit.kernels.kernel import LoopNest
from tosa_jit.kernels.matmul import Peak
from tosa_jit.kernels.runtime import compiler
from tosa_jit.kernels.runtime.symbols import undefined_symbols
from tosa_jit.kernels.targets import machine

RUN = """
import tosa_jit
from support.workflow import doubling
def run():
    assert tosa_jit.execute(doubling(), [[[1, 2, 3, 4]]], threads=1)["y"].tolist() == [[2, 4, 6, 8]]
"""
CTRL_C_IN_NUMBAS_IMPORT = """
import os, signal, sys, time
class Interrupter:
    def find_spec(self, name, *_):
        if name == "numba.core.typed_passes":
            sys.meta_path.remove(self)
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.1)
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Interrupter())
try:
    run()
except KeyboardInterrupt:
    run()
    print("retried")
"""
HIDDEN_CALLS = """
declare float @llvm.fma.f32(float, float, float)
declare void @a_function_with_a_long_name()
define float @kernel(float %x) {
    call void @a_function_with_a_long_name()
    %y = frem float %x, 3.0
    ret float %y
}
"""


def test_numba_disable_jit_does_not_stop_a_cold_run(tmp_path):
    finish(start_python(RUN + "run()", TOSA_JIT_CACHE_DIR=tmp_path, NUMBA_DISABLE_JIT=1))


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGINT")
def test_a_retry_after_ctrl_c_in_the_first_compilation(tmp_path):
    assert finish(start_python(RUN + CTRL_C_IN_NUMBAS_IMPORT, TOSA_JIT_CACHE_DIR=tmp_path)) == "retried\n"


@pytest.mark.parametrize("triple", ["x86_64-unknown-linux-gnu", "arm64-apple-darwin", "x86_64-pc-windows-msvc"])
def test_calls_that_only_the_object_shows_are_found(triple):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    module = llvm.parse_assembly(HIDDEN_CALLS)
    module.triple = triple
    code = llvm.Target.from_triple(triple).create_target_machine().emit_object(module)
    assert undefined_symbols(code) - {"_fltused"} == {"a_function_with_a_long_name", "fmodf"}


def test_a_frame_of_several_pages_compiles_for_windows():
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    windows = llvm.Target.from_triple("x86_64-pc-windows-msvc-elf").create_target_machine(jit=True)
    code = compiler.object_code(LoopNest("tosa_jit.datagen.loops", "random"), targets.PORTABLE, "kernel", windows)
    assert "__chkstk" in undefined_symbols(code)


def test_code_that_needs_an_unknown_symbol_is_refused(monkeypatch):
    monkeypatch.setattr(compiler, "build", lambda *_: llvm.parse_assembly(HIDDEN_CALLS))
    with pytest.raises(RuntimeError, match="fmodf"):
        compiler.object_code(Peak("f32", 2), targets.PORTABLE, "kernel")


def test_a_cpu_name_brings_no_feature_that_the_system_does_not_report(monkeypatch):
    """Neoverse V1 has SVE, which a system may have off."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    monkeypatch.setattr(llvm, "get_process_triple", lambda: "aarch64-unknown-linux-gnu")
    monkeypatch.setattr(llvm, "get_host_cpu_name", lambda: "neoverse-v1")
    monkeypatch.setattr(llvm, "get_host_cpu_features", lambda: llvm.FeatureMap(neon=True))
    monkeypatch.setattr(machine, "host_features", lambda: frozenset(targets.NEON.needs))
    product = "define <2 x i64> @f(<2 x i64> %a) { %b = mul <2 x i64> %a, %a\n ret <2 x i64> %b }"
    assembly = machine.target_machine.__wrapped__(targets.NEON).emit_assembly(llvm.parse_assembly(product))
    assert "mul" in assembly and "z0" not in assembly
