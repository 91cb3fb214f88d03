"""A folder of tensors that some implementation has dumped."""

import os
from pathlib import Path

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.errors import FormatError, InputError
from tosa_jit.formats.files import read_file
from tosa_jit.formats.npy import file_stems, read_loosely, scale_file
from tosa_jit.formats.packing import packed_size, unpack
from tosa_jit.graph.tensors import named_tensors, own_tensors
from tosa_jit.ir import Graph, Value


class Dumps:
    """Finds a tensor as `NAME.npy` or raw `NAME.bin`, by its own name or the one that `tosa-jit run` gives its file.

    Only files that the folder lists are opened, so no name leads out of it.
    """

    def __init__(self, folder: Path, graph: Graph) -> None:
        if not folder.is_dir():
            raise FormatError(f"{folder}: expected a folder of dumped tensors")
        listed = (Path(parent, file) for parent, _, files in os.walk(folder) for file in files)
        found = {x.relative_to(folder).as_posix(): x for x in listed if x.suffix in (".npy", ".bin")}
        tensors, own = named_tensors(graph), set(own_tensors(graph))
        self.files: dict[Value, Path] = {}
        for names in ({name: name for name in tensors if "/" in name}, file_stems(tensors), {x: x for x in tensors}):
            for name, stem in names.items():
                wanted = tensors[name] in own and tensors[name] not in self.files
                if wanted and (path := found.pop(f"{stem}.npy", None) or found.pop(f"{stem}.bin", None)):
                    self.files[tensors[name]] = path
        scales = {scale_file(path) for value, path in self.files.items() if value.dtype.is_block_scaled}
        self.unused = sorted(name for name, path in found.items() if path not in scales)
        if not self.files.keys() - set(graph.inputs):
            example = file_stems(tensors)[graph.outputs[0].name] if graph.outputs else "NAME"
            raise InputError(f"{folder}: no file is named after a result of the graph, as {example}.npy would be")

    def read(self, value: Value) -> Array | None:
        path = self.files.get(value)
        if path is None or path.suffix == ".npy":
            return read_loosely(path, value) if path else None
        if value.dtype.is_block_scaled:
            raise InputError(f"{path}: '{value.name}' is {value.type}, which must be dumped as two .npy files")
        data = read_file(path)
        if len(data) == value.size * value.dtype.numpy.itemsize and value.dtype.bits > 1:
            return np.frombuffer(data, value.dtype.numpy).reshape(value.shape)
        if len(data) != packed_size(value.dtype, value.size):
            raise InputError(f"{path}: '{value.name}' is {value.type}, but the file has {len(data)} bytes")
        return unpack(data, value.dtype, value.shape, str(path))
