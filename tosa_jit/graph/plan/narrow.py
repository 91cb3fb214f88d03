"""Lets a product read the narrow constants that the setup would widen to fp32: the codes of int8 behind CAST and MUL,
of the MX formats, of fp8 or of bf16. The tile widens them in registers, by the same arithmetic."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from tosa_jit.dtypes import BLOCK
from tosa_jit.graph.plan.expr import Expr, element, load
from tosa_jit.graph.plan.records import Computation, Contraction, Factor, Map, Record, Scaling, target_of
from tosa_jit.graph.plan.views import Buffer, View
from tosa_jit.kernels.window import CHANNEL

LARGE = 1 << 16  # weights: fewer stay in the cache even as fp32, and are not worth widening in every tile
FEW_PIXELS = 12  # up to which a tile mostly waits for its weights
_LEAST_BLOCK = 16  # weights that share a scale
_SMALL_OFFSET = 1 << 23  # below which a code less its offset is exact in fp32


class _Widening(NamedTuple):
    """(template(codes) - offset) * scale."""

    codes: View
    template: Expr
    offset: Expr | None = None
    scale: Expr | None = None


class Widenings:
    """The maps of a setup that alone write their buffers."""

    def __init__(self, setup: Sequence[Computation]) -> None:
        writers = Counter(target_of(record).buffer for record in setup)
        self._maps = {x.target.buffer: x for x in setup if isinstance(x, Map) and writers[x.target.buffer] == 1}
        self.bypassed: set[Buffer] = set()

    def narrowed(self, record: Record) -> Record:
        """The same record, on the codes of its weights if it has such and gains by them."""
        if not isinstance(record, Contraction) or record.winograd or record.sums.lane != "f32":
            return record
        view, template = record.weights.view, record.weights.template
        if view.size < LARGE or not view.buffer.is_fixed:
            return record
        has_few_pixels = record.sums.size <= FEW_PIXELS * record.sums.shape[CHANNEL]
        if template.op == "element":
            return self._before_widening(record, has_few_pixels)
        if has_few_pixels and template.op == "decode" and view.itemsize == 1:
            return record._replace(scaling=Scaling(math.prod(view.shape[2:]), None, None))
        return _in_blocks(record) if has_few_pixels else record

    def _before_widening(self, record: Contraction, has_few_pixels: bool) -> Contraction:
        view = record.weights.view
        origin = self._maps.get(view.buffer)
        if not origin or origin.moved_by or origin.expr.checked or not (found := _widening(origin.expr)):
            return record
        codes = _as_weights(found.codes, origin.target, view)
        is_cheap = found.codes.itemsize == 2 and not (found.offset or found.scale)  # so that any product gains
        scaling = _scaling(found, origin.target, view) if has_few_pixels and not is_cheap else None
        if not codes or not (is_cheap or scaling):
            return record
        self.bypassed.add(view.buffer)
        return record._replace(weights=Factor(codes, found.template), scaling=scaling)


def _in_blocks(record: Contraction) -> Contraction:
    """Split a constant of a block-scaled type, each of whose elements holds a code and then its block's scale."""
    view, template = record.weights.view, record.weights.template
    is_whole = view.buffer.data is not None and view.is_dense and view.footprint == view.buffer.size
    if template.op != "mul" or not is_whole or view.shape[0] > 1 or view.shape[-1] % BLOCK:
        return record
    values, scale = template.args
    codes, depth = view._replace(lane="i8"), view.size // view.shape[1]
    firsts = view.reshape(*view.shape[:2], 1, 1, 1, depth).cut(5, 0, depth // BLOCK, BLOCK)
    weights = Factor(codes, Expr("decode", "f32", (element(codes),), values.detail))
    return record._replace(weights=weights, scaling=Scaling(BLOCK, None, scale.applied_to(load(firsts))))


def _widening(expr: Expr) -> _Widening | None:
    if expr.op != "mul":
        return _centring(expr)
    for values, scale in (expr.args, expr.args[::-1]):
        found = _centring(values)
        if found and all(view.footprint // view.itemsize < found.codes.size for view in scale.views()):
            return found._replace(scale=scale)
    return None


def _centring(expr: Expr) -> _Widening | None:
    """Codes, perhaps less an offset. A difference of small integers is the same if it is taken in fp32."""
    if expr.op == "convert" and expr.args[0].op == "sub" and expr.args[0].args[1].magnitude < _SMALL_OFFSET:
        values, offset = expr.args[0].args
        expr = values.to("f32") - offset.to("f32") if expr.args[0].lane == "i32" else expr
    found = _decoding(expr.args[0] if expr.op == "sub" else expr)
    return found and found._replace(offset=expr.args[1] if expr.op == "sub" else None)


def _decoding(expr: Expr) -> _Widening | None:
    if expr.op not in ("decode", "convert"):
        return None
    source = expr.args[0]
    if expr.op == "convert" and source.op == "convert" and source.lane in ("i16", "i32"):
        source = source.args[0]
    if source.op != "load" or (expr.op == "convert" and source.lane != "i8"):
        return None
    return _Widening(source.detail, Expr(expr.op, expr.lane, (element(source.detail),), expr.detail))


def _as_weights(operand: View, written: View, weights: View) -> View | None:
    """An operand of the map that has `written` a buffer, in the axes of other `weights` that are all of that buffer."""
    order = weights.memory_order
    for view in (written.permute(written.memory_order), weights.permute(order)):
        if not view.is_dense or view.footprint != view.buffer.size:
            return None
    moved = operand.expand(written.shape).permute(written.memory_order).try_reshape(weights.permute(order).shape)
    return moved and moved.permute([order.index(axis) for axis in range(len(order))])


def _scaling(found: _Widening, written: View, weights: View) -> Scaling | None:
    """With the longest blocks of depth in which neither the scale nor the offset changes."""
    channels, depth = weights.shape[1], weights.size // weights.shape[1]
    operands = [view for expr in (found.offset, found.scale) if expr for view in expr.views()]
    lengths = {length for length in (depth, *written.shape) if depth % length == 0 and length >= _LEAST_BLOCK}
    for length in sorted(lengths, reverse=True) if weights.shape[0] == 1 else ():
        if not (blocks := weights.try_reshape((channels, depth // length, length))):
            continue
        moved = {view: _as_weights(view, written, blocks) for view in operands}
        if all(view and not view.strides[2] for view in moved.values()):
            shape = (1, channels, 1, 1, 1, depth // length)
            firsts = {view: new.cut(2, 0, 1).reshape(*shape) for view, new in moved.items() if new}
            offset, scale = (expr and expr.map_views(firsts.__getitem__) for expr in (found.offset, found.scale))
            return Scaling(length, offset, scale)
    return None
