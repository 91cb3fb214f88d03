"""Whether every right implementation gives the oracle's result for a node, on the data at hand."""

from collections.abc import Sequence

import numpy as np

from tosa_jit import oracle
from tosa_jit.conformance.accuracy import compliance
from tosa_jit.dtypes import Array, DType
from tosa_jit.ir import Node
from tosa_jit.spec.number_formats import normal_frac, normal_min, widen

# The accuracy rules accept either zero, and these turn the difference into one of infinities.
SEES_SIGN_OF_ZERO = ("RECIPROCAL", "RSQRT")
_ROUNDED_ONCE = ("ADD", "SUB", "MUL", "CAST", "CEIL", "FLOOR")
_NEVER_WHOLE = ("AVG_POOL2D", "AVG_POOL2D_ADAPTIVE", "FFT2D", "RFFT2D")


@np.errstate(all="ignore")
def is_exact(node: Node, inputs: Sequence[Array], results: Sequence[Array], doubtful: bool) -> bool:
    """`doubtful` says that an implementation's inputs may differ a little from these."""
    if node.attrs.get("rounding_mode") == "INEXACT_ROUND":
        return False
    if not any(value.dtype.is_float for value in node.outputs):
        return True
    if node.subgraphs or any(map(_has_subnormals, results, (value.dtype for value in node.outputs))):
        return False
    if compliance(node, inputs)[0]["mode"] == "EXACT":
        return True
    if doubtful or any(value.dtype.is_mx for value in node.outputs):
        return False
    if node.op in _ROUNDED_ONCE:
        return np.array_equal(oracle.evaluate(node, inputs, precise=True)[0], widen(results[0]))
    if node.op not in oracle.DOT_PRODUCTS or node.op in _NEVER_WHOLE:
        return False
    # Whole numbers add up exactly in any order while the sum of their magnitudes has room in the significand.
    if not all(np.array_equal(np.trunc(wide), wide) for wide in map(widen, inputs)):
        return False
    return bool(oracle.dot_product_bounds(node, inputs)[0].max() <= 2 ** normal_frac(node.outputs[0].dtype))


def _has_subnormals(array: Array, dtype: DType) -> bool:
    if not dtype.is_float:
        return False
    magnitude = np.abs(widen(array))
    return bool(((magnitude > 0) & (magnitude < normal_min(dtype))).any())
