"""`Model.run(inputs, out=...)`."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tosa_jit
from tosa_jit import Builder, DType, InputError, UnpredictableError

SMALL, LARGE = 8, 1 << 14  # elements: one is copied through the arena, and steps use the other where it is
ROWS, CHANNELS = 256, 64


def pair(size, **options):
    b = Builder()
    x = b.input("x", DType.INT32, (size,))
    return tosa_jit.compile(b.build({"back": b.reverse(x, axis=0), "twice": b.add(x, x)}), **options)


def cache_model(rows=ROWS):
    b = Builder()
    given = b.input("old", DType.INT32, (1, rows, CHANNELS)), b.input("at", DType.INT32, (1, 1))
    cache = b.scatter(*given, b.input("row", DType.INT32, (1, 1, CHANNELS)))
    return tosa_jit.compile(b.build({"cache": cache, "largest": b.reduce_max(cache, axis=1)}))


def token(at, value):
    return [np.int32([[at]]), np.full((1, 1, CHANNELS), value, np.int32)]


@pytest.mark.parametrize("size", [SMALL, LARGE])
@pytest.mark.parametrize("step", [1, 2, -1])
def test_an_output_is_written_into_its_array_and_returned_as_it(size, step):
    x, memory = np.arange(size, dtype=np.int32), np.full(2 * size, -1, np.int32)
    mine = memory[::step][:size]
    found = pair(size).run([x], out={"twice": mine})
    assert list(found) == ["back", "twice"]
    assert found["twice"] is mine
    assert (mine.tolist(), found["back"].tolist()) == ((2 * x).tolist(), x[::-1].tolist())
    assert np.count_nonzero(memory == -1) == size


@pytest.mark.parametrize("size", [SMALL, LARGE])
@pytest.mark.parametrize("start", range(-1, 2))
@pytest.mark.parametrize("name", ["back", "twice"])
def test_an_output_may_overlap_an_input_in_any_way(size, start, name):
    memory, model = np.arange(size + 2, dtype=np.int32), pair(size)
    x = memory[1:-1]
    expected = model.run([x])
    found = model.run([x], out={name: memory[1 + start :][:size]})
    assert {key: y.tolist() for key, y in found.items()} == {key: y.tolist() for key, y in expected.items()}


@pytest.mark.parametrize("size", [SMALL, LARGE])
def test_outputs_may_interleave_but_not_overlap(size):
    x, memory, model = np.arange(size, dtype=np.int32), np.zeros(2 * size, np.int32), pair(size)
    for other in (memory[:size], memory[size - 1 : -1], memory[::2]):
        with pytest.raises(InputError, match=r"out\['back'\] and out\['twice'\] share memory"):
            model.run([x], out={"twice": memory[:size], "back": other})
    assert not memory.any()
    model.run([x], out={"twice": memory[::2], "back": memory[1::2]})
    assert memory.reshape(-1, 2).T.tolist() == [(2 * x).tolist(), x[::-1].tolist()]


@pytest.mark.parametrize(
    ("out", "message"),
    [
        ([np.zeros(SMALL, np.int32)], "out must map the names of outputs to arrays, but is list"),
        ({"x": np.zeros(SMALL, np.int32)}, "out names 'x', but the outputs are 'back', 'twice'"),
        ({"back": [0] * SMALL}, "must be a numpy array, but is list"),
        ({"back": np.zeros(SMALL, np.int64)}, r"must be int32\[8\], but is int64\[8\]"),
        ({"back": np.zeros(SMALL, ">i4")}, r"must be int32\[8\], but is >i4\[8\]"),
        ({"back": np.zeros((1, SMALL), np.int32)}, r"must be int32\[8\], but is int32\[1, 8\]"),
        ({"back": np.frombuffer(bytes(4 * SMALL), np.int32)}, "is read-only"),
        ({"back": np.ndarray(SMALL, np.int32, bytearray(4), strides=0)}, "its elements may share memory"),
    ],
)
def test_an_unfit_array_is_refused(out, message):
    with pytest.raises(InputError, match=message):
        pair(SMALL).run([np.zeros(SMALL, np.int32)], out=out)


def test_dynamic_shapes_decide_what_fits():
    model = pair(None)
    for size in (SMALL, LARGE, SMALL):
        x = np.arange(size, dtype=np.int32)
        model.run([x], out={"twice": x})
        assert x.tolist() == list(range(0, 2 * size, 2))
    with pytest.raises(InputError, match=r"must be int32\[8\], but is int32\[9\]"):
        model.run([x], out={"twice": np.zeros(SMALL + 1, np.int32)})


def test_a_run_forgets_the_arrays_of_the_one_before():
    model, cache = cache_model(), np.ones((1, ROWS, CHANNELS), np.int32)
    model.run([cache, *token(3, 5)], out={"cache": cache})
    kept = cache.copy()
    for out in (None, {}, {"cache": np.zeros_like(cache)}):
        found = model.run([cache, *token(4, 7)], out=out)["cache"]
        assert found[0, :6, 0].tolist() == [1, 1, 1, 5, 7, 1]
        assert np.array_equal(cache, kept)


@pytest.mark.parametrize("rows", [4, ROWS])
def test_a_wrong_index_leaves_a_cache_as_it_was(rows):
    model, cache = cache_model(rows), np.ones((1, rows, CHANNELS), np.int32)
    with pytest.raises(UnpredictableError, match="index_out_of_range"):
        model.run([cache, *token(rows, 5)], out={"cache": cache})
    assert (cache == 1).all()


def test_a_cache_that_is_another_input_too_is_read_as_it_was():
    b, shape = Builder(), (1, ROWS, CHANNELS)
    old, same = b.input("old", DType.INT32, shape), b.input("same", DType.INT32, shape)
    cache, memory = b.scatter(old, *token(3, 5)), np.ones(shape, np.int32)
    model = tosa_jit.compile(b.build({"cache": cache, "change": b.sub(cache, same)}))
    assert model.run([memory, memory], out={"cache": memory})["change"].sum() == 4 * CHANNELS


def test_each_thread_keeps_a_cache_of_its_own():
    model = cache_model()

    def decode(first):
        cache = np.zeros((1, ROWS, CHANNELS), np.int32)
        for at in range(ROWS):
            assert model.run([cache, *token(at, first + at)], out={"cache": cache})["largest"].min() == first + at
        return cache[0, :, 0].tolist()

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(decode, [0, 1000, 2000])) == [list(range(k, k + ROWS)) for k in (0, 1000, 2000)]
