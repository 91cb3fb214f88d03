"""Arrays as C and Verilog testbenches read them: the bits of each element in row-major order, and no header."""

from collections.abc import Iterable, Mapping
from pathlib import Path

import numpy as np

from tosa_jit.dtypes import Array, plain_bools
from tosa_jit.formats.files import Chunks, refuse_to_replace, write_files
from tosa_jit.formats.npy import file_stems, make_folder

_AT_ONCE = 1 << 20  # elements


def _bits(array: Array) -> Array:
    """A row of bytes for each element, the least significant first."""
    return np.ascontiguousarray(plain_bools(array)).reshape(-1, 1).view(np.uint8)


def _raw(array: Array) -> Chunks:
    """The bytes that an exported model takes and gives."""
    yield _bits(array).reshape(-1).data


def _readmemh(array: Array) -> Chunks:
    """An element to a line, in hexadecimal, for a memory whose words are as wide as the element's storage."""
    bits = _bits(array)
    for start in range(0, len(bits), _AT_ONCE):
        yield bits[start : start + _AT_ONCE, ::-1].tobytes().hex("\n", array.itemsize).encode() + b"\n"


_FORMATS = {"raw": (".bin", _raw), "readmemh": (".hex", _readmemh)}


def write_memories(
    folder: Path, arrays: Mapping[str, Array], among: Iterable[str], sources: Iterable[Path], format_name: str
) -> dict[str, Path]:
    """As `npy.write_arrays`, in one of the formats above."""
    (suffix, encode), stems = _FORMATS[format_name], file_stems([*among, *arrays])
    paths = {name: folder / f"{stems[name]}{suffix}" for name in arrays}
    refuse_to_replace(sources, paths.values())
    make_folder(folder)
    write_files({paths[name]: encode(array) for name, array in arrays.items()})
    return paths
