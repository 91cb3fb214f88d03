"""Emits the code with which a program asks whether its CPU has the features that it was compiled for."""

from typing import Any, NamedTuple

import llvmlite.binding as llvm
from llvmlite import ir

from tosa_jit.kernels.targets import HWCAP_BITS
from tosa_jit.kernels.targets.cpus import X86, Cpu, architecture

_WORD, _HALF, _FLAG = ir.IntType(64), ir.IntType(32), ir.IntType(1)
_EAX, _EBX, _ECX = range(3)
_EXTENDED = 0x80000000  # the leaves from here on are counted apart
_YMM, _ZMM = 0x06, 0xE6  # the bits of XCR0 that say that the system saves those registers


class _CpuidBit(NamedTuple):
    leaf: int
    register: int
    bit: int
    state: int = 0
    subleaf: int = 0  # one that the CPU lacks reads as zeros


_HAS_XGETBV = _CpuidBit(1, _ECX, 27)
_CPUID_BITS = {
    "fma": _CpuidBit(1, _ECX, 12, _YMM),
    "movbe": _CpuidBit(1, _ECX, 22),
    "popcnt": _CpuidBit(1, _ECX, 23),
    "f16c": _CpuidBit(1, _ECX, 29, _YMM),
    "bmi": _CpuidBit(7, _EBX, 3),
    "avx2": _CpuidBit(7, _EBX, 5, _YMM),
    "bmi2": _CpuidBit(7, _EBX, 8),
    "avx512f": _CpuidBit(7, _EBX, 16, _ZMM),
    "avx512dq": _CpuidBit(7, _EBX, 17, _ZMM),
    "avx512bw": _CpuidBit(7, _EBX, 30, _ZMM),
    "avx512vl": _CpuidBit(7, _EBX, 31, _ZMM),
    "avx512vbmi": _CpuidBit(7, _ECX, 1, _ZMM),
    "avx512vnni": _CpuidBit(7, _ECX, 11, _ZMM),
    "avxvnni": _CpuidBit(7, _EAX, 4, _YMM, subleaf=1),
    "lzcnt": _CpuidBit(_EXTENDED + 1, _ECX, 5),
}


def feature_test(module: Any, name: str, cpu: Cpu) -> Any:
    """Define a private function that returns whether the CPU that runs it has `cpu.features`, as an i1."""
    function = ir.Function(module, ir.FunctionType(_FLAG, []), name)
    function.linkage = "internal"
    builder = ir.IRBuilder(function.append_basic_block())
    if architecture(cpu.triple) == X86:
        _ask_cpuid(builder, [_CPUID_BITS[feature] for feature in cpu.features])
    elif "linux" in cpu.triple:  # every Arm CPU that runs macOS has the dot product
        getauxval = ir.Function(module, ir.FunctionType(_WORD, [_WORD]), "getauxval")
        for entry, bit in (HWCAP_BITS[feature] for feature in cpu.features):
            _require_bits(builder, builder.call(getauxval, [_WORD(entry)]), 1 << bit)
    builder.ret(_FLAG(True))
    return function


def _require(builder: Any, condition: Any) -> None:
    with builder.if_then(builder.not_(condition)):
        builder.ret(_FLAG(False))


def _require_bits(builder: Any, value: Any, mask: int) -> None:
    _require(builder, builder.icmp_unsigned("==", builder.and_(value, value.type(mask)), value.type(mask)))


def _ask_cpuid(builder: Any, wanted: list[_CpuidBit]) -> None:
    llvm.initialize_native_asmparser()
    state = max([bit.state for bit in wanted], default=0)
    wanted = [*wanted, _HAS_XGETBV] if state else wanted
    for leaf, subleaf in sorted({(bit.leaf, bit.subleaf) for bit in wanted}):  # a hypervisor makes each CPUID slow
        highest = _cpuid(builder, leaf & _EXTENDED)[_EAX]
        _require(builder, builder.icmp_unsigned(">=", highest, _HALF(leaf)))
        registers = _cpuid(builder, leaf, subleaf)
        for bit in wanted:
            if (bit.leaf, bit.subleaf) == (leaf, subleaf):
                _require_bits(builder, registers[bit.register], 1 << bit.bit)
    if state:
        signature = ir.FunctionType(_HALF, [_HALF])
        _require_bits(builder, builder.asm(signature, "xgetbv", "={ax},{cx},~{dx}", [_HALF(0)], True), state)


def _cpuid(builder: Any, leaf: int, subleaf: int = 0) -> list[Any]:
    signature = ir.FunctionType(ir.LiteralStructType([_HALF] * 4), [_HALF] * 2)
    operands = [_HALF(leaf), _HALF(subleaf)]
    registers = builder.asm(signature, "cpuid", "={ax},={bx},={cx},={dx},{ax},{cx}", operands, side_effect=True)
    return [builder.extract_value(registers, number) for number in range(4)]
