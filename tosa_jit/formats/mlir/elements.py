"""Numbers and dense constants to and from their MLIR spellings. Functions raise ValueError with the reason."""

import binascii
import itertools
import math
import re
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from tosa_jit.dtypes import BLOCK_SCALED, Array, DType, Shape
from tosa_jit.formats.floats import from_decimals, to_doubles
from tosa_jit.formats.packing import Buffer, pack, unpack

DTYPES = {
    "i1": DType.BOOL,
    **{dtype.label: dtype for dtype in DType if dtype.is_int},
    "f8E4M3FN": DType.FP8E4M3,
    "f8E5M2": DType.FP8E5M2,
    "f16": DType.FP16,
    "bf16": DType.BF16,
    "f32": DType.FP32,
    "f64": DType.FP64,
    "index": DType.SHAPE,
    "f4E2M1FN": DType.FP4E2M1,
    "f6E2M3FN": DType.FP6E2M3,
    "f6E3M2FN": DType.FP6E3M2,
    "f8E8M0FNU": DType.FP8UE8M0,
    "mxi8": DType.MXINT8,
    "!tosa.mxint8": DType.MXINT8,
}
DTYPES |= {
    f"!tosa.block_scaled<BLOCK_SHAPE_32:f8E8M0FNU:{name}>": BLOCK_SCALED[dtype]
    for name, dtype in DTYPES.items()
    if dtype in BLOCK_SCALED
}
SPELLINGS = {dtype: name for name, dtype in DTYPES.items()}

_LONGEST_LIST = 100  # larger constants are printed in hexadecimal, as MLIR does
_BOOLS = {"true": 1, "false": 0}
_SPARSE = re.compile(r"(?P<indices>\[(?:[^\[\]]++|\[[^\[\]]*+\])*+\]|\w++)\s*+,\s*+(?P<values>.+)", re.DOTALL)
_ALL_TRUE = b"\x01"  # as today's MLIR reads it


class Layout(NamedTuple):
    """How elements of a type are held: in an array of `dtype`, of which integers use `bits`."""

    dtype: DType
    bits: int
    unsigned: bool = False  # held as its bits in the signed type, as TOSA holds it


SCALE_LAYOUT = Layout(DType.FP8UE8M0, 8)


@lru_cache(maxsize=256)
def layout_of(storage: str) -> Layout | None:
    """Of a block-scaled type, the layout is that of its values."""
    if storage in DTYPES:
        return Layout(DTYPES[storage].unscaled, DTYPES[storage].bits)
    match = re.fullmatch(r"([su]?)i([1-9]\d?)", storage)
    if not match or (bits := int(match[2])) > 64:
        return None
    fitting = (dtype for dtype in DType if dtype.is_int and dtype.bits >= bits)
    return Layout(next(fitting), bits, match[1] == "u")


def parse_integer(literal: str) -> int:
    literal = literal.strip()
    try:
        return _BOOLS[literal] if literal in _BOOLS else int(literal, 16 if "x" in literal else 10)
    except ValueError:
        raise ValueError(f"expected an integer, found '{literal[:40]}'") from None


def parse_literals(literals: Sequence[str], layout: Layout) -> Array:
    """A flat array. As in MLIR, an integer may be written signed or unsigned, and a float as hexadecimal bits."""
    dtype, bits = layout.dtype, layout.bits
    if dtype.is_float and dtype is not DType.MXINT8:
        array = from_decimals(["0" if "x" in text else text for text in literals], dtype)
        for index, text in enumerate(literals):
            if "x" in text:
                array.view(f"u{array.itemsize}")[index] = _fitting([parse_integer(text)], bits, 0)[0]
        return array
    numbers = _fitting([*map(parse_integer, literals)], bits, 0 if layout.unsigned else -(1 << bits - 1))
    signed = [number - (number >> bits - 1 == 1) * (1 << bits) for number in numbers]
    return np.array(signed, np.int64).astype(dtype.numpy)


def _fitting(numbers: list[int], bits: int, lowest: int) -> list[int]:
    for extreme in (min(numbers, default=0), max(numbers, default=0)):
        if not lowest <= extreme < 1 << bits:
            raise ValueError(f"{extreme} does not fit {bits} bits")
    return numbers


def parse_list(body: str, layout: Layout, shape: Shape) -> Array:
    """The text between the angle brackets of `dense<...>`: one element for all, or nested lists."""
    flat = body.translate({ord("["): None, ord("]"): None}).replace("- ", "-")
    literals = flat.split(",") if flat.strip() else []
    if len(literals) == 1 and "[" not in body and "]" not in body:
        return np.broadcast_to(parse_literals(literals, layout).reshape(()), shape)
    if len(literals) != math.prod(shape):
        raise ValueError(f"there are {len(literals)} elements, but the type has {math.prod(shape)}")
    if literals:
        skeleton = ""
        for size in reversed(shape):
            skeleton = f"[{','.join([skeleton] * size)}]"
        if re.sub(r"[^\[\],]+", "", body) != skeleton:
            raise ValueError(f"the lists are not nested as the shape {list(shape)} asks")
    return parse_literals(literals, layout).reshape(shape)


def parse_sparse(body: str, layout: Layout, shape: Shape) -> Array:
    """The text between the angle brackets of `sparse<...>`: nothing, or indices and then one value or one for each."""
    array = np.zeros(shape, layout.dtype.numpy)
    if not body.strip():
        return array
    parts = _SPARSE.fullmatch(body.strip())
    if parts is None:
        raise ValueError("expected indices and values")
    numbers = [*map(parse_integer, re.findall(r"[^\s\[\],]+", parts["indices"]))]
    rank = max(len(shape), 1)
    numbers *= 1 if "[" in parts["indices"] else rank  # one number stands for itself on every axis
    if len(numbers) % rank or not all(0 <= n < size for n, size in zip(numbers, itertools.cycle(shape or (1,)))):
        raise ValueError(f"its indices do not lie inside the shape {list(shape)}")
    places = np.ravel_multi_index(tuple(np.array(numbers, np.int64).reshape(-1, rank).T), shape or (1,))
    if parts["values"].startswith('"0x'):
        values = parse_hex_elements(parts["values"][3:-1], layout, places.shape)
    else:
        values = parse_list(parts["values"], layout, places.shape)
    distinct, first = np.unique(places, return_index=True)  # of equal indices, MLIR takes the first
    array.reshape(-1)[distinct] = values[first]
    return array


def parse_hex(digits: str) -> bytes:
    try:
        return binascii.a2b_hex(digits)
    except ValueError:
        raise ValueError("expected pairs of hexadecimal digits") from None


def parse_hex_elements(digits: str, layout: Layout, shape: Shape) -> Array:
    return from_bytes(parse_hex(digits), layout, shape)


def from_bytes(data: Buffer, layout: Layout, shape: Shape) -> Array:
    """Raw elements, each padded to whole bytes; one stands for all. Older MLIR packs `i1` eight to a byte."""
    count, width = math.prod(shape), (layout.bits + 7) // 8
    if layout.dtype is DType.BOOL and 1 < count <= 8 * len(data) < count + 8 and data != _ALL_TRUE:
        return np.unpackbits(np.frombuffer(data, np.uint8), count=count, bitorder="little").view(bool).reshape(shape)
    if len(data) not in (width, count * width):
        raise ValueError(f"there are {len(data)} bytes of data, but the type takes {count * width}")
    stored = shape if len(data) == count * width else ()
    if layout.dtype is DType.BOOL or 8 * width == layout.dtype.bits:
        array = unpack(data, layout.dtype, stored, "the constant")
    elif layout.dtype.is_float:
        array = (np.frombuffer(data, np.uint8) & (1 << layout.bits) - 1).view(layout.dtype.numpy).reshape(stored)
    else:
        wide = np.zeros((len(data) // width, 8), np.uint8)
        wide[:, :width] = np.frombuffer(data, np.uint8).reshape(-1, width)
        spare = 64 - layout.bits
        array = (wide.view(np.int64) << spare >> spare).astype(layout.dtype.numpy).reshape(stored)
    return array if stored == shape else np.broadcast_to(array, shape)


def print_literals(array: Array, layout: Layout) -> list[str]:
    """One literal for each element, from which the same bits are read back."""
    flat = array.reshape(-1)
    if layout.dtype is DType.BOOL:
        return ["true" if element else "false" for element in flat]
    if layout.dtype is DType.MXINT8:
        return [*map(str, flat.view(np.int8).tolist())]
    if not layout.dtype.is_float:
        return [str(number % (1 << layout.bits) if layout.unsigned else number) for number in flat.tolist()]
    digits = 16 if layout.dtype is DType.FP64 else 8
    pairs = zip(to_doubles(flat).tolist(), flat.view(f"u{flat.itemsize}").tolist(), strict=True)
    return [f"{number:.{digits}e}" if math.isfinite(number) else f"0x{bits:X}" for number, bits in pairs]


def print_dense(array: Array, layout: Layout, suffix: str = "") -> str:
    """What goes between the angle brackets of `dense<...>`. A `suffix` follows each literal, and rules out hex."""
    if array.size == 0:
        return ""
    bits = array.view(f"u{array.itemsize}")
    if not any(array.strides) or (bits.flat[0] == bits.flat[-1] and (bits == bits.flat[0]).all()):
        return print_literals(array.flat[:1], layout)[0] + suffix
    # Versions of MLIR disagree on how to pack i1 into bytes, but all read lists.
    if array.size > _LONGEST_LIST and layout.bits == layout.dtype.bits >= 8 and not suffix:
        return f'"0x{pack(array, layout.dtype).hex().upper()}"'
    rows: list[Any] = [literal + suffix for literal in print_literals(array, layout)]
    for size in reversed(array.shape):
        rows = [f"[{', '.join(rows[start : start + size])}]" for start in range(0, len(rows), size)]
    return str(rows[0])
