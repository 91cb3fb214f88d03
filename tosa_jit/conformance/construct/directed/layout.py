"""Aims for the operators that move elements: every edge value arrives unchanged, and no index is too narrow."""

from tosa_jit.conformance.construct.case import Case
from tosa_jit.conformance.construct.directed.aims import AimedSketch, aim
from tosa_jit.conformance.construct.directed.edges import BYTE, WORD, around, edges, few_edges, least_and_greatest
from tosa_jit.datagen import Constant, Fixed, Lazy
from tosa_jit.dtypes import DType, Shape


def _edge_data(s: AimedSketch, shape: Shape) -> Lazy:
    return s.choice(shape, few_edges(s.dtype))


@aim("CONCAT")
def ragged_parts(s: AimedSketch) -> Case:
    """More parts than an instruction has operands. Most of them end within a vector."""
    widths = s.choices.shuffled((1, 2, 3, 5, 7, 15, 16, 17, 31, 32, 33))
    return s.case(_edge_data(s, (7, s.past(0))), *(s.varied((7, width)) for width in widths), axis=1)


@aim("CONCAT")
def long_parts(s: AimedSketch) -> Case:
    return s.case(s.varied((2, s.past(WORD))), s.varied((2, s.past(0))), axis=1)


@aim("PAD", variants={"least": 0, "greatest": 1, "every_bit": 2})
def padded_with(s: AimedSketch, index: int) -> Case:
    third = 1 / 3 if s.dtype.is_float else s.dtype.limits[1] // 3
    value = (*least_and_greatest(s.dtype), third)[index]
    return s.case(_edge_data(s, (2, 5, s.past(0))), (1, 0, 0, 2, 3, 1), Constant((1,), s.dtype, value))


@aim("PAD")
def long_padding(s: AimedSketch) -> Case:
    return s.case(s.varied((2, s.past(BYTE))), (0, 0, s.past(WORD), 1), Constant((1,), s.dtype, 1))


@aim("RESHAPE")
def channels_merged(s: AimedSketch) -> Case:
    return s.case(_edge_data(s, (2, 5, 7, 9)), (3, 14, 15))


@aim("RESHAPE CONST_SHAPE")
def long_axis(s: AimedSketch) -> Case:
    """For CONST_SHAPE too, since a graph's outputs are tensors."""
    height, width = s.past(BYTE), s.past(BYTE)
    return s.finish([s.builder.reshape(s.add(s.varied((height, width)), s.dtype, constant=False), (height * width,))])


@aim("REVERSE")
def middle_axis(s: AimedSketch) -> Case:
    return s.case(_edge_data(s, (2, s.past(0), 7)), axis=1)


@aim("REVERSE")
def long_reversal(s: AimedSketch) -> Case:
    return s.case(s.varied((2, s.past(WORD))), axis=1)


@aim("SLICE")
def unaligned(s: AimedSketch) -> Case:
    width = s.past(0)
    return s.case(_edge_data(s, (4, 7, width + 5)), (1, 2, 3), (3, 4, width))


@aim("SLICE")
def far_start(s: AimedSketch) -> Case:
    start, size = s.past(WORD), s.past(WORD)
    return s.case(s.varied((start + size,)), (start,), (size,))


@aim("TILE")
def every_axis(s: AimedSketch) -> Case:
    return s.case(_edge_data(s, (2, 5, s.past(0))), (3, 2, 2))


@aim("TILE")
def many_copies(s: AimedSketch) -> Case:
    return s.case(s.varied((s.past(BYTE),)), (s.past(BYTE),))


@aim("TRANSPOSE")
def same_shape(s: AimedSketch) -> Case:
    """The output has the input's shape, so only the data tells a wrong permutation."""
    return s.case(_edge_data(s, (9, 9, 9)), perms=s.choices.pick(((1, 2, 0), (2, 0, 1))))


@aim("TRANSPOSE")
def ragged_tiles(s: AimedSketch) -> Case:
    return s.case(s.varied((s.past(BYTE), s.past(BYTE))), perms=(1, 0))


@aim("TRANSPOSE")
def long_rows(s: AimedSketch) -> Case:
    return s.case(s.varied((2, s.past(WORD))), perms=(1, 0))


@aim("TRANSPOSE")
def six_axes(s: AimedSketch) -> Case:
    """No two axes stay neighbours, so none can be merged."""
    return s.case(s.varied(tuple(s.choices.shuffled((2, 2, 3, 3, 4, 5)))), perms=(3, 0, 5, 2, 4, 1))


def _indexed(s: AimedSketch, values: Lazy, indices: Lazy, updates: Lazy | None = None) -> Case:
    match s.op:
        case "SCATTER":
            return s.case(values, indices, updates)
        case "ROW_GATHER":
            return s.case(values, indices, [1])
    return s.case(values, indices)


@aim("GATHER ROW_GATHER SCATTER")
def edge_rows(s: AimedSketch) -> Case:
    """Long rows, in another order for each batch."""
    rows, shape = 5, (2, 5, s.past(BYTE))
    order = [*s.choices.shuffled(range(rows)), *range(rows)[::-1]]
    indices = Fixed((2, rows), s.row.types["index_t"], order)
    return _indexed(s, _edge_data(s, shape), indices, _edge_data(s, shape))


@aim("GATHER ROW_GATHER SCATTER")
def far_rows(s: AimedSketch) -> Case:
    """The first and last rows and those about each power of two. A gather takes them many times."""
    rows, index_type = s.past(WORD), s.row.types["index_t"]
    places = [x for x in (*edges(DType.INT32), *around([rows - 2], DType.INT32)) if 0 <= x < rows]
    if s.op != "SCATTER":
        return _indexed(s, s.varied((1, rows, 1)), s.choice((1, s.past(WORD)), places, index_type))
    indices = Fixed((1, len(places)), index_type, s.choices.shuffled(places))
    return _indexed(s, s.varied((1, rows, 1)), indices, s.varied((1, len(places), 1)))
