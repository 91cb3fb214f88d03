"""Turns a kernel's description into object code."""

import functools
import threading
from concurrent.futures import Future
from importlib import import_module
from typing import Any

import llvmlite.binding as llvm

from tosa_jit.kernels.bodies import Driver, Kernel
from tosa_jit.kernels.function import Body
from tosa_jit.kernels.isa import Isa, host_features
from tosa_jit.kernels.runtime.floatmode import default_float_mode
from tosa_jit.kernels.runtime.symbols import undefined_symbols

# All that object code may need from outside. A CPU that lacks an instruction calls the function of that name.
_MATHEMATICS = {name + suffix for name in ("fma", "floor", "ceil", "rint") for suffix in ("", "f")}
_C_LIBRARY = {"sched_yield", "usleep", "Sleep", "SwitchToThread", "memcpy", "memmove", "memset", *_MATHEMATICS}


@functools.cache
def _machine(isa: Isa) -> Any:
    """The host, less what `isa` excludes; or, for an instruction set that the host lacks, a CPU that has it."""
    cpu, features, triple = "", [f"+{name}" for name in isa.needs], llvm.get_process_triple()
    # A CPU's name implies features that the system may have off. Only on x86 does LLVM list those, to take them away.
    if host_features().issuperset(isa.needs) and triple.startswith("x86_64"):
        cpu, features = llvm.get_host_cpu_name(), [*llvm.get_host_cpu_features().flatten().split(","), *features]
        if "avx512f" in host_features() and isa.vector_bytes < 64:
            features.append("-avx512f")
    return llvm.Target.from_triple(triple).create_target_machine(cpu=cpu, features=",".join(features), opt=2, jit=True)


def _optimise(module: Any, machine: Any) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)


def _numba_ir(driver: Driver) -> tuple[str, str]:
    """The IR that Numba makes of a driver, and its entry point's name."""
    from numba import cfunc, config

    function = getattr(import_module(driver.module), driver.function)
    # NUMBA_DISABLE_JIT is for debugging the user's own functions. A driver cannot run as Python.
    disabled, config.DISABLE_JIT = config.DISABLE_JIT, 0
    try:
        compiled = cfunc("int64(int64, int64, int64)", error_model="numpy", _nrt=False)(function)
    finally:
        config.DISABLE_JIT = disabled
    return compiled.inspect_llvm(), compiled.native_name


def _uninterrupted(driver: Driver) -> tuple[str, str]:
    """Numba cannot recover from Ctrl-C in the middle of its imports, so it runs on a thread that gets no signals."""
    outcome: Future[tuple[str, str]] = Future()

    def compile_driver() -> None:
        try:
            outcome.set_result(_numba_ir(driver))
        except BaseException as error:
            outcome.set_exception(error)

    try:
        threading.Thread(target=compile_driver, name="tosa_jit-numba").start()
    except RuntimeError:  # the system has no more threads, or Python is exiting
        compile_driver()
    return outcome.result()


def _driver_module(driver: Driver, symbol: str) -> Any:
    """Compile with Numba, and keep only the entry point: what is left of its error handling is then dead code."""
    text, entry = _uninterrupted(driver)
    module = llvm.parse_assembly(text)
    for item in (*module.functions, *module.global_variables):
        if item.name == entry:
            item.name = symbol
        elif not item.is_declaration:
            item.linkage = llvm.Linkage.internal
    return module


def build(kernel: Kernel, isa: Isa, symbol: str) -> tuple[Any, Any]:
    """Return the optimised module that defines `symbol`, and the machine that it is for."""
    machine = _machine(isa)
    if isinstance(kernel, Driver):
        module = _driver_module(kernel, symbol)
    else:
        body = Body(symbol, isa)
        import_module(f"tosa_jit.kernels.{type(kernel).__name__.lower()}").emit(body, kernel)
        module = llvm.parse_assembly(body.finish())
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    module.verify()
    _optimise(module, machine)
    return module, machine


@default_float_mode()
def object_code(kernel: Kernel, isa: Isa, symbol: str) -> bytes:
    module, machine = build(kernel, isa, symbol)
    code = bytes(machine.emit_object(module))
    if needed := undefined_symbols(code) - _C_LIBRARY:
        raise RuntimeError(f"{kernel} would need the symbols {sorted(needed)}, which another process may lack")
    return code
