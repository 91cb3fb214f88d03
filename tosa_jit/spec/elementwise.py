"""Activations, unary and binary arithmetic, comparisons, SELECT and TABLE."""

import math
from collections.abc import Sequence
from functools import reduce
from typing import Any

from tosa_jit.dtypes import DType, Shape
from tosa_jit.errors import UnpredictableError
from tosa_jit.spec.common import BOOLS, FLOATS, INTS, NAN_MODE, OUTPUT_ZERO_POINT, T, only_int8_has, zero_point
from tosa_jit.spec.declare import Attribute, Operand, Operator, Rule
from tosa_jit.spec.type_rows import Row, rows
from tosa_jit.spec.view import UNKNOWN, View, broadcast, changed, clash, grown, holding, reshaped, scalar

TABLE_SIZES = {DType.INT8: 256, DType.INT16: 513}
_FLOATS = rows(T, FLOATS)
_INTS = rows(T, INTS)
_BOOLS = rows(T, BOOLS)
_SIGNED = rows(T, {"INT": "i32"} | FLOATS)
_SUMS = rows(T, {"INT|FP": "i32"} | FLOATS)
_SHIFTS = rows(T, {"INT|FP": "i8, i16, i32"})
_COMPARISONS = rows("in_t out_t", {"INT": "i32 bool", "FP": "fp16 bool, fp32 bool", "BF16": "bf16 bool"})


def _unary(name: str, types: Sequence[Row], operand: str = "input1", **rest: Any) -> Operator:
    inputs = [Operand(operand, T), *rest.pop("parameters", ())]
    return Operator(
        name, "unary", inputs, [Operand("output", T)], types, shape=lambda n: getattr(n, operand).shape, **rest
    )


def _broadcasting(name: str, inputs: list[Operand], result: str, types: Sequence[Row], **rest: Any) -> Operator:
    names = [operand.name for operand in inputs if not operand.constant]

    def shapes(n: View) -> list[Shape]:
        return [getattr(n, operand).shape for operand in names]

    def found(n: View) -> str:
        return "the inputs are " + " and ".join(getattr(n, operand).type for operand in names)

    rules = [
        Rule(
            "rank_mismatch",
            "they must have the same rank",
            when=lambda n: len(set(map(len, shapes(n)))) > 1,
            found=found,
            provoke=lambda n: [{"input2": reshaped(n.input2, (1, *n.input2.shape))}],
        ),
        Rule(
            "broadcast_mismatch",
            "sizes on the same axis must be equal or 1",
            when=lambda n: clash(*shapes(n)),
            found=found,
            provoke=lambda n: [
                {"input2": reshaped(n.input2, changed(n.input2.shape, axis, size + 1))}
                for axis, size in enumerate(n.input1.shape)
            ],
        ),
    ]
    outputs = [Operand("output", result)]
    return Operator(
        name, "broadcast", inputs, outputs, types, shape=lambda n: reduce(broadcast, shapes(n)), error_if=rules, **rest
    )


def _binary(name: str, types: Sequence[Row], *attrs: Attribute) -> Operator:
    operand, result = (T, T) if T in types[0].types else ("in_t", "out_t")
    return _broadcasting(name, [Operand("input1", operand), Operand("input2", operand)], result, types, attrs=attrs)


def _fits(bound: float, dtype: DType) -> bool:
    low, high = dtype.limits
    return dtype.is_float or (type(bound) is int and low <= bound <= high)


_BOUNDS = "min_val is {n.min_val} and max_val is {n.max_val}"
CLAMP = _unary(
    "CLAMP",
    rows(T, {"INT": "i8", "INT16": "i16"} | FLOATS),
    "input",
    attrs=[Attribute("min_val", float), Attribute("max_val", float), NAN_MODE],
    error_if=[
        Rule(
            "bound_outside_type",
            "both must be values of the input's type",
            when=lambda n: not (_fits(n.min_val, n.input.dtype) and _fits(n.max_val, n.input.dtype)),
            found=_BOUNDS + " for {n.input.dtype}",
            provoke=lambda n: [{"max_val": 1 << 20}],
        ),
        Rule(
            "bound_is_nan",
            "neither may be NaN",
            when=lambda n: math.isnan(n.min_val) or math.isnan(n.max_val),
            found=_BOUNDS,
            provoke=lambda n: [{"min_val": math.nan}, {"max_val": math.nan}],
        ),
        Rule(
            "max_below_min",
            "max_val must be at least min_val",
            when=lambda n: n.max_val < n.min_val,
            found=_BOUNDS,
            provoke=lambda n: [{"min_val": n.max_val, "max_val": n.min_val}],
        ),
    ],
)

MUL = _broadcasting(
    "MUL",
    [Operand("input1", "in_t"), Operand("input2", "in_t"), Operand("shift", DType.INT8, "1", constant=True, default=0)],
    "out_t",
    rows(
        "in_t out_t", {"INT": "i8 i32, i16 i32", "INT|FP": "i32 i32", "FP": "fp16 fp16, fp32 fp32", "BF16": "bf16 bf16"}
    ),
    require=[
        Rule(
            "shift_out_of_range",
            "shift must be 0 to 63 for int32, and 0 for other types",
            when=lambda n: scalar(n.shift) < 0 or scalar(n.shift) > 63 * (n.input1.dtype is DType.INT32),
            found=lambda n: f"shift is {scalar(n.shift)} for {n.input1.dtype}",
            provoke=lambda n: [{"shift": holding(n.shift, [shift])} for shift in (-1, 64)],
            error=UnpredictableError,
        )
    ],
)

TABLE = Operator(
    "TABLE",
    "unary",
    [Operand("input1", "in_t"), Operand("table", "table_t", "TABLE_SIZE", constant=True)],
    [Operand("output", "out_t")],
    rows("in_t table_t out_t", {"INT": "i8 i8 i8", "INT16": "i16 i16 i32"}),
    shape=lambda n: n.input1.shape,
    error_if=[
        Rule(
            "table_size",
            "a table must have 256 entries for int8 and 513 for int16",
            when=lambda n: TABLE_SIZES.get(n.input1.dtype, UNKNOWN) != n.TABLE_SIZE,
            found="table is {n.table.type}",
            provoke=lambda n: [{"table": grown(n.table, 0, -1)}],
            error=UnpredictableError,
        )
    ],
)

NEGATE = _unary(
    "NEGATE",
    rows("in_out_t acc_t", {"INT": "i8 i32, i16 i32, i32 i32", "FP": "fp16 fp16, fp32 fp32", "BF16": "bf16 bf16"}),
    parameters=[zero_point("input1_zp", T), zero_point("output_zp", T)],
    error_if=[only_int8_has("input_zero_point", "input1_zp"), OUTPUT_ZERO_POINT],
)

SELECT = _broadcasting(
    "SELECT",
    [Operand("input1", DType.BOOL), Operand("input2", T), Operand("input3", T)],
    T,
    rows(T, BOOLS | INTS | FLOATS),
)

OPERATORS = [
    CLAMP,
    *(_unary(name, _FLOATS, "input") for name in ("ERF", "SIGMOID", "TANH")),
    *(_unary(name, _FLOATS) for name in ("CEIL", "COS", "EXP", "FLOOR", "LOG", "RECIPROCAL", "RSQRT", "SIN")),
    _unary("ABS", _SIGNED),
    _unary("BITWISE_NOT", _INTS),
    _unary("CLZ", rows(T, {"INT": "i32"})),
    _unary("LOGICAL_NOT", _BOOLS),
    NEGATE,
    TABLE,
    *(_binary(name, _SUMS) for name in ("ADD", "SUB")),
    MUL,
    _binary("INTDIV", rows(T, {"INT|FP": "i32"})),
    _binary("POW", _FLOATS),
    *(_binary(name, _SIGNED, NAN_MODE) for name in ("MAXIMUM", "MINIMUM")),
    _binary("ARITHMETIC_RIGHT_SHIFT", _INTS, Attribute("round", bool, False)),
    *(_binary(name, _SHIFTS) for name in ("LOGICAL_LEFT_SHIFT", "LOGICAL_RIGHT_SHIFT")),
    *(_binary(name, _INTS) for name in ("BITWISE_AND", "BITWISE_OR", "BITWISE_XOR")),
    *(_binary(name, _BOOLS) for name in ("LOGICAL_AND", "LOGICAL_OR", "LOGICAL_XOR")),
    *(_binary(name, _COMPARISONS) for name in ("EQUAL", "GREATER", "GREATER_EQUAL")),
    SELECT,
]
