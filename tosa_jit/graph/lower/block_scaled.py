"""The draft's operators that take the values and the scales of blocks as two tensors."""

import math

import numpy as np

from tosa_jit.blocks import block_shape, scale_shape
from tosa_jit.dtypes import DType
from tosa_jit.graph.lower.blocks import NAN_SCALE, OVERFLOW, by_block, quantise, store_blocks
from tosa_jit.graph.lower.context import Context, lowers
from tosa_jit.graph.plan.expr import Expr, load
from tosa_jit.graph.plan.records import Branch
from tosa_jit.ir import Node, Value


@lowers("CAST_FROM_BLOCK_SCALED")
def _from_blocks(c: Context, node: Node) -> Expr:
    (values, scales), (output,) = node.inputs, node.outputs
    numbers = c.scaled(*by_block(c.view(values), c.view(scales)), values.dtype)
    return load(store_blocks(c.writer, c.encode(numbers, output), output.shape))


@lowers("CAST_TO_BLOCK_SCALED")
def _to_blocks(c: Context, node: Node) -> list[Expr]:
    output = node.outputs[0]
    values, scales = quantise(c, node.inputs[0], output.dtype)
    stored = store_blocks(c.writer, c.encode(values, output), output.shape)
    return [load(stored), load(scales.reshape(*scale_shape(output.shape)))]


def _decoded(c: Context, values: Value, scales: Value, dtype: DType) -> Value:
    """An operand in f64 is hardly ever needed, so it is not kept from run to run."""
    numbers = c.scaled(*by_block(c.view(values), c.view(scales)), values.dtype, wide=dtype is DType.FP64)
    decoded = c.writer.allocate(numbers.lane, block_shape(values.shape), fixed=numbers.is_fixed and dtype is DType.FP32)
    c.writer.write(decoded, numbers)
    return c.new_value(load(decoded.reshape(*values.shape)), dtype, values.shape)


def _product(c: Context, node: Node, dtype: DType) -> Expr:
    """Decode both operands to `dtype`, and multiply them on the tiles of that type."""
    operands = [_decoded(c, node.inputs[first], node.inputs[first + 1], dtype) for first in (0, 2)]
    zero = Value("", dtype, (1,), np.zeros(1, dtype.numpy))
    attrs = dict(zip(("pad", "stride", "dilation"), map(c.ints, node.inputs[5:]), strict=False))
    op = node.op.removesuffix("_BLOCK_SCALED")
    return c.lower_as(op, [*operands, *node.inputs[4:5], zero, zero], node.outputs[0], attrs)


def _may_overflow(c: Context, values: Value, scales: Value) -> Expr | None:
    """An i8 that is 1 if some scale can take a value beyond fp32. None if the scales are constants, and none can."""
    most = NAN_SCALE - math.frexp(OVERFLOW[values.dtype] + (values.dtype is DType.MXINT8))[1]  # it has -2
    view = c.dense(scales)
    if (known := view.known()) is not None and (known.view(np.uint8) + np.uint8(1)).max() <= most + 1:
        return None
    codes = load(view.reshape(view.size)).unsigned("i16")
    return load(c.writer.reduce(codes.between(most + 1, NAN_SCALE - 1).to("i8"), (view.size,), 0, "or"))


@lowers("MATMUL_T_BLOCK_SCALED", "CONV2D_BLOCK_SCALED")
def _multiply(c: Context, node: Node) -> Expr:
    """The specification multiplies the two scales first, so an operand beyond fp32 can still give a finite result.
    Such operands are rare, and are multiplied again in f64."""
    writer, output = c.writer, node.outputs[0]
    flags = [] if c.precise else [flag for k in (0, 2) if (flag := _may_overflow(c, *node.inputs[k : k + 2]))]
    if not flags:
        return _product(c, node, DType.FP32)
    if writer.is_folding:
        return _product(c, node, DType.FP64)
    result, condition = writer.allocate(c.lane(output), output.shape), writer.copy(flags[0] | flags[-1], (1,))
    writer.write(result, _product(c, node, DType.FP32))
    with writer.nested() as again:
        writer.write(result, _product(c, node, DType.FP64))
    writer.main.append(Branch(condition, tuple(again), (), writer.sources))
    return load(result)
