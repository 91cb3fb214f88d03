"""Arrays in `.npy` and `.npz` files, stored as Arm's tools store them. Nothing is ever unpickled.

npy has no name for the small float types: bf16, fp8e4m3 and fp8ue8m0 are stored as void and fp8e5m2 as uint8. fp4 and
fp6 are packed into uint8 along the last axis, or stored as void if its length is no multiple of a block.
"""

import io
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np

from tosa_jit.blocks import join, parts, scale_name, scale_shape
from tosa_jit.dtypes import BLOCK, Array, DType
from tosa_jit.errors import FormatError, InputError
from tosa_jit.formats.files import Chunks, open_file, write_files
from tosa_jit.formats.names import UniqueNames
from tosa_jit.formats.packing import pack, unpack
from tosa_jit.ir import Value

_NPY, _ZIP = b"\x93NUMPY", b"PK"
_MAX_NAME_BYTES = 200
_WORTH_MAPPING = 1 << 22  # bytes
_PACKED = {dtype.numpy: dtype for dtype in (DType.FP4E2M1, DType.FP6E2M3, DType.FP6E3M2)}


def read_npy(path: Path, dtype: DType | None = None, *, mapped: bool = False) -> Array:
    """The array in a file. `dtype` says what its bits mean where npy cannot; it converts no values.

    With `mapped`, a large array is a read-only view of the file.
    """
    return restore(_read(path, _NPY, "npy", mapped)[""], dtype)


def read_npz(path: Path) -> dict[str, Array]:
    """The arrays in an archive, as stored: see `restore`."""
    return _read(path, _ZIP, "npz")


def _read(path: Path, magic: bytes, kind: str, mapped: bool = False) -> dict[str, Array]:
    with open_file(path) as file:
        if not (start := file.read(len(_NPY))).startswith(magic):
            raise FormatError(f"{path}: not an {kind} file: expected it to start with {magic!r}, found {start!r}")
        file.seek(0)
        try:
            if mapped and path.stat().st_size > _WORTH_MAPPING:
                return {"": np.asarray(np.load(path, mmap_mode="r", allow_pickle=False))}
            loaded = np.load(file, allow_pickle=False)
            arrays = {"": loaded} if magic == _NPY else dict(loaded)
        except Exception as error:  # numpy passes on whatever zipfile, zlib, ast and tokenize raise
            raise FormatError(f"{path}: unreadable {kind} file: {error}") from None
    return {name: array for name, array in arrays.items() if isinstance(array, np.ndarray)}


def restore(array: Array, dtype: DType | None) -> Array:
    """A stored array in native byte order, and as `dtype` if it is stored the way that type is."""
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if dtype is None:
        return array
    if array.dtype == np.dtype(f"V{dtype.numpy.itemsize}"):
        if dtype is DType.INT4:
            return np.asarray(array.view(ml_dtypes.int4), np.int8)
        if dtype in (DType.BF16, DType.FP8E4M3, DType.FP8E5M2) or dtype.is_mx:
            return array.view(dtype.numpy)
    if dtype in _PACKED.values() and array.dtype == np.uint8 and array.ndim and array.shape[-1] * 8 % dtype.bits == 0:
        shape = (*array.shape[:-1], array.shape[-1] * 8 // dtype.bits)
        return unpack(array.tobytes(), dtype, shape, "the array")
    return array.view(dtype.numpy) if dtype is DType.FP8E5M2 and array.dtype == np.uint8 else array


def scale_file(path: Path) -> Path:
    """Where the scales of a block-scaled tensor are, if its values are at `path`."""
    return path.with_stem(scale_name(path.stem))


def read_loosely(path: Path, value: Value, precise: bool = False) -> Array:
    """A tensor as another tool stored it: flat, unsigned or in a wider type, so long as no element changes."""
    if value.dtype.is_block_scaled:
        values, scales = map(read_loosely, (path, scale_file(path)), parts(value))
        if not values.ndim or values.shape[-1] % BLOCK or scales.shape != scale_shape(values.shape):
            raise InputError(f"{path}: values of shape {list(values.shape)} cannot have {list(scales.shape)} scales")
        return join(values, scales, value.dtype)
    array, dtype = read_npy(path, value.dtype), value.dtype.numpy
    if value.is_static and array.size == value.size and (array.ndim < 2 or _long(array.shape) == _long(value.shape)):
        array = array.reshape(value.shape)
    fits = array.shape == value.shape or not value.is_static
    if fits and (array.dtype == dtype or (precise and array.dtype == value.dtype.precise.numpy)):
        return array
    if fits and array.dtype.kind == "u" and array.itemsize == dtype.itemsize and value.dtype is not DType.BOOL:
        return array.view(dtype)
    if fits and value.dtype is not DType.MXINT8 and array.dtype.kind in ("f" if value.dtype.is_float else "biu"):
        with np.errstate(all="ignore"):
            cast = array.astype(dtype)
            if np.array_equal(cast.astype(array.dtype), array, equal_nan=True):
                return cast
    raise InputError(f"{path}: '{value.name}' is {value.type}, but the file holds {array.dtype}{list(array.shape)}")


def _long(shape: Iterable[int]) -> list[int]:
    return [size for size in shape if size != 1]


def write_npy(path: Path, array: Array) -> None:
    write_files({path: encode(array)})


def write_arrays(folder: Path, arrays: Mapping[str, Array], among: Iterable[str] = ()) -> dict[str, Path]:
    """Write all of the arrays or none, each as `NAME.npy` directly inside `folder`, and return their paths.

    Each gets the file that it would if all the names in `among` were written.
    """
    stems = file_stems([*among, *arrays])
    paths = {name: folder / f"{stems[name]}.npy" for name in arrays}
    make_folder(folder)
    write_files({paths[name]: encode(array) for name, array in arrays.items()})
    return paths


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FormatError(f"{folder}: cannot be made a folder: {error.strerror}") from None


def file_stems(names: Iterable[str]) -> dict[str, str]:
    """A distinct `file_stem` for each name."""
    stems = UniqueNames(key=str.casefold)  # some file systems ignore case
    return {name: stems.claim(file_stem(name)) for name in dict.fromkeys(names)}


def file_stem(name: str) -> str:
    """A tensor's name as one harmless component of a path."""
    stem = re.sub(r"[^\w.-]|^[.-]|^$", "_", name)
    return stem.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")


def encode(array: Array) -> Chunks:
    stored = array.view(np.uint8) if array.dtype == DType.FP8E5M2.numpy else array
    if (dtype := _PACKED.get(array.dtype)) and array.ndim and array.shape[-1] % BLOCK == 0:
        stored = np.frombuffer(pack(array, dtype), np.uint8).reshape(*array.shape[:-1], -1)
    header, stored = io.BytesIO(), np.asarray(stored, order="C")
    npy: Any = np.lib.format  # which has no annotations
    npy.write_array_header_1_0(header, npy.header_data_from_array_1_0(stored))
    yield header.getbuffer()
    yield stored.reshape(-1).view(np.uint8).data  # `np.save` would copy it
