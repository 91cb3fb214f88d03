"""Arguments for the operators that move elements."""

from tosa_jit.conformance.construct.data import Domain, describe, has_blocks
from tosa_jit.conformance.construct.sketch import MANY, Arguments, Sketch
from tosa_jit.datagen import Fixed
from tosa_jit.dtypes import BLOCK, DType
from tosa_jit.ir import Value
from tosa_jit.kernels.integers import round_up
from tosa_jit.spec import Operator, Row
from tosa_jit.spec.view import changed

_LARGE = 20_000  # elements of a tensor that is allowed to grow only a little
_MAX_SCATTERED = 256  # distinct indices are listed, and a lazy test must stay small


def _few_axes(s: Sketch, x: Value) -> list[int]:
    """Up to three axes that may grow, so that a tensor of high rank does not explode."""
    return s.choices.shuffled(range(x.rank))[:3]


def _units(x: Value) -> list[int]:
    """What each size of a tensor of this type is a multiple of."""
    return [BLOCK if x.dtype.is_block_scaled and axis == x.rank - 1 else 1 for axis in range(x.rank)]


def concat(s: Sketch, operator: Operator, row: Row, x: Value) -> Arguments:
    axis, constants = s.choices.integer(0, x.rank - 1), s.style.constants
    count = s.given("count", max(s.choices.pick((2, 3, 1, 4)), (constants or 0) + 1))
    parts = [x] * (count if count > MANY else 1)
    for index in range(count - len(parts)):
        unit = _units(x)[axis]
        shape = changed(x.shape, axis, s.choices.pick((x.shape[axis], unit * s.size(x.shape[axis] // unit))))
        if constants is None:
            parts.append(s.partner(x.dtype, shape))
        else:
            parts.append(s.tensor(x.dtype, shape, constant_percent=100 if index < constants else 0))
    return {"input1": s.choices.shuffled(parts), "axis": axis}


def pad(s: Sketch, operator: Operator, row: Row, x: Value) -> Arguments:
    axes = (1, 2) if x.rank == 4 and s.choices.chance(50) else _few_axes(s, x)
    most = 3 if x.size < _LARGE else 1
    padding = [s.choices.integer(0, most) if axis in axes else 0 for axis in range(x.rank) for _ in range(2)]
    if s.choices.chance(60):
        value = s.tensor(x.dtype, (1,), constant_percent=100 - s.style.dynamic)
    else:
        value = s.parameter(x.dtype, [0])
    return {"padding": s.shape_parameter("pad", padding), "pad_const": value}


def reshape(s: Sketch, operator: Operator, row: Row, x: Value) -> Arguments:
    """Deal the prime factors of the size out to the new axes."""
    rank = s.given("rank", s.choices.pick((2, 4, 1, 3, 4, 5, 6, 0 if x.size == 1 else 3)))
    sizes, left, prime = [1] * rank, x.size, 2
    if has_blocks(row):
        sizes[-1], left = BLOCK, left // BLOCK
    while left > 1:
        if prime * prime > left:
            prime = left
        if left % prime:
            prime += 1
        else:
            left //= prime
            sizes[rank - 1 - s.choices.integer(0, rank - 1)] *= prime
    return {operator.inputs[-1].name: s.shape_parameter("shape", sizes)}


def slice_(s: Sketch, operator: Operator, row: Row, x: Value) -> Arguments:
    sizes = [size - s.choices.pick((0, s.choices.integer(0, size - 1))) for size in x.shape]
    starts = [s.choices.integer(0, size - part) for size, part in zip(x.shape, sizes, strict=True)]
    sizes = [round_up(size, unit) for size, unit in zip(sizes, _units(x), strict=True)]
    starts = [start // unit * unit for start, unit in zip(starts, _units(x), strict=True)]
    return {"start": s.shape_parameter("start", starts), "size": s.shape_parameter("size", sizes)}


def tile(s: Sketch, operator: Operator, row: Row, x: Value) -> Arguments:
    axes = _few_axes(s, x)[: 3 if x.size < _LARGE else 1]
    multiples = [s.choices.integer(1, 3) if axis in axes else 1 for axis in range(x.rank)]
    return {"multiples": s.shape_parameter("multiples", multiples)}


def transpose(s: Sketch, operator: Operator, row: Row, x: Value) -> Arguments:
    free = x.rank - x.dtype.is_block_scaled
    return {"perms": s.given("perms", [*s.choices.shuffled(range(free)), *range(free, x.rank)])}


def indexed(s: Sketch, operator: Operator, row: Row, x: Value) -> Arguments:
    batches, rows, channels = x.shape
    count = s.size(4 * s.room(batches * channels))
    stray = s.reckless and s.choices.chance(70)
    index_t, arguments = row.types["index_t"], {}
    if operator.name.startswith("ROW_"):
        length = s.choices.integer(1, min(rows + stray, 5))
        arguments["row_count"], rows = s.parameter(DType.INT32, [length]), max(rows - length + 1, 1)
    if operator.name != "SCATTER" or stray:
        domain = Domain(-s.choices.chance(50), rows) if stray else Domain(0, rows - 1)
        data = describe(s.choices, s.style, index_t, (batches, count), domain)
    else:
        count, many = min(count, rows, _MAX_SCATTERED), s.choices.fork()
        distinct = min(batches, _MAX_SCATTERED // count)  # later batches repeat these
        start = many.integer(0, max(0, rows - 2 * _MAX_SCATTERED))
        pool = range(start, min(rows, start + 2 * _MAX_SCATTERED))
        indices = [index for _ in range(distinct) for index in many.shuffled(pool)[:count]]
        data = Fixed((batches, count), index_t, indices)
    arguments["indices"] = s.add(data, index_t, s.choices.chance(40))
    return arguments | ({"input": s.partner(x.dtype, (batches, count, channels))} if operator.name == "SCATTER" else {})
