"""Emits the step of a group: its stages for each form of band, and the tables that threads copy."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

from tosa_jit.graph.plan.checks import Check
from tosa_jit.graph.plan.records import Computation, Contraction, Epilogue, reads, target_of, writes
from tosa_jit.graph.plan.views import Buffer, Storage, View, dense
from tosa_jit.graph.plan.windows import Slides
from tosa_jit.graph.schedule import memory
from tosa_jit.graph.schedule.group.bands import input_rows, rows_backwards, starts
from tosa_jit.graph.schedule.group.choice import Segment
from tosa_jit.graph.schedule.group.pipelines import Pipeline
from tosa_jit.graph.schedule.group.stages import Sliding, Stage
from tosa_jit.graph.schedule.memory import Life
from tosa_jit.graph.schedule.step import Group, Step, Work
from tosa_jit.kernels import group as kernel
from tosa_jit.kernels.blocks import FRAME_BYTES, Split
from tosa_jit.kernels.integers import round_up
from tosa_jit.kernels.lanes import LINE_BYTES
from tosa_jit.kernels.runtime.tables import ITSELF, TableWriter, end_to_end
from tosa_jit.kernels.window import BATCH, DEPTH

Scheduler: TypeAlias = Callable[[Computation], list[Step]]  # for one thread


class Part(NamedTuple):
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

    def __init__(self, parts: Sequence[Part], private: set[Buffer]) -> None:
        self.moving: dict[Buffer, Moving] = {}
        self._stand_ins: dict[Hashable, Buffer] = {}
        self._private: dict[Buffer, _Private] = {}
        for part in parts:
            if (target := part.stage.target).buffer in private:
                row_bytes = target.strides[part.stage.axis]
                buffer = Buffer(len(part.rows) * row_bytes, limits=target.buffer.limits)
                self._private[target.buffer] = _Private(buffer, part.rows.start * row_bytes)
        self.records = [self._record(part) for part in parts]

    def _record(self, part: Part) -> Computation:
        (record, axis), slide = part.stage, part.stage.slide

        def cut(view: View) -> View:
            return self._view(view, axis, part.rows, part.scale)

        if not isinstance(record, Sliding):
            return record._replace(target=cut(record.target), expr=record.expr.map_views(cut))
        if record.epilogue:
            self._private[record.sums.buffer] = _Private(Buffer(0, Storage.SCRATCH), 0)
        if isinstance(record, Contraction):
            weights = self._moved(record.weights.view.cut(BATCH, 0, 1), record.weights.view.strides[BATCH], 0)
            record = record._replace(weights=record.weights._replace(view=weights))
        slides = list(record.slides)
        slides[axis - DEPTH] = slide._replace(pad=slide.pad + part.inputs.start).part(part.rows.start, len(part.rows))
        return record._replace(
            sums=cut(record.sums),
            input=record.input._replace(
                view=self._view(record.input.view, axis, part.inputs, part.scale * slide.stride)
            ),
            slides=Slides(*slides),
            epilogue=record.epilogue and Epilogue(cut(record.epilogue.target), record.epilogue.expr.map_views(cut)),
        )

    def _view(self, view: View, axis: int, rows: range, scale: int) -> View:
        part = view.cut(BATCH, 0, 1).cut(axis, rows.start, len(rows))
        if private := self._private.get(view.buffer):
            return part._replace(buffer=private.buffer, offset=part.offset - private.skipped_bytes)
        return self._moved(part, view.strides[BATCH], view.strides[axis] * scale)

    def _moved(self, view: View, batch_bytes: int, row_bytes: int) -> View:
        if not (batch_bytes or row_bytes):
            return view
        moving = Moving(view.buffer, batch_bytes, row_bytes)
        if moving not in self._stand_ins:
            self._stand_ins[moving] = Buffer(view.buffer.size, limits=view.buffer.limits)
            self.moving[self._stand_ins[moving]] = moving
        return view._replace(buffer=self._stand_ins[moving])


class _Task(NamedTuple):
    """One of the steps that the stage with that number takes on a band."""

    stage: int
    step: Step


class _Form(NamedTuple):
    """The schedule that bands of one outline share."""

    number: int
    start: int  # of the first of them
    each_batch: list[_Task]
    each_band: list[_Task]
    table: kernel.Table
    scratch_bytes: int


def emit_group(pipeline: Pipeline, segment: Segment, steps_of: Scheduler) -> Step:
    stages, flows = pipeline.stages[segment.begin : segment.end], pipeline.flows[segment.begin : segment.end]
    private = {stage.target.buffer for stage, flow in zip(stages, flows, strict=True) if flow.stays_before(segment.end)}
    private -= {stage.target.buffer for stage in pipeline.stages[: segment.begin]}
    (batch, rows), forms, bands = stages[-1].rows, dict[Hashable, _Form](), []
    cycles = 0.0  # for one batch entry
    for start in starts(rows, segment.band_rows):
        parts = _parts(pipeline, segment, start)
        outline = tuple([part.outline(start) for part in parts])
        if outline not in forms:
            forms[outline] = _form(len(forms), start, Band(parts, private), steps_of)
            cycles += sum(task.step.work.cycles for task in forms[outline].each_batch)
        bands.append(kernel.Band(forms[outline].number, start - forms[outline].start))
        cycles += sum(task.step.work.cycles for task in forms[outline].each_band)

    sources = dict.fromkeys(name for stage in stages for name in stage.record.sources)
    group = Group(tuple([stage.record for stage in stages]), frozenset(private), tuple(sources))
    args = kernel.GroupArgs(end_to_end([form.table for form in forms.values()]), end_to_end(bands), len(bands))
    main_steps = {task.stage: task.step for task in forms[outline].each_band}
    whole = [_for_all_bands(main_steps[number], stage) for number, stage in enumerate(stages)]
    heaviest = max(whole, key=lambda step: (step.work.macs, step.work.cycles))
    outer = {buffer for record in group.records for buffer in reads(record) + writes(record)}.difference(private)
    traffic = sum(buffer.size for buffer in outer)
    work = Work(batch * cycles, traffic, sum(step.work.macs for step in whole), heaviest.work.operand)
    splits = Split(batch, 1, batch), Split(len(bands), segment.band_rows, rows)
    scratch = max(form.scratch_bytes for form in forms.values())
    return Step(group, "group", kernel.GROUP, args, heaviest.tile, splits, work, scratch, tuple(whole))


def _for_all_bands(step: Step, stage: Stage) -> Step:
    times, (cycles, traffic, macs, operand) = stage.target.size / step.target.size, step.work
    return step._replace(
        record=stage.record, work=Work(cycles * times, int(traffic * times), int(macs * times), operand)
    )


def _parts(pipeline: Pipeline, segment: Segment, start: int) -> list[Part]:
    computed = rows_backwards(pipeline.flows, segment.end, range(start, start + segment.band_rows))
    parts, last = [], pipeline.flows[segment.end - 1]
    for index, rows in zip(reversed(range(segment.begin, segment.end)), computed, strict=False):
        stage, inputs = pipeline.stages[index], rows
        if isinstance(stage.record, Sliding):
            inputs = input_rows(stage.slide, rows, stage.record.input.view.shape[stage.axis])
        parts.append(Part(stage, last.stride // pipeline.flows[index].stride, rows, inputs))
    return parts[::-1]


def _form(number: int, start: int, band: Band, steps_of: Scheduler) -> _Form:
    tasks = [_Task(stage, step) for stage, record in enumerate(band.records) for step in steps_of(record)]
    varying = _varying([task.step for task in tasks], band)
    each_batch = [task for task in tasks if task.step.target.buffer not in varying]
    each_band = [task for task in tasks if task.step.target.buffer in varying]
    return _Form(number, start, each_batch, each_band, *_table(band, each_batch, each_band))


def _varying(steps: Sequence[Step], band: Band) -> set[Buffer]:
    """The buffers that differ between the bands of a batch entry."""
    varying = {buffer for buffer, moving in band.moving.items() if moving.row_bytes}
    varying.update(target_of(record).buffer for record in band.records)
    for step in steps:
        if not varying.isdisjoint(step.buffers()):
            varying.add(step.target.buffer)
    return varying


def _scratch_layout(steps: Sequence[Step], batch_stages: int, band: Band) -> memory.Layout:
    """Place what the steps make for each other. The band's steps are a loop, which the batch entry's come before."""
    made = {step.target.buffer for step in steps} - band.moving.keys()
    uses = [[buffer for buffer in step.buffers() if buffer in made] for step in steps]
    return memory.place(memory.lives_of(uses), [Life(batch_stages, len(steps))])


def _table(band: Band, each_batch: list[_Task], each_band: list[_Task]) -> tuple[kernel.Table, int]:
    """Also return the bytes of scratch memory: the table, the buffers of the band, and the stages' own."""
    tasks = each_batch + each_band
    layout = _scratch_layout([task.step for task in tasks], len(each_batch), band)
    locators: dict[type, Any] = {View: lambda view: (view.buffer, view.offset), Check: lambda check: (check, 0)}
    writer = TableWriter(locators)
    writer.append(end_to_end([kernel.Stage(step.nest, step.args, step.chunks, stage) for stage, step in tasks]))
    words, places, numbers = writer.finish()
    buffers_start, fixups = FRAME_BYTES + round_up(words.nbytes, LINE_BYTES), []
    for place, number in zip(places.tolist(), numbers.tolist(), strict=True):
        symbol = writer.symbols[number]
        if number == ITSELF or (isinstance(symbol, Buffer) and symbol in layout.offsets):
            words[place] += FRAME_BYTES if number == ITSELF else buffers_start + layout.offsets[symbol]
            fixups.append(kernel.Fixup(place, 0))
        elif isinstance(symbol, Buffer):
            buffer, batch_bytes, row_bytes = band.moving.get(symbol) or Moving(symbol, 0, 0)
            fixups.append(kernel.Fixup(place, dense(buffer, "i8", ()), batch_bytes, row_bytes))
        else:
            fixups.append(kernel.Fixup(place, symbol))
    moving = [fixup for fixup in fixups if fixup.batch_bytes or fixup.row_bytes]
    still = [fixup for fixup in fixups if not (fixup.batch_bytes or fixup.row_bytes)]
    stage_frame = buffers_start + layout.size
    table = kernel.Table(
        template=words,
        words=len(words),
        fixups=end_to_end(moving + still),
        moving_fixups=len(moving),
        all_fixups=len(fixups),
        batch_stages=len(each_batch),
        all_stages=len(tasks),
        stage_frame=stage_frame,
    )
    return table, stage_frame + max(task.step.scratch_bytes for task in tasks)
