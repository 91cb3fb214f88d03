"""Descriptions of machine code. Equal descriptions share their code.

Arguments travel in records: named tuples whose every field is one 64-bit word. Whoever schedules a kernel fills a
record in, and the kernel reads the same class.
"""

from dataclasses import dataclass
from typing import Any, TypeAlias

# A field that holds an address. Until it is linked, it is what stands for one: a kernel for its code, an array or a
# view for its first element, a record or a list for a table of its words, or 0 for nothing.
Address: TypeAlias = Any


@dataclass(frozen=True)
class Kernel:
    """A function of three words."""


@dataclass(frozen=True)
class LoopNest(Kernel):
    """A Python function that Numba compiles, once for all types. It is called as `function(args, chunk, frame)`."""

    module: str
    function: str


@dataclass(frozen=True)
class Microkernel(Kernel):
    """Code that is emitted for one target, and called as `(args, frame, call)`.

    `args` is the address of a record that stays the same for a whole step, and `call` that of one which the loop nest
    makes for this call, if the contract names one. The emitter is registered in `tile.py` beside the contract, which
    is imported only when the cache lacks the code.
    """
