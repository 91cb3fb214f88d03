"""Imports and compilers make many objects and little garbage. Looking for it can take a fifth of their time."""

import contextlib
import gc
from collections.abc import Iterator

OBJECTS_BETWEEN_COLLECTIONS = 200_000


@contextlib.contextmanager
def rarely_collecting() -> Iterator[None]:
    thresholds = gc.get_threshold()
    if not 0 < thresholds[0] < OBJECTS_BETWEEN_COLLECTIONS:  # it is rare already, or off
        yield
        return
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    try:
        yield
    finally:
        gc.set_threshold(*thresholds)
