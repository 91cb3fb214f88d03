"""Kinds of fault that other TOSA implementations have shipped, for each type and on every path."""

import numpy as np
import pytest
from support.ways import Tensor as T
from support.ways import assert_values, every_way, run

import tosa_jit
from tosa_jit import Builder, DType, InvalidGraphError, UnpredictableError

BOOL, I4, I8, I16, I32, I48 = DType.BOOL, DType.INT4, DType.INT8, DType.INT16, DType.INT32, DType.INT48
E4M3, E5M2, F16, BF16, F32, SHAPE = DType.FP8E4M3, DType.FP8E5M2, DType.FP16, DType.BF16, DType.FP32, DType.SHAPE
FLOATS, INTS = [F16, BF16, F32], [I8, I16, I32]
NAN, INF = np.nan, np.inf


def types(*dtypes):
    return pytest.mark.parametrize("dtype", dtypes, ids=str)


def rescale(way, x, shift, zps, dtype, scale32=True, **attrs):
    multiplier = T(I32, [1 << 30]) if scale32 else T(I16, [1 << 14])
    attrs = {"rounding_mode": "SINGLE_ROUND", "per_channel": False, "scale32": scale32} | attrs
    shift = T(I8, [shift if scale32 else shift - 16])
    return run(way, "RESCALE", x, multiplier, shift, T(x.dtype, zps[:1]), T(dtype, zps[1:]), dtype=dtype, **attrs)


@every_way
@pytest.mark.parametrize("scale32", [True, False])
@pytest.mark.parametrize(
    ("dtype", "unsigned", "signed"), [(I8, [200, 0], [72, -128]), (I16, [40000, 0], [7232, -32768])]
)
def test_unsigned_zero_points_keep_their_sign(way, scale32, dtype, unsigned, signed):
    middle = 1 << (dtype.bits - 1)
    assert_values(rescale(way, T(dtype, unsigned), 30, [middle, 0], dtype, scale32, input_unsigned=True), signed)
    back = rescale(way, T(dtype, signed), 30, [0, middle], dtype, scale32, output_unsigned=True)
    assert_values(back.view(f"u{back.itemsize}"), unsigned)


@every_way
@pytest.mark.parametrize(("source", "target"), [(I32, I32), (I32, I8), (I16, I16), (I8, I8), (I8, I32)], ids=str)
@pytest.mark.parametrize(("mode", "expected"), [("SINGLE_ROUND", [0, 0]), ("DOUBLE_ROUND", [1, -1])])
def test_rounding_modes(way, source, target, mode, expected):
    assert_values(rescale(way, T(source, [1, -2]), 32, [0, 0], target, rounding_mode=mode), expected)


@pytest.mark.parametrize("op", ["CONV2D", "DEPTHWISE_CONV2D", "MATMUL"])
@pytest.mark.parametrize(("mode", "expected"), [("SINGLE_ROUND", [0, 0]), ("DOUBLE_ROUND", [1, -1])])
def test_rounding_modes_after_a_product(op, mode, expected):
    b = Builder()
    x = np.array([1, -2], np.int8).reshape((1, 2, 1) if op == "MATMUL" else (1, 1, 2, 1))
    window = {} if op == "MATMUL" else {"pad": (0,) * 4, "stride": (1, 1), "dilation": (1, 1)}
    total = b.op(op, b.input("x", I8, x.shape), b.const(np.ones((1,) * x.ndim, np.int8)), **window)
    y = b.rescale(total, [1 << 30], [32], dtype=I8, scale32=True, per_channel=False, rounding_mode=mode)
    assert_values(tosa_jit.execute(b.build({"y": y}), [x])["y"], expected)


@every_way
def test_mul_rounds_its_shift_upwards(way):
    assert_values(run(way, "MUL", T(I32, [3, -3]), T(I32, [1, 1]), T(I8, [1])), [2, -1])


@every_way
@types(I8, I16, E4M3, E5M2, *FLOATS)
@pytest.mark.parametrize(
    ("pad", "mean", "most"), [((0, 1, 0, 1), [2.5, 3, 3.5, 4], [4] * 4), ((1, 0, 1, 0), [1, 1.5, 2, 2.5], [1, 2, 3, 4])]
)
def test_padding_is_not_symmetric(way, dtype, pad, mean, most):
    x, window = T(dtype, np.reshape([2, 4, 6, 8], (1, 2, 2, 1))), {"kernel": (2, 2), "stride": (1, 1), "pad": pad}
    assert_values(run(way, "AVG_POOL2D", x, **window), 2 * np.array(mean))
    assert_values(run(way, "MAX_POOL2D", x, **window), 2 * np.array(most))


@every_way
@pytest.mark.parametrize("op", ["CONV2D", "DEPTHWISE_CONV2D"])
@pytest.mark.parametrize(
    ("dtype", "weights"), [(I8, I8), (I8, I4), (I16, I8), (E4M3, E4M3), (F16, F16), (F32, F32)], ids=str
)
def test_convolution_padding_is_not_symmetric(way, op, dtype, weights):
    x = T(dtype, np.reshape([1, 2, 3, 4], (1, 2, 2, 1)))
    ones = T(weights, np.ones((1, 2, 2, 1) if op == "CONV2D" else (2, 2, 1, 1)))
    assert_values(run(way, op, x, ones, pad=(0, 1, 0, 1), stride=(1, 1), dilation=(1, 1)), [10, 6, 7, 4])


def resize_row(way, dtype, row, mode):
    geometry = T(SHAPE, [1, 1, 4, 2]), T(SHAPE, [0, -1]), T(SHAPE, [0, 1])
    return run(way, "RESIZE", T(dtype, np.reshape(row, (1, 1, 2, 1))), *geometry, mode=mode)


@every_way
@types(I8, I16, *FLOATS)
def test_resize_floors_negative_positions_and_centres_pixels(way, dtype):
    expected = np.array([0, 100, 300, 400]) / (4 if dtype.is_float else 1)
    assert_values(resize_row(way, dtype, [0, 100], "BILINEAR"), expected)
    assert_values(resize_row(way, dtype, [10, 20], "NEAREST"), [10, 10, 20, 20])


@every_way
@types(E4M3, E5M2, *FLOATS)
@pytest.mark.parametrize(("mode", "index", "greatest"), [("PROPAGATE", 1, NAN), ("IGNORE", 2, 5)])
def test_nan_modes_of_searches(way, dtype, mode, index, greatest):
    x = np.array([1, NAN, 5, NAN])
    assert_values(run(way, "ARGMAX", T(dtype, x), axis=0, nan_mode=mode), index)
    assert_values(run(way, "ARGMAX", T(dtype, np.tile(x[:, None], 3)), axis=0, nan_mode=mode), [index] * 3)
    assert_values(run(way, "ARGMAX", T(dtype, [NAN, NAN]), axis=0, nan_mode=mode), 0)
    window = {"kernel": (2, 2), "stride": (1, 1), "pad": (0,) * 4, "nan_mode": mode}
    assert_values(run(way, "MAX_POOL2D", T(dtype, x.reshape(1, 2, 2, 1)), **window), greatest)


@every_way
@types(*FLOATS)
@pytest.mark.parametrize("mode", ["PROPAGATE", "IGNORE"])
def test_nan_modes_of_extremes(way, dtype, mode):
    def expect(ignoring, propagating, *args, **attrs):
        assert_values(run(way, *args, nan_mode=mode, **attrs), ignoring if mode == "IGNORE" else propagating)

    rows, a, b = T(dtype, [[1, NAN, 5], [NAN] * 3]), T(dtype, [1, NAN, NAN]), T(dtype, [NAN, 2, NAN])
    expect([5, NAN], [NAN, NAN], "REDUCE_MAX", rows, axis=1)
    expect([1, NAN], [NAN, NAN], "REDUCE_MIN", rows, axis=1)
    expect([1, 2, NAN], [NAN] * 3, "MAXIMUM", a, b)
    expect([1, 2, NAN], [NAN] * 3, "MINIMUM", a, b)
    expect([1, -3, -3], [1, NAN, NAN], "CLAMP", a, min_val=-3, max_val=3)
    expect(1, 0, "ARGMAX", T(dtype, [NAN, -INF]), axis=0)


@every_way
@types(*INTS, *FLOATS)
def test_reductions_start_from_the_end_of_the_range(way, dtype):
    low, high = (-INF, INF) if dtype.is_float else dtype.limits
    assert_values(run(way, "REDUCE_MIN", T(dtype, [high, high]), axis=0), high)
    assert_values(run(way, "REDUCE_MAX", T(dtype, [low, low]), axis=0), low)
    if dtype is not I32:
        window = {"kernel": (2, 2), "stride": (1, 1), "pad": (1, 0, 1, 0)}
        assert_values(run(way, "MAX_POOL2D", T(dtype, np.full((1, 1, 1, 1), low)), **window), low)


@every_way
@types(*FLOATS)
@pytest.mark.parametrize("target", INTS, ids=str)
def test_casts_to_integers_saturate_and_round_ties_to_even(way, dtype, target):
    low, high = target.limits
    edge = INF if (dtype, target) == (F16, I32) else high + 1
    x = T(dtype, [edge, -edge, INF, -INF, 0.5, 1.5, 2.5, -1.7, -0.5, -2.5])
    assert_values(run(way, "CAST", x, dtype=target), [high, low, high, low, 0, 2, 2, -2, 0, -2])


@every_way
@types(*INTS)
def test_cast_to_bool_looks_at_every_bit(way, dtype):
    result = run(way, "CAST", T(dtype, [10, 2, 1 << (dtype.bits - 2), dtype.limits[0], 0]), dtype=BOOL)
    assert result.view(np.uint8).tolist() == [1, 1, 1, 1, 0]


@every_way
@pytest.mark.parametrize(
    ("source", "target", "values", "expected"),
    [
        (F32, F16, [65519, 65520], [65504, INF]),
        (I32, F16, [65519, 65520], [65504, INF]),
        (F32, BF16, [2.0**128 - 2**119 - 2**104, 2.0**128 - 2**119], [2.0**128 - 2**120, INF]),
        *[(source, E5M2, [61184, 61440], [57344, INF]) for source in FLOATS],
        *[(source, E4M3, [464, 466], [448, NAN]) for source in FLOATS],
    ],
    ids=str,
)
def test_float_overflow_does_not_saturate(way, source, target, values, expected):
    x = T(source, np.outer([1, -1], values))
    assert_values(run(way, "CAST", x, dtype=target), np.outer([1, -1], expected))


@every_way
def test_16_bit_table_interpolates(way):
    result = run(way, "TABLE", T(I16, [0, 64, -32768, -1, 32767]), T(I16, 8 * np.arange(513)))
    assert_values(result, [262144, 262656, 0, 262136, 524280])


@every_way
@pytest.mark.parametrize(
    ("op", "image", "weights", "attrs"),
    [
        ("CONV2D", (1, 1, 1, 1024), (1, 1, 1, 1024), {"pad": (0,) * 4, "stride": (1, 1), "dilation": (1, 1)}),
        ("CONV3D", (1, 1, 1, 1, 1024), (1, 1, 1, 1, 1024), {"pad": (0,) * 6, "stride": (1,) * 3, "dilation": (1,) * 3}),
        ("DEPTHWISE_CONV2D", (1, 32, 32, 1), (32, 32, 1, 1), {"pad": (0,) * 4, "stride": (1, 1), "dilation": (1, 1)}),
        ("TRANSPOSE_CONV2D", (1, 1, 1, 1024), (1, 1, 1, 1024), {"out_pad": (0,) * 4, "stride": (1, 1)}),
        ("MATMUL", (1, 1, 1024), (1, 1024, 1), {}),
    ],
)
def test_16_bit_products_accumulate_in_48_bits(way, op, image, weights, attrs):
    x, w = T(I16, np.full(image, 32767)), T(I16 if op == "MATMUL" else I8, np.full(weights, 127))
    assert_values(run(way, op, x, w, **attrs), 4261282816)


@every_way
def test_the_largest_products_do_not_saturate(way):
    for dtype in (I8, I16):
        low = dtype.limits[0]
        assert_values(
            run(way, "MATMUL", T(dtype, np.full((1, 1, 64), low)), T(dtype, np.full((1, 64, 1), low))), 64 * low**2
        )


@every_way
@types(*INTS)
@pytest.mark.parametrize("op", ["ARITHMETIC_RIGHT_SHIFT", "LOGICAL_LEFT_SHIFT", "LOGICAL_RIGHT_SHIFT"])
def test_undefined_shifts_give_no_answer(way, dtype, op):
    with pytest.raises(UnpredictableError):
        run(way, op, T(dtype, [10]), T(dtype, [53]), **({"round": False} if op.startswith("ARITH") else {}))


def add_or_subtract(dtype, condition, constant):
    b, branches = Builder(), {}
    for name, op in (("then_graph", "ADD"), ("else_graph", "SUB")):
        inner = Builder(name, parent=b)
        branches[name] = inner.build(inner.op(op, inner.input("a", dtype, ()), inner.input("b", dtype, ())))
    test = b.const(condition) if constant else b.input("test", BOOL, condition.shape)
    graph = b.build({"y": b.cond_if(test, [b.const(5, dtype), b.const(3, dtype)], **branches)[0]})
    return tosa_jit.execute(graph, [] if constant else [condition])["y"]


@types(I32, *FLOATS)
@pytest.mark.parametrize("constant", [False, True])
def test_a_condition_has_one_element_at_any_rank(dtype, constant):
    for shape in ((), (1,), (1, 1), (1,) * 6):
        assert_values(add_or_subtract(dtype, np.ones(shape, bool), constant), 8)
        assert_values(add_or_subtract(dtype, np.zeros(shape, bool), constant), 2)
    with pytest.raises(InvalidGraphError) as caught:
        add_or_subtract(dtype, np.ones((1, 2), bool), constant)
    assert caught.value.rule == "condition_not_scalar"


@pytest.mark.parametrize(("dtype", "label"), [(DType.FP64, "f64"), (I48, "i48")])
def test_an_unused_variable_of_an_unsupported_type_is_named(dtype, label):
    b = Builder()
    graph = b.build(b.abs(b.input("x", F32, (1,))))
    graph.variables["forgotten"] = tosa_jit.ir.Value("forgotten", dtype, (1,))
    with pytest.raises(tosa_jit.TosaError, match=f"(?s)forgotten.*{label}"):
        tosa_jit.execute(graph, [np.ones(1, np.float32)])
