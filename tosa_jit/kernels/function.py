"""A body under construction: its arguments, its memory accesses and its loops."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from llvmlite import ir

from tosa_jit.kernels.abi import ITEMSIZE
from tosa_jit.kernels.isa import Isa
from tosa_jit.kernels.simd import INDEX, LANE, WORD, Vec, type_of

_BYTE = LANE["i8"]


class Variable:
    """A vector that a loop updates."""

    def __init__(self, initial: Vec) -> None:
        self._model = initial
        with initial.body.ir.goto_entry_block():
            self._slot = initial.body.ir.alloca(initial.value.type)
        self.set(initial)

    def get(self) -> Vec:
        return self._model.like(self._model.body.ir.load(self._slot))

    def set(self, vector: Vec) -> None:
        self._model.body.ir.store(vector.value, self._slot)


class Body:
    """A function `(args, frame)` under construction. Addresses are i64 scalars and need no alignment."""

    def __init__(self, name: str, isa: Isa) -> None:
        self.isa = isa
        self.module = ir.Module()
        function = ir.Function(self.module, ir.FunctionType(ir.VoidType(), [WORD, WORD]), name)
        function.attributes.add("nounwind")
        entry, start = function.append_basic_block(), function.append_basic_block()
        ir.IRBuilder(entry).branch(start)
        self.ir = ir.IRBuilder(start)
        self.args, self.frame = (Vec(self, arg, "i64", 1) for arg in function.args)
        self._words_read = 0

    def finish(self) -> str:
        self.ir.ret_void()
        # Windows would have a large frame call __chkstk, which a process need not export.
        return str(self.module).replace(" nounwind\n", ' nounwind "probe-stack"="inline-asm"\n', 1)

    def call(self, name: str, result: Any, args: Sequence[Any]) -> Any:
        signature = ir.FunctionType(result, [arg.type for arg in args])
        return self.ir.call(self.module.globals.get(name) or ir.Function(self.module, signature, name), args)

    def const(self, number: float, lane: str = "i64", lanes: int = 1) -> Vec:
        return self.vector([number] * lanes, lane)

    def vector(self, numbers: Sequence[float], lane: str) -> Vec:
        items = [ir.Constant(LANE[lane], float(n) if lane[0] == "f" else int(n)) for n in numbers]
        value = items[0] if len(items) == 1 else ir.Constant(type_of(lane, len(items)), items)
        return Vec(self, value, lane, len(items))

    def join(self, parts: Sequence[Vec]) -> Vec:
        """Put vectors end to end. Their number is a power of two."""
        if len(parts) == 1:
            return parts[0]
        if parts[0].lanes == 1:
            value = type_of(parts[0].lane, len(parts))(None)
            for index, part in enumerate(parts):
                value = self.ir.insert_element(value, part.value, INDEX(index))
            return Vec(self, value, parts[0].lane, len(parts))
        low, high = self.join(parts[: len(parts) // 2]), self.join(parts[len(parts) // 2 :])
        return low.shuffle(range(2 * low.lanes), high)

    def next_word(self, lane: str = "i64") -> Vec:
        """Read the next word of `args`."""
        self._words_read += 1
        return self.load(self.args, 8 * (self._words_read - 1), lane)

    def next_words(self, count: int) -> list[Vec]:
        return [self.next_word() for _ in range(count)]

    def stack(self, size: int) -> Vec:
        """The address of `size` bytes that last until the body returns."""
        with self.ir.goto_entry_block():
            slot = self.ir.alloca(ir.ArrayType(_BYTE, size))
        slot.align = 64
        return Vec(self, self.ir.ptrtoint(slot, WORD), "i64", 1)

    def frame_word(self, index: int) -> Vec:
        return self.load(self.frame, 8 * index, "i64")

    def _pointer(self, base: Vec, offset: "Vec | int", kind: Any) -> Any:
        start = self.ir.inttoptr(base.value, _BYTE.as_pointer())
        distance = offset.to("i64").value if isinstance(offset, Vec) else WORD(offset)
        return self.ir.bitcast(self.ir.gep(start, [distance]), kind.as_pointer())

    def load(self, base: Vec, offset: "Vec | int", lane: str, lanes: int = 1, fixed: bool = True) -> Vec:
        """Read adjacent lanes. `fixed` promises that this body never writes them."""
        value = self.ir.load(self._pointer(base, offset, type_of(lane, lanes)), align=1)
        if fixed:
            value.set_metadata("invariant.load", self.module.add_metadata([]))
        return Vec(self, value, lane, lanes)

    def store(self, base: Vec, offset: "Vec | int", vector: Vec) -> None:
        self.ir.store(vector.value, self._pointer(base, offset, vector.value.type), align=1)

    def gather(self, base: Vec, indices: Vec, lane: str) -> Vec:
        """Read one element for each index."""
        offsets = (indices[k].to("i64") * ITEMSIZE[lane] for k in range(indices.lanes))
        return self.join([self.load(base, offset, lane) for offset in offsets])

    def prefetch(self, base: Vec, offset: "Vec | int") -> None:
        """Start to bring a line into the second-level cache. Any address is safe."""
        hints = [INDEX(0), INDEX(2), INDEX(1)]
        self.call("llvm.prefetch.p0", ir.VoidType(), [self._pointer(base, offset, _BYTE), *hints])

    @contextmanager
    def loop(self, stop: Vec, step: int = 1, until: Callable[[], Vec] | None = None) -> Iterator[Vec]:
        """Count from 0 up to `stop`, which is at least 1. `until` is asked after each turn."""
        before, top = self.ir.block, self.ir.append_basic_block()
        self.ir.branch(top)
        self.ir.position_at_end(top)
        counter = stop.like(self.ir.phi(WORD))
        yield counter
        following, after = counter + step, self.ir.append_basic_block()
        goes_on = (following < stop) & ~until() if until else following < stop
        counter.value.add_incoming(WORD(0), before)
        counter.value.add_incoming(following.value, self.ir.block)
        self.ir.cbranch(goes_on.value, top, after)
        self.ir.position_at_end(after)

    @contextmanager
    def cover(self, stop: Vec, width: int) -> Iterator[Vec]:
        """Yield the starts of pieces of `width` that cover `stop` >= `width`. The last may overlap its neighbour."""
        with self.loop(stop, width) as start:
            yield start.min(stop - width) if width > 1 else start

    @contextmanager
    def tiles(self, stop: Vec, width: int) -> Iterator[tuple[Vec, Vec]]:
        """As `cover`, with the number of each piece."""
        with self.loop((stop + (width - 1)) / width) as number:
            yield (number * width).min(stop - width), number

    @contextmanager
    def when(self, condition: Vec) -> Iterator[None]:
        """The block is laid out as one that seldom runs."""
        with self.ir.if_then(condition.value, likely=False):
            yield
