"""The CPUs that code can be compiled for ahead of time, to run in another process or on another machine."""

from typing import Any, NamedTuple

import llvmlite.binding as llvm

from tosa_jit.errors import InputError
from tosa_jit.kernels.targets import AVX2, I8MM, NEON, PORTABLE, Target, current, host_features

X86, ARM = "x86_64", "aarch64"
NATIVE = "native"

_ON_EVERY_X86 = ("64bit", "cmov", "cx8", "fxsr", "mmx", "sse", "sse2")
_SCALAR_V3 = ("bmi", "bmi2", "lzcnt", "movbe", "popcnt")  # what x86-64-v3 has besides its vectors


class Cpu(NamedTuple):
    name: str
    triple: str
    target: Target
    features: tuple[str, ...]  # all that the code may use beyond the architecture's first version
    tuning: str = ""  # LLVM's name of the CPU that instructions are scheduled for

    def baseline(self) -> "Cpu":
        """What every CPU of this architecture can run."""
        return Cpu(self.name, self.triple, PORTABLE, ())

    def stand_in(self) -> Target:
        """A target with the same tiles and layouts that this machine can run, to fold constants and pack weights."""
        if host_features().issuperset(self.target.needs):
            return self.target
        return self.target._replace(instructions=PORTABLE.instructions, needs=(), pairs_bytes=False)

    def machine(self) -> Any:
        """LLVM's description, for object code that a linker can put anywhere."""
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        features = [f"+{name}" for name in self.features]
        if self.tuning:  # the name of a CPU implies all of its features
            features = [f"-{name}" for name in llvm.get_host_cpu_features() if name not in _ON_EVERY_X86] + features
        return llvm.Target.from_triple(self.triple).create_target_machine(
            cpu=self.tuning, features=",".join(features), opt=2, reloc="pic", codemodel="small"
        )


_NAMED = (  # each triple still lacks the system
    Cpu("x86-64", X86, PORTABLE, ()),
    Cpu("x86-64-v3", X86, AVX2, (*AVX2.needs, *_SCALAR_V3), "x86-64-v3"),
    Cpu("aarch64", ARM, NEON, NEON.needs),
    Cpu("aarch64-i8mm", ARM, I8MM, I8MM.needs),
    Cpu("armv8-a", ARM, PORTABLE, ()),
)


def architecture(triple: str) -> str:
    name = triple.partition("-")[0]
    return ARM if name == "arm64" else name


def find_cpu(name: str) -> Cpu:
    """The CPU of that name, under this machine's operating system."""
    host = llvm.get_process_triple()
    if name == NATIVE:
        target = current()
        if architecture(host) != X86:
            return Cpu(name, host, target, target.needs)
        scalar = [feature for feature in _SCALAR_V3 if feature in host_features()]
        return Cpu(name, host, target, (*target.needs, *scalar), llvm.get_host_cpu_name())
    for cpu in _NAMED:
        if cpu.name == name:
            if cpu.triple == X86 != architecture(host):  # llvmlite assembles CPUID only on x86
                raise InputError(f"code for {name} can be made only on an x86-64 machine, and this one is {host}")
            return cpu._replace(triple=f"{cpu.triple}-{host.partition('-')[2]}")
    raise InputError(f"the CPU is {name!r}; expected one of {NATIVE}, {', '.join(cpu.name for cpu in _NAMED)}")
