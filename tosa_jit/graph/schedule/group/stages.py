"""Records with the batch and the row as axes of all their views."""

import math
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from tosa_jit.dtypes import Shape
from tosa_jit.graph.plan.expr import Expr
from tosa_jit.graph.plan.records import Contraction, Depthwise, Epilogue, Map, Pool, Record, Reduce, target_of
from tosa_jit.graph.plan.views import Buffer, Storage, View
from tosa_jit.graph.plan.windows import Slide, Slides
from tosa_jit.graph.plan.writer import is_innermost
from tosa_jit.kernels.window import BATCH, CHANNEL, DEPTH, HEIGHT, WIDTH

Sliding: TypeAlias = Contraction | Depthwise | Pool


class Rows(NamedTuple):
    batch: int
    each: int


class Read(NamedTuple):
    """A stage's rows read those of a view through a window."""

    view: View
    slide: Slide


class Stage(NamedTuple):
    """The batch is axis 0 of the record's views, and the rows are `axis`."""

    record: Map | Reduce | Sliding
    axis: int

    @property
    def target(self) -> View:
        return target_of(self.record)

    @property
    def rows(self) -> Rows:
        return Rows(self.target.shape[BATCH], self.target.shape[self.axis])

    @property
    def slide(self) -> Slide:
        """Of its main input."""
        return self.record.slides[self.axis - DEPTH] if isinstance(self.record, Sliding) else Slide(self.rows.each)

    @property
    def expr(self) -> Expr | None:
        if isinstance(self.record, Sliding):
            return self.record.epilogue and self.record.epilogue.expr
        return self.record.expr

    def row_reads(self) -> list[Read]:
        reads = [Read(view, Slide(self.rows.each)) for view in (self.expr.views() if self.expr else ())]
        if not isinstance(self.record, Sliding):
            return reads
        sums = self.record.sums.buffer
        return [Read(self.record.input.view, self.slide), *(read for read in reads if read.view.buffer is not sums)]

    def whole_reads(self) -> list[Buffer]:
        """The buffers of which any row may read any element."""
        nodes, record = self.expr.nodes() if self.expr else (), self.record
        buffers = [node.detail.buffer for node in nodes if node.op in ("take", "look_up")]
        if isinstance(record, Sliding):
            buffers += record.input.zero_point.buffers()
        if isinstance(record, Contraction | Depthwise):
            buffers += record.weights.view.buffer, *record.weights.zero_point.buffers(), *record.bias.buffers()
        return buffers


def own_rows(record: Record) -> Rows | None:
    """Those that suit a record which follows no other."""
    if isinstance(record, Reduce):
        return Rows(1, record.target.size)
    if not isinstance(record, Sliding):
        return None
    batch, _, height, width, _ = record.sums.shape
    if height > 1:
        return Rows(batch, height)
    return Rows(1, batch * width) if _is_pointwise(record) and not _has_batched_weights(record) else Rows(batch, width)


def as_stage(record: Record, rows: Rows) -> Stage | None:
    """None unless strides can express such rows. A window that has a size keeps its own."""
    stage: Stage | None = None
    if isinstance(record, Map) and not record.moved_by:
        if found := _reshaped(record.target, record.expr, record.target.shape, record.target.memory_order, rows):
            stage = Stage(record._replace(target=found[0], expr=found[1]), 1)
    elif isinstance(record, Reduce):
        stage = _reduction_stage(record, rows)
    elif isinstance(record, Sliding) and not _has_batched_constants(record):
        stage = _pointwise_stage(record, rows) if _is_pointwise(record) else _window_stage(record)
    if not stage or stage.rows.batch != rows.batch or stage.rows.each == 1:
        return None
    if stage.target.buffer.storage is Storage.STATE:  # a failed check in a later band would leave it half written
        return None
    positions = [view for view, _ in stage.row_reads() if view.buffer.storage is Storage.POSITIONS]
    return None if any(view.strides[BATCH] or view.strides[stage.axis] for view in positions) else stage


def _is_pointwise(record: Sliding) -> bool:
    """Whether each pixel of the output reads just that of the input."""
    pixels = record.input.view.shape[DEPTH:CHANNEL]
    return isinstance(record, Contraction) and record.slides == Slides(*map(Slide, pixels))


def _has_batched_weights(record: Sliding) -> bool:
    return isinstance(record, Contraction) and record.weights.view.shape[BATCH] > 1


def _has_batched_constants(record: Sliding) -> bool:
    """A group would pack those on every run."""
    return isinstance(record, Contraction) and _has_batched_weights(record) and record.weights.view.buffer.is_fixed


def _window_stage(record: Sliding) -> Stage | None:
    """The bits of Winograd's method on floats depend on where its patches start."""
    if record.sums.shape[DEPTH] > 1 or (isinstance(record, Contraction) and record.winograd):
        return None
    stage = Stage(record, HEIGHT if record.sums.shape[HEIGHT] > 1 else WIDTH)
    reaches_input = stage.slide.overhang(record.input.view.shape[stage.axis]) < stage.slide.span(1)
    return stage if reaches_input else None


def _pointwise_stage(record: Sliding, rows: Rows) -> Stage | None:
    width, rest = divmod(math.prod(record.sums.shape[:CHANNEL]), rows.batch * rows.each)
    if rest or (_has_batched_weights(record) and record.sums.shape[BATCH] != rows.batch):
        return None
    pixels = (1, rows.each, width) if width > 1 else (1, 1, rows.each)
    epilogue = record.epilogue
    views = [record.sums, record.input.view, *((epilogue.target, *epilogue.expr.views()) if epilogue else ())]
    moved = {view: view.try_reshape((rows.batch, *pixels, view.shape[CHANNEL])) for view in views}
    if None in moved.values():
        return None

    def move(view: View) -> View:
        return moved[view] or view

    record = record._replace(
        sums=move(record.sums),
        input=record.input._replace(view=move(record.input.view)),
        slides=Slides(*map(Slide, pixels)),
        epilogue=epilogue and Epilogue(move(epilogue.target), epilogue.expr.map_views(move)),
    )
    return Stage(record, HEIGHT if width > 1 else WIDTH)


def _reduction_stage(record: Reduce, rows: Rows) -> Stage | None:
    if not is_innermost(record.axis, record.order, record.shape):
        return None
    found = _reshaped(record.target, record.expr, record.shape, record.order, rows)
    if not found or len(found[0].shape) == len(rows) or found[0].shape[-1] != record.length:
        return None
    axes = tuple(range(len(found[0].shape)))
    return Stage(record._replace(target=found[0].cut(axes[-1], 0, 1), expr=found[1], axis=axes[-1], order=axes), 1)


def _reshaped(target: View, expr: Expr, shape: Shape, order: Sequence[int], rows: Rows) -> tuple[View, Expr] | None:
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
