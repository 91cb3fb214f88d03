"""AVG_POOL2D and MAX_POOL2D."""

import functools
import math

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.graph.lower.accumulate import deferred, image, slides_of
from tosa_jit.graph.lower.context import Context, lowers
from tosa_jit.graph.lower.elementwise import extreme
from tosa_jit.graph.lower.scaling import scale
from tosa_jit.graph.passes.fusion import Role
from tosa_jit.graph.tensor import channelwise
from tosa_jit.graph.tensor.expr import Expr, load, param
from tosa_jit.graph.tensor.views import LIMITS, View
from tosa_jit.graph.tensor.windows import Slide, Source
from tosa_jit.ir import Node


def _source(c: Context, node: Node) -> Source:
    x, dtype = image(c, node.inputs[0]), node.inputs[0].dtype
    slides = slides_of(node, node.attrs["kernel"])
    kept = tuple([slide.trimmed(extent)[0] for slide, extent in zip(slides, x.shape[1:4], strict=True)])
    lane = c.decode(load(x), dtype).lane
    return Source(x, kept, lane, functools.partial(c.decode, dtype=dtype) if lane != x.lane else None)


def _pool(c: Context, node: Node, source: Source, combine: str, initial: Expr) -> Expr:
    def emit(target: View, expr: Expr, sums: View) -> None:
        channelwise.slide(c.program, source, channelwise.Sweep(combine, initial), target, expr, sums.buffer)

    return deferred(initial.lane, source.result_shape(source.view.shape[4]), node.outputs[0], emit)


@lowers("MAX_POOL2D", role=Role.TILE)
def _maximum(c: Context, node: Node) -> Expr:
    source = _source(c, node)
    combine = extreme("max", node, source.lane)
    least = {"max_ignore": math.nan, "max_propagate": -math.inf}.get(combine) or LIMITS[source.lane][0]
    return c.encode(_pool(c, node, source._replace(fill=least), combine, param(least, source.lane)), node.outputs[0])


def _counts(slide: Slide, extent: int) -> Array:
    """How many inputs each output has along one axis; one number if they all have the same."""
    starts = np.arange(slide.outputs) * slide.stride - slide.pad
    counts: Array = np.minimum(starts + slide.taps, extent) - np.maximum(starts, 0)
    return counts[:1] if (counts == counts[0]).all() else counts


@lowers("AVG_POOL2D", role=Role.TILE)
def _average(c: Context, node: Node) -> Expr:
    source, output = _source(c, node), node.outputs[0]
    input_zp = c.zero_point(node.inputs[1], "input_zero_point")
    output_zp = c.zero_point(node.inputs[2], "output_zero_point")
    counts = np.outer(*map(_counts, source.slides[1:], source.view.shape[2:4]))[None, :, :, None]
    if output.dtype.is_float:
        return c.encode(_pool(c, node, source, "add", param(0, source.lane)) / param(counts, source.lane), output)

    start = 0
    if input_zp.is_constant:
        source, start = source._replace(fill=input_zp.detail), -input_zp.detail * source.taps
    else:
        source = source._replace(lane="i16", convert=lambda x: x.to("i16") - input_zp.to("i16"))
    bound = source.taps * (255 if output.dtype.bits == 8 else 1 << 15)
    sums = _pool(c, node, source, "add", param(start, "i32" if bound <= LIMITS["i32"][1] else "i64"))
    sums = sums.assume(-bound, bound).require_between(*LIMITS["i32"], c.site("sum_overflows", "the sum"))
    bits = np.frexp(counts - 1)[1].astype(np.int64)
    mean = scale(sums, (((1 << 30) + 1) << bits) // counts, 30 + bits, double_round=False)
    return (mean.assume(-1 << 16, 1 << 16).to("i32") + output_zp).saturate(c.lane(output))


@lowers("AVG_POOL2D_ADAPTIVE", "MAX_POOL2D_ADAPTIVE", role=Role.TILE)
def _adaptive(c: Context, node: Node) -> Expr:
    window = dict(zip(("kernel", "stride", "pad"), map(c.ints, node.inputs[-3:]), strict=True))
    return c.lower_as(node.op.removesuffix("_ADAPTIVE"), node.inputs[:-3], node.outputs[0], node.attrs | window)
