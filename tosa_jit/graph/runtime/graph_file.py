"""A model's file as it was when it was read, whatever happens to the file later.

A large one is kept in a nameless file of our own. Its pages count as the process's memory only from when they are read
until they are released.
"""

import contextlib
import hashlib
import io
import mmap
import shutil
import tempfile
from collections.abc import Callable
from typing import Any, BinaryIO

import numpy as np

from tosa_jit.ir import Graph
from tosa_jit.kernels.runtime import cache

_WORTH_SETTING_ASIDE = 1 << 18  # bytes, for a model that is kept
NEVER_HELD = 8 << 20  # bytes, of a file that is set aside as it is read
PIECE_BYTES = 4 << 20  # that are read between releases


class _SetAside(mmap.mmap):
    """Bytes that nothing can change."""


def set_aside(source: BinaryIO, least: int) -> bytes | mmap.mmap:
    """The bytes of a file. They are read into memory if they are fewer than `least`, or no file can be written."""
    if source.seek(0, io.SEEK_END) >= least:
        source.seek(0)
        with contextlib.suppress(OSError), tempfile.TemporaryFile(dir=cache.folder()) as file:
            shutil.copyfileobj(source, file)
            file.flush()
            return _SetAside(file.fileno(), 0, access=mmap.ACCESS_READ)
    source.seek(0)
    return source.read()


def _owner(data: Any) -> Any:
    while isinstance(data, np.ndarray | memoryview):
        data = data.base if isinstance(data, np.ndarray) else data.obj
    return data


def is_set_aside(data: Any) -> bool:
    """Whether an array is a view of such a file."""
    return isinstance(_owner(data), _SetAside)


def release(data: Any) -> None:
    """If an array is a view of such a file, give back all its pages that have been read."""
    if is_set_aside(data) and hasattr(mmap, "MADV_DONTNEED"):
        with contextlib.suppress(OSError):  # as in a process that locks its memory
            _owner(data).madvise(mmap.MADV_DONTNEED)


def digest(data: Any) -> "hashlib._Hash":
    """The SHA-256 of some bytes, which are released on the way."""
    hashed, view = hashlib.sha256(), memoryview(data)
    for start in range(0, len(view), PIECE_BYTES):
        hashed.update(view[start : start + PIECE_BYTES])
        release(data)
    return hashed


class GraphFile:
    """`parse` makes the graph of the bytes, or of a mapping of them. It is not called until the graph is needed.

    `reading` has all else that decides the graph, such as the format. It is None if programs of it may not be cached.
    """

    def __init__(self, data: bytes | mmap.mmap, parse: Callable[[Any], Graph], reading: str | None) -> None:
        self.data, self.reading, self._parse = data, reading, parse
        self._graph: Graph | None = None

    @property
    def graph(self) -> Graph:
        self._graph = self._graph or self._parse(self.data)
        return self._graph

    def set_aside(self) -> None:
        """Stop holding the bytes in memory, and forget the graph, whose constants are views of them."""
        if isinstance(self.data, bytes):
            self.data = set_aside(io.BytesIO(self.data), _WORTH_SETTING_ASIDE)
        if is_set_aside(self.data):
            self._graph = None
