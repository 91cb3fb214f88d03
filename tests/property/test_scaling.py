"""RESCALE takes a different form for each range of values and constants. All must give the specification's bits."""

import numpy as np
from hypothesis import given
from support.layers import Net
from support.properties import SEEDS, assert_right, examples, steps_of

from tosa_jit import Builder, DType
from tosa_jit.conformance.construct import Case, Seeded
from tosa_jit.kernels import targets


def near_steps(multiplier, shift, limit, random):
    """For each channel, values beside those at which the result steps: where a wrong rounding shows."""
    ratio = np.maximum(multiplier, 1) / 2.0**shift
    steps = np.floor(random.uniform(-1, 1, (256, 1)) * np.minimum(limit * ratio, random.choice([130, 2**31]))) + 0.5
    values = np.clip(steps / ratio, -(2**40), 2**40).astype(np.int64)[:, None] + np.arange(-2, 3)[:, None]
    values = np.concatenate([values.reshape(-1, len(shift)), np.outer([-(2**40), 2**40, 0, -1, 1], shift > 0)])
    return np.clip(values, -limit, limit - 1)


@examples(150)
@given(seed=SEEDS)
def test_rescale_of_a_value_in_a_known_range(seed):
    choices, random = Seeded("scaling", seed), np.random.default_rng(seed)
    channels, bits, left = (
        choices.pick([1, 1, 16]),
        choices.pick([8, 9, 16, 20, 28, 29, 30, 31]),
        choices.pick([0, 0, 7, 20]),
    )
    left = min(left, 31 - bits)
    shift = np.clip(
        choices.pick([bits + left, 31, 32, 33, 38, 50, 62]) + random.integers(0, 3, channels), bits + left + 1, 62
    )
    multiplier = random.integers(0, 2**31, channels) >> choices.pick([0, 0, 1, 16]) & -(
        1 << choices.pick([0, 0, 12, 30])
    )
    b, limit = Builder(), 1 << (bits - 1)
    x = np.clip(near_steps(multiplier << left, shift, limit, random), -limit, limit - 1).astype(np.int32)
    value = b.input("x", DType.INT32, x.shape)
    value = b.minimum(b.maximum(value, np.int32([[-limit]])), np.int32([[limit - 1]]))
    dtype = choices.pick([DType.INT8, DType.INT8, DType.INT16, DType.INT32])
    output_zp = choices.pick([-128, 127, choices.integer(-128, 127)]) if dtype is DType.INT8 else 0
    y = b.rescale(
        b.logical_left_shift(value, np.int32([[left]])), multiplier.astype(np.int32), shift.astype(np.int8),
        np.int32([0]), np.array([output_zp], dtype.numpy), dtype=dtype, scale32=True, per_channel=channels > 1,
        rounding_mode=choices.pick(["SINGLE_ROUND", "DOUBLE_ROUND"]),
    )  # fmt: skip
    assert assert_right(Case(b.build(y), [x]), targets.runnable()[:1]) is not None


@examples(25)
@given(seed=SEEDS)
def test_a_quantized_addition_on_every_pair_of_bytes(seed):
    choices = Seeded("addition", seed)
    net = Net(choices, quantized=True)
    sides = [net.input(256, 256), net.input(256, 256)]
    net.inputs[:] = np.mgrid[-128:128, -128:128].astype(np.int8)
    total = net.b.op(choices.pick(["ADD", "SUB"]), *(net.rescale(x, DType.INT32, 11) for x in sides))
    case = net.case(net.rescale(total, DType.INT8, choices.pick([47, 50, 50, 55])))
    assert assert_right(case, targets.runnable()[:1]) is not None


def test_most_quantized_additions_become_a_line():
    def products(seed):
        net = Net(Seeded("line", seed), quantized=True)
        (step,) = steps_of(net.case(net.add(net.input(64, 64), net.input(64, 64))))
        return [operation.name for operation in step.tile.chain.operations if operation.name.startswith("mul")]

    assert sum(products(seed) == ["mul", "mul"] for seed in range(20)) >= 15
