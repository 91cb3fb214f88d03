"""Finds records in which each row needs only the same or nearby rows of the records before."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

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
            elif growing.take(pending[-1], growing.rows_read_by(pending[-1])):
                pending.pop()
                yield from passed
                passed = []
            else:
                break
        pending += reversed(passed)
        yield growing.pipeline(uses) if len(growing.stages) > 1 else first


def _first_rows(record: Record, following: Record | None) -> Rows | None:
    """A map has no rows of its own, but can take those of the window that reads it."""
    if (
        isinstance(record, Map)
        and isinstance(following, Sliding)
        and following.input.view.buffer is record.target.buffer
    ):
        rows = own_rows(following)
        stage = rows and as_stage(following, rows)
        return stage and Rows(stage.rows.batch, stage.row_reads()[0].view.shape[stage.axis])
    return own_rows(record)


class _Growing:
    def __init__(self) -> None:
        self.stages: list[Stage] = []
        self._records: list[Record] = []
        self._strides: list[int] = []
        self._readers: list[list[Reader]] = []
        self._read: set[Buffer] = set()
        self._writers: dict[Buffer, int] = {}

    def is_independent_of(self, record: Record) -> bool:
        if isinstance(record, Branch | Loop | Custom):
            return False
        return self._writers.keys().isdisjoint(reads(record) + writes(record)) and self._read.isdisjoint(writes(record))

    def rows_read_by(self, record: Record) -> Rows | None:
        return next((self.stages[self._writers[x]].rows for x in reads(record) if x in self._writers), None)

    def take(self, record: Record, rows: Rows | None) -> bool:
        """Add a stage, if it reads the stages before it by rows, and all at one pace."""
        stage = rows and as_stage(record, rows)
        if not stage:
            return False
        written, read = stage.target.buffer, reads(record)
        if written in self._read or written in self._writers or written in read:
            return False
        inner = [
            (self._writers[view.buffer], view, slide)
            for view, slide in stage.row_reads()
            if view.buffer in self._writers
        ]
        strides = {self._strides[index] * slide.stride for index, _, slide in inner} or {1}
        if len(strides) > 1 or not self._writers.keys().isdisjoint(stage.whole_reads()):
            return False
        for index, view, _ in inner:
            writer = self.stages[index]
            if not (_fills_rows(writer) and _follows_rows(view, stage.axis, writer.rows)):
                return False

        for index, _, slide in inner:
            self._readers[index].append(Reader(len(self.stages), slide))
        self._writers[written] = len(self.stages)
        self._read.update(read)
        self.stages.append(stage)
        self._records.append(record)
        self._strides += strides
        self._readers.append([])
        return True

    def pipeline(self, uses: Counter[Buffer]) -> Pipeline:
        flows = []
        for stage, stride, readers in zip(self.stages, self._strides, self._readers, strict=True):
            buffer = stage.target.buffer
            is_inner = uses[buffer] == 1 + len({reader.stage for reader in readers})
            is_private = is_inner and buffer.storage in (Storage.TEMPORARY, Storage.SUMS) and _fills_rows(stage)
            flows.append(Flow(stage.rows.each, stride, tuple(readers), is_private))
        return Pipeline(tuple(self._records), tuple(self.stages), tuple(flows))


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
