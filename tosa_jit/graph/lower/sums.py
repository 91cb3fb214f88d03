"""What convolutions, matrix products and pooling share: sums of products around zero points."""

from collections.abc import Sequence

from tosa_jit.dtypes import DType
from tosa_jit.graph.lower.context import Context
from tosa_jit.graph.lower.elementwise import checked
from tosa_jit.graph.lower.winograd import winograd_size
from tosa_jit.graph.plan.expr import Expr, element, load, param
from tosa_jit.graph.plan.records import Contraction, Factor
from tosa_jit.graph.plan.views import View
from tosa_jit.graph.plan.windows import Slide, Slides
from tosa_jit.ir import Node, Value
from tosa_jit.kernels.lanes import LIMITS

_I32_MAX = LIMITS["i32"][1]


def image(c: Context, view: View) -> View:
    """An input with the axes batch, depth, height, width and channel, its channels adjacent."""
    if view.shape[-1] > 1 and view.strides[-1] != view.itemsize:
        view = c.writer.copy(load(view), view.shape)
    return view.reshape(view.shape[0], *[1] * (5 - len(view.shape)), *view.shape[1:])


def slides_of(node: Node, taps: Sequence[int]) -> Slides:
    attrs, outputs = node.attrs, node.outputs[0].shape[1:-1]
    fields = outputs, taps, attrs["stride"], attrs.get("dilation", (1, 1)), attrs["pad"][::2]
    return Slides(*[Slide(1)] * (3 - len(taps)), *[Slide(*axis) for axis in zip(*fields, strict=True)])


def is_column(x: View, slides: Slides) -> bool:
    """Whether an image is one pixel wide. Windows over each channel are faster along a row, so it is `laid_flat`."""
    return x.shape[3] == 1 < x.shape[2] and slides.wide == Slide(1)


def laid_flat(x: View, slides: Slides) -> tuple[View, Slides]:
    return x.permute((0, 1, 3, 2, 4)), Slides(slides.deep, slides.wide, slides.high)


def trimmed(x: View, slides: Slides, weights: View) -> tuple[Slides, View]:
    """Drop the taps that meet only padding, from the slides and from the three axes before the weights' last."""
    kept = []
    for axis, slide in enumerate(slides):
        slide, first = slide.trimmed(x.shape[1 + axis])
        weights = weights.cut(len(weights.shape) - 4 + axis, first, slide.taps)
        kept.append(slide)
    return Slides(*kept), weights


class Sum:
    """The arithmetic of bias + sum((x - input_zp) * (w - weight_zp)) over `terms` terms, for one node."""

    def __init__(self, c: Context, node: Node, terms: int) -> None:
        self.c, self.node, self.output = c, node, node.outputs[0]
        self.x, self.w, *bias, input_zp, weight_zp = node.inputs
        self.input_zp = c.zero_point(input_zp, "input_zero_point")
        self.weight_zp = c.zero_point(weight_zp, "weight_zero_point")
        self.is_float, self.bound = self.x.dtype.is_float, 0
        if self.is_float:
            self.lane = "f64" if c.precise or self.x.dtype is DType.FP64 else "f32"
        else:
            self.bound = terms * self._magnitude(self.x, self.input_zp) * self._magnitude(self.w, self.weight_zp)
            self.lane = "i32" if self.bound <= _I32_MAX else "i64"
        self._bias = param(0, self.lane if self.is_float else c.lane(self.output))
        if bias:
            self._bias = c.decode(load(c.view(bias[0]).reshape(1, 1, 1, 1, bias[0].size)), self.output.dtype)
        # Sums start from the bias unless that could overflow. Then it is added afterwards, with checks.
        self._starts_with_bias = self.is_float or self.bound + self._bias.magnitude <= _I32_MAX
        self.start = self._bias.to(self.lane) if self._starts_with_bias else param(0, self.lane)

    def _magnitude(self, value: Value, zero_point: Expr) -> int:
        elements = self.c.expr(value)
        centred = Expr("element", elements.lane, (), None, (elements.low, elements.high)).to("i32") - zero_point
        return centred.magnitude

    def input(self, view: View) -> Factor:
        return Factor(view, self.c.decode(element(view), self.x.dtype), self.input_zp)

    def weights(self, view: View) -> Factor:
        return Factor(view, self.c.decode(element(view), self.w.dtype), self.weight_zp)

    def allocate(self, shape: tuple[int, ...]) -> View:
        limits = None if self.is_float else (self.start.low - self.bound, self.start.high + self.bound)
        return self.c.writer.allocate_sums(self.lane, shape, limits)

    def contraction(self, sums: View, x: View, slides: Slides, weights: Factor, kernel: str = "conv") -> Contraction:
        slides, kept = trimmed(x, slides, weights.view)
        weights, writer = weights._replace(view=kept), self.c.writer
        may_transform = self.lane == "f32" and not self.node.attrs.get("local_bound", True) and not writer.is_folding
        size = winograd_size(self.c.evaluator, x, slides, weights) if may_transform else 0
        return Contraction(
            sums, self.input(x), slides, weights, self.start, self.bound, kernel, size, None, writer.sources
        )

    def contract(self, x: View, slides: Slides, weights: Factor, kernel: str = "conv") -> Expr:
        """Add a contraction, and return its sums in the output's shape."""
        sums = self.allocate(slides.output_shape(x, weights.view.shape[1]))
        self.c.writer.add(self.contraction(sums, x, slides, weights, kernel))
        return self.read(sums)

    def read(self, sums: View) -> Expr:
        return load(sums.reshape(*self.output.shape))

    def finish(self, sums: Expr) -> Expr:
        """The output, from the sums."""
        c, output = self.c, self.output
        if self.is_float:
            return c.encode(sums, output)
        if self._starts_with_bias:
            return sums.to(c.lane(output))
        check, shape = c.check("sum_overflows", "the sum"), (1,) * (output.rank - 1)
        bias = self._bias.map_views(lambda view: view.reshape(*shape, view.size))
        sums = sums.assume(-self.bound, self.bound).require_between(*output.dtype.limits, check).to(c.lane(output))
        return checked("add", sums, bias, check).require_between(*output.dtype.limits, check)
