"""The body that transposes tiles in registers. `bodies.Transpose` is its contract."""

from collections.abc import Iterator

from tosa_jit.kernels import abi
from tosa_jit.kernels.abi import LINE_BYTES
from tosa_jit.kernels.bodies import DENSE, STRIDED, Access, Transpose
from tosa_jit.kernels.function import Body
from tosa_jit.kernels.operands import Pointer
from tosa_jit.kernels.simd import Vec


def _zip_rounds(vectors: list[Vec], group: int) -> list[Vec]:
    """Interleave the vectors within each `group` of lanes: the shuffles that every instruction set does cheaply."""
    lanes, half = vectors[0].lanes, len(vectors) // 2
    orders = [
        [k - k % group + side * group // 2 + k % group // 2 + k % 2 * lanes for k in range(lanes)] for side in (0, 1)
    ]
    for _ in range(half.bit_length()):
        vectors = [vectors[k].shuffle(order, vectors[k + half]) for k in range(half) for order in orders]
    return vectors


def emit(body: Body, tile: Transpose) -> None:
    source = Pointer(body, tile.lane, Access(STRIDED, True), tile.axes)
    target = Pointer(body, tile.lane, Access(DENSE, True), tile.axes)
    planes, rows, columns = (body.frame_word(word) for word in (abi.PLANES, abi.ROWS, abi.COLS))
    size, width = source.size, LINE_BYTES // source.size if tile.whole_lines else tile.columns

    def read(column: Vec) -> list[Vec]:
        start = source.row(plane, row)
        return [body.load(start, (column + k) * source.step, tile.lane, tile.rows) for k in range(tile.columns)]

    def turned(column: Vec) -> Iterator[tuple[int, Vec]]:
        """Yield each row of the tile with its number."""
        group = min(tile.rows, max(tile.columns, 16 // size))
        each = group // tile.columns  # rows of the result in each group of a zipped vector
        for v, vector in enumerate(_zip_rounds(read(column), group)):
            for p, piece in enumerate(vector.parts(tile.columns)):
                yield p // each * group + v * each + p % each, piece

    with body.loop(planes) as plane, body.cover(rows, tile.rows) as row, body.cover(columns, width) as column:
        if tile.packed:
            vectors = read(column)
            whole = body.join(vectors + vectors[: -tile.columns % (1 << (tile.columns - 1).bit_length())])
            order = [c * tile.rows + r for r in range(tile.rows) for c in range(tile.columns)]
            target.store(target.row(plane, row), column, whole.shuffle(order))
        elif tile.whole_lines:
            lines = body.stack(tile.rows * LINE_BYTES)
            with body.loop(body.const(width), tile.columns) as passed:
                for down, piece in turned(column + passed):
                    body.store(lines + down * LINE_BYTES, passed * size, piece)
            with body.loop(body.const(tile.rows)) as below:
                line = body.load(lines, below * LINE_BYTES, tile.lane, width, fixed=False)
                target.store(target.row(plane, row + below), column, line)
        else:
            for down, piece in turned(column):
                target.store(target.row(plane, row + down), column, piece)
