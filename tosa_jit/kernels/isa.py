"""The instruction sets that kernels are built for, and the choice among them."""

import functools
import os
from typing import NamedTuple

import llvmlite.binding as llvm
from numpy._core import _multiarray_umath  # type: ignore[attr-defined]

from tosa_jit.errors import InputError


class Isa(NamedTuple):
    """What kernels may assume. Every path gives the same results."""

    name: str
    vector_bytes: int
    registers: int
    needs: tuple[str, ...] = ()  # LLVM's names of the CPU features whose intrinsics the path uses
    byte_dot: str = ""  # how a four-byte dot product reads its left operand: "unsigned", "signed", or it has none

    def uses(self, feature: str) -> bool:
        """Every Arm CPU converts fp16 as F16C does."""
        return feature in self.needs or (feature == "f16c" and "neon" in self.needs)

    @property
    def permutes_bytes(self) -> bool:
        """Whether AVX-512's VBMI reads a table of 128 bytes at once."""
        return self.uses("avx512bw") and "avx512vbmi" in host_features()


_AVX2 = ("avx2", "fma", "f16c")
AVX512 = Isa("avx512", 64, 32, (*_AVX2, "avx512f", "avx512bw", "avx512dq", "avx512vl", "avx512vnni"), "unsigned")
AVX2 = Isa("avx2", 32, 16, _AVX2)
NEON = Isa("neon", 16, 32, ("neon", "dotprod"), "signed")
PORTABLE = Isa("portable", 16, 16)
# AVX-512's tiles and layouts in portable instructions, so that any machine can test them.
AVX512_MODEL = AVX512._replace(name="avx512-model", needs=())

BEST_FIRST = (AVX512, AVX2, NEON, PORTABLE)  # a cap allows itself and all that follow it


@functools.cache
def host_features() -> frozenset[str]:
    """LLVM does not report Arm's dot product, so NumPy is asked for it."""
    found = frozenset(name for name, present in llvm.get_host_cpu_features().items() if present)
    is_arm64 = llvm.get_process_triple().startswith(("aarch64", "arm64"))
    return found.union(NEON.needs) if is_arm64 and _multiarray_umath.__cpu_features__.get("ASIMDDP") else found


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
