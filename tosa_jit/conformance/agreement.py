"""Figures for how close one tensor is to another."""

import math
from typing import NamedTuple

import numpy as np

from tosa_jit.conformance.error_bounds import distance
from tosa_jit.dtypes import Array
from tosa_jit.spec.number_formats import widen


class Agreement(NamedTuple):
    """The defaults are those of equal tensors. Only `relative_error` counts elements that are not finite."""

    greatest_error: float = 0.0
    relative_error: float = 0.0  # the root mean square of the errors, over that of the expected tensor
    cosine: float = 1.0

    @property
    def sqnr(self) -> float:
        """The ratio of signal to noise, in decibels."""
        return -20 * math.log10(self.relative_error) if self.relative_error else math.inf


NO_AGREEMENT = Agreement(0.0, math.inf, 0.0)  # of a tensor that has another shape or type


@np.errstate(all="ignore")
def agreement(actual: Array, expected: Array) -> Agreement:
    if actual.dtype == expected.dtype and actual.tobytes() == expected.tobytes():
        return Agreement()
    actual, expected = widen(actual), widen(expected)
    errors = distance(actual, expected)
    if not errors.any():
        return Agreement()
    finite = np.isfinite(actual) & np.isfinite(expected)
    a, b = actual[finite].astype(np.float64), expected[finite].astype(np.float64)
    lengths = np.linalg.norm(a) * np.linalg.norm(b)
    return Agreement(
        greatest_error=float(errors[finite].max(initial=0)),
        relative_error=float(np.linalg.norm(errors.ravel()) / np.linalg.norm(b)),
        cosine=float(np.clip(a @ b / lengths, -1, 1)) if lengths else 0.0,
    )
