"""Arguments for the operators that move elements."""

from tosa_jit.conformance.construct.data import Domain, describe
from tosa_jit.conformance.construct.draft import MANY, Draft
from tosa_jit.conformance.construct.windows import Arguments
from tosa_jit.datagen import Fixed
from tosa_jit.dtypes import DType
from tosa_jit.ir import Value
from tosa_jit.spec import Operator, Row
from tosa_jit.spec.view import changed

_MAX_SCATTERED = 256  # distinct indices are listed, and a lazy test must stay small


def _few_axes(d: Draft, x: Value) -> list[int]:
    """Up to three axes that may grow, so that a tensor of high rank does not explode."""
    return d.c.shuffled(range(x.rank))[:3]


def concat(d: Draft, operator: Operator, row: Row, x: Value) -> Arguments:
    axis, constants = d.c.integer(0, x.rank - 1), d.style.constants
    count = d.given("count", max(d.c.pick((2, 3, 1, 4)), (constants or 0) + 1))
    parts = [x] * (count if count > MANY else 1)
    for index in range(count - len(parts)):
        shape = changed(x.shape, axis, d.c.pick((x.shape[axis], d.size(x.shape[axis]))))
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
    while left > 1:
        if prime * prime > left:
            prime = left
        if left % prime:
            prime += 1
        else:
            left //= prime
            sizes[rank - 1 - d.c.integer(0, rank - 1)] *= prime
    return {"shape": d.shape_parameter("shape", sizes)}


def slice_(d: Draft, operator: Operator, row: Row, x: Value) -> Arguments:
    sizes = [size - d.c.pick((0, d.c.integer(0, size - 1))) for size in x.shape]
    starts = [d.c.integer(0, size - part) for size, part in zip(x.shape, sizes, strict=True)]
    return {"start": d.shape_parameter("start", starts), "size": d.shape_parameter("size", sizes)}


def tile(d: Draft, operator: Operator, row: Row, x: Value) -> Arguments:
    axes = _few_axes(d, x)[: 3 if x.size < 20000 else 1]
    return {
        "multiples": d.shape_parameter(
            "multiples", [d.c.integer(1, 3) if axis in axes else 1 for axis in range(x.rank)]
        )
    }


def transpose(d: Draft, operator: Operator, row: Row, x: Value) -> Arguments:
    return {"perms": d.given("perms", d.c.shuffled(range(x.rank)))}


def indexed(d: Draft, operator: Operator, row: Row, x: Value) -> Arguments:
    batches, rows, channels = x.shape
    count = d.size(4 * d.room(batches * channels))
    stray = d.reckless and d.c.chance(70)
    if operator.name == "GATHER" or stray:
        domain = Domain(-d.c.chance(50), rows) if stray else Domain(0, rows - 1)
        data = describe(d.c, d.style, DType.INT32, (batches, count), domain)
    else:
        count, many = min(count, rows, _MAX_SCATTERED), d.c.fork()
        distinct = min(batches, _MAX_SCATTERED // count)  # later batches repeat these
        start = many.integer(0, max(0, rows - 2 * _MAX_SCATTERED))
        pool = range(start, min(rows, start + 2 * _MAX_SCATTERED))
        data = Fixed(
            (batches, count), DType.INT32, [index for _ in range(distinct) for index in many.shuffled(pool)[:count]]
        )
    arguments = {"indices": d.add(data, DType.INT32, d.c.chance(40))}
    return arguments | ({"input": d.partner(x.dtype, (batches, count, channels))} if operator.name == "SCATTER" else {})
