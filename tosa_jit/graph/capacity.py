"""How much memory this process can have, so that a graph that needs more is refused before any is taken."""

import contextlib
import functools
import os
from collections.abc import Iterator
from pathlib import Path

from tosa_jit.errors import LimitError
from tosa_jit.ir import Graph

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@functools.cache
def total_memory() -> int:
    """The machine's memory in bytes, or the container's if that is less."""
    sizes = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") if hasattr(os, "sysconf") else 1 << 46]
    for file in _CONTAINER_LIMITS:
        with contextlib.suppress(OSError, ValueError):
            sizes.append(int(Path(file).read_text()))
    return min(sizes)


def require_memory(size: int, what: str) -> None:
    """Refuse to go on if `size` bytes are more than the machine has."""
    if size > total_memory():
        needed = f"{size / 2**30:,.1f}" if size < 1 << 100 else "over 10^21"
        raise LimitError(f"{what} needs {needed} GiB, but this machine has {total_memory() / 2**30:.1f} GiB")


def require_tensors(graph: Graph, precise: bool) -> None:
    """Refuse a graph with a tensor that does not fit by itself."""
    most = total_memory() // 8  # elements that fit whatever their type
    large = [(node, value) for node in graph.walk() for value in node.outputs if value.size > most]
    for owner, value in [*((f"input '{value.name}'", value) for value in graph.inputs), *large]:
        itemsize = (value.dtype.precise if precise else value.dtype).numpy.itemsize
        require_memory(value.size * itemsize, f"{owner}, a {value.type},")


@contextlib.contextmanager
def allocating(what: str) -> Iterator[None]:
    """Report a refusal by the system, such as under `ulimit -v`, as a LimitError."""
    try:
        yield
    except MemoryError as error:
        raise LimitError(f"{what} needs more memory than this process may have: {error}") from None
