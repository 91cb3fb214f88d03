"""Target files, and which graphs they support."""

import numpy as np
import pytest

from tosa_jit import Builder, DType
from tosa_jit.conformance.target import Target, arm_requirements, read_target
from tosa_jit.errors import FormatError
from tosa_jit.spec import OPERATORS


def target(tmp_path, text):
    (tmp_path / "npu.toml").write_text(text)
    return read_target(tmp_path / "npu.toml")


def unary(op, dtype, rank=1, size=2):
    b = Builder()
    return b.build(b.op(op, b.input("x", dtype, (size,) * rank)))


def convolution(constant):
    b = Builder()
    weight = np.ones((1, 1, 1, 1), np.int8) if constant else b.input("w", DType.INT8, (1, 1, 1, 1))
    return b.build(b.conv2d(b.input("x", DType.INT8, (1, 2, 2, 1)), weight))


@pytest.mark.parametrize(
    ("text", "inside", "outside", "rule"),
    [
        ('profiles = ["pro_int"]', unary("ABS", DType.INT32), unary("ABS", DType.FP32), "profile_missing"),
        ('profiles = ["PRO-FP"]', unary("ABS", DType.FP16), unary("ABS", DType.BF16), "extension_missing"),
        ('extensions = ["tosa-ext-fft"]', unary("ABS", DType.FP16), unary("ABS", DType.BF16), "extension_missing"),
        ('operators = ["tosa.conv2d"]', convolution(True), unary("ABS", DType.INT32), "operator_missing"),
        ('excluded_operators = ["EXP"]', unary("ABS", DType.FP32), unary("EXP", DType.FP32), "operator_missing"),
        ('types = ["f32", "int8"]', unary("ABS", DType.FP32), convolution(True), "type_missing"),
        ('excluded_types = ["fp16"]', unary("ABS", DType.FP32), unary("ABS", DType.FP16), "type_missing"),
        ("constant_weights = true", convolution(True), convolution(False), "weights_not_constant"),
        ("max_dimension = 2", unary("ABS", DType.FP32), unary("ABS", DType.FP32, size=3), "dimension_too_large"),
        ("version = 1.0", unary("ABS", DType.INT32), unary("ABS", DType.INT64), "version_too_old"),
    ],
)
def test_each_key_narrows_the_target(tmp_path, text, inside, outside, rule):
    narrow = target(tmp_path, text)
    assert narrow.supports(inside) and narrow.lacks(inside) is None
    assert [problem.rule for problem in narrow.problems(outside)] == [rule]
    assert rule in narrow.lacks(outside)


def test_the_level(tmp_path):
    deep = unary("ABS", DType.FP32, rank=7)
    assert target(tmp_path, 'level = "none"').supports(deep) and not target(tmp_path, 'level = "8K"').supports(deep)


def test_an_invalid_graph_is_not_supported_but_the_target_lacks_nothing():
    graph = unary("ABS", DType.FP32)
    graph.outputs[0].shape = (9,)
    assert not Target().supports(graph) and Target().lacks(graph) is None


def test_rows(tmp_path):
    narrow = target(tmp_path, 'version = "1.0"\nprofiles = ["int", "fp"]\nexcluded_types = ["f16"]')
    add = OPERATORS["ADD"]
    assert [str(row) for row in add.rows if narrow.allows(add, row)] == ["i32", "fp32"]


def test_arms_requirements():
    assert arm_requirements(unary("ABS", DType.BF16)) == {
        "profiles_supported": ["tosa-pro-fp"],
        "extensions_required": ["tosa-ext-bf16"],
    }
    assert arm_requirements(unary("LOGICAL_NOT", DType.BOOL))["profiles_supported"] == ["tosa-pro-int", "tosa-pro-fp"]


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("operator = []", "the top level: unknown key 'operator'"),
        ('operators = ["add", "conv2"]', "operators[1]: there is no operator 'conv2'; did you mean conv2d?"),
        ('excluded_types = ["i7"]', "excluded_types[0]: there is no type 'i7'"),
        ('types = ["32"]', "types[0]: there is no type '32'"),
        ('profiles = ["int16"]', "profiles[0]: there is no profile"),
        ('profiles = "pro_int"', "profiles: expected a list"),
        ("version = 2027-01-01", "version: there is no version"),
        ("level = 2027-01-01", "level: expected a string"),
        ("max_dimension = 0", "max_dimension: expected a size of at least 1"),
        ("\nlevel = 8k", "line 2"),
    ],
)
def test_a_fault_is_named_with_its_place(tmp_path, text, complaint):
    with pytest.raises(FormatError, match=r"npu\.toml") as caught:
        target(tmp_path, text)
    assert complaint in str(caught.value)
