"""Records that some target, or all, run faster as several others. Each function writes those, and says if it did."""

import math

from tosa_jit.graph.plan.expr import Expr, element, load, param
from tosa_jit.graph.plan.records import Computation, Depthwise, Epilogue, Factor, Map, Pool, Reduce, Windowed
from tosa_jit.graph.plan.views import View
from tosa_jit.graph.plan.windows import Slide, Slides
from tosa_jit.graph.plan.writer import Writer
from tosa_jit.graph.schedule.sums import Output
from tosa_jit.kernels.lanes import is_float
from tosa_jit.kernels.pool import neutral_value
from tosa_jit.kernels.targets import Target
from tosa_jit.kernels.window import CHANNEL, HEIGHT, WIDTH

_FEW_CHANNELS = 8
_MOST_TAPS = 256  # whose weights are repeated along a row
_MANY = 4096  # elements, from which a step more can pay
_TRIVIAL = 3  # the weight of a load and one operation with a constant


def rewrite(writer: Writer, record: Computation, target: Target) -> bool:
    if target.slow_look_up and _store_indices_first(writer, record):
        return True
    return isinstance(record, Depthwise | Pool) and _slide_whole_rows(writer, record)


def _store_indices_first(writer: Writer, record: Computation) -> bool:
    """Where reading a table takes many instructions, other work beside them outgrows the core's window."""
    if isinstance(record, Map | Reduce):
        shape = record.shape if isinstance(record, Reduce) else record.target.shape
        indices = [index for index in _indices(record.expr) if index.weight > _TRIVIAL]
        if indices and math.prod(shape) >= _MANY:
            writer.add(record._replace(expr=record.expr.replace(indices[0], load(writer.realise(indices[0], shape)))))
            return True
    elif isinstance(record, Windowed) and record.epilogue and record.sums.size >= _MANY:
        target, expr = record.epilogue
        for index in _indices(expr):
            stored = writer.allocate(index.lane, target.shape)
            rest = expr.replace(index, load(stored))
            if record.sums.buffer not in rest.buffers():
                writer.add(record._replace(epilogue=Epilogue(stored, index)))
                writer.write(target, rest)
                return True
    return False


def _indices(expr: Expr) -> list[Expr]:
    return [node.args[0] for node in expr.nodes() if node.op == "look_up"]


def _slide_whole_rows(writer: Writer, record: Depthwise | Pool) -> bool:
    """With too few channels to fill a vector, take each padded row as the channels of one pixel."""
    (deep, high, wide), (_, _, height, width, channels) = record.slides, record.input.view.shape
    is_compact = high.span(high.outputs) * wide.span(wide.outputs) <= 4 * height * width
    if not (channels < _FEW_CHANNELS <= wide.outputs // 2 and wide.stride == 1 and is_compact):
        return False
    if record.slides.taps > _MOST_TAPS:
        return False
    padded, row = _padded(writer, record), wide.outputs * channels
    size = padded.itemsize
    rows = padded.moved((*padded.shape[:3], wide.span(1), row), (*padded.strides[:3], channels * size, size))
    x, slides = (
        Factor(rows, element(rows), record.input.zero_point),
        Slides(deep, high._replace(pad=0), Slide(1, wide.taps, 1, wide.dilation)),
    )
    sums = writer.allocate(record.sums.lane, (*record.sums.shape[:3], 1, row))

    def repeated(values: Expr, *taps: int) -> View:
        moved = values.map_views(lambda view: view.expand((1, 1, *taps, channels)).reshape(*taps, 1, channels))
        return writer.copy(moved, (*taps, wide.outputs, channels)).reshape(*taps, row)

    if isinstance(record, Depthwise):
        weights = record.weights._replace(view=repeated(load(record.weights.view), high.taps, wide.taps))
        bias = record.bias if record.bias.is_constant else load(repeated(record.bias, 1, 1).reshape(1, 1, 1, 1, row))
        writer.add(record._replace(sums=sums, input=x, slides=slides, weights=weights, bias=bias, epilogue=None))
    else:
        writer.add(record._replace(sums=sums, input=x, slides=slides, epilogue=None))
    target, expr, placeholder = Output.of(record)
    writer.write(
        target, expr.map_views(lambda view: sums.reshape(*target.shape) if view.buffer is placeholder else view)
    )
    return True


def _padded(writer: Writer, record: Depthwise | Pool) -> View:
    """The input with its padding. Narrow floats are decoded, and integers keep their zero point."""
    x, (_, high, wide), lane = record.input, record.slides, record.input.template.lane
    shape = (*x.view.shape[:HEIGHT], high.span(high.outputs), wide.span(wide.outputs), x.view.shape[CHANNEL])
    view, inside = x.view, (padded := writer.allocate(lane, shape))
    if isinstance(record, Pool) and record.combine != "add":
        writer.fill(padded, neutral_value(record.combine, lane))
    else:
        writer.write(padded, param(0, lane) if is_float(lane) else x.zero_point.to(lane))
    for axis, pad in ((HEIGHT, high.pad), (WIDTH, wide.pad)):
        count = min(view.shape[axis] + pad, padded.shape[axis]) - max(pad, 0)
        view, inside = view.cut(axis, max(-pad, 0), count), inside.cut(axis, max(pad, 0), count)
    if min(inside.shape) > 0:
        writer.write(inside, x.template.applied_to(load(view)))
    return padded
