"""64-bit Arm with the dot product, and with int8 matrices."""

from tosa_jit.kernels.codegen.vector import Vec, join, literal
from tosa_jit.kernels.lanes import Lane
from tosa_jit.kernels.targets.portable import Instructions

_EVEN_THEN_ODD = (0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15)  # the bytes of eight i16


class Neon(Instructions):
    converts_fp16 = True
    register_class = "w"

    def repeated(self, word: Vec, lanes: int) -> Vec:
        """SDOT can repeat a lane of its last operand itself. LLVM would rather use LD1R, which takes a vector pipe."""
        if word.is_float:
            return word.spread(lanes)
        return self.pinned(join([word, *[word.const(0)] * (lanes - 1)])).shuffle([0] * lanes)

    def integer_dot(self, total: Vec, left: Vec, right: Vec, lane: Lane) -> Vec:
        if lane == "i8":
            return total.instruction("llvm.aarch64.neon.sdot.v4i32.v16i8", total, right.view(lane), left.view(lane))
        # SMLAL and SMLAL2. Given a shuffle in place of TBL, LLVM doubles the registers needed.
        order = literal(total.builder, _EVEN_THEN_ODD, "i8")
        a, b = (
            order.instruction("llvm.aarch64.neon.tbl1.v16i8", x.view("i8"), order).view(lane) for x in (left, right)
        )
        return sum((x.to("i32") * y.to("i32") for x, y in zip(a.parts(4), b.parts(4), strict=True)), total)

    def look_up(self, table: Vec, indices: Vec) -> Vec:
        if indices.lanes < 8:
            return super().look_up(table, indices)
        return join([_look_up_by_quarters(table, part) for part in indices.parts(16)])


class I8mm(Neon):
    """Neoverse V1 and N2, Cortex-A510 and later."""

    def dot_square(self, total: Vec, left: Vec, right: Vec) -> Vec:
        return total.instruction("llvm.aarch64.neon.smmla.v4i32.v16i8", total, left, right)


def _look_up_by_quarters(table: Vec, indices: Vec) -> Vec:
    """TBL and TBX read 64 bytes of a table. For an index past them, TBL gives zero and TBX keeps the lane."""
    found: list[Vec] = []
    for start in range(0, 256, 64):
        rows = [table.load(start + 16 * k, "i8", 16) for k in range(4)]
        name = f"llvm.aarch64.neon.{'tbx4' if found else 'tbl4'}.v{indices.lanes}i8"
        found = [indices.instruction(name, *found, *rows, indices ^ start)]
    return found[0]
