"""MATMUL and MATMUL_T."""

import math

from tosa_jit.dtypes import DType, Shape
from tosa_jit.graph.lower.context import Context, lowers
from tosa_jit.graph.lower.layout import before_reshape
from tosa_jit.graph.lower.sums import Sum, image
from tosa_jit.graph.passes.storage import Role
from tosa_jit.graph.plan.expr import Expr, load
from tosa_jit.graph.plan.views import View
from tosa_jit.graph.plan.windows import Slide, Slides
from tosa_jit.ir import Node, Value

_PANEL_ROWS = 16  # of a matrix, from which it fills the vectors of a panel


def _vector_product(total: Sum, a: View, is_turned: bool) -> Expr:
    """A product that uses each element of a matrix once, and so is not worth packing: multiply and reduce in place.

    `a` has the axes batch, row and depth. The graph, not the layout that fusion left, chooses the order of terms.
    """
    c, (_, rows, depth), columns = total.c, a.shape, total.output.shape[-1]
    b, batches = _second_operand(c, total.w, total.output.shape[:-2], is_read_once=rows == 1)
    outer = range(len(batches))
    axes = (*outer, len(outer), len(outer) + 1) if is_turned else (*outer, len(outer) + 1, len(outer))
    b = b.map_views(lambda view: view.permute(axes).reshape(*batches, 1, columns, depth))
    x = total.input(a.reshape(*batches, rows, 1, depth)).numbers(total.lane)
    w = c.decode(b, total.w.dtype).to(total.lane)
    terms, shape = x * (w if total.is_float else w - total.weight_zp), [*batches, rows, columns, depth]
    order = list(range(len(shape)))
    if columns > 1 and (total.w in c.transposed) == is_turned:
        order[-2:] = order[-1], order[-2]
    terms = terms.map_views(lambda view: view.expand(tuple(shape)).permute(order))
    sums = c.writer.reduce(terms, tuple([shape[axis] for axis in order]), order.index(len(shape) - 1), "add")
    return load(c.writer.reshaped(sums, total.output.shape))


def _second_operand(c: Context, value: Value, batches: Shape, is_read_once: bool) -> tuple[Expr, Shape]:
    """B, with views of its full shape, and its batch axes.

    If each element is read once, it is not stored first. So attention reads a KV cache where it is, through a scale and
    through the TILE and RESHAPE that repeat its heads.
    """
    b, shape = before_reshape(c.expr(value), value.shape)
    if not is_read_once or value.shape[:-2] != batches or shape[-2:] != value.shape[-2:]:
        b, shape = load(c.view(value)), (*batches, *value.shape[-2:])
    return b.map_views(lambda view: view.expand(shape)), shape[:-2]


def _with_sides_swapped(c: Context, node: Node) -> Expr:
    """A matrix by one column, as that column by the matrix, whose constants are then packed as weights."""
    (left, right, left_zp, right_zp), output = node.inputs, node.outputs[0]
    shape = (*right.shape[:-2], 1, left.shape[-1])
    vector = c.new_value(load(c.view(right).reshape(*shape)), right.dtype, shape)
    row = Value("", output.dtype, (*output.shape[:-2], 1, output.shape[-2]))
    product = c.lower_as("MATMUL_T", [vector, left, right_zp, left_zp], row, node.attrs)
    return product.map_views(lambda view: view.expand(row.shape).reshape(*output.shape))


def _matrices(c: Context, value: Value, batches: Shape) -> View:
    """A matrix operand with its batch axes broadcast to `batches` and merged."""
    view = c.view(value, any_order=len(batches) == 1).expand((*batches, *value.shape[-2:]))
    return c.writer.reshaped(view, (math.prod(batches), *value.shape[-2:]))


@lowers("MATMUL", "MATMUL_T", role=Role.TILE)
def _matmul(c: Context, node: Node) -> Expr:
    (left, right), (*_, rows, columns), batches = node.inputs[:2], node.outputs[0].shape, node.outputs[0].shape[:-2]
    if columns == 1 and rows >= _PANEL_ROWS and left.dtype is DType.INT8 and c.expr(left).is_fixed:
        return _with_sides_swapped(c, node)
    a = image(c, _matrices(c, left, batches))
    batch, depth = a.shape[0], a.shape[-1]
    total = Sum(c, node, depth)
    if total.lane != "i64" and (columns == 1 or (rows == 1 and not c.expr(right).is_fixed)):
        return total.finish(_vector_product(total, a.reshape(batch, rows, depth), node.op == "MATMUL_T"))
    b = _matrices(c, right, batches if math.prod(right.shape[:-2]) > 1 else right.shape[:-2])
    b = b.permute((0, 2, 1)) if node.op == "MATMUL" else b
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
