"""Turns steps into a program: tables of words, with a place for every buffer."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tosa_jit.dtypes import Array, DType
from tosa_jit.graph.plan.checks import ANY_CHECK, Check
from tosa_jit.graph.plan.copies import copied_bytes
from tosa_jit.graph.plan.records import Custom, Map, Port, Reduce
from tosa_jit.graph.plan.views import Buffer, Storage, View
from tosa_jit.graph.runtime.program import (
    ARENA,
    FIRST_KERNEL,
    FOLDED,
    SMALL,
    STATUS,
    Binding,
    Callback,
    Code,
    Program,
    SetupStep,
    Update,
    Weights,
)
from tosa_jit.graph.schedule import memory
from tosa_jit.graph.schedule.keys import Digests, Keys
from tosa_jit.graph.schedule.memory import Life
from tosa_jit.graph.schedule.step import Jump, Machine, Schedule, Step
from tosa_jit.kernels.elementwise import Failure
from tosa_jit.kernels.integers import round_up
from tosa_jit.kernels.kernel import Kernel
from tosa_jit.kernels.lanes import LINE_BYTES
from tosa_jit.kernels.runtime.memory import aligned
from tosa_jit.kernels.runtime.steps import COMPUTE, JUMP, JUMP_UNLESS, RETURN, StepRecord
from tosa_jit.kernels.runtime.tables import ITSELF, Table, TableWriter

_SHARED_BYTES = 4 << 10  # from which a constant is worth a key of its own
_COPIED_BYTES = 16 << 10  # copying a smaller input or output is faster than asking numpy for its address
_MOST_CYCLES = 1 << 40
_CALLERS = -1  # the symbol of a large input or output, until its words become patches


class Listing(NamedTuple):
    """Steps as words. A symbol is a kernel, an array, a buffer, or ANY_CHECK for the status."""

    table: Table
    symbols: list[Any]
    uses: list[list[Buffer]]  # by each step
    lives: dict[Buffer, Life]
    loops: list[Life]
    threads: int
    scratch_bytes: int


class _Home(NamedTuple):
    symbol: int
    offset: int = 0


def list_steps(steps: Sequence[Step | Jump | Custom], machine: Machine, checks: dict[Check, int]) -> Listing:
    """`checks` gains those that are new, each with its number."""
    uses: list[list[Buffer]] = []

    def locate_view(view: View) -> tuple[Hashable, int]:
        uses[-1].append(view.buffer)
        return view.buffer, view.offset

    def locate_check(check: Check) -> tuple[Hashable, int]:
        return ANY_CHECK, 8 * len(Failure._fields) * checks.setdefault(check, len(checks))

    locators: dict[type, Any] = {View: locate_view, Check: locate_check}
    writer, width = TableWriter(locators), len(StepRecord._fields)
    writer.reserve(width * len(steps))
    records = [_record(step, machine) for step in steps]
    for index, (step, record) in enumerate(zip(steps, records, strict=True)):
        uses.append([port.view.buffer for port in step.inputs + step.outputs] if isinstance(step, Custom) else [])
        writer.write(width * index, record)
    loops = [
        Life(x.destination, index) for index, x in enumerate(records) if x.action == JUMP and x.destination <= index
    ]
    threads = max([record.threads for record in records], default=1)
    scratch = max([step.scratch_bytes for step in steps if isinstance(step, Step)], default=0)
    return Listing(writer.finish(), writer.symbols, uses, memory.lives_of(uses), loops, threads, scratch)


def _record(step: Step | Jump | Custom, machine: Machine) -> StepRecord:
    if isinstance(step, Custom):
        return StepRecord(RETURN)
    if isinstance(step, Jump):
        return StepRecord(
            JUMP_UNLESS if step.condition else JUMP, args=step.condition or 0, destination=step.destination
        )
    cycles = min(int(step.work.cycles) + StepRecord._field_defaults["cycles"], _MOST_CYCLES)
    return StepRecord(COMPUTE, step.nest, step.args, step.chunks, step.threads(machine), cycles)


def arena_layout(schedule: Schedule, main: Listing) -> memory.Layout:
    """Small inputs are in the arena from the start, and small outputs to the end."""
    in_arena = Storage.TEMPORARY, Storage.SUMS, Storage.EXCHANGE
    lives = {buffer: life for buffer, life in main.lives.items() if buffer.storage in in_arena}
    for port in schedule.inputs:
        lives[port.view.buffer] = Life(-1, lives.get(port.view.buffer, Life(0, 0)).last)
    for port in schedule.outputs:
        lives[port.view.buffer] = Life(lives[port.view.buffer].first, len(schedule.main))
    for port in schedule.inputs + schedule.outputs:
        if port.view.buffer.size > _COPIED_BYTES:
            del lives[port.view.buffer]
    return memory.place(lives, main.loops)


def assemble(schedule: Schedule, digests: Digests | None) -> Program:
    """Without `digests`, the program shares nothing that it need not."""
    checks = {ANY_CHECK: 0}
    setup, main = (list_steps(steps, schedule.machine, checks) for steps in (schedule.setup, schedule.main))
    keys = Keys(schedule.setup, digests or Digests())
    homes = _Homes(setup, main, keys.of, shares_folded=digests is not None)
    arena = arena_layout(schedule, main)
    setup_arena = memory.place({buffer: life for buffer, life in setup.lives.items() if not homes.has(buffer)})
    ports = {port.view.buffer: number for number, port in enumerate(schedule.inputs + schedule.outputs)}
    main_table, patches = homes.settle(main, arena, ports)
    setup_steps, roots = _dependencies(schedule.setup, setup, homes)
    tables = _tables(schedule) if homes.weights else set()

    def bind(ports: Iterable[Port]) -> tuple[Binding, ...]:
        return tuple(
            [Binding(value, _dtype(value.dtype, view), arena.offsets.get(view.buffer)) for value, view in ports]
        )

    return Program(
        target=schedule.machine.target,
        threads=schedule.machine.threads,
        inputs=bind(schedule.inputs),
        outputs=bind(schedule.outputs),
        kernels=tuple(homes.kernels),
        small=homes.small,
        weights=tuple([x._replace(is_table=buffer in tables) for buffer, x in homes.weights.items()]),
        variables=tuple([str(buffer.key) for buffer in homes.variables]),
        setup=Code(
            homes.settle(setup, setup_arena, {})[0],
            len(setup.uses),
            setup.threads,
            setup_arena.size,
            setup.scratch_bytes,
        ),
        setup_steps=setup_steps,
        setup_roots=roots,
        folded_bytes=homes.folded_bytes,
        main=Code(main_table, len(main.uses), main.threads, arena.size, main.scratch_bytes),
        patches=patches,
        updates=tuple(_updates(schedule, main, ports)),
        callbacks={
            index: Callback(step.sources[0], step.key, step.attributes, bind(step.inputs), bind(step.outputs))
            for index, step in enumerate(schedule.main, 1)
            if isinstance(step, Custom)
        },
        checks=tuple(checks),
    )


def _updates(schedule: Schedule, main: Listing, ports: dict[Buffer, int]) -> Iterator[Update]:
    inputs, lives = {port.view.buffer for port in schedule.inputs}, memory.through_loops(main.lives, main.loops)
    for output in (port.view.buffer for port in schedule.outputs if port.view.buffer.size > _COPIED_BYTES):
        step = schedule.main[first := lives[output].first]
        if not isinstance(step, Step) or not isinstance(step.record, Map):
            continue
        source = copied_bytes(step.record)
        if source and source.buffer in inputs and source.footprint == source.buffer.size == output.size:
            meanwhile = main.uses[first + 1 : lives[source.buffer].last + 1]
            if not any(output in buffers for buffers in meanwhile):
                yield Update(ports[source.buffer], ports[output], first, step.chunks)


def _tables(schedule: Schedule) -> set[Buffer]:
    """The buffers from which runs pick elements by index."""
    records = [record for step in schedule.main if isinstance(step, Step) for record in step.records]
    nodes = [node for record in records if isinstance(record, Map | Reduce) for node in record.expr.nodes()]
    return {node.detail.buffer for node in nodes if node.op == "take"}


def _dtype(declared: DType, view: View) -> np.dtype[Any]:
    return (DType.FP64 if view.lane == "f64" else declared).numpy


def _identity(symbol: Any) -> Hashable:
    if isinstance(symbol, Buffer) and symbol.storage is Storage.STATE:
        return symbol.key
    return id(symbol) if isinstance(symbol, np.ndarray) else symbol


class _Homes:
    """Where each symbol lives, unless that is an arena or the caller's array."""

    def __init__(
        self, setup: Listing, main: Listing, key_of: Callable[[Buffer], bytes | None], shares_folded: bool
    ) -> None:
        symbols = list({_identity(symbol): symbol for symbol in setup.symbols[1:] + main.symbols[1:]}.values())
        buffers = [symbol for symbol in symbols if isinstance(symbol, Buffer)]
        self.kernels = [symbol for symbol in symbols if isinstance(symbol, Kernel)]
        self.variables = [buffer for buffer in buffers if buffer.storage is Storage.STATE]
        self.weights: dict[Buffer, Weights] = {}
        self.folded: list[Buffer] = []
        small: dict[Hashable, Array] = {
            id(x): x.reshape(-1).view(np.uint8) for x in symbols if isinstance(x, np.ndarray)
        }
        for buffer in buffers:
            is_large, is_kept = buffer.size >= _SHARED_BYTES, buffer in main.lives
            if buffer.data is not None and not is_large:
                small[buffer] = buffer.data
            elif buffer.data is not None:
                self.weights[buffer] = Weights(key_of(buffer) if is_kept else None, buffer.size, buffer.data)
            elif buffer.is_fixed and is_kept:
                if key := key_of(buffer) if is_large and shares_folded else None:
                    self.weights[buffer] = Weights(key, buffer.size, None)
                else:
                    self.folded.append(buffer)

        numbered = enumerate([*self.kernels, *self.weights, *self.variables], FIRST_KERNEL)
        self._homes: dict[Hashable, _Home] = {None: _Home(ITSELF), ANY_CHECK: _Home(STATUS)}
        self._homes |= {_identity(symbol): _Home(number) for number, symbol in numbered}
        self.folded_bytes = self._end_to_end(FOLDED, {buffer: buffer.size for buffer in self.folded})
        self.small = aligned(self._end_to_end(SMALL, {key: data.size for key, data in small.items()}), zeroed=True)
        for name, data in small.items():
            self.small[self._homes[name].offset :][: data.size] = data

    def _end_to_end(self, symbol: int, sizes: dict[Any, int]) -> int:
        end = 0
        for key, size in sizes.items():
            self._homes[key], end = _Home(symbol, end), end + round_up(size, LINE_BYTES)
        return end

    def has(self, buffer: Buffer) -> bool:
        return _identity(buffer) in self._homes

    def settle(self, listing: Listing, arena: memory.Layout, ports: dict[Buffer, int]) -> tuple[Table, Array]:
        """The table with the program's own symbols, and the patches for the caller's arrays."""

        def home(symbol: Any) -> _Home:
            if found := self._homes.get(_identity(symbol)):
                return found
            return _Home(ARENA, arena.offsets[symbol]) if symbol in arena.offsets else _Home(_CALLERS, ports[symbol])

        words, places, old = listing.table
        symbols, offsets = np.array([*map(home, listing.symbols)], np.int64)[old].T
        is_patch, words = symbols == _CALLERS, words.copy()
        patches = np.stack([places[is_patch], offsets[is_patch], words[places[is_patch]]], axis=1)
        words[places] += offsets
        return Table(words, places[~is_patch], symbols[~is_patch].astype(np.int32)), patches


def _dependencies(steps: Sequence[Step], setup: Listing, homes: _Homes) -> tuple[tuple[SetupStep, ...], frozenset[int]]:
    """Number the setup's buffers. Its roots are those that the program keeps to itself, or makes only to check."""
    numbers = {buffer: number for number, buffer in enumerate(dict.fromkeys([*homes.weights, *setup.lives]))}
    described, read = [], set[int]()
    for step, uses in zip(steps, setup.uses, strict=True):
        written = numbers[step.target.buffer]
        described.append(SetupStep(written, tuple([numbers[buffer] for buffer in uses if numbers[buffer] != written])))
        read.update(described[-1].reads)
    unread = {step.writes for step in described if step.writes >= len(homes.weights)} - read
    return tuple(described), frozenset(unread | {numbers[buffer] for buffer in homes.folded})
