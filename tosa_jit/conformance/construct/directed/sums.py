"""Aims for the convolutions and the matrix products."""

import math
from typing import Any, NamedTuple

from tosa_jit.conformance.construct.case import Case
from tosa_jit.conformance.construct.directed.aims import SIGNS, Bench, aim, floats, having, integers
from tosa_jit.conformance.construct.directed.edges import BYTE, WORD, edges, few_edges
from tosa_jit.conformance.construct.directed.unary import ZERO_POINTS
from tosa_jit.datagen import Constant, Fixed, Lazy
from tosa_jit.datagen.values import Number, finite_limits
from tosa_jit.dtypes import DType, Shape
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


def weight_type_of(b: Bench) -> DType:
    return b.row.types["B_t" if b.operator.family == "matmul" else "weight_t"]


class Layer:
    """The shapes of a convolution or a product. Each output channel sums over `depth` and the kernel.

    A product has one axis, its rows. A depthwise convolution has `depth` channels, each with `width` outputs.
    """

    def __init__(self, b: Bench, *axes: Axis, batch: int = 1, depth: int = 1, width: int = 1) -> None:
        self.b, self.is_product = b, b.operator.family == "matmul"
        self.weight_type = weight_type_of(b)
        rank = 1 if self.is_product else b.operator.inputs[0].min_rank - 2
        self.axes = [*[Axis()] * rank, *axes][-rank:]
        if b.op in SLIDING.split():
            self.axes = [axis.travelling_exactly() for axis in self.axes]
        kernel = tuple(axis.kernel for axis in self.axes)
        self.input: Shape = (batch, *(axis.size for axis in self.axes), depth)
        self.weight: Shape = {
            "MATMUL": (batch, depth, width),
            "MATMUL_T": (batch, width, depth),
            "DEPTHWISE_CONV2D": (*kernel, depth, width),
        }.get(b.op, (width, *kernel, depth))
        self.channels = width * depth if b.op == "DEPTHWISE_CONV2D" else width

    @classmethod
    def summing(cls, b: Bench, terms: int, rows: int = 1, width: int = 1) -> "Layer":
        """`rows` by `width` sums, each of `terms` products or a few less. Each row's inputs lie together."""
        if b.operator.family == "matmul":
            return cls(b, Axis(rows), depth=terms, width=width)
        if b.op != "DEPTHWISE_CONV2D":
            taps = -(-terms // _MAX_DEPTH)
            return cls(b, Axis(taps, taps), batch=rows, depth=terms // taps, width=width)
        height = math.isqrt(terms) if terms > LEVELS["8k"].MAX_KERNEL else 1
        return cls(b, *(Axis(size, size) for size in (height, terms // height)), batch=rows, width=width)

    def uniform_weights(self, values: list[Number]) -> Lazy:
        """All the weights of output channel `k` are `values[k]`."""
        if self.b.op in ("MATMUL", "DEPTHWISE_CONV2D"):
            return Fixed(self.weight, self.weight_type, values)
        return self.b.runs(self.weight, [(x, math.prod(self.weight) // len(values)) for x in values], self.weight_type)

    def uniform_rows(self, values: list[Number]) -> Lazy:
        return self.b.runs(self.input, [(x, math.prod(self.input) // len(values)) for x in values])

    def case(self, x: Lazy, weight: Lazy, bias: Lazy | None = None, points: tuple[int, int] = (0, 0)) -> Case:
        """Zero points are left out where the type has none."""
        b = self.b
        points = points[0] * (b.dtype is DType.INT8), points[1] * (self.weight_type is DType.INT8)
        if self.is_product:
            return b.case(x, weight, *points)
        _, _, stride, dilation, before, after = zip(*self.axes, strict=True)
        pad = [side for sides in zip(before, after, strict=True) for side in sides]
        attrs: dict[str, Any] = {"out_pad": pad} if b.op == "TRANSPOSE_CONV2D" else {"pad": pad, "dilation": dilation}
        return b.case(x, weight, bias or Constant((self.channels,), b.result, 0), *points, stride=stride, **attrs)

    def varied_case(self, biases: int | None = None) -> Case:
        """Floats are all positive, so that the accuracy rule, which scales with magnitudes, hides little."""
        b, shape = self.b, (biases or self.channels,)
        if b.dtype.is_float:
            x, weight = b.random(self.input, 0, 2), b.random(self.weight, 0, 2, self.weight_type)
            return self.case(x, weight, b.random(shape, 1, 16, b.result))
        x, weight = b.varied(self.input), b.varied(self.weight, self.weight_type)
        return self.case(
            x, weight, b.random(shape, -WORD, WORD, b.result), (b.c.pick((-1, 1)) * b.c.integer(1, 127), 0)
        )


@aim(PRODUCTS, integers, SIGNS)
def widest_sum(b: Bench, sign: int) -> Case:
    """So many large products of one sign that the sum needs the accumulator's top bit. Its low bits are random.

    A zero point doubles int8 inputs. The positive sum of 8-bit weights does without, and has more terms instead.
    """
    low, high = b.dtype.limits
    weight_low = weight_type_of(b).limits[0]
    has_point = b.dtype is DType.INT8 and (sign < 0 or weight_type_of(b) is DType.INT4)
    point = (high if sign > 0 else low) * has_point
    greatest_product = max(point - low, high - point) * -weight_low
    layer = Layer.summing(b, min(b.result.limits[1] // greatest_product, MAX_TERMS))
    inputs = (low, low - low // 16) if sign > 0 else (high - high // 16, high)
    weight = b.random(layer.weight, weight_low, weight_low + max(1, -weight_low // 16), layer.weight_type)
    return layer.case(b.random(layer.input, *inputs), weight, points=(point, 0))


@aim(PRODUCTS, integers, {"plain": (0, 0)})
@aim(PRODUCTS, having(DType.INT8), ZERO_POINTS)
def extreme_factors(b: Bench, points: tuple[int, int]) -> Case:
    """Rows and channels that hold one extreme value each. The bias takes a result to each end of its type."""
    layer = Layer.summing(b, b.past(4 * BYTE), rows=2, width=4)
    terms, weights = math.prod(layer.input) // 2, [*layer.weight_type.limits] * 2
    centred = [x - points[0] for x in b.dtype.limits]
    sums = [[terms * x * (w - points[1] * (layer.weight_type is DType.INT8)) for x in centred] for w in weights]
    low, high = b.result.limits
    biases = [low - min(*each, 0) for each in sums[:2]] + [high - max(*each, 0) for each in sums[2:]]
    x, weight = layer.uniform_rows([*b.dtype.limits]), layer.uniform_weights([*weights])
    return layer.case(x, weight, b.listed(biases, b.result), points)


@aim(SLIDING, integers, {"mixed": False, "least": True})
def extreme_windows(b: Bench, is_uniform: bool) -> Case:
    """The 3x3 layer for which backends have paths of their own, such as Winograd's, whose sums grow further."""
    same = Axis(9, 3, before=1, after=1)
    layer = Layer(b, same, same, depth=b.past(32), width=1 if b.op == "DEPTHWISE_CONV2D" else b.past(0))
    x, weight = (
        b.choice(shape, dtype.limits[: 1 if is_uniform else 2], dtype)
        for shape, dtype in ((layer.input, b.dtype), (layer.weight, layer.weight_type))
    )
    return layer.case(x, weight, points=(127, 0))


@aim(PRODUCTS)
def single_products(b: Bench) -> Case:
    """Every edge times each of a few. With one term, the accuracy rule of floats is at its tightest."""
    inputs, weights = edges(b.dtype), few_edges(weight_type_of(b))
    layer = Layer.summing(b, 1, len(inputs), len(weights))
    return layer.case(Fixed(layer.input, b.dtype, inputs), layer.uniform_weights([*weights]), points=(1, 0))


@aim(PRODUCTS, floats, {"factors": False, "bias": True})
def every_bit_of(b: Bench, has_bias: bool) -> Case:
    """Single products of full significands, over the whole range in which they stay finite."""
    layer = Layer.summing(b, 1, b.past(32), b.past(32))
    top = math.sqrt(finite_limits(b.result)[1] / 4)
    x, weight = b.magnitudes(layer.input, -top, top), b.magnitudes(layer.weight, -top, top, layer.weight_type)
    return layer.case(x, weight, b.magnitudes((layer.channels,), -top, top, b.result) if has_bias else None)


def with_last_term(b: Bench, shape: Shape) -> Lazy:
    """Three equal parts: all ones, zeros that end in a large value, and ones that end in NaN.

    The accuracy rule lets a long float sum lose a term unseen, but not its only term, and not a NaN.
    """
    size = math.prod(shape) // 3
    return b.runs(shape, [(1, size), (0, size - 1), (256, 1), (1, size - 1), (math.nan, 1)])


def _deep(b: Bench, layer: Layer) -> Case:
    if b.dtype.is_int:
        return layer.varied_case()
    return layer.case(with_last_term(b, layer.input), b.random(layer.weight, 0.5, 1, layer.weight_type))


@aim(PRODUCTS, variants={"32": 0, "256": BYTE, "4096": 16 * BYTE})
def deeper_than(b: Bench, terms: int) -> Case:
    return _deep(b, Layer.summing(b, b.past(terms), rows=3, width=2))


@aim(CONVOLUTIONS, variants=AXES)
@aim("CONV3D", variants={"d": -3})
def long_kernel(b: Bench, place: int) -> Case:
    size = b.past(BYTE)
    return _deep(b, Layer(b, *along(place, Axis(1 if b.op == "TRANSPOSE_CONV2D" else size, size)), batch=3))


def along(place: int, axis: Axis) -> list[Axis]:
    """The last axes of an image that has only this one."""
    return [axis] + [Axis()] * (-1 - place)


@aim(PRODUCTS)
def many_channels(b: Bench) -> Case:
    if b.op == "DEPTHWISE_CONV2D":
        return Layer(b, Axis(2, 2), Axis(4, 2), batch=2, depth=b.past(BYTE)).varied_case()
    return Layer(b, Axis(5), batch=2, depth=3, width=b.past(BYTE)).varied_case()


@aim(PRODUCTS)
def many_batches(b: Bench) -> Case:
    return Layer(b, Axis(2), batch=b.past(BYTE), depth=2, width=2).varied_case()


@aim(CONVOLUTIONS, variants=AXES)
@aim("MATMUL MATMUL_T", variants={"y": -1})
def long(b: Bench, place: int) -> Case:
    return Layer(b, *along(place, Axis(b.past(WORD), 2))).varied_case()


@aim(CONVOLUTIONS, variants=AXES)
@aim("CONV3D", variants={"d": -3})
def far_apart(b: Bench, place: int) -> Case:
    """A stride, a dilation and paddings that each need more than 8 bits."""
    axis = Axis(4 * BYTE, 2, *(b.past(BYTE) for _ in range(4)))
    axis = axis._replace(size=3) if b.op == "TRANSPOSE_CONV2D" else axis
    return Layer(b, *along(place, axis), depth=2, width=2).varied_case()


@aim(SLIDING)
def mostly_padding(b: Bench) -> Case:
    """The kernel is larger than the image, and some windows lie wholly in the padding."""
    axes = [Axis(2, 3, before=1, after=3), Axis(2, 3, before=4, after=1), Axis(3, 5, before=2, after=9)]
    return Layer(b, *axes, depth=2, width=2).varied_case()


@aim("TRANSPOSE_CONV2D")
def cropped(b: Bench) -> Case:
    """The output is cut by the most that is allowed on one side of each axis, and has gaps and a margin."""
    return Layer(
        b, Axis(3, 4, 1, before=-3, after=2), Axis(3, 3, 5, before=4, after=-2), depth=2, width=2
    ).varied_case()


@aim(CONVOLUTIONS, variants={"pointwise": 1, "dilated": 2})
def strided(b: Bench, kernel: int) -> Case:
    """Each axis has a stride and a dilation of its own. One bias serves all channels."""
    steps = zip(b.c.shuffled((2, 3, 5)), b.c.shuffled((2, 3, 4)), strict=True)
    axes = [Axis(7, kernel, stride, dilation) for stride, dilation in steps]
    return Layer(b, *axes, depth=2, width=3).varied_case(biases=1)
