"""Finds records that can take their rows a band at a time, such as attention, a softmax or a norm."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tosa_jit.dtypes import Shape
from tosa_jit.graph.plan.expr import Expr
from tosa_jit.graph.plan.records import (
    Branch,
    Contraction,
    Custom,
    Group,
    Loop,
    Map,
    Record,
    Reduce,
    Stage,
    reads,
    target_of,
    writes,
)
from tosa_jit.graph.plan.views import Buffer, Storage, View
from tosa_jit.graph.plan.writer import is_innermost

_LEAST_ROWS = 16  # in all, and in each matrix of a product
_LEAST_PRODUCT, _LEAST_REDUCED = 1 << 12, 1 << 16  # elements; less stays in the cache anyway
_MOST_PASSED = 8  # records that a group lets go before it while it looks for its next stage
_MOST_STAGES = 64


class _Rows(NamedTuple):
    batch: int
    each: int


def grouped(records: Sequence[Record], uses: Counter[Buffer]) -> Iterator[Record]:
    """`uses` counts the records and ports that use each buffer."""
    pending = list(reversed(records))
    while pending:
        first = pending.pop()
        rows = _rows_to_start_from(first)
        if not rows or not (growing := _Growing(rows)).take(first):
            yield first
            continue
        before: list[Record] = []
        passed: list[Record] = []  # since the last stage
        while pending and len(passed) < _MOST_PASSED and len(growing.stages) < _MOST_STAGES:
            if growing.is_independent_of(pending[-1]):
                passed.append(pending.pop())
            elif growing.take(pending[-1]):
                pending.pop()
                before += passed
                passed = []
            else:
                break
        pending += reversed(passed)
        yield from before
        yield growing.group(uses) if len(growing.stages) > 1 else first


def _is_product_of_activations(record: Record) -> bool:
    """One by large constant weights would fetch them all again for each band."""
    return isinstance(record, Contraction) and record.kernel == "matmul" and not record.weights.view.buffer.is_fixed


def _rows_to_start_from(record: Record) -> _Rows | None:
    rows = None
    if isinstance(record, Contraction) and _is_product_of_activations(record) and record.sums.size >= _LEAST_PRODUCT:
        rows = _Rows(record.sums.shape[0], record.sums.shape[3])
    elif isinstance(record, Reduce) and math.prod(record.shape) >= _LEAST_REDUCED:
        rows = _Rows(1, record.target.size)
    return rows if rows and rows.each >= _LEAST_ROWS else None


class _Growing:
    def __init__(self, rows: _Rows) -> None:
        self._rows = rows
        self.stages: list[Stage] = []
        self._read: set[Buffer] = set()
        self._written: dict[Buffer, bool] = {}  # whether each row has a piece of it to itself, in order

    def is_independent_of(self, record: Record) -> bool:
        if isinstance(record, Branch | Loop | Custom):
            return False
        touches_written = any(buffer in self._written for buffer in reads(record) + writes(record))
        return not touches_written and self._read.isdisjoint(writes(record))

    def take(self, record: Record) -> bool:
        """Add a stage, if each of its rows needs only the same row of the stages before it."""
        stage = _by_rows(record, self._rows)
        if not stage:
            return False
        target, whole = target_of(stage), _read_whole(stage)
        if target.buffer in self._read or target.buffer in self._written or not self._written.keys().isdisjoint(whole):
            return False
        for view in row_views(stage):
            if view.buffer in self._written and not (self._written[view.buffer] and self._is_by_rows(stage, view)):
                return False
        self.stages.append(stage)
        self._read.update(reads(stage))
        self._written[target.buffer] = self._is_by_rows(stage, target)
        return True

    def _is_by_rows(self, stage: Stage, view: View) -> bool:
        (batch, each), axis = self._rows, row_axis(stage)
        row_bytes, rest = divmod(view.buffer.size, batch * each)
        inner = [
            step * (size - 1) for k, (size, step) in enumerate(zip(view.shape, view.strides, strict=True)) if k > axis
        ]
        first, last = view.offset + sum(x for x in inner if x < 0), view.offset + sum(x for x in inner if x > 0)
        in_order = (view.strides[0], view.strides[axis]) == (row_bytes * each * (batch > 1), row_bytes)
        return not rest and in_order and first >= 0 and last + view.itemsize <= row_bytes

    def group(self, uses: Counter[Buffer]) -> Group:
        inside = Counter(buffer for stage in self.stages for buffer in {*reads(stage), *writes(stage)})
        private = [
            buffer
            for buffer, is_by_rows in self._written.items()
            if is_by_rows and uses[buffer] == inside[buffer] and buffer.storage in (Storage.TEMPORARY, Storage.SUMS)
        ]
        sources = dict.fromkeys(name for stage in self.stages for name in stage.sources)
        return Group(*self._rows, tuple(self.stages), tuple(private), tuple(sources))


def row_axis(stage: Stage) -> int:
    """The batch is always axis 0."""
    return 3 if isinstance(stage, Contraction) else 1


def row_views(stage: Stage) -> list[View]:
    """Those that a stage reads by batch entry and row."""
    if not isinstance(stage, Contraction):
        return list(stage.expr.views())
    epilogue = stage.epilogue.expr.views() if stage.epilogue else ()
    return [stage.input.view, *(view for view in epilogue if view.buffer is not stage.sums.buffer)]


def _expr_of(stage: Stage) -> Expr | None:
    return stage.epilogue and stage.epilogue.expr if isinstance(stage, Contraction) else stage.expr


def _read_whole(stage: Stage) -> list[Buffer]:
    """The buffers of which any row of a stage may read any element."""
    expr = _expr_of(stage)
    buffers = [node.detail.buffer for node in (expr.nodes() if expr else ()) if node.op in ("take", "look_up")]
    if isinstance(stage, Contraction):
        buffers += stage.weights.view.buffer, *stage.input.zero_point.buffers(), *stage.weights.zero_point.buffers()
    return buffers


def _by_rows(record: Record, rows: _Rows) -> Stage | None:
    """The same record with the batch and the row as axes of all its views, if strides can express that."""
    stage: Stage | None = None
    if isinstance(record, Contraction) and _is_product_of_activations(record):
        stage = record if (record.sums.shape[0], record.sums.shape[3]) == rows else None
    elif isinstance(record, Map) and not record.moved_by:
        if found := _reshaped(record.target, record.expr, record.target.shape, record.target.memory_order, rows):
            stage = record._replace(target=found[0], expr=found[1])
    elif isinstance(record, Reduce) and is_innermost(record.axis, record.order, record.shape):
        found = _reshaped(record.target, record.expr, record.shape, record.order, rows)
        if found and found[0].shape[-1] == record.length:
            axes = tuple(range(len(found[0].shape)))
            stage = record._replace(target=found[0].cut(axes[-1], 0, 1), expr=found[1], axis=axes[-1], order=axes)
    if not stage:
        return None
    positions = [view for view in row_views(stage) if view.buffer.storage is Storage.POSITIONS]
    return None if any(view.strides[0] or view.strides[row_axis(stage)] for view in positions) else stage


def _reshaped(target: View, expr: Expr, shape: Shape, order: Sequence[int], rows: _Rows) -> tuple[View, Expr] | None:
    columns, rest = divmod(math.prod(shape), rows.batch * rows.each)
    inner: list[int] = []
    for size in reversed([shape[axis] for axis in order if shape[axis] > 1]):
        if columns > math.prod(inner):
            inner.insert(0, min(size, columns // math.prod(inner)))
    if rest or math.prod(inner) != columns:
        return None
    moved = {view: view.expand(shape).permute(order).try_reshape((*rows, *inner)) for view in (target, *expr.views())}
    if None in moved.values():
        return None
    return moved[target] or target, expr.map_views(lambda view: moved[view] or view)
