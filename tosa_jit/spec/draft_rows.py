"""The type rows that the 1.1 draft adds, as tosa-tools 2026.11 runs them. Their extensions follow from their types.

A line has one word for each column and stands for every combination of the types that its words list.
"""

from functools import cache
from itertools import product

from tosa_jit.dtypes import BLOCK_SCALED, DType
from tosa_jit.ir import Version
from tosa_jit.spec.features import V1_1, Needs, parse_needs
from tosa_jit.spec.type_rows import BY_LABEL, Row

_T = "in_out_t"
_FP8 = "fp8e4m3,fp8e5m2"
_MXFP = f"fp4e2m1,fp6e2m3,fp6e3m2,{_FP8}"
_MX = f"{_MXFP},mxint8"
_BS = ",".join(map(str, BLOCK_SCALED.values()))
_FLOAT = f"fp32,fp16,bf16,{_FP8}"
_PLAIN = f"i8,i16,i32,i64,bool,{_FLOAT}"
_NARROW = f"{_FP8},{_BS}"
_CONSTANT = "i64,fp4e2m1,fp6e2m3,fp6e3m2,mxint8,fp8ue8m0"

# By operators: what they need whatever their types, then lines of columns and types.
_TABLE: dict[str, tuple[str, ...]] = {
    "ABS ADD ARITHMETIC_RIGHT_SHIFT BITWISE_AND BITWISE_NOT BITWISE_OR BITWISE_XOR CLZ INTDIV LOGICAL_LEFT_SHIFT"
    " LOGICAL_RIGHT_SHIFT MAXIMUM MINIMUM PAD REDUCE_MAX REDUCE_MIN SELECT SUB": ("", f"{_T}: i64"),
    "NEGATE REDUCE_SUM": ("", f"{_T} acc_t: i64 i64"),
    "MUL": ("", "in_t out_t: i64 i64"),
    "EQUAL GREATER GREATER_EQUAL": ("", "in_t out_t: i64 bool"),
    "ARGMAX": ("", f"in_t out_t: i8,i16,i32,i64,{_FLOAT} i64"),
    "ARGMIN": ("", f"in_t out_t: i8,i16,{_FLOAT} i32; i8,i16,i32,i64,{_FLOAT} i64"),
    "CONCAT IDENTITY RESHAPE REVERSE SLICE TILE TRANSPOSE": ("", f"{_T}: i64,{_BS}"),
    "CONST": ("", f"out_t: {_CONSTANT},{_BS}"),
    "GATHER SCATTER": ("", f"{_T} index_t: {_PLAIN},{_BS} i64; bool,{_BS} i32"),
    "ROW_GATHER": ("", f"{_T} index_t: {_PLAIN},{_BS} i32,i64"),
    "ROW_GATHER_BLOCK_SCALED": (
        "",
        f"{_T} index_t: i8,i16,i32 i32,i64; i64 i64; bool,{_FLOAT} i32,i64",
        f"{_T} scale_t index_t: {_MX} fp8ue8m0 i32,i64",
    ),
    "RESHAPE_BLOCK_SCALED": ("", f"{_T}: {_PLAIN}", f"{_T} scale_t: {_MX} fp8ue8m0"),
    "RESIZE": ("", "in_t out_t: " + "; ".join(f"{name} {name}" for name in _NARROW.split(","))),
    "CAST": ("", f"in_t out_t: bool,i32 i64; i64 bool,i32; bool fp32; fp32 bool; {_FLOAT} {_BS}; {_BS} {_FLOAT}"),
    "CAST_FROM_BLOCK_SCALED": ("", f"in_t scale_t out_t: {_MX} fp8ue8m0 fp32,bf16"),
    "CAST_TO_BLOCK_SCALED": ("", f"in_t out_t scale_t: fp32,bf16 {_MX} fp8ue8m0"),
    "AVG_POOL2D_ADAPTIVE": ("", f"{_T} acc_t: i8,i16 i32; fp32,fp16,bf16 fp32; fp16,{_FP8} fp16"),
    "MAX_POOL2D_ADAPTIVE": ("", f"{_T}: i8,i16,{_FLOAT}"),
    "CONV2D CONV3D TRANSPOSE_CONV2D": (
        "",
        f"in_t weight_t out_t acc_t: {_FLOAT},{_BS} {_FLOAT},{_BS} fp32 fp32;"
        f"fp16,{_NARROW} fp16,{_NARROW} fp16 fp32,fp16; bf16,{_NARROW} bf16,{_NARROW} bf16 fp32,bf16",
    ),
    "DEPTHWISE_CONV2D": ("", "in_t weight_t out_t acc_t: fp8e4m3 fp8e4m3 fp32 fp32; fp8e5m2 fp8e5m2 fp32 fp32"),
    "CONV2D_BLOCK_SCALED": (
        "MXFP-CONV",
        "in_t weight_t scale_t out_t: " + "; ".join(f"{name} {name} fp8ue8m0 fp32" for name in _MXFP.split(",")),
    ),
    "MATMUL": ("", f"in_t B_t out_t: {_FP8} {_FP8} fp32; fp8e4m3 fp8e5m2 fp16; fp8e5m2 fp8e4m3 fp16"),
    "MATMUL_T": (
        "",
        f"in_t B_t out_t: i8 i8 i32; i16 i16 i48; fp16 fp16 fp16; {_FLOAT},{_BS} {_FLOAT},{_BS} fp32;"
        f"bf16,{_NARROW} fp16,bf16,{_NARROW} bf16; fp16 bf16,{_NARROW} bf16",
    ),
    "MATMUL_T_BLOCK_SCALED": (
        "",
        "in_t B_t scale_t out_t: " + "; ".join(f"{name} {name} fp8ue8m0 fp32" for name in _MX.split(",")),
    ),
    "DIM": ("SHAPE", f"in_t: {_PLAIN},{_CONSTANT.removeprefix('i64,')},{_BS}"),
    "ADD_SHAPE ASSERT_EQUAL_SHAPE CONCAT_SHAPE DIV_CEIL_SHAPE DIV_FLOOR_SHAPE EXP2_SHAPE LOG2_CEIL_SHAPE"
    " LOG2_FLOOR_SHAPE MAX_SHAPE MIN_SHAPE MOD_SHAPE MUL_SHAPE SLICE_SHAPE SUB_SHAPE": ("SHAPE", ":"),
}
# In these, as in their kin of TOSA 1.0, integers need PRO-INT, and int16 needs its extension if it is computed on.
_WITH_INT16 = ("ARGMIN", "AVG_POOL2D_ADAPTIVE", "MAX_POOL2D_ADAPTIVE", "MATMUL_T")
_WITH_INT = ("DIM", "RESHAPE_BLOCK_SCALED", *_WITH_INT16)
# These move integers under either profile in the draft, and under PRO-INT alone before it.
_MOVE_INTEGERS = ("CONCAT", "GATHER", "PAD", "RESHAPE", "REVERSE", "SCATTER", "SLICE", "TILE", "TRANSPOSE")
# Arm's reference model runs these on i64 with i32 indices, although no profile or extension allows it.
_NARROW_INDICES = ("GATHER", "SCATTER", "ROW_GATHER_BLOCK_SCALED")


def needs_in(version: Version, op: str, row: Row) -> Needs:
    """What a type row needs in that version of TOSA."""
    is_relaxed = version >= V1_1[:2] and op in _MOVE_INTEGERS and row.needs == parse_needs("INT")
    return parse_needs("INT|FP") if is_relaxed else row.needs


def tolerated_rows(op: str) -> tuple[Row, ...]:
    """Rows that run, and that `validate` reports. Nothing can meet their needs."""
    return (Row({_T: DType.INT64, "index_t": DType.INT32}, (), V1_1),) if op in _NARROW_INDICES else ()


def _features(dtype: DType, is_scaled: bool) -> list[str]:
    if dtype is DType.FP8UE8M0:
        return ["MX-COMMON"]
    if dtype.is_mx or (is_scaled and dtype.is_float and dtype.bits == 8):
        return [f"MX-{dtype.unscaled.name.removeprefix('MX')}", *["MX-COMMON"] * dtype.is_block_scaled]
    if dtype in (DType.FP16, DType.FP32):
        return ["FP"]
    return [dtype.name] if dtype.is_float or dtype is DType.INT64 else []


def _needs(op: str, always: str, dtypes: tuple[DType, ...]) -> Needs:
    names = {name for dtype in dtypes for name in _features(dtype, DType.FP8UE8M0 in dtypes)}
    if op in _WITH_INT and dtypes[0].is_int and "INT64" not in names:
        names.add("INT16" if op in _WITH_INT16 and dtypes[0] is DType.INT16 else "INT")
    return parse_needs("&".join([*names, *always.split()]) or "INT|FP")


@cache
def draft_rows(op: str) -> tuple[Row, ...]:
    always, *tables = next((entry for ops, entry in _TABLE.items() if op in ops.split()), ("",))
    return tuple(
        Row(dict(zip(columns.split(), dtypes, strict=True)), _needs(op, always, dtypes), V1_1)
        for columns, lines in (table.split(":") for table in tables)
        for line in lines.split(";")
        for dtypes in product(*([BY_LABEL[name] for name in word.split(",")] for word in line.split()))
    )
