"""Addressing of a strided tensor within the block that a frame describes."""

from tosa_jit.kernels.blocks import AT
from tosa_jit.kernels.codegen.function import Function
from tosa_jit.kernels.codegen.vector import Vec, join, literal
from tosa_jit.kernels.elementwise import Access, Walk
from tosa_jit.kernels.integers import ceil_power_of_two
from tosa_jit.kernels.lanes import ITEMSIZE, Lane


class Pointer:
    """An operand whose address and strides are the words at `words`."""

    def __init__(self, function: Function, words: Vec, lane: Lane, access: Access, axes: int) -> None:
        self.lane, self.access, self.itemsize = lane, access, ITEMSIZE[lane]
        self.origin, *outer, self.step = (words.load(8 * index, "i64") for index in range(1 + axes))
        if access.columns is not Walk.STRIDED:
            direction = {Walk.SAME: 0, Walk.DENSE: 1, Walk.REVERSED: -1}[access.columns]
            self.step = function.const(direction * self.itemsize)
        if not access.rows:
            outer = [function.const(0)] * len(outer)
        self.plane_step, self.row_step = outer[-2:]
        if access.local:
            self.origin = function.frame_word(access.local)
        else:
            for axis, stride in enumerate([*outer, self.step]):
                self.origin += function.frame_word(AT + axis) * stride

    def row(self, plane: Vec, row: Vec, down: int = 0) -> Vec:
        """The address of the block's first column in row `row + down`."""
        address = self.origin + plane * self.plane_step + row * self.row_step
        for _ in range(down):
            address += self.row_step
        return address

    def load(self, start: Vec, column: Vec, lanes: int, index: Vec | None = None) -> Vec:
        """Read from a row. The result is a scalar if all columns are the same."""
        walk = self.access.columns
        if index is not None and index.lanes == 1:
            start, index = start + index.to("i64") * self.itemsize, None
        if index is None and (walk is Walk.SAME or lanes == 1):
            return start.load(column * self.step, self.lane)
        if index is None and walk is Walk.DENSE:
            return start.load(column * self.step, self.lane, lanes)
        if index is None and walk is Walk.REVERSED:
            return start.load((column + (lanes - 1)) * self.step, self.lane, lanes).shuffle(range(lanes)[::-1])
        if index is None and self.access.spacing:
            return self._load_spaced(start + column * self.step, lanes)
        return join([start.load(offset, self.lane) for offset in self._offsets(column, lanes, index)])

    def _load_spaced(self, first: Vec, lanes: int) -> Vec:
        """The last vector ends with the last element that is wanted."""
        spacing = self.access.spacing
        starts = [min(k * lanes, (lanes - 1) * (spacing - 1)) for k in range(ceil_power_of_two(spacing))]
        whole = join([first.load(start * self.itemsize, self.lane, lanes) for start in starts])
        wanted = range(0, lanes * spacing, spacing)
        return whole.shuffle([k // lanes * lanes + k - starts[k // lanes] for k in wanted])

    def positions(self, start: Vec, column: Vec, lanes: int) -> Vec:
        """The addresses that `load` would read, counted in elements."""
        shift = self.itemsize.bit_length() - 1
        first = ((start + column * self.step) >> shift).to(self.lane)
        if self.access.columns is Walk.SAME:
            return first
        return first + literal(start.builder, range(lanes), self.lane) * (self.step >> shift).to(self.lane)

    def store(self, start: Vec, column: Vec, vector: Vec, index: Vec | None = None) -> None:
        if index is not None and index.lanes == 1:
            start, index = start + index.to("i64") * self.itemsize, None
        if index is None and self.access.columns is Walk.DENSE:
            start.store(column * self.step, vector)
        else:
            for k, offset in enumerate(self._offsets(column, vector.lanes, index)):
                start.store(offset, vector[k])

    def _offsets(self, column: Vec, lanes: int, index: Vec | None) -> list[Vec]:
        offsets = [(column + k) * self.step for k in range(lanes)]
        return offsets if index is None else [offsets[k] + index[k].to("i64") * self.itemsize for k in range(lanes)]
