"""The draft's operators that take the values and the scales of blocks as two tensors."""

from dataclasses import replace

from tosa_jit.blocks import scale_shape
from tosa_jit.dtypes import BLOCK
from tosa_jit.spec.common import T, shape_operand
from tosa_jit.spec.declare import Attribute, Operand, Operator, Rule
from tosa_jit.spec.layout import RESHAPE, ROW_GATHER, new_shape
from tosa_jit.spec.variants import variant
from tosa_jit.spec.view import grown, holding
from tosa_jit.spec.windows import CONV2D

_SIZES = {"BLOCK_SIZE_32": None, "BLOCK_SIZE_1": None}
_ATTRS = [Attribute("block_size", str, "BLOCK_SIZE_32", choices=_SIZES)]


def _pair(name: str, type: str, dims: str = "", min_rank: int = 1) -> list[Operand]:
    data = Operand(f"{name}_data", type, dims, min_rank=min_rank)
    return [data, Operand(f"{name}_scale", "scale_t", min_rank=1, scales=data.name)]


def _block_size(scale: str) -> Rule:
    return Rule(
        "block_size_mismatch",
        "block_size must be BLOCK_SIZE_32 with scales and BLOCK_SIZE_1 without",
        when=lambda n: (n.block_size == "BLOCK_SIZE_32") != (scale in vars(n)),
        found="block_size is {n.block_size}",
        provoke=lambda n: [{"block_size": size} for size in _SIZES],
    )


def _whole_blocks(name: str, scale: str) -> Rule:
    return Rule(
        "block_incomplete",
        f"the last size of data with scales must be a multiple of {BLOCK}",
        when=lambda n: scale in vars(n) and (not (shape := getattr(n, name).shape) or shape[-1] % BLOCK),
        found=f"{name} is {{n.{name}.type}}",
        provoke=lambda n: [{key: grown(x, -1) for key, x in vars(n).items() if key.endswith("_data") and x.rank}],
    )


def _scales_fit(name: str) -> list[Rule]:
    data, scale = f"{name}_data", f"{name}_scale"
    fits = Rule(
        "scale_shape_mismatch",
        f"there must be one scale for each {BLOCK} values along the last axis",
        when=lambda n: scale in vars(n) and getattr(n, scale).shape != scale_shape(getattr(n, data).shape),
        found=f"{data} is {{n.{data}.type}} and {scale} is {{n.{scale}.type}}",
        provoke=lambda n: [{scale: grown(getattr(n, scale), axis)} for axis in (0, -1) if scale in vars(n)],
    )
    return [_whole_blocks(data, scale), fits]


def _rules(*names: str) -> list[Rule]:
    return [_block_size(f"{names[0]}_scale"), *(rule for name in names for rule in _scales_fit(name))]


_KEEPS_BLOCKS = Rule(
    "block_incomplete",
    f"the last size of data with scales must be a multiple of {BLOCK}",
    when=lambda n: "input_scale" in vars(n) and (not (shape := new_shape(n)) or shape[-1] % BLOCK),
    found=lambda n: f"the new shape is {list(new_shape(n))}",
    provoke=lambda n: [{"shape": holding(n.shape, [n.input1.size, 1])}],
)

OPERATORS = [
    Operator(
        "CAST_FROM_BLOCK_SCALED",
        "unary",
        _pair("input", "in_t"),
        [Operand("output_data", "out_t", min_rank=1)],
        attrs=_ATTRS,
        shape=lambda n: n.input_data.shape,
        error_if=_rules("input"),
    ),
    Operator(
        "CAST_TO_BLOCK_SCALED",
        "unary",
        [Operand("input_data", "in_t", min_rank=1)],
        _pair("output", "out_t"),
        attrs=_ATTRS,
        shape=lambda n: n.input_data.shape,
        error_if=[_block_size("output_scale"), _whole_blocks("input_data", "output_scale")],
    ),
    Operator(
        "MATMUL_T_BLOCK_SCALED",
        "matmul",
        [*_pair("A", "in_t", "N,H,C"), *_pair("B", "B_t", "D,W,C")],
        [Operand("output_data", "out_t", "N,H,W")],
        attrs=_ATTRS,
        shape=lambda n: (n.N, n.H, n.W),
        error_if=[
            *_rules("A", "B"),
            Rule(
                "broadcast_mismatch",
                "B must have the batch size of A, or 1",
                when=lambda n: n.D != 1 and n.D != n.N,
                found="A_data is {n.A_data.type} and B_data is {n.B_data.type}",
                provoke=lambda n: [{"B_data": grown(n.B_data, 0), "B_scale": grown(n.B_scale, 0)}],
            ),
        ],
    ),
    variant(
        CONV2D,
        "CONV2D_BLOCK_SCALED",
        [*_pair("input", "in_t", "N,IH,IW,IC"), *_pair("weight", "weight_t", "OC,KH,KW,IC"), CONV2D.inputs[2]],
        {"input": "input_data", "weight": "weight_data"},
        _rules("input", "weight"),
        attrs=_ATTRS,
    ),
    variant(
        replace(RESHAPE, error_if=[*RESHAPE.error_if, _KEEPS_BLOCKS]),
        "RESHAPE_BLOCK_SCALED",
        [*_pair("input", T, min_rank=0), shape_operand("new_value_shape", "rank")],
        {"input1": "input_data", "shape": "new_value_shape"},
        _rules("input"),
        outputs=_pair("output", T, min_rank=0),
        attrs=_ATTRS,
    ),
    variant(
        ROW_GATHER,
        "ROW_GATHER_BLOCK_SCALED",
        [*_pair("values", T, "N,K,C"), *ROW_GATHER.inputs[1:]],
        {"values": "values_data"},
        _rules("values"),
        outputs=_pair("output", T, "N,W*row_count,C"),
        attrs=_ATTRS,
    ),
]
