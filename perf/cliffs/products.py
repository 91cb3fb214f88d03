"""Matrix products, and the forms that their weights come in."""

import ml_dtypes
import numpy as np

from perf.cliffs.pairs import BOTH, FP32, INT8, Way, pair, random
from tosa_jit import DType

_DEPTH, _COLUMNS = 1024, 4096  # of weights that one token reads


@pair("MATMUL | 1x1 CONV2D", BOTH)
def _pointwise(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x, w = random(dtype, 1, 128 * scale, 256), random(dtype, 1, 256, 256)
    a.gives(a.matmul(a.given(x), w))
    b.gives(b.conv2d(b.given(x.reshape(-1, 1, 1, 256)), w[0].T.reshape(256, 1, 1, 256)))


@pair("MATMUL | as a batch by a TILE of the weights", BOTH)
def _tiled_weights(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x, w = random(dtype, 1, 256 * scale, 256), random(dtype, 1, 256, 256)
    a.gives(a.matmul(a.given(x), w))
    b.gives(b.matmul(b.given(x.reshape(-1, 1, 256)), b.tile(w, (256 * scale, 1, 1))))


@pair("MATMUL | with the weights on the left", BOTH)
def _left_weights(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x, w = random(dtype, 1, 128 * scale, 256), random(dtype, 1, 256, 256)
    a.gives(a.matmul(a.given(x), w))
    b.gives(b.matmul(w.swapaxes(1, 2), b.given(x.swapaxes(1, 2))), comparable=np.transpose)


@pair("a vector by a matrix | a matrix by a vector", BOTH)
def _vector_side(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x, w = random(dtype, 1, 1, 512), random(dtype, 1, 512, 512 * scale)
    a.gives(a.matmul(a.given(x), w))
    b.gives(b.matmul(w.swapaxes(1, 2), b.given(x.swapaxes(1, 2))))


@pair("a vector by constant weights | by an input", BOTH)
def _given_weights(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x, w = random(dtype, 1, 1, 512), random(dtype, 1, 512, 512 * scale)
    a.gives(a.matmul(a.given(x), w))
    b.gives(b.matmul(b.given(x), b.given(w)))


@pair("MATMUL of inputs | of transposed inputs", BOTH)
def _transposed_operands(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x, y = random(dtype, 2 * scale, 128, 64), random(dtype, 2 * scale, 64, 128)
    a.gives(a.matmul(a.given(x), a.given(y)))
    b.gives(b.matmul(*(b.transpose(b.given(z.swapaxes(1, 2)), perms=(0, 2, 1)) for z in (x, y))))


@pair("MATMUL of even sizes | of odd ones", BOTH)
def _odd_sizes(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x, w = random(dtype, 1, 256 * scale - 3, 131), random(dtype, 1, 131, 139)
    padded = np.pad(x, [(0, 0), (0, 3), (0, 13)]), np.pad(w, [(0, 0), (0, 13), (0, 5)])
    a.gives(a.matmul(a.given(padded[0]), padded[1]), comparable=lambda y: y[:, :-3, :-5])
    b.gives(b.matmul(b.given(x), w))


@pair("one token's attention | with a scale on the keys, and heads moved")
def _decoding(a: Way, b: Way, scale: int) -> None:
    query, keys = random(FP32, 12, 1, 64), random(FP32, 12, 256 * scale, 64)
    values, factor = keys[::-1], np.float32([[[0.125]]])
    scores = a.matmul(a.mul(a.given(query), factor), a.transpose(a.given(keys), perms=(0, 2, 1)))
    a.gives(a.matmul(scores, a.given(values)))
    scores = b.matmul(b.given(query), b.mul(b.transpose(b.given(keys), perms=(0, 2, 1)), factor))
    b.gives(b.matmul(scores, b.transpose(b.transpose(b.given(values), perms=(1, 0, 2)), perms=(1, 0, 2))))


@pair("queries grouped by key head | a TILE of the key heads")
def _shared_heads(a: Way, b: Way, scale: int) -> None:
    rows = 512 * scale
    query, keys = random(FP32, 3, 3, 64), random(FP32, 3, rows, 64)
    a.gives(a.matmul(a.given(query), a.transpose(a.given(keys), perms=(0, 2, 1))))
    repeated = b.reshape(b.tile(b.given(keys[:, None]), (1, 3, 1, 1)), (9, rows, 64))
    b.gives(b.matmul(b.given(query.reshape(9, 1, 64)), b.transpose(repeated, perms=(0, 2, 1))))


@pair("an outer product by MUL | by MATMUL")
def _outer(a: Way, b: Way, scale: int) -> None:
    x, y = random(FP32, 1, 512 * scale, 1), random(FP32, 1, 1, 256)
    a.gives(a.mul(a.given(x), a.given(y)))
    b.gives(b.matmul(b.given(x), b.given(y)))


@pair("a batch of dot products by MUL and REDUCE_SUM | by MATMUL")
def _dots(a: Way, b: Way, scale: int) -> None:
    x = random(FP32, 1024 * scale, 1, 128)
    a.gives(a.reduce_sum(a.mul(a.given(x), a.given(x[::-1])), axis=2))
    b.gives(b.matmul(b.given(x), b.given(x[::-1].swapaxes(1, 2))))


@pair("a batch of 4x4 products by MUL and REDUCE_SUM | by MATMUL")
def _small_matrices(a: Way, b: Way, scale: int) -> None:
    x = random(FP32, 2048 * scale, 4, 4)
    a.gives(a.reduce_sum(a.mul(a.given(x[..., None]), a.given(x[::-1, None])), axis=2))
    b.gives(b.matmul(b.given(x), b.given(x[::-1])))


def _token_through_floats(way: Way, weights: np.ndarray) -> None:
    """No narrower type holds these weights."""
    way.gives(way.matmul(way.given(random(FP32, 1, 1, _DEPTH)), np.nextafter(weights, np.float32(9))))


@pair("one token through fp32 weights | bf16 and CAST", share=1 / 2)
def _bf16_weights(a: Way, b: Way, scale: int) -> None:
    w = random(FP32, 1, _DEPTH, _COLUMNS * scale).astype(ml_dtypes.bfloat16)
    _token_through_floats(a, w.astype(np.float32))
    b.gives(b.matmul(b.given(a.arrays[0]), b.cast(b.const(w), dtype=FP32)))


@pair("one token through fp32 weights | int8, CAST and MUL", share=1 / 4)
def _dequantized_weights(a: Way, b: Way, scale: int) -> None:
    w, scales = random(INT8, 1, _DEPTH, _COLUMNS * scale) | 1, random(FP32, 1, 1, _COLUMNS * scale) / 64
    _token_through_floats(a, w * scales)
    b.gives(b.matmul(b.given(a.arrays[0]), b.mul(b.cast(b.const(w), dtype=FP32), scales)))


@pair("one token through int8 weights | int4", share=1 / 2)
def _int4_weights(a: Way, b: Way, scale: int) -> None:
    x, w = random(INT8, 1, 1, 1, _DEPTH), random(INT8, _COLUMNS * scale, 1, 1, _DEPTH) >> 3
    x[..., 0], wide = 0, w.copy()
    wide[..., 0] = 100
    a.gives(a.conv2d(a.given(x), wide))
    b.gives(b.conv2d(b.given(x), b.const(w, DType.INT4)))
