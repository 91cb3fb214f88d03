"""Every REQUIRE that depends on data passes at its boundary and raises just past it, in oracle and executor alike."""

from pathlib import Path

import numpy as np
import pytest
from support.ways import Tensor as T
from support.ways import assert_values, every_way, run

import tosa_jit
from tosa_jit import Builder, DType, InvalidGraphError, UnpredictableError, execute, oracle
from tosa_jit.spec.requires import REQUIRES

I8, I16, I32, I48 = DType.INT8, DType.INT16, DType.INT32, DType.INT48
F16, BF16, F32 = DType.FP16, DType.BF16, DType.FP32
MIN, MAX, NAN, INF = -(2**31), 2**31 - 1, np.nan, np.inf
LENGTH = 67  # whole vectors and a tail on every instruction set

# rule, operator, types, attributes, further operands, elements at the boundary, their result, elements past it
ELEMENTWISE = [
    ("result_overflows", "ADD", [I32] * 2, {}, [], (MAX - 1, 1), MAX, [(MAX, 1), (MIN, -1), (MIN, MIN)]),
    ("result_overflows", "SUB", [I32] * 2, {}, [], (-1, MAX), MIN, [(-2, MAX), (0, MIN)]),
    ("result_overflows", "ABS", [I32], {}, [], (MIN + 1,), MAX, [(MIN,)]),
    ("result_overflows", "NEGATE", [I32], {}, [], (MIN + 1,), MAX, [(MIN,)]),
    ("result_overflows", "MUL", [I32] * 2, {}, [T(I8, [1])], (MAX, 2), MAX, [(65535, 65537), (MIN, 3)]),
    ("result_overflows", "INTDIV", [I32] * 2, {}, [], (MIN, 1), MIN, [(MIN, -1)]),
    ("division_by_zero", "INTDIV", [I32] * 2, {}, [], (-7, 2), -3, [(1, 0), (0, 0)]),
    *[
        ("shift_out_of_range", op, [t] * 2, attrs, [], (-1, t.bits - 1), result, [(1, t.bits), (0, -1)])
        for t in (I8, I16, I32)
        for op, attrs, result in [
            ("ARITHMETIC_RIGHT_SHIFT", {"round": False}, -1),
            ("ARITHMETIC_RIGHT_SHIFT", {"round": True}, 0),
            ("LOGICAL_LEFT_SHIFT", {}, t.limits[0]),
            ("LOGICAL_RIGHT_SHIFT", {}, 1),
        ]
    ],
    *[
        (
            "pow_domain",
            "POW",
            [t] * 2,
            {},
            [],
            (-0.0, 0.5),
            0,
            [(-1, 2), (0, 0), (0, -1), (INF, 1), (1, INF), (NAN, 0), (1, NAN)],
        )
        for t in (F16, BF16, F32)
    ],
    *[
        ("cast_of_nan", "CAST", [t], {"dtype": to}, [], (INF,), to.limits[1], [(NAN,)])
        for t in (F16, BF16, F32)
        for to in (I8, I16, I32)
    ],
    (
        "table_slope",
        "TABLE",
        [I16],
        {},
        [T(I16, [-1, 32766, -2, 32766, -3] + [0] * 508)],
        (-32640,),
        32766 << 7,
        [(-32512,), (-32384,)],
    ),
]


def raises(rule, function, *args, error=UnpredictableError, **options):
    with pytest.raises(error) as caught:
        function(*args, **options)
    assert caught.value.rule == rule


@every_way
@pytest.mark.parametrize("case", ELEMENTWISE, ids=lambda case: f"{case[0]}-{case[1]}-{case[2][0]}")
def test_elementwise(way, case):
    rule, op, dtypes, attrs, rest, boundary, result, beyond = case

    def attempt(elements, index):
        columns = [
            np.where(np.arange(LENGTH) == index, odd, usual) for odd, usual in zip(elements, boundary, strict=True)
        ]
        return run(way, op, *map(T, dtypes, columns), *rest, **attrs)

    assert_values(attempt(boundary, 0), [result] * LENGTH)
    for elements in beyond:
        for index in (0, LENGTH - 1):
            raises(rule, attempt, elements, index)


@every_way
def test_mul_shift(way):
    def mul(dtype, value, shift):
        return run(way, "MUL", T(dtype, [value]), T(dtype, [value]), T(I8, [shift]))

    assert_values(mul(I32, MIN, 63), 1)
    assert_values(mul(I32, 65537, 0), 131073)  # without a shift the product wraps
    for dtype, shift in ((I32, 64), (I32, -1), (I8, 1), (I16, 1), (F32, 1)):
        raises("shift_out_of_range", mul, dtype, 1, shift)


@every_way
@pytest.mark.parametrize("per_channel", [False, True])
def test_rescale(way, per_channel):
    def rescale(dtype, value, multiplier, shift, scale32=True, target=I32, zps=(0, 0)):
        first = [0] if per_channel else []  # a harmless channel comes first
        scale = T(I32 if scale32 else I16, [*first, multiplier]), T(I8, [*[9] * per_channel, shift])
        attrs = {"scale32": scale32, "per_channel": per_channel, "rounding_mode": "SINGLE_ROUND", "dtype": target}
        return run(way, "RESCALE", T(dtype, [0, value]), *scale, T(dtype, zps[:1]), T(target, zps[1:]), **attrs)[1:]

    for scale32 in (True, False):
        assert_values(rescale(I32, 1, 0, 2, scale32), 0)
        assert_values(rescale(I32, MAX, 1, 62, scale32), 0)
        raises("multiplier_negative", rescale, I32, 1, -1, 2, scale32)
        for shift in (1, 63, -1):
            raises("shift_out_of_range", rescale, I32, 0, 1, shift, scale32)
    for dtype in (I8, I16, I32):
        for value in (63, -64):
            assert_values(rescale(dtype, value, 128, 7), value)
            raises("value_exceeds_shift", rescale, dtype, value + np.sign(value), 128, 7)
    assert_values(rescale(I8, 65, 128, 7, zps=(2, 0)), 63)
    raises("value_exceeds_shift", rescale, I8, 62, 128, 7, zps=(-2, 0))
    for value in (MAX, MIN):
        assert_values(rescale(I48, value, 4, 2, False), value)
        raises("result_overflows", rescale, I48, value + np.sign(value), 4, 2, False)
    assert_values(rescale(I32, MAX - 1, 4, 2, False, I8, (0, 1)), 127)
    raises("result_overflows", rescale, I32, MAX, 4, 2, False, I8, (0, 1))


@every_way
@pytest.mark.parametrize("axis", [0, 1])
def test_reduce_sum_checks_each_partial_sum(way, axis):
    def total(*values):
        line = np.zeros(LENGTH, np.int64)
        line[[0, 1, -1]] = values
        return run(way, "REDUCE_SUM", T(I32, np.stack([line] * 3, 1 - axis)), axis=axis)

    assert_values(total(MAX, -1, 1), [MAX] * 3)
    assert_values(total(MIN, MAX, MAX), [MAX - 1] * 3)
    for values in ((MAX, 0, 1), (MIN, 0, -1), (MAX, 1, -1)):
        raises("sum_overflows", total, *values)


WINDOW = {"pad": (0,) * 4, "stride": (1, 1), "dilation": (1, 1)}
PRODUCTS = {  # the shapes of input and weights for one sum of `n` products, and the attributes
    "CONV2D": (lambda n: [(1, 1, 1, n)] * 2, WINDOW),
    "CONV3D": (lambda n: [(1, 1, 1, 1, n)] * 2, {"pad": (0,) * 6, "stride": (1,) * 3, "dilation": (1,) * 3}),
    "DEPTHWISE_CONV2D": (lambda n: [(1, n // 256, 256, 1), (n // 256, 256, 1, 1)], WINDOW),
    "TRANSPOSE_CONV2D": (lambda n: [(1, 1, 1, n)] * 2, {"out_pad": (0,) * 4, "stride": (1, 1)}),
    "MATMUL": (lambda n: [(1, 1, n), (1, n, 1)], {}),
}


def product(way, op, dtypes, x, weights, *rest):
    shapes, attrs = PRODUCTS[op]
    operands = (T(*pair) for pair in zip(dtypes, map(np.reshape, (x, weights), shapes(len(x))), strict=True))
    return run(way, op, *operands, *rest, **attrs)


@every_way
@pytest.mark.parametrize(
    ("op", "dtype", "top"), [*((op, I8, 2**31) for op in PRODUCTS), ("MATMUL", I16, 2**47)], ids=str
)
def test_accumulators(way, op, dtype, top):
    low = dtype.limits[0]
    x = np.full(2**17, low)
    nearly = np.append(x[1:], low + 1)
    assert_values(product(way, op, [dtype] * 2, nearly, x), top + low)
    raises("sum_overflows", product, way, op, [dtype] * 2, x, x)


@every_way
@pytest.mark.parametrize("op", [op for op in PRODUCTS if op != "MATMUL"])
@pytest.mark.parametrize(("dtype", "total"), [(I8, I32), (I16, I48)], ids=str)
def test_bias(way, op, dtype, total):
    for sign, end in zip((-1, 1), total.limits, strict=True):
        operands = way, op, [dtype, I8], np.full(256, sign), np.ones(256)
        assert_values(product(*operands, T(total, [end - 256 * sign])), end)
        raises("sum_overflows", product, *operands, T(total, [end - 255 * sign]))


@every_way
def test_average_pool_sum(way):
    def mean(first):
        x = np.full((1, 257, 256, 1), -32768)
        x[0, -1], x[0, -1, 0] = 0, first
        return run(way, "AVG_POOL2D", T(I16, x), kernel=(257, 256), stride=(1, 1), pad=(0,) * 4)

    assert_values(mean(0), round(MIN / (257 * 256)))
    raises("sum_overflows", mean, -1)


@every_way
@pytest.mark.parametrize("dtype", [I8, I32, F16], ids=str)
def test_indices(way, dtype):
    values = T(dtype, np.arange(6).reshape(2, 3, 1))

    def gather(*indices):
        return run(way, "GATHER", values, T(I32, [[0, 2], indices]))

    def scatter(*indices):
        return run(way, "SCATTER", values, T(I32, [[0, 2], indices]), T(dtype, np.full((2, 2, 1), 9)))

    assert_values(gather(2, 2), [0, 2, 5, 5])
    assert_values(scatter(2, 0), [9, 1, 9, 9, 4, 9])
    for index in (3, -1, MAX, MIN):
        raises("index_out_of_range", gather, 0, index)
        raises("index_out_of_range", scatter, 0, index)
    raises("index_repeated", scatter, 1, 1)


@every_way
@pytest.mark.parametrize(("dtype", "size"), [(I8, 256), (I16, 513)], ids=str)
def test_table_size(way, dtype, size):
    def lookup(length):
        return run(way, "TABLE", T(dtype, [dtype.limits[1]]), T(dtype, np.ones(length)))

    assert_values(lookup(size), 1 if dtype is I8 else 128)
    raises("table_size", lookup, size - 1)
    raises("table_size", lookup, size + 1)


@pytest.mark.parametrize("execute", [oracle.run, tosa_jit.execute], ids=["oracle", "executor"])
@pytest.mark.parametrize("conditional", [False, True])
def test_variables_are_written_before_they_are_read(execute, conditional):
    def read(write):
        b = Builder()
        b.variable("v", F32, (1,))
        if conditional:
            yes, no = Builder("yes", parent=b), Builder("no", parent=b)
            yes.variable_write(yes.const([7.0]), name="v")
            branches = {"then_graph": yes.build(yes.const(0)), "else_graph": no.build(no.const(0))}
            b.cond_if(b.input("write", DType.BOOL, ()), [], **branches)
        elif write:
            b.variable_write(b.const([7.0]), name="v")
        return execute(b.build({"y": b.variable_read(name="v")}), [np.array(write)] * conditional)["y"]

    assert_values(read(True), 7)
    raises("variable_unwritten", read, False)


@every_way
@pytest.mark.parametrize("dtype", [I16, F16], ids=str)
def test_zero_points_that_must_be_zero(way, dtype):
    x, zero, one = T(dtype, np.ones((1, 1, 1, 1))), T(dtype, [0]), T(dtype, [1])
    matrix, window = T(dtype, np.ones((1, 1, 1))), {"kernel": (1, 1), "stride": (1, 1), "pad": (0,) * 4}
    for op, data, attrs, second in [
        ("NEGATE", [x], {}, "output_zero_point"),
        ("AVG_POOL2D", [x], window, "output_zero_point"),
        ("MATMUL", [matrix, matrix], {}, "weight_zero_point"),
    ]:
        assert_values(abs(run(way, op, *data, zero, zero, **attrs)), 1)
        raises("input_zero_point", run, way, op, *data, one, zero, error=InvalidGraphError, **attrs)
        raises(second, run, way, op, *data, zero, one, error=InvalidGraphError, **attrs)


def test_a_model_runs_again_after_a_failed_require():
    b = Builder()
    model = tosa_jit.compile(b.build({"y": b.abs(b.input("x", I32, (1,)), name="magnitude")}))
    with pytest.raises(UnpredictableError, match=r"ABS 'magnitude'.*result_overflows"):
        model.run([np.array([MIN], np.int32)])
    assert_values(model.run([np.array([-4], np.int32)])["y"], 4)


@pytest.mark.parametrize(("op", "last", "beyond"), [("EXP2_SHAPE", 62, 63), ("LOG2_CEIL_SHAPE", 1, 0)])
def test_shape_arithmetic(op, last, beyond):
    b = Builder()
    graph = b.build(b.op(op, b.input("x", DType.SHAPE, (1,))))
    for engine in (execute, oracle.run):
        assert [*engine(graph, [np.array([last])]).values()] == [2**62 if last == 62 else 0]
        with pytest.raises(UnpredictableError) as raised:
            engine(graph, [np.array([beyond])])
        assert raised.value.rule == "shape_domain"


def test_every_declared_rule_is_tried_here():
    text = Path(__file__).read_text()
    assert [rule for rule in REQUIRES if f'"{rule}"' not in text] == []
