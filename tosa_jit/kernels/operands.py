"""Addressing of a strided tensor within the block that a frame describes."""

from tosa_jit.kernels import abi
from tosa_jit.kernels.bodies import DENSE, REVERSED, SAME, Access
from tosa_jit.kernels.function import Body
from tosa_jit.kernels.simd import Vec


class Pointer:
    """An operand whose base and strides are the next words of `args`."""

    def __init__(self, body: Body, lane: str, access: Access, axes: int) -> None:
        self.body, self.lane, self.access = body, lane, access
        self.size = abi.ITEMSIZE[lane]
        self.origin, *strides = body.next_words(1 + axes)
        *outer, self.step = strides
        if access.columns in (SAME, DENSE, REVERSED):
            self.step = body.const({SAME: 0, DENSE: self.size, REVERSED: -self.size}[access.columns])
        if not access.rows:
            outer = [body.const(0)] * len(outer)
        self.plane_step, self.row_step = outer[-2:]
        if access.local:
            self.origin = body.frame_word(access.local)
        else:
            for axis, stride in enumerate([*outer, self.step]):
                self.origin += body.frame_word(abi.AT + axis) * stride

    def row(self, plane: Vec, row: Vec, down: int = 0) -> Vec:
        """The address of the block's first column in row `row + down`."""
        address = self.origin + plane * self.plane_step + row * self.row_step
        for _ in range(down):
            address += self.row_step
        return address

    def load(self, start: Vec, column: Vec, lanes: int, index: Vec | None = None) -> Vec:
        """Read from a row. The result is a scalar if all columns are the same."""
        body, columns = self.body, self.access.columns
        if index is not None and index.lanes == 1:
            start, index = start + index.to("i64") * self.size, None
        if index is None and (columns == SAME or lanes == 1):
            return body.load(start, column * self.step, self.lane)
        if index is None and columns == DENSE:
            return body.load(start, column * self.step, self.lane, lanes)
        if index is None and columns == REVERSED:
            return body.load(start, (column + (lanes - 1)) * self.step, self.lane, lanes).shuffle(range(lanes)[::-1])
        return body.join([body.load(start, offset, self.lane) for offset in self._offsets(column, lanes, index)])

    def store(self, start: Vec, column: Vec, vector: Vec, index: Vec | None = None) -> None:
        if index is not None and index.lanes == 1:
            start, index = start + index.to("i64") * self.size, None
        if index is None and self.access.columns == DENSE:
            self.body.store(start, column * self.step, vector)
        else:
            for k, offset in enumerate(self._offsets(column, vector.lanes, index)):
                self.body.store(start, offset, vector[k])

    def _offsets(self, column: Vec, lanes: int, index: Vec | None) -> list[Vec]:
        return [
            (column + k) * self.step + (0 if index is None else index[k].to("i64") * self.size) for k in range(lanes)
        ]
