"""The types of a vector's lanes. Narrow floats rest in memory as integer lanes of their bits, and bools as bytes."""

from typing import TypeAlias

import numpy as np

Lane: TypeAlias = str  # a key of ITEMSIZE, or "i1" for the result of a comparison

LINE_BYTES = 64  # of the caches; every buffer starts on a line
ITEMSIZE = {"i8": 1, "i16": 2, "i32": 4, "i64": 8, "f32": 4, "f64": 8}
NUMPY = {lane: np.dtype(f"{lane[0]}{size}") for lane, size in ITEMSIZE.items()}
LIMITS: dict[Lane, tuple[int, int]] = {f"i{n}": (-(1 << (n - 1)), (1 << (n - 1)) - 1) for n in (8, 16, 32, 64)}
LIMITS["i1"] = 0, 1


def is_float(lane: Lane) -> bool:
    return lane[0] == "f"


def integer_lane(size: int) -> Lane:
    """The integer lane of so many bytes."""
    return f"i{8 * size}"
