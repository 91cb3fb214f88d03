"""Operators that move elements and compute nothing."""

import math
from collections.abc import Callable
from dataclasses import replace

from tosa_jit.dtypes import BLOCK, DType, Shape
from tosa_jit.spec.common import AXIS, BOOLS, FLOATS, FP8S, INTS, MOVABLE, T, axis_within, shape_operand
from tosa_jit.spec.declare import SUITE_RANK, Attribute, Edit, Limit, Operand, Operator, Rule
from tosa_jit.spec.features import V1_1
from tosa_jit.spec.type_rows import rows
from tosa_jit.spec.view import UNKNOWN, View, changed, elements, grown, holding, reshaped, scalar

_INPUT = Operand("input1", T, min_rank=1, max_rank=SUITE_RANK)
_OUTPUT = [Operand("output", T, min_rank=1)]
_INDEXED = rows(
    f"{T} index_t", {needs: f"{types.replace(',', ' i32,')} i32" for needs, types in (INTS | FLOATS | FP8S).items()}
)
_INDICES = Operand("indices", "index_t", "N,W")


def set_each(n: View, name: str, value: Callable[[int], int]) -> list[Edit]:
    """Edits that each set one element of the shape operand `name` to `value(index)`."""
    operand = getattr(n, name)
    items = elements(operand)
    return [{name: holding(operand, changed(items, index, value(index)))} for index in range(len(items))]


def _at_least(rule: str, name: str, least: int) -> Rule:
    return Rule(
        rule,
        f"every element of {name} must be at least {least}",
        when=lambda n: any(item < least for item in elements(getattr(n, name))),
        found=lambda n: f"{name} is {elements(getattr(n, name))}",
        provoke=lambda n: set_each(n, name, lambda index: least - 1),
    )


def _one_per_axis(name: str, count: int = 1) -> Rule:
    return Rule(
        f"{name}_length_mismatch",
        f"{name} must have {'one element' if count == 1 else 'two elements'} for each axis",
        when=lambda n: getattr(n, name).shape[0] != count * n.input1.rank,
        found=f"{name} has {{n.{name}.shape[0]}} elements and input1 has rank {{n.input1.rank}}",
        provoke=lambda n: [{name: grown(getattr(n, name), 0, count)}],
    )


def _list_types(n: View) -> str:
    return f"axis is {n.axis} and the inputs are {', '.join(value.type for value in n.input1)}"


def _sizes_by_axis(n: View) -> list[Shape]:
    return list(zip(*(value.shape for value in n.input1), strict=True))


def _concatenated(n: View) -> Shape:
    return tuple(
        sum(sizes) if axis == n.axis else next((size for size in sizes if size is not UNKNOWN), UNKNOWN)
        for axis, sizes in enumerate(_sizes_by_axis(n))
    )


CONCAT = Operator(
    "CONCAT",
    "concat",
    [Operand("input1", T, min_rank=1, variadic=True)],
    _OUTPUT,
    rows(T, BOOLS | {"INT": "i8, i32", "INT16": "i16"} | FLOATS | FP8S),
    [AXIS],
    shape=_concatenated,
    error_if=[
        Rule(
            "input_list_empty",
            "there must be at least one",
            when=lambda n: not n.input1,
            found="there are no inputs",
            provoke=lambda n: [{"input1": []}],
        ),
        Rule(
            "axis_out_of_range",
            "axis must be at least 0 and less than the rank",
            when=lambda n: n.axis < 0 or n.axis >= n.input1[0].rank,
            found=_list_types,
            provoke=lambda n: [{"axis": -1}, {"axis": n.output.rank}],
        ),
        Rule(
            "rank_mismatch",
            "they must have the same rank",
            when=lambda n: len({len(value.shape) for value in n.input1}) > 1,
            found=_list_types,
            provoke=lambda n: [{"input1": [*n.input1[:-1], reshaped(n.input1[-1], (*n.input1[-1].shape, 1))]}],
        ),
        Rule(
            "concat_size_mismatch",
            "they must agree on every other axis",
            when=lambda n: any(
                axis != n.axis and len({size for size in sizes if size > 0}) > 1
                for axis, sizes in enumerate(_sizes_by_axis(n))
            ),
            found=_list_types,
            provoke=lambda n: [
                {"input1": [*n.input1[:-1], grown(n.input1[-1], axis)]} for axis in range(n.output.rank)
            ],
        ),
    ],
    limits=[Limit("input1", "MAX_TENSOR_LIST_SIZE", lambda n: [len(n.input1)])],
)


def _padded(n: View) -> Shape:
    padding = elements(n.padding)
    return tuple([padding[2 * axis] + size + padding[2 * axis + 1] for axis, size in enumerate(n.input1.shape)])


PAD = Operator(
    "PAD",
    "pad",
    [_INPUT, shape_operand("padding", "2*rank"), Operand("pad_const", T, "1", constant=True, default=0)],
    _OUTPUT,
    MOVABLE,
    shape=_padded,
    error_if=[_one_per_axis("padding", 2), _at_least("pad_negative", "padding", 0)],
)


def new_shape(n: View) -> Shape:
    """The new shape. MLIR writes -1 for the one size that follows from the others."""
    sizes = elements(n.shape)
    free = [axis for axis, size in enumerate(sizes) if size < 0]
    return changed(sizes, free[0], n.input1.size // -math.prod(sizes)) if free else tuple(sizes)


RESHAPE = Operator(
    "RESHAPE",
    "reshape",
    [Operand("input1", T), shape_operand("shape", "rank")],
    [Operand("output", T)],
    MOVABLE,
    shape=new_shape,
    error_if=[
        Rule(
            "size_below_one",
            "every size must be at least 1, save for one -1 that stands for the rest",
            when=lambda n: [size for size in elements(n.shape) if size < 1] not in ([], [-1]),
            found=lambda n: f"shape is {elements(n.shape)}",
            provoke=lambda n: set_each(n, "shape", lambda index: 0),
        ),
        Rule(
            "element_count_mismatch",
            "RESHAPE must keep the number of elements",
            when=lambda n: n.input1.size != math.prod(new_shape(n)),
            found=lambda n: f"input1 is {n.input1.type} and shape is {elements(n.shape)}",
            provoke=lambda n: [{"input1": grown(n.input1, axis)} for axis in range(n.input1.rank)],
        ),
    ],
)


def _sliced(n: View) -> Shape:
    """The sizes. MLIR writes -1 for the rest of a dynamic axis, which `specialise` fills in."""
    sizes = elements(n.size)
    if min(sizes, default=0) < 0:
        pairs = zip(sizes, n.input1.shape, strict=True)
        return tuple(whole if whole is UNKNOWN and size == -1 else size for size, whole in pairs)
    return tuple(sizes)


SLICE = Operator(
    "SLICE",
    "slice",
    [_INPUT, shape_operand("start", "starts"), shape_operand("size", "sizes")],
    _OUTPUT,
    MOVABLE,
    shape=_sliced,
    error_if=[
        _one_per_axis("start"),
        _one_per_axis("size"),
        _at_least("start_negative", "start", 0),
        replace(_at_least("size_below_one", "size", 1), when=lambda n: any(size < 1 for size in _sliced(n))),
        Rule(
            "slice_out_of_bounds",
            "start + size must not exceed the input",
            when=lambda n: any(
                start + size > whole
                for start, size, whole in zip(elements(n.start), elements(n.size), n.input1.shape, strict=True)
            ),
            found=lambda n: f"start is {elements(n.start)}, size is {elements(n.size)} and input1 is {n.input1.type}",
            provoke=lambda n: set_each(n, "start", lambda axis: n.input1.shape[axis] - n.output.shape[axis] + 1),
        ),
        Rule(
            "start_inside_block",
            f"a slice of block-scaled data must start at a multiple of {BLOCK} on the last axis",
            when=lambda n: n.input1.dtype.is_block_scaled and elements(n.start)[-1] % BLOCK,
            found=lambda n: f"start is {elements(n.start)} and input1 is {n.input1.type}",
            provoke=lambda n: set_each(n, "start", lambda axis: 1),
            since=V1_1,
        ),
    ],
)

TILE = Operator(
    "TILE",
    "tile",
    [_INPUT, shape_operand("multiples", "rank")],
    _OUTPUT,
    MOVABLE,
    shape=lambda n: tuple(size * times for size, times in zip(n.input1.shape, elements(n.multiples), strict=True)),
    error_if=[_one_per_axis("multiples"), _at_least("multiple_below_one", "multiples", 1)],
)

_PERMS = "perms is {n.perms} and input1 is {n.input1.type}"
TRANSPOSE = Operator(
    "TRANSPOSE",
    "transpose",
    [_INPUT],
    _OUTPUT,
    MOVABLE,
    [Attribute("perms", tuple)],
    shape=lambda n: tuple([n.input1.shape[axis] for axis in n.perms]),
    error_if=[
        Rule(
            "perms_length_mismatch",
            "perms must have one element for each axis",
            when=lambda n: len(n.perms) != n.input1.rank,
            found=_PERMS,
            provoke=lambda n: [{"perms": (*n.perms, len(n.perms))}],
        ),
        Rule(
            "axis_out_of_range",
            "every element of perms must be at least 0 and less than the rank",
            when=lambda n: any(not 0 <= axis < len(n.perms) for axis in n.perms),
            found=_PERMS,
            provoke=lambda n: [{"perms": changed(n.perms, 0, axis)} for axis in (-1, len(n.perms))],
        ),
        Rule(
            "axis_repeated",
            "perms must name each axis once",
            when=lambda n: len(set(n.perms)) < len(n.perms),
            found=_PERMS,
            provoke=lambda n: [{"perms": changed(n.perms, 0, n.perms[-1])}],
        ),
        Rule(
            "block_axis_moved",
            "the last axis of block-scaled data must stay last",
            when=lambda n: n.input1.dtype.is_block_scaled and n.perms[-1] != len(n.perms) - 1,
            found=_PERMS,
            provoke=lambda n: [{"perms": n.perms[::-1]}],
            since=V1_1,
        ),
    ],
)

ROW_GATHER = Operator(
    "ROW_GATHER",
    "indexed",
    [Operand("values", T, "N,K,C"), _INDICES, Operand("row_count", DType.INT32, "1", constant=True, sizing=True)],
    [Operand("output", T, "N,W*row_count,C")],
    shape=lambda n: (n.N, n.W * scalar(n.row_count), n.C),
    error_if=[
        Rule(
            "row_count_below_one",
            "row_count must be at least 1",
            when=lambda n: scalar(n.row_count) < 1,
            found=lambda n: f"row_count is {scalar(n.row_count)}",
            provoke=lambda n: [{"row_count": holding(n.row_count, [0])}],
        )
    ],
)

OPERATORS = [
    CONCAT,
    PAD,
    RESHAPE,
    Operator(
        "REVERSE",
        "reduction",
        [Operand("input1", T, min_rank=1)],
        _OUTPUT,
        MOVABLE,
        [AXIS],
        shape=lambda n: n.input1.shape,
        error_if=[axis_within("input1")],
    ),
    SLICE,
    TILE,
    TRANSPOSE,
    ROW_GATHER,
    Operator(
        "GATHER",
        "indexed",
        [Operand("values", T, "N,K,C"), _INDICES],
        [Operand("output", T, "N,W,C")],
        _INDEXED,
        shape=lambda n: (n.N, n.W, n.C),
    ),
    Operator(
        "SCATTER",
        "indexed",
        [Operand("values_in", T, "N,K,C"), _INDICES, Operand("input", T, "N,W,C")],
        [Operand("values_out", T, "N,K,C")],
        _INDEXED,
        shape=lambda n: (n.N, n.K, n.C),
    ),
]
