"""MATMUL and MATMUL_T."""

from dataclasses import replace

from tosa_jit.dtypes import Shape
from tosa_jit.spec.common import only_int8_has, zero_point
from tosa_jit.spec.declare import SUITE_RANK, Operand, Operator, Rule
from tosa_jit.spec.type_rows import rows
from tosa_jit.spec.view import View, broadcast, clash, grown, reshaped

_ZERO_POINTS = [zero_point("A_zp", "in_t"), zero_point("B_zp", "B_t")]
# The pseudocode of 1.0.2 lacks the "not" that its comment and its argument table have.
_ZERO_POINT_RULES = [only_int8_has("input_zero_point", "A_zp"), only_int8_has("weight_zero_point", "B_zp")]
_FOUND = "A is {n.A.type} and B is {n.B.type}"


def _batches(n: View) -> list[Shape]:
    rank = max(len(n.A.shape), len(n.B.shape))
    return [(1,) * (rank - len(shape)) + shape[:-2] for shape in (n.A.shape, n.B.shape)]


def _broadcasting(name: str, depth: int, width: int) -> Operator:
    """The draft's form: the axes before the last two broadcast. `depth` and `width` are axes of B."""
    return Operator(
        name,
        "matmul",
        [
            Operand("A", "in_t", min_rank=2, max_rank=SUITE_RANK),
            Operand("B", "B_t", min_rank=2, max_rank=SUITE_RANK),
            *_ZERO_POINTS,
        ],
        [Operand("output", "out_t", min_rank=2)],
        shape=lambda n: (*broadcast(*_batches(n)), n.A.shape[-2], n.B.shape[width]),
        error_if=[
            *_ZERO_POINT_RULES,
            Rule(
                "depth_mismatch",
                "the axes that are summed over must have the same size",
                when=lambda n: n.A.shape[-1] != n.B.shape[depth],
                found=_FOUND,
                provoke=lambda n: [{"B": grown(n.B, depth)}],
            ),
            Rule(
                "broadcast_mismatch",
                "sizes before the last two axes must be equal or 1",
                when=lambda n: clash(*_batches(n)),
                found=_FOUND,
                provoke=lambda n: [
                    {"A": reshaped(n.A, (2, *n.A.shape[-2:])), "B": reshaped(n.B, (3, *n.B.shape[-2:]))}
                ],
            ),
        ],
    )


_ROWS = rows(
    "in_t B_t out_t",
    {
        "INT": "i8 i8 i32",
        "INT16": "i16 i16 i48",
        "FP": "fp16 fp16 fp16, fp16 fp16 fp32, fp32 fp32 fp32",
        "BF16": "bf16 bf16 fp32",
        "FP8E4M3": "fp8e4m3 fp8e4m3 fp16",
        "FP8E5M2": "fp8e5m2 fp8e5m2 fp16",
    },
)

OPERATORS = [
    Operator(
        "MATMUL",
        "matmul",
        [Operand("A", "in_t", "N,H,C"), Operand("B", "B_t", "N,C,W"), *_ZERO_POINTS],
        [Operand("output", "out_t", "N,H,W")],
        _ROWS,
        shape=lambda n: (n.N, n.H, n.W),
        error_if=_ZERO_POINT_RULES,
        revised=replace(_broadcasting("MATMUL", -2, -1), stable=_ROWS),
    ),
    _broadcasting("MATMUL_T", -1, -2),
]
