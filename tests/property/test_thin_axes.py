"""Reductions, pooling and operators that move elements fill their vectors, whatever the sizes of their axes."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.properties import SEEDS, assert_right, assert_same_bits, examples, kernels_of, run, steps_of

import tosa_jit
from tosa_jit import Builder, DType
from tosa_jit.conformance.construct import Case
from tosa_jit.graph.plan.records import Branch
from tosa_jit.graph.schedule import reduce

REDUCTIONS = [("REDUCE_SUM", DType.FP32), ("REDUCE_SUM", DType.INT32), ("REDUCE_MAX", DType.INT8)]
REDUCTIONS += [("REDUCE_MIN", DType.FP32), ("REDUCE_PRODUCT", DType.FP32)]


def one_operator(op, dtype, shape, seed, largest=99, **attrs):
    random, b = np.random.default_rng(seed), Builder()
    if dtype.is_float:  # with zeros of both signs, which tell the order of a minimum's terms
        x = np.where(random.random(shape) < 0.3, random.choice([0.0, -0.0], shape), random.lognormal(0, 2, shape))
    else:
        x = random.integers(-largest, largest, shape)
    return Case(b.build(b.op(op, b.input("x", dtype, shape), **attrs)), [x.astype(dtype.numpy)])


@pytest.mark.parametrize(("op", "dtype"), REDUCTIONS)
@examples(3)
@given(SEEDS)
def test_short_rows_are_reduced_many_at_once_and_in_the_same_order(op, dtype, seed):
    shape = 256 + seed % 70, reduce._PACKED_LENGTHS[seed // 70 % len(reduce._PACKED_LENGTHS)]
    case = one_operator(op, dtype, shape, seed, axis=1)
    assert steps_of(case)[0].tile.packed == shape[1]
    packed = assert_right(case)
    with mock.patch.object(reduce, "_PACKED_LENGTHS", ()):
        assert_same_bits(run(case), packed, "a row at a time")


@pytest.mark.parametrize(("shape", "axis"), [((300, 3), 1), ((300, 4), 1), ((2, 37), 1), ((4096, 2), 0)])
@pytest.mark.parametrize(
    ("terms", "fits"),
    [([2**31 - 1, -5, 5], True), ([2**31 - 1, 5, -5], False), ([-(2**30), -(2**30), -1], False)],
)
def test_every_partial_sum_of_large_terms_is_checked(shape, axis, terms, fits):
    case = one_operator("REDUCE_SUM", DType.INT32, shape, 0, axis=axis)
    case.inputs[0].swapaxes(1, axis)[-1] = [0] * (shape[axis] - 3) + terms
    assert (assert_right(case) is not None) == fits


def test_small_terms_can_overflow_a_long_sum():
    case = one_operator("REDUCE_SUM", DType.INT32, (64,), 0, axis=0)
    for term, fits in ((2**25 - 1, True), (2**25, False), (-(2**25), True), (-(2**25) - 1, False)):
        case.inputs[0][:] = term
        assert (assert_right(case) is not None) == fits


@pytest.mark.parametrize(("op", "dtype"), [*REDUCTIONS[:4], ("ARGMAX", DType.FP32), ("ARGMAX", DType.INT8)])
@examples(2)
@given(SEEDS, st.integers(1, 2), st.integers(2, 9))
def test_a_long_axis_before_a_few_columns_is_reduced_in_long_vectors(op, dtype, seed, batch, columns):
    case = one_operator(op, dtype, (batch, 4096 + 24 * (seed % 9), columns), seed, axis=1)
    first = next(step for step in steps_of(case) if step.kernel == "reduce")
    assert first.splits[-1].extent > 32
    assert assert_right(case) is not None


@examples(6)
@given(SEEDS, st.sampled_from([DType.INT8, DType.INT16, DType.FP32]), st.integers(64, 200))
def test_a_few_channels_are_parted_in_whole_vectors(seed, dtype, pixels):
    case = one_operator("TRANSPOSE", dtype, (2, pixels, 4), seed, perms=(0, 2, 1))
    assert steps_of(case)[0].tile.is_interleaved
    assert assert_right(case) is not None


@examples(3)
@given(SEEDS, st.integers(5, 7))
def test_planes_are_joined_by_a_transposing_copy(seed, count):
    b, planes = Builder(), np.random.default_rng(seed).integers(-99, 99, (count, 2, 1031, 1), np.int8)
    graph = b.build(b.concat([b.input(f"x{k}", DType.INT8, planes.shape[1:]) for k in range(count)], axis=2))
    assert steps_of(case := Case(graph, list(planes)))[-1].kernel == "transpose"
    assert assert_right(case) is not None


@examples(6)
@given(SEEDS, st.sampled_from([1, 2, 100, 200, 256]), st.booleans())
def test_a_gather_from_a_few_constant_bytes_is_a_table(seed, count, strays):
    b, random = Builder(), np.random.default_rng(seed)
    table, indices = random.integers(-99, 99, (1, count, 1), np.int8), random.integers(0, count, (1, 99), np.int32)
    indices[0, -1] = count - 1 + strays
    case = Case(b.build(b.gather(table, b.input("at", DType.INT32, indices.shape))), [indices])
    assert "look_up" in [node.op for step in steps_of(case) for node in step.record.expr.nodes()]
    assert (assert_right(case) is None) == strays


@pytest.mark.parametrize("op", ["REDUCE_SUM", "REDUCE_MIN"])
@pytest.mark.parametrize("length", [4, 7, 21, 56, 400])
@examples(1)
@given(SEEDS)
def test_a_transposed_axis_is_reduced_where_it_lies_and_in_the_same_order(op, length, seed):
    plain, b = one_operator(op, DType.FP32, (3, 35, length), seed, axis=2), Builder()
    turned = b.transpose(b.input("x", DType.FP32, (3, length, 35)), perms=(0, 2, 1))
    graph = b.build(b.op(op, turned, axis=2, name=plain.graph.outputs[0].name))
    case = Case(graph, [plain.inputs[0].swapaxes(1, 2).copy()])
    assert "transpose" not in [step.kernel for step in steps_of(case)]
    assert_same_bits(assert_right(case), run(plain), "and with no TRANSPOSE")


@examples(6)
@given(SEEDS, st.sampled_from([DType.INT8, DType.FP16, DType.FP32]), st.integers(1, 3), st.integers(2, 4))
def test_the_maximum_of_one_channel_is_pooled_along_the_width(seed, dtype, taps, stride):
    shape, window = (2, taps + 2 * stride, taps + 20 * stride, 1), {"kernel": (taps, taps), "stride": (stride, stride)}
    case = one_operator("MAX_POOL2D", dtype, shape, seed, pad=(0,) * 4, **window)
    assert {step.kernel for step in steps_of(case)} == {"elementwise"}
    assert assert_right(case) is not None


@pytest.mark.parametrize("nan_mode", ["PROPAGATE", "IGNORE"])
@examples(3)
@given(SEEDS)
def test_the_first_of_equals_or_of_nans_wins_among_interleaved_parts(nan_mode, seed):
    case, random = (
        one_operator("ARGMAX", DType.FP32, (4096, 3), seed, axis=0, nan_mode=nan_mode),
        np.random.default_rng(seed),
    )
    x = case.inputs[0]
    x[random.integers(4096, size=9), 0], x[random.integers(4096, size=9), 1], x[:, 2] = np.inf, np.nan, np.nan
    assert len(steps_of(case)) > 2
    assert assert_right(case) is not None


@examples(4)
@given(SEEDS, st.sampled_from([2, 4, 8, 16]))
def test_the_greatest_byte_of_many_short_rows_is_found_at_once(seed, length):
    case = one_operator("ARGMAX", DType.INT8, (3, 99, length), seed, largest=5, axis=2)
    assert steps_of(case)[0].tile.packed == length
    assert assert_right(case) is not None


@examples(8)
@given(SEEDS, st.integers(-1, 12), st.integers(-3, 3), st.integers(1, 5))
def test_a_gather_of_evenly_spaced_rows_is_a_slice(seed, first, step, count):
    b, indices = Builder(), np.int32([first + step * np.arange(count)] * 2)
    x = np.random.default_rng(seed).integers(-99, 99, (2, 12, 3), np.int8)
    case = Case(b.build(b.gather(b.input("x", DType.INT8, x.shape), indices)), [x])
    if assert_right(case) is not None:
        assert [step.record.expr.op for step in steps_of(case)] == ["load"]


@pytest.mark.parametrize(("op", "dtype"), REDUCTIONS[:4])
@examples(2)
@given(SEEDS, st.sampled_from([(4099, 3), (131_101, 2), (131_101, 1)]))
def test_an_axis_of_prime_length_is_reduced_in_parts_all_the_same(op, dtype, seed, shape):
    case = one_operator(op, dtype, shape, seed, axis=0)
    assert steps_of(case)[-1].kernel == "elementwise"
    assert assert_right(case) is not None


@examples(6)
@given(SEEDS, st.sampled_from([DType.INT8, DType.BF16, DType.FP32]), st.integers(7, 9), st.integers(0, 4))
def test_the_maximum_of_a_large_window_is_taken_one_axis_at_a_time(seed, dtype, taps, pad):
    window = {"kernel": (taps, 9), "stride": (1, 1), "pad": (pad, 4, 2, pad)}
    case = one_operator("MAX_POOL2D", dtype, (2, 24, 11, 19), seed, **window)
    assert len(tosa_jit.compile(case.graph).plan().main) == 2
    assert assert_right(case) is not None


@examples(4)
@given(SEEDS, st.sampled_from([DType.INT8, DType.FP32]), st.integers(1, 3), st.integers(0, 1))
def test_a_few_channels_are_padded_in_one_step(seed, dtype, channels, before):
    case = one_operator("PAD", dtype, (1031, channels), seed, padding=(1, 0, before, 4 - channels - before))
    assert steps_of(case)[-1].tile.interleaved == 4
    assert assert_right(case) is not None


@examples(5)
@given(SEEDS, st.sampled_from([DType.INT8, DType.FP32]), st.sampled_from([(1, 1, 1), (3, 1), (1, 2), (1, 1, 1, 1)]))
def test_a_few_channels_are_joined_in_one_step(seed, dtype, widths):
    b, random = Builder(), np.random.default_rng(seed)
    parts = [random.integers(-99, 99, (2, 520, width)).astype(dtype.numpy) for width in widths]
    case = Case(b.build(b.concat([b.input(f"x{k}", dtype, x.shape) for k, x in enumerate(parts)], axis=2)), parts)
    assert [step.tile.interleaved for step in steps_of(case)] == [sum(widths)]
    assert assert_right(case) is not None


@pytest.mark.parametrize("op", ["DEPTHWISE_CONV2D", "AVG_POOL2D", "MAX_POOL2D"])
@examples(3)
@given(SEEDS, st.sampled_from([DType.INT8, DType.FP32]), st.integers(0, 2))
def test_a_window_slides_along_an_image_one_pixel_wide_as_along_a_row(op, seed, dtype, pad):
    weight = np.random.default_rng(seed).integers(-9, 9, (3, 1, 19, 1)).astype(dtype.numpy)
    window = {"weight": weight} if op == "DEPTHWISE_CONV2D" else {"kernel": (3, 1)}
    case = one_operator(op, dtype, (2, 41 - pad, 1, 19), seed, stride=(2, 1), pad=(pad, 0, 0, 0), **window)
    assert tosa_jit.compile(case.graph).plan().main[0].slides.wide.outputs == 20
    assert assert_right(case) is not None


@examples(4)
@given(SEEDS, st.sampled_from([DType.INT8, DType.FP32]), st.integers(1, 2))
def test_a_convolution_of_one_channel_is_depthwise(seed, dtype, dilation):
    weight = np.random.default_rng(seed).integers(-9, 9, (1, 3, 2, 1)).astype(dtype.numpy)
    case = one_operator("CONV2D", dtype, (2, 9, 40, 1), seed, weight=weight, pad=(1, 0, 1, 1), dilation=(dilation, 1))
    assert "depthwise" in [step.kernel for step in steps_of(case)]
    assert assert_right(case) is not None


@examples(6)
@given(SEEDS, st.sampled_from([DType.BF16, DType.FP32]), st.integers(16, 70), st.integers(1, 2), st.integers(0, 1))
def test_a_pointwise_convolution_to_one_channel_is_a_vector_product(seed, dtype, channels, stride, pad):
    weight = np.random.default_rng(seed).normal(size=(1, 1, 1, channels)).astype(dtype.numpy)
    window = {"stride": (stride, 1), "pad": (0, 0, pad, 0), "bias": np.array([0.75], dtype.numpy)}
    case = one_operator("CONV2D", dtype, (2, 7, 5, channels), seed, weight=weight, **window)
    assert ("reduce" in kernels_of(case)) != pad
    assert assert_right(case) is not None


@examples(4)
@given(SEEDS, st.sampled_from([DType.INT8, DType.FP32]), st.integers(5, 40))
def test_a_shuffle_of_pixels_in_planes_copies_many_rows_in_each_block(seed, dtype, height):
    case = one_operator("TRANSPOSE", dtype, (3, 2, 2, height, 33), seed, perms=(0, 3, 1, 4, 2))
    assert steps_of(case)[0].splits[-3].extent == height
    assert assert_right(case) is not None


@pytest.mark.parametrize(
    ("mode", "dtype"),
    [("BILINEAR", DType.FP32), ("BILINEAR", DType.FP16), ("BILINEAR", DType.INT8), ("NEAREST", DType.INT16)],
)
@examples(3)
@given(SEEDS)
def test_rows_of_one_channel_are_resized_without_a_gather(mode, dtype, seed):
    random = np.random.default_rng(seed)
    unit, step = random.choice([(4, 2), (8, 2), (3, 1), (3, 2), (2, 4), (6, 8), (1, 3)]).tolist()
    height, width, offset, down = random.integers((70, 150, -unit, 1), (90, 170, 2 * unit, 3)).tolist()
    border = (offset - (width - 1) * unit) % step - step * (step > unit)
    geometry = {"scale": (1, down, unit, step), "offset": (0, offset), "border": (0, border)}
    case = one_operator("RESIZE", dtype, (2, height | 1, width, 1), seed, mode=mode, **geometry)
    maps = tosa_jit.compile(case.graph).plan().main
    indices = [node.args[0] for record in maps for node in record.expr.nodes() if node.op == "take"]
    assert indices and all(view.shape[2] < 8 for index in indices for view in index.views())
    assert assert_right(case) is not None


@pytest.mark.parametrize("shape", [(4096, 3), (4099, 2), (4096, 40)])
@pytest.mark.parametrize("sign", [1, -1])
def test_an_integer_sum_before_few_columns_is_checked_in_order_only_if_it_is_large(shape, sign):
    case = one_operator("REDUCE_SUM", DType.INT32, shape, 0, axis=0)
    assert any(isinstance(record, Branch) for record in tosa_jit.compile(case.graph).plan().main)
    x, limit = case.inputs[0], 2**31 // shape[0]
    for term, fits in ((limit // 2 - 1, True), (limit // 2 + 1, True), (limit - 1, True), (limit + 1, False)):
        x[:, -1] = sign * term
        assert (assert_right(case) is not None) == fits
    x[:, -1] = np.repeat([sign * 3 * limit, -sign * 3 * limit], [shape[0] // 2, shape[0] - shape[0] // 2])
    assert assert_right(case) is None
