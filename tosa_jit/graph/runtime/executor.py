"""A program with its weights, and one run of it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy import ascontiguousarray, ndarray  # each run uses them, and looking into numpy's module is slow

from tosa_jit.dtypes import Array, plain_bools
from tosa_jit.errors import InputError
from tosa_jit.graph.capacity import allocating, require_memory
from tosa_jit.graph.inputs import conform, fits
from tosa_jit.graph.runtime.destinations import Destinations, deliver
from tosa_jit.graph.runtime.outputs import OutputMemory, aligned_array
from tosa_jit.graph.runtime.program import ARENA, STATUS, Binding, Callback, Program
from tosa_jit.graph.runtime.status import Handler, Status
from tosa_jit.graph.runtime.weights import link, memory_needed, set_up, step_word
from tosa_jit.graph.variables import Variable
from tosa_jit.kernels.runtime.floatmode import default_float_mode
from tosa_jit.kernels.runtime.memory import address_of, aligned
from tosa_jit.kernels.runtime.routine import Routine

CustomFunctions: TypeAlias = Mapping[tuple[str, str], Callable[[list[Array], bytes], Sequence[Array]]]
_MOST_LINKED = 80  # executors, for each arena


class Executor:
    """What all runs of a program share. Making one runs the setup, and nothing changes it after that."""

    def __init__(
        self, program: Program, name: str, variables: Mapping[str, Variable], custom: CustomFunctions, handle: Handler
    ) -> None:
        for call in program.callbacks.values():
            if call.key not in custom:
                raise InputError(f"{call.operator} needs a function: pass it as custom={{{call.key!r}: function}}")
        self.name, self.custom, self.handle = name, custom, handle
        self.arena_bytes = memory_needed(program.main)
        ports = sum(port.value.size * port.dtype.itemsize for port in program.inputs + program.outputs)
        made = sum(weights.size for weights in program.weights if weights.key) + program.folded_bytes
        require_memory(made + ports + self.arena_bytes + memory_needed(program.setup), name)
        with allocating(name):
            self.addresses, self._held = set_up(program, [variables[key].memory for key in program.variables], handle)
        # The setup's constants may be all that still holds the graph's file.
        self.program = program._replace(weights=(), small=np.zeros(0), setup=program.main, setup_steps=())


class Runner:
    """An executor that is linked to one arena. It runs one call at a time.

    Small inputs and outputs are copied to and from the arena. Steps use large ones where the caller has them.
    """

    def __init__(self, executor: Executor, memory: Array, output_memory: OutputMemory) -> None:
        program = self._program = executor.program
        self._executor, self._memory, self._output_memory = executor, memory, output_memory
        self._status = Status(program.checks, executor.handle)
        # The address of each input and output, and then the number of chunks of each update's copy.
        self._words = np.zeros(len(program.inputs) + len(program.outputs) + len(program.updates), np.int64)
        self._pointers = self._words.data  # a memoryview takes a number faster than an array does
        self.routine = self._link(program.patches)
        self._for_out: tuple[Destinations, Routine] | None = None
        # These rows are read on every run, and Python unpacks a plain tuple several times faster than a named one.
        self._inputs = [
            (slot, port.value.shape, port.dtype, self._array(port)) for slot, port in enumerate(program.inputs)
        ]
        outputs = list(enumerate(program.outputs, len(program.inputs)))
        self._outputs = [(slot, port.value.name, self._array(port)) for slot, port in outputs]
        self._large_outputs = [(slot, port) for slot, port in outputs if port.offset is None]

    def _link(self, patches: Array) -> Routine:
        addresses = self._executor.addresses.copy()
        addresses[ARENA], addresses[STATUS] = address_of(self._memory), address_of(self._status.words)
        return link(self._program.main, addresses, self._memory, self._status.words, patches, self._words)

    def _array(self, port: Binding) -> Array | None:
        return None if port.offset is None else np.ndarray(port.value.shape, port.dtype, self._memory, port.offset)

    def run(self, inputs: Sequence[Any], out: Mapping[str, Array] | None = None) -> dict[str, Array]:
        large, results = {}, {}
        for slot, shape, dtype, array in self._inputs:
            given = inputs[slot]
            if type(given) is not ndarray or given.dtype != dtype or given.shape != shape:
                given = self._accept(given, self._program.inputs[slot], array)
            if array is None:
                large[slot] = given = ascontiguousarray(given)
                self._pointers[slot] = address_of(given)
            else:
                array[...] = given
        routine = self.routine if out is None else self._aim(out, large)
        for slot, port in self._large_outputs:
            if slot not in large:
                large[slot] = self._allocate(slot, port)
        try:
            index = (routine.start or routine.advance)()
            if index != routine.length:
                self._status.finish(routine, index, self._call_back)
        except BaseException:
            self._status.clear()  # even after Ctrl-C, no failed check is left for the next run
            raise
        for slot, name, array in self._outputs:
            results[name] = large[slot] if array is None else array.copy()
        return results if out is None else deliver(results, out)

    def _aim(self, out: Mapping[str, Array], large: dict[int, Array]) -> Routine:
        """Add the arrays that steps can write to `large`. Return a routine that copies none of them onto itself."""
        updates, pointers = self._program.updates, self._pointers
        first = len(pointers) - len(updates)
        if not self._for_out:
            chunks = [(step_word(update.step, "chunks"), slot, 0) for slot, update in enumerate(updates, first)]
            routine = self._link(np.vstack([self._program.patches, *chunks])) if chunks else self.routine
            self._for_out = Destinations(self._program), routine
        destinations, routine = self._for_out
        for slot, array in destinations.direct(out, large).items():
            large[slot], pointers[slot] = array, address_of(array)
        for slot, (source, target, _, count) in enumerate(updates, first):
            pointers[slot] = 0 if target in large and pointers[source] == pointers[target] else count
        return routine

    @default_float_mode()
    def _accept(self, given: Any, port: Binding, own: Array | None) -> Array:
        """Convert or generate an input. `own` is the array that it is going to be copied to, if any."""
        value, what = port.value, f"input '{port.value.name}'"
        with allocating(what):
            if fits(given, value):
                fills_own = own is not None and own.dtype == given.dtype
                target = own if fills_own else aligned_array(value.shape, given.dtype)
                given.fill(target, self._program.threads)
                given = target
            return conform(given, value, what, port.dtype == np.float64, value.name in self._program.unsigned_inputs)

    def _allocate(self, slot: int, port: Binding) -> Array:
        try:
            array = self._output_memory.empty(slot, port.value.shape, port.dtype)
        except MemoryError:
            with allocating(f"output '{port.value.name}'"):
                raise
        self._pointers[slot] = address_of(array)
        return array

    def _call_back(self, index: int) -> None:
        call: Callback = self._program.callbacks[index]
        inputs = [np.array(self._array(port)) for port in call.inputs]
        results = self._executor.custom[call.key](inputs, call.attributes)
        if not isinstance(results, list | tuple) or len(results) != len(call.outputs):
            found = f"{len(results)} arrays" if isinstance(results, list | tuple) else type(results).__name__
            wanted = f"a list of {len(call.outputs)} arrays"
            raise InputError(f"the function for {call.operator} must return {wanted}, not {found}")
        for port, result in zip(call.outputs, results, strict=True):
            what = f"result '{port.value.name}' of {call.operator}"
            array = plain_bools(conform(result, port.value, what, port.dtype == np.float64))
            np.ndarray(port.value.shape, port.dtype, self._memory, port.offset or 0)[...] = array


class Arena:
    """The memory of one run at a time. It grows to suit whichever executor needs most."""

    def __init__(self) -> None:
        self._memory, self._outputs = aligned(0), OutputMemory()
        self.runners: dict[Executor, Runner] = {}

    def link(self, executor: Executor) -> Runner:
        with allocating(executor.name):
            if executor.arena_bytes > self._memory.size or len(self.runners) >= _MOST_LINKED:
                size, self._memory = max(executor.arena_bytes, self._memory.size), aligned(0)
                self.runners.clear()
                self._memory = aligned(size, zeroed=True)
            runner = self.runners[executor] = Runner(executor, self._memory, self._outputs)
        return runner


class Arenas:
    """Gives each run an arena that no other is using. There are as many as there have been callers at once."""

    def __init__(self) -> None:
        self._idle: list[Arena] = []

    def run(
        self, executor: Executor, inputs: Sequence[Any], out: Mapping[str, Array] | None = None
    ) -> dict[str, Array]:
        try:
            arena = self._idle.pop()
        except IndexError:
            arena = Arena()
        try:
            return (arena.runners.get(executor) or arena.link(executor)).run(inputs, out)
        finally:
            self._idle.append(arena)
