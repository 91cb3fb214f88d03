"""Turns a kernel's description into object code."""

import functools
from importlib import import_module
from typing import Any

import llvmlite.binding as llvm

from tosa_jit.kernels.bodies import Driver, Kernel
from tosa_jit.kernels.function import Body
from tosa_jit.kernels.isa import Isa, host_features

# All that object code may need from outside. Every process has them.
_C_LIBRARY = {"sched_yield", "usleep", "Sleep", "SwitchToThread", "memcpy", "memmove", "memset"}


@functools.cache
def _machine(isa: Isa) -> Any:
    """The host, less what `isa` excludes; or, for an instruction set that the host lacks, a CPU that has it."""
    cpu, features = "", [f"+{name}" for name in isa.needs]
    if host_features().issuperset(isa.needs):
        cpu, features = llvm.get_host_cpu_name(), [*llvm.get_host_cpu_features().flatten().split(","), *features]
        if "avx512f" in host_features() and isa.vector_bytes < 64:
            features.append("-avx512f")
    target = llvm.Target.from_triple(llvm.get_process_triple())
    return target.create_target_machine(cpu=cpu, features=",".join(features), opt=2, jit=True)


def _optimise(module: Any, machine: Any) -> None:
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_vectorization = options.slp_vectorization = options.loop_unrolling = False
    builder = llvm.create_pass_builder(machine, options)
    builder.getModulePassManager().run(module, builder)


def _driver_module(driver: Driver, symbol: str) -> Any:
    """Compile with Numba, and keep only the entry point: what is left of its error handling is then dead code."""
    from numba import cfunc

    function = getattr(import_module(driver.module), driver.function)
    compiled = cfunc("int64(int64, int64, int64)", error_model="numpy", _nrt=False)(function)
    module = llvm.parse_assembly(compiled.inspect_llvm())
    for item in (*module.functions, *module.global_variables):
        if item.name == compiled.native_name:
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
    needed = {f.name for f in module.functions if f.is_declaration and not f.name.startswith("llvm.")} - _C_LIBRARY
    if needed:
        raise RuntimeError(f"{kernel} would need the symbols {sorted(needed)}, which another process may lack")
    return module, machine


def object_code(kernel: Kernel, isa: Isa, symbol: str) -> bytes:
    module, machine = build(kernel, isa, symbol)
    return bytes(machine.emit_object(module))
