"""Schedules a whole plan."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any

from tosa_jit.graph.plan.records import (
    Branch,
    Computation,
    Contraction,
    Custom,
    Depthwise,
    FftPass,
    Loop,
    Map,
    Plan,
    Pool,
    Record,
    Reduce,
    TransposeConv,
    count_uses,
    target_of,
)
from tosa_jit.graph.plan.views import Buffer, View
from tosa_jit.graph.plan.writer import Writer
from tosa_jit.graph.schedule.conv import schedule_contraction, schedule_transpose_conv
from tosa_jit.graph.schedule.depthwise import schedule_depthwise, schedule_pool
from tosa_jit.graph.schedule.elementwise import schedule_map
from tosa_jit.graph.schedule.fft import schedule_fft_pass
from tosa_jit.graph.schedule.group import choice
from tosa_jit.graph.schedule.group.emit import emit_group
from tosa_jit.graph.schedule.group.pipelines import Pipeline, pipelines
from tosa_jit.graph.schedule.reduce import schedule_reduce
from tosa_jit.graph.schedule.rewrites import rewrite
from tosa_jit.graph.schedule.step import Jump, Machine, Schedule, Step

# Each function returns the record's step, and writes the records that must run before it.
_SCHEDULERS: dict[type, Callable[[Writer, Any, Machine], Step]] = {
    Map: schedule_map,
    Reduce: schedule_reduce,
    FftPass: schedule_fft_pass,
    Contraction: schedule_contraction,
    TransposeConv: schedule_transpose_conv,
    Depthwise: schedule_depthwise,
    Pool: schedule_pool,
}


def schedule(plan: Plan, machine: Machine) -> Schedule:
    steps = _Steps(machine, count_uses(plan), {})
    steps.add(plan.setup)
    steps.add_block(plan.main)
    return Schedule(machine, plan.inputs, plan.outputs, tuple(steps.setup), tuple(steps.main))


class _Steps:
    def __init__(self, machine: Machine, uses: Counter[Buffer], kept: dict[Hashable, View]) -> None:
        self._machine, self._uses, self._kept = machine, uses, kept
        self.setup: list[Step] = []
        self.main: list[Step | Jump | Custom] = []

    def add_block(self, records: Sequence[Record]) -> None:
        """Add records, as groups where that pays."""
        for found in pipelines(records, self._uses):
            if not isinstance(found, Pipeline):
                self.add([found])
                continue
            for segment in choice.segments(found, self._machine):
                if segment.band_rows:
                    self.main.append(emit_group(found, segment, self._for_one_thread))
                else:
                    self.add([found.records[segment.begin]])

    def add(self, records: Iterable[Record]) -> None:
        for record in records:
            if isinstance(record, Branch):
                self._add_branch(record)
            elif isinstance(record, Loop):
                self._add_loop(record)
            elif isinstance(record, Custom):
                self.main.append(record)
            else:
                self._add_computation(record)

    def _add_computation(self, record: Computation) -> None:
        is_folded = target_of(record).buffer.is_fixed
        writer, machine = Writer(record.sources, is_folded, self._kept), self._machine
        step = None if rewrite(writer, record, machine.target) else _SCHEDULERS[type(record)](writer, record, machine)
        self.add([*writer.setup, *writer.main])
        if step:
            (self.setup if is_folded else self.main).append(step)

    def _for_one_thread(self, record: Computation) -> list[Step]:
        inner = _Steps(self._machine._replace(threads=1), self._uses, self._kept)
        inner.add([record])
        self.setup += inner.setup
        return [step for step in inner.main if isinstance(step, Step)]

    def _add_branch(self, branch: Branch) -> None:
        skip = self._jump_ahead(Jump(0, branch.condition, branch.sources))
        self.add_block(branch.then)
        leave = self._jump_ahead(Jump(0, None, branch.sources))
        self._land(skip)
        self.add_block(branch.otherwise)
        self._land(leave)

    def _add_loop(self, loop: Loop) -> None:
        top = len(self.main)
        self.add_block(loop.test)
        leave = self._jump_ahead(Jump(0, loop.condition, loop.sources))
        self.add_block(loop.body)
        self.main.append(Jump(top, None, loop.sources))
        self._land(leave)

    def _jump_ahead(self, jump: Jump) -> int:
        self.main.append(jump)
        return len(self.main) - 1

    def _land(self, index: int) -> None:
        """Make an earlier jump lead to the next step."""
        jump = self.main[index]
        assert isinstance(jump, Jump)
        self.main[index] = jump._replace(destination=len(self.main))
