"""LLVM's description of the CPU that a target is compiled for."""

import functools
from importlib import import_module
from typing import Any

import llvmlite.binding as llvm

from tosa_jit.kernels.targets import Target, host_features
from tosa_jit.kernels.targets.portable import Instructions


def instructions(target: Target) -> Instructions:
    module, name = target.instructions.split(".")
    found: Instructions = getattr(import_module(f"{__package__}.{module}"), name)(target)
    return found


@functools.cache
def target_machine(target: Target) -> Any:
    """The host, less what the target excludes; or, for a target that the host lacks, a CPU that has it."""
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    cpu, features, triple = "", [f"+{name}" for name in target.needs], llvm.get_process_triple()
    # A CPU's name implies features that the system may have off. Only on x86 does LLVM list those, to take them away.
    if host_features().issuperset(target.needs) and triple.startswith("x86_64"):
        cpu, features = llvm.get_host_cpu_name(), [*llvm.get_host_cpu_features().flatten().split(","), *features]
        if "avx512f" in host_features() and target.vector_bytes < 64:
            features.append("-avx512f")
    return llvm.Target.from_triple(triple).create_target_machine(cpu=cpu, features=",".join(features), opt=2, jit=True)
