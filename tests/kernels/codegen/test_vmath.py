"""Our vector maths and casts, on every value of the narrow types and a dense sweep of fp32."""

import functools

import numpy as np
import pytest

import tosa_jit
from tosa_jit import Builder, DType, oracle
from tosa_jit.conformance.accuracy import check
from tosa_jit.datagen import FullRange, Random, Special
from tosa_jit.spec import OPERATORS
from tosa_jit.spec.features import V1_0
from tosa_jit.spec.number_formats import narrow, widen

pytestmark = pytest.mark.filterwarnings("ignore:invalid value")  # numpy meets signalling NaNs

FUNCTIONS = [
    "EXP",
    "LOG",
    "TANH",
    "SIGMOID",
    "ERF",
    "SIN",
    "COS",
    "RECIPROCAL",
    "RSQRT",
    "CEIL",
    "FLOOR",
    "ABS",
    "NEGATE",
]
FLOATS = [DType.FP16, DType.BF16, DType.FP32]
CASTS = [(row.types["in_t"], row.types["out_t"]) for row in OPERATORS["CAST"].rows if row.since == V1_0]


@functools.cache
def sweep(dtype):
    """Every value of a narrow type. Of a 32-bit one: bit patterns all over, and the neighbours of likely edges."""
    if dtype.bits <= 16:
        return np.asarray(FullRange((1 << dtype.bits,), dtype))
    near = np.arange(-2, 3)
    if dtype is DType.INT32:  # the ties of fp16, bf16 and fp32 at every magnitude
        ties = [(1 << top) + odd * (1 << top >> bits) for top in range(31) for bits in (8, 11, 24) for odd in (0, 1, 3)]
        edges = np.array([*ties, 65520, 0])
    else:
        turns = np.arange(1, 2000) * np.pi / 2
        limits = [88.72284, 87.33655, 103.97208, 65520, 61440, 464, 2**31, 32767.5, 127.5, 128.5]
        edges = np.concatenate([np.arange(1 << 16) << 15, np.array([*turns, *limits], np.float32).view(np.int32)])
    patterns = (edges[:, None] + near).astype(np.uint32).ravel()
    signs = -patterns if dtype is DType.INT32 else patterns ^ np.uint32(1 << 31)
    spread = np.arange(0, 2**32, 8191, dtype=np.uint64).astype(np.uint32)
    bits = np.concatenate([patterns, signs, spread]).view(dtype.numpy)
    return np.concatenate([bits, np.asarray(Special((21,), dtype)), np.asarray(Random((1 << 17,), dtype, 0, -20, 20))])


def execute(op, source, arrays, precise=False, **attrs):
    """Return the node, its operands and the executor's output."""
    b = Builder()
    graph = b.build(b.op(op, *(b.input(f"x{i}", source, x.shape) for i, x in enumerate(arrays)), name="y", **attrs))
    node = graph.nodes[-1]
    operands = [*arrays, *(value.data for value in node.inputs[len(arrays) :])]
    return node, operands, tosa_jit.execute(graph, arrays, precise=precise)["y"]


def assert_same_signs(actual, expected, x):
    """A zero, an infinity or a result that underflows has the sign of the exact value."""
    wrong = (np.signbit(actual) != np.signbit(expected)) & ~np.isnan(expected)
    assert not wrong.any(), f"at {x[wrong][:5]}: {actual[wrong][:5]}, expected {expected[wrong][:5]}"


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("op", FUNCTIONS)
def test_functions_meet_their_bounds(op, dtype):
    x = sweep(dtype)
    node, operands, actual = execute(op, dtype, [x])
    assert list(map(str, check(node, operands, [actual]))) == []
    (expected,) = oracle.evaluate(node, operands)
    # The bounds allow anything where they overflow, but an infinite result must still be infinite and a number no NaN.
    assert (np.isnan(actual) == np.isnan(expected)).all()
    assert (np.abs(actual[np.isinf(expected)]) >= np.abs(x[np.isfinite(x)]).max() / 2).all()
    small = np.abs(x) < 1 if op in ("SIN", "COS") else slice(None)
    assert_same_signs(actual[small], expected[small], x[small])
    if op in ("SIN", "COS", "TANH", "SIGMOID", "ERF"):
        assert not (np.abs(actual) > 1).any()


def powers(dtype):
    """Bases and exponents in POW's domain: each base with a fitting and a wild exponent, and all special pairs."""
    x = sweep(dtype)
    x = x[np.isfinite(x) & (x > 0)]
    fitting = np.asarray(Random(x.shape, DType.FP32, 1, -100, 100)) / np.maximum(np.abs(np.log(widen(x))), 0.01)
    wild = Random(x.shape, dtype, 2, "-max", "max", every_magnitude=True)
    bases = np.concatenate([x, x, Special((441,), dtype, 0, 0, 0), np.array([0, -0.0], x.dtype)])
    exponents = np.concatenate(
        [narrow(fitting, dtype), wild, Special((441,), dtype, 0, 1, "-max"), np.full(2, 3, x.dtype)]
    )
    defined = (bases > 0) | (exponents > 0)
    return [bases[defined], exponents[defined]]


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_pow_meets_its_bound(dtype):
    node, (x, y), actual = execute("POW", dtype, powers(dtype))
    assert list(map(str, check(node, [x, y], [actual]))) == []
    assert not np.isnan(actual).any()
    assert (actual[(y == 0) | (x == 1)] == 1).all()
    assert not actual[x == 0].any()


@pytest.mark.parametrize(("source", "target"), CASTS, ids=str)
def test_casts_round_to_nearest_even(source, target):
    x = sweep(source)
    if source.is_float and not target.is_float:
        x = x[~np.isnan(x)]
    node, operands, actual = execute("CAST", source, [x], dtype=target)
    (expected,) = oracle.evaluate(node, operands)
    assert actual.dtype == expected.dtype
    np.testing.assert_array_equal(widen(actual), widen(expected))
    if target.is_float:
        assert_same_signs(actual, expected, x)


@pytest.mark.parametrize("dtype", [DType.FP16, DType.FP32], ids=str)
@pytest.mark.parametrize("op", [*FUNCTIONS, "POW"])
def test_precise_mode_agrees_with_fp64(op, dtype):
    node, operands, actual = execute(op, dtype, powers(dtype) if op == "POW" else [sweep(dtype)], precise=True)
    (expected,) = oracle.evaluate(node, operands, precise=True)
    assert actual.dtype == np.float64
    # A reference needs to be right to a small part of an fp32 bound; 1e-12 is 1e-5 of a unit in the last place.
    np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-300)
    assert_same_signs(actual, expected, operands[0])


@pytest.mark.parametrize(("source", "target"), [pair for pair in CASTS if pair[1].is_float], ids=str)
def test_precise_casts_do_not_round(source, target):
    x = sweep(source)[::7]
    np.testing.assert_array_equal(execute("CAST", source, [x], precise=True, dtype=target)[2], x.astype(np.float64))
