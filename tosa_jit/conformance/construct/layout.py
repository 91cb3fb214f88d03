"""Arguments for the operators that move elements."""

from tosa_jit.conformance.construct.data import Domain, describe, has_blocks
from tosa_jit.conformance.construct.draft import MANY, Draft
from tosa_jit.conformance.construct.windows import Arguments
from tosa_jit.datagen import Fixed
from tosa_jit.dtypes import BLOCK, DType
from tosa_jit.ir import Value
from tosa_jit.spec import Operator, Row
from tosa_jit.spec.view import changed

_MAX_SCATTERED = 256  # distinct indices are listed, and a lazy test must stay small


def _few_axes(d: Draft, x: Value) -> list[int]:
    """Up to three axes that may grow, so that a tensor of high rank does not explode."""
    return d.c.shuffled(range(x.rank))[:3]


def _units(x: Value) -> list[int]:
    """What each size of a tensor of this type is a multiple of."""
    return [BLOCK if x.dtype.is_block_scaled and axis == x.rank - 1 else 1 for axis in range(x.rank)]


def concat(d: Draft, operator: Operator, row: Row, x: Value) -> Arguments:
    axis, constants = d.c.integer(0, x.rank - 1), d.style.constants
    count = d.given("count", max(d.c.pick((2, 3, 1, 4)), (constants or 0) + 1))
    parts = [x] * (count if count > MANY else 1)
    for index in range(count - len(parts)):
        unit = _units(x)[axis]
        shape = changed(x.shape, axis, d.c.pick((x.shape[axis], unit * d.size(x.shape[axis] // unit))))
        parts.append(
            d.partner(x.dtype, shape)
            if constants is None
            else d.tensor(x.dtype, shape, constant=100 * (index < constants))
        )
    return {"input1": d.c.shuffled(parts), "axis": axis}


def pad(d: Draft, operator: Operator, row: Row, x: Value) -> Arguments:
    axes = (1, 2) if x.rank == 4 and d.c.chance(50) else _few_axes(d, x)
    padding = [
        d.c.integer(0, 3 if x.size < 20000 else 1) if axis in axes else 0 for axis in range(x.rank) for _ in range(2)
    ]
    value = d.tensor(x.dtype, (1,), constant=100 - d.style.dynamic) if d.c.chance(60) else d.parameter(x.dtype, [0])
    return {"padding": d.shape_parameter("pad", padding), "pad_const": value}


def reshape(d: Draft, operator: Operator, row: Row, x: Value) -> Arguments:
    """Deal the prime factors of the size out to the new axes."""
    rank = d.given("rank", d.c.pick((2, 4, 1, 3, 4, 5, 6, 0 if x.size == 1 else 3)))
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
            sizes[rank - 1 - d.c.integer(0, rank - 1)] *= prime
    return {operator.inputs[-1].name: d.shape_parameter("shape", sizes)}


def slice_(d: Draft, operator: Operator, row: Row, x: Value) -> Arguments:
    sizes = [size - d.c.pick((0, d.c.integer(0, size - 1))) for size in x.shape]
    starts = [d.c.integer(0, size - part) for size, part in zip(x.shape, sizes, strict=True)]
    sizes = [-(-size // unit) * unit for size, unit in zip(sizes, _units(x), strict=True)]
    starts = [start // unit * unit for start, unit in zip(starts, _units(x), strict=True)]
    return {"start": d.shape_parameter("start", starts), "size": d.shape_parameter("size", sizes)}


def tile(d: Draft, operator: Operator, row: Row, x: Value) -> Arguments:
    axes = _few_axes(d, x)[: 3 if x.size < 20000 else 1]
    return {
        "multiples": d.shape_parameter(
            "multiples", [d.c.integer(1, 3) if axis in axes else 1 for axis in range(x.rank)]
        )
    }


def transpose(d: Draft, operator: Operator, row: Row, x: Value) -> Arguments:
    free = x.rank - x.dtype.is_block_scaled
    return {"perms": d.given("perms", [*d.c.shuffled(range(free)), *range(free, x.rank)])}


def indexed(d: Draft, operator: Operator, row: Row, x: Value) -> Arguments:
    batches, rows, channels = x.shape
    count = d.size(4 * d.room(batches * channels))
    stray = d.reckless and d.c.chance(70)
    index_t, arguments = row.types["index_t"], {}
    if operator.name.startswith("ROW_"):
        length = d.c.integer(1, min(rows + stray, 5))
        arguments["row_count"], rows = d.parameter(DType.INT32, [length]), max(rows - length + 1, 1)
    if operator.name != "SCATTER" or stray:
        domain = Domain(-d.c.chance(50), rows) if stray else Domain(0, rows - 1)
        data = describe(d.c, d.style, index_t, (batches, count), domain)
    else:
        count, many = min(count, rows, _MAX_SCATTERED), d.c.fork()
        distinct = min(batches, _MAX_SCATTERED // count)  # later batches repeat these
        start = many.integer(0, max(0, rows - 2 * _MAX_SCATTERED))
        pool = range(start, min(rows, start + 2 * _MAX_SCATTERED))
        data = Fixed(
            (batches, count), index_t, [index for _ in range(distinct) for index in many.shuffled(pool)[:count]]
        )
    arguments["indices"] = d.add(data, index_t, d.c.chance(40))
    return arguments | ({"input": d.partner(x.dtype, (batches, count, channels))} if operator.name == "SCATTER" else {})
