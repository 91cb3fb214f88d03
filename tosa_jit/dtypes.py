"""TOSA's element types and the numpy types that carry them."""

from enum import Enum
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Shape: TypeAlias = tuple[int, ...]

BLOCK = 32  # neighbours along the last axis that share a scale


def _scaled(value: Any) -> np.dtype[Any]:
    return np.dtype([("value", value), ("scale", ml_dtypes.float8_e8m0fnu)])


class DType(Enum):
    """An element type. Member names are those of the flatbuffer schema; `str` gives the specification's.

    Each element of a block-scaled type holds its value and a copy of its block's scale, so that it moves like any
    other. `blocks` converts such an array to and from the pair of arrays that files and callers have.
    """

    BOOL = "bool", 1, np.bool_
    INT4 = "i4", 4, np.int8
    INT8 = "i8", 8, np.int8
    INT16 = "i16", 16, np.int16
    INT32 = "i32", 32, np.int32
    INT48 = "i48", 48, np.int64
    INT64 = "i64", 64, np.int64
    SHAPE = "shape", 64, np.int64
    FP8E4M3 = "fp8e4m3", 8, ml_dtypes.float8_e4m3fn
    FP8E5M2 = "fp8e5m2", 8, ml_dtypes.float8_e5m2
    FP16 = "fp16", 16, np.float16
    BF16 = "bf16", 16, ml_dtypes.bfloat16
    FP32 = "fp32", 32, np.float32
    FP64 = "fp64", 64, np.float64  # no TOSA type: precise mode computes in it
    FP4E2M1 = "fp4e2m1", 4, ml_dtypes.float4_e2m1fn
    FP6E2M3 = "fp6e2m3", 6, ml_dtypes.float6_e2m3fn
    FP6E3M2 = "fp6e3m2", 6, ml_dtypes.float6_e3m2fn
    FP8UE8M0 = "fp8ue8m0", 8, ml_dtypes.float8_e8m0fnu
    MXINT8 = "mxint8", 8, np.uint8  # the bits of an int8 that counts 64ths
    BS32_FP8UE8M0_FP4E2M1 = "bs32_fp8ue8m0_fp4e2m1", 4, _scaled(ml_dtypes.float4_e2m1fn)
    BS32_FP8UE8M0_FP6E2M3 = "bs32_fp8ue8m0_fp6e2m3", 6, _scaled(ml_dtypes.float6_e2m3fn)
    BS32_FP8UE8M0_FP6E3M2 = "bs32_fp8ue8m0_fp6e3m2", 6, _scaled(ml_dtypes.float6_e3m2fn)
    BS32_FP8UE8M0_FP8E4M3 = "bs32_fp8ue8m0_fp8e4m3", 8, _scaled(ml_dtypes.float8_e4m3fn)
    BS32_FP8UE8M0_FP8E5M2 = "bs32_fp8ue8m0_fp8e5m2", 8, _scaled(ml_dtypes.float8_e5m2)
    BS32_FP8UE8M0_MXINT8 = "bs32_fp8ue8m0_mxint8", 8, _scaled(np.uint8)

    def __init__(self, label: str, bits: int, scalar: Any) -> None:
        self.label = label
        self.bits = bits
        self.numpy: np.dtype[Any] = np.dtype(scalar)
        self.is_float = label.startswith(("fp", "bf", "mx", "bs"))
        self.is_block_scaled = label.startswith("bs")
        self.is_mx = label.startswith(("fp4", "fp6e", "fp8u", "mx", "bs"))  # the formats that exist only for blocks
        self.is_int = label.startswith("i")

    __hash__ = object.__hash__  # Enum's own is a Python call, and types key many tables

    def __str__(self) -> str:
        return self.label

    @property
    def unscaled(self) -> "DType":
        """The type of the values in a block. Any other type is its own."""
        return DType[self.name.rpartition("_")[2]] if self.is_block_scaled else self

    @property
    def precise(self) -> "DType":
        """The type that stands for this one in precise mode. The MX formats stay as they are."""
        return DType.FP64 if self.is_float and not self.is_mx else self

    @property
    def limits(self) -> tuple[int, int]:
        """The least and greatest value of an integer, shape or bool type. TOSA's int4 leaves out -8."""
        if self is DType.BOOL:
            return 0, 1
        top = (1 << (self.bits - 1)) - 1
        return -top - (self is not DType.INT4), top


def plain_bools(array: Array) -> Array:
    """A bool array with bytes of 0 and 1 only, as kernels expect. Any other byte is true. Other arrays stay."""
    return np.asarray(array.view(np.uint8) != 0) if array.dtype == np.bool_ else array


# The block-scaled type of each type of value.
BLOCK_SCALED = {dtype.unscaled: dtype for dtype in DType if dtype.is_block_scaled}
