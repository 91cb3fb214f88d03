"""A model's file as it was when it was read, whatever happens to the file later."""

import contextlib
import mmap
import tempfile
from collections.abc import Callable
from typing import Any

from tosa_jit.ir import Graph
from tosa_jit.kernels.runtime import cache

_WORTH_SETTING_ASIDE = 1 << 18  # bytes


class GraphFile:
    """`parse` makes the graph of the bytes, or of a mapping of them. It is not called until the graph is needed.

    `reading` has all else that decides the graph, such as the format. It is None if programs of it may not be cached.
    """

    def __init__(self, data: bytes, parse: Callable[[Any], Graph], reading: str | None) -> None:
        self.data: bytes | mmap.mmap = data
        self.reading, self._parse = reading, parse
        self._graph: Graph | None = None

    @property
    def graph(self) -> Graph:
        self._graph = self._graph or self._parse(self.data)
        return self._graph

    def set_aside(self) -> None:
        """Move the bytes to a nameless file of our own, and forget the graph, whose constants they hold.

        The system then keeps them in memory only while it has nothing better to do with it. Where no such file can be
        written, they stay.
        """
        if len(self.data) >= _WORTH_SETTING_ASIDE:
            with contextlib.suppress(OSError), tempfile.TemporaryFile(dir=cache.folder()) as file:
                file.write(self.data)
                file.flush()
                self.data, self._graph = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), None

    def release(self) -> None:
        """Give back the pages that have been read since the bytes were set aside."""
        if isinstance(self.data, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            self.data.madvise(mmap.MADV_DONTNEED)
