"""Apply one operator to a value, with all its other arguments chosen."""

from collections.abc import Callable, Collection, Iterable
from functools import cache

import numpy as np

from tosa_jit.blocks import scale_shape
from tosa_jit.conformance.construct import arithmetic, layout, windows
from tosa_jit.conformance.construct.data import Domain, whole
from tosa_jit.conformance.construct.sketch import Arguments, Sketch, as_list
from tosa_jit.conformance.target import operator_named
from tosa_jit.dtypes import DType
from tosa_jit.ir import Value
from tosa_jit.spec import OPERATORS, Operand, Operator, Row
from tosa_jit.spec.dot_products import DOT_PRODUCTS

# What each family needs beyond flags, enumerations, zero points and the accumulator, which follow from declarations.
FAMILIES: dict[str, Callable[[Sketch, Operator, Row, Value], Arguments]] = {
    "broadcast": arithmetic.broadcast,
    "concat": layout.concat,
    "convolution": windows.convolution,
    "fourier": arithmetic.fourier,
    "indexed": layout.indexed,
    "matmul": windows.matmul,
    "pad": layout.pad,
    "pool": windows.pool,
    "reduction": arithmetic.reduction,
    "rescale": arithmetic.rescale,
    "reshape": layout.reshape,
    "resize": windows.resize,
    "slice": layout.slice_,
    "tile": layout.tile,
    "transpose": layout.transpose,
    "transpose_convolution": windows.transpose_convolution,
    "unary": arithmetic.unary,
}


@cache
def leading(operator: Operator) -> Operand:
    """The operand that the others are chosen to suit: the first whose type the rows decide."""
    return next(operand for operand in operator.operands if isinstance(operand.type, str))


def apply(s: Sketch, operator: Operator, row: Row, x: Value) -> list[Value]:
    """Add `operator` with `x` as its leading operand, and return its outputs."""
    chosen = {leading(operator).name: x} | FAMILIES[operator.family](s, operator, row, x)
    arguments = _as_declared(operator, chosen)
    for operand in operator.inputs:
        if operand.type is DType.SHAPE and isinstance(arguments[operand.name], tuple):
            arguments[operand.name] = s.parameter(DType.SHAPE, arguments[operand.name])
        elif operand.scales and operand.dtypes(row):
            arguments[operand.name] = _scales(s, operator, arguments[operand.scales])
        elif operand.name.endswith("_zp"):
            arguments[operand.name] = _zero_point(s, operand.dtypes(row)[0], arguments.get(operand.name))
    for attr in operator.attrs:
        if attr.type is DType:
            arguments[attr.name] = row.types["acc_t"]
        elif attr.name not in arguments and attr.name != "block_size":
            arguments[attr.name] = s.given(attr.name, s.choices.pick(list(attr.choices) or [False, True]))
    return as_list(s.emit(operator.name, dtype=operator.outputs[0].dtypes(row)[0], **arguments))


def _as_declared(operator: Operator, arguments: Arguments) -> Arguments:
    """A family's arguments for one of its block-scaled members, which has `X_data` for `X` and no zero points."""
    declared = operator.operand_names
    return {
        f"{name}_data" if f"{name}_data" in declared else name: argument
        for name, argument in arguments.items()
        if name in declared or not name.endswith("_zp")
    }


def _scales(s: Sketch, operator: Operator, data: Value) -> Value:
    # The pseudocode's product of two extreme scales overflows, where its accuracy rule wants a number.
    is_free = operator.name not in DOT_PRODUCTS or s.style.undefined
    domain = whole(DType.FP8UE8M0) if is_free and s.choices.chance(33) else Domain(2**-6, 4)
    return s.tensor(DType.FP8UE8M0, scale_shape(data.shape), domain)


def _zero_point(s: Sketch, dtype: DType, given: int | None) -> Value:
    point = arithmetic.zero_point(s, dtype) if given is None else given
    if s.reckless and s.choices.chance(s.style.dynamic):  # at run time it may be what the type forbids
        return s.add(np.ones(1, dtype.numpy), dtype, constant=False)
    return s.parameter(dtype, [point])


def find_operators(names: str | Iterable[str] | None) -> list[Operator]:
    """The operators of these names, which may stand in one string with commas. None stands for all."""
    if names is None:
        return list(OPERATORS.values())
    listed = names.split(",") if isinstance(names, str) else names
    return list(dict.fromkeys(OPERATORS[operator_named(str(name).strip())] for name in listed))


def rows_taking(operator: Operator, dtypes: Collection[DType] | None, draft: bool = False) -> list[Row]:
    """The rows whose leading operand has one of `dtypes`. An operator without types has one row, which takes any."""
    rows = operator.rows if draft else operator.stable
    if dtypes is None or not rows or not rows[0].types:
        return list(rows)
    column = str(leading(operator).type) if operator.operands else "var_t"
    return [row for row in rows if row.types[column] in dtypes]
