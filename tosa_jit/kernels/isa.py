"""The instruction sets that kernels are built for, and the choice among them."""

import functools
import os
from typing import NamedTuple

import llvmlite.binding as llvm

from tosa_jit.errors import InputError


class Isa(NamedTuple):
    """What kernels may assume. Every path gives the same results."""

    name: str
    vector_bytes: int
    registers: int
    needs: tuple[str, ...] = ()  # LLVM's names of the CPU features whose intrinsics the path uses
    byte_dot: str = ""  # how a four-byte dot product reads its left operand: "unsigned", "signed", or it has none

    def uses(self, feature: str) -> bool:
        return feature in self.needs


_AVX2 = ("avx2", "fma", "f16c")
AVX512 = Isa("avx512", 64, 32, (*_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512vnni"), "unsigned")
AVX2 = Isa("avx2", 32, 16, _AVX2)
PORTABLE = Isa("portable", 16, 16)
# AVX-512's tiles and layouts in portable instructions, so that any machine can test them.
AVX512_MODEL = AVX512._replace(name="avx512-model", needs=())

BEST_FIRST = (AVX512, AVX2, PORTABLE)


@functools.cache
def host_features() -> frozenset[str]:
    return frozenset(name for name, present in llvm.get_host_cpu_features().items() if present)


def runnable() -> list[str]:
    """Return the values of TOSA_JIT_ISA that select distinct paths on this machine, the fastest first."""
    names = [isa.name for isa in BEST_FIRST if host_features().issuperset(isa.needs)]
    return names if AVX512.name in names else [*names, AVX512_MODEL.name]


def current() -> Isa:
    """Return the best instruction set of this machine that TOSA_JIT_ISA allows."""
    cap = os.environ.get("TOSA_JIT_ISA") or BEST_FIRST[0].name
    if cap == AVX512_MODEL.name:
        return AVX512_MODEL
    names = [isa.name for isa in BEST_FIRST]
    if cap not in names:
        raise InputError(f"TOSA_JIT_ISA is {cap!r}; expected one of {', '.join(names)}")
    return next(isa for isa in BEST_FIRST[names.index(cap) :] if host_features().issuperset(isa.needs))
