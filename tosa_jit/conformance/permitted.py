"""The error that an accuracy rule permits in each element of a float tensor."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from tosa_jit.dtypes import Array, DType
from tosa_jit.spec.number_formats import narrow, normal_frac, normal_min, ulp, widen

VARIANCE_PER_TERM = 1.6  # the limit for a dot product's errors, in squares of `dot_product_unit`


def permitted_error(mode: str, info: Mapping[str, Any], dtype: DType, value: Array, bound: Any) -> Any:
    """How far an element may be from the precise `value`, under a rule of this `mode` with the parameters `info`.

    `bound` is the rule's bounds tensor, if it has one. Under ULP, this is the error on the side that permits more.
    """
    match mode:
        case "ABS_ERROR":
            return _abs_error(info, dtype, value, bound)
        case "DOT_PRODUCT":
            return dot_product_unit(bound, dtype) * info["abs_bound"]
        case "EXACT":
            return 0.0
        case "FROM_BLOCK":  # `bound` holds each value's scale
            error = np.maximum(ulp(value / bound, dtype) * bound, normal_min(dtype))
            return np.where(np.isfinite(value) & (value != 0), error, 0)
        case "MAX_RELATIVE":
            greatest = float(info["max"])
            return np.maximum(abs_error_bound(dtype, greatest, info["ulp_bound"]), greatest * info["scale"])
        case "PRECOMPUTED":
            return bound
        case "REDUCE_PRODUCT":
            growth = np.power(1 + _half_ulp(dtype), info["n"]) - 1
            return np.maximum(np.abs(value), normal_min(dtype)) * growth
        case "ULP":
            return ulp(value, dtype) * max(info["ulp"], info.get("ulp_lower", 0)) * (value != 0)
    raise KeyError(mode)


def abs_error_bound(dtype: DType, magnitude: Any, factor: Any, lower_bound: Any = 0, normal_divisor: int = 1) -> Any:
    """The specification's `calcAbsErrorBound`."""
    floor = np.where(lower_bound > 0, np.divide(lower_bound, factor), 0) if np.any(lower_bound) else 0
    scaled = np.fmax(floor, np.maximum(np.abs(magnitude), normal_min(dtype)))
    bound = 2.0 ** (-normal_frac(dtype) / normal_divisor) * scaled * factor
    return np.where(np.isfinite(factor) | (magnitude != 0), bound, 0)


def _abs_error(info: Mapping[str, Any], dtype: DType, value: Array, bound: Array) -> Any:
    if info.get("bound_as_magnitude"):
        magnitude, factor = bound, info.get("base_bound", 1)
    else:
        magnitude, factor = value, bound + info.get("base_bound", 0)
    error = abs_error_bound(dtype, magnitude, factor, info.get("lower_bound", 0), info.get("normal_divisor", 1))
    return np.maximum(error, info.get("max_compare", 0))


def dot_product_unit(bound: Any, dtype: DType) -> Array:
    """The unit in which the specification counts the error of a dot product with this bounds tensor."""
    return np.where(bound == 0, 0, np.maximum(bound * _half_ulp(dtype), normal_min(dtype)))


def may_overflow(bound: Any, units: float, dtype: DType) -> Array:
    """Where a dot product with this bounds tensor and so many units of error could be infinite."""
    greatest = np.asarray(bound * (1 + units * _half_ulp(dtype)))
    return np.asarray(~np.isfinite(widen(narrow(greatest, dtype))))


def _half_ulp(dtype: DType) -> float:
    """Of the value 1."""
    return 2.0 ** (-1 - normal_frac(dtype))
