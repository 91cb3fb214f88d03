"""The builder's inference, conveniences and refusals."""

import numpy as np
import pytest

from tosa_jit import Builder, DType, InputError, InvalidGraphError, oracle
from tosa_jit.datagen import Random

I8, I16, I32, F16, F32 = DType.INT8, DType.INT16, DType.INT32, DType.FP16, DType.FP32


def test_plain_values_become_constants_of_the_right_type():
    b = Builder()
    y = b.conv2d(b.input("x", I16, (1, 5, 5, 2)), np.ones((3, 3, 3, 2), int), stride=[2, 2], pad=np.ones(4, int))
    node = b.build(y).nodes[-1]
    assert [value.type for value in node.inputs[1:]] == ["i8[3,3,3,2]", "i48[1]", "i16[1]", "i8[1]"]
    assert (y.type, node.attrs["acc_type"], node.attrs["pad"]) == ("i48[1,3,3,3]", DType.INT48, (1, 1, 1, 1))


def test_the_output_type_follows_mode_or_dtype():
    b = Builder()
    image, half = b.input("image", I8, (1, 2, 2, 1)), b.input("half", F16, (1, 2, 2))
    resized = [b.resize(image, (2, 1, 2, 1), (0, 0), (0, 0), mode=mode).type for mode in ("nearest", "bilinear")]
    assert resized == ["i8[1,3,3,1]", "i32[1,3,3,1]"]
    assert [b.matmul(half, half).dtype, b.matmul(half, half, dtype=F32).dtype] == [F16, F32]


def test_an_unsigned_zero_point_is_given_by_its_value():
    b = Builder()
    x = b.input("x", I8, (2,))
    graph = b.build({"y": b.rescale(x, 1 << 30, 30, input_zp=128, input_unsigned=True, dtype=I8)})
    assert oracle.run(graph, [np.uint8([200, 0]).view(np.int8)])["y"].tolist() == [72, -128]


def test_clamp_bounds_are_rounded_to_the_type():
    b = Builder()
    assert b.build(b.clamp(b.input("x", F16, ()), min_val=0.1, max_val=1e9)).nodes[0].attrs == {
        "min_val": float(np.float16(0.1)),
        "max_val": np.inf,
        "nan_mode": "PROPAGATE",
    }


def test_a_constant_is_a_copy_and_a_splat_or_description_stays_small():
    b, array = Builder(), np.int32([1, 2])
    copy, splat = b.const(array), b.const(np.broadcast_to(np.float32(2), (2**20, 2**20)))
    array[0] = 9
    assert copy.data.tolist() == [1, 2]
    assert splat.data.strides == (0, 0)
    assert b.const(lazy := Random((2**40,), I8)).data is lazy
    assert [b.const(1).dtype, b.const([1.5]).dtype, b.const(True).dtype] == [I32, F32, DType.BOOL]


def test_a_loop_with_a_variable():
    b = Builder()
    b.variable("total", F32, (), initial=0)
    test, body = Builder(parent=b), Builder(parent=b)
    going = test.greater(test.input("n", F32, ()), 0)
    n = body.input("n", F32, ())
    body.variable_write(body.add(body.variable_read(name="total"), n), name="total")
    b.while_loop(b.input("n", F32, ()), cond_graph=test.build(going), body_graph=body.build(body.sub(n, 1)))
    graph = b.build({"sum": b.variable_read(name="total")})
    assert oracle.run(graph, [np.float32(4)])["sum"] == 10
    assert [value.name for value in graph.inputs] == ["n"]


@pytest.mark.parametrize(
    ("build", "error", "words"),
    [
        (lambda b, x: b.op("PLUS", x, x), InputError, "PLUS"),
        (lambda b, x: b.add(x), InputError, "needs the operand input2"),
        (lambda b, x: b.add(x, x, x), InputError, "takes 2 operands"),
        (lambda b, x: b.add(x, x, axis=0), InputError, "no argument axis"),
        (lambda b, x: b.reduce_sum(x), InputError, "needs the attribute axis"),
        (lambda b, x: b.cast(x), InputError, "needs dtype"),
        (lambda b, x: b.add(x, [[2**31]]), InputError, "does not fit i32"),
        (lambda b, x: b.add(x, [[0.5]]), InputError, "does not fit i32"),
        (lambda b, x: b.const(np.zeros(2)), InputError, "float64"),
        (lambda b, x: b.input("x", I8, ()), InputError, "already has a tensor named 'x'"),
        (
            lambda b, x: b.add(x, [[1, 2]], name="y"),
            InvalidGraphError,
            r"broadcast_mismatch.*i32\[2,3\] and i32\[1,2\]",
        ),
        (lambda b, x: b.exp(x), InvalidGraphError, "types_unsupported"),
        (lambda b, x: b.reduce_sum(x, axis=1.0), InvalidGraphError, "attribute_invalid"),
        (lambda b, x: b.variable_read(name="v"), InvalidGraphError, "no variable 'v'"),
    ],
)
def test_a_mistake_is_named_at_once_and_leaves_nothing_behind(build, error, words):
    b = Builder()
    x = b.input("x", I32, (2, 3))
    with pytest.raises(error, match=words):
        build(b, x)
    assert [node.op for node in b.build(b.abs(x, name="y")).nodes] == ["ABS"]


def test_a_block_scaled_constant_has_one_scale_in_each_block():
    records = Builder().const(np.ones((2, 32)), DType.BS32_FP8UE8M0_FP4E2M1).data.copy()
    assert Builder().const(records).dtype is DType.BS32_FP8UE8M0_FP4E2M1
    records["scale"][1, 7] = 8
    with pytest.raises(InputError, match="one scale for each 32"):
        Builder().const(records)
