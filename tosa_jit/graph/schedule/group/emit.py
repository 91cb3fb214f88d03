"""Emits the step of a group: its stages for each form of band, and the tables that threads copy."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple, TypeAlias

from tosa_jit.graph.plan.checks import Check
from tosa_jit.graph.plan.records import Computation, reads, target_of, writes
from tosa_jit.graph.plan.views import Buffer, View, dense
from tosa_jit.graph.schedule import memory
from tosa_jit.graph.schedule.group.bands import starts
from tosa_jit.graph.schedule.group.choice import Segment
from tosa_jit.graph.schedule.group.cutting import Band, Moving, shares_of
from tosa_jit.graph.schedule.group.pipelines import Pipeline
from tosa_jit.graph.schedule.group.stages import Stage
from tosa_jit.graph.schedule.memory import Life
from tosa_jit.graph.schedule.step import Group, Step, Work
from tosa_jit.kernels import group as kernel
from tosa_jit.kernels.blocks import FRAME_BYTES, Split
from tosa_jit.kernels.integers import round_up
from tosa_jit.kernels.lanes import LINE_BYTES
from tosa_jit.kernels.runtime.tables import ITSELF, TableWriter, end_to_end

Scheduler: TypeAlias = Callable[[Computation], list[Step]]  # for one thread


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
    stages, private = pipeline.stages[segment.begin : segment.end], _private(pipeline, segment)
    (batch, rows), by_outline = stages[-1].rows, dict[Hashable, _Form]()
    bands = []
    for start in starts(rows, segment.band_rows):
        shares = shares_of(pipeline, segment, start)
        outline = tuple([share.outline(start) for share in shares])
        if outline not in by_outline:
            by_outline[outline] = _form(len(by_outline), start, Band(shares, private), steps_of)
        bands.append(kernel.Band(by_outline[outline].number, start - by_outline[outline].start))

    forms, sources = list(by_outline.values()), dict.fromkeys(name for x in stages for name in x.record.sources)
    group = Group(tuple([stage.record for stage in stages]), frozenset(private), tuple(sources))
    args = kernel.GroupArgs(end_to_end([form.table for form in forms]), end_to_end(bands), len(bands))
    tasks = [task for band in bands for task in forms[band.table].each_band] + forms[0].each_batch
    whole = tuple([_for_all_bands(forms[0], number, stage) for number, stage in enumerate(stages)])
    heaviest = max(whole, key=_weight)
    cycles, macs = batch * sum(task.step.work.cycles for task in tasks), sum(step.work.macs for step in whole)
    work = Work(cycles, _traffic(group), macs, heaviest.work.operand)
    splits = Split(batch, 1, batch), Split(len(bands), segment.band_rows, rows)
    scratch = max(form.scratch_bytes for form in forms)
    return Step(group, "group", kernel.GROUP, args, heaviest.tile, splits, work, scratch, whole)


def _private(pipeline: Pipeline, segment: Segment) -> set[Buffer]:
    """The buffers that only the segment writes and reads."""
    buffers = [stage.target.buffer for stage in pipeline.stages]
    inner = {buffers[k] for k in range(segment.begin, segment.end) if pipeline.flows[k].stays_before(segment.end)}
    return inner.difference(buffers[: segment.begin])


def _traffic(group: Group) -> int:
    buffers = {buffer for record in group.records for buffer in reads(record) + writes(record)}
    return sum(buffer.size for buffer in buffers - group.private)


def _weight(step: Step) -> tuple[int, float]:
    return step.work.macs, step.work.cycles


def _for_all_bands(form: _Form, number: int, stage: Stage) -> Step:
    """The main step of a stage, as `explain` and `profile` show it."""
    step = max((task.step for task in form.each_band if task.stage == number), key=_weight)
    times, (cycles, traffic, macs, operand) = stage.target.size / step.target.size, step.work
    work = Work(cycles * times, int(traffic * times), int(macs * times), operand)
    return step._replace(record=stage.record, work=work)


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
