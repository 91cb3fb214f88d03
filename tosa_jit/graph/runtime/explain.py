"""A schedule as text."""

from collections.abc import Iterator

from tosa_jit.graph.plan import printer
from tosa_jit.graph.plan.checks import ANY_CHECK
from tosa_jit.graph.plan.records import Custom, Plan, Windowed
from tosa_jit.graph.plan.views import Buffer, Storage
from tosa_jit.graph.schedule import grid
from tosa_jit.graph.schedule.assemble import arena_layout, list_steps
from tosa_jit.graph.schedule.step import Jump, Schedule, Step
from tosa_jit.kernels.depthwise import DepthwiseTile
from tosa_jit.kernels.elementwise import MapTile
from tosa_jit.kernels.kernel import Microkernel
from tosa_jit.kernels.matmul import MatmulTile
from tosa_jit.kernels.reduce import ReduceTile
from tosa_jit.kernels.runtime import compiler
from tosa_jit.kernels.transpose import TransposeTile
from tosa_jit.kernels.window import STAGE

_LABEL_WIDTH = 11


def explain(schedule: Schedule, assembly: bool = False) -> str:
    """Each step of a run. With `assembly`, each microkernel follows the first step that uses it."""
    return "\n".join(_Explanation(schedule, assembly).lines())


class _Explanation:
    def __init__(self, schedule: Schedule, assembly: bool) -> None:
        self._schedule, self._machine, self._assembly = schedule, schedule.machine, assembly
        self._listing = list_steps(schedule.main, schedule.machine, {ANY_CHECK: 0})
        self._arena = arena_layout(schedule, self._listing)
        self._printer = printer.Printer(Plan(schedule.inputs, schedule.outputs, (), ()))
        self._shown: dict[Microkernel, int] = {}

    def lines(self) -> Iterator[str]:
        schedule, machine = self._schedule, self._machine
        weights = sum(buffer.size for buffer in self._listing.lives if buffer.is_fixed)
        yield (
            f"{_count(len(schedule.main), 'step')} for {machine.target.name} on {_count(machine.threads, 'thread')}, "
            f"after {len(schedule.setup)} of setup; arena {_size(self._arena.size)}, weights {_size(weights)}"
        )
        for number, step in enumerate(schedule.main):
            yield ""
            if isinstance(step, Step):
                yield f"step {number}  {step.kernel}"
                yield from self._details(number, step)
            else:
                yield f"step {number}  {self._control(step)}"
                yield from _labelled("operators", list(step.sources[-1:]))

    def _control(self, step: Jump | Custom) -> str:
        if isinstance(step, Custom):
            return self._printer.custom(step)
        condition = f" unless {self._printer.view(step.condition)}" if step.condition else ""
        return f"go to step {step.destination}{condition}"

    def _details(self, number: int, step: Step) -> Iterator[str]:
        record, block = step.record, "x".join(str(grid.largest(split)) for split in step.splits)
        yield from _labelled("operators", list(record.sources))
        yield from _labelled("computes", list(self._printer.records(step.records)))
        tiles = [f"{stage.kernel}: {_tile_line(stage)}" for stage in step.stages]
        yield from _labelled("tile", tiles or [_tile_line(step)])
        threads = _count(step.threads(self._machine), "thread")
        yield from _labelled("blocks", [f"{step.chunks} of {block}, on {threads}"])
        yield from _labelled("buffers", [self._buffer(buffer) for buffer in dict.fromkeys(self._listing.uses[number])])
        checks = [f"{check.rule} in {check.operator}" for each in step.records for check in printer.checks(each)]
        yield from _labelled("checks", checks or ["none"])
        for kernel in step.microkernels() if self._assembly else ():
            first = self._shown.setdefault(kernel, number)
            text = compiler.assembly(kernel, self._machine.target) if first == number else f"as in step {first}"
            yield from _labelled("assembly", [type(kernel).__name__, *text.expandtabs().splitlines()])

    def _buffer(self, buffer: Buffer) -> str:
        if buffer in self._arena.offsets:
            place = f"in the arena at {self._arena.offsets[buffer]}"
        else:
            place = (
                "of weights" if buffer.is_fixed else "of state" if buffer.storage is Storage.STATE else "the caller's"
            )
        return f"{self._printer.name(buffer)}: {_size(buffer.size)}, {place}".replace(", of ", " of ")


def _labelled(label: str, lines: list[str]) -> Iterator[str]:
    for index, line in enumerate(lines):
        yield f"  {'' if index else label:<{_LABEL_WIDTH}}{line}".rstrip()


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _size(size: int) -> str:
    return (
        f"{size / 2**20:.1f} MiB" if size >= 1 << 20 else f"{size / 2**10:.1f} KiB" if size >= 1 << 10 else f"{size} B"
    )


def _tile(tile: Microkernel) -> str:
    if isinstance(tile, MatmulTile):
        stored = f", weights kept as {tile.stored}" if tile.stored else ""
        return (
            f"{_count(tile.rows, 'pixel')} x {_count(tile.panels * tile.vectors, 'vector')} on {tile.operand}{stored}"
        )
    if isinstance(tile, DepthwiseTile):
        reading = tile.reading
        ring = ", through a ring" * reading.has_ring
        return f"{_count(reading.run.pixels, 'pixel')} x {_count(reading.lanes, 'channel')} on {reading.packed}{ring}"
    if isinstance(tile, TransposeTile):
        return f"{tile.rows} x {tile.columns} of {tile.lane}"
    if isinstance(tile, MapTile | ReduceTile):
        along = f", along the {'columns' if tile.along_columns else 'rows'}" if isinstance(tile, ReduceTile) else ""
        return f"{_count(tile.chain.stack, 'row')} x {_count(tile.chain.lanes, 'lane')}{along}"
    return repr(tile)


def _tile_line(step: Step) -> str:
    return ", ".join(filter(None, [_tile(step.tile), *_window_notes(step)]))


def _window_notes(step: Step) -> list[str]:
    if not isinstance(step.record, Windowed):
        return []
    in_registers = getattr(step.tile, "epilogue", None)
    epilogue = f"epilogue {'in registers' if in_registers else 'from scratch memory'}"
    return ["input staged" * (STAGE in step.kernels()), epilogue]
