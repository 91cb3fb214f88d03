"""Convolutions, MATMUL and pooling. Products with the padding are skipped, as in the pseudocode."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tosa_jit.dtypes import Array, DType
from tosa_jit.ir import Node
from tosa_jit.oracle.numerics import apply_scale_32, fitting, maximum, zero_point
from tosa_jit.oracle.registry import defines

_EXACT_TERMS = 1 << 22  # fp64 sums this many products of 16-bit integers exactly
_NOTHING = slice(0), slice(0)
Link: TypeAlias = tuple[int, slice, slice]  # on one axis: a kernel position, its inputs and its outputs


class Tap(NamedTuple):
    """One kernel position on one axis: it joins `strided` = `dense` * stride + a constant."""

    position: int
    strided: slice
    dense: slice


def _taps(strided: int, dense: int, kernel: int, stride: int, dilation: int, pad: int) -> Iterator[Tap]:
    """Yield the taps between an axis of length `strided` and one of length `dense`, leaving out the padding."""
    for position in range(kernel):
        offset = position * dilation - pad
        first, stop = max(0, -(offset // stride)), min(dense, (strided - 1 - offset) // stride + 1)
        if first < stop:
            reach = slice(first * stride + offset, (stop - 1) * stride + offset + 1, stride)
            yield Tap(position, reach, slice(first, stop))


def _window_count(size: int, kernel: int, stride: int, dilation: int, pad: tuple[int, ...]) -> int:
    return (size - 1 + sum(pad) - (kernel - 1) * dilation) // stride + 1


def _dot(a: Array, b: Array) -> Any:
    """`a @ b`. Integers go through fp64, exactly, since numpy multiplies integer matrices a hundred times slower."""
    if a.dtype.kind == "f":
        return 0.0 + a @ b
    pieces = (slice(start, start + _EXACT_TERMS) for start in range(0, a.shape[-1], _EXACT_TERMS))
    return sum((a[..., k].astype(np.float64) @ b[..., k, :].astype(np.float64)).astype(np.int64) for k in pieces)


def _centred(node: Node, x: Array, weight: Array, input_zp: Array, weight_zp: Array) -> tuple[Array, Array]:
    return (
        x - zero_point(input_zp, node.inputs[0].dtype, "input_zero_point"),
        weight - zero_point(weight_zp, node.inputs[1].dtype, "weight_zero_point"),
    )


@defines("MATMUL", "MATMUL_T")
def matmul(node: Node, a: Array, b: Array, a_zp: Array, b_zp: Array) -> Array:
    b = b.swapaxes(-1, -2) if node.op == "MATMUL_T" else b
    return fitting(_dot(*_centred(node, a, b, a_zp, b_zp)), node.outputs[0].dtype, "sum_overflows")


def _axis_taps(node: Node, axis: int, size: int, kernel: int) -> tuple[int, list[Link]]:
    """A convolution's output length on one spatial axis, and each kernel position with its inputs and outputs."""
    stride = node.attrs["stride"][axis]
    if node.op == "TRANSPOSE_CONV2D":
        pad = node.attrs["out_pad"][2 * axis : 2 * axis + 2]
        length = (size - 1) * stride + sum(pad) + kernel
        return length, [(k, dense, strided) for k, strided, dense in _taps(length, size, kernel, stride, 1, -pad[0])]
    pad, dilation = node.attrs["pad"][2 * axis : 2 * axis + 2], node.attrs["dilation"][axis]
    length = _window_count(size, kernel, stride, dilation, pad)
    return length, list(_taps(size, length, kernel, stride, dilation, pad[0]))


@defines("CONV2D", "CONV3D", "DEPTHWISE_CONV2D", "TRANSPOSE_CONV2D")
def convolve(node: Node, x: Array, weight: Array, bias: Array, input_zp: Array, weight_zp: Array) -> Array:
    x, weight = _centred(node, x, weight, input_zp, weight_zp)
    depthwise = node.op == "DEPTHWISE_CONV2D"
    if not depthwise:
        weight = np.moveaxis(weight, 0, -1)  # now every kind is [*kernel, input channel, output channel or M]
    channels = weight.shape[-1] * (x.shape[-1] if depthwise else 1)
    axes = [_axis_taps(node, axis, size, weight.shape[axis]) for axis, size in enumerate(x.shape[1:-1])]
    acc = np.zeros((len(x), *(length for length, _ in axes), channels), x.dtype)
    few_outputs = math.prod(acc.shape[1:-1]) < math.prod(weight.shape[:-2]) // 8
    add_products = _add_by_output if few_outputs and node.op != "TRANSPOSE_CONV2D" else _add_by_tap
    add_products(acc, x, weight, [taps for _, taps in axes], depthwise)
    dtype = node.outputs[0].dtype
    return fitting(fitting(acc, dtype, "sum_overflows") + bias, dtype, "sum_overflows")


def _add_by_tap(acc: Array, x: Array, weight: Array, axes: list[list[Link]], depthwise: bool) -> None:
    for tap in itertools.product(*axes):
        position, inputs, outputs = zip(*tap, strict=True)
        values = x[:, *inputs]
        rows = values.reshape(-1, values.shape[-1])
        products = rows[..., None] * weight[position] if depthwise else _dot(rows, weight[position])
        acc[:, *outputs] += products.reshape(*values.shape[:-1], acc.shape[-1])


def _add_by_output(acc: Array, x: Array, weight: Array, axes: list[list[Link]], depthwise: bool) -> None:
    """The same sums, one window at a time, which is far quicker if the kernel is larger than the output."""
    windows = [_windows(links, length) for links, length in zip(axes, acc.shape[1:-1], strict=True)]
    for output in np.ndindex(acc.shape[1:-1]):
        positions, inputs = zip(*(axis[index] for axis, index in zip(windows, output, strict=True)), strict=True)
        values = x[:, *inputs].reshape(len(x), -1, x.shape[-1])
        weights = weight[positions].reshape(-1, *weight.shape[-2:])
        sums = np.einsum("nkc,kcm->ncm" if depthwise else "nkc,kcm->nm", values, weights)
        acc[:, *output] += sums.reshape(len(x), -1)


def _windows(links: list[Link], length: int) -> list[tuple[slice, slice]]:
    """For each output on one axis, the kernel positions that lie on the input, and the inputs that they lie on."""
    found = []
    for index in range(length):
        met = [(k, xs.start + (index - ys.start) * xs.step) for k, xs, ys in links if ys.start <= index < ys.stop]
        step = met[1][1] - met[0][1] if len(met) > 1 else 1
        found.append((slice(met[0][0], met[-1][0] + 1), slice(met[0][1], met[-1][1] + 1, step)) if met else _NOTHING)
    return found


def pool(node: Node, x: Array, start: Any, combine: Callable[[Array, Array], Array]) -> Array:
    """Combine the elements of each window, first along its rows and then down them."""
    for axis in (1, 0):
        kernel, stride = node.attrs["kernel"][axis], node.attrs["stride"][axis]
        pad = node.attrs["pad"][2 * axis : 2 * axis + 2]
        x = np.moveaxis(x, axis + 1, 0)
        acc = np.full((_window_count(len(x), kernel, stride, 1, pad), *x.shape[1:]), start, x.dtype)
        for tap in _taps(len(x), len(acc), kernel, stride, 1, pad[0]):
            acc[tap.dense] = combine(acc[tap.dense], x[tap.strided])
        x = np.moveaxis(acc, 0, axis + 1)
    return x


@defines("MAX_POOL2D")
def max_pool(node: Node, x: Array) -> Array:
    dtype, nan_mode = node.outputs[0].dtype, node.attrs["nan_mode"]
    start = dtype.limits[0] if dtype.is_int else np.nan if nan_mode == "IGNORE" else -np.inf
    return pool(node, x, start, lambda acc, value: maximum(acc, value, nan_mode))


@defines("AVG_POOL2D")
def avg_pool(node: Node, x: Array, input_zp: Array, output_zp: Array) -> Any:
    dtype = node.outputs[0].dtype
    before, after = zero_point(input_zp, dtype, "input_zero_point"), zero_point(output_zp, dtype, "output_zero_point")
    acc = pool(node, x - before, 0, np.add)
    count = pool(node, np.ones((1, *x.shape[1:3], 1), np.int64), 0, np.add)
    if dtype.is_float:
        return acc / count
    k = np.frexp(count - 1)[1].astype(np.int64)  # the least k with count <= 1 << k
    mean = apply_scale_32(fitting(acc, DType.INT32, "sum_overflows"), (((1 << 30) + 1) << k) // count, 30 + k)
    return np.clip(mean + after, *dtype.limits)
