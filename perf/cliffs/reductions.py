"""Reductions along different axes, and what is built of them."""

from typing import Any

import numpy as np

from perf.cliffs.pairs import BOTH, FP32, INT32, Way, pair, random
from tosa_jit import DType
from tosa_jit.ir import Value


def _along_either_axis(op: str, length: int, dtypes: tuple[DType, ...]) -> None:
    @pair(f"{op} of {length} along the first axis | the last", dtypes)
    def _describe(a: Way, b: Way, scale: int, dtype: DType) -> None:
        x = random(dtype, length, scale * (1 << 18) // length)
        a.gives(a.op(op, a.given(x), axis=0))
        b.gives(b.op(op, b.given(x.T), axis=1))


for _length in (3, 16, 512, 1 << 16):
    _along_either_axis("REDUCE_SUM", _length, (FP32, INT32))
    _along_either_axis("REDUCE_MAX", _length, BOTH)
    _along_either_axis("ARGMAX", _length, BOTH)


@pair("REDUCE_SUM of a flat tensor | of each axis in turn")
def _every_axis(a: Way, b: Way, scale: int) -> None:
    x = np.abs(random(FP32, 64 * scale, 64, 64))
    a.gives(a.reduce_sum(a.given(x.ravel()), axis=0))
    b.gives(b.reduce_sum(b.reduce_sum(b.reduce_sum(b.given(x), axis=2), axis=1), axis=0))


@pair("REDUCE_SUM of an even length | of a prime one")
def _prime_length(a: Way, b: Way, scale: int) -> None:
    x = np.abs(random(FP32, {1: 262_139, 10: 2_621_431}[scale]))
    a.gives(a.reduce_sum(a.given(np.pad(x, (0, -x.size % 64))), axis=0))
    b.gives(b.reduce_sum(b.given(x), axis=0))


@pair("REDUCE_SUM | MATMUL by ones")
def _ones(a: Way, b: Way, scale: int) -> None:
    x = random(FP32, 1, 1024 * scale, 256)
    a.gives(a.reduce_sum(a.given(x), axis=2))
    b.gives(b.matmul(b.given(x), np.ones((1, 256, 1), np.float32)))


@pair("REDUCE_SUM | after a TRANSPOSE")
def _transposed_sum(a: Way, b: Way, scale: int) -> None:
    x = random(FP32, 512 * scale, 512)
    a.gives(a.reduce_sum(a.given(x), axis=0))
    b.gives(b.reduce_sum(b.transpose(b.given(x), perms=(1, 0)), axis=1))


def _softmax(b: Way, x: Value, axis: int) -> Any:
    powers = b.exp(b.sub(x, b.reduce_max(x, axis=axis)))
    return b.mul(powers, b.reciprocal(b.reduce_sum(powers, axis=axis)))


def _softmax_along_either_axis(length: int) -> None:
    @pair(f"a softmax of {length} along the first axis | the last")
    def _describe(a: Way, b: Way, scale: int) -> None:
        x = random(FP32, length, scale * (1 << 17) // length)
        a.gives(_softmax(a, a.given(x), 0))
        b.gives(_softmax(b, b.given(x.T), 1), comparable=np.transpose)


for _length in (2, 21, 512):
    _softmax_along_either_axis(_length)


@pair("REDUCE_SUM of the first axis | of a middle one")
def _middle_axis(a: Way, b: Way, scale: int) -> None:
    x = random(FP32, 32, 1024 * scale, 8)
    a.gives(a.reduce_sum(a.given(x), axis=0))
    b.gives(b.reduce_sum(b.given(x.swapaxes(0, 1)), axis=1))


@pair("REDUCE_SUM of 7x7 pixels with channels last | with channels first")
def _pixels(a: Way, b: Way, scale: int) -> None:
    x = random(FP32, 7, 7, 2048 * scale)
    a.gives(a.reduce_sum(a.reduce_sum(a.given(x), axis=0), axis=1))
    b.gives(b.reduce_sum(b.reduce_sum(b.given(np.moveaxis(x, 2, 0)), axis=2), axis=1))


@pair("REDUCE_MAX of bytes | REDUCE_ANY")
def _any(a: Way, b: Way, scale: int) -> None:
    x = random(FP32, 1024 * scale, 256) > 0.995
    a.gives(a.reduce_max(a.given(x.astype(np.int8)), axis=1))
    b.gives(b.reduce_any(b.given(x), axis=1))


@pair("FFT2D of rows | of columns")
def _sequences(a: Way, b: Way, scale: int) -> None:
    x = random(FP32, 32 * scale, 1, 256)
    a.gives(*a.fft2d(a.given(x), a.given(-x[::-1])))
    b.gives(*b.fft2d(b.given(x.swapaxes(1, 2)), b.given(-x[::-1].swapaxes(1, 2))))
