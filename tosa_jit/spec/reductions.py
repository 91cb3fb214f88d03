"""Operators that combine the elements along an axis: the reductions, ARGMAX, ARGMIN and the Fourier transforms."""

from collections.abc import Sequence

from tosa_jit.spec.common import AXIS, BOOLS, FLOATS, INTS, NAN_MODE, T, axis_within
from tosa_jit.spec.declare import SUITE_RANK, Attribute, Limit, Operand, Operator, Rule
from tosa_jit.spec.type_rows import Row, rows
from tosa_jit.spec.view import changed, grown
from tosa_jit.spec.windows import LOCAL_BOUND

AXIS_OUT_OF_RANGE = axis_within("input")


def _reduction(name: str, types: Sequence[Row], *attrs: Attribute) -> Operator:
    return Operator(
        name,
        "reduction",
        [Operand("input", T, min_rank=1, max_rank=SUITE_RANK)],
        [Operand("output", T, min_rank=1)],
        types,
        [AXIS, *attrs],
        shape=lambda n: changed(n.input.shape, n.axis, 1),
        error_if=[AXIS_OUT_OF_RANGE],
    )


def _fourier(name: str, inputs: list[str], width: str, *attrs: Attribute) -> Operator:
    outputs = ["output_real", "output_imag"]
    return Operator(
        name,
        "fourier",
        [Operand(operand, T, "N,H,W") for operand in inputs],
        [Operand(operand, T, f"N,H,{width}") for operand in outputs],
        rows(T, {"FFT": "fp32"}),
        [*attrs, LOCAL_BOUND],
        shape=lambda n: (n.N, n.H, n.W if width == "W" else n.W // 2 + 1),
        error_if=[
            Rule(
                "size_not_power_of_two",
                "height and width must be powers of two",
                when=lambda n: n.H & (n.H - 1) or n.W & (n.W - 1),
                found="the input is {n.H}x{n.W}",
                provoke=lambda n: [{operand: grown(getattr(n, operand), 1) for operand in inputs + outputs}],
            )
        ],
        limits=[Limit("H", "MAX_KERNEL", lambda n: [n.H]), Limit("W", "MAX_KERNEL", lambda n: [n.W])],
    )


def _position(name: str, types: Sequence[Row] = ()) -> Operator:
    return Operator(
        name,
        "reduction",
        [Operand("input", "in_t", min_rank=1, max_rank=SUITE_RANK)],
        [Operand("output", "out_t")],
        types,
        [AXIS, NAN_MODE],
        shape=lambda n: n.input.shape[: n.axis] + n.input.shape[n.axis + 1 :],
        error_if=[AXIS_OUT_OF_RANGE],
    )


_ARGMAX_TYPES = {"INT": "i8 i32", "INT16": "i16 i32", "FP": "fp16 i32, fp32 i32", "BF16": "bf16 i32"}
_ARGMAX_TYPES |= {"FP8E4M3": "fp8e4m3 i32", "FP8E5M2": "fp8e5m2 i32"}

OPERATORS = [
    _position("ARGMAX", rows("in_t out_t", _ARGMAX_TYPES)),
    _position("ARGMIN"),
    _fourier("FFT2D", ["input_real", "input_imag"], "W", Attribute("inverse", bool, False)),
    _fourier("RFFT2D", ["input_real"], "W/2+1"),
    _reduction("REDUCE_ALL", rows(T, BOOLS)),
    _reduction("REDUCE_ANY", rows(T, BOOLS)),
    _reduction("REDUCE_MAX", rows(T, INTS | FLOATS), NAN_MODE),
    _reduction("REDUCE_MIN", rows(T, INTS | FLOATS), NAN_MODE),
    _reduction("REDUCE_PRODUCT", rows(T, FLOATS)),
    _reduction(
        "REDUCE_SUM", rows("in_out_t acc_t", {"INT": "i32 i32", "FP": "fp16 fp16, fp32 fp32", "BF16": "bf16 fp32"})
    ),
]
