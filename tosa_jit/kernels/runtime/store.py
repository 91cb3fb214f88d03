"""The process's one copy of each large constant and of each layout of weights, found by its content.

An entry lasts as long as some model holds it. Nothing writes to it once it is here.
"""

import hashlib
import weakref

from tosa_jit.dtypes import Array

_entries: "weakref.WeakValueDictionary[bytes, Array]" = weakref.WeakValueDictionary()


def digest(*parts: bytes | Array) -> bytes:
    """A key for some bytes and dense arrays."""
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(part)  # type: ignore[arg-type]
    return hashed.digest()


def find(key: bytes) -> Array | None:
    return _entries.get(key)


def keep(key: bytes, data: Array) -> Array:
    """Offer an array that nothing else can write to. Return it, or the one that another thread offered first."""
    return _entries.setdefault(key, data)
