"""Remembers, in the cache folder, which tests failed when they last ran."""

import json
import os
from contextlib import suppress
from pathlib import Path

from tosa_jit.errors import FormatError
from tosa_jit.formats.files import write_files
from tosa_jit.kernels.runtime import cache

_FILE = "last-failures.json"


class LastFailures:
    def __init__(self) -> None:
        folder = cache.folder()
        self._file = folder / _FILE if folder else None
        self._earlier = self._read()
        self._failed: set[str] = set()
        self._mended: set[str] = set()

    def __contains__(self, name: str) -> bool:
        return _key(name) in self._earlier

    def record(self, name: str, *, failed: bool) -> None:
        if failed:
            self._failed.add(_key(name))
        elif name in self:
            self._mended.add(_key(name))

    def save(self) -> None:
        """Keep the failures of tests that have not run, unless they are gone. Another run may have added some."""
        if self._file and (self._failed or self._mended):
            others = {key for key in self._read() - self._mended if Path(key.partition("::")[0]).exists()}
            with suppress(FormatError):  # a cache that cannot be written costs only time
                write_files({self._file: [json.dumps(sorted(others | self._failed)).encode()]})

    def _read(self) -> set[str]:
        try:
            return set(map(str, json.loads(self._file.read_bytes()))) if self._file else set()
        except (OSError, ValueError, TypeError):
            return set()


def _key(name: str) -> str:
    return os.path.realpath(name)
