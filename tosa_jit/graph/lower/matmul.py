"""MATMUL and MATMUL_T."""

import copy
import math

from tosa_jit.dtypes import Shape
from tosa_jit.graph.lower.accumulate import Sum, image
from tosa_jit.graph.lower.context import Context, lowers
from tosa_jit.graph.lower.dense import Dense
from tosa_jit.graph.passes.fusion import Role
from tosa_jit.graph.tensor import maps
from tosa_jit.graph.tensor.expr import Expr, load
from tosa_jit.graph.tensor.views import View
from tosa_jit.graph.tensor.windows import Slide
from tosa_jit.ir import Node, Value


def _vector_product(total: Sum, a: View, b: View, is_turned: bool) -> Expr:
    """A product that uses each element of a matrix once, and so is not worth packing: multiply and reduce in place.

    The operands have depth as their last axis. The graph, not the layout that fusion left, chooses the order of terms.
    """
    b = b.reshape(b.shape[0], 1, *b.shape[1:])
    order = (0, 1, 2, 3) if b.shape[2] == 1 or (total.w in total.c.transposed) != is_turned else (0, 1, 3, 2)
    terms = total.centred(load(a.permute(order)), total.x, total.input_zp, total.lane)
    terms *= total.weights(b.permute(order), total.lane)
    shape = tuple([max(a.shape[axis], b.shape[axis]) for axis in order])
    return load(maps.reduce(total.c.program, terms, shape, order.index(3), "add").reshape(*total.output.shape))


def _matrices(c: Context, value: Value, batches: Shape) -> View:
    """A matrix operand with its batch axes broadcast to `batches` and merged."""
    view = c.view(value).expand((*batches, *value.shape[-2:]))
    with c.program.once(view.buffer.setup):
        return maps.reshaped(c.program, view, (math.prod(batches), *value.shape[-2:]))


@lowers("MATMUL", "MATMUL_T", role=Role.TILE)
def _matmul(c: Context, node: Node) -> Expr:
    (left, right), batches = node.inputs[:2], node.outputs[0].shape[:-2]
    a = _matrices(c, left, batches)
    a = image(c, c.define(Expr("load", a.lane, (), a), left.dtype, a.shape))
    b = _matrices(c, right, batches if math.prod(right.shape[:-2]) > 1 else right.shape[:-2])
    b = b.permute((0, 2, 1)) if node.op == "MATMUL" else b
    w = b.reshape(*b.shape[:2], 1, 1, 1, b.shape[2])
    dense, slides = Dense(c, node, b.shape[2]), (Slide(1), Slide(1), Slide(a.shape[3]))
    if dense.is_float and (b.shape[1] == 1 or (a.shape[3] == 1 and not b.buffer.setup)):
        rows = a.reshape(a.shape[0], a.shape[3], 1, b.shape[2])
        return dense.finish(_vector_product(dense, rows, b, is_turned=node.op == "MATMUL_T"))
    if dense.lane != "i64" or b.lane != "i16":
        return dense.finish(dense.sums(a, slides, w))
    upper = copy.copy(dense)  # i32 lanes cannot add up products of two int16, so B goes a byte at a time
    dense.part, upper.part = (lambda weights: weights & 255), (lambda weights: weights >> 8)
    high = maps.settled(c.program, upper.sums(a, slides, w))
    return dense.finish((high << 8) + dense.sums(a, slides, w))
