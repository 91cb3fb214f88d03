"""MATMUL and MATMUL_T."""

import math

from tosa_jit.dtypes import Shape
from tosa_jit.graph.lower.context import Context, lowers
from tosa_jit.graph.lower.sums import Sum, image
from tosa_jit.graph.passes.storage import Role
from tosa_jit.graph.plan.expr import Expr, load
from tosa_jit.graph.plan.views import View
from tosa_jit.graph.plan.windows import Slide, Slides
from tosa_jit.ir import Node, Value


def _vector_product(total: Sum, a: View, b: View, is_turned: bool) -> Expr:
    """A product that uses each element of a matrix once, and so is not worth packing: multiply and reduce in place.

    The operands have depth as their last axis. The graph, not the layout that fusion left, chooses the order of terms.
    """
    b = b.reshape(b.shape[0], 1, *b.shape[1:])
    order = (0, 1, 2, 3) if b.shape[2] == 1 or (total.w in total.c.transposed) != is_turned else (0, 1, 3, 2)
    terms = total.input(a.permute(order)).numbers(total.lane) * total.weights(b.permute(order)).numbers(total.lane)
    shape = tuple([max(a.shape[axis], b.shape[axis]) for axis in order])
    return load(total.c.writer.reduce(terms, shape, order.index(3), "add").reshape(*total.output.shape))


def _matrices(c: Context, value: Value, batches: Shape) -> View:
    """A matrix operand with its batch axes broadcast to `batches` and merged."""
    view = c.view(value).expand((*batches, *value.shape[-2:]))
    return c.writer.reshaped(view, (math.prod(batches), *value.shape[-2:]))


@lowers("MATMUL", "MATMUL_T", role=Role.TILE)
def _matmul(c: Context, node: Node) -> Expr:
    (left, right), batches = node.inputs[:2], node.outputs[0].shape[:-2]
    a = image(c, _matrices(c, left, batches))
    b = _matrices(c, right, batches if math.prod(right.shape[:-2]) > 1 else right.shape[:-2])
    b = b.permute((0, 2, 1)) if node.op == "MATMUL" else b
    (batch, _, _, rows, depth), total = a.shape, Sum(c, node, b.shape[2])
    if total.is_float and (b.shape[1] == 1 or (rows == 1 and not b.buffer.is_fixed)):
        return total.finish(_vector_product(total, a.reshape(batch, rows, 1, depth), b, node.op == "MATMUL_T"))
    if not b.strides[0]:  # one matrix, repeated for every batch entry
        b = b.cut(0, 0, 1)
    slides, weights = Slides(Slide(1), Slide(1), Slide(rows)), total.weights(b.reshape(*b.shape[:2], 1, 1, 1, depth))
    if total.lane != "i64" or b.lane != "i16":
        return total.finish(total.contract(a, slides, weights, "matmul"))
    # i32 lanes cannot add up products of two int16, so B goes a byte at a time.
    upper, lower = (
        total.contract(a, slides, weights._replace(template=part), "matmul")
        for part in (weights.template >> 8, weights.template & 255)
    )
    return total.finish((upper << 8) + lower)
