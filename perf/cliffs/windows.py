"""Convolutions, pooling and RESIZE."""

from functools import partial

import numpy as np

from perf.cliffs.pairs import BOTH, FP32, Way, pair, random
from tosa_jit import DType

_SAME = (1, 1, 1, 1)  # the padding that keeps the size under 3x3 taps


@pair("CONV2D of one channel | DEPTHWISE_CONV2D with multiplier 512", BOTH)
def _multiplier(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x, w = random(dtype, 1, 16 * scale, 16, 1), random(dtype, 3, 3, 1, 512)
    a.gives(a.conv2d(a.given(x), w.transpose(3, 0, 1, 2), pad=_SAME))
    b.gives(b.depthwise_conv2d(b.given(x), w, pad=_SAME))


@pair("DEPTHWISE_CONV2D of repeated channels | with multiplier 4", BOTH)
def _small_multiplier(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x, w = random(dtype, 1, 32 * scale, 32, 32), random(dtype, 3, 3, 32, 4)
    a.gives(a.depthwise_conv2d(a.given(x.repeat(4, axis=3)), w.reshape(3, 3, 128, 1), pad=_SAME))
    b.gives(b.depthwise_conv2d(b.given(x), w, pad=_SAME))


@pair("the direct 3x3 sum | a layer with one lopsided channel")
def _lopsided(a: Way, b: Way, scale: int) -> None:
    x, w = random(FP32, 1, 28 * scale, 28, 64), random(FP32, 64, 3, 3, 64)
    w[0, :2] = w[0, :, :2] = 0
    a.gives(a.conv2d(a.given(x), w, pad=_SAME, local_bound=True))
    b.gives(b.conv2d(b.given(x), w, pad=_SAME))


@pair("CONV2D with padding | after PAD", BOTH)
def _padding(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x, w = random(dtype, 1, 56 * scale, 56, 16), random(dtype, 16, 3, 3, 16)
    a.gives(a.conv2d(a.given(x), w, pad=_SAME))
    b.gives(b.conv2d(b.pad(b.given(x), (0, 0, *_SAME, 0, 0)), w))


@pair("CONV2D along the width | along the height", BOTH)
def _one_dimension(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x, w = random(dtype, 1, 1, 1024 * scale, 64), random(dtype, 64, 1, 5, 64)
    a.gives(a.conv2d(a.given(x), w, pad=(0, 0, 2, 2)))
    b.gives(b.conv2d(b.given(x.swapaxes(1, 2)), w.swapaxes(1, 2), pad=(2, 2, 0, 0)))


@pair("DEPTHWISE_CONV2D along the width | along the height", BOTH)
def _depthwise_one_dimension(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x, w = random(dtype, 1, 1, 2048 * scale, 64), random(dtype, 1, 5, 64, 1)
    a.gives(a.depthwise_conv2d(a.given(x), w, pad=(0, 0, 2, 2)))
    b.gives(b.depthwise_conv2d(b.given(x.swapaxes(1, 2)), w.swapaxes(0, 1), pad=(2, 2, 0, 0)))


@pair("CONV2D | CONV3D of depth 1", BOTH)
def _volume(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x, w = random(dtype, 1, 28 * scale, 28, 32), random(dtype, 32, 3, 3, 32)
    a.gives(a.conv2d(a.given(x), w, pad=_SAME))
    b.gives(b.conv3d(b.given(x[:, None]), w[:, None], pad=(0, 0, *_SAME)))


@pair("CONV2D of channels last | between transposes", BOTH)
def _channels_first(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x, w = random(dtype, 1, 28 * scale, 28, 64), random(dtype, 64, 3, 3, 64)
    a.gives(a.conv2d(a.given(x), w, pad=_SAME))
    y = b.conv2d(b.transpose(b.given(x.transpose(0, 3, 1, 2)), perms=(0, 2, 3, 1)), w, pad=_SAME)
    b.gives(b.transpose(y, perms=(0, 3, 1, 2)), comparable=partial(np.transpose, axes=(0, 2, 3, 1)))


@pair("MATMUL of patches | CONV2D whose stride is its kernel", BOTH)
def _patches(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x, w = random(dtype, 1, 112 * scale, 112, 3), random(dtype, 96, 8, 8, 3)
    patches = x.reshape(-1, 8, 14, 24).swapaxes(1, 2).reshape(1, -1, 192)
    a.gives(a.matmul(a.given(patches), w.reshape(1, 96, 192).swapaxes(1, 2)))
    b.gives(b.conv2d(b.given(x), w, stride=(8, 8)))


@pair("32 groups as one batch of images | by SLICE and CONCAT", BOTH)
def _groups(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x, w = random(dtype, 32, 14 * scale, 14, 16), random(dtype, 16, 3, 3, 16)
    a.gives(a.conv2d(a.given(x), w, pad=_SAME))
    joined, size = b.given(np.concatenate(x[:, None], axis=3)), (1, *x.shape[1:])
    parts = [b.conv2d(b.slice(joined, (0, 0, 0, 16 * group), size), w, pad=_SAME) for group in range(32)]
    b.gives(b.concat(parts, axis=3), comparable=lambda y: np.stack(np.split(y, 32, axis=3)))


@pair("CONV2D and a shuffle of pixels | TRANSPOSE_CONV2D", BOTH)
def _upsampling(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x, w = random(dtype, 1, 28 * scale, 28, 64), random(dtype, 32, 2, 2, 64)
    phases = a.conv2d(a.given(x), w.transpose(1, 2, 0, 3).reshape(128, 1, 1, 64))
    a.gives(a.transpose(a.reshape(phases, (28 * scale, 28, 2, 64)), perms=(0, 2, 1, 3)))
    b.gives(b.transpose_conv2d(b.given(x), w, stride=(2, 2)))


@pair("AVG_POOL2D | DEPTHWISE_CONV2D")
def _average(a: Way, b: Way, scale: int) -> None:
    x = random(FP32, 1, 56 * scale, 56, 64)
    a.gives(a.avg_pool2d(a.given(x), kernel=(3, 3), stride=(1, 1), pad=(0,) * 4))
    b.gives(b.depthwise_conv2d(b.given(x), np.full((3, 3, 64, 1), 1 / 9, np.float32)))


@pair("a global AVG_POOL2D | REDUCE_SUM twice")
def _global_average(a: Way, b: Way, scale: int) -> None:
    x = random(FP32, 1, 56 * scale, 56, 64)
    a.gives(a.avg_pool2d(a.given(x), kernel=x.shape[1:3], stride=(1, 1), pad=(0,) * 4))
    total = b.reduce_sum(b.reduce_sum(b.given(x), axis=1), axis=2)
    b.gives(b.mul(total, np.full((1, 1, 1, 1), 64 / x.size, np.float32)))


@pair("MAX_POOL2D | REDUCE_MAX twice", BOTH)
def _maximum(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x = random(dtype, 1, 64 * scale, 64, 64)
    a.gives(a.max_pool2d(a.given(x), kernel=(2, 2), stride=(2, 2), pad=(0,) * 4))
    b.gives(b.reduce_max(b.reduce_max(b.given(x.reshape(-1, 2, 32, 2, 64)), axis=1), axis=3))


@pair("MAX_POOL2D of channels last | of one channel in a batch", BOTH)
def _planes(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x, window = random(dtype, 1, 64 * scale, 64, 32), {"kernel": (2, 2), "stride": (2, 2), "pad": (0,) * 4}
    a.gives(a.max_pool2d(a.given(x), **window))
    b.gives(b.max_pool2d(b.given(x.swapaxes(0, 3)), **window), comparable=lambda y: y.swapaxes(0, 3))


@pair("doubling by TILE | by RESIZE", BOTH)
def _nearest(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x = random(dtype, 1, 32 * scale, 32, 64)
    a.gives(a.tile(a.given(x.reshape(-1, 1, 32, 1, 64)), (1, 2, 1, 2, 1)))
    b.gives(b.resize(b.given(x), (4, 2, 4, 2), (-1, -1), (1, 1), mode="nearest"))


@pair("SLICE and a 1x1 CONV2D | one with stride 2", BOTH)
def _strided(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x, w = random(dtype, 1, 56 * scale, 56, 64), random(dtype, 64, 1, 1, 64)
    corners = a.slice(a.given(x.reshape(-1, 2, 28, 128)), (0, 0, 0, 0), (28 * scale, 1, 28, 64))
    a.gives(a.conv2d(corners, w))
    b.gives(b.conv2d(b.given(x[:, :-1, :-1]), w, stride=(2, 2)))


@pair("CONV2D of four parts of an image | with dilation 2", BOTH)
def _dilation(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x, w = random(dtype, 16 * scale, 2, 16, 2, 32), random(dtype, 32, 3, 3, 32)
    parts = x.transpose(1, 3, 0, 2, 4).reshape(4, -1, 16, 32)
    sums = a.conv2d(a.given(parts), w, pad=_SAME, local_bound=True)
    a.gives(sums, comparable=lambda y: y.reshape(2, 2, -1, 16, 32).transpose(2, 0, 3, 1, 4))
    b.gives(b.conv2d(b.given(x.reshape(1, -1, 32, 32)), w, pad=(2,) * 4, dilation=(2, 2)))


@pair("MATMUL by one column | a 1x1 CONV2D to one channel", BOTH)
def _one_output(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x, w = random(dtype, 1, 64 * scale, 64, 64), random(dtype, 1, 1, 1, 64)
    a.gives(a.matmul(a.given(x.reshape(1, -1, 64)), w.reshape(1, 64, 1)))
    b.gives(b.conv2d(b.given(x), w))


@pair("DEPTHWISE_CONV2D of one channel | CONV2D", BOTH)
def _one_channel(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x, w = random(dtype, 1, 128 * scale, 256, 1), random(dtype, 3, 3, 1, 1)
    a.gives(a.depthwise_conv2d(a.given(x), w, pad=_SAME))
    b.gives(b.conv2d(b.given(x), w.reshape(1, 3, 3, 1), pad=_SAME))


@pair("MAX_POOL2D of 1x9 and then 9x1 | of 9x9", BOTH)
def _separable(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x = random(dtype, 1, 20 * scale, 20, 256)
    rows = a.max_pool2d(a.given(x), kernel=(1, 9), stride=(1, 1), pad=(0, 0, 4, 4))
    a.gives(a.max_pool2d(rows, kernel=(9, 1), stride=(1, 1), pad=(4, 4, 0, 0)))
    b.gives(b.max_pool2d(b.given(x), kernel=(9, 9), stride=(1, 1), pad=(4,) * 4))


@pair("bilinear RESIZE of channels last | of one channel in a batch")
def _bilinear(a: Way, b: Way, scale: int) -> None:
    x, geometry = random(FP32, 1, 32 * scale, 64, 32), ((4, 2, 4, 2), (-1, -1), (1, 1))
    a.gives(a.resize(a.given(x), *geometry, mode="bilinear"))
    b.gives(b.resize(b.given(x.swapaxes(0, 3)), *geometry, mode="bilinear"), comparable=lambda y: y.swapaxes(0, 3))
