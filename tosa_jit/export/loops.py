"""The Numba functions that do in an exported model what `graph.runtime` does in Python."""

from typing import Any

from llvmlite import ir
from numba.core import cgutils

from tosa_jit.export.records import (
    ARENA,
    CONSTANTS,
    Call,
    Callback,
    Check,
    Contents,
    Copy,
    Message,
    Port,
    Relocation,
    Root,
    Status,
)
from tosa_jit.kernels.codegen.intrinsics import inline, on_words, read_byte, record, words
from tosa_jit.kernels.elementwise import Failure
from tosa_jit.kernels.runtime.steps import RoutineRecord

_BYTE, _INT, _WORD = ir.IntType(8), ir.IntType(32), ir.IntType(64)
_FAILURE_BYTES = 8 * len(Failure._fields)
_OK, _WARNING = Status.OK.value, Status.REQUIRE_WARNING.value
_CUSTOM_FAILED, _BAD_TENSOR = Status.CUSTOM_FAILED.value, Status.BAD_TENSOR.value


def _bytes_at(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, _BYTE.as_pointer())


@on_words(3)
def _copy(builder: Any, target: Any, source: Any, size: Any) -> None:
    cgutils.raw_memcpy(builder, _bytes_at(builder, target), _bytes_at(builder, source), size, 1)


@on_words(3)
def _fill(builder: Any, target: Any, byte: Any, size: Any) -> None:
    cgutils.memset(builder, _bytes_at(builder, target), size, builder.trunc(byte, _BYTE))


@on_words(4)
def _call_scheduler(builder: Any, function: Any, *args: Any) -> Any:
    return builder.call(builder.inttoptr(function, ir.FunctionType(_WORD, [_WORD] * 3).as_pointer()), args)


@on_words(3)
def _call_custom(builder: Any, function: Any, *args: Any) -> Any:
    pointer = builder.inttoptr(function, ir.FunctionType(_INT, [_WORD] * 2).as_pointer())
    return builder.sext(builder.call(pointer, args), _WORD)


@on_words(4)
def _print(builder: Any, buffer: Any, size: Any, address: Any, number: Any) -> None:
    """Write the `Message` at an address, round a number."""
    fields = builder.load(builder.inttoptr(address, ir.ArrayType(_WORD, len(Message._fields)).as_pointer()))
    message, target = Message(*cgutils.unpack_tuple(builder, fields)), _bytes_at(builder, buffer)
    with builder.if_else(cgutils.as_bool_bit(builder, message.shows_float)) as (as_float, as_integer):
        with as_float:
            real = builder.bitcast(number, ir.DoubleType())
            cgutils.snprintf(builder, target, size, "%s%.9g%s", message.before, real, message.after)
        with as_integer:
            cgutils.snprintf(builder, target, size, "%s%lld%s", message.before, number, message.after)


@inline
def _fail(root: Root, status: int, message: int, number: int) -> int:
    _print(root.message, root.message_bytes, message, number)
    return status


@inline
def _copy_all(copies: int, count: int) -> None:
    for number in range(count):
        copy = record(Copy, copies, number)
        _copy(copy.target, copy.source, copy.size)


def initialise(symbols: int, arena: int, _unused: int) -> int:
    """Link the model's tables into the arena, given the address of each symbol, and reset its variables."""
    constants = words(symbols)[CONSTANTS]
    contents = record(Contents, constants, 0)
    _fill(arena, 0, contents.arena_bytes)
    _copy(arena, constants + contents.words, 8 * contents.word_count)
    for number in range(contents.relocation_count):
        relocation = record(Relocation, constants + contents.relocations, number)
        words(arena)[relocation.place] += arena if relocation.symbol == ARENA else words(symbols)[relocation.symbol]
    root = record(Root, arena, 0)
    _copy_all(root.variables, root.variable_count)
    return _OK


@inline
def _check_range(root: Root, port: Port, data: int) -> int:
    """int4 is stored in bytes and int48 in words."""
    if port.bits > 1:
        in_bytes, half = port.bits < 8, 1 << (port.bits - 1)
        for index in range(port.size if in_bytes else port.size // 8):
            value = read_byte(data + index) << 56 >> 56 if in_bytes else words(data)[index]
            if not -half <= value < half:
                return _fail(root, _BAD_TENSOR, port.out_of_range, value)
    return _OK


@inline
def _given(root: Root, inputs: int, outputs: int, number: int) -> int:
    """The caller's pointer for a port. A list that is null counts as a list of nulls."""
    pointers, index = (inputs, number) if number < root.input_count else (outputs, number - root.input_count)
    return words(pointers)[index] if pointers else 0


@inline
def _check_places(root: Root, inputs: int, outputs: int) -> int:
    """No pointer is null, and no output overlaps another tensor."""
    for number in range(root.port_count):
        port, start = record(Port, root.ports, number), _given(root, inputs, outputs, number)
        is_misplaced = start == 0 and port.size > 0
        for other in range(number if number >= root.input_count else 0):
            other_start = _given(root, inputs, outputs, other)
            other_end = other_start + record(Port, root.ports, other).size
            is_misplaced |= max(start, other_start) < min(start + port.size, other_end)
        if is_misplaced:
            return _fail(root, _BAD_TENSOR, port.misplaced, number - root.input_count * (number >= root.input_count))
    return _OK


@inline
def _bind(root: Root, inputs: int, outputs: int) -> int:
    """Check the caller's tensors, and make them those of the steps."""
    if _check_places(root, inputs, outputs):
        return _BAD_TENSOR
    for number in range(root.port_count):
        port, data = record(Port, root.ports, number), _given(root, inputs, outputs, number)
        words(port.pointer)[0] = data
        if number < root.input_count:
            if _check_range(root, port, data):
                return _BAD_TENSOR
            if port.data:
                _copy(port.data, data, port.size)
    _copy_all(root.fixed, root.fixed_count)
    return _OK


@inline
def _call_back(root: Root, callback: Callback) -> int:
    returned = _call_custom(root.custom, root.user, callback.call)
    if returned:
        return _fail(root, _CUSTOM_FAILED, callback.failed, returned)
    for number in range(record(Call, callback.call, 0).output_count):
        port = record(Port, callback.results, number)
        if _check_range(root, port, port.data):
            return _CUSTOM_FAILED
        for address in range(port.data, port.data + port.size * (port.bits == 1)):  # any byte but 0 is true
            _fill(address, read_byte(address) != 0, 1)
    return _OK


@inline
def _report(root: Root, failures: int) -> int:
    """Describe the first failed check that ends the run, or else one that only warns."""
    status, words(failures)[0] = _OK, 0
    for number in range(1, root.check_count):
        failure, check = record(Failure, failures, number), record(Check, root.checks, number)
        if failure.failed and (status == _OK or (status == _WARNING and check.status != _WARNING)):
            status = _fail(root, check.status, check.message, failure.shown)
    return status


@inline
def _run_steps(root: Root) -> int:
    """Go on from whatever stops the scheduler, until the routine ends or fails."""
    routine, status = record(RoutineRecord, root.routine, 0), _OK
    index = _call_scheduler(root.scheduler, root.routine, 0, 1)
    while index != routine.length:
        if index > routine.length:
            status, index = _report(root, routine.failed), index - routine.length
        elif index < 0:
            index = -index
            status = _call_back(root, record(Callback, words(root.callbacks)[index], 0)) or status
        if status not in (_OK, _WARNING):
            break
        index = _call_scheduler(root.scheduler, root.routine, index, 1)
    if status != _OK:
        _fill(routine.failed, 0, _FAILURE_BYTES * root.check_count)
    return status


def run_once(arena: int, inputs: int, outputs: int) -> int:
    """Run an initialised arena on the caller's lists of pointers, and return a `Status`."""
    root = record(Root, arena, 0)
    if root.callbacks and not root.custom:
        return _fail(root, _CUSTOM_FAILED, root.no_function, 0)
    status = _bind(root, inputs, outputs) or _run_steps(root)
    if status in (_OK, _WARNING):
        for number in range(root.input_count, root.port_count):
            port = record(Port, root.ports, number)
            if port.data:
                _copy(_given(root, inputs, outputs, number), port.data, port.size)
    return status
