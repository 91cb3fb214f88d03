"""Loops, branches, variables and caches."""

from typing import Any

import numpy as np

from perf.cliffs.pairs import FP32, Way, pair, random
from tosa_jit import Builder
from tosa_jit.ir import Value

_CACHE_ROWS, _CACHE_CHANNELS, _HEADS = 2048, 768, 12
_AT = np.int32([[100]])


def _cache(reading: Way, scale: int) -> tuple[Any, Any]:
    """A cache and the row that it has at `_AT`. The first way only reads the cache."""
    cache = random(FP32, 1, _CACHE_ROWS * scale, _CACHE_CHANNELS)
    reading.gives(_scores(reading, reading.given(cache)))
    return cache, cache[:, _AT[0]]


def _scores(b: Way, cache: Value) -> Any:
    return b.matmul(cache, b.given(random(FP32, cache.shape[0], cache.shape[2], 1)))


@pair("reading a cache | SCATTER into a variable", limit=1.2)
def _variable_cache(a: Way, b: Way, scale: int) -> None:
    cache, row = _cache(a, scale)
    b.variable("cache", FP32, cache.shape, cache)
    new = b.scatter(b.variable_read(name="cache"), b.given(_AT), b.given(row))
    b.variable_write(new, name="cache")
    b.gives(_scores(b, new))


@pair("reading a cache | SCATTER with out=", limit=1.2)
def _callers_cache(a: Way, b: Way, scale: int) -> None:
    cache, row = _cache(a, scale)
    new = b.scatter(b.given(cache), b.given(_AT), b.given(row))
    b.gives(_scores(b, new), new)
    b.out[new.name] = b.arrays[0]


@pair("SCATTER for each head | between transposes")
def _turned_cache(a: Way, b: Way, scale: int) -> None:
    rows, width = 256 * scale, _CACHE_CHANNELS // _HEADS
    cache, row = random(FP32, _HEADS, rows, width), random(FP32, _HEADS, 1, width)
    a.gives(a.scatter(a.given(cache), a.given(_AT.repeat(_HEADS, 0)), a.given(row)))
    flat = b.reshape(b.transpose(b.given(cache), perms=(1, 0, 2)), (1, rows, _CACHE_CHANNELS))
    new = b.scatter(flat, b.given(_AT), b.given(row.reshape(1, 1, -1)))
    b.gives(b.transpose(b.reshape(new, (rows, _HEADS, width)), perms=(1, 0, 2)))


@pair("a loop that stores its rows in a short table | in a long one")
def _rows_of_a_loop(a: Way, b: Way, scale: int) -> None:
    turns, first = 200 * scale, random(FP32, 1, 1, 64)

    def store(inner: Builder, turn: Value, row: Value, table: Value) -> list[Value]:
        place = inner.minimum(turn, np.int32([[table.shape[1] - 1]]))
        return [inner.negate(row), inner.scatter(table, place, row)]

    for way, rows in ((a, 2), (b, turns)):
        table = way.loop(turns, [way.given(first), way.given(np.zeros((1, rows, 64), np.float32))], store)[1]
        way.gives(way.slice(table, (0, rows - 1, 0), (1, 1, 64)))


@pair("weights inside a loop | passed through it")
def _loop_weights(a: Way, b: Way, scale: int) -> None:
    x, w = random(FP32, 1, 4, 256), random(FP32, 1, 256, 256) / 16
    a.gives(a.loop(4 * scale, [a.given(x)], lambda inner, _, x: [inner.tanh(inner.matmul(x, w))])[0])
    values = [b.given(x), b.const(w)]
    b.gives(b.loop(4 * scale, values, lambda inner, _, x, w: [inner.tanh(inner.matmul(x, w)), w])[0])


@pair("a recurrence unrolled | as a loop that gathers its input")
def _recurrence(a: Way, b: Way, scale: int) -> None:
    turns, w = 10 * scale, random(FP32, 1, 128, 128) / 16
    xs, first = random(FP32, 1, turns, 128), random(FP32, 1, 1, 128)
    given, h = a.given(xs), a.given(first)
    for turn in range(turns):
        h = a.tanh(a.add(a.matmul(h, w), a.slice(given, (0, turn, 0), (1, 1, 128))))
    a.gives(h)

    def step(inner: Builder, turn: Value, h: Value, xs: Value) -> list[Value]:
        return [inner.tanh(inner.add(inner.matmul(h, w), inner.gather(xs, turn))), xs]

    b.gives(b.loop(turns, [b.given(first), b.given(xs)], step)[0])


@pair("four softmax-like passes unrolled | as a loop")
def _passes(a: Way, b: Way, scale: int) -> None:
    def centre(inner: Builder, _: Any, x: Value) -> list[Value]:
        return [inner.sub(x, inner.reduce_max(x, axis=1))]

    y = a.given(x := random(FP32, 256 * scale, 256))
    for _ in range(4):
        (y,) = centre(a, None, y)
    a.gives(y)
    b.gives(*b.loop(4, [b.given(x)], centre))


@pair("an operator | the same in a branch")
def _branch(a: Way, b: Way, scale: int) -> None:
    a.gives(a.abs(a.given(x := random(FP32, 512 * scale, 256))))
    given = [b.given(x)]
    then, otherwise = b.block(given, lambda inner, x: inner.abs(x)), b.block(given, lambda inner, x: inner.ceil(x))
    b.gives(*b.cond_if(b.given([True]), given, then_graph=then, else_graph=otherwise))


@pair("a total as input and output | as a variable")
def _total(a: Way, b: Way, scale: int) -> None:
    total, x = random(FP32, 512 * scale, 256), random(FP32, 1, 256)
    new = a.maximum(a.given(total), a.given(x))
    a.gives(a.slice(new, (0, 0), (1, 256)), new)
    b.variable("total", FP32, total.shape, total)
    b.variable_write(new := b.maximum(b.variable_read(name="total"), b.given(x)), name="total")
    b.gives(b.slice(new, (0, 0), (1, 256)))
