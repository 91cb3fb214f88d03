"""Gives the address of a kernel's machine code, from this process, the disk cache or the compiler."""

import functools
import hashlib
import os
import threading
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from tosa_jit.garbage import rarely_collecting
from tosa_jit.kernels.kernel import Kernel, LoopNest
from tosa_jit.kernels.runtime import cache
from tosa_jit.kernels.targets import PORTABLE, Target, host_features

_loaded: dict[tuple[Kernel, Target], int] = {}
_lock = threading.RLock()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)


@functools.cache
def _engine() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(jit=True)
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)


@functools.cache
def toolchain_digest() -> bytes:
    """All that shapes object code besides the kernel's description. Numba's version is read without importing it."""
    numba = find_spec("numba")
    release = Path(numba.origin).with_name("_version.py").read_bytes() if numba and numba.origin else b""
    host = llvmlite.__version__, llvm.get_process_triple(), llvm.get_host_cpu_name(), sorted(host_features())
    return hashlib.sha256(cache.source_digest("kernels") + release + repr(host).encode()).digest()


def address(kernel: Kernel, target: Target) -> int:
    """Return where the kernel's code is. It stays there for the life of the process."""
    if isinstance(kernel, LoopNest):
        target = PORTABLE
    key = kernel, target
    if found := _loaded.get(key):
        return found
    with _lock:
        if key not in _loaded:
            _loaded[key] = _load(kernel, target)
        return _loaded[key]


def _load(kernel: Kernel, target: Target) -> int:
    engine = _engine()
    package = kernel.module.split(".")[1] if isinstance(kernel, LoopNest) else "kernels"
    name = hashlib.sha256(
        toolchain_digest() + cache.source_digest(package) + repr((kernel, target)).encode()
    ).hexdigest()[: cache.NAME_LENGTH]
    symbol = f"tosa_{type(kernel).__name__.lower()}_{name}"
    code = cache.read(name)
    if code is None:
        with rarely_collecting():
            from tosa_jit.kernels.runtime import compiler

            code = compiler.object_code(kernel, target, symbol)
        if cache.sources_are_unchanged("kernels", package):
            cache.write(name, code)
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    return int(engine.get_function_address(symbol))
