"""Apply one operator to a value, with all its other arguments chosen."""

from collections.abc import Callable, Collection, Iterable
from functools import cache
from typing import Any

import numpy as np

from tosa_jit.blocks import scale_shape
from tosa_jit.conformance.construct import arithmetic, layout, windows
from tosa_jit.conformance.construct.data import Domain, whole
from tosa_jit.conformance.construct.draft import Draft
from tosa_jit.conformance.target import operator_named
from tosa_jit.dtypes import DType
from tosa_jit.ir import Value
from tosa_jit.spec import OPERATORS, Operand, Operator, Row
from tosa_jit.spec.dot_products import DOT_PRODUCTS

# What each family needs beyond flags, enumerations, zero points and the accumulator, which follow from declarations.
FAMILIES: dict[str, Callable[[Draft, Operator, Row, Value], windows.Arguments]] = {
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


def apply(d: Draft, operator: Operator, row: Row, x: Value) -> list[Value]:
    """Add `operator` with `x` as its leading operand, and return its outputs."""
    arguments: dict[str, Any] = {leading(operator).name: x} | FAMILIES[operator.family](d, operator, row, x)
    given, arguments = arguments, {}
    for name, argument in given.items():
        name = f"{name}_data" if f"{name}_data" in operator.operand_names else name
        if not name.endswith("_zp") or name in operator.operand_names:
            arguments[name] = argument
    for operand in operator.inputs:
        if operand.type is DType.SHAPE and isinstance(arguments[operand.name], tuple):
            arguments[operand.name] = d.parameter(DType.SHAPE, arguments[operand.name])
        elif operand.scales and operand.dtypes(row):
            # The pseudocode's product of two extreme scales overflows, where its accuracy rule wants a number.
            is_free = operator.name not in DOT_PRODUCTS or d.style.undefined
            domain = whole(DType.FP8UE8M0) if is_free and d.c.chance(33) else Domain(2**-6, 4)
            arguments[operand.name] = d.tensor(DType.FP8UE8M0, scale_shape(arguments[operand.scales].shape), domain)
        elif operand.name.endswith("_zp"):
            (dtype,) = operand.dtypes(row)
            point = arguments[operand.name] if operand.name in arguments else arithmetic.zero_point(d, dtype)
            if d.reckless and d.c.chance(d.style.dynamic):  # at run time it may be what the type forbids
                arguments[operand.name] = d.add(np.ones(1, dtype.numpy), dtype, constant=False)
            else:
                arguments[operand.name] = d.parameter(dtype, [point])
    for attr in operator.attrs:
        if attr.type is DType:
            arguments[attr.name] = row.types["acc_t"]
        elif attr.name not in arguments and attr.name != "block_size":
            arguments[attr.name] = d.given(attr.name, d.c.pick(list(attr.choices) or [False, True]))
    outputs = d.emit(operator.name, dtype=operator.outputs[0].dtypes(row)[0], **arguments)
    return outputs if isinstance(outputs, list) else [outputs]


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
