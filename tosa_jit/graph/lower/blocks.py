"""Tensors in blocks that share a scale. A block-scaled element is an i16: the value's byte, then the scale's."""

from collections.abc import Sequence

import numpy as np

from tosa_jit.blocks import block_shape, scale_shape
from tosa_jit.dtypes import BLOCK, DType
from tosa_jit.graph.lower.context import Context
from tosa_jit.graph.plan.expr import Expr, apply, load, param
from tosa_jit.graph.plan.views import View
from tosa_jit.graph.plan.writer import Writer
from tosa_jit.ir import Value

NAN_SCALE = 255
# For each type of value, its greatest and half a unit in the last place: where rounding starts to overflow.
OVERFLOW = {DType.FP4E2M1: 7, DType.FP6E2M3: 7.75, DType.FP6E3M2: 30, DType.FP8E4M3: 464, DType.FP8E5M2: 61440}
OVERFLOW[DType.MXINT8] = 255 / 128


def by_block(values: View, scales: View) -> tuple[Expr, Expr]:
    """Both parts of a tensor, over `block_shape`."""
    return load(values.reshape(*block_shape(values.shape))), load(scales.reshape(*scales.shape, 1))


def store_blocks(writer: Writer, expr: Expr, shape: tuple[int, ...]) -> View:
    """Compute an expression over `block_shape(shape)`, and see it in `shape`."""
    return writer.copy(expr, block_shape(shape)).reshape(*shape)


def joined(values: Expr, scales: Expr) -> Expr:
    return values.unsigned("i16") | (scales.to("i16") << 8)


def join_blocks(c: Context, values: View, scales: View) -> View:
    """A block-scaled tensor from its parts. If all its readers can do with those, it is never stored."""
    view = store_blocks(c.writer, joined(*by_block(values, scales)), values.shape)
    c.block_parts[view] = values, scales
    return view


def split_blocks(c: Context, view: View) -> Sequence[View]:
    """The values and the scales of a block-scaled tensor."""
    firsts = view.cut(len(view.shape) - 1, 0, view.shape[-1] // BLOCK, BLOCK)
    return c.block_parts.get(view) or [
        c.writer.copy(load(view).to("i8"), view.shape),
        c.writer.copy((load(firsts) >> 8).to("i8"), scale_shape(view.shape)),
    ]


def quantise(c: Context, source: Value, dtype: DType) -> tuple[Expr, View]:
    """The values of `dtype` before they are rounded, over `block_shape`, and the codes of their scales.

    A scale is the least power of two that lets its block's greatest magnitude round to a value of the type. The
    difference of two floats' bits has the floor of the logarithm of their quotient in the exponent's place.
    """
    shape = block_shape(source.shape)
    x = c.decode(load(c.view(source).reshape(*shape)), source.dtype)
    greatest = load(c.writer.reduce(apply("abs", x), shape, len(shape) - 1, "max_propagate")).to("f64")
    too_large = int(np.float64(OVERFLOW[dtype]).view(np.int64)) + (dtype is DType.FP8E4M3)  # its tie rounds down
    code = (((greatest.bits("i64") - param(too_large, "i64")) >> 52) + 128).max(0).min(NAN_SCALE - 1)
    scales = c.writer.copy((greatest < np.inf).select(code, NAN_SCALE).to("i8"), (*shape[:-1], 1))
    inverse = (load(scales) ^ -1) - 1  # 254 less the code; NaN stays NaN
    return x * c.decode(inverse, DType.FP8UE8M0).to(x.lane), scales
