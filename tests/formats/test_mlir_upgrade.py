import numpy as np
import pytest
from support.files import arm_tool, from_text, reprinted, results
from support.shared import SHARED, needs_shared
from support.verdicts import needs_arm

import tosa_jit
from tosa_jit import DType, UnpredictableError
from tosa_jit.conformance.compare import differences
from tosa_jit.conformance.construct import Case
from tosa_jit.formats.mlir import Source

CONV = "pad = [0, 0, 0, 0], stride = [1, 1], dilation = [1, 1]"
RESCALE = "multiplier = array<i32: 1073741824>, per_channel = false, scale32 = true"

# The operation, then the type and the elements of each constant operand and of the result.
CASES = {
    "div": ('"tosa.div"', ("2xi32", [7, -7]), ("2xi32", [2, 2]), ("2xi32", [3, -3])),
    "reduce_prod": ('"tosa.reduce_prod" {axis = 0 : i64}', ("2xf32", [2.0, 4.0]), ("1xf32", [8])),
    "reluN": ('"tosa.reluN" {max_int = 6 : i64, max_fp = 0.0 : f32}', ("3xi8", [-1, 3, 9]), ("3xi8", [0, 3, 6])),
    "clamp beyond the type": (
        '"tosa.clamp" {min_int = -999 : i64, max_int = 999 : i64, min_fp = 0.0 : f32, max_fp = 0.0 : f32}',
        ("2xi8", [-128, 127]),
        ("2xi8", [-128, 127]),
    ),
    "float clamp": (
        '"tosa.clamp" {min_int = 0 : i64, max_int = 0 : i64, min_fp = 0.5 : f32, max_fp = 3.40282347E+38 : f32}',
        ("2xf16", [0.0, 9.0]),
        ("2xf16", [0.5, 9]),
    ),
    "broadcast": ('"tosa.sub"', ("2x1xi32", [[10], [20]]), ("2xi32", [1, 2]), ("2x2xi32", [[9, 8], [19, 18]])),
    "select": ('"tosa.select"', ("i1", 0), ("2xi8", [1, 2]), ("i8", 5), ("2xi8", [5, 5])),
    "mul": ('"tosa.mul" {shift = 1 : i32}', ("2xi32", [3, -3]), ("i32", 1), ("2xi32", [2, -1])),
    "negate": (
        '"tosa.negate" {quantization_info = #tosa.unary_quant<input_zp = 1, output_zp = -2>}',
        ("1xi8", [5]),
        ("1xi8", [-6]),
    ),
    "fully_connected": (
        '"tosa.fully_connected" {quantization_info = {input_zp = 1 : i32, weight_zp = 2 : i32}}',
        ("1x2xi8", [[2, 3]]),
        ("3x2xi8", [[3, 2], [2, 3], [4, 4]]),
        ("3xi32", [0, 0, 100]),
        ("1x3xi32", [[1, 2, 106]]),
    ),
    "conv2d": (
        f'"tosa.conv2d" {{{CONV}, quantization_info = #tosa.conv_quant<input_zp = -128, weight_zp = 0>}}',
        ("1x1x1x1xi8", 0),
        ("1x1x1x1xi8", 2),
        ("1xi32", 1),
        ("1x1x1x1xi32", [[[[257]]]]),
    ),
    "transpose_conv2d": (
        '"tosa.transpose_conv2d" {out_pad = [0, 1], stride = [1, 2], dilation = [1, 1], out_shape = [1, 1, 3, 1]}',
        ("1x1x2x1xf32", [[[[1.0], [10.0]]]]),
        ("1x1x3x1xf32", [[[[1.0], [2.0], [3.0]]]]),
        ("1xf32", 0.0),
        ("1x1x3x1xf32", [[[[2], [13], [20]]]]),
    ),
    "avg_pool2d": (
        '"tosa.avg_pool2d" {kernel = [1, 2], pad = [0, 0, 0, 0], stride = [1, 1], input_zp = 1, output_zp = 10}',
        ("1x1x2x1xi8", [[[[3], [5]]]]),
        ("1x1x1x1xi8", [[[[13]]]]),
    ),
    "matmul": (
        '"tosa.matmul" {quantization_info = #tosa.matmul_quant<a_zp = 1, b_zp = 0>}',
        ("1x2xi8", [[2, 3]]),
        ("2x1xi8", [[10], [1]]),
        ("1x1xi32", [[12]]),
    ),
    "pad": (
        '"tosa.pad" {quantization_info = #tosa.pad_quant<input_zp = -5>}',
        ("1xi8", [1]),
        ("1x2xi64", [[1, 2]]),
        ("4xi8", [-5, 1, -5, -5]),
    ),
    "pad_const": ('"tosa.pad"', ("1xf32", [1.0]), ("2xi32", [0, 1]), ("f32", 7.0), ("2xf32", [1, 7])),
    "reshape": ('"tosa.reshape" {new_shape = array<i64: -1, 1>}', ("2xi8", [1, 2]), ("2x1xi8", [[1], [2]])),
    "slice": ('"tosa.slice" {start = [1], size = [-1]}', ("3xi8", [1, 2, 3]), ("2xi8", [2, 3])),
    "tile": ('"tosa.tile" {multiples = [2]}', ("2xi8", [1, 2]), ("4xi8", [1, 2, 1, 2])),
    "transpose": ('"tosa.transpose"', ("1x2xi8", [[1, 2]]), ("2xi64", [1, 0]), ("2x1xi8", [[1], [2]])),
    "resize": (
        '"tosa.resize" {scale = [1, 1, 4, 2], offset = [0, -1], border = [0, 1], mode = "NEAREST_NEIGHBOR"}',
        ("1x1x2x1xi8", [[[[10], [20]]]]),
        ("1x1x4x1xi8", [[[[10], [10], [20], [20]]]]),
    ),
    "resize by shift": (
        '"tosa.resize" {output_size = [1, 3], stride = [2, 1], offset = [0, 0], shift = 1 : i32, mode = "BILINEAR"}',
        ("1x1x2x1xi8", [[[[0], [100]]]]),
        ("1x1x3x1xi32", [[[[0], [200], [400]]]]),
    ),
    "resize by float": (
        '"tosa.resize" {output_size = [1, 3], stride = [0, 0], offset = [0, 0], shift = 0 : i32, mode = "BILINEAR", '
        "stride_fp = [1.0 : f32, 0.5 : f32], offset_fp = [0.0 : f32, 0.0 : f32]}",
        ("1x1x2x1xf32", [[[[0.0], [100.0]]]]),
        ("1x1x3x1xf32", [[[[0], [50], [100]]]]),
    ),
    "unsigned rescale": (
        f'"tosa.rescale" {{{RESCALE}, shift = array<i8: 30>, input_zp = 128, output_zp = 0, double_round = false}}',
        ("2xui8", [200, 0]),
        ("2xi8", [72, -128]),
    ),
    "double_round": (
        f'"tosa.rescale" {{{RESCALE}, shift = [32 : i32], input_zp = 0, output_zp = 0, double_round = true}}',
        ("2xi32", [1, -2]),
        ("2xi32", [1, -1]),
    ),
}

# The functions of LLVM's 2020 tests that TOSA 1.0 does not allow, with the first rule that each breaks.
INVALID_SEEDS = {
    "test_fully_connected": "dimension_mismatch",
    "test_arithmetic_right_shift": "types_unsupported",
    "test_mul": "shift_out_of_range",
    "main": "types_unsupported",
    "test_pad": "operand_not_constant",
    "test_resize": "border_out_of_range",
    "test_cast2": "element_type_illegal",
    "test_const": "element_type_illegal",
}


def function(operation, *tensors):
    *operands, (result, _) = tensors
    name, _, attrs = operation.partition(" ")
    lines = [
        f'%{index} = "tosa.const"() {{value = dense<{data}> : tensor<{kind}>}} : () -> tensor<{kind}>'
        for index, (kind, data) in enumerate(operands)
    ]
    uses, types = ", ".join(f"%{i}" for i in range(len(operands))), ", ".join(f"tensor<{k}>" for k, _ in operands)
    lines += [f"%y = {name}({uses}) {attrs} : ({types}) -> tensor<{result}>", f"return %y : tensor<{result}>"]
    return "\n".join([f"func @f() -> tensor<{result}> {{", *lines, "}"])


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_older_spellings_keep_their_meaning(case):
    text = function(*case)
    assert results(from_text(text)) == results(from_text(reprinted(text))) == [case[-1][1]]
    assert reprinted(reprinted(text)) == reprinted(text)


@needs_arm
def test_tosa_opt_accepts_what_they_become(tmp_path):
    (tmp_path / "all.mlir").write_text("// -----\n".join(reprinted(function(*case)) for case in CASES.values()))
    assert arm_tool("tosa-opt", "--split-input-file", tmp_path / "all.mlir").count("func.func") == len(CASES)


@pytest.mark.parametrize(
    ("name", "old", "new", "rule"),
    [
        ("transpose_conv2d", "dilation = [1, 1]", "dilation = [2, 2]", "attribute_unknown"),
        ("resize by float", "0.5 :", "0.0001 :", "attribute_invalid"),
        ("negate", "input_zp = 1", "input_zp = 300", "attribute_invalid"),
        ("reduce_prod", "0 : i64", '"first"', "attribute_invalid"),
        ("conv2d", "stride = [1, 1],", "", "attribute_missing"),
        ("div", "tosa.div", "tosa.apply_scale", "operator_unknown"),
    ],
)
def test_what_has_no_meaning_prints_and_names_its_rule(name, old, new, rule):
    text = function(*CASES[name]).replace(old, new)
    for version in (text, reprinted(text)):
        assert [problem.rule for problem in tosa_jit.validate(from_text(version))] == [rule]


IMAGE = ("1x4x4x1xf32", np.arange(16.0).reshape(1, 4, 4, 1).tolist())
PADDED, UNPADDED = (f"pad = array<i64: {n}, {n}, {n}, {n}>, stride = array<i64: {s}, {s}>" for n, s in [(1, 2), (0, 2)])
DILATION, KERNEL, BIAS = "dilation = array<i64: 1, 1>", "kernel = array<i64: 3, 3>", ("1xf32", 0.0)
# The operation and its operands after the image, and the result's shape and elements.
LEFTOVERS = {
    "conv2d": (f'"tosa.conv2d" {{{PADDED}, {DILATION}}}', [("1x3x3x1xf32", 1.0), BIAS], "1x2x2x1", [10, 24, 51, 90]),
    "unpadded": (f'"tosa.conv2d" {{{UNPADDED}, {DILATION}}}', [("1x3x3x1xf32", 1.0), BIAS], "1x1x1x1", [45]),
    "shortcut": (f'"tosa.conv2d" {{{UNPADDED}, {DILATION}}}', [("1x1x1x1xf32", 1.0), BIAS], "1x2x2x1", [0, 2, 8, 10]),
    "dilated": (
        '"tosa.depthwise_conv2d" {pad = [0, 1, 0, 0], stride = [3, 1], dilation = [2, 3]}',
        [("2x2x1x1xf32", 1.0), BIAS],
        "1x1x1x1",
        [22],
    ),
    "max_pool2d": (f'"tosa.max_pool2d" {{{PADDED}, {KERNEL}}}', [], "1x2x2x1", [5, 7, 13, 15]),
    "avg_pool2d": (f'"tosa.avg_pool2d" {{{PADDED}, {KERNEL}}}', [], "1x2x2x1", [2.5, 4, 8.5, 10]),
    "resize": (
        '"tosa.resize" {scale = [1, 2, 1, 2], offset = [0, 0], border = [0, 0], mode = "NEAREST_NEIGHBOR"}',
        [],
        "1x2x2x1",
        [0, 2, 8, 10],
    ),
}


def leaving_rows_over(name):
    operation, operands, shape, _ = LEFTOVERS[name]
    return function(operation, IMAGE, *operands, (f"{shape}xf32", None))


@pytest.mark.parametrize("name", LEFTOVERS)
def test_old_text_drops_the_rows_that_a_stride_leaves_over(name):
    for text in (leaving_rows_over(name), reprinted(leaving_rows_over(name))):
        assert tosa_jit.validate(from_text(text)) == []
        assert tosa_jit.execute(from_text(text))["output_0"].ravel().tolist() == LEFTOVERS[name][-1]


def test_rows_are_left_over_in_three_dimensions_and_under_a_dynamic_batch():
    text = """func @f(%x: tensor<?x3x1x1x1xf32>, %w: tensor<1x2x1x1x1xf32>, %b: tensor<1xf32>) -> tensor<*xf32> {
      %y = "tosa.conv3d"(%x, %w, %b) {pad = [0, 0, 0, 0, 0, 0], stride = [2, 1, 1], dilation = [1, 1, 1]}
          : (tensor<?x3x1x1x1xf32>, tensor<1x2x1x1x1xf32>, tensor<1xf32>) -> tensor<*xf32>
      return %y : tensor<*xf32>
    }"""
    inputs = [np.arange(6, dtype="f4").reshape(2, 3, 1, 1, 1), np.ones((1, 2, 1, 1, 1), "f4"), np.zeros(1, "f4")]
    assert tosa_jit.execute(from_text(text), inputs)["output_0"].ravel().tolist() == [1, 7]


@pytest.mark.parametrize("name", ["conv2d", "max_pool2d", "avg_pool2d"])
def test_todays_spelling_may_leave_no_rows_over(name):
    text = reprinted(leaving_rows_over(name)).replace("array<i64: 1, 0, 1, 0>", "array<i64: 1, 1, 1, 1>")
    assert [problem.rule for problem in tosa_jit.validate(from_text(text))] == ["stride_not_exact"]


def seed_graphs():
    path = SHARED / "seeds/ops.mlir"
    return [chunk.program().graph() for chunk in Source(path.read_text(), path.name).split() if "func" in chunk.text]


@needs_shared
def test_llvms_2020_functions_are_valid_or_name_their_rule():
    problems = {graph.name: tosa_jit.validate(graph) for graph in seed_graphs()}
    assert len(problems) == 69
    assert {name: found[0].rule for name, found in problems.items() if found} == INVALID_SEEDS | {
        "test_scatter": "index_repeated"
    }


@needs_shared
def test_the_valid_2020_functions_run_as_the_oracle_does():
    rng, ran = np.random.default_rng(0), 0
    for graph in seed_graphs():
        if graph.name not in INVALID_SEEDS:
            # Small positive numbers suit every operator: as shifts, divisors, bases and indices.
            case = Case(graph, [rng.integers(1, 8, v.shape).astype(v.dtype.numpy) for v in graph.inputs])
            for value, array in zip(graph.inputs, case.inputs, strict=True):
                if value.dtype is DType.BOOL:
                    array[...] = rng.integers(0, 2, value.shape)
            if graph.name == "test_scatter":  # 26 indices into 21 rows must repeat one
                with pytest.raises(UnpredictableError, match="index_repeated"):
                    tosa_jit.execute(graph, case.inputs)
            else:
                assert differences(case, tosa_jit.execute(graph, case.inputs)) == [], graph.name
                ran += 1
    assert ran == 60
