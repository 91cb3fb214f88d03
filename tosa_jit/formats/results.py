"""A folder with one `.npz` of outputs for each sample, from which an interrupted run goes on.

Each archive's comment is a digest of the model and the inputs that gave it, so a stale result is never kept.
"""

import hashlib
import io
import os
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.formats.files import write_files
from tosa_jit.formats.npy import encode, file_stems, make_folder

_MARK = b"tosa-jit "
_STAMP_BYTES = len(_MARK) + 64


class Results:
    """`recipe` is all that decides the outputs besides the inputs."""

    def __init__(self, folder: Path, outputs: Iterable[str], recipe: bytes) -> None:
        make_folder(folder)
        self._folder, self._keys, self._recipe = folder, file_stems(outputs), hashlib.sha256(recipe)

    def stamp(self, inputs: Sequence[Array]) -> bytes:
        digest = self._recipe.copy()
        for array in inputs:
            digest.update(repr((array.dtype.str, array.shape)).encode())
            digest.update(np.asarray(array).tobytes())
        return _MARK + digest.hexdigest().encode()

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}.npz"

    def stamp_of(self, name: str) -> bytes:
        """The end of a sample's result, where its stamp is."""
        try:
            with self._path(name).open("rb") as file:
                file.seek(-_STAMP_BYTES, os.SEEK_END)
                return file.read()
        except OSError:
            return b""

    def write(self, name: str, outputs: Mapping[str, Array], stamp: bytes) -> None:
        data = io.BytesIO()
        with zipfile.ZipFile(data, "w") as archive:
            archive.comment = stamp
            for output, array in outputs.items():
                archive.writestr(zipfile.ZipInfo(f"{self._keys[output]}.npy"), b"".join(encode(array)))
        write_files({self._path(name): [data.getbuffer()]})

    def discard(self, name: str) -> None:
        """Delete what an earlier run wrote for a sample that now fails."""
        if self.stamp_of(name).startswith(_MARK):
            self._path(name).unlink(missing_ok=True)
