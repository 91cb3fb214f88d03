"""The instruction sets that kernels are built for. Nothing outside this folder knows one.

A target is one row of TARGETS: what the scheduler may assume, its table of costs, and the class that emits the few
operations which LLVM does not find by itself. Every target gives the same results.
"""

import ctypes
import functools
import os
from typing import NamedTuple

import llvmlite.binding as llvm
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from tosa_jit.errors import InputError


class Rates(NamedTuple):
    """What a core does in a cycle. The scheduler's costs read nothing else about it."""

    products: float  # vector multiply-accumulates
    loads: float
    instructions: float
    latency: float  # in cycles, of a multiply-accumulate
    cache_bytes: float  # from the second-level cache
    # Integer multiplications for each byte of a vector: in Winograd's products, and directly on bytes and on i16.
    winograd: float
    direct_bytes: float
    direct_words: float


class Target(NamedTuple):
    name: str
    instructions: str  # the module in this folder, and its subclass of `portable.Instructions`
    needs: tuple[str, ...]  # LLVM's names of the CPU features that those instructions use
    vector_bytes: int
    registers: int
    rates: Rates
    cache_size: int  # of the second level, on most CPUs that have it
    byte_dot: str = ""  # how a dot product of four bytes reads its left operand: "unsigned", "signed", or there is none
    pairs_bytes: bool = False  # it has the multiplication of `matmul.PAIRED`
    has_squares: bool = False  # it has the multiplication of `matmul.SQUARES`
    slow_look_up: bool = False  # reading a table of 256 bytes takes so many instructions that it had best stand alone
    has_spare_pipes: bool = False  # simple vector instructions run beside the products at no cost
    marks: tuple[str, ...] = ()  # features that it does not use, but that tell the CPUs which it is tuned for


_WITH_DOT = Rates(2, 2, 4, 4.3, 32, winograd=1, direct_bytes=2.4, direct_words=1)
_WITHOUT_DOT = Rates(2, 2, 4, 4.3, 32, winograd=0.75, direct_bytes=0.9, direct_words=0.9)
_MIB = 1 << 20
_AVX2 = ("avx2", "fma", "f16c")
_AVX512 = (*_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512vnni")

AVX512 = Target("avx512", "x86.Avx512Vbmi", (*_AVX512, "avx512vbmi"), 64, 32, _WITH_DOT, _MIB, "unsigned")
AVX512_OF_ZEN = AVX512._replace(has_spare_pipes=True, marks=("sse4a",))
AVX512_WITHOUT_VBMI = AVX512._replace(instructions="x86.Vnni", needs=_AVX512, slow_look_up=True)
AVX_VNNI = Target("avxvnni", "x86.Vnni", (*_AVX2, "avxvnni"), 32, 16, _WITH_DOT, _MIB, "unsigned", slow_look_up=True)
AVX2 = Target("avx2", "x86.Avx2", _AVX2, 32, 16, _WITHOUT_DOT, _MIB // 2, pairs_bytes=True, slow_look_up=True)
NEON = Target("neon", "arm.Neon", ("neon", "dotprod"), 16, 32, _WITH_DOT, _MIB, "signed")
I8MM = NEON._replace(
    name="i8mm",
    instructions="arm.I8mm",
    needs=(*NEON.needs, "i8mm"),
    rates=_WITH_DOT._replace(direct_bytes=4),
    has_squares=True,
)
PORTABLE = Target("portable", "portable.Instructions", (), 16, 16, _WITHOUT_DOT, _MIB // 2)
# AVX-512's tiles and layouts in portable instructions, so that any machine can test them.
AVX512_MODEL = AVX512_OF_ZEN._replace(name="avx512-model", instructions=PORTABLE.instructions, needs=(), marks=())

# The best comes first, and a cap allows all that follow it.
TARGETS = (AVX512_OF_ZEN, AVX512, AVX512_WITHOUT_VBMI, AVX_VNNI, AVX2, I8MM, NEON, PORTABLE)


# Where Linux reports Arm's features: the entry of the auxiliary vector, and the bit.
HWCAP_BITS = {"neon": (16, 1), "dotprod": (16, 20), "i8mm": (26, 13)}


@functools.cache
def host_features() -> frozenset[str]:
    """LLVM does not report Arm's dot products, so NumPy and Linux are asked. On Apple's CPUs, i8mm is no faster."""
    found, triple = (
        {name for name, present in llvm.get_host_cpu_features().items() if present},
        llvm.get_process_triple(),
    )
    if triple.startswith(("aarch64", "arm64")) and _multiarray_umath.__cpu_features__.get("ASIMDDP"):
        found.update(I8MM.needs if "linux" in triple and _linux_reports("i8mm") else NEON.needs)
    return frozenset(found)


def _linux_reports(feature: str) -> bool:
    entry, bit = HWCAP_BITS[feature]
    return bool(ctypes.CDLL(None).getauxval(ctypes.c_ulong(entry)) >> bit & 1)


def runnable() -> list[str]:
    """The values of TOSA_JIT_ISA that select distinct targets on this machine, the fastest first."""
    names = list(dict.fromkeys(target.name for target in TARGETS if host_features().issuperset(target.needs)))
    return names if AVX512.name in names else [*names, AVX512_MODEL.name]


def current() -> Target:
    """The best target of this machine that TOSA_JIT_ISA allows."""
    cap = os.environ.get("TOSA_JIT_ISA") or TARGETS[0].name
    if cap == AVX512_MODEL.name:
        return AVX512_MODEL
    names = [target.name for target in TARGETS]
    if cap not in names:
        raise InputError(f"TOSA_JIT_ISA is {cap!r}; expected one of {', '.join(dict.fromkeys(names))}")
    allowed = TARGETS[names.index(cap) :]
    return next(target for target in allowed if host_features().issuperset(target.needs + target.marks))
