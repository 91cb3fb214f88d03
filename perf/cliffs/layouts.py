"""Operators that move elements, and broadcasts."""

import numpy as np

from perf.cliffs.pairs import BOTH, FP32, Way, pair, random
from tosa_jit import DType


def _indices(values: np.ndarray) -> np.ndarray:
    return values.astype(np.int32)[None]


@pair("SLICE | GATHER", BOTH)
def _rows(a: Way, b: Way, scale: int, dtype: DType) -> None:
    rows = 4096 * scale
    x = random(dtype, 1, rows + 8, 64)
    a.gives(a.slice(a.given(x), (0, 3, 0), (1, rows, 64)))
    b.gives(b.gather(b.given(x), _indices(np.arange(rows) + 3)))


@pair("every other element by SLICE | by GATHER", BOTH)
def _every_other(a: Way, b: Way, scale: int, dtype: DType) -> None:
    count = scale << 16
    x = random(dtype, 1, count, 2)
    a.gives(a.slice(a.given(x), (0, 0, 0), (1, count, 1)))
    b.gives(b.gather(b.given(x.reshape(1, -1, 1)), _indices(2 * np.arange(count))))


@pair("a permutation by GATHER | by SCATTER", BOTH)
def _permutation(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x, order = random(dtype, 1, 4096 * scale, 64), np.random.default_rng(0).permutation(4096 * scale)
    a.gives(a.gather(a.given(x), a.given(_indices(order))))
    b.gives(b.scatter(b.given(np.zeros_like(x)), b.given(_indices(np.argsort(order))), b.given(x)))


@pair("PAD | CONCAT with zeros", BOTH)
def _border(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x = random(dtype, 4096 * scale, 60)
    a.gives(a.pad(a.given(x), (0, 0, 0, 4)))
    b.gives(b.concat([b.given(x), np.zeros((len(x), 4), x.dtype)], axis=1))


@pair("interleaving three planes by TRANSPOSE | by CONCAT", BOTH)
def _interleave(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x = random(dtype, 3, scale << 16)
    a.gives(a.transpose(a.given(x), perms=(1, 0)))
    b.gives(b.concat([b.given(plane[:, None]) for plane in x], axis=1))


@pair("parting three planes by TRANSPOSE | by SLICE", BOTH)
def _deinterleave(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x = random(dtype, scale << 16, 3)
    a.gives(a.transpose(a.given(x), perms=(1, 0)))
    given = b.given(x)
    b.gives(b.concat([b.slice(given, (0, plane), (len(x), 1)) for plane in range(3)], axis=0))


@pair("TILE | CONCAT of one tensor", BOTH)
def _repeats(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x = random(dtype, 4096 * scale, 16)
    a.gives(a.tile(a.given(x), (1, 4)))
    b.gives(b.concat([b.given(x)] * 4, axis=1))


@pair("one TRANSPOSE | two with a RESHAPE between", BOTH)
def _two_transposes(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x = random(dtype, 64 * scale, 64, 64)
    a.gives(a.transpose(a.given(x), perms=(2, 1, 0)))
    b.gives(b.transpose(b.reshape(b.transpose(b.given(x), perms=(1, 0, 2)), (x.size // 64, 64)), perms=(1, 0)))


@pair("TRANSPOSE of odd sizes | of powers of two", BOTH)
def _aligned_transpose(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x = random(dtype, 512 * scale - 7, 505)
    a.gives(a.transpose(a.given(x), perms=(1, 0)))
    b.gives(b.transpose(b.given(np.pad(x, (0, 7))), perms=(1, 0)), comparable=lambda y: y[:-7, :-7])


@pair("REVERSE of the first axis | of the last", BOTH)
def _reverse(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x = random(dtype, 512, 512 * scale)
    a.gives(a.reverse(a.given(x), axis=0))
    b.gives(b.reverse(b.given(x.T), axis=1), comparable=np.transpose)


@pair("REVERSE of three planes | of three channels", BOTH)
def _swap_colours(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x = random(dtype, 3, scale << 16)
    a.gives(a.reverse(a.given(x), axis=0))
    b.gives(b.reverse(b.given(x.T), axis=1), comparable=np.transpose)


@pair("ADD that broadcasts | after a TILE")
def _tiled_operand(a: Way, b: Way, scale: int) -> None:
    x, y = random(FP32, 1024 * scale, 256), random(FP32, 1, 256)
    a.gives(a.add(a.given(x), a.given(y)))
    b.gives(b.add(b.given(x), b.tile(b.given(y), (len(x), 1))))


@pair("ADD to each of three planes | of three channels")
def _each_channel(a: Way, b: Way, scale: int) -> None:
    x, y = random(FP32, 3, 65_537 * scale), random(FP32, 3, 1)
    a.gives(a.add(a.given(x), y))
    b.gives(b.add(b.given(x.T), y.T), comparable=np.transpose)


@pair("MUL of three planes by a mask | of three channels")
def _each_pixel(a: Way, b: Way, scale: int) -> None:
    x, y = random(FP32, 3, scale << 16), random(FP32, 1, scale << 16)
    a.gives(a.mul(a.given(x), a.given(y)))
    b.gives(b.mul(b.given(x.T), b.given(y.T)), comparable=np.transpose)


@pair("ADD | between transposes that cancel")
def _cancelling(a: Way, b: Way, scale: int) -> None:
    x = random(FP32, 512 * scale, 512)
    a.gives(a.add(a.given(x), a.given(-x[::-1])))
    b.gives(b.transpose(b.add(*(b.transpose(b.given(z), perms=(1, 0)) for z in (x, -x[::-1]))), perms=(1, 0)))


@pair("CLAMP | GREATER and SELECT")
def _rectifier(a: Way, b: Way, scale: int) -> None:
    x, zero = random(FP32, 512 * scale, 512), np.zeros((1, 1), np.float32)
    a.gives(a.clamp(a.given(x), min_val=0, max_val=np.inf))
    given = b.given(x)
    b.gives(b.select(b.greater(given, zero), given, zero))


@pair("a square by MUL | by POW")
def _square(a: Way, b: Way, scale: int) -> None:
    x = np.abs(random(FP32, 512 * scale, 512))
    given = a.given(x)
    a.gives(a.mul(given, given))
    b.gives(b.pow(b.given(x), np.float32([[2]])))


@pair("TABLE | GATHER")
def _table(a: Way, b: Way, scale: int) -> None:
    x, table = random(DType.INT8, 1, scale << 16), random(DType.INT8, 256)
    a.gives(a.table(a.given(x), table))
    b.gives(b.gather(table.reshape(1, 256, 1), b.add(b.cast(b.given(x), dtype=DType.INT32), np.int32([[128]]))))
