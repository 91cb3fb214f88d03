"""The ways in which faults lose bits."""

import numpy as np

from tosa_jit import DType
from tosa_jit.spec.number_formats import narrow, widen


def wrap(x, bits):
    return (x << (64 - bits)) >> (64 - bits)


def saturate(x, bits):
    return np.clip(x, -(1 << (bits - 1)), (1 << (bits - 1)) - 1)


def unsigned(x, bits):
    return x & ((1 << bits) - 1)


def rounded(x, dtype):
    return widen(narrow(np.asarray(x, np.float64), dtype))


def through_fp32(x):
    """Integers, after a trip through a float unit."""
    return rounded(x, DType.FP32).astype(np.int64)


def significant(x, bits, rounding=np.rint):
    """Floats with so many bits of significand, and an unlimited exponent."""
    fraction, exponent = np.frexp(x)
    return np.ldexp(rounding(np.ldexp(fraction, bits)), exponent - bits)


def half_away(x):
    return np.trunc(x + np.copysign(0.5, x))
