"""Every tile of the dense kernels, forced in turn on each target."""

import itertools
from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from support.layers import Net
from support.properties import assert_right, assert_same_bits, kernels_of, run, steps_of

from tosa_jit import Builder, DType
from tosa_jit.conformance.construct import Case, Seeded
from tosa_jit.graph.schedule import matmul
from tosa_jit.kernels import targets
from tosa_jit.kernels.matmul import HALVES, NIBBLES, SQUARES

KINDS = ["fp32", "int8", "int8 around a zero point", "int16"]


def convolution(kind, pixels):
    """Its 133 channels and its pixels are no multiple of any tile, and its 3 x 7 terms of no word."""
    net = Net(Seeded(kind), quantized=kind != "fp32")
    weights = net.data(133, 1, 3, 7)
    if kind == "int16":
        net.inputs.append(net.random.integers(-(2**15), 2**15, (1, 1, pixels + 2, 7)).astype(np.int16))
        return net.case(net.b.conv2d(net.b.input("x", DType.INT16, net.inputs[0].shape), weights))
    zeros = (np.int8([-9]), np.int8([13 * ("zero" in kind)])) if net.quantized else ()
    bias = np.arange(133).astype(np.int32 if net.quantized else np.float32)
    return net.case(
        net.b.conv2d(net.input(1, 1, pixels + 2, 7), weights // 3 if net.quantized else weights, bias, *zeros)
    )


def force(monkeypatch, vectors, pick, long_words=""):
    """Have the scheduler use panels of so many vectors, and take the tile that `pick` chooses from the candidates."""

    def choose(problem, target):
        options = list(matmul.candidates(problem, target))
        tile = pick(list(dict.fromkeys(option.tile for option in options)))
        return min((x for x in options if x.tile == tile), key=lambda option: matmul.cost(problem, option, target))

    monkeypatch.setattr(matmul, "with_best_panel", lambda model, *_: replace(model, vectors=vectors))
    monkeypatch.setattr(matmul, "choose", choose)
    monkeypatch.setattr(matmul, "best_long_words", lambda *_: long_words)


@pytest.mark.parametrize("name", targets.runnable())
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("vectors", [1, 2, 3, 4])
def test_each_tile(name, kind, vectors, monkeypatch):
    seen = set()
    for pixels, place in [*itertools.product([19], [0, 1, -1]), (1, 0), (2, -1)]:
        force(monkeypatch, vectors, lambda tiles, place=place: tiles[min(place, len(tiles) - 1)])
        case = convolution(kind, pixels)
        (step,) = steps_of(case, name)
        if (shape := (step.tile.operand, step.tile.rows, step.tile.panels)) not in seen:
            seen.add(shape)
            assert (step.kernel, step.tile.vectors) == ("conv", vectors)
            assert assert_right(case, [name]) is not None
    assert len(seen) >= 2


@pytest.mark.parametrize("name", [name for name in targets.runnable() if name not in ("avx2", "portable")])
def test_a_zero_point_of_the_weights_keeps_the_dot_product_of_bytes(name):
    (step,) = steps_of(convolution("int8 around a zero point", 19), name)
    assert (step.tile.operand, step.tile.has_zero_point) == ("i8", True)


def test_the_layout_of_weights_owes_nothing_to_the_shape_of_the_input():
    steps = [steps_of(convolution("fp32", pixels))[0] for pixels in (1, 2, 5, 19, 300)]
    assert len({step.tile.vectors for step in steps}) == 1
    assert steps[0].tile.panels * steps[0].tile.vectors >= 6


@pytest.mark.parametrize("rows", [1, 9])
@pytest.mark.parametrize("dtype", [DType.FP32, DType.BF16, DType.FP16], ids=str)
@pytest.mark.parametrize(("stored", "narrow"), [("bf16", ml_dtypes.bfloat16), ("fp16", np.float16)])
def test_large_weights_stay_narrow_in_memory(rows, dtype, stored, narrow):
    b, random = Builder(), np.random.default_rng(0)
    weights = random.normal(size=(1, 260, 300)).astype(narrow).astype(dtype.numpy)
    x = random.normal(size=(1, rows, 260)).astype(dtype.numpy)
    case = Case(b.build(b.matmul(b.input("x", dtype, x.shape), weights, dtype=DType.FP32)), [x])
    assert steps_of(case)[0].tile.stored == (stored if dtype is DType.FP32 else dtype.label)
    assert assert_right(case) is not None


def test_one_weight_that_needs_fp32_keeps_them_all_so():
    b, weights, x = Builder(), np.ones((1, 260, 300), np.float32), np.ones((1, 3, 260), np.float32)
    weights[0, 123, 45] = 1 + 2.0**-20
    assert not steps_of(Case(b.build(b.matmul(b.input("x", DType.FP32, x.shape), weights)), [x]))[0].tile.stored


def test_a_batch_that_repeats_one_matrix_is_one_product():
    net = Net(Seeded("tiled"), quantized=False)
    case = net.case(net.b.matmul(net.input(40, 1, 30), net.b.tile(net.b.const(net.data(1, 30, 50)), [40, 1, 1])))
    (step,) = steps_of(case)
    assert step.record.weights.view.shape[0] == 1 < step.tile.rows
    assert assert_right(case) is not None


@pytest.mark.parametrize("quantized", [True, False], ids=["int8", "fp32"])
def test_the_phases_of_a_transposed_convolution_are_one_step(quantized):
    net = Net(Seeded("phases"), quantized)
    sums = net.b.transpose_conv2d(net.input(1, 9, 11, 8), net.data(20, 3, 4, 8), stride=(2, 3))
    case = net.case(sums, net.activate(sums))
    fused = case.keeping(case.graph.outputs[-1:])
    assert kernels_of(fused) == ["transpose_conv"]
    assert_same_bits(run(fused), assert_right(case), "fused and apart")


@pytest.mark.parametrize(("rows", "columns"), [(1, 37), (37, 1), (1, 1)])
@pytest.mark.parametrize("transposed", [True, False])
def test_a_product_with_a_vector_reads_the_matrix_in_place(rows, columns, transposed):
    net = Net(Seeded("vector"), quantized=False)
    a, b = net.input(3, rows, 70), net.input(*((3, columns, 70) if transposed else (3, 70, columns)))
    case = net.case(net.b.matmul(a, net.b.transpose(b, perms=(0, 2, 1)) if transposed else b))
    assert assert_right(case) is not None
    assert kernels_of(case) == ["reduce"]


def test_pixels_too_deep_for_the_cache_still_fill_a_tile():
    net = Net(Seeded("deep"), quantized=False)
    sums = net.b.conv2d(net.input(1, 9, 5, 6400), net.data(48, 2, 1, 6400), net.data(48))
    assert assert_right(net.case(sums)) is not None


@pytest.mark.parametrize("dtype", [DType.INT4, DType.INT8], ids=str)
@pytest.mark.parametrize(("pixels", "channels", "inputs"), [(1, 333, 201), (3, 7, 9999), (2, 256, 256)])
def test_few_pixels_read_weights_of_four_bits_two_to_a_byte(dtype, pixels, channels, inputs):
    b, random = Builder(), np.random.default_rng(0)
    weights = b.const(random.integers(-8, 8, (channels, 1, 1, inputs), np.int8), dtype)
    x, bias = random.integers(-128, 128, (1, 1, pixels, inputs), np.int8), np.arange(channels, dtype=np.int32)
    case = Case(b.build(b.conv2d(b.input("x", DType.INT8, x.shape), weights, bias, np.int8([-77]))), [x])
    assert {steps_of(case, name)[0].tile.stored for name in targets.runnable()} == {NIBBLES}
    assert assert_right(case) is not None


@pytest.mark.parametrize("outlier", [-9, 8])
def test_one_weight_that_needs_five_bits_keeps_them_all_bytes(outlier):
    b, weights, x = Builder(), np.ones((300, 1, 1, 260), np.int8), np.ones((1, 1, 1, 260), np.int8)
    weights[123, 0, 0, 45] = outlier
    assert steps_of(Case(b.build(b.conv2d(b.input("x", DType.INT8, x.shape), weights)), [x]))[0].tile.stored != NIBBLES


@pytest.mark.parametrize("kind", KINDS[:3])
@pytest.mark.parametrize(("kernel", "inputs"), [((1, 1), 4300), ((3, 2), 777), ((5, 1), 921)])
def test_a_deep_product_in_parts_has_the_bits_of_a_whole_one(kind, kernel, inputs, monkeypatch):
    net = Net(Seeded(kind), quantized=kind != "fp32")
    zeros = (np.int8([-9]), np.int8([13 * ("zero" in kind)])) if net.quantized else ()
    bias = np.arange(75).astype(np.int32 if net.quantized else np.float32)
    sums = net.b.conv2d(net.input(2, 8, 6, inputs), net.data(75, *kernel, inputs), bias, *zeros)
    case = net.case(sums, net.activate(sums))
    outputs, case = assert_right(case), case.keeping(case.graph.outputs[-1:])
    assert steps_of(case)[0].tile.resumes
    assert_same_bits(run(case), outputs, "fused and apart")
    monkeypatch.setattr(matmul, "part_words", lambda problem: problem.depth)
    assert not steps_of(case)[0].tile.resumes
    assert_same_bits(run(case), outputs, "whole and in parts")


@pytest.mark.parametrize("vectors", [1, 2, 3, 4])
@pytest.mark.parametrize(("pixels", "place"), [(19, 0), (19, 1), (19, -1), (1, 0), (2, 0)])
def test_each_tile_of_squares(vectors, pixels, place, monkeypatch):
    """The layouts of Arm's i8mm, in portable instructions."""
    target = targets.I8MM._replace(instructions=targets.PORTABLE.instructions, needs=())
    monkeypatch.setattr(targets, "current", lambda: target)
    force(monkeypatch, vectors, lambda tiles: tiles[place], SQUARES)
    case = convolution("int8", pixels)
    assert steps_of(case)[0].tile.long_words == SQUARES
    assert assert_right(case, ["portable"]) is not None


@pytest.mark.parametrize("name", [name for name in targets.runnable() if name not in ("avx2", "portable", "i8mm")])
@pytest.mark.parametrize("vectors", [1, 2, 3, 5])
def test_each_tile_of_halves(name, vectors, monkeypatch):
    for pixels, place in [(19, 0), (19, -1), (1, 0)]:
        force(monkeypatch, vectors, lambda tiles, place=place: tiles[place], HALVES)
        case = convolution("int8", pixels)
        assert steps_of(case, name)[0].tile.long_words == HALVES
        assert assert_right(case, [name]) is not None


def test_few_channels_fill_their_vectors_with_halves():
    model = matmul.MatmulTile("i8", 0, 0)
    chosen = [matmul.best_long_words(model, channels, 1, 144, targets.AVX512) for channels in (8, 16, 24, 32, 64)]
    assert chosen == [HALVES, HALVES, HALVES, "", ""]
    assert matmul.best_long_words(model, 64, 1, 144, targets.I8MM) == SQUARES
