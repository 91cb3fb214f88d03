"""TOSA's element types and the numpy types that carry them."""

from enum import Enum
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]
Shape: TypeAlias = tuple[int, ...]


class DType(Enum):
    """An element type. Member names are those of the flatbuffer schema; `str` gives the specification's."""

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

    def __init__(self, label: str, bits: int, scalar: Any) -> None:
        self.label = label
        self.bits = bits
        self.numpy: np.dtype[Any] = np.dtype(scalar)
        self.is_float = label.startswith(("fp", "bf"))
        self.is_int = label.startswith("i")

    __hash__ = object.__hash__  # Enum's own is a Python call, and types key many tables

    def __str__(self) -> str:
        return self.label

    @property
    def limits(self) -> tuple[int, int]:
        """The least and greatest value of an integer, shape or bool type. TOSA's int4 leaves out -8."""
        if self is DType.BOOL:
            return 0, 1
        top = (1 << (self.bits - 1)) - 1
        return -top - (self is not DType.INT4), top
