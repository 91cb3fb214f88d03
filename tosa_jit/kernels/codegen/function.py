"""A microkernel under construction: its arguments and its loops."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar

from llvmlite import ir

from tosa_jit.kernels.codegen.vector import BYTE, WORD, Vec, literal
from tosa_jit.kernels.kernel import Microkernel
from tosa_jit.kernels.lanes import LINE_BYTES, Lane
from tosa_jit.kernels.targets.portable import Instructions

_Emitter = TypeVar("_Emitter", bound=Callable[["Function", Any], None])

EMITTERS: dict[type[Microkernel], Callable[["Function", Any], None]] = {}


def emitter(kind: type[Microkernel]) -> Callable[[_Emitter], _Emitter]:
    """Register `emit(function, description)`, which writes the microkernels of one class."""

    def register(emit: _Emitter) -> _Emitter:
        EMITTERS[kind] = emit
        return emit

    return register


class Variable:
    """A vector that a loop updates."""

    def __init__(self, initial: Vec) -> None:
        self._model, self._builder = initial, initial.builder
        with self._builder.goto_entry_block():
            self._slot = self._builder.alloca(initial.value.type)
        self.set(initial)

    def get(self) -> Vec:
        return self._model.like(self._builder.load(self._slot))

    def set(self, vector: Vec) -> None:
        self._builder.store(vector.value, self._slot)


class Function:
    """A function `(args, frame, call)`. `isa` has the operations that differ between instruction sets."""

    def __init__(self, name: str, isa: Instructions) -> None:
        self.isa = isa
        function = ir.Function(ir.Module(), ir.FunctionType(ir.VoidType(), [WORD] * 3), name)
        function.attributes.add("nounwind")
        entry, start = function.append_basic_block(), function.append_basic_block()
        ir.IRBuilder(entry).branch(start)
        self._builder = ir.IRBuilder(start)
        self.args, self.frame, self.call = (Vec(self._builder, arg, "i64", 1) for arg in function.args)

    def finish(self) -> str:
        """End the function, and return its module as text."""
        self._builder.ret_void()
        return str(self._builder.module)

    def const(self, number: float, lane: Lane = "i64", lanes: int = 1) -> Vec:
        return self.vector([number] * lanes, lane)

    def vector(self, numbers: Sequence[float], lane: Lane) -> Vec:
        return literal(self._builder, numbers, lane)

    def record(self, kind: Any, address: Vec) -> Any:
        """The record of that class at an address, with an i64 scalar in each field."""
        return kind(*[address.load(8 * index, "i64") for index in range(len(kind._fields))])

    def frame_word(self, index: int) -> Vec:
        return self.frame.load(8 * index, "i64")

    def stack(self, size: int) -> Vec:
        """The address of `size` bytes that last until the function returns."""
        with self._builder.goto_entry_block():
            slot = self._builder.alloca(ir.ArrayType(BYTE, size))
        slot.align = LINE_BYTES
        return self.frame.like(self._builder.ptrtoint(slot, WORD))

    @contextmanager
    def loop(self, stop: Vec, step: int = 1, until: Callable[[], Vec] | None = None) -> Iterator[Vec]:
        """Count from 0 up to `stop`, which is at least 1. `until` is asked after each turn."""
        builder = self._builder
        before, top = builder.block, builder.append_basic_block()
        builder.branch(top)
        builder.position_at_end(top)
        counter = stop.like(builder.phi(WORD))
        yield counter
        following, after = counter + step, builder.append_basic_block()
        goes_on = (following < stop) & ~until() if until else following < stop
        counter.value.add_incoming(WORD(0), before)
        counter.value.add_incoming(following.value, builder.block)
        builder.cbranch(goes_on.value, top, after)
        builder.position_at_end(after)

    @contextmanager
    def cover(self, stop: Vec, width: int) -> Iterator[Vec]:
        """Yield the starts of pieces of `width` that cover `stop` >= `width`. The last may overlap its neighbour."""
        with self.loop(stop, width) as start:
            yield start.min(stop - width) if width > 1 else start

    @contextmanager
    def numbered_cover(self, stop: Vec, width: int) -> Iterator[tuple[Vec, Vec]]:
        """As `cover`, with the number of each piece."""
        with self.loop((stop + (width - 1)) / width) as number:
            yield (number * width).min(stop - width), number

    @contextmanager
    def when(self, condition: Vec) -> Iterator[None]:
        """The block is laid out as one that seldom runs."""
        with self._builder.if_then(condition.value, likely=False):
            yield
