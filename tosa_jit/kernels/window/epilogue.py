"""Emits the end of a register tile, where its sums leave the registers."""

from collections.abc import Sequence

from tosa_jit.kernels.blocks import TARGET
from tosa_jit.kernels.codegen.function import Function
from tosa_jit.kernels.codegen.vector import Vec, join
from tosa_jit.kernels.elementwise import Chain
from tosa_jit.kernels.elementwise.tile import ChainEmitter, Place
from tosa_jit.kernels.integers import floor_power_of_two
from tosa_jit.kernels.lanes import ITEMSIZE
from tosa_jit.kernels.window import TileOutput

Sums = Sequence[Sequence[Vec]]  # for each of some consecutive pixels, a row of vectors


class Epilogue:
    """Takes sums through a chain, or else into scratch memory. `output` is the address of a `TileOutput`."""

    def __init__(self, function: Function, chain: Chain | None, output: Vec) -> None:
        self._function, self._output = function, function.record(TileOutput, output)
        self._chain = ChainEmitter(function, chain, self._output.epilogue) if chain else None

    def take(self, sums: Sums, y: Vec, pixel: Vec, column: Vec, add: Vec | None = None) -> None:
        """Where `add` holds, the sums are added to those in scratch memory."""
        if self._chain:
            _through_chain(self._chain, sums, y, pixel, column)
            return
        output, lane, lanes = self._output, sums[0][0].lane, sums[0][0].lanes
        address = self._function.frame_word(TARGET) + y * output.row_bytes + pixel * output.pixel_bytes
        address += column * ITEMSIZE[lane]
        for row in sums:
            for index, vector in enumerate(row):
                offset = index * lanes * ITEMSIZE[lane]
                if add:
                    vector += add.select(address.load(offset, lane, lanes, invariant=False), 0)
                address.store(offset, vector)
            address += output.pixel_bytes


def _through_chain(chain: ChainEmitter, sums: Sums, y: Vec, pixel: Vec, column: Vec) -> None:
    """Neighbouring vectors of a row join to fill the chain's lanes, and then rows join to fill its stack."""
    lanes = sums[0][0].lanes
    joined = max(chain.lanes // lanes, 1)
    pieces = [
        (Place(down, column + first * lanes), join(row[first : first + joined]))
        for first in range(0, len(sums[0]), joined)
        for down, row in enumerate(sums)
    ]
    while pieces:
        count = min(chain.stack, floor_power_of_two(len(pieces)))
        places, values = zip(*pieces[:count], strict=True)
        chain.store(y, pixel, places, join(values))
        del pieces[:count]
