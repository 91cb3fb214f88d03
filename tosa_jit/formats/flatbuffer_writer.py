"""Encode a document as a flatbuffer.

Each table, vector and string is packed by one call, and constants are not copied. `flatbuffers.Builder` makes several
Python calls for each word, which takes several times as long.
"""

import itertools
import operator
import struct
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from tosa_jit.errors import FormatError
from tosa_jit.formats.files import Chunks
from tosa_jit.formats.packing import Buffer
from tosa_jit.formats.schema import CODES, DEFAULTS, IDENTIFIER, ROOT, SCALARS, STORAGE, TABLES, Document

# A flatbuffer holds under 2 GB. With more constant data than this, all of it is stored after the buffer.
MAX_INLINE_BYTES = 2_000_000_000
_MAX_BYTES = (1 << 31) - 1
_ALIGNMENT = 16
_WORD, _PAIR = struct.Struct("<I").pack, struct.Struct("<2I").pack


def encode(document: Document) -> Chunks:
    """The pieces of the file, in order. Constants that go after the buffer are taken out of `document`."""
    blocks = [block for region in document["regions"] for block in region["blocks"]]
    tensors = [tensor for block in blocks for tensor in block["tensors"]]
    constants = [(tensor, *fields) for tensor in tensors for fields in STORAGE if tensor[fields[0]]]
    trailing = [tensor[data] for tensor, data, _, _ in constants]
    if sum(map(len, trailing)) <= MAX_INLINE_BYTES:
        return _Encoder().finish(document)
    for tensor, data, offset, size in constants:
        tensor.update({data: b"", size: len(tensor[data]), offset: 2})
    end = sum(map(len, _Encoder().finish(document)))  # which the offsets' values do not change
    gaps = []
    for tensor, _, offset, size in constants:
        gaps.append(bytes(-end % _ALIGNMENT))
        tensor[offset] = end + len(gaps[-1])
        end = tensor[offset] + tensor[size]
    return [*_Encoder().finish(document), *itertools.chain(*zip(gaps, trailing, strict=True))]


class _Layout(NamedTuple):
    """Of a table that has certain fields. `links` gives each that is an offset: its index and its byte."""

    vtable: bytes
    pack: Callable[..., bytes]
    size: int
    alignment: int
    links: list[tuple[int, int]]


@cache
def _layout(table: str, present: int) -> _Layout:
    """Bit `n` of `present` says whether the table has its `n`th field."""
    form, size, offsets = "<i", 4, []
    links: list[tuple[int, int]] = []
    for slot, kind in enumerate(list(TABLES[table].values())[: present.bit_length()]):
        if not present >> slot & 1:
            offsets.append(0)
            continue
        code = SCALARS.get(kind, "I")
        width = struct.calcsize(code)
        gap = -size % width
        offsets.append(size + gap)
        if kind not in SCALARS:
            links.append((len(offsets) - offsets.count(0) - 1, offsets[-1]))
        form, size = f"{form}{gap}x{code}", size + gap + width
    packer = struct.Struct(f"{form}{-size % 4}x")
    vtable = struct.pack(f"<{len(offsets) + 2}H{len(offsets) % 2 * 2}x", 2 * len(offsets) + 4, packer.size, *offsets)
    return _Layout(vtable, packer.pack, packer.size, 8 if "Q" in form else 4, links)


class _Encoder:
    """Writes from the end backwards, so a place is a distance from the end. Equal strings, tables and lists of
    numbers are written once.

    Each method writes a field of the type `kind`, and returns its place.
    """

    def __init__(self) -> None:
        self.pieces: list[Buffer] = []
        self.size = 0
        self.places: dict[Any, int] = {}
        self.empty = self.places[()] = self.string("string", "")  # its length of 0 serves every kind of vector

    def finish(self, document: Document) -> list[Buffer]:
        root = self.table(ROOT, document)
        self.align(_ALIGNMENT, 8)
        if self.size + 8 > _MAX_BYTES:
            raise FormatError(f"the graph takes {self.size + 8} bytes, but a flatbuffer holds at most {_MAX_BYTES}")
        self.add(_WORD(self.size + 8 - root) + IDENTIFIER)
        return self.pieces[::-1]

    def add(self, piece: Buffer, key: Any = None) -> int:
        self.pieces.append(piece)
        self.size = self.places[key] = self.size + len(piece)
        return self.size

    def align(self, alignment: int, coming: int) -> None:
        if gap := -(self.size + coming) % alignment:
            self.add(bytes(gap))

    def table(self, kind: str, fields: Document) -> int:
        present, places = 0, self.places
        values: list[Any] = []
        # Arm's reader follows strings and vectors without asking whether they are present, so all are written.
        for bit, name, default, codes, write, inner in _FIELDS[kind]:
            if (field := fields[name]) is default or field is None:
                continue
            if write:
                values.append(write(self, inner or fields["attribute_type"], field))
            elif field != default:
                values.append(codes.get(field, field))
            else:
                continue
            present |= bit
        key = (kind, present, *values)
        if place := places.get(key):
            return place
        vtable, pack, size, alignment, links = _layout(kind, present)
        shared = places.get(vtable) or self.add(vtable, vtable)
        if alignment > 4:
            self.align(alignment, size)
        place = self.size + size
        for index, byte in links:
            values[index] = place - byte - values[index]
        return self.add(pack(shared - place, *values), key)

    def string(self, kind: str, text: str) -> int:
        if place := self.places.get(text):
            return place
        data = text.encode()
        return self.add(_WORD(len(data)) + data + bytes(4 - len(data) % 4), text)

    def integers(self, kind: str, numbers: tuple[int, ...]) -> int:
        key = tuple(numbers)
        return self.places.get(key) or self.add(struct.pack(f"<I{len(numbers)}i", len(numbers), *numbers), key)

    def buffer(self, kind: str, data: Buffer) -> int:
        if not data:
            return self.empty
        self.align(_ALIGNMENT if len(data) >= _ALIGNMENT else 8, len(data))
        self.add(data)
        return self.add(_WORD(len(data)))

    def vector(self, kind: str, elements: list[Any]) -> int:
        """Of strings or tables; `kind` is their type. Sharing these could pass the readers' MAX_EXPANSION."""
        if not elements:
            return self.empty
        write, count = self.string if kind == "string" else self.table, len(elements)
        if count == 1:
            place = write(kind, elements[0])
            return self.add(_PAIR(1, self.size + 4 - place))
        places = [write(kind, element) for element in elements]
        offsets = map(operator.sub, range(self.size + 4 * count, 0, -4), places)
        return self.add(struct.pack(f"<{count + 1}I", count, *offsets))


def _field(slot: int, name: str, kind: str, default: Any) -> tuple[int, str, Any, dict[str, int], Any, str]:
    """Its bit, its name, the value that is left out, a scalar's codes, and any other's method with its `kind`."""
    if kind in SCALARS:
        return 1 << slot, name, default, CODES.get(kind, {}), None, ""
    plain = {"string": _Encoder.string, "[int32]": _Encoder.integers, "[ubyte]": _Encoder.buffer}
    write = plain.get(kind, _Encoder.vector if kind[0] == "[" else _Encoder.table)
    return 1 << slot, name, None, {}, write, "" if kind == "union" else kind.strip("[]")


_FIELDS = {
    table: [_field(slot, name, kind, DEFAULTS[table][name]) for slot, (name, kind) in enumerate(kinds.items())]
    for table, kinds in TABLES.items()
}
