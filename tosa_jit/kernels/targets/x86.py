"""AVX2 and its successors."""

from collections.abc import Sequence

from tosa_jit.kernels.codegen.vector import Vec, join, literal
from tosa_jit.kernels.lanes import Lane
from tosa_jit.kernels.targets.portable import Instructions

_PICK_FROM_TWO = "llvm.x86.avx512.vpermi2var.qi.512"


class Avx2(Instructions):
    converts_fp16 = True
    register_class = "v"

    def integer_dot(self, total: Vec, left: Vec, right: Vec, lane: Lane) -> Vec:
        if total.lanes < 8:
            return super().integer_dot(total, left, right, lane)
        return total + total.instruction("llvm.x86.avx2.pmadd.wd", left.view(lane), right.view(lane))

    def dot_paired(self, total: Vec, left: Vec, right: Vec, gain: int) -> Vec:
        factor = literal(total.builder, [1 << gain] * 16, "i16")
        return self.integer_dot(total, factor.instruction("llvm.x86.avx2.pmadd.ub.sw", left, right), factor, "i16")

    def pick_bytes(self, values: Vec, order: Vec) -> Vec:
        name = "llvm.x86.avx2.pshuf.b" if values.lanes == 32 else "llvm.x86.ssse3.pshuf.b.128"
        return values.instruction(name, values, order)

    def multiply_high(self, a: Vec, b: Vec, term: Vec | None = None) -> Vec:
        """PMULDQ multiplies the even lanes, so the odd ones move there."""
        operands = a.unify(b, term or 0)
        lanes = operands[0].lanes
        if lanes < 4:
            return super().multiply_high(a, b, term)

        def on_even_lanes(x: Vec, y: Vec, z: Vec) -> Vec:
            product = (x.view("i64") << 32 >> 32) * (y.view("i64") << 32 >> 32)
            return (product + (z.view("i64") & 0xFFFFFFFF)).view("i32")

        even = on_even_lanes(*operands)
        odd = on_even_lanes(*[operand.shuffle([k | 1 for k in range(lanes)]) for operand in operands])
        return even.shuffle([k + lanes if k % 2 else k + 1 for k in range(lanes)], odd)

    def interleave(self, rows: Sequence[Vec], lane: Lane, flips: bool) -> Vec:
        if (rows[0].lane, lane, len(rows), rows[0].lanes) != ("i8", "i16", 2, 8):
            return super().interleave(rows, lane, flips)
        first, second = (self.pinned(row.view("i64").spread(4)) for row in rows)
        order = literal(first.builder, [k % 4 // 2 * 8 + k // 4 if k % 2 else -1 for k in range(32)], "i8")
        return self.pick_bytes(first.shuffle([0, 5, 2, 7], second).view("i8"), order).view(lane)

    def look_up(self, table: Vec, indices: Vec) -> Vec:
        if indices.lanes < 16:
            return super().look_up(table, indices)
        return join([self._look_up_by_rows(table, part) for part in indices.parts(32)])

    def _look_up_by_rows(self, table: Vec, indices: Vec) -> Vec:
        """PSHUFB gives zero for a negative index, so a running XOR of neighbouring rows leaves the wanted one."""
        found, before, index = [indices.const(0)] * 2, [indices.const(0)] * 2, indices & 127
        for k in range(8):
            for half in range(2):
                row = join([table.load(128 * half + 16 * k, "i8", 16)] * (indices.lanes // 16))
                found[half], before[half] = found[half] ^ self.pick_bytes(row ^ before[half], index), row
            index -= 16
        return (indices < 0).select(found[1], found[0])


class Vnni(Avx2):
    """AVX-VNNI as on Alder Lake, or AVX-512 as on Cascade Lake. LLVM picks the encoding that the CPU has."""

    def integer_dot(self, total: Vec, left: Vec, right: Vec, lane: Lane) -> Vec:
        name = "vpdpbusd" if lane == "i8" else "vpdpwssd"
        return total.instruction(f"llvm.x86.avx512.{name}.{32 * total.lanes}", total, left, right)

    def scaled(self, values: Vec, exponents: Vec) -> Vec | None:
        if self.target.vector_bytes < 64 or values.lane != "f32" or values.lanes < 16:
            return None
        all_lanes, usual_rounding = literal(values.builder, [-1], "i16"), literal(values.builder, [4], "i32")
        pairs = zip(values.parts(16), exponents.parts(16), strict=True)
        return join(
            [a.instruction("llvm.x86.avx512.mask.scalef.ps.512", a, b, a, all_lanes, usual_rounding) for a, b in pairs]
        )


class Avx512Vbmi(Vnni):
    """Ice Lake, Zen 4 and later."""

    def interleaved_lanes(self, word_bytes: int, rows: int) -> int:
        return 32 if rows == 4 else super().interleaved_lanes(word_bytes, rows)

    def interleave(self, rows: Sequence[Vec], lane: Lane, flips: bool) -> Vec:
        """VPERMI2B makes each vector from two pairs of rows, which LLVM shares between calls. Given a constant order,
        it would use many smaller shuffles."""
        lanes = rows[0].lanes
        if len(rows) != 4 or lanes < 32:
            return super().interleave(rows, lane, flips)
        low, high = (join(pair) ^ -128 if flips else join(pair) for pair in (rows[:2], rows[2:]))
        order = literal(low.builder, [row * lanes + k for k in range(lanes) for row in range(4)], "i8")
        return join([low.instruction(_PICK_FROM_TWO, low, self.pinned(part), high) for part in order.parts(64)])

    def look_up(self, table: Vec, indices: Vec) -> Vec:
        """VPERMI2B reads half of the table at once."""
        if indices.lanes < 16:
            return super().look_up(table, indices)
        quarters = [table.load(64 * k, "i8", 64) for k in range(4)]
        index = indices.shuffle([k % indices.lanes for k in range(64)])
        low, high = (index.instruction(_PICK_FROM_TWO, quarters[k], index, quarters[k + 1]) for k in (0, 2))
        return (index < 0).select(high, low).shuffle(range(indices.lanes))
