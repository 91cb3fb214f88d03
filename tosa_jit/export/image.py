"""Lays a program out for export: constants that all arenas share, and the tables that each arena starts with.

The setup runs now, so the constants hold the weights as the kernels read them.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tosa_jit.dtypes import Array, DType
from tosa_jit.errors import LimitError
from tosa_jit.export import records
from tosa_jit.export.records import Call, Callback, Check, Contents, Copy, Message, Port, Root, Status, Tensor
from tosa_jit.graph.plan import checks
from tosa_jit.graph.runtime import program as compiled
from tosa_jit.graph.runtime.program import Binding, Program
from tosa_jit.graph.runtime.status import handler
from tosa_jit.graph.runtime.weights import memory_needed, set_up
from tosa_jit.graph.variables import Variables
from tosa_jit.ir import Value
from tosa_jit.kernels.elementwise import Failure
from tosa_jit.kernels.integers import round_up
from tosa_jit.kernels.kernel import Kernel
from tosa_jit.kernels.lanes import LINE_BYTES
from tosa_jit.kernels.runtime.memory import address_of
from tosa_jit.kernels.runtime.steps import RUN, Patch, RoutineRecord
from tosa_jit.kernels.runtime.tables import ITSELF, Table, TableWriter, end_to_end

MAX_CONSTANT_BYTES = 2_000_000_000  # linkers reach a program's data by signed 32-bit offsets
_NUMBER_BYTES = 32  # room for the number in a message
_ODD_NUMBER = 1.25e-300  # marks where that goes
_CHECKED_BITS = {DType.BOOL: 1, DType.INT4: 4, DType.INT48: 48}


class Image(NamedTuple):
    inputs: list[Value]
    outputs: list[Value]
    arena_bytes: int
    constants: list[Array]  # bytes, which lie end to end
    kernels: list[Kernel]


@dataclass(eq=False)
class _Region:
    """A part of the arena. It starts as zeros, unless it is a table."""

    size: int


class _At(NamedTuple):
    region: _Region
    offset: int = 0


def tensor_bytes(value: Value) -> int:
    return value.size * value.dtype.numpy.itemsize


def lay_out(program: Program, declared: Mapping[str, Value], fixed: Mapping[str, Array]) -> Image:
    """`declared` are the graph's variables. The inputs in `fixed` keep those elements, and callers do not see them."""
    parts = _Parts(program, declared, fixed)
    writer = TableWriter({_At: lambda place: place})
    writer.append(parts.root())
    own, steps = writer.finish(), program.main.table
    space, first = _Space(), _Region(own.words.nbytes)
    tables = [(own, [first, *writer.symbols[1:]]), (steps, parts.symbols())]
    space.reserve_tables([first, parts.steps])
    for table, symbols in tables:
        space.link(table, symbols)
    constants = space.finish()
    if (size := sum(part.size for part in constants)) > MAX_CONSTANT_BYTES:
        raise LimitError(f"the weights take {size:,} bytes, and a linker can place at most {MAX_CONSTANT_BYTES:,}")
    inputs = [port.value for port in program.inputs if port.value.name not in fixed]
    return Image(inputs, [port.value for port in program.outputs], space.arena_bytes, constants, space.kernels)


class _Parts:
    """The regions of a program's arena, and the records that describe them to `loops`."""

    def __init__(self, program: Program, declared: Mapping[str, Value], fixed: Mapping[str, Array]) -> None:
        self._program, self._fixed, self._longest_message = program, fixed, 0
        self.steps, self._tensors = _Region(program.main.table.words.nbytes), _Region(memory_needed(program.main))
        self._failures = _Region(8 * len(Failure._fields) * len(program.checks))
        self._pointers = _Region(8 * (len(program.inputs) + len(program.outputs)))
        initial = Variables(declared, precise=False).by_name
        self._variables = {_Region(initial[name].memory.size): initial[name].memory for name in program.variables}

    def symbols(self) -> list[Any]:
        """What each symbol of the program's main table stands for."""
        program = self._program
        # Only the setup's kernels run here. The scheduler, which is loaded anyway, holds the others' places.
        in_setup = set(program.setup.table.symbols.tolist())
        kernels = [x if n in in_setup else RUN for n, x in enumerate(program.kernels, compiled.FIRST_KERNEL)]
        addresses, held = set_up(program._replace(kernels=tuple(kernels)), [], handler("raise"))
        arrays = {address_of(array): array for array in held}
        symbols: list[Any] = [*map(arrays.get, addresses.tolist()), *self._variables]
        symbols[ITSELF], symbols[compiled.ARENA], symbols[compiled.STATUS] = self.steps, self._tensors, self._failures
        symbols[compiled.FIRST_KERNEL : compiled.FIRST_KERNEL + len(kernels)] = program.kernels
        return symbols

    def root(self) -> Root:
        program = self._program
        given = [(slot, port) for slot, port in enumerate(program.inputs) if port.value.name not in self._fixed]
        ports = [self._port(port, "input", slot) for slot, port in given]
        ports += [self._port(port, "output", slot) for slot, port in enumerate(program.outputs, len(program.inputs))]
        fixed = [
            _copy(self._data(port), self._fixed[port.value.name].tobytes())
            for port in program.inputs
            if port.value.name in self._fixed
        ]
        variables = [_copy(_At(region), data.tobytes().rstrip(b"\0")) for region, data in self._variables.items()]
        described = [self._check(check) for check in program.checks]
        callbacks = {index: self._callback(call) for index, call in program.callbacks.items()}
        no_function = self._message("the graph has CUSTOM operators, but ", " functions are set for them")
        message = _Region(self._longest_message + _NUMBER_BYTES)
        return Root(
            owner=0,
            custom=0,
            user=0,
            message=_At(message),
            message_bytes=message.size,
            scheduler=RUN,
            routine=self._routine(),
            ports=end_to_end(ports),
            input_count=len(given),
            port_count=len(ports),
            variables=end_to_end(variables),
            variable_count=len(variables),
            fixed=end_to_end(fixed),
            fixed_count=len(fixed),
            checks=end_to_end(described),
            check_count=len(described),
            callbacks=[callbacks.get(index, 0) for index in range(program.main.length + 1)] if callbacks else 0,
            no_function=no_function,
        )

    def _routine(self) -> RoutineRecord:
        code = self._program.main
        patches = [
            Patch(_At(self.steps, 8 * place), _At(self._pointers, 8 * slot), offset)  # type: ignore[arg-type]
            for place, slot, offset in self._program.patches.tolist()
        ]
        return RoutineRecord(
            steps=_At(self.steps),
            length=code.length,
            scratch=_At(self._tensors, code.arena_bytes),
            scratch_bytes=self._tensors.size - code.arena_bytes,
            pool=0,
            failed=_At(self._failures),
            patches=end_to_end(patches),
            patch_count=len(patches),
            ticks=0,
        )

    def _data(self, port: Binding) -> _At | int:
        return 0 if port.offset is None else _At(self._tensors, port.offset)

    def _port(self, port: Binding, role: str, slot: int = 0) -> Port:
        value = port.value
        fault = "is a null pointer" if role == "input" else "is a null pointer or overlaps another tensor"
        return Port(
            data=self._data(port),
            size=tensor_bytes(value),
            pointer=_At(self._pointers, 8 * slot),
            bits=_CHECKED_BITS.get(value.dtype, 0),
            misplaced=self._message(f"{role} ", f", '{value.name}', {fault}"),
            out_of_range=self._message(f"{role} '{value.name}' must be {value.type}, but holds ", ""),
        )

    def _check(self, check: checks.Check) -> Check:
        if check is checks.ANY_CHECK:
            return Check(Status.OK.value, 0)
        before, after = str(check.error(_ODD_NUMBER)).rsplit(str(_ODD_NUMBER), 1)
        status = Status.REQUIRE_WARNING if check.outcome else Status.REQUIRE_FAILED
        return Check(status.value, self._message(before, after, check.shows_float))

    def _callback(self, call: compiled.Callback) -> Callback:
        domain, name = map(_text, call.key)
        inputs, outputs = (end_to_end([*map(self._tensor, ports)]) for ports in (call.inputs, call.outputs))
        attributes = np.frombuffer(call.attributes, np.uint8)
        return Callback(
            Call(domain, name, attributes, attributes.size, len(call.inputs), inputs, len(call.outputs), outputs),
            results=end_to_end([self._port(port, f"{call.operator}: result") for port in call.outputs]),
            failed=self._message(f"the function for {call.operator} returned ", ""),
        )

    def _tensor(self, port: Binding) -> Tensor:
        value = port.value
        shape = [*map(int, value.shape)]
        return Tensor(self._data(port), tensor_bytes(value), _text(str(value.dtype)), value.rank, shape)

    def _message(self, before: str, after: str, shows_float: bool = False) -> Message:
        """A control character in a name could cut the message short, or drive a terminal."""
        first, last = (_text("".join(c if c.isprintable() else ascii(c)[1:-1] for c in x)) for x in (before, after))
        self._longest_message = max(self._longest_message, first.size + last.size)
        return Message(first, last, shows_float)


def _text(text: str) -> Array:
    return np.frombuffer(text.encode(errors="backslashreplace") + b"\0", np.uint8)


def _copy(target: _At | int, data: bytes) -> Copy:
    return Copy(target, np.frombuffer(data, np.uint8), len(data))


class _Space:
    """Gives each region a place in the arena, each array a place in the constants, and each kernel a number."""

    def __init__(self) -> None:
        self.arena_bytes, self.kernels = 0, list[Kernel]()
        self._constants, self._constant_bytes = list[Array](), 0
        self._homes: dict[Hashable, tuple[int, int]] = {}
        self._relocations: list[Array] = []
        self._contents = np.zeros(len(Contents._fields), np.int64)
        self._append(self._contents)

    def reserve_tables(self, regions: Sequence[_Region]) -> None:
        """They come first in the arena."""
        for region in regions:
            self._home(region)
        self._words = np.zeros(self.arena_bytes // 8, np.int64)

    def link(self, table: Table, symbols: Sequence[Any]) -> None:
        """Put a table into its region, which is the first of its symbols."""
        homes = np.zeros((len(symbols), 2), np.int64)
        for number in np.unique(table.symbols):
            homes[number] = self._home(symbols[number])
        first = self._home(symbols[ITSELF])[1] // 8
        places, (bases, offsets) = table.places + first, homes[table.symbols].T
        self._words[first : first + table.words.size] = table.words
        self._words[places] += offsets
        self._relocations.append(np.stack([places, bases], axis=1))

    def finish(self) -> list[Array]:
        relocations = np.concatenate(self._relocations)
        self._contents[:] = Contents(
            self.arena_bytes, self._append(self._words), self._words.size, self._append(relocations), len(relocations)
        )
        return self._constants

    def _home(self, symbol: Any) -> tuple[int, int]:
        """The number of a symbol of the export, and an offset from that."""
        key = id(symbol) if isinstance(symbol, np.ndarray) else symbol
        if key not in self._homes:
            if isinstance(symbol, _Region):
                self._homes[key] = records.ARENA, self.arena_bytes
                self.arena_bytes += round_up(symbol.size, LINE_BYTES)
            elif isinstance(symbol, Kernel):
                self._homes[key] = records.FIRST_KERNEL + len(self.kernels), 0
                self.kernels.append(symbol)
            else:
                self._homes[key] = records.CONSTANTS, self._append(symbol)
        return self._homes[key]

    def _append(self, array: Array) -> int:
        offset, padding = self._constant_bytes, np.zeros(-array.nbytes % LINE_BYTES, np.uint8)
        self._constants += [array.reshape(-1).view(np.uint8), padding]
        self._constant_bytes += array.nbytes + padding.size
        return offset
