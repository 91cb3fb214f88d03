"""Data sets on disk, read one sample at a time."""

import contextlib
import functools
import math
import os
import re
import zipfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.errors import FormatError
from tosa_jit.formats.npy import read_data, read_header, read_npy, read_npz, restore
from tosa_jit.graph.inputs import in_order
from tosa_jit.graph.samples import Sample, with_batch_axis
from tosa_jit.ir import Value

_UNNAMED = "arr_0"  # np.savez names positional arrays arr_0, arr_1 and so on


class Dataset:
    """Samples for `Model.map`: a folder with a `.npy` or `.npz` file for each, or one such file of stacked arrays.

    `names` has each sample's name, in order: a file's name without its suffix, or an index.
    """

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)
        self._files: list[str] = []
        if self.path.is_dir():
            with _reading(self.path):
                found = [x.name for x in os.scandir(self.path) if re.fullmatch(r"(?is)[^.].*\.np[yz]", x.name)]
            self._files = sorted(found, key=_natural)
            self._count = len(found)
        else:
            with self._stacks() as stacks:
                counts = {key: stack.shape[0] for key, stack in stacks.items()}
            if len(set(counts.values())) > 1:
                raise FormatError(f"{self.path}: its arrays hold different numbers of samples: {counts}")
            self._count = max(counts.values(), default=0)
        if not self._count:
            raise FormatError(f"{self.path}: no samples: expected .npy or .npz files, or arrays with a sample axis")

    def __len__(self) -> int:
        return self._count

    @property
    def is_stacked(self) -> bool:
        return not self._files

    @property
    def names(self) -> Iterator[str]:
        if self.is_stacked:
            width = len(str(self._count - 1))
            return (f"{index:0{width}}" for index in range(self._count))
        stems = Counter(file[:-4].casefold() for file in self._files)
        return (file[:-4] if stems[file[:-4].casefold()] == 1 else file for file in self._files)

    def __iter__(self) -> Iterator[Sample]:
        if self._files:
            for name, file in zip(self.names, self._files, strict=True):
                yield Sample(name, functools.partial(_from_file, self.path / file))
            return
        with self._stacks() as stacks:
            for index, name in enumerate(self.names):
                try:
                    load = functools.partial(_as_inputs, {key: stack.read(index) for key, stack in stacks.items()})
                except FormatError as error:
                    load = functools.partial(_fail, error)
                yield Sample(name, load)

    @contextlib.contextmanager
    def _stacks(self) -> Iterator[dict[str, "_Stack"]]:
        with contextlib.ExitStack() as opened:
            with _reading(self.path):
                if self.path.suffix.lower() == ".npz":
                    archive = opened.enter_context(zipfile.ZipFile(self.path))
                    members = [name for name in archive.namelist() if name.endswith(".npy")]
                    files = {name[:-4]: opened.enter_context(archive.open(name)) for name in members}
                    stacks = {key: _Stack(file, self.path) for key, file in files.items()}
                else:
                    file = opened.enter_context(self.path.open("rb"))
                    stacks = {_UNNAMED: _Stack(file, self.path)}
            yield stacks


class _Stack:
    """An npy stream whose first axis counts samples. In Fortran order they are interleaved, so it is read whole."""

    def __init__(self, file: IO[bytes], path: Path) -> None:
        header = read_header(file)
        self.shape = header.shape
        if not self.shape:
            raise ValueError(f"expected a leading sample axis, found one {header.dtype}")
        self._file, self._path, self._start = file, path, file.tell()
        self._sample = header._replace(shape=self.shape[1:])
        self._size = math.prod(self._sample.shape) * header.dtype.itemsize
        is_plain = not isinstance(file, zipfile.ZipExtFile)
        if is_plain and (stored := (path.stat().st_size - self._start) // max(self._size, 1)) < self.shape[0]:
            raise ValueError(f"it is cut short after {stored} of its {self.shape[0]} samples")
        self._whole = read_data(file, header, mapped=is_plain) if header.fortran_order else None

    def read(self, index: int) -> Array:
        try:
            if self._whole is not None:
                return np.array(self._whole[index], order="C")
            self._file.seek(self._start + index * self._size)
            return read_data(self._file, self._sample)
        except Exception:
            with _reading(self._path):
                raise


@contextlib.contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # numpy passes on whatever zipfile, zlib, ast and tokenize raise
        raise FormatError(f"{path}: unreadable data set: {getattr(error, 'strerror', None) or error}") from None


def _natural(name: str) -> tuple[list[Any], str]:
    """Sorts `2.npy` before `10.npy`."""
    return [int(part) if index % 2 else part for index, part in enumerate(re.split(r"([0-9]+)", name))], name


def _from_file(path: Path, declared: Sequence[Value]) -> list[Array]:
    return _as_inputs(read_npz(path) if path.suffix.lower() == ".npz" else {_UNNAMED: read_npy(path)}, declared)


def _as_inputs(arrays: Mapping[str, Array], declared: Sequence[Value]) -> list[Array]:
    """Arrays go to inputs by name, and others such as labels are left out. Without such names, they go in order."""
    given: Any = arrays
    if all(value.name in arrays for value in declared):
        given = [arrays[value.name] for value in declared]
    elif len(arrays) == 1 or list(arrays) == [f"arr_{index}" for index in range(len(arrays))]:
        given = list(arrays.values())
    pairs = zip(in_order(given, declared), declared, strict=True)
    return [with_batch_axis(restore(array, value.dtype), value) for array, value in pairs]


def _fail(error: FormatError, declared: Sequence[Value]) -> list[Array]:
    raise error
