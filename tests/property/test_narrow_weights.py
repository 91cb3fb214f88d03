"""Products of few rows read the codes of their weights, and widen them in registers."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from support.properties import SEEDS, assert_right, assert_same_bits, examples, run, steps_of

import tosa_jit
from tosa_jit import Builder, DType
from tosa_jit.blocks import join
from tosa_jit.conformance.construct import Case, Seeded
from tosa_jit.dtypes import BLOCK, BLOCK_SCALED
from tosa_jit.graph.plan.narrow import Widenings
from tosa_jit.kernels import targets

FP32 = DType.FP32


def assert_narrow_with_the_same_bits(case, stored):
    stored = "fp8e5m2" if stored in ("fp4e2m1", "fp6e3m2") else stored
    for name in targets.runnable():
        assert stored in [getattr(step.tile, "stored", None) for step in steps_of(case, name) if hasattr(step, "tile")]
    outputs = assert_right(case)
    with mock.patch.object(Widenings, "narrowed", lambda _, record: record):
        assert_same_bits(run(case), outputs, "from fp32 weights and from their codes")


def dequantized(b, choices, random, channels, depth):
    """fp32[channels, depth] from int8, with a scale, and perhaps a zero point, for all, each channel or each block."""
    blocks = choices.pick([1, 1, depth // 32])
    each = choices.pick([(channels, blocks, 1), (channels, blocks, 1), (1, 1, 1)])
    values = b.const(random.integers(-128, 128, (channels, blocks, depth // blocks), np.int8))
    centring = choices.pick(["none", "integers", "floats"])
    if centring == "integers":
        values = b.sub(b.cast(values, dtype=DType.INT32), random.integers(-9, 9, each, np.int32))
    values = b.cast(values, dtype=FP32)
    if centring == "floats":
        values = b.sub(values, random.normal(size=each).astype(np.float32))
    operands = [values, b.const(random.normal(size=each).astype(np.float32))]
    return b.reshape(b.mul(*operands[:: choices.pick([1, -1])]), [channels, depth])


@examples(12)
@given(SEEDS)
def test_int8_behind_cast_and_mul(seed):
    b, choices, random = Builder(), Seeded("dequantized", seed), np.random.default_rng(seed)
    channels, depth = choices.pick([(7, 9600), (333, 224), (256, 256)])
    x = random.normal(size=(choices.pick([1, 1, 2, 9]), depth)).astype(np.float32)
    weights, given = dequantized(b, choices, random, channels, depth), b.input("x", FP32, x.shape)
    if choices.pick([True, False]):
        y = b.conv2d(b.reshape(given, [len(x), 1, 1, depth]), b.reshape(weights, [channels, 1, 1, depth]))
    else:
        turned = b.reshape(b.transpose(weights, perms=(1, 0)), [1, depth, channels])
        y = b.matmul(b.reshape(given, [1, *x.shape]), turned)
    case = Case(b.build(y), [x])
    assert_narrow_with_the_same_bits(case, "i8")
    setup = tosa_jit.compile(case.graph).schedule(case.inputs).setup
    assert max(step.target.buffer.size for step in setup) < 4 * channels * depth or channels < 16


@pytest.mark.parametrize("rows", [1, 40])
@pytest.mark.parametrize("dtype", [DType.BF16, DType.FP16], ids=str)
def test_narrow_floats_behind_cast(dtype, rows):
    b, random = Builder(), np.random.default_rng(0)
    weights = b.cast(b.const(random.normal(size=(1, 260, 300)).astype(dtype.numpy)), dtype=FP32)
    x = random.normal(size=(1, rows, 260)).astype(np.float32)
    assert_narrow_with_the_same_bits(Case(b.build(b.matmul(b.input("x", FP32, x.shape), weights)), [x]), dtype.label)


def test_weights_that_are_also_an_output_are_still_made():
    b, random = Builder(), np.random.default_rng(0)
    weights = b.reshape(dequantized(b, Seeded("shared"), random, 256, 256), [1, 256, 256])
    x = random.normal(size=(1, 1, 256)).astype(np.float32)
    assert assert_right(Case(b.build([b.matmul(b.input("x", FP32, x.shape), weights), weights]), [x])) is not None


def in_blocks(random, dtype, *shape):
    values = random.normal(size=shape).clip(-1.5, 1.5)
    values = tosa_jit.ops.cast_to_block_scaled(values.astype(np.float32), dtype=dtype)[0]
    scales = random.integers(120, 130, (*shape[:-1], shape[-1] // BLOCK), np.uint8).view(DType.FP8UE8M0.numpy)
    return values, scales


@pytest.mark.parametrize("dtype", BLOCK_SCALED, ids=str)
def test_the_mx_formats(dtype):
    b, random = Builder(), np.random.default_rng(0)
    x, weights = in_blocks(random, dtype, 1, 2, 256), in_blocks(random, dtype, 1, 270, 256)
    given = b.input("x", dtype, x[0].shape), b.input("scales", DType.FP8UE8M0, x[1].shape)
    y = b.matmul_t_block_scaled(*given, b.const(weights[0], dtype), b.const(weights[1], DType.FP8UE8M0))
    assert_narrow_with_the_same_bits(Case(b.build(y), list(x)), dtype.label)


@pytest.mark.parametrize("dtype", [DType.FP4E2M1, DType.FP8E4M3], ids=str)
def test_a_constant_of_a_block_scaled_type(dtype):
    b, random = Builder(), np.random.default_rng(0)
    x = random.normal(size=(1, 256)).astype(DType.BF16.numpy)
    weights = b.const(join(*in_blocks(random, dtype, 270, 256), BLOCK_SCALED[dtype]), BLOCK_SCALED[dtype])
    case = Case(b.build(b.matmul_t(b.input("x", DType.BF16, x.shape), weights, dtype=FP32)), [x])
    assert_narrow_with_the_same_bits(case, dtype.label)


@pytest.mark.parametrize("dtype", [DType.FP8E4M3, DType.FP8E5M2], ids=str)
def test_fp8(dtype):
    b, random = Builder(), np.random.default_rng(0)
    x, weights = (random.normal(size=shape).astype(dtype.numpy) for shape in ((2, 1, 260), (2, 260, 300)))
    assert_narrow_with_the_same_bits(Case(b.build(b.matmul(b.input("x", dtype, x.shape), weights)), [x]), dtype.label)
