"""Cuts the records of a group down to one band."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from tosa_jit.graph.plan.records import Computation, Contraction, Epilogue
from tosa_jit.graph.plan.views import Buffer, Storage, View
from tosa_jit.graph.plan.windows import Slides
from tosa_jit.graph.schedule.group.bands import input_rows, rows_backwards
from tosa_jit.graph.schedule.group.choice import Segment
from tosa_jit.graph.schedule.group.pipelines import Pipeline
from tosa_jit.graph.schedule.group.stages import Sliding, Stage
from tosa_jit.kernels.window import BATCH, DEPTH


class Share(NamedTuple):
    """The rows that a band computes of one stage, and those of its main input."""

    stage: Stage
    scale: int  # its rows for each row of the last stage
    rows: range
    inputs: range

    def outline(self, start: int) -> tuple[int, ...]:
        """Where those rows lie from the band's `start`. Bands with the same outlines differ only in their addresses."""
        first = start * self.scale
        return (
            self.rows.start - first,
            len(self.rows),
            self.inputs.start - first * self.stage.slide.stride,
            len(self.inputs),
        )


def shares_of(pipeline: Pipeline, segment: Segment, start: int) -> list[Share]:
    computed = rows_backwards(pipeline.flows, segment.end, range(start, start + segment.band_rows))
    shares, last = [], pipeline.flows[segment.end - 1]
    for index, rows in zip(reversed(range(segment.begin, segment.end)), computed, strict=False):
        stage, inputs = pipeline.stages[index], rows
        if isinstance(stage.record, Sliding):
            inputs = input_rows(stage.slide, rows, stage.record.input.view.shape[stage.axis])
        shares.append(Share(stage, last.stride // pipeline.flows[index].stride, rows, inputs))
    return shares[::-1]


class Moving(NamedTuple):
    """What a buffer of a band stands for."""

    buffer: Buffer
    batch_bytes: int
    row_bytes: int  # for each row of the last stage


class _Private(NamedTuple):
    buffer: Buffer
    skipped_bytes: int  # of the whole tensor, before those that the band holds


class Band:
    """The stages of a group on one band. Their buffers are new ones wherever the band decides the address."""

    def __init__(self, shares: Sequence[Share], private: set[Buffer]) -> None:
        self.moving: dict[Buffer, Moving] = {}
        self._stand_ins: dict[Hashable, Buffer] = {}
        self._private: dict[Buffer, _Private] = {}
        for share in shares:
            if (target := share.stage.target).buffer in private:
                row_bytes = target.strides[share.stage.axis]
                buffer = Buffer(len(share.rows) * row_bytes, limits=target.buffer.limits)
                self._private[target.buffer] = _Private(buffer, share.rows.start * row_bytes)
        self.records = [self._record(share) for share in shares]

    def _record(self, share: Share) -> Computation:
        (record, axis), slide = share.stage, share.stage.slide

        def cut(view: View) -> View:
            return self._view(view, axis, share.rows, share.scale)

        if not isinstance(record, Sliding):
            return record._replace(target=cut(record.target), expr=record.expr.map_views(cut))
        if record.epilogue:
            self._private[record.sums.buffer] = _Private(Buffer(0, Storage.SCRATCH), 0)
        if isinstance(record, Contraction):
            weights = self._moved(record.weights.view.cut(BATCH, 0, 1), record.weights.view.strides[BATCH], 0)
            record = record._replace(weights=record.weights._replace(view=weights))
        slides, rows = list(record.slides), share.rows
        slides[axis - DEPTH] = slide._replace(pad=slide.pad + share.inputs.start).part(rows.start, len(rows))
        inputs = self._view(record.input.view, axis, share.inputs, share.scale * slide.stride)
        return record._replace(
            sums=cut(record.sums),
            input=record.input._replace(view=inputs),
            slides=Slides(*slides),
            epilogue=record.epilogue and Epilogue(cut(record.epilogue.target), record.epilogue.expr.map_views(cut)),
        )

    def _view(self, view: View, axis: int, rows: range, scale: int) -> View:
        cut = view.cut(BATCH, 0, 1).cut(axis, rows.start, len(rows))
        if private := self._private.get(view.buffer):
            return cut._replace(buffer=private.buffer, offset=cut.offset - private.skipped_bytes)
        return self._moved(cut, view.strides[BATCH], view.strides[axis] * scale)

    def _moved(self, view: View, batch_bytes: int, row_bytes: int) -> View:
        if not (batch_bytes or row_bytes):
            return view
        moving = Moving(view.buffer, batch_bytes, row_bytes)
        if moving not in self._stand_ins:
            self._stand_ins[moving] = Buffer(view.buffer.size, limits=view.buffer.limits)
            self.moving[self._stand_ins[moving]] = moving
        return view._replace(buffer=self._stand_ins[moving])
