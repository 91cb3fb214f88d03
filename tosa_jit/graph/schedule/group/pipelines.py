"""Finds records in which each row needs only the same or nearby rows of the records before."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tosa_jit.graph.plan.copies import copied_bytes
from tosa_jit.graph.plan.printer import checks
from tosa_jit.graph.plan.records import Branch, Custom, Loop, Map, Record, reads, writes
from tosa_jit.graph.plan.views import Buffer, Storage, View
from tosa_jit.graph.schedule.group.bands import Flow, Reader
from tosa_jit.graph.schedule.group.stages import Rows, Sliding, Stage, as_stage, own_rows

_MOST_PASSED = 8  # records that a pipeline lets go before it while it looks for its next stage
_MOST_STAGES = 256
_MOST_UNREAD_ROWS = 2  # at the end of a buffer, such as those that a stride leaves over


class Pipeline(NamedTuple):
    """Any run of its stages can be a group. `records` are those that the stages were made from."""

    records: tuple[Record, ...]
    stages: tuple[Stage, ...]
    flows: tuple[Flow, ...]


def pipelines(records: Sequence[Record], uses: Counter[Buffer]) -> Iterator[Record | Pipeline]:
    """`uses` counts the records and ports that use each buffer."""
    pending = list(reversed(records))
    while pending:
        first, growing = pending.pop(), _Growing()
        if not growing.take(first, _first_rows(first, pending[-1] if pending else None)):
            yield first
            continue
        passed: list[Record] = []  # since the last stage
        while pending and len(passed) < _MOST_PASSED and len(growing.stages) < _MOST_STAGES:
            if growing.is_independent_of(pending[-1]):
                passed.append(pending.pop())
            elif growing.take(pending[-1], growing.rows_for(pending[-1])):
                pending.pop()
                yield from passed
                passed = []
            else:
                break
        pending += reversed(passed)
        yield growing.pipeline(uses) if len(growing.stages) > 1 else first


def _first_rows(record: Record, following: Record | None) -> Rows | None:
    """A map has no rows of its own. It takes those of the window that reads it, or the pixels of a CONCAT."""
    if not isinstance(record, Map):
        return own_rows(record)
    target = record.target
    if isinstance(following, Map) and following.target.buffer is target.buffer and target.shape:
        return Rows(1, target.size // target.shape[-1])
    is_read = isinstance(following, Sliding) and following.input.view.buffer is target.buffer
    if not (following and is_read) or copied_bytes(record):  # `out=` may yet skip a plain copy
        return None
    stage = (rows := own_rows(following)) and as_stage(following, rows)
    return stage and Rows(stage.rows.batch, stage.row_reads()[0].view.shape[stage.axis])


class _Growing:
    def __init__(self) -> None:
        self.stages: list[Stage] = []
        self._records: list[Record] = []
        self._strides: list[int] = []
        self._readers: list[list[Reader]] = []
        self._has_checks = False
        self._read: set[Buffer] = set()
        self._writers: dict[Buffer, list[int]] = {}

    def is_independent_of(self, record: Record) -> bool:
        """Nothing passes a check, so that a run which fails it has done no more than it would in order."""
        if isinstance(record, Branch | Loop | Custom) or self._has_checks:
            return False
        return self._writers.keys().isdisjoint(reads(record) + writes(record)) and self._read.isdisjoint(writes(record))

    def rows_for(self, record: Record) -> Rows | None:
        """Those of a stage that has written one of its buffers."""
        buffers = reads(record) + writes(record)
        return next((self.stages[self._writers[x][0]].rows for x in buffers if x in self._writers), None)

    def take(self, record: Record, rows: Rows | None) -> bool:
        """Add a stage, if it reads the stages before it by rows, and all at one pace."""
        stage = rows and as_stage(record, rows)
        if not stage or stage.target.buffer in self._read or stage.target.buffer in reads(record):
            return False
        siblings = self._writers.get(stage.target.buffer, [])
        inner = [(index, read) for read in stage.row_reads() for index in self._writers.get(read.view.buffer, ())]
        strides = {self._strides[index] * read.slide.stride for index, read in inner}
        strides.update(self._strides[index] for index in siblings)
        if (
            len(strides) > 1
            or not self._writers.keys().isdisjoint(stage.whole_reads())
            or not all(_reads_rows(stage, read.view, self.stages[index]) for index, read in inner)
            or not all(_lie_side_by_side(stage, self.stages[index]) for index in siblings)
        ):
            return False

        for index, read in inner:
            self._readers[index].append(Reader(len(self.stages), read.slide))
        self._writers.setdefault(stage.target.buffer, []).append(len(self.stages))
        self._read.update(reads(record))
        self._has_checks |= bool(checks(stage.record))
        self.stages.append(stage)
        self._records.append(record)
        self._strides += strides or {1}
        self._readers.append([])
        return True

    def pipeline(self, uses: Counter[Buffer]) -> Pipeline:
        flows = []
        for stage, stride, readers in zip(self.stages, self._strides, self._readers, strict=True):
            buffer = stage.target.buffer
            is_inner = bool(readers) and uses[buffer] == len({*self._writers[buffer], *(x.stage for x in readers)})
            is_private = is_inner and buffer.storage in (Storage.TEMPORARY, Storage.SUMS)
            flows.append(Flow(stage.rows.each, stride, tuple(readers), is_private))
        return Pipeline(tuple(self._records), tuple(self.stages), tuple(flows))


def _reads_rows(stage: Stage, view: View, writer: Stage) -> bool:
    return _fills_rows(writer) and _follows_rows(view, stage.axis, writer.rows)


def _lie_side_by_side(stage: Stage, other: Stage) -> bool:
    """Whether they write different channels of the same pixels, as the parts of a grouped convolution do."""
    a, b = sorted((stage.target, other.target), key=lambda view: view.offset)
    if (a.shape[:-1], a.strides[:-1], stage.axis) != (b.shape[:-1], b.strides[:-1], other.axis):
        return False
    a_end, b_end = (view.offset + view.shape[-1] * view.itemsize for view in (a, b))
    are_dense = all(view.strides[-1] in (0, view.itemsize) for view in (a, b)) and stage.axis < len(a.shape) - 1
    fits_pixel = b_end - a.offset <= math.gcd(*a.strides[:-1])
    return are_dense and a_end <= b.offset and fits_pixel and _fills_rows(stage) and _fills_rows(other)


def _fills_rows(stage: Stage) -> bool:
    return _follows_rows(stage.target, stage.axis, stage.rows)


def _follows_rows(view: View, axis: int, rows: Rows) -> bool:
    """Whether each row of a view lies in its own piece of the buffer, when that is cut evenly into so many rows."""
    row_bytes, rest = divmod(view.buffer.size, rows.batch * rows.each)
    reaches = [
        step * (size - 1)
        for other, (size, step) in enumerate(zip(view.shape, view.strides, strict=True))
        if other not in (0, axis)
    ]
    first = view.offset + sum(reach for reach in reaches if reach < 0)
    last = view.offset + sum(reach for reach in reaches if reach > 0)
    in_order = (view.strides[0], view.strides[axis]) == (row_bytes * rows.each * (rows.batch > 1), row_bytes)
    has_all_rows = view.shape[axis] >= rows.each - _MOST_UNREAD_ROWS
    return not rest and in_order and has_all_rows and first >= 0 and last + view.itemsize <= row_bytes
