"""Emits `TransposeTile`."""

from collections.abc import Iterator

from tosa_jit.kernels.blocks import COLUMNS, PLANES, ROWS
from tosa_jit.kernels.codegen.function import Function, emitter
from tosa_jit.kernels.codegen.operands import Pointer
from tosa_jit.kernels.codegen.vector import Vec, join
from tosa_jit.kernels.elementwise import Access, Walk
from tosa_jit.kernels.integers import ceil_power_of_two
from tosa_jit.kernels.lanes import ITEMSIZE, LINE_BYTES
from tosa_jit.kernels.transpose import TransposeArgs, TransposeTile


def zip_rounds(vectors: list[Vec], group: int) -> list[Vec]:
    """Interleave the vectors within each `group` of lanes: the shuffles that every instruction set does cheaply."""
    lanes, half = vectors[0].lanes, len(vectors) // 2
    orders = [
        [k - k % group + side * group // 2 + k % group // 2 + k % 2 * lanes for k in range(lanes)] for side in (0, 1)
    ]
    for _ in range(half.bit_length()):
        vectors = [vectors[k].shuffle(order, vectors[k + half]) for k in range(half) for order in orders]
    return vectors


def deinterleaved(vectors: list[Vec]) -> list[Vec]:
    """Of n vectors, taken end to end: one with every n-th element from the first, one from the second, and so on."""
    count, lanes = len(vectors), vectors[0].lanes
    if count % 2:
        whole = join((vectors * 2)[: ceil_power_of_two(count)])
        return [whole.shuffle(range(column, count * lanes, count)) for column in range(count)]
    pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
    even, odd = (deinterleaved([a.shuffle(range(first, 2 * lanes, 2), b) for a, b in pairs]) for first in (0, 1))
    return [column for pair in zip(even, odd, strict=True) for column in pair]


def _rows_of(tile: TransposeTile, columns: list[Vec]) -> Iterator[tuple[int, Vec]]:
    """Yield each row of a tile with its number."""
    group = min(tile.rows, max(tile.columns, 16 // ITEMSIZE[tile.lane]))
    each = group // tile.columns  # rows of the result in each group of a zipped vector
    for v, vector in enumerate(zip_rounds(columns, group)):
        for p, piece in enumerate(vector.parts(tile.columns)):
            yield p // each * group + v * each + p % each, piece


def interleaved(vectors: list[Vec]) -> Vec:
    """The first lane of each vector, then the second of each, and so on."""
    count, lanes = len(vectors), vectors[0].lanes
    whole = join((vectors * 2)[: ceil_power_of_two(count)])
    return whole.shuffle([k * lanes + lane for lane in range(lanes) for k in range(count)])


@emitter(TransposeTile)
def _emit(function: Function, tile: TransposeTile) -> None:
    args, size = function.record(TransposeArgs, function.args), ITEMSIZE[tile.lane]
    source = Pointer(function, args.source, tile.lane, Access(Walk.STRIDED, True), tile.axes)
    target = Pointer(function, args.target, tile.lane, Access(Walk.DENSE, True), tile.axes)
    planes, rows, columns = map(function.frame_word, (PLANES, ROWS, COLUMNS))
    width = LINE_BYTES // size if tile.whole_lines else tile.columns

    def read(first: Vec) -> list[Vec]:
        start = source.row(plane, row)
        return [start.load((first + k) * source.step, tile.lane, tile.rows) for k in range(tile.columns)]

    with (
        function.loop(planes) as plane,
        function.cover(rows, tile.rows) as row,
        function.cover(columns, width) as column,
    ):
        if tile.is_packed:
            target.store(target.row(plane, row), column, interleaved(read(column)))
        elif tile.is_interleaved:
            start = source.row(plane, row) + column * source.step
            vectors = [start.load(k * width * size, tile.lane, width) for k in range(tile.rows)]
            for down, piece in enumerate(deinterleaved(vectors)):
                target.store(target.row(plane, row, down), column, piece)
        elif tile.whole_lines:
            lines = function.stack(tile.rows * LINE_BYTES)
            with function.loop(function.const(width), tile.columns) as passed:
                for down, piece in _rows_of(tile, read(column + passed)):
                    (lines + down * LINE_BYTES).store(passed * size, piece)
            with function.loop(function.const(tile.rows)) as below:
                line = lines.load(below * LINE_BYTES, tile.lane, width, invariant=False)
                target.store(target.row(plane, row + below), column, line)
        else:
            for down, piece in _rows_of(tile, read(column)):
                target.store(target.row(plane, row + down), column, piece)
