"""Turns a kernel's description into object code."""

import functools
import threading
from concurrent.futures import Future
from importlib import import_module
from typing import Any

import llvmlite.binding as llvm

from tosa_jit.kernels.codegen.function import EMITTERS, Function
from tosa_jit.kernels.kernel import Kernel, LoopNest, Microkernel
from tosa_jit.kernels.runtime.floatmode import default_float_mode
from tosa_jit.kernels.runtime.symbols import undefined_symbols
from tosa_jit.kernels.targets import Target
from tosa_jit.kernels.targets.machine import instructions, target_machine

# All that object code may need from outside. A CPU that lacks an instruction calls the function of that name.
_MATHEMATICS = {name + suffix for name in ("fma", "floor", "ceil", "rint") for suffix in ("", "f")}
_WINDOWS = {"Sleep", "SwitchToThread", "__chkstk"}  # the last, from ntdll, grows the stack for a frame above a page
_C_LIBRARY = {"sched_yield", "usleep", "memcpy", "memmove", "memset", *_MATHEMATICS, *_WINDOWS}


def parse(text: str, machine: Any) -> Any:
    """IR as a module for that machine."""
    module = llvm.parse_assembly(text)
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    return module


def _optimise(module: Any, machine: Any) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)


def _numba_ir(nest: LoopNest) -> tuple[str, str]:
    """The IR that Numba makes of a loop nest, and its entry point's name."""
    from numba import cfunc, config

    function = getattr(import_module(nest.module), nest.function)
    # NUMBA_DISABLE_JIT is for debugging the user's own functions. A loop nest cannot run as Python.
    disabled, config.DISABLE_JIT = config.DISABLE_JIT, 0
    try:
        compiled = cfunc("int64(int64, int64, int64)", error_model="numpy", _nrt=False)(function)
    finally:
        config.DISABLE_JIT = disabled
    return compiled.inspect_llvm(), compiled.native_name


@functools.cache
def _uninterrupted(nest: LoopNest) -> tuple[str, str]:
    """Numba cannot recover from Ctrl-C in the middle of its imports, so it runs on a thread that gets no signals."""
    outcome: Future[tuple[str, str]] = Future()

    def compile_nest() -> None:
        try:
            outcome.set_result(_numba_ir(nest))
        except BaseException as error:
            outcome.set_exception(error)

    try:
        threading.Thread(target=compile_nest, name="tosa_jit-numba").start()
    except RuntimeError:  # the system has no more threads, or Python is exiting
        compile_nest()
    return outcome.result()


def _nest_module(nest: LoopNest, symbol: str, machine: Any) -> Any:
    """Compile with Numba, and keep only the entry point: what is left of its error handling is then dead code."""
    text, entry = _uninterrupted(nest)
    from tosa_jit.kernels.targets import control  # which imports Numba

    module = parse(text, machine)
    module.link_in(parse(control.definitions(machine.triple), machine))
    for item in (*module.functions, *module.global_variables):
        if item.name == entry:
            item.name = symbol
        elif not item.is_declaration:
            item.linkage = llvm.Linkage.internal
    return module


def _microkernel_module(kernel: Microkernel, target: Target, symbol: str, machine: Any) -> Any:
    import_module(f"{type(kernel).__module__}.tile")
    function = Function(symbol, instructions(target))
    EMITTERS[type(kernel)](function, kernel)
    return parse(function.finish(), machine)


def build(kernel: Kernel, target: Target, symbol: str, machine: Any) -> Any:
    """Return the optimised module that defines `symbol`, for LLVM's `machine`."""
    if isinstance(kernel, Microkernel):
        module = _microkernel_module(kernel, target, symbol, machine)
    else:
        assert isinstance(kernel, LoopNest)
        module = _nest_module(kernel, symbol, machine)
    module.verify()
    _optimise(module, machine)
    return module


@default_float_mode()
def object_code(kernel: Kernel, target: Target, symbol: str, machine: Any = None) -> bytes:
    """For this process, unless `machine` describes another CPU or system."""
    machine = machine or target_machine(target)
    code = bytes(machine.emit_object(build(kernel, target, symbol, machine)))
    if needed := undefined_symbols(code) - _C_LIBRARY:
        raise RuntimeError(f"{kernel} would need the symbols {sorted(needed)}, which another process may lack")
    return code


@default_float_mode()
def assembly(kernel: Kernel, target: Target) -> str:
    machine = target_machine(target)
    return str(machine.emit_assembly(build(kernel, target, type(kernel).__name__, machine)))
