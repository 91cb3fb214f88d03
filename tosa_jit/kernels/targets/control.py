"""Numba intrinsics for the control instructions of the host's architecture."""

from typing import Any

import llvmlite.binding as llvm
from llvmlite import ir
from numba.core import cgutils

from tosa_jit.kernels.codegen.intrinsics import call_named, on_words

_WORD, _HALF = ir.IntType(64), ir.IntType(32)
_IS_X86 = llvm.get_process_triple().startswith("x86_64")
_IS_ARM = llvm.get_process_triple().startswith(("aarch64", "arm64"))

DEFAULT_FLOAT_MODE = 0x1F80 if _IS_X86 else 0  # round to nearest, keep subnormals and trap nothing


@on_words(0)
def pause(builder: Any) -> None:
    """Tell the core that this is a spin loop."""
    if _IS_X86:
        call_named(builder, "llvm.x86.sse2.pause")
    elif _IS_ARM:
        call_named(builder, "llvm.aarch64.hint", _HALF(1))


def _move_mxcsr(builder: Any, instruction: str, value: Any) -> Any:
    """x86 loads and stores its control register through memory."""
    slot = cgutils.alloca_once_value(builder, value)
    call_named(builder, f"llvm.x86.sse.{instruction}", builder.bitcast(slot, ir.IntType(8).as_pointer()))
    return builder.zext(builder.load(slot), _WORD)


@on_words(0)
def float_mode(builder: Any) -> Any:
    """This thread's floating-point control word: its rounding, flushing and traps."""
    if _IS_X86:
        return _move_mxcsr(builder, "stmxcsr", _HALF(0))
    getter = cgutils.get_or_insert_function(builder.module, ir.FunctionType(_WORD, []), "llvm.aarch64.get.fpcr")
    return builder.call(getter, []) if _IS_ARM else None


@on_words(1)
def set_float_mode(builder: Any, mode: Any) -> None:
    if _IS_X86:
        _move_mxcsr(builder, "ldmxcsr", builder.trunc(mode, _HALF))
    elif _IS_ARM:
        call_named(builder, "llvm.aarch64.set.fpcr", mode)
