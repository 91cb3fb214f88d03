"""Arrays in `.npy` and `.npz` files, stored as Arm's tools store them. Nothing is ever unpickled.

npy has no name for the small float types: bf16, fp8e4m3 and fp8ue8m0 are stored as void and fp8e5m2 as uint8. fp4 and
fp6 are packed into uint8 along the last axis, or stored as void if its length is no multiple of a block.
"""

import io
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

import ml_dtypes
import numpy as np

from tosa_jit.blocks import join, parts, scale_name, scale_shape
from tosa_jit.dtypes import BLOCK, Array, DType, Shape, plain_bools
from tosa_jit.errors import FormatError, InputError
from tosa_jit.formats.files import Chunks, open_file, refuse_to_replace, write_files
from tosa_jit.formats.names import UniqueNames
from tosa_jit.formats.packing import pack, unpack
from tosa_jit.ir import Value

_NPY, _ZIP = b"\x93NUMPY", b"PK"
_MAX_NAME_BYTES = 200
_WORTH_MAPPING = 1 << 22  # bytes
_READ_AT_ONCE = 1 << 24  # bytes; a member of an archive is copied on its way
_E5M2 = b"'<f1'"  # what np.save writes for ml_dtypes.float8_e5m2, and np.load refuses
_WINDOWS_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d)(\.|$)")
_PACKED = {dtype.numpy: dtype for dtype in (DType.FP4E2M1, DType.FP6E2M3, DType.FP6E3M2)}


class Header(NamedTuple):
    shape: Shape
    fortran_order: bool
    dtype: np.dtype[Any]


def read_header(file: IO[bytes]) -> Header:
    """Read an npy stream up to its data."""
    npy: Any = np.lib.format  # which has no annotations
    is_short = npy.read_magic(file) == (1, 0)
    length = file.read(2 if is_short else 4)
    text = file.read(int.from_bytes(length, "little"))
    parse = npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0
    shape, fortran_order, dtype = parse(io.BytesIO(length + text.replace(_E5M2, b"'|V1'")))
    if dtype.hasobject:
        raise ValueError("Object arrays are not read, since that would unpickle them")
    if min(shape, default=0) < 0:
        raise ValueError(f"its shape is {list(shape)}")
    return Header(shape, fortran_order, DType.FP8E5M2.numpy if _E5M2 in text and dtype == "V1" else dtype)


def read_data(file: IO[bytes], header: Header, *, mapped: bool = False) -> Array:
    """The array that starts at the stream's position. With `mapped`, it is a read-only view of the file."""
    size = math.prod(header.shape) * header.dtype.itemsize
    if mapped:
        raw = np.asarray(np.memmap(file, np.uint8, "r", file.tell(), (size,)))
    else:
        raw = np.empty(size, np.uint8)
        for start in range(0, size, _READ_AT_ONCE):
            piece = raw[start : start + _READ_AT_ONCE]
            if (count := file.readinto(piece)) < piece.size:  # type: ignore[attr-defined]
                raise ValueError(f"it is cut short after {start + count} of its {size} bytes of data")
    return raw.view(header.dtype).reshape(header.shape, order="F" if header.fortran_order else "C")


def read_npy(path: Path, dtype: DType | None = None, *, mapped: bool = False) -> Array:
    """The array in a file. `dtype` says what its bits mean where npy cannot; it converts no values.

    With `mapped`, a large array is a read-only view of the file.
    """
    with _opened(path, _NPY, "npy") as file:
        array = read_data(file, read_header(file), mapped=mapped and path.stat().st_size > _WORTH_MAPPING)
    return restore(array, dtype)


def read_npz(path: Path) -> dict[str, Array]:
    """The arrays in an archive, as stored: see `restore`."""
    import zipfile

    arrays = {}
    with _opened(path, _ZIP, "npz") as file, zipfile.ZipFile(file) as archive:
        for name in archive.namelist():
            if name.endswith(".npy"):
                with archive.open(name) as member:
                    arrays[name.removesuffix(".npy")] = read_data(member, read_header(member))
    return arrays


@contextmanager
def _opened(path: Path, magic: bytes, kind: str) -> Iterator[IO[bytes]]:
    with open_file(path) as file:
        if not (start := file.read(len(_NPY))).startswith(magic):
            raise FormatError(f"{path}: not an {kind} file: expected it to start with {magic!r}, found {start!r}")
        file.seek(0)
        try:
            yield file
        except Exception as error:  # whatever numpy, zipfile, zlib, ast and tokenize raise
            raise FormatError(f"{path}: unreadable {kind} file: {error}") from None


def restore(array: Array, dtype: DType | None) -> Array:
    """A stored array in native byte order, and as `dtype` if it is stored the way that type is."""
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder("="))
    if dtype is None or array.dtype == np.bool_:
        return plain_bools(array)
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
    if fits and value.dtype.is_float and value.dtype is not DType.MXINT8 and array.dtype.kind == "f":
        from tosa_jit.formats.floats import from_doubles, to_doubles

        doubles = to_doubles(array)
        if np.array_equal(to_doubles(cast := from_doubles(doubles, value.dtype)), doubles, equal_nan=True):
            return cast
    if fits and not value.dtype.is_float and array.dtype.kind in "biu":
        cast = array.astype(dtype)
        if np.array_equal(cast, array):
            return cast
    raise InputError(f"{path}: '{value.name}' is {value.type}, but the file holds {array.dtype}{list(array.shape)}")


def _long(shape: Iterable[int]) -> list[int]:
    return [size for size in shape if size != 1]


def write_npy(path: Path, array: Array) -> None:
    write_files({path: encode(array)})


class ArrayFormat(NamedTuple):
    suffix: str
    encode: Callable[[Array], Chunks]


def write_arrays(
    folder: Path,
    arrays: Mapping[str, Array],
    among: Iterable[str] = (),
    sources: Iterable[Path] = (),
    form: ArrayFormat | None = None,
) -> dict[str, Path]:
    """Write all of the arrays or none, each as `NAME.npy` or in another `form`, in `folder`; return their paths.

    Each gets the file that it would if all the names in `among` were written. None may replace one of `sources`.
    """
    stems, form = file_stems([*among, *arrays]), form or ArrayFormat(".npy", encode)
    paths = {name: folder / f"{stems[name]}{form.suffix}" for name in arrays}
    refuse_to_replace(sources, paths.values())
    make_folder(folder)
    write_files({paths[name]: form.encode(array) for name, array in arrays.items()})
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
    if os.name == "nt" and _WINDOWS_DEVICE.match(stem):
        stem = f"_{stem}"
    return stem.encode()[:_MAX_NAME_BYTES].decode(errors="ignore")


def encode(array: Array) -> Chunks:
    stored = array.view(np.uint8) if array.dtype == DType.FP8E5M2.numpy else plain_bools(array)
    if (dtype := _PACKED.get(array.dtype)) and array.ndim and array.shape[-1] % BLOCK == 0:
        stored = np.frombuffer(pack(array, dtype), np.uint8).reshape(*array.shape[:-1], -1)
    header, stored = io.BytesIO(), np.asarray(stored, order="C")
    npy: Any = np.lib.format  # which has no annotations
    npy.write_array_header_1_0(header, npy.header_data_from_array_1_0(stored))
    yield header.getbuffer()
    yield stored.reshape(-1).view(np.uint8).data  # `np.save` would copy it
