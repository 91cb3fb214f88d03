"""Aims for the convolutions and the matrix products."""

import math
from typing import Any, NamedTuple

from tosa_jit.conformance.construct.case import Case
from tosa_jit.conformance.construct.directed.aims import SIGNS, AimedSketch, aim, floats, having, integers
from tosa_jit.conformance.construct.directed.edges import BYTE, WORD, edges, few_edges
from tosa_jit.conformance.construct.directed.unary import ZERO_POINTS
from tosa_jit.datagen import Constant, Fixed, Lazy
from tosa_jit.datagen.values import Number, finite_limits
from tosa_jit.dtypes import DType, Shape
from tosa_jit.kernels.integers import ceil_div
from tosa_jit.spec import LEVELS

SLIDING = "CONV2D CONV3D DEPTHWISE_CONV2D"
CONVOLUTIONS = f"{SLIDING} TRANSPOSE_CONV2D"
PRODUCTS = f"{CONVOLUTIONS} MATMUL MATMUL_T"
# Of one sum. These fill an int32, whatever the factors. Filling an int48 from 8-bit weights would take 2^25.
MAX_TERMS = 1_250_000
_MAX_DEPTH = WORD // 2  # longer sums go through the kernel too, since many backends limit the size of an axis
AXES = {"y": -2, "x": -1}


class Axis(NamedTuple):
    """One spatial axis of a window operator. `size` is the input's."""

    size: int = 1
    kernel: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0
    after: int = 0

    def travelling_exactly(self) -> "Axis":
        """With the input lengthened until the stride divides the window's travel."""
        travel = self.size - 1 + self.before + self.after - (self.kernel - 1) * self.dilation
        return self._replace(size=self.size + (-travel % self.stride if travel >= 0 else -travel))


def weight_type_of(s: AimedSketch) -> DType:
    return s.row.types["B_t" if s.operator.family == "matmul" else "weight_t"]


class Layer:
    """The shapes of a convolution or a product. Each output channel sums over `depth` and the kernel.

    A product has one axis, its rows. A depthwise convolution has `depth` channels, each with `width` outputs.
    """

    def __init__(self, s: AimedSketch, *axes: Axis, batch: int = 1, depth: int = 1, width: int = 1) -> None:
        self.sketch, self.is_product = s, s.operator.family == "matmul"
        self.weight_type = weight_type_of(s)
        rank = 1 if self.is_product else s.operator.inputs[0].min_rank - 2
        self.axes = [*[Axis()] * rank, *axes][-rank:]
        if s.op in SLIDING.split():
            self.axes = [axis.travelling_exactly() for axis in self.axes]
        kernel = tuple(axis.kernel for axis in self.axes)
        self.input: Shape = (batch, *(axis.size for axis in self.axes), depth)
        self.weight: Shape = {
            "MATMUL": (batch, depth, width),
            "MATMUL_T": (batch, width, depth),
            "DEPTHWISE_CONV2D": (*kernel, depth, width),
        }.get(s.op, (width, *kernel, depth))
        self.channels = width * depth if s.op == "DEPTHWISE_CONV2D" else width

    @classmethod
    def summing(cls, s: AimedSketch, terms: int, rows: int = 1, width: int = 1) -> "Layer":
        """`rows` by `width` sums, each of `terms` products or a few less. Each row's inputs lie together."""
        if s.operator.family == "matmul":
            return cls(s, Axis(rows), depth=terms, width=width)
        if s.op != "DEPTHWISE_CONV2D":
            taps = ceil_div(terms, _MAX_DEPTH)
            return cls(s, Axis(taps, taps), batch=rows, depth=terms // taps, width=width)
        height = math.isqrt(terms) if terms > LEVELS["8k"].MAX_KERNEL else 1
        return cls(s, *(Axis(size, size) for size in (height, terms // height)), batch=rows, width=width)

    def uniform_weights(self, values: list[Number]) -> Lazy:
        """All the weights of output channel `k` are `values[k]`."""
        if self.sketch.op in ("MATMUL", "DEPTHWISE_CONV2D"):
            return Fixed(self.weight, self.weight_type, values)
        count = math.prod(self.weight) // len(values)
        return self.sketch.runs(self.weight, [(x, count) for x in values], self.weight_type)

    def uniform_rows(self, values: list[Number]) -> Lazy:
        return self.sketch.runs(self.input, [(x, math.prod(self.input) // len(values)) for x in values])

    def case(self, x: Lazy, weight: Lazy, bias: Lazy | None = None, points: tuple[int, int] = (0, 0)) -> Case:
        """Zero points are left out where the type has none."""
        s = self.sketch
        points = points[0] * (s.dtype is DType.INT8), points[1] * (self.weight_type is DType.INT8)
        if self.is_product:
            return s.case(x, weight, *points)
        _, _, stride, dilation, before, after = zip(*self.axes, strict=True)
        pad = [side for sides in zip(before, after, strict=True) for side in sides]
        attrs: dict[str, Any] = {"out_pad": pad} if s.op == "TRANSPOSE_CONV2D" else {"pad": pad, "dilation": dilation}
        return s.case(x, weight, bias or Constant((self.channels,), s.result, 0), *points, stride=stride, **attrs)

    def varied_case(self, biases: int | None = None) -> Case:
        """Floats are all positive, so that the accuracy rule, which scales with magnitudes, hides little."""
        s, shape = self.sketch, (biases or self.channels,)
        if s.dtype.is_float:
            x, weight = s.random(self.input, 0, 2), s.random(self.weight, 0, 2, self.weight_type)
            return self.case(x, weight, s.random(shape, 1, 16, s.result))
        x, weight = s.varied(self.input), s.varied(self.weight, self.weight_type)
        bias = s.random(shape, -WORD, WORD, s.result)
        input_zp = s.choices.pick((-1, 1)) * s.choices.integer(1, 127)
        return self.case(x, weight, bias, (input_zp, 0))


@aim(PRODUCTS, integers, SIGNS)
def widest_sum(s: AimedSketch, sign: int) -> Case:
    """So many large products of one sign that the sum needs the accumulator's top bit. Its low bits are random.

    A zero point doubles int8 inputs. The positive sum of 8-bit weights does without, and has more terms instead.
    """
    low, high = s.dtype.limits
    weight_low = weight_type_of(s).limits[0]
    has_point = s.dtype is DType.INT8 and (sign < 0 or weight_type_of(s) is DType.INT4)
    point = (high if sign > 0 else low) * has_point
    greatest_product = max(point - low, high - point) * -weight_low
    layer = Layer.summing(s, min(s.result.limits[1] // greatest_product, MAX_TERMS))
    inputs = (low, low - low // 16) if sign > 0 else (high - high // 16, high)
    weight = s.random(layer.weight, weight_low, weight_low + max(1, -weight_low // 16), layer.weight_type)
    return layer.case(s.random(layer.input, *inputs), weight, points=(point, 0))


@aim(PRODUCTS, integers, {"plain": (0, 0)})
@aim(PRODUCTS, having(DType.INT8), ZERO_POINTS)
def extreme_factors(s: AimedSketch, points: tuple[int, int]) -> Case:
    """Rows and channels that hold one extreme value each. The bias takes a result to each end of its type."""
    layer = Layer.summing(s, s.past(4 * BYTE), rows=2, width=4)
    terms, weights = math.prod(layer.input) // 2, [*layer.weight_type.limits] * 2
    centred = [x - points[0] for x in s.dtype.limits]
    sums = [[terms * x * (w - points[1] * (layer.weight_type is DType.INT8)) for x in centred] for w in weights]
    low, high = s.result.limits
    biases = [low - min(*each, 0) for each in sums[:2]] + [high - max(*each, 0) for each in sums[2:]]
    x, weight = layer.uniform_rows([*s.dtype.limits]), layer.uniform_weights([*weights])
    return layer.case(x, weight, s.listed(biases, s.result), points)


@aim(SLIDING, integers, {"mixed": False, "least": True})
def extreme_windows(s: AimedSketch, is_uniform: bool) -> Case:
    """The 3x3 layer for which backends have paths of their own, such as Winograd's, whose sums grow further."""
    same = Axis(9, 3, before=1, after=1)
    layer = Layer(s, same, same, depth=s.past(32), width=1 if s.op == "DEPTHWISE_CONV2D" else s.past(0))
    x, weight = (
        s.choice(shape, dtype.limits[: 1 if is_uniform else 2], dtype)
        for shape, dtype in ((layer.input, s.dtype), (layer.weight, layer.weight_type))
    )
    return layer.case(x, weight, points=(127, 0))


@aim(PRODUCTS)
def single_products(s: AimedSketch) -> Case:
    """Every edge times each of a few. With one term, the accuracy rule of floats is at its tightest."""
    inputs, weights = edges(s.dtype), few_edges(weight_type_of(s))
    layer = Layer.summing(s, 1, len(inputs), len(weights))
    return layer.case(Fixed(layer.input, s.dtype, inputs), layer.uniform_weights([*weights]), points=(1, 0))


@aim(PRODUCTS, floats, {"factors": False, "bias": True})
def every_bit_of(s: AimedSketch, has_bias: bool) -> Case:
    """Single products of full significands, over the whole range in which they stay finite."""
    layer = Layer.summing(s, 1, s.past(32), s.past(32))
    top = math.sqrt(finite_limits(s.result)[1] / 4)
    x, weight = s.magnitudes(layer.input, -top, top), s.magnitudes(layer.weight, -top, top, layer.weight_type)
    return layer.case(x, weight, s.magnitudes((layer.channels,), -top, top, s.result) if has_bias else None)


def with_last_term(s: AimedSketch, shape: Shape) -> Lazy:
    """Three equal parts: all ones, zeros that end in a large value, and ones that end in NaN.

    The accuracy rule lets a long float sum lose a term unseen, but not its only term, and not a NaN.
    """
    size = math.prod(shape) // 3
    return s.runs(shape, [(1, size), (0, size - 1), (256, 1), (1, size - 1), (math.nan, 1)])


def _deep(s: AimedSketch, layer: Layer) -> Case:
    if s.dtype.is_int:
        return layer.varied_case()
    return layer.case(with_last_term(s, layer.input), s.random(layer.weight, 0.5, 1, layer.weight_type))


@aim(PRODUCTS, variants={"32": 0, "256": BYTE, "4096": 16 * BYTE})
def deeper_than(s: AimedSketch, terms: int) -> Case:
    return _deep(s, Layer.summing(s, s.past(terms), rows=3, width=2))


@aim(CONVOLUTIONS, variants=AXES)
@aim("CONV3D", variants={"d": -3})
def long_kernel(s: AimedSketch, place: int) -> Case:
    size = s.past(BYTE)
    return _deep(s, Layer(s, *along(place, Axis(1 if s.op == "TRANSPOSE_CONV2D" else size, size)), batch=3))


def along(place: int, axis: Axis) -> list[Axis]:
    """The last axes of an image that has only this one."""
    return [axis] + [Axis()] * (-1 - place)


@aim(PRODUCTS)
def many_channels(s: AimedSketch) -> Case:
    if s.op == "DEPTHWISE_CONV2D":
        return Layer(s, Axis(2, 2), Axis(4, 2), batch=2, depth=s.past(BYTE)).varied_case()
    return Layer(s, Axis(5), batch=2, depth=3, width=s.past(BYTE)).varied_case()


@aim(PRODUCTS)
def many_batches(s: AimedSketch) -> Case:
    return Layer(s, Axis(2), batch=s.past(BYTE), depth=2, width=2).varied_case()


@aim(CONVOLUTIONS, variants=AXES)
@aim("MATMUL MATMUL_T", variants={"y": -1})
def long(s: AimedSketch, place: int) -> Case:
    return Layer(s, *along(place, Axis(s.past(WORD), 2))).varied_case()


@aim(CONVOLUTIONS, variants=AXES)
@aim("CONV3D", variants={"d": -3})
def far_apart(s: AimedSketch, place: int) -> Case:
    """A stride, a dilation and paddings that each need more than 8 bits."""
    axis = Axis(4 * BYTE, 2, *(s.past(BYTE) for _ in range(4)))
    axis = axis._replace(size=3) if s.op == "TRANSPOSE_CONV2D" else axis
    return Layer(s, *along(place, axis), depth=2, width=2).varied_case()


@aim(SLIDING)
def mostly_padding(s: AimedSketch) -> Case:
    """The kernel is larger than the image, and some windows lie wholly in the padding."""
    axes = [Axis(2, 3, before=1, after=3), Axis(2, 3, before=4, after=1), Axis(3, 5, before=2, after=9)]
    return Layer(s, *axes, depth=2, width=2).varied_case()


@aim("TRANSPOSE_CONV2D")
def cropped(s: AimedSketch) -> Case:
    """The output is cut by the most that is allowed on one side of each axis, and has gaps and a margin."""
    axes = Axis(3, 4, 1, before=-3, after=2), Axis(3, 3, 5, before=4, after=-2)
    return Layer(s, *axes, depth=2, width=2).varied_case()


@aim(CONVOLUTIONS, variants={"pointwise": 1, "dilated": 2})
def strided(s: AimedSketch, kernel: int) -> Case:
    """Each axis has a stride and a dilation of its own. One bias serves all channels."""
    steps = zip(s.choices.shuffled((2, 3, 5)), s.choices.shuffled((2, 3, 4)), strict=True)
    axes = [Axis(7, kernel, stride, dilation) for stride, dilation in steps]
    return Layer(s, *axes, depth=2, width=3).varied_case(biases=1)
