"""A tensor that is known only to within an error."""

from typing import Any, NamedTuple

import numpy as np

from tosa_jit.conformance.verifier import FLUSHING_TYPES
from tosa_jit.dtypes import Array, DType
from tosa_jit.spec.number_formats import narrow, normal_min, widen

DEVIATIONS = 6.0  # how many standard deviations of rounding noise a right implementation is granted


@np.errstate(all="ignore")
def distance(a: Array, b: Array) -> Array:
    """`|a - b|` of widened arrays. It is 0 for two NaNs or equal infinities, and else infinite if one is not finite."""
    if a.dtype.kind != "f":
        return np.asarray(np.maximum(a, b).astype(np.uint64) - np.minimum(a, b).astype(np.uint64), np.float64)
    difference = np.asarray(np.abs(a - b))
    if np.isfinite(difference).all():
        return difference
    return np.where((a == b) | (np.isnan(a) & np.isnan(b)), 0, np.where(np.isnan(difference), np.inf, difference))


class Error(NamedTuple):
    """The error of each element, in two measures. Infinity means any value, NaN included.

    `bound` is the most that it may be. Added up through many sums, bounds would soon permit anything, although
    rounding errors mostly cancel. So a sum also goes by `noise`, which is `DEVIATIONS` standard deviations.
    """

    bound: Array
    noise: Array

    @classmethod
    def up_to(cls, bound: Any) -> "Error":
        """An error that may well be as large as its bound."""
        return cls(np.asarray(bound), np.asarray(DEVIATIONS * bound))

    def plus(self, other: "Error") -> "Error":
        """The sum of two independent errors."""
        return Error(self.bound + other.bound, np.hypot(self.noise, other.noise))

    def unknown_where(self, unknown: Any) -> "Error":
        return Error(*(np.where(unknown, np.inf, part) for part in self)) if np.any(unknown) else self


class Estimate(NamedTuple):
    """What an implementation has in a tensor. Without an `error`, `array` has the tensor's own type."""

    array: Array
    error: Error | None = None

    @classmethod
    def of(cls, array: Array, error: Error, dtype: DType) -> "Estimate":
        """An estimate with a number for each element's error, or with no error if all are zero."""
        if not error.bound.any():
            return cls(narrow(array, dtype))
        bound, noise = (np.broadcast_to(np.where(np.isnan(x), np.inf, x), array.shape) for x in error)
        return cls(array, Error(bound, np.minimum(noise, DEVIATIONS * bound)))

    @classmethod
    def unknown(cls, shape: tuple[int, ...], dtype: DType) -> "Estimate":
        return cls(np.zeros(shape, dtype.numpy), Error.up_to(np.full(shape, np.inf)))

    @property
    def wide(self) -> Array:
        return widen(self.array)

    @property
    def error_or_zero(self) -> Error:
        return self.error or Error.up_to(np.zeros(self.array.shape))

    def or_flushed(self, dtype: DType) -> "Estimate":
        """The estimate for an implementation that may replace subnormals by zero."""
        if dtype not in FLUSHING_TYPES:
            return self
        magnitude = np.abs(self.wide)
        subnormal = (magnitude > 0) & (magnitude < normal_min(dtype))
        if not subnormal.any():
            return self
        bound, noise = self.error_or_zero
        lost = np.where(subnormal, magnitude, 0)
        return Estimate(self.array, Error(np.maximum(bound, lost), np.maximum(noise, DEVIATIONS * lost)))
