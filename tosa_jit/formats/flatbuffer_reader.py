"""Decode a flatbuffer into a document, with every access bounds-checked and constants left in place."""

import struct
from collections.abc import Callable
from functools import partial
from typing import Any

from tosa_jit.errors import FormatError
from tosa_jit.formats.limits import MAX_EXPANSION
from tosa_jit.formats.schema import DEFAULTS, ENUMS, IDENTIFIER, ROOT, SCALARS, STORAGE, TABLES, Document
from tosa_jit.formats.versions import check_version

_UNPACK = {kind: struct.Struct(f"<{code}").unpack_from for kind, code in SCALARS.items()}
_Read = Callable[[int], Any]


def decode(data: bytes) -> Document:
    """The document in `data`. Its byte vectors are views of `data`."""
    if data[4:8] != IDENTIFIER:
        found = f"it starts with {data[:8]!r}" if data else "it is empty"
        raise FormatError(f"not a TOSA flatbuffer: expected the identifier 'TOSA' at byte 4, but {found}")
    try:
        return _Decoder(data).root()
    except (IndexError, struct.error):
        raise FormatError(f"truncated or corrupt flatbuffer: an offset leads outside its {len(data)} bytes") from None
    except UnicodeDecodeError:
        raise FormatError("corrupt flatbuffer: a name is not UTF-8") from None


class _Decoder:
    """Each method reads what the offset at byte `at` points to. Going out of bounds raises IndexError."""

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.view = memoryview(data)
        self.size = len(data)
        self.words = self.view[: self.size & ~3].cast("I")  # offsets and lengths are aligned
        self.ints = self.view[: self.size & ~3].cast("i")
        self.budget = MAX_EXPANSION * self.size  # offsets may share a target, so a small file can describe a huge one
        self.layouts: dict[tuple[str, int], list[tuple[str, int, _Read | None]]] = {}

    def root(self) -> Document:
        # Other versions lay out the rest differently, so the version is judged before anything else is read.
        start = self.words[0]
        fields = {name: start + offset for name, offset, _ in self.layout(ROOT, start - self.ints[start >> 2])}
        check_version(self.table("Version", fields["version"]) if "version" in fields else None)
        document = self.table(ROOT, 0)
        for region in document["regions"]:
            for block in region["blocks"]:
                for tensor in block["tensors"]:
                    for data, offset, size in STORAGE:
                        if tensor[offset] > 1:
                            tensor[data] = self.trailing_data(tensor, tensor[offset], tensor[offset] + tensor[size])
        return document

    def trailing_data(self, tensor: Document, start: int, end: int) -> memoryview:
        if end > self.size:
            raise FormatError(
                f"truncated file: the data of '{tensor['name']}' ends at byte {end}, but the file has {self.size}"
            )
        return self.view[start:end]

    def table(self, table: str, at: int) -> Document:
        at += self.words[at >> 2]
        key = table, at - self.ints[at >> 2]
        layout = self.layouts.get(key)
        if layout is None:
            layout = self.layouts[key] = self.layout(*key)
        fields = DEFAULTS[table].copy()
        for name, offset, read in layout:
            if read:
                fields[name] = read(at + offset)
            elif fields["attribute_type"] in TABLES:
                fields[name] = self.table(fields["attribute_type"], at + offset)
        return fields

    def layout(self, table: str, vtable: int) -> list[tuple[str, int, _Read | None]]:
        """The name, offset and reader of each field that a vtable marks present. A union has no reader."""
        if vtable < 0:
            raise IndexError
        fields = TABLES[table]
        slots = min(len(fields), struct.unpack_from("<H", self.data, vtable)[0] // 2 - 2)
        offsets = struct.unpack_from(f"<{slots}H", self.data, vtable + 4)
        present = zip(fields.items(), offsets, strict=False)
        return [(name, offset, self.reader(kind)) for (name, kind), offset in present if offset]

    def reader(self, kind: str) -> _Read | None:
        if kind in SCALARS:
            unpack, data = _UNPACK[kind], self.data
            if names := ENUMS.get(kind):
                return lambda at: names.get(code := unpack(data, at)[0], code)
            return lambda at: unpack(data, at)[0]
        if kind in TABLES:
            return partial(self.table, kind)
        if kind[1:-1] in TABLES:
            return partial(self.tables, kind[1:-1])
        return None if kind == "union" else getattr(self, _VECTORS[kind])

    def span(self, at: int, width: int) -> tuple[int, int]:
        """Where the elements of a vector start and end."""
        words = self.words
        at += words[at >> 2] + 4
        length = words[(at >> 2) - 1] * width
        self.budget -= length
        if at + length > self.size:
            raise IndexError
        if self.budget < 0:
            raise FormatError(f"corrupt flatbuffer: shared offsets expand it more than {MAX_EXPANSION} times")
        return at, at + length

    def tables(self, table: str, at: int) -> list[Document]:
        return [self.table(table, entry) for entry in range(*self.span(at, 4), 4)]

    def string(self, at: int) -> str:
        start, end = self.span(at, 1)
        return self.data[start:end].decode()

    def strings(self, at: int) -> list[str]:
        return list(map(self.string, range(*self.span(at, 4), 4)))

    def integers(self, at: int) -> tuple[int, ...]:
        start, end = self.span(at, 4)
        return tuple(self.ints[start >> 2 : end >> 2])

    def buffer(self, at: int) -> memoryview:
        at += self.words[at >> 2] + 4
        end = at + self.words[(at >> 2) - 1]
        if end > self.size:
            raise IndexError
        return self.view[at:end]


_VECTORS = {"string": "string", "[string]": "strings", "[int32]": "integers", "[ubyte]": "buffer"}
