"""Encode a document as a flatbuffer.

`flatbuffers.Builder` makes several Python calls for each word of a table or list, so those are handed to it whole.
"""

import itertools
import operator
import struct
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import flatbuffers
from flatbuffers.builder import BuilderSizeError

from tosa_jit.errors import FormatError
from tosa_jit.formats.files import Chunks
from tosa_jit.formats.packing import Buffer
from tosa_jit.formats.schema import CODES, DEFAULTS, IDENTIFIER, ROOT, SCALARS, STORAGE, TABLES, Document

# A flatbuffer holds under 2 GB. With more constant data than this, all of it is stored after the buffer.
MAX_INLINE_BYTES = 2_000_000_000
_ALIGNMENT = 16
_SOME_OFFSET = 2  # until the buffer's size is known, which is the same for any offset but the default


def encode(document: Document) -> Chunks:
    """The pieces of the file, in order. Constants that go after the buffer are taken out of `document`."""
    blocks = [block for region in document["regions"] for block in region["blocks"]]
    tensors = [tensor for block in blocks for tensor in block["tensors"]]
    constants = [(tensor, *fields) for tensor in tensors for fields in STORAGE if tensor[fields[0]]]
    trailing = [tensor[data] for tensor, data, _, _ in constants]
    inline_bytes = sum(map(len, trailing))
    if inline_bytes <= MAX_INLINE_BYTES:
        return [_build(document, inline_bytes)]
    for tensor, data, offset, size in constants:
        tensor.update({data: b"", size: len(tensor[data]), offset: _SOME_OFFSET})
    end = len(_build(document, 0))
    gaps = []
    for tensor, _, offset, size in constants:
        gaps.append(bytes(-end % _ALIGNMENT))
        tensor[offset] = end + len(gaps[-1])
        end = tensor[offset] + tensor[size]
    return [_build(document, 0), *itertools.chain(*zip(gaps, trailing, strict=True))]


def _build(document: Document, data_bytes: int) -> memoryview:
    builder = flatbuffers.Builder((data_bytes + 4096) & -_ALIGNMENT)
    try:
        builder.Finish(_Encoder(builder).table(ROOT, document), IDENTIFIER)
    except BuilderSizeError:
        raise FormatError("the graph takes more than the 2 GB that a flatbuffer holds") from None
    return memoryview(builder.Bytes)[builder.Head() :]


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

    def __init__(self, builder: flatbuffers.Builder) -> None:
        self.builder = builder
        self.places: dict[Any, int] = {}
        self.empty = self.places[()] = self.string("string", "")  # its length of 0 serves every kind of vector

    def make_room(self, size: int, alignment: int = 4) -> int:
        """Return the place of the next piece. All pieces before it have ended on a multiple of four."""
        builder = self.builder
        if alignment > 4 or builder.head < size:
            builder.Prep(alignment, size)
        return len(builder.Bytes) - int(builder.head) + size

    def put(self, piece: Buffer, key: Any = None) -> int:
        builder = self.builder
        end, builder.head = builder.head, builder.head - len(piece)
        builder.Bytes[builder.head : end] = piece
        place = self.places[key] = len(builder.Bytes) - int(builder.head)
        return place

    def add(self, piece: Buffer, key: Any = None) -> int:
        self.make_room(len(piece))
        return self.put(piece, key)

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
        place = self.make_room(size, alignment)
        for index, byte in links:
            values[index] = place - byte - values[index]
        return self.put(pack(shared - place, *values), key)

    def string(self, kind: str, text: str) -> int:
        if text not in self.places:
            self.places[text] = self.builder.CreateString(text.encode())
        return self.places[text]

    def integers(self, kind: str, numbers: tuple[int, ...]) -> int:
        key = tuple(numbers)
        return self.places.get(key) or self.add(struct.pack(f"<I{len(numbers)}i", len(numbers), *numbers), key)

    def buffer(self, kind: str, data: Buffer) -> int:
        if not data:
            return self.empty
        self.make_room(len(data), _ALIGNMENT if len(data) >= _ALIGNMENT else 8)
        return int(self.builder.CreateByteVector(bytes(data)))

    def vector(self, kind: str, elements: list[Any]) -> int:
        """Of strings or tables; `kind` is their type. Sharing these could pass the readers' MAX_EXPANSION."""
        if not elements:
            return self.empty
        write, count = self.string if kind == "string" else self.table, len(elements)
        places = [write(kind, element) for element in elements]
        offsets = map(operator.sub, range(self.make_room(4 + 4 * count) - 4, 0, -4), places)
        return self.put(struct.pack(f"<{count + 1}I", count, *offsets))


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
