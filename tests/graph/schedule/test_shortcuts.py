"""The ways round plain lane-wise steps that only large or oddly shaped tensors take."""

import numpy as np
import pytest
from support.layers import Net
from support.properties import FACTOR, assert_right, assert_same_bits, kernels_of, run, steps_of

import tosa_jit
from tosa_jit import Builder, DType
from tosa_jit.conformance.construct import Case, Seeded
from tosa_jit.errors import UnpredictableError


def chains_of(case):
    kernels = [kernel for step in steps_of(case, threads=2) for kernel in step.microkernels()]
    return [chain for kernel in kernels if (chain := getattr(kernel, "chain", getattr(kernel, "epilogue", None)))]


def operations_of(case):
    return {operation.name for chain in chains_of(case) for operation in chain.operations}


def every_byte(net, *shape):
    x = net.input(*shape)
    net.inputs[-1].flat[:256] = np.arange(-128, 128)
    return x


@pytest.mark.parametrize("seed", range(8 * (FACTOR or 1)))
def test_a_long_function_of_a_byte_is_a_table(seed):
    net = Net(Seeded("leaky", seed), quantized=True)
    x = every_byte(net, 1, 9, 11, 48)
    x = net.activate(net.convolve(x, 48, (1, 1))) if seed % 2 else x
    zeros, attrs = (net.zero_point(), np.int32([0])), {"dtype": DType.INT32, "rounding_mode": "DOUBLE_ROUND"}
    sides = [
        net.b.rescale(x, np.int32([1518500250]), np.int8([s]), *zeros, scale32=True, **attrs) for s in (31, 33, 35)
    ]
    case = net.case(net.rescale(net.b.sub(net.b.maximum(*sides[:2]), sides[2]), DType.INT8, 30))
    assert "look_up" in operations_of(case)
    assert assert_right(case) is not None


@pytest.mark.parametrize("dtype", [DType.INT32, DType.FP32], ids=str)
def test_a_long_function_of_a_difference_is_a_table(dtype):
    """As the exponential of a quantized softmax is."""
    net = Net(Seeded("softmax"), quantized=True)
    b, x = net.b, net.b.cast(every_byte(net, 70, 67), dtype=DType.INT32)
    below = b.cast(b.mul(b.sub(x, b.reduce_max(x, axis=1)), np.int32([[100]])), dtype=DType.INT16)
    parts = [b.table(below, net.random.integers(-9000, 9000, 513).astype(np.int16)) for _ in range(4)]
    total = b.add(b.add(parts[0], parts[1]), b.sub(parts[2], parts[3]))
    case = net.case(b.cast(total, dtype=dtype) if dtype.is_float else total)
    assert "take" in operations_of(case) and "mul" not in operations_of(case)
    assert assert_right(case) is not None


def test_a_function_that_fails_for_some_bytes_fails_only_on_them():
    b = Builder()
    x = b.cast(b.input("x", DType.INT8, (5000,)), dtype=DType.INT32)
    for _ in range(4):
        x = b.add(b.intdiv(np.int32([1 << 20]), x), np.int32([1 << 22]))
    graph, bytes_ = b.build(x), np.ones(5000, np.int8)
    assert assert_right(Case(graph, [bytes_])) is not None
    bytes_[4321] = 0
    with pytest.raises(UnpredictableError, match="division_by_zero"):
        tosa_jit.execute(graph, [bytes_])


@pytest.mark.parametrize("rows", [3, 4, 9, 1501])
@pytest.mark.parametrize("columns", [2, 3, 7])
def test_very_short_rows_share_vectors(rows, columns):
    net = Net(Seeded("stack"), quantized=True)
    b, x, each = net.b, net.input(2, rows, columns), net.input(2, rows, 1)
    table = net.random.integers(-9000, 9000, 513).astype(np.int16)
    spread = b.mul(b.cast(net.add(x, each), dtype=DType.INT32), np.int32([[[201]]]))
    case = net.case(b.table(b.cast(spread, dtype=DType.INT16), table))
    assert rows < 9 or max(chain.stack for chain in chains_of(case)) > 1
    assert assert_right(case) is not None


@pytest.mark.parametrize("op", ["REDUCE_SUM", "REDUCE_MAX", "REDUCE_MIN", "ARGMAX"])
@pytest.mark.parametrize("dtype", [DType.INT8, DType.FP32], ids=str)
@pytest.mark.parametrize(("shape", "axis"), [((2304, 17), 0), ((3, 12_100), 1), ((40_009,), 0), ((2, 3003, 20), 1)])
def test_a_long_axis_with_few_results_is_reduced_in_parts(op, dtype, shape, axis):
    net = Net(Seeded("parts"), quantized=dtype is DType.INT8)
    x = net.input(*shape)
    x = net.b.cast(x, dtype=DType.INT32) if op == "REDUCE_SUM" and net.quantized else x
    case = net.case(net.b.op(op, x, axis=axis))
    passes = 2 if op == "ARGMAX" and dtype is DType.FP32 else 1
    is_prime = shape[axis] == 40_009
    assert kernels_of(case) == ["reduce"] * passes * (1 if is_prime else 2) + ["elementwise"] * (
        op == "ARGMAX" and passes == 1
    )
    assert assert_right(case) is not None


@pytest.mark.parametrize("dtype", [DType.INT8, DType.INT16, DType.FP32], ids=str)
@pytest.mark.parametrize(
    ("shape", "perms"),
    [
        ((9, 11, 3, 2, 2), (2, 0, 3, 1, 4)),
        ((7, 13, 2, 4), (2, 1, 0, 3)),
        ((1024, 70), (1, 0)),
        ((2, 2048, 35), (0, 2, 1)),
    ],
)
def test_transposes_of_short_rows_and_to_rows_a_page_apart(dtype, shape, perms):
    b, array = Builder(), np.random.default_rng(0).integers(-100, 100, shape).astype(dtype.numpy)
    case = Case(b.build(b.transpose(b.input("x", dtype, shape), perms=perms)), [array])
    (step,) = steps_of(case)
    if shape[-2] >= 1024:
        assert step.tile.whole_lines == (step.tile.rows > 8)
    elif shape[-1] * dtype.numpy.itemsize <= 8:
        assert step.record.target.itemsize == shape[-1] * dtype.numpy.itemsize
    assert assert_right(case) is not None


@pytest.mark.parametrize("odd", [None, 0, 50, 99])
def test_a_constant_is_one_element_only_if_all_have_the_same_bits(odd):
    b, zeros, x = Builder(), np.zeros(100, np.float32), np.ones(100, np.float32)
    zeros[odd or 0] = 0.0 if odd is None else -0.0
    case = Case(b.build(b.mul(b.input("x", DType.FP32, (100,)), zeros, name="y")), [x])
    assert_same_bits(run(case), {"y": zeros}, "and the constant")
    assert ("param" in operations_of(case)) == (odd is None)


@pytest.mark.parametrize("dtype", [DType.FP16, DType.BF16], ids=str)
@pytest.mark.parametrize(("stride", "pad"), [(1, 1), (2, 1), (2, 0)])
def test_windows_decode_narrow_floats_themselves(dtype, stride, pad):
    b, random = Builder(), np.random.default_rng(0)
    image, weights = (random.normal(-1, 1, shape).astype(dtype.numpy) for shape in ((1, 11, 19, 20), (3, 3, 20, 1)))
    x, window = b.input("x", dtype, image.shape), {"stride": (stride, stride), "pad": (pad,) * 4}
    pools = b.max_pool2d(x, kernel=(3, 3), **window), b.avg_pool2d(x, kernel=(3, 3), **window)
    case = Case(b.build([b.depthwise_conv2d(x, weights, **window), *pools]), [image])
    codes = {step.tile.combine: step.tile.reading.code for step in steps_of(case)}
    assert codes.pop("max_propagate") == ("" if pad else dtype.label)  # padding for a maximum has no cheap code
    assert codes == {"fma": dtype.label, "add": dtype.label}
    assert assert_right(case) is not None
