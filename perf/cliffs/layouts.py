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


@pair("repeating rows by TILE | repeating each element", BOTH)
def _repeat_elements(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x = random(dtype, 1, scale << 16)
    a.gives(a.tile(a.given(x), (4, 1)))
    b.gives(b.tile(b.given(x.T), (1, 4)), comparable=np.transpose)


@pair("PAD of three planes to four | of three channels", BOTH)
def _fourth_channel(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x = random(dtype, 3, scale << 16)
    a.gives(a.pad(a.given(x), (0, 1, 0, 0)))
    b.gives(b.pad(b.given(x.T), (0, 0, 0, 1)), comparable=np.transpose)


@pair("CONCAT of two wide tensors | of 32 narrow ones", BOTH)
def _many_parts(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x = random(dtype, 1024 * scale, 256)
    for way, parts in ((a, 2), (b, 32)):
        given = way.given(x)
        slices = [way.slice(given, (0, 256 // parts * k), (len(x), 256 // parts)) for k in range(parts)]
        way.gives(way.concat(slices, axis=1))


@pair("a shuffle of pixels with channels last | with channels first", BOTH)
def _pixel_shuffle(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x = random(dtype, 32 * scale, 64, 2, 2, 32)
    a.gives(a.transpose(a.given(x), perms=(0, 2, 1, 3, 4)))
    planes = b.transpose(b.given(x.transpose(4, 2, 3, 0, 1)), perms=(0, 3, 1, 4, 2))
    b.gives(planes, comparable=lambda y: np.moveaxis(y, 0, -1))


@pair("a shuffle of channels first | of channels last", BOTH)
def _channel_shuffle(a: Way, b: Way, scale: int, dtype: DType) -> None:
    x = random(dtype, 2, 58, 2048 * scale)
    a.gives(a.transpose(a.given(x), perms=(1, 0, 2)))
    b.gives(b.transpose(b.given(np.moveaxis(x, 2, 0)), perms=(0, 2, 1)), comparable=lambda y: np.moveaxis(y, 0, 2))


@pair("ADD that broadcasts over the first axis | over a middle one")
def _middle_axis(a: Way, b: Way, scale: int) -> None:
    x, y = random(FP32, 16, 2048 * scale, 8), random(FP32, 1, 2048 * scale, 8)
    a.gives(a.add(a.given(x), a.given(y)))
    b.gives(b.add(b.given(x.swapaxes(0, 1)), b.given(y.swapaxes(0, 1))), comparable=lambda z: z.swapaxes(0, 1))


@pair("RESCALE for each tensor | for each of 24 channels")
def _channel_scales(a: Way, b: Way, scale: int) -> None:
    x = random(DType.INT32, 8192 * scale, 24)
    a.gives(a.rescale(a.given(x), 1 << 30, 31, dtype=DType.INT8))
    b.gives(b.rescale(b.given(x), [1 << 30] * 24, [31] * 24, per_channel=True, dtype=DType.INT8))


@pair("a mask by SELECT | by CAST and MUL")
def _mask(a: Way, b: Way, scale: int) -> None:
    x = random(FP32, 512 * scale, 512)
    a.gives(a.select(a.given(x > 0), a.given(x), np.zeros((1, 1), np.float32)))
    b.gives(b.mul(b.cast(b.cast(b.given(x > 0), dtype=DType.INT8), dtype=FP32), b.given(x)))
