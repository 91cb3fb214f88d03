"""Vectors with operator overloading: the only code that knows an instruction set."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from llvmlite import ir

if TYPE_CHECKING:
    from tosa_jit.kernels.function import Body

Operand: TypeAlias = "Vec | int | float"

LANE = {f"i{bits}": ir.IntType(bits) for bits in (1, 8, 16, 32, 64)}
LANE |= {"f16": ir.HalfType(), "f32": ir.FloatType(), "f64": ir.DoubleType()}
INDEX, WORD = LANE["i32"], LANE["i64"]


def type_of(lane: str, lanes: int) -> Any:
    return LANE[lane] if lanes == 1 else ir.VectorType(LANE[lane], lanes)


def _binary(integer: str, real: str = "", swap: bool = False) -> Callable[["Vec", Operand], "Vec"]:
    def apply(self: "Vec", other: Operand) -> "Vec":
        a, b = self.unify(other)[:: -1 if swap else 1]
        return a.like(getattr(a.body.ir, real if a.is_float else integer)(a.value, b.value))

    return apply


def _compare(relation: str) -> Callable[["Vec", Operand], "Vec"]:
    def apply(self: "Vec", other: Operand) -> "Vec":
        a, b = self.unify(other)
        compare = a.body.ir.fcmp_ordered if a.is_float else a.body.ir.icmp_signed
        return a.like(compare(relation, a.value, b.value), "i1")

    return apply


class Vec:
    """Lanes of one type; one lane is a scalar. Integers are signed and wrap, and scalars spread to vectors."""

    def __init__(self, body: "Body", value: Any, lane: str, lanes: int) -> None:
        self.body, self.value, self.lane, self.lanes = body, value, lane, lanes
        self.is_float = lane[0] == "f"
        self.bits = int(lane[1:])

    def like(self, value: Any, lane: str = "") -> "Vec":
        return Vec(self.body, value, lane or self.lane, self.lanes)

    def const(self, number: float) -> "Vec":
        return self.body.const(number, self.lane, self.lanes)

    def unify(self, *others: Operand) -> list["Vec"]:
        """Return this and the other operands as vectors of one length."""
        lanes = max(v.lanes for v in (self, *others) if isinstance(v, Vec))
        return [
            v.spread(lanes) if isinstance(v, Vec) else self.body.const(v, self.lane, lanes) for v in (self, *others)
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
        return self.like(self.body.ir.fneg(self.value)) if self.is_float else 0 - self

    def __abs__(self) -> "Vec":
        return self.intrinsic("fabs") if self.is_float else (self < 0).select(-self, self)

    def is_below(self, limit: "Vec") -> "Vec":
        """0 <= self < limit."""
        return self.like(self.body.ir.icmp_unsigned("<", self.value, limit.value), "i1")

    def is_nan(self) -> "Vec":
        return ~self.equals(self)

    def intrinsic(self, name: str, *others: Operand, flags: Sequence[bool] = ()) -> "Vec":
        """Apply one of LLVM's lane-wise intrinsics."""
        first, *rest = self.unify(*others)
        suffix = first.lane if first.lanes == 1 else f"v{first.lanes}{first.lane}"
        args = [v.value for v in (first, *rest)] + [LANE["i1"](flag) for flag in flags]
        return first.like(self.body.call(f"llvm.{name}.{suffix}", first.value.type, args))

    def multiply_add(self, factor: Operand, term: Operand) -> "Vec":
        """self * factor + term, rounded once."""
        return self.intrinsic("fma", factor, term) if self.is_float else self * factor + term

    def multiply_high(self, other: "Vec", term: "Vec | None" = None) -> "Vec":
        """The upper half of the product of i32 lanes, after `term`, read as unsigned, is added to the lower."""
        a, b, c = self.unify(other, term or 0)
        if a.lanes < 4 or not a.body.isa.uses("avx2"):
            return ((a.to("i64") * b.to("i64") + c.to("i64", unsigned=True)) >> 32).to("i32")
        odd = [k | 1 for k in range(a.lanes)]  # x86 multiplies the even lanes, so the odd ones move there
        low, high = (
            ((x.view("i64") << 32 >> 32) * (y.view("i64") << 32 >> 32) + (z.view("i64") & 0xFFFFFFFF)).view("i32")
            for x, y, z in ((a, b, c), (a.shuffle(odd), b.shuffle(odd), c.shuffle(odd)))
        )
        return low.shuffle([k + a.lanes if k % 2 else k + 1 for k in range(a.lanes)], high)

    def select(self, then: "Vec", otherwise: Operand) -> "Vec":
        a, b, mask = then.unify(otherwise, self)
        return a.like(self.body.ir.select(mask.value, a.value, b.value))

    def max(self, other: Operand) -> "Vec":
        """The greater value; `other` if they are equal or either is NaN."""
        return (self > other).select(self, other) if self.is_float else self.intrinsic("smax", other)

    def min(self, other: Operand) -> "Vec":
        """The lesser value; `other` if they are equal or either is NaN."""
        return (self < other).select(self, other) if self.is_float else self.intrinsic("smin", other)

    def clip(self, low: float, high: float) -> "Vec":
        """Clamp, keeping NaN."""
        return self.const(high).min(self.const(low).max(self))

    def to(self, lane: str, unsigned: bool = False) -> "Vec":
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
        return self.like(getattr(self.body.ir, how)(self.value, type_of(lane, self.lanes)), lane)

    def pinned(self) -> "Vec":
        """The same value, computed before any later access to memory. That keeps LLVM from reordering a tile's work
        until its registers spill."""
        isa = self.body.isa
        if not isa.needs or self.lanes * self.bits < 128:
            return self
        if self.lanes * self.bits > 8 * isa.vector_bytes:
            return self.body.join([half.pinned() for half in self.parts(self.lanes // 2)])
        signature, register = ir.FunctionType(self.value.type, [self.value.type]), "w" if isa.uses("neon") else "v"
        return self.like(self.body.ir.asm(signature, "", f"={register},0", [self.value], side_effect=True))

    def view(self, lane: str) -> "Vec":
        """The same bits as lanes of another type."""
        lanes = self.lanes * self.bits // int(lane[1:])
        return Vec(self.body, self.body.ir.bitcast(self.value, type_of(lane, lanes)), lane, lanes)

    def shuffle(self, order: Sequence[int], other: "Vec | None" = None) -> "Vec":
        """Pick lanes; those of `other` are numbered after ours."""
        if len(order) == 1:
            return self[order[0]] if other is None or order[0] < self.lanes else other[order[0] - self.lanes]
        if self.lanes == 1:
            return self.body.join([self if index == 0 or other is None else other for index in order])
        mask = ir.Constant(ir.VectorType(INDEX, len(order)), list(order))
        value = self.body.ir.shuffle_vector(self.value, (other or self).value, mask)
        return Vec(self.body, value, self.lane, len(order))

    def zip(self, others: Sequence["Vec"], lane: str) -> "Vec":
        """Interleave vectors. Values that `lane` widens go to its upper half, which is cheaper than extending them."""
        body, count, lanes = self.body, 1 + len(others), self.lanes
        if (self.lane, lane, count, lanes) == ("i8", "i16", 2, 8) and body.isa.uses("avx2"):
            a, b = (x.view("i64").spread(4).pinned() for x in (self, *others))
            order = body.vector([k % 4 // 2 * 8 + k // 4 if k % 2 else -1 for k in range(32)], "i8")
            return a.shuffle([0, 5, 2, 7], b).view("i8").pick(order).view(lane)
        word = body.join([self, *others]).shuffle([row * lanes + k for k in range(lanes) for row in range(count)])
        return word if lane == self.lane else word.to(lane) << self.bits

    def spread(self, lanes: int) -> "Vec":
        if lanes == self.lanes:
            return self
        first = self.body.ir.insert_element(type_of(self.lane, lanes)(None), self.value, INDEX(0))
        return Vec(self.body, first, self.lane, lanes).shuffle([0] * lanes)

    def __getitem__(self, index: "int | Vec") -> "Vec":
        if self.lanes == 1:
            return self
        position = index.value if isinstance(index, Vec) else INDEX(index)
        return Vec(self.body, self.body.ir.extract_element(self.value, position), self.lane, 1)

    def parts(self, lanes: int) -> list["Vec"]:
        if lanes >= self.lanes:
            return [self]
        return [self.shuffle(range(start, start + lanes)) for start in range(0, self.lanes, lanes)]

    def fold(self, combine: Callable[["Vec", "Vec"], "Vec"]) -> "Vec":
        """Combine all lanes, the lower half with the upper until one is left."""
        return self if self.lanes == 1 else combine(*self.parts(self.lanes // 2)).fold(combine)

    def as_integer(self) -> "Vec":
        """The lanes of a mask as the bits of one word."""
        packed = self.body.ir.bitcast(self.value, ir.IntType(self.lanes))
        return Vec(self.body, self.body.ir.zext(packed, WORD), "i64", 1)

    def any(self) -> "Vec":
        return ~self.as_integer().equals(0)

    def dot(self, left: "Vec", right: "Vec", lane: str) -> "Vec":
        """Add to each lane the products of the `lane` values that the same lane of `left` and `right` holds."""
        if self.is_float:
            return left.multiply_add(right, self)
        if self.lanes > (most := self.body.isa.vector_bytes // 4):
            pieces = zip(self.parts(most), left.parts(most), right.parts(most), strict=True)
            return self.body.join([total.dot(a, b, lane) for total, a, b in pieces])
        isa, body = self.body.isa, self.body
        if isa.uses("avx512vnni"):
            name = "vpdpbusd" if lane == "i8" else "vpdpwssd"
            operands = [self.value, left.value, right.value]
            return self.like(body.call(f"llvm.x86.avx512.{name}.{32 * self.lanes}", self.value.type, operands))
        a, b = left.view(lane), right.view(lane)
        if isa.uses("avx2") and self.lanes == 8:
            return self + self.like(body.call("llvm.x86.avx2.pmadd.wd", self.value.type, [a.value, b.value]))
        if isa.uses("dotprod") and lane == "i8":
            operands = [self.value, a.value, b.value]
            return self.like(body.call("llvm.aarch64.neon.sdot.v4i32.v16i8", self.value.type, operands))
        if isa.uses("neon"):  # SMLAL and SMLAL2. Given a shuffle in place of TBL, LLVM doubles the registers needed
            order = body.vector([0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15], "i8")
            name, kind = "llvm.aarch64.neon.tbl1.v16i8", order.value.type
            a, b = (order.like(body.call(name, kind, [x.view("i8").value, order.value])).view(lane) for x in (a, b))
            return sum((x.to("i32") * y.to("i32") for x, y in zip(a.parts(4), b.parts(4), strict=True)), self)
        if self.lanes <= 4 and lane == "i16":  # LLVM finds the CPU's instruction for this form
            products = a.to("i32") * b.to("i32")
            return self + sum(products.shuffle(range(k, a.lanes, 2)) for k in range(2))
        total, rest = self, 32 - a.bits
        for shift in range(0, 32, a.bits):
            x = (
                (left << shift).shift_right_logical(rest)
                if a.bits == 8 and isa.byte_dot == "unsigned"
                else left << shift >> rest
            )
            total += x * (right << shift >> rest)
        return total

    def dot_paired(self, left: "Vec", right: "Vec", gain: int) -> "Vec":
        """As `dot` for unsigned and signed bytes on AVX2, shifted left. Neighbouring products must sum within i16."""
        pairs = self.body.call("llvm.x86.avx2.pmadd.ub.sw", type_of("i16", 16), [left.value, right.value])
        return self.dot(Vec(self.body, pairs, "i16", 16), self.body.const(1 << gain, "i16", 16), "i16")

    def pick(self, order: "Vec") -> "Vec":
        """On x86, take from each 16 bytes those that `order` numbers there, or zero for a negative number."""
        name = "llvm.x86.avx2.pshuf.b" if self.lanes == 32 else "llvm.x86.ssse3.pshuf.b.128"
        return self.like(self.body.call(name, self.value.type, [self.value, order.value]))

    def look_up(self, table: "Vec") -> "Vec":
        """Replace each byte, read as unsigned, by that entry of the 256-byte table at the given address."""
        body, isa = self.body, self.body.isa
        if isa.permutes_bytes and self.lanes >= 16:
            quarters = [body.load(table, 64 * k, "i8", 64).value for k in range(4)]
            index = self.shuffle([k % self.lanes for k in range(64)])
            name, kind = "llvm.x86.avx512.vpermi2var.qi.512", index.value.type
            low, high = (index.like(body.call(name, kind, [quarters[k], index.value, quarters[k + 1]])) for k in (0, 2))
            return (index < 0).select(high, low).shuffle(range(self.lanes))
        if isa.uses("avx2") and self.lanes >= 16:
            return body.join([part._shuffle_rows(table) for part in self.parts(32)])
        if isa.uses("neon") and self.lanes >= 8:
            return body.join([part._look_up_quarters(table) for part in self.parts(16)])
        return body.gather(table, self.to("i32", unsigned=True), "i8")

    def _look_up_quarters(self, table: "Vec") -> "Vec":
        """TBL and TBX read 64 bytes of a table. For an index past them, TBL gives zero and TBX keeps the lane."""
        body, found = self.body, list[Any]()
        for start in range(0, 256, 64):
            rows = [body.load(table, start + 16 * k, "i8", 16).value for k in range(4)]
            name = f"llvm.aarch64.neon.{'tbx4' if found else 'tbl4'}.v{self.lanes}i8"
            found = [body.call(name, self.value.type, [*found, *rows, (self ^ start).value])]
        return self.like(found[0])

    def _shuffle_rows(self, table: "Vec") -> "Vec":
        """PSHUFB gives zero for a negative index, so a running XOR of neighbouring rows leaves the wanted one."""
        found, before, index = [self.const(0)] * 2, [self.const(0)] * 2, self & 127
        for k in range(8):
            for half in range(2):
                row = self.body.join([self.body.load(table, 128 * half + 16 * k, "i8", 16)] * (self.lanes // 16))
                found[half], before[half] = found[half] ^ (row ^ before[half]).pick(index), row
            index -= 16
        return (self < 0).select(found[1], found[0])
