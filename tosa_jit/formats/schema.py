"""TOSA's flatbuffer schema as data, for the binary and JSON readers and writers.

Both forms decode to a *document*: one dict per table with every field present, enumerations by name (by number if
the name is unknown), `[int32]` as tuples and `[ubyte]` as buffers. Fields are listed in slot order.
A field that is None is not written.
"""

from typing import Any, TypeAlias

from tosa_jit.dtypes import DType
from tosa_jit.spec import OPERATORS, Operator

Document: TypeAlias = dict[str, Any]

IDENTIFIER = b"TOSA"
ROOT = "TosaGraph"

# In the order of their codes, which count from 1. Those after CONST_SHAPE are the 1.1 draft's.
_OPS = """
    ARGMAX AVG_POOL2D CONV2D CONV3D DEPTHWISE_CONV2D FFT2D MATMUL MAX_POOL2D RFFT2D TRANSPOSE_CONV2D CLAMP ERF SIGMOID
    TANH ADD ARITHMETIC_RIGHT_SHIFT BITWISE_AND BITWISE_OR BITWISE_XOR INTDIV LOGICAL_AND LOGICAL_LEFT_SHIFT
    LOGICAL_RIGHT_SHIFT LOGICAL_OR LOGICAL_XOR MAXIMUM MINIMUM MUL POW SUB TABLE ABS BITWISE_NOT CEIL CLZ COS EXP FLOOR
    LOG LOGICAL_NOT NEGATE RECIPROCAL RSQRT SIN SELECT EQUAL GREATER GREATER_EQUAL REDUCE_ALL REDUCE_ANY REDUCE_MAX
    REDUCE_MIN REDUCE_PRODUCT REDUCE_SUM CONCAT PAD RESHAPE REVERSE SLICE TILE TRANSPOSE GATHER SCATTER RESIZE CAST
    RESCALE CONST IDENTITY CUSTOM COND_IF WHILE_LOOP VARIABLE VARIABLE_WRITE VARIABLE_READ CONST_SHAPE
    MATMUL_T_BLOCK_SCALED CAST_FROM_BLOCK_SCALED CAST_TO_BLOCK_SCALED DIM CONCAT_SHAPE ADD_SHAPE SUB_SHAPE MUL_SHAPE
    SLICE_SHAPE EXP2_SHAPE LOG2_CEIL_SHAPE LOG2_FLOOR_SHAPE MAX_SHAPE MIN_SHAPE MOD_SHAPE DIV_CEIL_SHAPE
    DIV_FLOOR_SHAPE ASSERT_EQUAL_SHAPE CONV2D_BLOCK_SCALED MAX_POOL2D_ADAPTIVE AVG_POOL2D_ADAPTIVE RESHAPE_BLOCK_SCALED
    ROW_GATHER_BLOCK_SCALED ROW_GATHER MATMUL_T ARGMIN
"""
OPS = _OPS.split()


def _enum(names: str) -> dict[int, str]:
    return dict(enumerate(["UNKNOWN", *names.split()]))


def _attribute_table(op: str) -> str:
    """The schema's name for an operator's attribute table: camel case, with a few irregular words."""
    irregular = {"ARGMAX": "ArgMax", "ARGMIN": "ArgMin", "MATMUL": "MatMul", "INTDIV": "IntDiv"}
    irregular |= {"FFT2D": "FFT2d", "RFFT2D": "RFFT2d"}
    return "".join(irregular.get(word, word.capitalize()) for word in op.split("_")) + "Attribute"


ATTRIBUTE_TABLES = {op: _attribute_table(op) for op in OPS}

ENUMS = {
    "DType": _enum(
        "BOOL INT4 INT8 INT16 INT32 INT48 FP32 FP16 BF16 SHAPE FP8E4M3 FP8E5M2 FP6E2M3 FP6E3M2 FP4E2M1 FP8UE8M0 "
        "INT64 MXINT8"
    ),
    "ResizeMode": _enum("NEAREST BILINEAR"),
    "NanPropagationMode": _enum("PROPAGATE IGNORE"),
    "RoundingMode": _enum("SINGLE_ROUND INEXACT_ROUND DOUBLE_ROUND"),
    "BlockShape": {0: "UNKNOWN", 32: "BLOCK_SHAPE_32"},
    "BlockSize": {0: "UNKNOWN", 1: "BLOCK_SIZE_1", 32: "BLOCK_SIZE_32"},
    "Op": _enum(" ".join(OPS)),
    "AttributeType": dict(enumerate(["NONE", *ATTRIBUTE_TABLES.values()])),
}
CODES = {enum: {name: code for code, name in names.items()} for enum, names in ENUMS.items()}

# The `struct` format of each type that a table holds in line.
SCALARS = {"bool": "?", "int32": "i", "uint32": "I", "uint64": "Q"} | dict.fromkeys(ENUMS, "I") | {"AttributeType": "B"}

_KINDS = {bool: "bool", int: "int32", tuple: "[int32]", float: "[ubyte]", bytes: "[ubyte]", DType: "DType"}
_ENUM_KINDS = {"nan_mode": "NanPropagationMode", "rounding_mode": "RoundingMode", "mode": "ResizeMode"}
_ENUM_KINDS["block_size"] = "BlockSize"


def _slots(operator: Operator) -> dict[str, str]:
    """The specification's attributes in its order, but for `acc_type`, which comes last. Sub-graphs are named."""
    if operator.family == "variable":  # the variable is an operand
        return {}
    attrs = sorted(operator.attrs, key=lambda attr: attr.type is DType)
    return {attr.name: _ENUM_KINDS.get(attr.name) or _KINDS.get(attr.type, "string") for attr in attrs}


# The attribute table of each operator that is declared.
ATTRIBUTES = {op: _slots(operator) for op, operator in OPERATORS.items()}

# The bits of `features`, by which a file tells older readers that they would misread it.
MXFP_FEATURE, UNSIGNED_CAST_FEATURE = 1 << 1, 1 << 2

# A union is a table whose type the field `attribute_type` names.
TABLES: dict[str, dict[str, str]] = {
    ROOT: {
        "version": "Version",
        "regions": "[TosaRegion]",
        "software_version": "SoftwareVersion",
        "compatibility": "SerializationCompatibility",
    },
    "SoftwareVersion": {"_major": "int32", "_minor": "int32", "_micro": "int32", "_modifier": "string"},
    "SerializationCompatibility": {"min_reader_version": "SoftwareVersion", "features": "uint64"},
    "Version": {"_major": "int32", "_minor": "int32", "_patch": "int32", "_draft": "bool"},
    "TosaRegion": {"name": "string", "blocks": "[TosaBasicBlock]"},
    "TosaBasicBlock": {
        "name": "string",
        "operators": "[TosaOperator]",
        "tensors": "[TosaTensor]",
        "inputs": "[string]",
        "outputs": "[string]",
        "shapes": "[TosaShape]",
    },
    "TosaOperator": {
        "op": "Op",
        "attribute_type": "AttributeType",
        "attribute": "union",
        "inputs": "[string]",
        "outputs": "[string]",
        "location": "OpLocation",
    },
    "OpLocation": {"text": "string"},
    "TosaTensor": {
        "name": "string",
        "shape": "[int32]",
        "type": "DType",
        "data": "[ubyte]",
        "variable": "bool",
        "is_unranked": "bool",
        "variable_name": "string",
        "offset": "uint64",
        "size": "uint64",
        "scale_type": "DType",
        "scale_data": "[ubyte]",
        "block_shape": "BlockShape",
        "scale_offset": "uint64",
        "scale_size": "uint64",
    },
    "TosaShape": {"name": "string", "rank": "uint32", "data": "[ubyte]"},
    **{ATTRIBUTE_TABLES[op]: fields for op, fields in ATTRIBUTES.items()},
}


def _default(kind: str) -> Any:
    if kind in ENUMS:
        return ENUMS[kind][0]
    plain = {"bool": False, "string": "", "[ubyte]": b""}
    return plain.get(kind, 0 if kind in SCALARS else () if kind[0] == "[" else None)


DEFAULTS = {table: {name: _default(kind) for name, kind in fields.items()} for table, fields in TABLES.items()}
DEFAULTS["Version"] = {"_major": -1, "_minor": -1, "_patch": -1, "_draft": True}
DEFAULTS["SoftwareVersion"] |= {"_major": -1, "_minor": -1, "_micro": -1}

# The fields of a tensor that hold its elements and its scales: in line, or by offset and size after the buffer.
STORAGE = (("data", "offset", "size"), ("scale_data", "scale_offset", "scale_size"))
