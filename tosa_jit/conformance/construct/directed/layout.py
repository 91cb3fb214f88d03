"""Aims for the operators that move elements: every edge value arrives unchanged, and no index is too narrow."""

from tosa_jit.conformance.construct.case import Case
from tosa_jit.conformance.construct.directed.aims import Bench, aim
from tosa_jit.conformance.construct.directed.edges import BYTE, WORD, around, edges, few_edges, least_and_greatest
from tosa_jit.datagen import Constant, Fixed, Lazy
from tosa_jit.dtypes import DType, Shape


def _edge_data(b: Bench, shape: Shape) -> Lazy:
    return b.choice(shape, few_edges(b.dtype))


@aim("CONCAT")
def ragged_parts(b: Bench) -> Case:
    """More parts than an instruction has operands. Most of them end within a vector."""
    widths = b.c.shuffled((1, 2, 3, 5, 7, 15, 16, 17, 31, 32, 33))
    return b.case(_edge_data(b, (7, b.past(0))), *(b.varied((7, width)) for width in widths), axis=1)


@aim("CONCAT")
def long_parts(b: Bench) -> Case:
    return b.case(b.varied((2, b.past(WORD))), b.varied((2, b.past(0))), axis=1)


@aim("PAD", variants={"least": 0, "greatest": 1, "every_bit": 2})
def padded_with(b: Bench, index: int) -> Case:
    third = 1 / 3 if b.dtype.is_float else b.dtype.limits[1] // 3
    value = (*least_and_greatest(b.dtype), third)[index]
    return b.case(_edge_data(b, (2, 5, b.past(0))), (1, 0, 0, 2, 3, 1), Constant((1,), b.dtype, value))


@aim("PAD")
def long_padding(b: Bench) -> Case:
    return b.case(b.varied((2, b.past(BYTE))), (0, 0, b.past(WORD), 1), Constant((1,), b.dtype, 1))


@aim("RESHAPE")
def channels_merged(b: Bench) -> Case:
    return b.case(_edge_data(b, (2, 5, 7, 9)), (3, 14, 15))


@aim("RESHAPE CONST_SHAPE")
def long_axis(b: Bench) -> Case:
    """For CONST_SHAPE too, since a graph's outputs are tensors."""
    height, width = b.past(BYTE), b.past(BYTE)
    return b.finish([b.b.reshape(b.add(b.varied((height, width)), b.dtype, constant=False), (height * width,))])


@aim("REVERSE")
def middle_axis(b: Bench) -> Case:
    return b.case(_edge_data(b, (2, b.past(0), 7)), axis=1)


@aim("REVERSE")
def long_reversal(b: Bench) -> Case:
    return b.case(b.varied((2, b.past(WORD))), axis=1)


@aim("SLICE")
def unaligned(b: Bench) -> Case:
    width = b.past(0)
    return b.case(_edge_data(b, (4, 7, width + 5)), (1, 2, 3), (3, 4, width))


@aim("SLICE")
def far_start(b: Bench) -> Case:
    start, size = b.past(WORD), b.past(WORD)
    return b.case(b.varied((start + size,)), (start,), (size,))


@aim("TILE")
def every_axis(b: Bench) -> Case:
    return b.case(_edge_data(b, (2, 5, b.past(0))), (3, 2, 2))


@aim("TILE")
def many_copies(b: Bench) -> Case:
    return b.case(b.varied((b.past(BYTE),)), (b.past(BYTE),))


@aim("TRANSPOSE")
def same_shape(b: Bench) -> Case:
    """The output has the input's shape, so only the data tells a wrong permutation."""
    return b.case(_edge_data(b, (9, 9, 9)), perms=b.c.pick(((1, 2, 0), (2, 0, 1))))


@aim("TRANSPOSE")
def ragged_tiles(b: Bench) -> Case:
    return b.case(b.varied((b.past(BYTE), b.past(BYTE))), perms=(1, 0))


@aim("TRANSPOSE")
def long_rows(b: Bench) -> Case:
    return b.case(b.varied((2, b.past(WORD))), perms=(1, 0))


@aim("TRANSPOSE")
def six_axes(b: Bench) -> Case:
    """No two axes stay neighbours, so none can be merged."""
    return b.case(b.varied(tuple(b.c.shuffled((2, 2, 3, 3, 4, 5)))), perms=(3, 0, 5, 2, 4, 1))


def _indexed(b: Bench, values: Lazy, indices: Lazy, updates: Lazy | None = None) -> Case:
    match b.op:
        case "SCATTER":
            return b.case(values, indices, updates)
        case "ROW_GATHER":
            return b.case(values, indices, [1])
    return b.case(values, indices)


@aim("GATHER ROW_GATHER SCATTER")
def edge_rows(b: Bench) -> Case:
    """Long rows, in another order for each batch."""
    rows, shape = 5, (2, 5, b.past(BYTE))
    order = [*b.c.shuffled(range(rows)), *range(rows)[::-1]]
    indices = Fixed((2, rows), b.row.types["index_t"], order)
    return _indexed(b, _edge_data(b, shape), indices, _edge_data(b, shape))


@aim("GATHER ROW_GATHER SCATTER")
def far_rows(b: Bench) -> Case:
    """The first and last rows and those about each power of two. A gather takes them many times."""
    rows, index_type = b.past(WORD), b.row.types["index_t"]
    places = [x for x in (*edges(DType.INT32), *around([rows - 2], DType.INT32)) if 0 <= x < rows]
    if b.op != "SCATTER":
        return _indexed(b, b.varied((1, rows, 1)), b.choice((1, b.past(WORD)), places, index_type))
    indices = Fixed((1, len(places)), index_type, b.c.shuffled(places))
    return _indexed(b, b.varied((1, rows, 1)), indices, b.varied((1, len(places), 1)))
