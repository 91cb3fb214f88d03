"""Arguments for the operators that slide a window over an image, or resample it."""

import math

from tosa_jit.conformance.construct.data import Domain, sum_of_products
from tosa_jit.conformance.construct.sketch import Arguments, Sketch
from tosa_jit.dtypes import DType
from tosa_jit.ir import Value
from tosa_jit.kernels.integers import ceil_div
from tosa_jit.spec import Operator, Row
from tosa_jit.spec.resize import MAX_NUMERATOR

_MOST_TERMS_WITH_ZERO_POINT = 16_000  # a longer sum could overflow if its weights had a zero point


def _axis(s: Sketch, size: int, pooling: bool, usual: int | None, large: bool) -> tuple[int, int, int, int, int]:
    """Kernel, stride, dilation and padding before and after for one axis, such that the window travels exactly."""
    c = s.choices
    kernel, stride, dilation = c.pick((1, 3, 2, 3, 4, 5, 7)[: None if large else 4]), c.pick((1, 1, 2, 3)), 1
    if usual:
        kernel, stride = usual, 1 if "same" in s.style.fixed else c.pick((1, 2))
    elif large and s.style.oversize and c.chance(25):
        kernel, stride = c.pick(((c.integer(8, 24), stride), (kernel, c.integer(4, min(size + 4, 8192)))))
    if not pooling and c.chance(25):
        dilation = c.integer(1, s.style.max_dilation)
    extent = (kernel - 1) * dilation + 1
    most = kernel - 1 if pooling else min(extent + 1, 6 if large else 2)
    before, after = ((extent - 1) // 2, extent // 2) if usual else (c.integer(0, most), c.integer(0, most))
    after = max(after, extent - size - before)
    over = (size + before + after - extent) % stride
    if over <= after:
        after -= over
    elif not pooling or after + stride - over < kernel:
        after += stride - over
    else:
        stride = 1
    return kernel, stride, dilation, before, after


def _geometry(s: Sketch, x: Value, pooling: bool) -> Arguments:
    """Half the time, a square window with the padding that networks use."""
    usual = s.given("same", s.choices.pick((1, 3, None, None, 5, None, 3)))
    small = s.choices.shuffled(range(x.rank - 2))[: 2 * (x.rank > 4)]  # in three dimensions, work grows fast
    axes = [_axis(s, size, pooling, usual, axis not in small) for axis, size in enumerate(x.shape[1:-1])]
    kernel, stride, dilation, before, after = zip(*axes, strict=True)
    pad = tuple(side for pair in zip(before, after, strict=True) for side in pair)
    chosen = {"kernel": kernel, "stride": stride, "pad": pad} | ({} if pooling else {"dilation": dilation})
    return {name: s.given(name, value) for name, value in chosen.items()}


def pool(s: Sketch, operator: Operator, row: Row, x: Value) -> Arguments:
    return _geometry(s, x, pooling=True)


def factor_domain(dtype: DType, terms: int, result: DType) -> Domain:
    """Weights for which a sum of `terms` products leaves room for a bias, whatever the other factors are."""
    if dtype.is_float:
        return sum_of_products(dtype, terms, result)
    top = max(1, min(dtype.limits[1] + 1, (result.limits[1] >> 1) // (terms << (8 if result is DType.INT32 else 15))))
    return Domain(max(-top, dtype.limits[0]), min(top, dtype.limits[1]))


def _filters(s: Sketch, operator: Operator, row: Row, x: Value, kernel: tuple[int, ...], spread: int = 1) -> Arguments:
    weight_t, out_t, channels = row.types["weight_t"], row.types["out_t"], x.shape[-1]
    if operator.name == "DEPTHWISE_CONV2D":
        times = s.given("channels", s.choices.pick((1, 1, 1, 2, 3)) * channels) // channels
        shape, outputs, terms = (*kernel, channels, times), channels * times, math.prod(kernel)
    else:
        terms = math.prod(kernel) * channels
        outputs = s.given("channels", s.size(min(4 * s.room(spread * x.size // channels), 16 * s.room(terms))))
        shape = (outputs, *kernel, channels)
    weights = factor_domain(weight_t, terms, out_t)
    top = 1 << s.choices.pick((10, 15, out_t.bits - 3))
    if weight_t.is_mx:
        biases = sum_of_products(out_t, terms, out_t)._replace(special=())
    else:
        biases = Domain(weights.low, weights.high) if out_t.is_float else Domain(-top, top)
    arguments: Arguments = {
        "weight": s.tensor(weight_t, shape, weights, constant_percent=65),
        "bias": s.tensor(out_t, (1 if s.choices.chance(15) else outputs,), biases, constant_percent=75),
    }
    if terms > _MOST_TERMS_WITH_ZERO_POINT or s.choices.chance(60):
        arguments["weight_zp"] = 0
    return arguments


def convolution(s: Sketch, operator: Operator, row: Row, x: Value) -> Arguments:
    geometry = _geometry(s, x, pooling=False)
    return _filters(s, operator, row, x, geometry.pop("kernel")) | geometry


def transpose_convolution(s: Sketch, operator: Operator, row: Row, x: Value) -> Arguments:
    c, most = s.choices, 9 if s.style.oversize and s.choices.chance(25) else 4
    kernel = s.given("kernel", (c.integer(1, most), c.integer(1, most)))
    stride = s.given("stride", (c.integer(1, most - 1), c.integer(1, most - 1)))
    out_pad: list[int] = []
    for size, taps, step in zip(x.shape[1:3], kernel, stride, strict=True):
        sides = [c.pick((0, c.integer(1 - taps, 3))) for _ in range(2)]
        out_pad += sides if (size - 1) * step + taps + sum(sides) > 0 else [0, 0]
    geometry = {"stride": stride, "out_pad": s.given("pad", out_pad)}
    return _filters(s, operator, row, x, kernel, math.prod(stride)) | geometry


def matmul(s: Sketch, operator: Operator, row: Row, x: Value) -> Arguments:
    *batches, rows, depth = x.shape
    width, dtype = s.size(4 * s.room(math.prod(batches) * max(rows, depth))), row.types["B_t"]
    if operator.name == "MATMUL_T_BLOCK_SCALED":
        batches = [s.choices.pick((batches[0], 1))]
    elif s.style.draft or operator.name == "MATMUL_T":
        batches = [s.choices.pick((size, 1, max(size, 2))) for size in batches][s.choices.pick((0, 0, 1)) :]
        if len(batches) == x.rank - 2 and x.rank < 6 and s.choices.chance(15):
            batches.insert(0, 2)
    shape = (*batches, depth, width) if operator.name == "MATMUL" else (*batches, width, depth)
    domain = factor_domain(dtype, depth, row.types["out_t"])
    return {"B": s.partner(dtype, shape, domain)} | ({"B_zp": 0} if depth > _MOST_TERMS_WITH_ZERO_POINT else {})


def _resampling(s: Sketch, size: int, most: int, axis: int) -> tuple[int, int, int, int]:
    """Numerator, denominator, offset and border for one axis, giving about `most` outputs at the most."""
    c = s.choices
    numerator = c.pick((2, 4, 1, 3, c.integer(1, 32), c.integer(1, MAX_NUMERATOR)))
    least = min(ceil_div(numerator * (size + 1), most), 16 * numerator - 1)
    denominator = c.integer(least, max(least, min(c.pick((2, 2, 16)) * numerator - 1, 16 * numerator - 1)))
    numerator, denominator = s.given("scale", (numerator, denominator) * 2)[2 * axis : 2 * axis + 2]
    offset = c.pick(
        (0, (denominator - numerator) // 2, c.integer(-numerator, numerator), c.integer(0, 16 * numerator - 1))
    )
    border = s.given("border", (c.integer(-2 * numerator, numerator - 1),) * 2)[axis]
    if (size - 1) * numerator - offset + border < 0:
        offset, border = 0, max(border, 0)
    over = ((size - 1) * numerator - offset + border) % denominator
    if offset + over < 16 * numerator:
        return numerator, denominator, offset + over, border
    return numerator, denominator, offset + over - denominator, border


def resize(s: Sketch, operator: Operator, row: Row, x: Value) -> Arguments:
    growth = 4 if x.size <= s.style.max_elements or s.style.shape else 1
    (y_n, y_d, y_offset, y_border), (x_n, x_d, x_offset, x_border) = (
        _resampling(s, size, max(1, min(s.style.max_resize - 1, growth * size + 4)), axis)
        for axis, size in enumerate(x.shape[1:3])
    )
    arguments: Arguments = {
        "scale": s.shape_parameter("scale", (y_n, y_d, x_n, x_d)),
        "offset": s.shape_parameter("offset", (y_offset, x_offset)),
        "border": s.shape_parameter("border", (y_border, x_border)),
    }
    if not x.dtype.is_float or x.dtype.is_block_scaled:  # the type row then fixes the mode
        arguments["mode"] = "NEAREST" if x.dtype is row.types["out_t"] else "BILINEAR"
    return arguments
