"""Lazy data: its pinned bits, its definitions and its refusals."""

import hashlib
import json
import math
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support.modes import needs_modes

import tosa_jit
from tosa_jit import Builder, DType, InputError
from tosa_jit.datagen import (
    Bits,
    Choice,
    Constant,
    DotProduct,
    Fixed,
    FullRange,
    Random,
    Runs,
    Special,
    dot_product_inputs,
    from_metadata,
    to_metadata,
)
from tosa_jit.spec.number_formats import narrow

TYPES = [dtype for dtype in DType if dtype is not DType.FP64 and not dtype.is_mx]
FLOATS = [dtype for dtype in TYPES if dtype.is_float]
SHAPE = (7, 41, 251)  # more than two chunks, and no whole number of blocks
SAMPLES = {
    "random": [Random(SHAPE, dtype, 7) for dtype in TYPES],
    "ranges": [Random(SHAPE, dtype, 2**64 - 1, "-max", "max") for dtype in FLOATS] + [Random(SHAPE, "i32", 1, -3, 9)],
    "magnitudes": [Random(SHAPE, dtype, 3, "-max", "max", every_magnitude=True) for dtype in FLOATS],
    "special": [Special(SHAPE, dtype, 5, 1) for dtype in TYPES] + [Special(SHAPE, "fp16", 0, 0, 0, 3)],
    "full_range": [FullRange(SHAPE, dtype, 100) for dtype in TYPES if dtype.bits <= 16],
    "mx": [
        kind(SHAPE, x, 7) for x in DType if x.is_mx and not x.is_block_scaled for kind in (Random, Special, FullRange)
    ],
    "fixed": [Fixed(SHAPE, "bf16", [1.3, -math.inf, -0.0]), Constant(SHAPE, "i48", "max"), Constant((), "bool", True)],
    "listed": [
        Choice(SHAPE, "fp32", [1e-40, -math.inf, 0.1], 3),
        Choice(SHAPE, "i4", [-7, 7, 7]),
        Runs(SHAPE, "i48", ["max", -1, 5], [40_000, 0, 3]),
        Bits(SHAPE, "fp32", [0x7F800001, 1, 0x80000000]),
    ],
    "dot_product": [DotProduct(SHAPE, t, "MATMUL", 1, s, 41, t) for s in range(6) for t in ("fp32", "bf16", "fp16")],
}
# Stored tests stand for this data. A generator that must give other bits needs another name.
PINNED = {
    "random": "10674754ce76084d",
    "ranges": "51785ecfba6f30ae",
    "magnitudes": "033d4c0e921a1fb3",
    "special": "575b1b7c80956553",
    "full_range": "24da96d11aeb0f32",
    "mx": "954620f3d29452e5",
    "fixed": "b3ad9da1e44ed297",
    "listed": "9286a153e145067b",
    "dot_product": "354a90deec7323b7",
}


def digest(samples, threads):
    found = hashlib.sha256()
    for data in samples:
        room = np.full(data.size * data.dtype.itemsize + 16, 0x55, np.uint8)
        data.fill(room[8:-8].view(data.dtype), threads)
        assert room[:8].tolist() == room[-8:].tolist() == [0x55] * 8
        found.update(room[8:-8])
    return found.hexdigest()[:16]


@pytest.mark.parametrize("name", SAMPLES)
def test_bits_are_pinned_at_any_thread_count_and_through_metadata(name):
    restored = [from_metadata(json.loads(json.dumps(to_metadata(x, "ADD", 0), allow_nan=False))) for x in SAMPLES[name]]
    assert restored == SAMPLES[name]
    assert digest(SAMPLES[name], 1) == digest(restored, 3) == PINNED[name]


DIGESTS_WHEN_FLUSHING = """
import sys
import numpy as np
from support.modes import flushing
tiny = np.float32(1e-40)
with flushing() if sys.argv[1] == "flushing" else np.errstate():
    from test_datagen import SAMPLES, Constant, Fixed, Random, digest
    subnormal = [Constant((9,), "fp32", tiny), Fixed((9,), "bf16", [1e-39]), Random((99,), "fp32", 1, 1e-320, 1e-39)]
    subnormal += [Random((99,), "fp32", 1, -1e-40, 1e-39, every_magnitude=True), Random((999,), "fp8ue8m0")]
    print(*(digest(samples, 2) for samples in (*SAMPLES.values(), subnormal)))
"""


@needs_modes
def test_bits_do_not_depend_on_the_callers_floating_point_mode():
    """In new processes, where no limit of a type is cached yet."""
    here = Path(__file__).parent
    script = f"import sys; sys.path[:0] = {[str(here), str(here.parent)]}\n{DIGESTS_WHEN_FLUSHING}"
    usual, flushing = (
        subprocess.check_output([sys.executable, "-c", script, mode], text=True) for mode in ("usual", "flushing")
    )
    assert flushing == usual
    assert usual.split()[:-1] == list(PINNED.values())


def splitmix(z):
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


@pytest.mark.parametrize("dtype", TYPES, ids=str)
def test_random_follows_its_documented_formula(dtype):
    draws = [splitmix((splitmix(9) + (i + 1) * 0x9E3779B97F4A7C15) % 2**64) for i in range(3000)]
    if dtype.is_float:
        unit = np.array([draw >> 12 for draw in draws]) / 2**52
        data, expected = Random((3000,), dtype, 9, -0.125, 2), narrow(-0.125 * (1 - unit) + 2 * unit, dtype)
    else:
        low, high = dtype.limits
        data = Random((3000,), dtype, 9, low, high - (dtype.bits == 64))
        expected = np.array([low + (draw * (data.high - low + 1) >> 64) for draw in draws], dtype.numpy)
    assert np.asarray(data).tobytes() == expected.tobytes()


@pytest.mark.parametrize("every_magnitude", [False, True])
def test_ranges_hold_their_ends_and_nothing_beyond(every_magnitude):
    def values(*args):
        return set(np.asarray(Random((5000,), *args, every_magnitude=every_magnitude)).tolist())

    assert values("i8", 0, -2.5, 1) == {-2, -1, 0, 1}
    assert values("i4") == set(range(-7, 8))
    assert values("fp8e5m2", 0, 0.9, 1.9) == {1, 1.25, 1.5, 1.75}
    assert values("fp8e4m3", 0, "-inf", -400) == {-448, -416}


def test_special_values_meet_each_other_and_full_range_lists_all():
    a, b = (np.asarray(Special((441,), "fp32", 4, position)) for position in (0, 1))
    assert len(set(zip(a.view(np.uint32), b.view(np.uint32), strict=True))) == 441
    assert {0, 1 << 31, 1, 0x7F800000, 0x7F7FFFFF, 0x7FC00000} < set(a.view(np.uint32).tolist())
    assert len(set(np.asarray(FullRange((256, 256), "bf16", 5)).view(np.uint16).flat)) == 65536


def set_data(number, count):
    multiplier = (8 * number + 1) * 0x705A5E75 % 2**32
    state, values = multiplier + 1, []
    for _ in range(count):
        values.append((-1 if state >> 31 else 1) * float(np.float32(state & 0x7FFFFFFF)) / 2**31)
        state = (state * multiplier + 1) % 2**32
    return np.array(values)


def appendix_a(s, ks, bound, p, k, i):
    """`tosa_pro_fp_data`, for arrays `k` and `i`."""
    own, first, second = (set_data(3 * s + n, 2 * i.max() + 2) for n in (p, 0, 1))
    zero = (first[i] < 0) == (p == 0)
    if s == 1:
        scale = bound * bound / (ks + 1) if p == 2 else bound / math.sqrt(ks + 1)
        return scale * (np.where(own[2 * i] < 0, -0.75, 0.75) + 0.25 * own[2 * i + 1])
    formulas = {
        0: np.where(zero, 0, second[i]),
        2: np.where(k == 0, 1, own[i] / math.sqrt(ks)),
        3: np.where(k == 0, np.where(own[2 * i] < 0, -16, 16), np.exp(2 * own[2 * i]) * own[2 * i + 1]),
        4: np.where(k == ks // 2, np.where(zero, -0.5, 0.5), np.where(zero, 0, bound / math.sqrt(ks) * second[i])),
        5: bound / math.sqrt(ks) * own[i],
    }
    return np.zeros(i.shape) if p == 2 else formulas[s]


WINDOW = {"stride": (1, 1), "pad": (0,) * 4}
LAYOUTS = [  # operator, type, B, KS, attributes, and each operand's shape with its k
    ("CONV2D", DType.FP8E4M3, 240, 30, WINDOW | {"dilation": (1, 1)}, [
        ((2, 60, 61, 5), lambda n, y, x, c: (y % 3 * 2 + x % 2) * 5 + c),
        ((4, 3, 2, 5), lambda o, y, x, c: (y * 2 + x) * 5 + c),
        ((4,), lambda o: o),
    ]),
    ("DEPTHWISE_CONV2D", DType.FP16, 255.875, 6, WINDOW | {"dilation": (1, 1)}, [
        ((1, 7, 9, 5), lambda n, y, x, c: y % 3 * 2 + x % 2),
        ((3, 2, 5, 2), lambda y, x, c, m: y * 2 + x),
    ]),
    ("AVG_POOL2D", DType.FP32, 2**64 - 2**40, 6, WINDOW | {"kernel": (3, 2)}, [
        ((1, 7, 9, 2), lambda n, y, x, c: (y % 3 * 2 + x % 2) * 2 + c),
    ]),
    ("MATMUL", DType.BF16, 2**64 - 2**56, 9, {}, [((2, 5, 9), lambda n, y, c: c), ((2, 9, 7), lambda n, c, x: c)]),
    ("REDUCE_SUM", DType.FP32, 2**64 - 2**40, 5, {"axis": 1}, [((3, 5, 300), lambda a, b, c: b)]),
    ("FFT2D", DType.FP32, 2**64 - 2**40, 64, {"inverse": False}, [((2, 4, 8), lambda n, y, x: y * 8 + x)] * 2),
]  # fmt: skip


@pytest.mark.parametrize("test_set", range(6))
@pytest.mark.parametrize(("op", "dtype", "bound", "ks", "attrs", "operands"), LAYOUTS, ids=[row[0] for row in LAYOUTS])
def test_dot_product_sets_are_the_specifications(op, dtype, bound, ks, attrs, operands, test_set):
    b = Builder()
    b.op(op, *(b.input(f"x{p}", DType.FP16 if p == 2 else dtype, x[0]) for p, x in enumerate(operands)), **attrs)
    for p, ((shape, k), data) in enumerate(
        zip(operands, dot_product_inputs(b.build([]).nodes[-1], test_set), strict=False)
    ):
        i = np.arange(data.size).reshape(shape)
        p, i = (0, i + p * data.size) if op == "FFT2D" else (p, i)
        expected = narrow(appendix_a(test_set, ks, float(bound), p, k(*np.indices(shape)), i), data.element)
        assert np.asarray(data).tobytes() == expected.tobytes()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Random((2,), "float128x"), "no element type"),
        (lambda: Random((2, -1), "i8"), "size in the shape"),
        (lambda: Random((2,), "i8", -1), "seed"),
        (lambda: Random((2,), "i8", 0, 200, 300), "no i8 value"),
        (lambda: Random((2,), "fp32", 0, "nan", 1), "no fp32 value"),
        (lambda: Random((2,), "fp32", 0, "low"), "expected a number"),
        (lambda: Fixed((2,), "i8", [1, 128]), "value 1 is 128"),
        (lambda: Fixed((2,), "i8", [1, 2, 3]), "2 elements"),
        (lambda: Constant((2,), "i32", 1.5), "holds the integers"),
        (lambda: FullRange((2,), "fp32"), "16 bits"),
        (lambda: DotProduct((1, 2, 3), "fp32", "MATMUL", 0, 6, 3, "fp32"), "test set"),
        (lambda: DotProduct((2, 3), "fp32", "MATMUL", 0, 1, 3, "fp32"), "do not fit"),
        (lambda: DotProduct((1, 2, 3), "i8", "MATMUL", 0, 1, 3, "i32"), "no dot-product test set"),
        (lambda: Random((4,), "i8").fill(np.zeros(8, np.int8)[::2]), "C-contiguous"),
        (lambda: Random((4,), "i16").fill(np.zeros(4, np.int8)), "int16"),
        (lambda: from_metadata({"generator": "PSEUDO_RANDOM", "shape": [], "data_type": "INT8"}), "not one of"),
        (lambda: from_metadata({"generator": "TOSA_JIT_FIXED", "shape": [], "data_type": "INT8"}), "fixed_data_info"),
    ],
)
def test_bad_descriptions_are_refused(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_listed_descriptions():
    assert np.asarray(Runs((2, 4), "i8", [5, 6, -1], [2, 0, 1])).tolist() == [[5, 5, -1, 5], [5, -1, 5, 5]]
    assert np.asarray(Bits((3,), "bf16", [0xFF81, 0x3F80])).view(np.uint16).tolist() == [0xFF81, 0x3F80, 0xFF81]
    picks = np.asarray(Random((999,), "i32", 4, 0, 2))
    assert np.asarray(Choice((999,), "i16", [7, -3, 9], 4)).tolist() == np.array([7, -3, 9])[picks].tolist()


@pytest.mark.parametrize(
    ("kind", "arguments", "words"),
    [
        (Choice, ("i8", []), "at least one value"),
        (Choice, ("i8", [1, 128]), "value 1 is 128"),
        (Runs, ("i8", [1, 2], [3]), "2 values, but 1 lengths"),
        (Runs, ("i8", [1], [2**60]), "the runs have"),
        (Runs, ("i8", [1], [0]), "the runs have 0"),
        (Runs, ("i8", [1], [-1]), "the length of a run"),
        (Bits, ("fp16", [65536]), "a bit pattern"),
        (Bits, ("fp16", []), "0 patterns"),
        (Bits, ("i48", [1]), "use Fixed"),
    ],
)
def test_faulty_lists_are_refused(kind, arguments, words):
    with pytest.raises(InputError, match=words):
        kind((4,), *arguments)


def test_execute_takes_lazy_inputs_and_constants():
    x, c = Random((3, 50), "i32", 1, -99, 99), Random((1, 50), "i32", 2, -99, 99)
    b = Builder()
    graph = b.build({"y": b.add(b.input("x", DType.INT32, x.shape), b.const(c))})
    np.testing.assert_array_equal(tosa_jit.execute(graph, [x])["y"], np.asarray(x) + np.asarray(c))
    with pytest.raises(InputError):
        tosa_jit.execute(graph, [Random((3, 50), "fp32")])


@pytest.mark.parametrize("length", [1, 7, 40_000, 70_001])
@pytest.mark.parametrize("dtype", ["i8", "i16", "i32", "i48"])
def test_a_table_repeats_across_chunks(dtype, length):
    values = np.random.default_rng(length).integers(-128, 128, length)
    data = Fixed((150_003,), dtype, values.tolist())
    out = np.empty(data.shape, data.dtype)
    data.fill(out, 3)
    np.testing.assert_array_equal(out, np.resize(values, data.shape))


def test_a_run_without_lazy_data_imports_no_generator_and_no_oracle(tmp_path):
    b = Builder()
    tosa_jit.save(b.build(b.abs(b.input("x", DType.INT32, (2,)))), tmp_path / "abs.tosa")
    script = (
        "import sys, numpy, tosa_jit; tosa_jit.execute(sys.argv[1], [numpy.int32([1, -2])]);"
        "print(*sorted(name for name in sys.modules if name.startswith(('tosa_jit.datagen', 'tosa_jit.oracle'))))"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script, tmp_path / "abs.tosa"], text=True)
    assert loaded.split() == ["tosa_jit.datagen", "tosa_jit.datagen.lazy"]


def test_describing_imports_no_compiler_and_cached_kernels_need_no_numba():
    script = (
        "import sys, numpy; from tosa_jit.datagen import Random; data = Random((9,), 'fp16');"
        "print('llvmlite' in sys.modules); numpy.asarray(data); print('numba' in sys.modules)"
    )
    subprocess.check_output([sys.executable, "-c", script])  # fills the cache
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False", "False"]


def test_no_generator_imports_the_oracle():
    script = (
        "import sys, numpy; from tosa_jit.datagen import *; numpy.asarray(Random((9,), 'fp16'));"
        "print('tosa_jit.oracle' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["False"]
