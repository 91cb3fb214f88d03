"""Arguments for the operators that slide a window over an image, or resample it."""

import math
from typing import Any

from tosa_jit.conformance.construct.data import Domain, sum_of_products
from tosa_jit.conformance.construct.draft import Draft
from tosa_jit.dtypes import DType
from tosa_jit.ir import Value
from tosa_jit.spec import Operator, Row
from tosa_jit.spec.resize import MAX_NUMERATOR

Arguments = dict[str, Any]


def _axis(d: Draft, size: int, pooling: bool, usual: int | None, large: bool) -> tuple[int, int, int, int, int]:
    """Kernel, stride, dilation and padding before and after for one axis, such that the window travels exactly."""
    c = d.c
    kernel, stride, dilation = c.pick((1, 3, 2, 3, 4, 5, 7)[: None if large else 4]), c.pick((1, 1, 2, 3)), 1
    if usual:
        kernel, stride = usual, 1 if "same" in d.style.fixed else c.pick((1, 2))
    elif large and d.style.oversize and c.chance(25):
        kernel, stride = c.pick(((c.integer(8, 24), stride), (kernel, c.integer(4, min(size + 4, 8192)))))
    if not pooling and c.chance(25):
        dilation = c.integer(1, d.style.max_dilation)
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


def _geometry(d: Draft, x: Value, pooling: bool) -> Arguments:
    """Half the time, a square window with the padding that networks use."""
    usual = d.given("same", d.c.pick((1, 3, None, None, 5, None, 3)))
    small = d.c.shuffled(range(x.rank - 2))[: 2 * (x.rank > 4)]  # in three dimensions, work grows fast
    axes = [_axis(d, size, pooling, usual, axis not in small) for axis, size in enumerate(x.shape[1:-1])]
    kernel, stride, dilation, before, after = zip(*axes, strict=True)
    pad = tuple(side for pair in zip(before, after, strict=True) for side in pair)
    chosen = {"kernel": kernel, "stride": stride, "pad": pad} | ({} if pooling else {"dilation": dilation})
    return {name: d.given(name, value) for name, value in chosen.items()}


def pool(d: Draft, operator: Operator, row: Row, x: Value) -> Arguments:
    return _geometry(d, x, pooling=True)


def factor_domain(dtype: DType, terms: int, result: DType) -> Domain:
    """Weights for which a sum of `terms` products leaves room for a bias, whatever the other factors are."""
    if dtype.is_float:
        return sum_of_products(dtype, terms, result)
    top = max(1, min(dtype.limits[1] + 1, (result.limits[1] >> 1) // (terms << (8 if result is DType.INT32 else 15))))
    return Domain(max(-top, dtype.limits[0]), min(top, dtype.limits[1]))


def _filters(d: Draft, operator: Operator, row: Row, x: Value, kernel: tuple[int, ...], spread: int = 1) -> Arguments:
    weight_t, out_t, channels = row.types["weight_t"], row.types["out_t"], x.shape[-1]
    if operator.name == "DEPTHWISE_CONV2D":
        times = d.given("channels", d.c.pick((1, 1, 1, 2, 3)) * channels) // channels
        shape, outputs, terms = (*kernel, channels, times), channels * times, math.prod(kernel)
    else:
        terms = math.prod(kernel) * channels
        outputs = d.given("channels", d.size(min(4 * d.room(spread * x.size // channels), 16 * d.room(terms))))
        shape = (outputs, *kernel, channels)
    weights = factor_domain(weight_t, terms, out_t)
    top = 1 << d.c.pick((10, 15, out_t.bits - 3))
    biases = (
        sum_of_products(out_t, terms, out_t)._replace(special=())
        if weight_t.is_mx
        else Domain(*weights[:2])
        if out_t.is_float
        else Domain(-top, top)
    )
    return {
        "weight": d.tensor(weight_t, shape, weights, constant=65),
        "bias": d.tensor(out_t, (1 if d.c.chance(15) else outputs,), biases, constant=75),
    } | ({"weight_zp": 0} if terms > 16000 or d.c.chance(60) else {})


def convolution(d: Draft, operator: Operator, row: Row, x: Value) -> Arguments:
    geometry = _geometry(d, x, pooling=False)
    return _filters(d, operator, row, x, geometry.pop("kernel")) | geometry


def transpose_convolution(d: Draft, operator: Operator, row: Row, x: Value) -> Arguments:
    c, most = d.c, 9 if d.style.oversize and d.c.chance(25) else 4
    kernel = d.given("kernel", (c.integer(1, most), c.integer(1, most)))
    stride = d.given("stride", (c.integer(1, most - 1), c.integer(1, most - 1)))
    out_pad: list[int] = []
    for size, taps, step in zip(x.shape[1:3], kernel, stride, strict=True):
        sides = [c.pick((0, c.integer(1 - taps, 3))) for _ in range(2)]
        out_pad += sides if (size - 1) * step + taps + sum(sides) > 0 else [0, 0]
    return _filters(d, operator, row, x, kernel, math.prod(stride)) | {
        "stride": stride,
        "out_pad": d.given("pad", out_pad),
    }


def matmul(d: Draft, operator: Operator, row: Row, x: Value) -> Arguments:
    *batches, rows, depth = x.shape
    width, dtype = d.size(4 * d.room(math.prod(batches) * max(rows, depth))), row.types["B_t"]
    if operator.name == "MATMUL_T_BLOCK_SCALED":
        batches = [d.c.pick((batches[0], 1))]
    elif d.style.draft or operator.name == "MATMUL_T":
        batches = [d.c.pick((size, 1, max(size, 2))) for size in batches][d.c.pick((0, 0, 1)) :]
        batches = [2] * (x.rank < 6 and d.c.chance(15)) + batches if len(batches) == x.rank - 2 else batches
    shape = (*batches, depth, width) if operator.name == "MATMUL" else (*batches, width, depth)
    domain = factor_domain(dtype, depth, row.types["out_t"])
    return {"B": d.partner(dtype, shape, domain)} | ({"B_zp": 0} if depth > 16000 else {})


def _resampling(d: Draft, size: int, most: int, axis: int) -> tuple[int, int, int, int]:
    """Numerator, denominator, offset and border for one axis, giving about `most` outputs at the most."""
    c = d.c
    numerator = c.pick((2, 4, 1, 3, c.integer(1, 32), c.integer(1, MAX_NUMERATOR)))
    least = min(-(-numerator * (size + 1) // most), 16 * numerator - 1)
    denominator = c.integer(least, max(least, min(c.pick((2, 2, 16)) * numerator - 1, 16 * numerator - 1)))
    numerator, denominator = d.given("scale", (numerator, denominator) * 2)[2 * axis : 2 * axis + 2]
    offset = c.pick(
        (0, (denominator - numerator) // 2, c.integer(-numerator, numerator), c.integer(0, 16 * numerator - 1))
    )
    border = d.given("border", (c.integer(-2 * numerator, numerator - 1),) * 2)[axis]
    if (size - 1) * numerator - offset + border < 0:
        offset, border = 0, max(border, 0)
    over = ((size - 1) * numerator - offset + border) % denominator
    if offset + over < 16 * numerator:
        return numerator, denominator, offset + over, border
    return numerator, denominator, offset + over - denominator, border


def resize(d: Draft, operator: Operator, row: Row, x: Value) -> Arguments:
    growth = 4 if x.size <= d.style.max_elements or d.style.shape else 1
    axes = [
        _resampling(d, size, max(1, min(d.style.max_resize - 1, growth * size + 4)), axis)
        for axis, size in enumerate(x.shape[1:3])
    ]
    (y_n, y_d, y_offset, y_border), (x_n, x_d, x_offset, x_border) = axes
    widens = x.dtype is not row.types["out_t"]
    return {
        "scale": d.shape_parameter("scale", (y_n, y_d, x_n, x_d)),
        "offset": d.shape_parameter("offset", (y_offset, x_offset)),
        "border": d.shape_parameter("border", (y_border, x_border)),
    } | ({} if x.dtype.is_float and not x.dtype.is_block_scaled else {"mode": "BILINEAR" if widens else "NEAREST"})
