"""Schedules groups: the choice of band, the stages for one band, and the table that threads copy."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any, NamedTuple

from tosa_jit.graph.plan.checks import Check
from tosa_jit.graph.plan.groups import row_axis
from tosa_jit.graph.plan.records import Computation, Contraction, Epilogue, Group, Stage, target_of
from tosa_jit.graph.plan.views import Buffer, Storage, View, dense
from tosa_jit.graph.plan.windows import Slide
from tosa_jit.graph.schedule import memory
from tosa_jit.graph.schedule.memory import Life
from tosa_jit.graph.schedule.step import Machine, Step, Work
from tosa_jit.kernels import group as kernel
from tosa_jit.kernels.blocks import FRAME_BYTES, Split
from tosa_jit.kernels.integers import ceil_div, round_up
from tosa_jit.kernels.lanes import LINE_BYTES
from tosa_jit.kernels.runtime.tables import ITSELF, TableWriter, end_to_end

# Of a band's widest tensor: to stay in the first-level cache, or in the second beside the operands of products.
_BAND_BYTES, _PRODUCT_BAND_BYTES = 16 << 10, 128 << 10
_LEAST_ROWS, _LEAST_PRODUCT_ROWS = 1, 12
_TILE_ROWS = 6  # of a typical product
_STAGE_CYCLES = 150  # to start one on a band
_BYTES_A_CYCLE = 24  # that a typical stage writes or reduces
_MOST_CHOICES = 16


class Moving(NamedTuple):
    """What a buffer of the first band stands for."""

    buffer: Buffer
    batch_bytes: int
    row_bytes: int


def _has_product(group: Group) -> bool:
    return any(isinstance(stage, Contraction) for stage in group.stages)


def _row_bytes(group: Group) -> list[int]:
    """For each stage, those of one row of the wider of its input and its result."""
    count = group.batch * group.rows
    return [target_of(x).size // count * target_of(x).itemsize * getattr(x, "length", 1) for x in group.stages]


def _row_cycles(group: Group, machine: Machine) -> float:
    macs = sum(x.weights.view.footprint // x.weights.view.shape[0] for x in group.stages if isinstance(x, Contraction))
    return sum(_row_bytes(group)) / _BYTES_A_CYCLE + macs / machine.target.vector_bytes / machine.target.rates.products


def candidates(group: Group, machine: Machine) -> Iterator[int]:
    """Rows of a band: as many as stay in the cache, or fewer to keep the threads equally busy."""
    room, least = (_PRODUCT_BAND_BYTES, _LEAST_PRODUCT_ROWS) if _has_product(group) else (_BAND_BYTES, _LEAST_ROWS)
    fewest_bands = ceil_div(group.rows, max(room // max(_row_bytes(group)), least))
    for_threads = ceil_div(machine.threads, group.batch)
    for first in (fewest_bands, max(fewest_bands, for_threads)):
        yield from (max(ceil_div(group.rows, first + more), least) for more in range(_MOST_CHOICES))


def cost(group: Group, rows: int, machine: Machine) -> float:
    each_row = _row_cycles(group, machine)
    threads = machine.sharers(group.batch * group.rows * each_row)
    rounds = ceil_div(group.batch * ceil_div(group.rows, rows), threads)
    computed = round_up(rows, _TILE_ROWS) if _has_product(group) else rows
    return rounds * (computed * each_row + len(group.stages) * _STAGE_CYCLES)


def choose(group: Group, machine: Machine) -> int:
    return min(min(candidates(group, machine), key=lambda rows: cost(group, rows, machine)), group.rows)


class Band:
    """The stages of a group on its first band. Their buffers are new ones wherever the band decides the address."""

    def __init__(self, group: Group, rows: int) -> None:
        self._group, self.rows = group, rows
        self._buffers: dict[Hashable, Buffer] = {
            buffer: Buffer(buffer.size // (group.batch * group.rows) * rows, limits=buffer.limits)
            for buffer in group.private
        }
        self.moving: dict[Buffer, Moving] = {}
        self.stages = [self._stage(stage) for stage in group.stages]

    def _stage(self, stage: Stage) -> Computation:
        def cut(view: View) -> View:
            return self._view(view, row_axis(stage))

        if not isinstance(stage, Contraction):
            return stage._replace(target=cut(stage.target), expr=stage.expr.map_views(cut))
        if stage.epilogue:
            self._buffers[stage.sums.buffer] = Buffer(0, Storage.SCRATCH)
        return stage._replace(
            sums=cut(stage.sums),
            input=stage.input._replace(view=cut(stage.input.view)),
            slides=stage.slides._replace(wide=Slide(self.rows)),
            weights=stage.weights._replace(view=self._view(stage.weights.view, None)),
            epilogue=stage.epilogue and Epilogue(cut(stage.epilogue.target), stage.epilogue.expr.map_views(cut)),
        )

    def _view(self, view: View, axis: int | None) -> View:
        first = view.cut(0, 0, 1) if axis is None else view.cut(0, 0, 1).cut(axis, 0, self.rows)
        moving = Moving(view.buffer, view.strides[0], 0 if axis is None else view.strides[axis])
        if view.buffer in self._buffers:
            return first._replace(buffer=self._buffers[view.buffer])
        if not (moving.batch_bytes or moving.row_bytes):
            return first
        if moving not in self._buffers:
            self._buffers[moving] = Buffer(view.buffer.size, limits=view.buffer.limits)
            self.moving[self._buffers[moving]] = moving
        return first._replace(buffer=self._buffers[moving])


def schedule_group(group: Group, machine: Machine, steps_of: Callable[[list[Computation]], list[Step]]) -> Step:
    """`steps_of` schedules records for one thread."""
    band = Band(group, choose(group, machine))
    each_batch, each_band = _by_frequency(steps_of(band.stages), band)
    steps, bands = each_batch + each_band, ceil_div(group.rows, band.rows)
    args, scratch = _arguments(group, band, each_batch, each_band)
    runs = [(step.work, group.batch) for step in each_batch] + [(step.work, group.batch * bands) for step in each_band]
    heaviest = max(steps, key=lambda step: (step.work.macs, step.work.cycles))
    work = Work(
        cycles=sum(work.cycles * count for work, count in runs),
        traffic=sum(buffer.size for buffer in {moving.buffer for moving in band.moving.values()}),
        macs=sum(work.macs * count for work, count in runs),
        operand=heaviest.work.operand,
    )
    splits = Split(group.batch, 1, group.batch), Split(bands, band.rows, group.rows)
    return Step(group, "group", kernel.GROUP, args, heaviest.tile, splits, work, scratch, tuple(steps))


def _by_frequency(steps: Sequence[Step], band: Band) -> tuple[list[Step], list[Step]]:
    """The steps whose results are the same for all bands of a batch entry, and the others."""
    varying = {buffer for buffer, moving in band.moving.items() if moving.row_bytes}
    varying.update(target_of(stage).buffer for stage in band.stages)
    for step in steps:
        if not varying.isdisjoint(step.buffers()):
            varying.add(step.target.buffer)
    return [x for x in steps if x.target.buffer not in varying], [x for x in steps if x.target.buffer in varying]


def _scratch_layout(steps: Sequence[Step], batch_stages: int, band: Band) -> memory.Layout:
    """Place what the steps make for each other. The band's steps are a loop, which the batch entry's come before."""
    made = {step.target.buffer for step in steps} - band.moving.keys()
    uses = [[buffer for buffer in step.buffers() if buffer in made] for step in steps]
    return memory.place(memory.lives_of(uses), [Life(batch_stages, len(steps))])


def _arguments(group: Group, band: Band, each_batch: list[Step], each_band: list[Step]) -> tuple[kernel.GroupArgs, int]:
    """Also return the bytes of scratch memory: the table, the buffers of the band, and the stages' own."""
    steps = each_batch + each_band
    layout = _scratch_layout(steps, len(each_batch), band)
    locators: dict[type, Any] = {View: lambda view: (view.buffer, view.offset), Check: lambda check: (check, 0)}
    writer = TableWriter(locators)
    writer.append(end_to_end([kernel.Stage(step.nest, step.args, step.chunks) for step in steps]))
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
    args = kernel.GroupArgs(
        template=words,
        words=len(words),
        fixups=end_to_end(moving + still),
        moving_fixups=len(moving),
        all_fixups=len(fixups),
        batch_stages=len(each_batch),
        all_stages=len(steps),
        stage_frame=stage_frame,
        bands=ceil_div(group.rows, band.rows),
        band_rows=band.rows,
        rows=group.rows,
    )
    return args, stage_frame + max(step.scratch_bytes for step in steps)
