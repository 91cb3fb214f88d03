"""Operands, attributes, type rows and rules that operators of several groups share."""

from tosa_jit.dtypes import DType
from tosa_jit.spec.declare import Attribute, Operand, Rule
from tosa_jit.spec.type_rows import rows
from tosa_jit.spec.view import holding, scalar

_INT8 = DType.INT8
T = "in_out_t"
FLOATS = {"FP": "fp16, fp32", "BF16": "bf16"}
FP8S = {"FP8E4M3": "fp8e4m3", "FP8E5M2": "fp8e5m2"}
BOOLS = {"INT|FP": "bool"}
INTS = {"INT": "i8, i16, i32"}
MOVABLE = rows(T, BOOLS | INTS | FLOATS | FP8S)

AXIS = Attribute("axis", int)
NAN_MODE = Attribute("nan_mode", str, "PROPAGATE", choices={"PROPAGATE": None, "IGNORE": None})


def zero_point(name: str, type: str) -> Operand:
    return Operand(name, type, "1", constant=True, default=0)


def shape_operand(name: str, length: str) -> Operand:
    return Operand(name, DType.SHAPE, length, constant=True)


def only_int8_has(rule: str, name: str) -> Rule:
    """The rule that the zero point `name` is 0 unless its type is int8."""
    return Rule(
        rule,
        "only int8 may have a zero point other than 0",
        when=lambda n: (point := getattr(n, name)).dtype is not _INT8 and scalar(point) != 0,
        found=lambda n: f"{name} is {scalar(getattr(n, name))} of type {getattr(n, name).dtype}",
        provoke=lambda n: [{name: holding(getattr(n, name), [value])} for value in (1, -3)],
        blocks=False,
    )


INPUT_ZERO_POINT = only_int8_has("input_zero_point", "input_zp")
OUTPUT_ZERO_POINT = only_int8_has("output_zero_point", "output_zp")


def axis_within(name: str) -> Rule:
    return Rule(
        "axis_out_of_range",
        "axis must be at least 0 and less than the rank",
        when=lambda n: n.axis < 0 or n.axis >= getattr(n, name).rank,
        found=lambda n: f"axis is {n.axis} and {name} has rank {getattr(n, name).rank}",
        provoke=lambda n: [{"axis": -1}, {"axis": getattr(n, name).rank}],
    )
