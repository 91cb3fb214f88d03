"""A static graph as a linked plan with its memory, and one run of it."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tosa_jit.blocks import parts, ports
from tosa_jit.dtypes import Array, DType, Shape
from tosa_jit.errors import InputError
from tosa_jit.graph import memory
from tosa_jit.graph.capacity import allocating, require_memory, require_tensors
from tosa_jit.graph.inputs import conform, fits, read_as_unsigned
from tosa_jit.graph.lower import Context, blocks
from tosa_jit.graph.lower.context import Variable
from tosa_jit.graph.tensor import maps
from tosa_jit.graph.tensor.expr import load
from tosa_jit.graph.tensor.program import Steps
from tosa_jit.graph.tensor.views import Buffer, View, allocate
from tosa_jit.ir import Graph, Value
from tosa_jit.kernels.runtime.floatmode import default_float_mode
from tosa_jit.kernels.runtime.plan import Movable, Plan, Ref
from tosa_jit.kernels.runtime.pool import address_of, aligned

_COPIED_BYTES = 16 << 10  # copying a smaller input or output is faster than asking numpy for its address


class _Port(NamedTuple):
    """An input or output. A small one has an `array` of its own; steps use a large one where the caller has it."""

    name: str
    shape: Shape
    dtype: np.dtype[Any] | None  # None if even an array of the right dtype needs a check
    array: Array | None
    slot: int  # of its address among the pointers


def new_variable(value: Value, context: Context) -> Variable:
    """Unwritten storage that outlives a run."""
    require_memory(value.size * context.numpy(value).itemsize, f"variable '{value.name}'")
    return Variable(context.shared(value), context.shared(Value(value.name, DType.BOOL, ())))


class Executor:
    """Runs one call at a time."""

    def __init__(self, graph: Graph, context: Context) -> None:
        require_tensors(graph, context.precise)
        with allocating(f"graph '{graph.name}'"), default_float_mode():
            self._build(graph, context)

    def _build(self, graph: Graph, context: Context) -> None:
        program = context.program
        self._declared = ports(graph.inputs)
        inputs = [
            allocate("i8" if value.dtype.is_block_scaled else context.lane(value), part.shape)
            for value in graph.inputs
            for part in parts(value)
        ]
        taken = {view.buffer for view in inputs}
        outputs = []
        for view in blocks.lower_ports(context, graph, inputs):
            if not _can_return(view, taken):
                view = maps.copy(program, load(view), view.shape)
            taken.add(view.buffer)
            outputs.append(view)

        self.graph, self.program, self.threads = graph, program, program.threads
        self._callbacks, self._in_custom = context.callbacks, False
        self._unsigned = read_as_unsigned(graph)
        self._status = np.zeros(2 + 2 * len(program.sites), np.int64)
        self._pointers = np.zeros(len(taken), np.int64)
        self._homes: dict[Buffer, int | Movable] = {program.status: address_of(self._status)}
        self._held: list[Array] = []
        self._inputs, self._outputs = (
            [self._port(value, view) for value, view in zip(values, views, strict=True)]
            for values, views in ((self._declared, inputs), (ports(graph.outputs), outputs))
        )
        self._large_outputs = [port for port in self._outputs if port.array is None]
        for index, value in enumerate(self._declared):
            if value.dtype in (DType.INT4, DType.INT48):
                self._inputs[index] = self._inputs[index]._replace(dtype=None)
        # Python unpacks a plain tuple several times faster than a named one.
        self._input_rows: list[Any] = [*map(tuple, self._inputs)]
        self._output_rows: list[Any] = [*map(tuple, self._outputs)]

        packed = [b for b in program.setup.lives if b in program.main.lives and b.data is None and b not in taken]
        self.arena, setup_arena = (
            memory.plan({b: life for b, life in part.lives.items() if self._needs_room(b, skip)}, part.steps)
            for part, skip in ((program.main, set(packed)), (program.setup, set(packed)))
        )
        sizes = [*map(memory.padded, packed)]
        need = sum(sizes) + self.arena.size + setup_arena.size + sum(buffer.size for buffer in taken)
        require_memory(need + program.main.scratch_bytes * program.threads, f"graph '{graph.name}'")
        starts = np.cumsum([0, *sizes]).tolist()
        self._held.append(self._place(dict(zip(packed, starts, strict=False)), starts[-1]))
        if program.setup.steps:
            held, scratch = len(self._held), self._place(setup_arena.offsets, setup_arena.size)
            self._finish(self._link(program.setup), 0)
            del scratch, self._held[held:]
        self._held.append(self._place(self.arena.offsets, self.arena.size))
        self.plan = self._link(program.main)
        program.setup = Steps()
        self._homes = {buffer: home for buffer, home in self._homes.items() if buffer in program.main.lives}

    def _needs_room(self, buffer: Buffer, skip: set[Buffer]) -> bool:
        return buffer.data is None and buffer not in self._homes and buffer not in skip

    def _port(self, value: Value, view: View) -> _Port:
        buffer, dtype = view.buffer, (DType.FP64 if view.lane == "f64" else value.dtype).numpy
        slot, array = len(self._homes) - 1, None
        self._homes[buffer] = Movable(address_of(self._pointers) + 8 * slot)
        if buffer.size <= _COPIED_BYTES:
            array = _empty(value.shape, dtype)
            self._homes[buffer] = address_of(array)
        return _Port(value.name, value.shape, dtype, array, slot)

    def _place(self, offsets: dict[Buffer, int], size: int) -> Array:
        block = aligned(size)
        start = address_of(block)
        self._homes.update((buffer, start + offset) for buffer, offset in offsets.items())
        return block

    def _home(self, buffer: Buffer) -> int | Movable:
        return self._homes[buffer] if buffer.data is None else address_of(buffer.data)

    def _link(self, part: Steps) -> Plan:
        return Plan(part.steps, self.program.isa, part.scratch_bytes, self._home, Ref(self.program.status))

    def _finish(self, plan: Plan, index: int) -> None:
        """Go on from what the scheduler returned until the plan ends."""
        while index != plan.count:
            if index > plan.count:
                raise self._failure()
            if index < 0:
                self._in_custom = True
                try:
                    self._callbacks[-index]()
                finally:
                    self._in_custom = False
            index = plan.advance(abs(index))

    def _failure(self) -> Exception:
        number = int(np.flatnonzero(self._status[2::2])[0])
        site, shown = self.program.sites[number], self._status[3 + 2 * number :]
        return site.error((shown.view(np.float64) if site.shows_float else shown)[0].item())

    def _accept(self, given: Any, port: _Port) -> Array:
        value = self._declared[port.slot]
        what = f"input '{value.name}'"
        with allocating(what), default_float_mode():
            if fits(given, value):
                target = port.array
                if target is None or target.dtype != given.dtype:
                    target = _empty(value.shape, given.dtype)
                given.fill(target, self.threads)
                given = target
            return conform(given, value, what, port.dtype == DType.FP64.numpy, value in self._unsigned)

    def run(self, inputs: Sequence[Any]) -> dict[str, Array]:
        if self._in_custom:
            raise InputError("a CUSTOM function cannot run the model that called it")
        held, results = [], {}
        for _, shape, dtype, array, slot in self._input_rows:
            given = inputs[slot]
            if type(given) is not np.ndarray or dtype is None or given.dtype != dtype or given.shape != shape:
                given = self._accept(given, self._inputs[slot])
            if array is None:
                held.append(np.ascontiguousarray(given))
                self._pointers[slot] = address_of(held[-1])
            else:
                array[...] = given
        large = {port.slot: self._allocate(port) for port in self._large_outputs} if self._large_outputs else {}
        try:
            index = self.plan.advance()
            if index != self.plan.count:
                self._finish(self.plan, index)
        except BaseException:
            self._status[:] = 0  # even after Ctrl-C, no failed check is left for the next run
            raise
        for name, _, _, array, slot in self._output_rows:
            results[name] = large[slot] if array is None else array.copy()
        return results

    def _allocate(self, port: _Port) -> Array:
        assert port.dtype is not None
        try:
            array = _empty(port.shape, port.dtype)
        except MemoryError:
            with allocating(f"output '{port.name}'"):
                raise
        self._pointers[port.slot] = address_of(array)
        return array


def _empty(shape: Shape, dtype: np.dtype[Any]) -> Array:
    return np.ndarray(shape, dtype, aligned(math.prod(shape) * dtype.itemsize))


def _can_return(view: View, taken: set[Buffer]) -> bool:
    """Whether a result fills a buffer that can be the caller's own."""
    buffer = view.buffer
    whole = view.is_dense and not view.offset and view.size * view.itemsize == buffer.size
    return whole and buffer.data is None and not buffer.setup and buffer not in taken
