"""`Model.bounds` against the oracle."""

import numpy as np
import pytest

import tosa_jit
from tosa_jit import Builder, DType, InputError, oracle

IMAGE, PAD = (2, 5, 6, 3), {"pad": (1, 0, 0, 1)}
CASES = [
    ("CONV2D", [IMAGE, (4, 3, 2, 3), (4,)], PAD),
    ("DEPTHWISE_CONV2D", [IMAGE, (2, 2, 3, 2), (1,)], PAD),
    ("CONV3D", [(1, 3, 4, 4, 2), (3, 2, 2, 2, 2), (3,)], {"pad": (1, 0, 0, 0, 0, 1)}),
    ("TRANSPOSE_CONV2D", [IMAGE, (4, 3, 2, 3), (4,)], {"stride": (2, 1)}),
    ("MATMUL", [(2, 3, 5), (2, 5, 4)], {}),
    ("AVG_POOL2D", [IMAGE], {"kernel": (2, 2), **PAD}),
    ("REDUCE_SUM", [IMAGE], {"axis": 2}),
    ("FFT2D", [(2, 4, 8)] * 2, {"inverse": True}),
    ("FFT2D", [(1, 8, 2)] * 2, {"inverse": False}),
    ("RFFT2D", [(2, 4, 8)], {}),
    ("RFFT2D", [(2, 16, 4)], {}),
    ("RFFT2D", [(1, 1, 1)], {}),
]


def assert_bounds(op, dtypes, arrays, **attrs):
    b = Builder()
    graph = b.build(b.op(op, *(b.input(f"x{k}", dtypes[k], x.shape) for k, x in enumerate(arrays)), **attrs))
    arrays = [x.astype(dtype.numpy) for x, dtype in zip(arrays, dtypes, strict=False)]
    node, found = graph.nodes[-1], tosa_jit.compile(graph, precise=True).bounds(arrays)
    expected = oracle.dot_product_bounds(node, arrays + [value.data for value in node.inputs[len(arrays) :]])
    assert list(found) == [value.name for value in graph.outputs]
    for actual, wanted in zip(found.values(), expected, strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=1e-12, strict=True)


@pytest.mark.parametrize("special", [None, 0, np.inf, np.nan])
@pytest.mark.parametrize(("op", "shapes", "attrs"), CASES)
def test_bounds_equal_the_oracle(op, shapes, attrs, special):
    rng = np.random.default_rng(0)
    modes = [{}] if op in ("MATMUL", "AVG_POOL2D", "REDUCE_SUM") else [{"local_bound": x} for x in (True, False)]
    for mode in modes:
        for operand in range(len(shapes)):
            arrays = [rng.normal(size=shape) for shape in shapes]
            if special is not None:
                arrays[operand].flat[: None if special == 0 else 1] = special
            assert_bounds(op, [DType.FP32] * 3, arrays, **attrs, **mode)


@pytest.mark.parametrize("dtypes", [[DType.FP16] * 3, [DType.BF16] * 3, [DType.FP8E4M3, DType.FP8E4M3, DType.FP16]])
def test_each_operand_is_raised_to_the_least_normal_of_its_own_type(dtypes):
    assert_bounds("CONV2D", dtypes, [np.zeros(shape) for shape in CASES[0][1]], local_bound=True)


def test_bounds_follow_earlier_operators_and_leave_variables_alone():
    b = Builder()
    b.variable("v", DType.FP32, (1, 2), [[1, -5]])
    x = b.add(b.input("x", DType.FP32, (None, 2)), b.variable_read(name="v"), name="shifted")
    b.variable_write(b.reduce_max(x, axis=0), name="v")
    graph = b.build([x, b.reshape(b.reduce_sum(x, axis=1), [1], name="sum")])
    model = tosa_jit.compile(graph, precise=True)
    assert {name: x.tolist() for name, x in model.bounds([np.float32([[1, 1]])]).items()} == {"sum": [6]}
    assert model.get_variable("v").tolist() == [[1, -5]]
    with pytest.raises(InputError, match="precise=True"):
        tosa_jit.compile(graph).bounds([np.float32([[1, 1]])])
