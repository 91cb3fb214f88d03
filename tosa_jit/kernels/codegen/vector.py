"""Vectors with operator overloading, which emit LLVM's portable IR."""

import functools
import struct
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from llvmlite import ir

from tosa_jit.kernels.lanes import Lane

Operand: TypeAlias = "Vec | int | float"

LANE_TYPES = {f"i{bits}": ir.IntType(bits) for bits in (1, 8, 16, 32, 64)}
LANE_TYPES |= {"f16": ir.HalfType(), "f32": ir.FloatType(), "f64": ir.DoubleType()}
BYTE, INDEX, WORD = LANE_TYPES["i8"], LANE_TYPES["i32"], LANE_TYPES["i64"]
_KEPT_CONSTANTS = 1024


def type_of(lane: Lane, lanes: int) -> Any:
    return LANE_TYPES[lane] if lanes == 1 else ir.VectorType(LANE_TYPES[lane], lanes)


def literal(builder: Any, numbers: Sequence[float], lane: Lane) -> "Vec":
    if lane[0] == "f":  # by their bits, since -0.0 equals 0.0
        return Vec(builder, _floats(lane, struct.pack(f"{len(numbers)}d", *numbers)), lane, len(numbers))
    return Vec(builder, _integers(lane, tuple(map(int, numbers))), lane, len(numbers))


def _constant(lane: Lane, numbers: Sequence[float]) -> Any:
    return ir.Constant(type_of(lane, len(numbers)), numbers[0] if len(numbers) == 1 else list(numbers))


# Making and printing constants would be half the work of emitting a kernel, so they are kept.
_integers = functools.lru_cache(_KEPT_CONSTANTS)(_constant)


@functools.lru_cache(_KEPT_CONSTANTS)
def _floats(lane: Lane, doubles: bytes) -> Any:
    return _constant(lane, memoryview(doubles).cast("d").tolist())


@functools.lru_cache(_KEPT_CONSTANTS)
def _mask(order: tuple[int, ...]) -> Any:
    return ir.Constant(ir.VectorType(INDEX, len(order)), list(order))


def call(builder: Any, name: str, result: Any, args: Sequence[Any]) -> Any:
    """Call a function by its name, on LLVM's own values."""
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(builder.module.globals.get(name) or ir.Function(builder.module, signature, name), args)


def join(parts: Sequence["Vec"]) -> "Vec":
    """Put vectors end to end. Their number is a power of two."""
    first = parts[0]
    if len(parts) == 1:
        return first
    if first.lanes == 1:
        value = type_of(first.lane, len(parts))(None)
        for index, part in enumerate(parts):
            value = first.builder.insert_element(value, part.value, INDEX(index))
        return Vec(first.builder, value, first.lane, len(parts))
    low, high = join(parts[: len(parts) // 2]), join(parts[len(parts) // 2 :])
    return low.shuffle(range(2 * low.lanes), high)


def _binary(integer: str, real: str = "", swap: bool = False) -> Callable[["Vec", Operand], "Vec"]:
    def apply(self: "Vec", other: Operand) -> "Vec":
        a, b = self.unify(other)[:: -1 if swap else 1]
        return a.like(getattr(a.builder, real if a.is_float else integer)(a.value, b.value))

    return apply


def _compare(relation: str) -> Callable[["Vec", Operand], "Vec"]:
    def apply(self: "Vec", other: Operand) -> "Vec":
        a, b = self.unify(other)
        compare = a.builder.fcmp_ordered if a.is_float else a.builder.icmp_signed
        return a.like(compare(relation, a.value, b.value), "i1")

    return apply


class Vec:
    """Lanes of one type; one lane is a scalar. Integers are signed and wrap, and scalars spread to vectors.

    An address is an i64 scalar, and needs no alignment.
    """

    def __init__(self, builder: Any, value: Any, lane: Lane, lanes: int) -> None:
        self.builder, self.value, self.lane, self.lanes = builder, value, lane, lanes
        self.is_float = lane[0] == "f"
        self.bits = int(lane[1:])

    def like(self, value: Any, lane: Lane = "") -> "Vec":
        return Vec(self.builder, value, lane or self.lane, self.lanes)

    def const(self, number: float) -> "Vec":
        return literal(self.builder, [number] * self.lanes, self.lane)

    def unify(self, *others: Operand) -> list["Vec"]:
        """Return this and the other operands as vectors of one length."""
        lanes = max(v.lanes for v in (self, *others) if isinstance(v, Vec))
        return [
            v.spread(lanes) if isinstance(v, Vec) else literal(self.builder, [v] * lanes, self.lane)
            for v in (self, *others)
        ]

    __add__ = __radd__ = _binary("add", "fadd")
    __sub__ = _binary("sub", "fsub")
    __rsub__ = _binary("sub", "fsub", swap=True)
    __mul__ = __rmul__ = _binary("mul", "fmul")
    __truediv__ = _binary("sdiv", "fdiv")
    __rtruediv__ = _binary("sdiv", "fdiv", swap=True)
    __and__ = _binary("and_")
    __or__ = _binary("or_")
    __xor__ = _binary("xor")
    __lshift__ = _binary("shl")
    __rshift__ = _binary("ashr")
    shift_right_logical = _binary("lshr")
    __lt__ = _compare("<")
    __le__ = _compare("<=")
    __gt__ = _compare(">")
    __ge__ = _compare(">=")
    equals = _compare("==")

    def __invert__(self) -> "Vec":
        return self ^ -1

    def __neg__(self) -> "Vec":
        return self.like(self.builder.fneg(self.value)) if self.is_float else 0 - self

    def __abs__(self) -> "Vec":
        return self.intrinsic("fabs") if self.is_float else (self < 0).select(-self, self)

    def is_below(self, limit: "Vec") -> "Vec":
        """0 <= self < limit."""
        return self.like(self.builder.icmp_unsigned("<", self.value, limit.value), "i1")

    def is_nan(self) -> "Vec":
        return ~self.equals(self)

    def intrinsic(self, name: str, *others: Operand, flags: Sequence[bool] = ()) -> "Vec":
        """Apply one of LLVM's lane-wise intrinsics."""
        first, *rest = self.unify(*others)
        suffix = first.lane if first.lanes == 1 else f"v{first.lanes}{first.lane}"
        args = [v.value for v in (first, *rest)] + [LANE_TYPES["i1"](flag) for flag in flags]
        return first.like(call(self.builder, f"llvm.{name}.{suffix}", first.value.type, args))

    def instruction(self, name: str, *operands: "Vec") -> "Vec":
        """Call an intrinsic of one instruction set, whose result has this vector's type."""
        return self.like(call(self.builder, name, self.value.type, [operand.value for operand in operands]))

    def multiply_add(self, factor: Operand, term: Operand) -> "Vec":
        """self * factor + term, rounded once."""
        return self.intrinsic("fma", factor, term) if self.is_float else self * factor + term

    def select(self, then: "Vec", otherwise: Operand) -> "Vec":
        a, b, mask = then.unify(otherwise, self)
        return a.like(self.builder.select(mask.value, a.value, b.value))

    def max(self, other: Operand) -> "Vec":
        """The greater value; `other` if they are equal or either is NaN."""
        return (self > other).select(self, other) if self.is_float else self.intrinsic("smax", other)

    def min(self, other: Operand) -> "Vec":
        """The lesser value; `other` if they are equal or either is NaN."""
        return (self < other).select(self, other) if self.is_float else self.intrinsic("smin", other)

    def clip(self, low: float, high: float) -> "Vec":
        """Clamp, keeping NaN."""
        return self.const(high).min(self.const(low).max(self))

    def to(self, lane: Lane, unsigned: bool = False) -> "Vec":
        """Convert by value. Narrowing an integer wraps; a float must fit the integer that it is truncated to."""
        if lane == self.lane:
            return self
        wider = int(lane[1:]) > self.bits
        if self.is_float:
            how = ("fpext" if wider else "fptrunc") if lane[0] == "f" else "fptosi"
        elif lane[0] == "f":
            how = "uitofp" if unsigned or self.bits == 1 else "sitofp"
        else:
            how = ("zext" if unsigned or self.bits == 1 else "sext") if wider else "trunc"
        return self.like(getattr(self.builder, how)(self.value, type_of(lane, self.lanes)), lane)

    def view(self, lane: Lane) -> "Vec":
        """The same bits as lanes of another type."""
        lanes = self.lanes * self.bits // int(lane[1:])
        return Vec(self.builder, self.builder.bitcast(self.value, type_of(lane, lanes)), lane, lanes)

    def shuffle(self, order: Sequence[int], other: "Vec | None" = None) -> "Vec":
        """Pick lanes; those of `other` are numbered after ours."""
        if len(order) == 1:
            return self[order[0]] if other is None or order[0] < self.lanes else other[order[0] - self.lanes]
        if self.lanes == 1:
            return join([self if index == 0 or other is None else other for index in order])
        mask = _mask(tuple(order))
        value = self.builder.shuffle_vector(self.value, (other or self).value, mask)
        return Vec(self.builder, value, self.lane, len(order))

    def spread(self, lanes: int) -> "Vec":
        if lanes == self.lanes:
            return self
        first = self.builder.insert_element(type_of(self.lane, lanes)(None), self.value, INDEX(0))
        return Vec(self.builder, first, self.lane, lanes).shuffle([0] * lanes)

    def __getitem__(self, index: "int | Vec") -> "Vec":
        if self.lanes == 1:
            return self
        position = index.value if isinstance(index, Vec) else INDEX(index)
        return Vec(self.builder, self.builder.extract_element(self.value, position), self.lane, 1)

    def parts(self, lanes: int) -> list["Vec"]:
        if lanes >= self.lanes:
            return [self]
        return [self.shuffle(range(start, start + lanes)) for start in range(0, self.lanes, lanes)]

    def fold(self, combine: Callable[["Vec", "Vec"], "Vec"]) -> "Vec":
        """Combine all lanes, the lower half with the upper until one is left."""
        return self if self.lanes == 1 else combine(*self.parts(self.lanes // 2)).fold(combine)

    def as_integer(self) -> "Vec":
        """The lanes of a mask as the bits of one word."""
        packed = self.builder.bitcast(self.value, ir.IntType(self.lanes))
        return Vec(self.builder, self.builder.zext(packed, WORD), "i64", 1)

    def any(self) -> "Vec":
        return ~self.as_integer().equals(0)

    def _pointer(self, offset: "Vec | int", kind: Any) -> Any:
        start = self.builder.inttoptr(self.value, BYTE.as_pointer())
        distance = offset.to("i64").value if isinstance(offset, Vec) else WORD(offset)
        return self.builder.bitcast(self.builder.gep(start, [distance]), kind.as_pointer())

    def load(self, offset: "Vec | int", lane: Lane, lanes: int = 1, invariant: bool = True) -> "Vec":
        """Read adjacent lanes, `offset` bytes from this address. `invariant` says that nothing here writes them."""
        value = self.builder.load(self._pointer(offset, type_of(lane, lanes)), align=1)
        if invariant:
            value.set_metadata("invariant.load", self.builder.module.add_metadata([]))
        return Vec(self.builder, value, lane, lanes)

    def store(self, offset: "Vec | int", vector: "Vec") -> None:
        self.builder.store(vector.value, self._pointer(offset, vector.value.type), align=1)

    def prefetch(self, offset: "Vec | int") -> None:
        """Start to bring a line into the second-level cache. Any address is safe."""
        for_reading, second_level, data = INDEX(0), INDEX(2), INDEX(1)
        pointer = self._pointer(offset, BYTE)
        call(self.builder, "llvm.prefetch.p0", ir.VoidType(), [pointer, for_reading, second_level, data])
