"""What loop nests need beyond Numba's Python: raw memory, atomics and indirect calls.

Loop nests allocate nothing and raise nothing, so their machine code runs without Numba's runtime.
"""

import sys
from collections.abc import Callable
from typing import Any, TypeVar, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

from tosa_jit.kernels import integers

_Function = TypeVar("_Function", bound=Callable[..., Any])
_Record = TypeVar("_Record")
_WORD, _INDEX = ir.IntType(64), ir.IntType(32)
_FILL_BYTES = 32


def inline(function: _Function) -> _Function:
    """Make a function callable from loop nests."""
    return cast(_Function, register_jitable(error_model="numpy", forceinline=True, _nrt=False)(function))


ceil_div = inline(integers.ceil_div)


def on_words(arity: int) -> Callable[[Callable[..., Any]], Callable[..., int]]:
    """Turn `emit(builder, *words) -> word or None` into an intrinsic of that many integers."""

    def wrap(emit: Callable[..., Any]) -> Callable[..., int]:
        def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
            return emit(builder, *args) or _WORD(0)

        typed = types.int64(*[types.int64] * arity), generate
        typers = [
            lambda _: typed,
            lambda _, a: typed,
            lambda _, a, b: typed,
            lambda _, a, b, c: typed,
            lambda _, a, b, c, d: typed,
        ]
        typers[arity].__name__ = emit.__name__
        return cast(Callable[..., int], intrinsic(typers[arity]))

    return wrap


def _word_at(builder: Any, address: Any) -> Any:
    return builder.inttoptr(address, _WORD.as_pointer())


def _words(_: Any, address: Any) -> Any:
    return types.CPointer(types.int64)(types.int64), lambda _c, builder, _s, args: _word_at(builder, args[0])


def _record(_: Any, kind: Any, address: Any, index: Any) -> Any:
    fields = len(kind.instance_class._fields)

    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        first = builder.inttoptr(args[1], ir.ArrayType(_WORD, fields).as_pointer())
        return builder.load(builder.gep(first, [args[2]]))

    return types.NamedUniTuple(types.int64, fields, kind.instance_class)(kind, types.int64, types.int64), generate


def _floats(_: Any, address: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        return builder.inttoptr(args[0], ir.FloatType().as_pointer())

    return types.CPointer(types.float32)(types.int64), generate


def _multiply_add(_: Any, a: Any, b: Any, c: Any) -> Any:
    return types.float32(*[types.float32] * 3), lambda _c, builder, _s, args: builder.fma(*args)


multiply_add: Callable[[float, float, float], float] = intrinsic(_multiply_add)  # in fp32, rounded once
floats: Callable[[int], Any] = intrinsic(_floats)  # the fp32 values at an address, to index
words: Callable[[int], Any] = intrinsic(_words)  # the 64-bit words at an address, to index
record: Callable[[type[_Record], int, int], _Record] = intrinsic(_record)  # entry `index` of an array of named tuples


def _emit_call(builder: Any, function: Any, *args: Any) -> None:
    builder.call(builder.inttoptr(function, ir.FunctionType(ir.VoidType(), [_WORD] * 3).as_pointer()), args)


def _call_with(_: Any, function: Any, args: Any, frame: Any, given: Any) -> Any:
    def generate(_context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        *words, fields = values
        _emit_call(builder, *words, builder.ptrtoint(cgutils.alloca_once_value(builder, fields), _WORD))
        return _WORD(0)

    return types.int64(types.int64, types.int64, types.int64, given), generate


call = on_words(4)(_emit_call)  # a kernel, with three words
call_with: Callable[[int, int, int, Any], int] = intrinsic(_call_with)  # a microkernel, with a record as its third


@on_words(1)
def read_byte(builder: Any, address: Any) -> Any:
    return builder.zext(builder.load(builder.inttoptr(address, ir.IntType(8).as_pointer())), _WORD)


@on_words(3)
def fill_ahead(builder: Any, start: Any, stop: Any, pattern: Any) -> None:
    """Repeat an eight-byte pattern from `start` to `stop`, and up to 31 bytes past it."""
    lanes = _FILL_BYTES // 8
    vector = builder.insert_element(ir.VectorType(_WORD, lanes)(None), pattern, _INDEX(0))
    vector = builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, lanes)(None))
    with cgutils.for_range_slice(builder, start, stop, _WORD(_FILL_BYTES)) as (address, _):
        builder.store(vector, builder.inttoptr(address, vector.type.as_pointer()), align=1)


@on_words(1)
def acquire(builder: Any, address: Any) -> Any:
    """Read a word, and see all that its writer wrote before it."""
    return builder.load_atomic(_word_at(builder, address), "acquire", 8)


@on_words(2)
def release(builder: Any, address: Any, value: Any) -> None:
    builder.store_atomic(value, _word_at(builder, address), "release", 8)


@on_words(2)
def fetch_add(builder: Any, address: Any, amount: Any) -> Any:
    return builder.atomic_rmw("add", _word_at(builder, address), amount, "acq_rel")


@on_words(3)
def replace(builder: Any, address: Any, old: Any, new: Any) -> Any:
    """Set a word to `new` if it holds `old`, and return whether it did."""
    outcome = builder.cmpxchg(_word_at(builder, address), old, new, "acq_rel", "acquire")
    return builder.zext(builder.extract_value(outcome, 1), _WORD)


def call_named(builder: Any, name: str, *args: Any) -> None:
    signature = ir.FunctionType(ir.VoidType(), [arg.type for arg in args])
    builder.call(cgutils.get_or_insert_function(builder.module, signature, name), args)


@on_words(0)
def clock(builder: Any) -> Any:
    """Read a counter that runs at a steady rate."""
    name = "llvm.readcyclecounter"  # llvm.readsteadycounter is the constant 0 on the CPUs that we have met
    return builder.call(cgutils.get_or_insert_function(builder.module, ir.FunctionType(_WORD, []), name), [])


@on_words(0)
def give_way(builder: Any) -> None:
    """Let another thread have this core."""
    call_named(builder, "SwitchToThread" if sys.platform == "win32" else "sched_yield")


@on_words(0)
def nap(builder: Any) -> None:
    """Leave the core idle for the shortest time that the system offers."""
    call_named(builder, "Sleep" if sys.platform == "win32" else "usleep", _INDEX(1))
