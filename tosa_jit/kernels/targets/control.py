"""Numba intrinsics for the control instructions of an architecture.

Numba compiles only for the host, and a loop nest may be meant for another architecture. So each intrinsic calls an
empty, weak function, and the compiler links in the `definitions` for the architecture that it wants.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from tosa_jit.kernels.codegen.intrinsics import call_named, on_words
from tosa_jit.kernels.targets.cpus import ARM, X86, architecture

_WORD, _HALF = ir.IntType(64), ir.IntType(32)
_SIGNATURE = ir.FunctionType(_WORD, [_WORD])
_DEFAULT_MXCSR = _HALF(0x1F80)

DEFAULT_FLOAT_MODE = 0  # round to nearest, keep subnormals and trap nothing


def _call_placeholder(builder: Any, name: str, word: Any) -> Any:
    function = cgutils.get_or_insert_function(builder.module, _SIGNATURE, f"tosa.{name}")
    if function.is_declaration:
        function.linkage = "weak"
        function.attributes.add("nounwind")
        ir.IRBuilder(function.append_basic_block()).ret(_WORD(0))
    return builder.call(function, [word])


@on_words(0)
def pause(builder: Any) -> None:
    """Tell the core that this is a spin loop."""
    _call_placeholder(builder, "pause", _WORD(0))


@on_words(0)
def float_mode(builder: Any) -> Any:
    """The bits in which this thread's rounding, flushing and traps differ from the default."""
    return _call_placeholder(builder, "float_mode", _WORD(0))


@on_words(1)
def set_float_mode(builder: Any, mode: Any) -> None:
    _call_placeholder(builder, "set_float_mode", mode)


class _Controls:
    """Emits the body of each intrinsic. On an architecture that we do not know, they do nothing."""

    def __init__(self, function: Any) -> None:
        self.builder, (self.word,) = ir.IRBuilder(function.append_basic_block()), function.args

    def pause(self) -> None:
        pass

    def float_mode(self) -> Any:
        pass

    def set_float_mode(self) -> None:
        pass


class _X86Controls(_Controls):
    def pause(self) -> None:
        call_named(self.builder, "llvm.x86.sse2.pause")

    def float_mode(self) -> Any:
        return self.builder.zext(self.builder.xor(self._move_mxcsr("stmxcsr", _HALF(0)), _DEFAULT_MXCSR), _WORD)

    def set_float_mode(self) -> None:
        self._move_mxcsr("ldmxcsr", self.builder.xor(self.builder.trunc(self.word, _HALF), _DEFAULT_MXCSR))

    def _move_mxcsr(self, instruction: str, value: Any) -> Any:
        """x86 loads and stores its control register through memory."""
        slot = self.builder.alloca(_HALF)
        self.builder.store(value, slot)
        call_named(self.builder, f"llvm.x86.sse.{instruction}", self.builder.bitcast(slot, ir.IntType(8).as_pointer()))
        return self.builder.load(slot)


class _ArmControls(_Controls):
    def pause(self) -> None:
        call_named(self.builder, "llvm.aarch64.hint", _HALF(1))

    def float_mode(self) -> Any:
        getter = ir.Function(self.builder.module, ir.FunctionType(_WORD, []), "llvm.aarch64.get.fpcr")
        return self.builder.call(getter, [])

    def set_float_mode(self) -> None:
        call_named(self.builder, "llvm.aarch64.set.fpcr", self.word)


def definitions(triple: str) -> str:
    """A module, as text, whose functions replace the placeholders."""
    module, kind = ir.Module(), {X86: _X86Controls, ARM: _ArmControls}.get(architecture(triple), _Controls)
    for emit in (kind.pause, kind.float_mode, kind.set_float_mode):
        body = kind(ir.Function(module, _SIGNATURE, f"tosa.{emit.__name__}"))
        body.builder.ret(emit(body) or _WORD(0))
    return str(module)
