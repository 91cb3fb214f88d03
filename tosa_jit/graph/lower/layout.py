"""Operators that move elements. Most become views, or make their producers write in the right place."""

import math
from collections.abc import Sequence

from tosa_jit.dtypes import Shape
from tosa_jit.graph.lower.context import Context, lowers
from tosa_jit.graph.passes.storage import Role
from tosa_jit.graph.plan.expr import Expr, confined, load, param, position, take
from tosa_jit.graph.plan.views import View
from tosa_jit.graph.plan.writer import is_innermost, natural_order
from tosa_jit.ir import Node, Value
from tosa_jit.kernels.elementwise import MOST_INTERLEAVED

_MANY_PIXELS = 1024


class Reshaped(Expr):
    """Loads a copy that was made only because strides could not give `original` a new shape in place of `old_shape`.

    A reader that can do with the original takes that, and the copy is dropped if none needs it.
    """

    __slots__ = ("old_shape", "original")

    def __init__(self, copy: View, original: Expr, old_shape: Shape) -> None:
        super().__init__("load", copy.lane, (), copy, copy.buffer.limits)
        self.original, self.old_shape = original, old_shape


def before_reshape(expr: Expr, shape: Shape) -> tuple[Expr, Shape]:
    """The same elements in the same order, without a copy that only reshapes them; and the shape that they have."""
    return (expr.original, expr.old_shape) if isinstance(expr, Reshaped) else (expr, shape)


def reshaped(c: Context, view: View, shape: Shape, original: Expr | None = None) -> Expr:
    """`original` is what the view holds, if that has only now been stored."""
    result, original = c.writer.reshaped(view, shape), original if original and not original.checked else load(view)
    is_in_place = result.buffer is view.buffer and original.op == "load"
    return load(result) if is_in_place or view.buffer.is_fixed else Reshaped(result, original, view.shape)


@lowers("RESHAPE", "IDENTITY", role=Role.MOVE)
def _reshape(c: Context, node: Node) -> Expr:
    source, shape = node.inputs[0], node.outputs[0].shape
    given = c.expr(source)
    original, old_shape = before_reshape(given, source.shape)
    if same := original.try_reshape(old_shape, shape):
        return same
    if isinstance(given, Reshaped):
        return Reshaped(c.writer.reshaped(given.detail, shape), original, old_shape)
    return reshaped(c, c.view(source), shape, given)


@lowers("RESHAPE_BLOCK_SCALED")
def _reshape_blocks(c: Context, node: Node) -> list[Expr]:
    pairs = zip(node.inputs, node.outputs, strict=False)
    return [load(c.writer.reshaped(c.view(part), output.shape)) for part, output in pairs]


@lowers("TRANSPOSE", role=Role.MOVE)
def _transpose(c: Context, node: Node) -> Expr:
    given, shape, perms = c.expr(node.inputs[0]), node.inputs[0].shape, node.attrs["perms"]
    result = _permuted(given, shape, perms)
    moved = len(shape) - min([axis for axis, other in enumerate(perms) if axis != other], default=0)  # last axes
    if not isinstance(given, Reshaped) or given.old_shape[-moved:] != shape[-moved:]:
        return result
    kept = len(given.old_shape) - moved
    order = [*range(kept), *[axis + len(given.old_shape) - len(shape) for axis in perms[-moved:]]]
    old_shape = tuple([given.old_shape[axis] for axis in order])
    return Reshaped(result.detail, _permuted(given.original, given.old_shape, order), old_shape)


def _permuted(expr: Expr, shape: Shape, order: Sequence[int]) -> Expr:
    return expr.map_views(lambda view: view.expand(shape).permute(order))


@lowers("SLICE")
def _slice(c: Context, node: Node) -> Expr:
    view = c.view(node.inputs[0])
    for axis, (start, count) in enumerate(zip(c.ints(node.inputs[1]), node.outputs[0].shape, strict=True)):
        view = view.cut(axis, start, count)
    return load(view)


@lowers("REVERSE")
def _reverse(c: Context, node: Node) -> Expr:
    view, axis = c.view(node.inputs[0]), node.attrs["axis"]
    return load(view.cut(axis, view.shape[axis] - 1, view.shape[axis], -1))


@lowers("TILE")
def _tile(c: Context, node: Node) -> Expr:
    view, shape = c.view(node.inputs[0]), node.outputs[0].shape
    sizes = tuple([size for old, new in zip(view.shape, shape, strict=True) for size in (new // old, old)])
    repeated = view.moved(sizes, tuple([stride for step in view.strides for stride in (0, step)]))
    return load(c.writer.reshaped(repeated, shape))


def _has_few_channels(c: Context, shape: Shape, main: Value) -> bool:
    """Whether a result has long rows of pixels so narrow that they are written whole, and not a piece at a time."""
    is_narrow = len(shape) > 1 and shape[-1] <= MOST_INTERLEAVED and math.prod(main.shape[:-1]) >= _MANY_PIXELS
    return is_narrow and natural_order(c.expr(main), main.shape) == list(range(len(shape)))


def _with_channels(rest: Expr, part: View, first: int, shape: Shape) -> Expr:
    """`part` from channel `first` on, and `rest` in the other channels."""
    axis, count = len(shape) - 1, part.shape[-1]
    channel = position(shape, axis, "i64") - param(first, "i64")
    offset = confined(channel, count) * param(part.strides[axis] // part.itemsize, "i64")
    picked = take(part.cut(axis, 0, 1), offset) if count > 1 else load(part)
    return channel.between(0, param(count - 1, "i64")).select(picked, rest)


@lowers("CONCAT")
def _concat(c: Context, node: Node) -> Expr:
    output, axis, start = node.outputs[0], node.attrs["axis"], 0
    largest = max(node.inputs, key=lambda value: value.size)
    if axis == output.rank - 1 and _has_few_channels(c, output.shape, largest):
        result = param(0, c.lane(output))
        for view in map(c.view, node.inputs):
            result, start = _with_channels(result, view, start, output.shape), start + view.shape[axis]
        return load(c.writer.copy(result, output.shape))
    parts, order = [c.expr(value) for value in node.inputs], natural_order(c.expr(largest), largest.shape)
    if largest.shape[axis] == 1 and largest.size >= _MANY_PIXELS and is_innermost(axis, order, output.shape):
        order = [axis, *[other for other in order if other != axis]]  # a transposing copy interleaves planes faster
    limits = min(part.low for part in parts), max(part.high for part in parts)
    target = c.writer.allocate(c.lane(output), output.shape, order, limits=limits)
    for value, part in zip(node.inputs, parts, strict=True):
        c.writer.write(target.cut(axis, start, value.shape[axis]), part)
        start += value.shape[axis]
    return load(target)


@lowers("PAD")
def _pad(c: Context, node: Node) -> Expr:
    x, output, filler = node.inputs[0], node.outputs[0], c.scalar(node.inputs[2])
    inside = target = c.writer.allocate(c.lane(output), output.shape, natural_order(c.expr(x), x.shape))
    given, shape, befores = c.expr(x), x.shape, [*c.ints(node.inputs[1])[::2]]
    if shape[-1] < output.shape[-1] and _has_few_channels(c, output.shape, x):
        shape = (*shape[:-1], output.shape[-1])
        given = _with_channels(filler, c.view(x), befores.pop(), shape)
    for axis, before in enumerate(befores):
        end = before + shape[axis]
        for start, count in ((0, before), (end, output.shape[axis] - end)):
            if count:
                c.writer.write(inside.cut(axis, start, count), filler)
        inside = inside.cut(axis, before, shape[axis])
    c.writer.write(inside, given)
    return load(target)
