"""Every bit pattern that a type can hold survives every file, whatever floating-point mode the caller has set."""

import contextlib
from decimal import Decimal, localcontext

import numpy as np
import pytest
from support.files import SUFFIXES, arm_tool, from_text, reloaded
from support.modes import flushing
from support.verdicts import needs_arm

import tosa_jit
from tosa_jit import Builder, DType, Graph, InputError, InvalidGraphError
from tosa_jit.formats.mlir.elements import SPELLINGS
from tosa_jit.formats.npy import read_loosely, read_npy, write_npy
from tosa_jit.ir import Node, Value

FLOATS = [DType[name] for name in ("FP32", "FP16", "BF16", "FP8E4M3", "FP8E5M2", "FP6E2M3", "FP6E3M2", "FP4E2M1")]
modes = pytest.mark.parametrize("mode", [contextlib.nullcontext, lambda: flushing(True)], ids=["usual", "changed"])


def codes(dtype):
    """Every code of a narrow type. Of a wide one, those around zero, the least normal and infinity, in both signs."""
    unsigned = f"u{dtype.numpy.itemsize}"
    if dtype.bits <= 8:
        return np.arange(1 << dtype.bits).astype(unsigned)
    normal, infinity = (1 << {"fp32": 23, "fp16": 10, "bf16": 7}[str(dtype)]), np.array(np.inf, dtype.numpy)
    marks = np.array([2, normal // 2, normal, infinity.view(unsigned), infinity.view(unsigned) + normal // 2], int)
    near = (marks[:, None] + np.arange(-2, 3)).ravel()
    return np.concatenate([near, near + (1 << dtype.bits - 1)]).astype(unsigned)


def constants(dtype, arrays):
    values = [Value(f"c{index}", dtype, array.shape, array) for index, array in enumerate(arrays)]
    return Graph([], values, [Node("CONST", [], [value]) for value in values])


def text_of(literals, dtype):
    kind = f"tensor<{len(literals)}x{SPELLINGS[dtype]}>"
    constant = f'"tosa.const"() <{{values = dense<[{", ".join(literals)}]> : {kind}}}> : () -> {kind}'
    return f"func.func @main() -> {kind} {{\n %0 = {constant}\n return %0 : {kind}\n}}"


@modes
@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("dtype", [*FLOATS, DType.FP8UE8M0, DType.MXINT8, DType.INT4], ids=str)
def test_constants_keep_their_bits_as_lists_splats_and_bytes(dtype, suffix, mode, tmp_path):
    every = np.arange(-8, 8, dtype=np.int8) if dtype is DType.INT4 else codes(dtype).view(dtype.numpy)
    arrays = [np.tile(every, 8), *np.array_split(every, 4), *np.repeat(every[:, None], 2, axis=1)]
    with mode():
        found = reloaded(constants(dtype, arrays), tmp_path / f"g{suffix}")
    assert [value.data.tobytes() for value in found.outputs] == [array.tobytes() for array in arrays]


def around_ties(dtype):
    """Decimals a hair below, at and above the middle of neighbouring values, with the code that each rounds to."""
    low = codes(dtype)[:-1]
    with np.errstate(invalid="ignore"):
        pairs = zip(low.tolist(), *(side.view(dtype.numpy).astype(float) for side in (low, low + 1)), strict=True)
    for code, a, b in pairs:
        if np.isfinite([a, b]).all() and abs(a) < abs(b):
            with localcontext(prec=200):
                tie = (Decimal(a) + Decimal(b)) / 2
                yield f"{tie:.150e}", code + code % 2
                for hair in map(Decimal, ["1e-11", "1e-30"]):
                    yield from [(f"{tie * (1 - hair):.60e}", code), (f"{tie * (1 + hair):.60e}", code + 1)]


@modes
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_a_decimal_is_rounded_once(dtype, mode):
    literals, expected = zip(*around_ties(dtype), strict=True)
    with mode():
        found = from_text(text_of(literals, dtype)).outputs[0].data
    assert found.view(f"u{found.itemsize}").tolist() == list(expected)


@needs_arm
@pytest.mark.parametrize("dtype", [*FLOATS, DType.FP8UE8M0], ids=str)
def test_decimals_mean_what_they_mean_to_llvm(dtype, tmp_path):
    literals = [literal for literal, _ in around_ties(dtype)] + [
        "0.0",
        "1.0e-60",
        "464.0",
        "464.1",
        "65520.0",
        "1.0e60",
    ]
    (path := tmp_path / "g.mlir").write_text(text_of(literals, dtype))
    theirs = from_text(arm_tool("tosa-opt", path, "--mlir-print-elementsattrs-with-hex-if-larger=0"))
    assert tosa_jit.load(path).outputs[0].data.tobytes() == theirs.outputs[0].data.tobytes()


@modes
@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("dtype", [DType.FP32, DType.BF16], ids=str)
def test_the_bounds_of_clamp_keep_subnormals_and_are_rounded_once(dtype, suffix, mode, tmp_path):
    b = Builder()
    graph = b.build(b.clamp(b.input("x", dtype, (1,)), min_val=0, max_val=1))
    graph.nodes[-1].attrs |= {"min_val": -(2.0**-130), "max_val": 1.00390625001}
    with mode():
        attrs = reloaded(graph, tmp_path / f"g{suffix}").nodes[-1].attrs
    assert (attrs["min_val"], attrs["max_val"]) == (-(2.0**-130), 1.0078125 if dtype is DType.BF16 else 1.00390625)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize("dtype", FLOATS[-3:], ids=str)
def test_the_spare_bits_of_a_narrow_float_do_not_change_its_value(dtype, suffix, tmp_path):
    every = np.arange(256, dtype=np.uint8).view(dtype.numpy)
    found = reloaded(constants(dtype, [every]), tmp_path / f"g{suffix}").outputs[0].data
    assert found.astype(float).tobytes() == every.astype(float).tobytes()


BOOLS = np.uint8([255, 0, 2, 1]).view(bool)


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_true_is_written_as_one(suffix, tmp_path):
    for name, array in (("odd", BOOLS), ("plain", np.array([True, False, True, True]))):
        tosa_jit.save(constants(DType.BOOL, [array]), tmp_path / f"{name}{suffix}")
    assert (tmp_path / f"odd{suffix}").read_bytes() == (tmp_path / f"plain{suffix}").read_bytes()


def test_any_byte_but_zero_is_true_in_an_array_file(tmp_path):
    np.save(tmp_path / "theirs.npy", BOOLS)
    write_npy(tmp_path / "ours.npy", BOOLS)
    assert read_npy(tmp_path / "theirs.npy").tobytes() == np.load(tmp_path / "ours.npy").tobytes() == b"\1\0\1\1"


@pytest.mark.parametrize(("digits", "expected"), [("FF0002", b"\1\0\1"), ("01", b"\1\1\1")])
def test_any_byte_but_zero_is_true_in_mlir(digits, expected):
    text = text_of(["a", "b", "c"], DType.BOOL).replace("[a, b, c]", f'"0x{digits}"')
    assert from_text(text).outputs[0].data.tobytes() == expected


@pytest.mark.parametrize("dtype", [*FLOATS, DType.FP8UE8M0], ids=str)
def test_what_numpy_saves_of_each_float_type_is_read(dtype, tmp_path):
    np.save(tmp_path / "a.npy", codes(dtype).view(dtype.numpy))
    found = read_npy(tmp_path / "a.npy", dtype)
    assert (found.dtype, found.tobytes()) == (dtype.numpy, codes(dtype).tobytes())


@modes
def test_a_wider_array_is_narrowed_only_if_no_element_changes(mode, tmp_path):
    def narrowed(array, dtype):
        np.save(tmp_path / "a.npy", array)
        with mode():
            return read_loosely(tmp_path / "a.npy", Value("x", dtype, (1,)))

    assert narrowed(np.float64([2.0**-149]), DType.FP32).view(np.uint32) == 1
    for array, dtype in [(np.uint32([1]).view(np.float32), DType.BF16), (np.uint16([65535]), DType.INT8)]:
        with pytest.raises(InputError, match="the file holds"):
            narrowed(array, dtype)


@pytest.mark.parametrize("suffix", SUFFIXES)
@pytest.mark.parametrize(("dtype", "number"), [(DType.INT4, 8), (DType.INT48, 1 << 47)], ids=str)
def test_an_integer_beyond_its_type_is_not_cut_to_fit(dtype, number, suffix, tmp_path):
    with pytest.raises(InvalidGraphError, match=f"ranges from {number}"):
        tosa_jit.save(constants(dtype, [np.array([number], dtype.numpy)]), tmp_path / f"g{suffix}")
