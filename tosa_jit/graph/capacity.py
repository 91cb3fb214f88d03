"""Refuses a graph that needs more memory than this process can have, before any is taken."""

import contextlib
from collections.abc import Iterator

from tosa_jit.errors import LimitError
from tosa_jit.ir import Graph
from tosa_jit.kernels.runtime.quotas import total_memory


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
