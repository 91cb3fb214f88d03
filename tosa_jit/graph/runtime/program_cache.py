"""Keeps the programs of model files on disk, beside the kernels and with the same guarantees.

An entry refers to large constants by their place in the model's file, so it is small.
"""

import functools
import io
import pickle
from typing import Any

import ml_dtypes
import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.graph.runtime.graph_file import GraphFile, digest
from tosa_jit.kernels.runtime import cache
from tosa_jit.kernels.runtime.memory import address_of

_MOST_BYTES = 64 << 20  # of an entry
_PACKAGES = "graph", "kernels", "spec", "formats", "."  # whose sources shape a program


class ProgramCache:
    """The entries of one file and one set of options."""

    def __init__(self, file: GraphFile, options: Any) -> None:
        self._file = file
        self._digest = digest(file.data)
        self._digest.update(b"".join(map(cache.source_digest, _PACKAGES)))
        self._digest.update(repr((file.reading, options, np.__version__, ml_dtypes.__version__)).encode())

    def _name(self, key: Any) -> str:
        hashed = self._digest.copy()
        hashed.update(repr(key).encode())
        return hashed.hexdigest()[: cache.NAME_LENGTH]

    def read(self, key: Any) -> Any:
        """What was written under a key, or None."""
        entry = cache.read(self._name(key))
        return entry and _Unpickler(entry, np.frombuffer(self._file.data, np.uint8)).load()

    def write(self, key: Any, compiled: Any) -> None:
        entry = _LimitedBytes()
        try:
            _Pickler(entry, np.frombuffer(self._file.data, np.uint8)).dump(compiled)
        except OverflowError:
            return
        if _sources_were_unchanged():
            cache.write(self._name(key), entry.getvalue())


@functools.cache
def _sources_were_unchanged() -> bool:
    """Once is enough: by the time that a program has been made, the modules that make programs are loaded."""
    return cache.sources_are_unchanged(*_PACKAGES)


class _LimitedBytes(io.BytesIO):
    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > _MOST_BYTES:
            raise OverflowError
        return super().write(data)


class _Pickler(pickle.Pickler):
    def __init__(self, entry: io.BytesIO, file: Array) -> None:
        super().__init__(entry, pickle.HIGHEST_PROTOCOL)
        self._file = file

    def persistent_id(self, item: Any) -> tuple[int, int] | None:
        if type(item) is not np.ndarray or (item.dtype, item.ndim) != (np.uint8, 1) or not item.flags.c_contiguous:
            return None
        start = address_of(item) - address_of(self._file)
        return (start, start + item.size) if 0 <= start <= self._file.size - item.size else None


class _Unpickler(pickle.Unpickler):
    """The cache returns only what this user wrote, whole."""

    def __init__(self, entry: bytes, file: Array) -> None:
        super().__init__(io.BytesIO(entry))
        self._file = file

    def persistent_load(self, place: tuple[int, int]) -> Array:
        return self._file[place[0] : place[1]]
