"""CAST and RESCALE."""

import numpy as np

from tosa_jit.dtypes import DType
from tosa_jit.errors import UnpredictableError
from tosa_jit.spec.common import zero_point
from tosa_jit.spec.declare import Attribute, Operand, Operator, Rule
from tosa_jit.spec.features import V1_1
from tosa_jit.spec.type_rows import rows
from tosa_jit.spec.view import View, grown, holding, reshaped, retyped, scalar

_INTS = "i8 i16 i32"
_NARROW = (DType.INT8, DType.INT16)


def _pairs(sources: str, targets: str) -> str:
    return ",".join(f"{source} {target}" for source in sources.split() for target in targets.split())


def _both_ways(left: str, right: str) -> str:
    return f"{_pairs(left, right)},{_pairs(right, left)}"


CAST = Operator(
    "CAST",
    "unary",
    [Operand("input", "in_t")],
    [Operand("output", "out_t")],
    rows(
        "in_t out_t",
        {
            "INT": ",".join([_both_ways("bool", _INTS), _both_ways("i8", "i16 i32"), _both_ways("i16", "i32")]),
            "FP": ",".join([_both_ways(_INTS, "fp16 fp32"), _both_ways("fp16", "fp32")]),
            "BF16": _both_ways("bf16", f"{_INTS} fp32"),
            "FP8E4M3": _both_ways("fp8e4m3", "fp16 fp32"),
            "FP8E5M2": _both_ways("fp8e5m2", "fp16 fp32"),
            "BF16&FP8E4M3": _both_ways("bf16", "fp8e4m3"),
            "BF16&FP8E5M2": _both_ways("bf16", "fp8e5m2"),
        },
    ),
    [Attribute("input_unsigned", bool, False, since=V1_1)],
    shape=lambda n: n.input.shape,
    error_if=[
        Rule(
            "unsigned_not_integer",
            "only an integer can be read as unsigned",
            when=lambda n: vars(n).get("input_unsigned") and not n.input.dtype.is_int,
            found="input_unsigned is set and input is {n.input.type}",
            provoke=lambda n: [{"input_unsigned": True}],
            since=V1_1,
        )
    ],
)


def _zero_point_rule(side: str) -> Rule:
    name, flag = f"{side}_zp", f"{side}_unsigned"

    def broken(n: View) -> bool:
        point = getattr(n, name)
        if point.dtype is DType.INT8 or scalar(point) == 0:
            return False
        return not (point.dtype is DType.INT16 and getattr(n, flag) and scalar(point) == -32768)  # the bits of 32768

    return Rule(
        f"{side}_zero_point",
        "a zero point must be 0, save for 8-bit types and for 32768 with unsigned int16",
        when=broken,
        found=lambda n: (
            f"{name} is {scalar(getattr(n, name))} of type {getattr(n, name).dtype} and {flag} is {getattr(n, flag)}"
        ),
        provoke=lambda n: [{name: holding(getattr(n, name), [value])} for value in (1, -32768)],
        blocks=False,
    )


def _unsigned_rule(flag: str) -> Rule:
    return Rule(
        f"{flag}_too_wide",
        f"{flag} needs 8- or 16-bit types on both sides",
        when=lambda n: getattr(n, flag) and not (n.input.dtype in _NARROW and n.output.dtype in _NARROW),
        found=f"{flag} is set from {{n.input.dtype}} to {{n.output.dtype}}",
        provoke=lambda n: [{flag: True}],
        blocks=False,
    )


def _channels(n: View) -> int:
    return n.input.shape[-1] if n.per_channel else 1


def _range_rule(rule: str, name: str, low: int, high: int, demand: str) -> Rule:
    return Rule(
        rule,
        demand,
        when=lambda n: (data := getattr(n, name).data) is not None and (np.min(data) < low or np.max(data) > high),
        found=lambda n: f"{name} ranges from {np.min(getattr(n, name).data)} to {np.max(getattr(n, name).data)}",
        provoke=lambda n: [{name: holding(getattr(n, name), [low - 1] * n.NC)}],
        blocks=False,
        error=UnpredictableError,
    )


_ROUNDING = {"SINGLE_ROUND": None, "INEXACT_ROUND": "EXT-INEXACTROUND", "DOUBLE_ROUND": "EXT-DOUBLEROUND"}
RESCALE = Operator(
    "RESCALE",
    "rescale",
    [
        Operand("input", "in_t"),
        Operand("multiplier", (DType.INT32, DType.INT16), "NC", constant=True),
        Operand("shift", DType.INT8, "NC", constant=True),
        zero_point("input_zp", "in_t"),
        zero_point("output_zp", "out_t"),
    ],
    [Operand("output", "out_t")],
    rows("in_t out_t", {"INT": _pairs(_INTS, _INTS), "INT16": _pairs("i48", _INTS)}),
    [
        Attribute("scale32", bool, True),
        Attribute("rounding_mode", str, "SINGLE_ROUND", choices=_ROUNDING),
        Attribute("per_channel", bool, False),
        Attribute("input_unsigned", bool, False),
        Attribute("output_unsigned", bool, False),
    ],
    shape=lambda n: n.input.shape,
    error_if=[
        _zero_point_rule("input"),
        _zero_point_rule("output"),
        Rule(
            "scale32_with_int48",
            "int48 takes a 16-bit multiplier",
            when=lambda n: n.scale32 and n.input.dtype is DType.INT48,
            found="scale32 is set and input is {n.input.type}",
            provoke=lambda n: [{"scale32": True, "multiplier": retyped(n.multiplier, DType.INT32)}],
            blocks=False,
        ),
        Rule(
            "multiplier_type_mismatch",
            "multiplier must be int32 with scale32 and int16 without",
            when=lambda n: n.multiplier.dtype is not (DType.INT32 if n.scale32 else DType.INT16),
            found="multiplier is {n.multiplier.type} and scale32 is {n.scale32}",
            provoke=lambda n: [{"multiplier": retyped(n.multiplier, DType.INT16 if n.scale32 else DType.INT32)}],
            blocks=False,
        ),
        Rule(
            "double_round_without_scale32",
            "DOUBLE_ROUND needs scale32",
            when=lambda n: not n.scale32 and n.rounding_mode == "DOUBLE_ROUND",
            found="rounding_mode is {n.rounding_mode} and scale32 is {n.scale32}",
            provoke=lambda n: [{"rounding_mode": "DOUBLE_ROUND"}],
            blocks=False,
        ),
        Rule(
            "both_unsigned",
            "at most one side may be unsigned",
            when=lambda n: n.input_unsigned and n.output_unsigned,
            found="input_unsigned and output_unsigned are both set",
            provoke=lambda n: [{"input_unsigned": True, "output_unsigned": True}],
            blocks=False,
        ),
        _unsigned_rule("input_unsigned"),
        _unsigned_rule("output_unsigned"),
        Rule(
            "per_channel_of_scalar",
            "per_channel needs a rank of at least 1",
            when=lambda n: n.per_channel and n.input.rank < 1,
            found="input is {n.input.type}",
            provoke=lambda n: [{"per_channel": True, "input": reshaped(n.input, ()), "output": reshaped(n.output, ())}],
        ),
        Rule(
            "channel_count_mismatch",
            "multiplier and shift must have one element for each channel with per_channel, and one without",
            when=lambda n: _channels(n) != n.NC,
            found="multiplier has {n.NC} elements, input is {n.input.type} and per_channel is {n.per_channel}",
            provoke=lambda n: [{"multiplier": grown(n.multiplier, 0), "shift": grown(n.shift, 0)}],
            blocks=False,
        ),
    ],
    require=[
        _range_rule("multiplier_negative", "multiplier", 0, 2**31 - 1, "no multiplier may be negative"),
        _range_rule("shift_out_of_range", "shift", 2, 62, "every shift must be 2 to 62"),
    ],
)

OPERATORS = [CAST, RESCALE]
