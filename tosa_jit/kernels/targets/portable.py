"""The operations that an instruction set may do better, each in plain IR. Other targets override what they can."""

import operator
from collections.abc import Sequence

from llvmlite import ir

from tosa_jit.kernels.codegen.vector import Vec, join
from tosa_jit.kernels.lanes import LIMITS, Lane
from tosa_jit.kernels.targets import Target


class Instructions:
    converts_fp16 = False
    register_class = ""  # the constraint of inline assembly for a vector register

    def __init__(self, target: Target) -> None:
        self.target = target

    def pinned(self, value: Vec) -> Vec:
        """The same value, computed before any later access to memory.

        That keeps LLVM from reordering a tile's work until its registers spill.
        """
        bits = value.lanes * value.bits
        if not self.register_class or bits < 128:
            return value
        if bits > 8 * self.target.vector_bytes:
            return join([self.pinned(half) for half in value.parts(value.lanes // 2)])
        signature = ir.FunctionType(value.value.type, [value.value.type])
        return value.like(
            value.builder.asm(signature, "", f"={self.register_class},0", [value.value], side_effect=True)
        )

    def repeated(self, word: Vec, lanes: int) -> Vec:
        """A word that has just been read, in every lane, for the left operand of `dot`."""
        return word.spread(lanes)

    def dot(self, total: Vec, left: Vec, right: Vec, lane: Lane) -> Vec:
        """Add to each lane of `total` the products of the `lane` values in the same lane of `left` and `right`."""
        if total.is_float:
            return left.multiply_add(right, total)
        most = self.target.vector_bytes // 4
        pieces = zip(total.parts(most), left.parts(most), right.parts(most), strict=True)
        return join([self.integer_dot(*piece, lane) for piece in pieces])

    def integer_dot(self, total: Vec, left: Vec, right: Vec, lane: Lane) -> Vec:
        """`dot` on at most one register of i32, each lane of which holds four "i8" or two "i16"."""
        if lane == "i16" and total.lanes <= 4:  # LLVM finds the CPU's instruction for this form
            products = left.view(lane).to("i32") * right.view(lane).to("i32")
            return total + sum(products.shuffle(range(k, products.lanes, 2)) for k in range(2))
        bits = 8 if lane == "i8" else 16
        is_unsigned = lane == "i8" and self.target.byte_dot == "unsigned"
        for shift in range(0, 32, bits):
            value = (left << shift).shift_right_logical(32 - bits) if is_unsigned else left << shift >> (32 - bits)
            total += value * (right << shift >> (32 - bits))
        return total

    def dot_square(self, total: Vec, left: Vec, right: Vec) -> Vec:
        """Add to 2 x 2 sums the products of two rows of eight signed bytes by two columns of eight."""
        sums = [
            (row.to("i32") * column.to("i32")).fold(operator.add) for row in left.parts(8) for column in right.parts(8)
        ]
        return total + join(sums)

    def dot_paired(self, total: Vec, left: Vec, right: Vec, gain: int) -> Vec:
        """`dot` of unsigned and signed bytes, shifted left. Neighbouring products must add up within i16."""
        raise NotImplementedError(f"{self.target.name} does not pair bytes")

    def pick_bytes(self, values: Vec, order: Vec) -> Vec:
        """Take from each 16 bytes those that `order` numbers there, or zero for a negative number."""
        raise NotImplementedError(f"{self.target.name} does not pair bytes")

    def multiply_high(self, a: Vec, b: Vec, term: Vec | None = None) -> Vec:
        """The upper half of the product of i32 lanes, after `term`, read as unsigned, is added to the lower."""
        a, b, c = a.unify(b, term or 0)
        return ((a.to("i64") * b.to("i64") + c.to("i64", unsigned=True)) >> 32).to("i32")

    def scaled(self, values: Vec, exponents: Vec) -> Vec | None:
        """Floats times 2 to the power of whole floats, rounded once; None if no instruction does that."""
        return None

    def saturate(self, values: Vec, lane: Lane) -> Vec:
        """Narrow integers, and give the nearest value for one that does not fit."""
        low, high = LIMITS[lane]
        return values.max(low).min(high).to(lane)

    def interleaved_lanes(self, word_bytes: int, rows: int) -> int:
        """How long the rows had best be that `interleave` takes at once."""
        return self.target.vector_bytes // word_bytes

    def interleave(self, rows: Sequence[Vec], lane: Lane, flips: bool) -> Vec:
        """Values that `lane` widens go to its upper half, which is cheaper than extending them. Bytes may have their
        signs flipped."""
        lanes = rows[0].lanes
        mixed = join(rows).shuffle([row * lanes + k for k in range(lanes) for row in range(len(rows))])
        mixed = mixed ^ -128 if flips else mixed
        return mixed if lane == mixed.lane else mixed.to(lane) << mixed.bits

    def look_up(self, table: Vec, indices: Vec) -> Vec:
        """Replace each byte, read as unsigned, by that entry of the 256-byte table at an address."""
        offsets = indices.to("i32", unsigned=True)
        return join([table.load(offsets[k], "i8") for k in range(indices.lanes)])
