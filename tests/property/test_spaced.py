"""Vectors run across pixels of a few channels, and a vector is multiplied by a matrix where that lies."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support.properties import SEEDS, assert_right, examples, kernels_of, steps_of

from tosa_jit import Builder, DType
from tosa_jit.conformance.construct import Case
from tosa_jit.kernels.elementwise import Access

TYPES = st.sampled_from([DType.INT8, DType.INT16, DType.FP32])


def case_of(b, output, seed):
    graph, random = b.build(output), np.random.default_rng(seed)
    return Case(graph, [random.integers(-99, 99, x.shape).astype(x.dtype.numpy) for x in graph.inputs])


@examples(8)
@given(SEEDS, TYPES, st.integers(2, 4), st.integers(2, 150))
def test_one_of_a_few_channels_is_read_in_whole_vectors(seed, dtype, channels, pixels):
    b = Builder()
    case = case_of(b, b.slice(b.input("x", dtype, (pixels, channels)), (0, seed % channels), (pixels, 1)), seed)
    (step,) = steps_of(case)
    assert channels in [x.detail.spacing for x in step.tile.chain.operations if isinstance(x.detail, Access)]
    assert assert_right(case) is not None


@examples(8)
@given(SEEDS, TYPES, st.integers(2, 4), st.integers(0, 90))
def test_a_few_channels_are_computed_apart_and_interleaved(seed, dtype, channels, more):
    pixels = 64 // dtype.numpy.itemsize + more
    b, shape = Builder(), (2, pixels, channels)
    x, mask = b.input("x", dtype, shape), b.input("mask", DType.BOOL, (2, pixels, 1))
    case = case_of(b, b.select(mask, b.reverse(x, axis=2), b.input("y", dtype, (2, 1, channels))), seed)
    assert steps_of(case)[-1].tile.interleaved == channels
    assert assert_right(case) is not None


@examples(8)
@given(SEEDS, st.integers(1, 3), st.integers(1, 3), st.booleans())
def test_one_token_attends_to_a_cache_without_a_copy_of_it(seed, heads, repeats, scales_first):
    b, rows, width = Builder(), 40, 24
    keys, values = (b.tile(b.input(x, DType.FP32, (heads, 1, rows, width)), (1, repeats, 1, 1)) for x in "kv")
    if scales_first:
        keys = b.transpose(b.mul(keys, np.float32([[[[0.3]]]])), perms=(0, 1, 3, 2))
        keys = b.reshape(keys, (heads * repeats, width, rows))
    else:
        keys = b.transpose(b.reshape(keys, (heads * repeats, rows, width)), perms=(0, 2, 1))
    scores = b.matmul(b.input("query", DType.FP32, (heads * repeats, 1, width)), keys)
    case = case_of(b, [scores, b.matmul(scores, b.reshape(values, (heads * repeats, rows, width)))], seed)
    assert [step.kernel for step in steps_of(case)] == ["reduce", "reduce"]
    assert assert_right(case) is not None


@examples(6)
@given(SEEDS, st.booleans(), st.integers(1, 70), st.integers(2, 70))
def test_an_integer_vector_meets_an_input_that_is_not_packed(seed, is_first, depth, length):
    b, (rows, columns) = Builder(), (1, length) if is_first else (length, 1)
    operands = b.input("a", DType.INT8, (2, rows, depth)), b.input("b", DType.INT8, (2, depth, columns))
    case = case_of(b, b.matmul(*operands, seed % 256 - 128, seed // 256 % 256 - 128), seed)
    assert "reduce" in [step.kernel for step in steps_of(case)]
    assert assert_right(case) is not None


@examples(6)
@given(SEEDS, st.integers(1, 2), st.integers(16, 70), st.integers(1, 70))
def test_constant_bytes_before_a_column_are_packed_as_weights(seed, batch, rows, depth):
    b, matrix = Builder(), np.random.default_rng(seed).integers(-128, 128, (batch, rows, depth), np.int8)
    column = b.input("x", DType.INT8, (batch, depth, 1))
    case = case_of(b, b.matmul(matrix, column, seed % 256 - 128, seed // 256 % 256 - 128), seed)
    assert "matmul" in kernels_of(case)
    assert assert_right(case) is not None
