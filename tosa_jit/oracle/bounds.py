"""The bound tensors of the specification's dot-product check: each operator applied to magnitudes."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from tosa_jit.dtypes import Array, DType
from tosa_jit.ir import Node
from tosa_jit.oracle.fourier import angles, real_sines, weighted_sums
from tosa_jit.oracle.interpreter import evaluate
from tosa_jit.oracle.variants import plain_form
from tosa_jit.spec.dot_products import DOT_PRODUCTS
from tosa_jit.spec.number_formats import normal_min, widen


def _magnitude(x: Array, dtype: DType) -> Array:
    """Block-scaled values are read as fp32."""
    least = normal_min(DType.FP32 if dtype.is_block_scaled else dtype)
    return np.asarray(np.maximum(np.abs(widen(np.asarray(x))), least))


@np.errstate(all="ignore")
def dot_product_bounds(node: Node, inputs: Sequence[Array]) -> list[Array]:
    """Return `output_bnd` in fp64 for each output of a float operator in `DOT_PRODUCTS`."""
    node, inputs = plain_form(node, inputs)
    count, dtype = DOT_PRODUCTS[node.op], node.inputs[0].dtype
    data = [_magnitude(x, value.dtype) for x, value in zip(inputs[:count], node.inputs, strict=False)]
    node = replace(node, inputs=[replace(x, dtype=DType.FP32) if x.dtype.is_mx else x for x in node.inputs])
    if not node.attrs.get("local_bound", True):
        images = 2 if node.op == "FFT2D" else 1
        data[:images] = [np.full(data[0].shape, np.max(data[:images]))] * images
    if node.op == "FFT2D":
        (real, imag), angle = data, angles(data[0].shape)
        cos, sin = _magnitude(np.cos(angle), dtype), _magnitude(np.sin(angle), dtype)
        return [weighted_sums(a, cos) + weighted_sums(b, sin) for a, b in ((real, imag), (imag, real))]
    if node.op == "RFFT2D":
        shape = data[0].shape
        tables = np.cos(angles(shape)), real_sines(shape)
        return [weighted_sums(data[0], _magnitude(table, dtype))[..., : shape[2] // 2 + 1] for table in tables]
    bounds = evaluate(node, [*data, *inputs[count:]], precise=True)
    if count == 3 and not np.isfinite(data[1]).all():
        # An implementation may multiply the padding too: zero times an infinite weight is NaN.
        special = (~np.isfinite(data[1])).astype(np.float64)
        met = evaluate(node, [np.ones_like(data[0]), special, np.zeros(1), *inputs[3:]], precise=True)[0]
        per_channel = special.sum((0, 1)) if node.op == "DEPTHWISE_CONV2D" else special.reshape(len(special), -1).sum(1)
        bounds[0][met < per_channel.ravel()] = np.nan
    return bounds
