"""Inputs are converted if no element changes, and refused with the conversion to make otherwise."""

import numpy as np
import pytest
from support.modes import flushing

from tosa_jit import Builder, DType, InputError, execute

BF16, E4M3, E5M2 = DType.BF16.numpy, DType.FP8E4M3.numpy, DType.FP8E5M2.numpy


def passed_through(dtype, given, **options):
    b = Builder()
    return execute(b.build(b.identity(b.input("x", dtype, (None,)), name="y")), [given], **options)["y"]


@pytest.mark.parametrize(
    ("dtype", "given"),
    [
        (DType.INT32, np.int64([-(2**31), 2**31 - 1])),
        (DType.INT32, np.array([1, 2], ">u8")),
        (DType.INT8, np.uint8([0, 127])),
        (DType.INT48, np.int32([-5, 7])),
        (DType.BOOL, np.int64([0, 1])),
        (DType.INT32, np.array([True, False])),
        (DType.INT32, [3, 4.0]),
        (DType.INT16, range(3)),
        (DType.FP32, [0.5, np.inf, np.nan, 3]),
        (DType.BF16, [1, 256]),
        (DType.FP8E4M3, [0.5, np.nan]),
        (DType.FP32, np.array([1.5, np.nan], BF16)),
        (DType.FP32, np.float16([6e-8])),
        (DType.FP16, np.array([448, np.nan], E4M3)),
        (DType.BF16, np.array([57344, -np.inf], E5M2)),
    ],
)
def test_what_converts_without_loss_is_accepted(dtype, given):
    found = passed_through(dtype, given)
    assert found.dtype == dtype.numpy
    np.testing.assert_array_equal(found.astype(float), np.asarray(given).astype(float))


@pytest.mark.parametrize(
    ("dtype", "given", "said"),
    [
        (DType.INT32, np.int64([1, 2**31]), r"element 2147483648.*astype\('int32'\)"),
        (DType.INT32, np.uint32([2**32 - 1]), "element 4294967295"),
        (DType.INT8, np.uint8([200]), "element 200"),
        (DType.INT4, np.int64([8]), "from 8 to 8"),
        (DType.BOOL, np.int64([2]), "element 2"),
        (DType.INT32, [1.5], "element 1.5"),
        (DType.INT32, [np.nan], "element nan"),
        (DType.FP32, [0.1], r"element 0.1.*astype\('float32'\)"),
        (DType.FP32, [2**53 + 1], "element 9007199254740993"),
        (DType.FP8E4M3, [np.inf], "element inf"),
        (DType.FP32, np.zeros(1), r"has dtype float64.*astype\('float32'\)"),
        (DType.FP32, np.uint8([1]), "has dtype uint8"),
        (DType.INT8, np.float32([1]), "quantize"),
        (DType.BF16, np.uint16([0x3F80]), r"view\('bfloat16'\)"),
        (DType.BF16, np.float16([1]), "has dtype float16"),
        (DType.INT32, ["1"], "has dtype <U1"),
    ],
)
def test_the_rest_is_refused_with_the_conversion_to_make(dtype, given, said):
    with pytest.raises(InputError, match=said):
        passed_through(dtype, given)


@pytest.mark.parametrize("given", [np.uint8([200, 1]), np.int64([200, 1]), [200, 1], np.int8([-56, 1])])
def test_a_tensor_that_is_read_as_unsigned_takes_unsigned_numbers(given):
    b = Builder()
    y = b.rescale(b.input("x", DType.INT8, (2,)), 1 << 30, 30, input_unsigned=True, dtype=DType.INT16, name="y")
    assert execute(b.build(y), [given])["y"].tolist() == [200, 1]


def test_subnormals_survive_a_caller_who_flushes_them():
    tiny = 2.0**-130
    single, brain = np.float32([tiny]), np.array([tiny], BF16)
    with flushing():
        found = [passed_through(DType.FP32, given) for given in ([tiny], brain)]
        found += [passed_through(DType.FP32, single, precise=True), Builder().const([tiny]).data]
        with pytest.raises(InputError, match="cannot hold"):
            passed_through(DType.FP32, [5e-324])
    assert [array.tolist() for array in found] == [[tiny]] * 4


def test_a_constant_is_rounded_once():
    assert Builder().const([1.00390625001], DType.BF16).data.tolist() == [1.0078125]
    assert Builder().const([2**30 + 2**22 + 1], DType.BF16).data.tolist() == [2**30 + 2**23]
