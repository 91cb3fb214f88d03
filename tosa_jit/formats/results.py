"""A folder with one `.npz` of outputs for each sample, from which an interrupted run goes on.

Each archive's comment marks it as a result. It holds two digests: the *owner*, of the data set and the sample's name,
and the *stamp*, of the model and the inputs, so that a stale result is never kept. Other files are never touched.
"""

import hashlib
import io
import os
import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.errors import InputError
from tosa_jit.formats.dataset import Dataset
from tosa_jit.formats.files import refuse_to_replace, write_files
from tosa_jit.formats.npy import encode, file_stems, make_folder

_MARK = b"tosa-jit "
_COMMENT = re.compile(rb"(?:(?P<owner>[0-9a-f]{64}) )?(?P<stamp>tosa-jit [0-9a-f]{0,64})\Z")  # even if cut short
_LONGEST_COMMENT = 160


class Results:
    """`recipe` is all that decides the outputs besides the inputs."""

    def __init__(self, folder: Path, dataset: Dataset, outputs: Iterable[str], recipe: bytes) -> None:
        self._folder, self._dataset = folder, dataset
        self._keys, self._recipe = file_stems(outputs), hashlib.sha256(recipe)
        # All stacked sets count as one, since their samples have the same names.
        self._place = Path() if dataset.is_stacked else dataset.path.resolve()
        if folder.is_dir():
            self._refuse_foreign_files()
        make_folder(folder)

    def _refuse_foreign_files(self) -> None:
        own_name = self._dataset.path.resolve().stem  # the data set may itself be a result
        for name in self._dataset.names:
            path = self._path(name)
            if name == own_name:
                refuse_to_replace([self._dataset.path], [path])
            if path.exists() and not _comment(path) and not (path.is_file() and path.stat().st_size == 0):
                raise InputError(f"{path} is not a result, but one would replace it; move it, or choose another folder")

    def stamp(self, inputs: Sequence[Array]) -> bytes:
        digest = self._recipe.copy()
        for array in inputs:
            digest.update(repr((array.dtype.str, array.shape)).encode())
            digest.update(np.asarray(array).tobytes())
        return _MARK + digest.hexdigest().encode()

    def _owner(self, name: str) -> bytes:
        return hashlib.sha256(os.fsencode(self._place / name)).hexdigest().encode()

    def _path(self, name: str) -> Path:
        return self._folder / f"{name}.npz"

    def stamp_of(self, name: str) -> bytes:
        """The stamp of a sample's result, or nothing if it has none."""
        comment = _comment(self._path(name))
        return comment["stamp"] if comment else b""

    def write(self, name: str, outputs: Mapping[str, Array], stamp: bytes) -> None:
        data = io.BytesIO()
        with zipfile.ZipFile(data, "w") as archive:
            archive.comment = self._owner(name) + b" " + stamp
            for output, array in outputs.items():
                archive.writestr(zipfile.ZipInfo(f"{self._keys[output]}.npy"), b"".join(encode(array)))
        write_files({self._path(name): [data.getbuffer()]})

    def discard(self, name: str) -> None:
        """Delete what an earlier run wrote for a sample that now fails."""
        if self.stamp_of(name):
            self._path(name).unlink(missing_ok=True)

    def discard_leftovers(self) -> None:
        """Delete the results of samples that this data set no longer has. Those of other data sets stay."""
        current = {name.casefold() for name in self._dataset.names}  # some file systems ignore case
        for path in self._folder.glob("*.npz"):
            if path.stem.casefold() not in current and self._wrote(path) and not path.samefile(self._dataset.path):
                path.unlink()

    def _wrote(self, path: Path) -> bool:
        """Whether a run on this data set gave the file its name. A result that a user has renamed is theirs."""
        comment = _comment(path)
        if comment and comment["owner"] is None:  # stored before results had owners
            return self._dataset.is_stacked and path.stem.isdigit()
        return comment is not None and comment["owner"] == self._owner(path.stem)


def _comment(path: Path) -> re.Match[bytes] | None:
    try:
        with path.open("rb") as file:
            file.seek(max(file.seek(0, os.SEEK_END) - _LONGEST_COMMENT, 0))
            return _COMMENT.search(file.read())
    except OSError:
        return None
