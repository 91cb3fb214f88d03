"""A folder of tensors that some implementation has dumped."""

import os
from dataclasses import replace
from pathlib import Path

import numpy as np

from tosa_jit.dtypes import Array, DType, plain_bools
from tosa_jit.errors import FormatError, InputError
from tosa_jit.formats.files import read_file
from tosa_jit.formats.npy import file_stems, read_loosely, read_npy, scale_file
from tosa_jit.formats.packing import packed_size, unpack
from tosa_jit.graph.tensors import named_tensors, own_tensors
from tosa_jit.ir import Graph, Value

_TENSOR_SUFFIXES = (".npy", ".bin", ".npz", ".raw", ".dat")  # only the first two are read


class Dumps:
    """Finds a tensor as `NAME.npy` or raw `NAME.bin`, by its own name or the one that `tosa-jit run` gives its file.

    Only files that the folder lists are opened, so no name leads out of it. `unused` lists those that seem to be
    tensors and match none, and `missing_outputs` gives the file that each undumped output would have.
    """

    def __init__(self, folder: Path, graph: Graph) -> None:
        if not folder.is_dir():
            raise FormatError(f"{folder}: expected a folder of dumped tensors")
        listed = (Path(parent, file) for parent, _, files in os.walk(folder) for file in files)
        found = {path.relative_to(folder).as_posix(): path for path in listed}
        tensors, own = named_tensors(graph), set(own_tensors(graph))
        stems = file_stems(tensors)
        self.files: dict[Value, Path] = {}
        for names in ({name: name for name in tensors if "/" in name}, stems, {x: x for x in tensors}):
            for name, stem in names.items():
                wanted = tensors[name] in own and tensors[name] not in self.files
                if wanted and (path := found.pop(f"{stem}.npy", None) or found.pop(f"{stem}.bin", None)):
                    self.files[tensors[name]] = path
        scales = {scale_file(path) for value, path in self.files.items() if value.dtype.is_block_scaled}
        self.missing_outputs = {x.name: f"{stems[x.name]}.npy" for x in graph.outputs if x not in self.files}
        output_stems = {stems[name].casefold() for name in self.missing_outputs}
        self.unused = sorted(
            name
            for name, path in found.items()
            if path not in scales and (path.suffix.lower() in _TENSOR_SUFFIXES or path.stem.casefold() in output_stems)
        )
        results = (x for node in graph.nodes for x in node.outputs if x.data is None)
        if self.files.keys().isdisjoint([*results, *graph.outputs]):
            example = next(iter(self.missing_outputs.values()), "NAME.npy")
            raise InputError(f"{folder}: no file is named after a result of the graph, as {example} would be")

    def read(self, value: Value) -> Array | None:
        """The tensor, if it was dumped. Raises InputError if its file does not fit it."""
        if (path := self.files.get(value)) is None:
            return None
        if path.suffix == ".bin":
            return _read_raw(path, value)
        return _read_bools(path, value) if value.dtype is DType.BOOL else read_loosely(path, value)


def _read_bools(path: Path, value: Value) -> Array:
    """Any byte but zero is true, whether the file calls it a bool or an integer."""
    if read_npy(path, mapped=True).dtype in (np.int8, np.uint8):
        return np.asarray(read_loosely(path, replace(value, dtype=DType.INT8)) != 0)
    return plain_bools(read_loosely(path, value))


def _read_raw(path: Path, value: Value) -> Array:
    """Elements are packed as in a flatbuffer, or each is in the low bits of its numpy type."""
    if value.dtype.is_block_scaled:
        raise InputError(f"{path}: '{value.name}' is {value.type}, which must be dumped as two .npy files")
    data, dtype = read_file(path), value.dtype
    if len(data) == packed_size(dtype, value.size):
        return unpack(data, dtype, value.shape, str(path))
    if len(data) != value.size * dtype.numpy.itemsize:
        raise InputError(f"{path}: '{value.name}' is {value.type}, but the file has {len(data)} bytes")
    spare_bits = 8 * dtype.numpy.itemsize - dtype.bits
    codes = np.frombuffer(data, dtype.numpy if dtype.is_int else np.uint8)
    return (codes << spare_bits >> spare_bits).view(dtype.numpy).reshape(value.shape)
