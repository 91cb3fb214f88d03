"""Encode a document as a flatbuffer."""

import itertools
from typing import Any

import flatbuffers
import numpy as np

from tosa_jit.formats.files import Chunks
from tosa_jit.formats.schema import CODES, DEFAULTS, IDENTIFIER, ROOT, SCALARS, STORAGE, TABLES, Document

# A flatbuffer holds under 2 GB. With more constant data than this, all of it is stored after the buffer.
MAX_INLINE_BYTES = 2_000_000_000
_ALIGNMENT = 16

_PREPEND = {"?": "PrependBool", "B": "PrependUint8", "i": "PrependInt32", "I": "PrependUint32", "Q": "PrependUint64"}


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
        tensor.update({data: b"", size: len(tensor[data]), offset: 2})
    end = len(_build(document, 0))  # which the offsets' values do not change
    gaps = []
    for tensor, _, offset, size in constants:
        gaps.append(bytes(-end % _ALIGNMENT))
        tensor[offset] = end + len(gaps[-1])
        end = tensor[offset] + tensor[size]
    return [_build(document, 0), *itertools.chain(*zip(gaps, trailing, strict=True))]


def _build(document: Document, data_bytes: int) -> memoryview:
    encoder = _Encoder(data_bytes)
    encoder.builder.Finish(encoder.table(ROOT, document), IDENTIFIER)
    return memoryview(encoder.builder.Bytes)[encoder.builder.Head() :]


class _Encoder:
    def __init__(self, data_bytes: int) -> None:
        self.builder = flatbuffers.Builder((data_bytes + (1 << 16)) & -_ALIGNMENT)

    def table(self, table: str, fields: Document) -> int:
        builder, kinds, defaults = self.builder, TABLES[table], DEFAULTS[table]
        # Arm's reader follows strings and vectors without asking whether they are present, so all are written.
        children = {
            name: self.child(fields["attribute_type"] if kind == "union" else kind, fields[name])
            for name, kind in kinds.items()
            if kind not in SCALARS and fields[name] is not None
        }
        builder.StartObject(len(kinds))
        for slot, (name, kind) in enumerate(kinds.items()):
            if name in children:
                builder.PrependUOffsetTRelativeSlot(slot, children[name], 0)
            elif (field := fields[name]) not in (None, defaults[name]):
                getattr(builder, _PREPEND[SCALARS[kind]])(CODES[kind].get(field, field) if kind in CODES else field)
                builder.Slot(slot)
        return int(builder.EndObject())

    def child(self, kind: str, field: Any) -> int:
        builder = self.builder
        if kind in TABLES:
            return self.table(kind, field)
        if kind == "string":
            return int(builder.CreateSharedString(field))
        if kind == "[int32]":
            return int(builder.CreateNumpyVector(np.array(field, np.int32)))
        if kind == "[ubyte]":
            builder.Prep(_ALIGNMENT if len(field) >= _ALIGNMENT else 8, len(field))
            return int(builder.CreateByteVector(bytes(field)))
        offsets = [self.child(kind[1:-1], element) for element in field]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return int(builder.EndVector())
