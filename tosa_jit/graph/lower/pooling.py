"""AVG_POOL2D and MAX_POOL2D."""

import functools
import itertools
from collections.abc import Iterator

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.graph.lower.context import Context, lowers
from tosa_jit.graph.lower.elementwise import extreme
from tosa_jit.graph.lower.scaling import scale
from tosa_jit.graph.lower.sums import image, is_column, laid_flat, slides_of
from tosa_jit.graph.passes.storage import Role
from tosa_jit.graph.plan.expr import Expr, apply, element, load, param
from tosa_jit.graph.plan.ranges import Range
from tosa_jit.graph.plan.records import Factor, Pool
from tosa_jit.graph.plan.windows import Slide, Slides
from tosa_jit.ir import Node
from tosa_jit.kernels.integers import ceil_div
from tosa_jit.kernels.lanes import LIMITS, Lane

_MOST_COUNTS = 1 << 14  # output pixels that each have a divisor of their own
_FEW_TAPS = 16
_SEPARATION_GAIN = 2  # in comparisons, from which a maximum is taken along the rows and then along the columns


def _input(c: Context, node: Node) -> tuple[Factor, Slides]:
    x = image(c, c.view(node.inputs[0]))
    slides = zip(slides_of(node, node.attrs["kernel"]), x.shape[1:4], strict=True)
    return Factor(x, c.decode(element(x), node.inputs[0].dtype)), Slides(*[s.trimmed(size)[0] for s, size in slides])


def _pool(c: Context, x: Factor, slides: Slides, combine: str, lane: Lane, limits: Range | None = None) -> Expr:
    batch, _, *sizes = slides.output_shape(x.view, x.view.shape[4])
    if is_column(x.view, slides):
        view, slides = laid_flat(x.view, slides)
        x = x._replace(view=view)
    sums = c.writer.allocate_sums(lane, slides.output_shape(x.view, x.view.shape[4]), limits)
    c.writer.add(Pool(sums, x, slides, combine, None, c.writer.sources))
    return load(sums.reshape(batch, *sizes))


@lowers("MAX_POOL2D", role=Role.TILE)
def _maximum(c: Context, node: Node) -> Expr:
    x, slides = _input(c, node)
    lane, (deep, high, wide), (_, _, height, _, channels) = x.template.lane, slides, x.view.shape
    combine, output = extreme("max", node, lane), node.outputs[0]
    if channels == 1 and wide.stride > 1 and slides.taps <= _FEW_TAPS and not slides.overhang(x.view):
        return c.encode(functools.reduce(functools.partial(apply, combine), _taps(x, slides)), output)
    if _SEPARATION_GAIN * (height * wide.taps + high.outputs * high.taps) < high.outputs * slides.taps:
        rows = _pool(c, x, Slides(deep, Slide(height), wide), combine, lane)
        x, slides = Factor.plain(image(c, rows.detail)), Slides(deep, high, Slide(wide.outputs))
    return c.encode(_pool(c, x, slides, combine, lane), output)


def _taps(x: Factor, slides: Slides) -> Iterator[Expr]:
    """What each tap reads. One channel fills no vector, but a map of these runs along the width."""
    _, high, wide = slides
    for down, across in itertools.product(range(high.taps), range(wide.taps)):
        view = x.view.cut(2, down, high.outputs, high.stride).cut(3, across, wide.outputs, wide.stride)
        yield x.template.applied_to(load(view.reshape(view.shape[0], *view.shape[2:])))


def _counts(slide: Slide, extent: int) -> Array:
    """How many inputs each output has along one axis; one number if they all have the same."""
    starts = np.arange(slide.outputs if slide.overhang(extent) else 1) * slide.stride - slide.pad
    counts: Array = np.minimum(starts + slide.taps, extent) - np.maximum(starts, 0)
    return counts[:1] if (counts == counts[0]).all() else counts


def _regions(slide: Slide, extent: int) -> list[tuple[int, Slide]]:
    """Cut an axis where its windows stop and start to meet padding. Each part comes with its first output."""
    inside = ceil_div(slide.pad, slide.stride), (extent + slide.pad - slide.taps) // slide.stride + 1
    cuts = sorted({0, slide.outputs, *[min(max(cut, 0), slide.outputs) for cut in inside]})
    return [(first, slide.part(first, end - first)) for first, end in itertools.pairwise(cuts)]


@lowers("AVG_POOL2D", role=Role.TILE)
def _average(c: Context, node: Node) -> Expr:
    """A large image is pooled in up to nine regions, so that only its corners need a divisor for each pixel."""
    (x, slides), output = _input(c, node), node.outputs[0]
    x = x._replace(zero_point=c.zero_point(node.inputs[1], "input_zero_point"))
    output_zp = c.zero_point(node.inputs[2], "output_zero_point")
    if not slides.overhang(x.view) or slides.high.outputs * slides.wide.outputs <= _MOST_COUNTS:
        return _means(c, node, x, slides, output_zp)
    result = c.writer.allocate(c.lane(output), output.shape)
    for (top, high), (left, wide) in itertools.product(*map(_regions, slides[1:], x.view.shape[2:4])):
        region = result.cut(1, top, high.outputs).cut(2, left, wide.outputs)
        c.writer.write(region, _means(c, node, x, Slides(slides.deep, high, wide), output_zp))
    return load(result)


def _means(c: Context, node: Node, x: Factor, slides: Slides, output_zp: Expr) -> Expr:
    output, lane = node.outputs[0], x.template.lane
    counts = np.outer(*map(_counts, slides[1:], x.view.shape[2:4]))[None, :, :, None]
    if output.dtype.is_float:
        return c.encode(_pool(c, x, slides, "add", lane) / param(counts, lane), output)
    bound = slides.taps * (255 if output.dtype.bits == 8 else 1 << 15)
    sums = _pool(c, x, slides, "add", "i32" if bound <= LIMITS["i32"][1] else "i64", (-bound, bound))
    sums = sums.require_between(*LIMITS["i32"], c.check("sum_overflows", "the sum"))
    bits = np.frexp(counts - 1)[1].astype(np.int64)
    mean = scale(sums, (((1 << 30) + 1) << bits) // counts, 30 + bits, double_round=False)
    return (mean.assume(-1 << 16, 1 << 16).to("i32") + output_zp).saturate(c.lane(output))


@lowers("AVG_POOL2D_ADAPTIVE", "MAX_POOL2D_ADAPTIVE", role=Role.TILE)
def _adaptive(c: Context, node: Node) -> Expr:
    window = dict(zip(("kernel", "stride", "pad"), map(c.ints, node.inputs[-3:]), strict=True))
    return c.lower_as(node.op.removesuffix("_ADAPTIVE"), node.inputs[:-3], node.outputs[0], node.attrs | window)
