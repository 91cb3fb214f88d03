"""The 1.1 draft: what the property tests, which compare the kernels with the oracle, cannot show."""

from dataclasses import replace

import ml_dtypes
import numpy as np
import pytest
from support.files import SUFFIXES, outline, reloaded
from support.properties import FACTOR, assert_same_bits
from support.samples import draft_sample

import tosa_jit
from tosa_jit import Builder, DType, FormatError, InputError, InvalidGraphError, UnpredictableError, oracle
from tosa_jit.cli import main
from tosa_jit.conformance.construct import Seeded, Style, operator_case
from tosa_jit.conformance.verifier import Reference, verify
from tosa_jit.datagen.values import every_code
from tosa_jit.dtypes import BLOCK_SCALED
from tosa_jit.formats import flatbuffer_writer
from tosa_jit.formats.to_document import from_graph
from tosa_jit.graph.validate import requirements
from tosa_jit.ir import Version
from tosa_jit.kernels import targets
from tosa_jit.spec import OPERATORS
from tosa_jit.spec.number_formats import widen

F32, I32, I64, E8M0, FP4 = DType.FP32, DType.INT32, DType.INT64, DType.FP8UE8M0, DType.FP4E2M1
LEAST, MOST = I64.limits
engines = pytest.mark.parametrize("run", [tosa_jit.execute, oracle.run], ids=["kernels", "oracle"])


def apply(run, op, *operands, **arguments):
    b = Builder()
    values = [b.input(f"x{k}", dtype, np.shape(data)) for k, (dtype, data) in enumerate(operands)]
    arrays = [np.asarray(data, dtype.numpy) for dtype, data in operands]
    return list(run(b.build(b.op(op, *values, **arguments)), arrays).values())


def test_a_block_scaled_tensor_crosses_the_api_as_a_pair():
    b = Builder()
    x = b.input("x", BLOCK_SCALED[FP4], (None, 64))
    model = tosa_jit.compile(b.build({"y": b.reverse(x, axis=1), "real": b.cast(x, dtype=F32)}))
    values, scales = np.full((1, 64), 1.5, FP4.numpy), np.array([[2, 0.25]], E8M0.numpy)
    outputs = model.run({"x": values, "x_scale": scales})
    assert [value.name for value in model.inputs] == ["x", "x_scale"]
    assert list(outputs) == ["y", "y_scale", "real"]
    assert outputs["y_scale"].astype(float).tolist() == [[0.25, 2]]
    assert outputs["real"][0, [0, 31, 32]].tolist() == [3, 3, 0.375]
    with pytest.raises(InputError, match=r"'x_scale' must be fp8ue8m0\[1,2\]"):
        model.run([values, scales[:, :1]])
    with pytest.raises(InputError, match="'x' is bs32"):
        model.run([values[:, :40], scales[:, :1]])


@pytest.mark.parametrize("name", targets.runnable())
@pytest.mark.parametrize("dtype", BLOCK_SCALED, ids=str)
def test_every_value_under_every_scale_is_decoded_and_encoded(dtype, name, monkeypatch):
    monkeypatch.setenv("TOSA_JIT_ISA", name)
    values, scales = np.resize(every_code(dtype), (256, 256)), every_code(E8M0).repeat(8).reshape(256, 8)
    operands = (dtype, values), (E8M0, scales)
    (real,), (expected,) = (apply(run, "CAST_FROM_BLOCK_SCALED", *operands) for run in (tosa_jit.execute, oracle.run))
    np.testing.assert_array_equal(real, expected)
    with np.errstate(over="ignore"):
        near = F32, real * np.resize(np.float32([1, 1.0625, 1.25, 1.03125, 1.1666667, 1.0357143, 0.99]), real.shape)
    found, wanted = (apply(run, "CAST_TO_BLOCK_SCALED", near, dtype=dtype) for run in (tosa_jit.execute, oracle.run))
    for actual, expected in zip(found, wanted, strict=True):
        np.testing.assert_array_equal(widen(actual), widen(expected))


@engines
@pytest.mark.parametrize(
    ("dtype", "greatest", "scale"),
    [(FP4, 6.99, 1), (FP4, 7, 2), (DType.FP8E4M3, 464, 1), (DType.FP8E4M3, 465, 2), (FP4, 0, 2.0**-127)],
    ids=str,
)
def test_a_scale_is_the_least_that_avoids_overflow(run, dtype, greatest, scale):
    _, scales = apply(run, "CAST_TO_BLOCK_SCALED", (F32, [-greatest] + [0] * 31), dtype=dtype)
    assert float(scales[0]) == scale


@engines
def test_an_operand_beyond_fp32_gives_a_finite_product(run):
    six = FP4, np.full((1, 1, 32), 6)
    (result,) = apply(run, "MATMUL_T_BLOCK_SCALED", six, (E8M0, [[[2.0**127]]]), six, (E8M0, [[[2.0**-127]]]))
    assert result.item() == 32 * 36


@engines
@pytest.mark.parametrize(
    ("op", "operands", "rule"),
    [
        ("INTDIV", (LEAST, -1), "result_overflows"),
        ("INTDIV", (5, 0), "division_by_zero"),
        ("ADD", (MOST, 1), "result_overflows"),
        ("SUB", (0, LEAST), "result_overflows"),
        ("ABS", (LEAST,), "result_overflows"),
        ("NEGATE", (LEAST,), "result_overflows"),
        ("LOGICAL_LEFT_SHIFT", (1, 64), "shift_out_of_range"),
    ],
)
def test_int64_requires(run, op, operands, rule):
    with pytest.raises(UnpredictableError) as raised:
        apply(run, op, *((I64, [item] * 9) for item in operands))
    assert raised.value.rule == rule


@engines
def test_int64_is_exact_at_its_ends(run):
    assert apply(run, "INTDIV", (I64, [MOST, LEAST, -7]), (I64, [-1, 3, 2]))[0].tolist() == [-MOST, LEAST // 3 + 1, -3]
    assert apply(run, "CLZ", (I64, [0, 1, MOST, -1]))[0].tolist() == [64, 63, 1, 0]
    assert apply(run, "LOGICAL_RIGHT_SHIFT", (I64, [-1]), (I64, [1]))[0].tolist() == [MOST]
    assert apply(run, "CAST", (I32, [-1]), dtype=I64, input_unsigned=True)[0].tolist() == [2**32 - 1]


@pytest.mark.parametrize(("index", "count"), [(3, 2), (MOST, 1), (LEAST, 2), (0, 5), (0, 2**20)])
def test_row_gather_stays_inside_its_rows(index, count):
    with pytest.raises(UnpredictableError) as raised:
        apply(tosa_jit.execute, "ROW_GATHER", (I32, np.ones((1, 4, 3))), (I64, [[index]]), (I32, [count]))
    assert raised.value.rule == "index_out_of_range"


@pytest.mark.parametrize("is_cast", [False, True])
def test_row_gather_reads_values_and_scales_where_they_are(is_cast):
    b, random = Builder(), np.random.default_rng(0)
    x, indices = b.input("x", BLOCK_SCALED[FP4], (2, 50, 64)), b.input("at", I32, (2, 3))
    rows = b.row_gather(x, indices, np.int32([4]))
    graph = b.build([b.cast(rows, dtype=F32)] if is_cast else [rows, x])
    values = random.normal(0, 3, (2, 50, 64)).astype(FP4.numpy)
    scales = (2.0 ** random.integers(-9, 9, (2, 50, 2))).astype(E8M0.numpy)
    inputs, model = [values, scales, np.int32([[0, 46, 7], [9, 9, 45]])], tosa_jit.compile(graph)
    assert [record.target.size for record in model.plan().main if record.target.lane == "i16"] == [rows.size] * is_cast
    assert_same_bits(model.run(inputs), oracle.run(graph, inputs), "and in the oracle")


def test_shapes_fold_once_the_inputs_are_known():
    b = Builder()
    x = b.input("x", F32, (None, None, 2))
    rows = b.mul_shape(b.dim(x, axis=0), b.dim(x, axis=1))
    b.assert_equal_shape(b.mod_shape(rows, [3]), [0])
    model = tosa_jit.compile(b.build({"y": b.reshape(x, b.concat_shape(rows, b.const([2], DType.SHAPE)))}))
    assert [model.run([np.zeros((n, 3, 2), np.float32)])["y"].shape for n in (1, 4)] == [(3, 2), (12, 2)]
    with pytest.raises(InvalidGraphError, match="shapes_differ"):
        model.run([np.zeros((2, 2, 2), np.float32)])


@engines
@pytest.mark.parametrize(
    ("op", "expected"),
    [("DIV_FLOOR_SHAPE", [3, -3, -3, 3]), ("DIV_CEIL_SHAPE", [4, -2, -2, 4]), ("MOD_SHAPE", [1, -1, 1, -1])],
)
def test_shapes_divide_as_in_the_reference_model(run, op, expected):
    assert apply(run, op, (DType.SHAPE, [7, -7, 7, -7]), (DType.SHAPE, [2, 2, -2, -2]))[0].tolist() == expected


def test_a_graph_is_held_to_the_version_that_it_states():
    b = Builder()
    graph = b.build(b.matmul(b.input("a", F32, (2, 1, 3, 4)), b.input("b", F32, (5, 4, 6))))
    assert graph.outputs[0].shape == (2, 5, 3, 6)
    assert graph.version == requirements(graph).version == Version(1, 1, draft=True)
    with pytest.raises(InvalidGraphError, match="rank_out_of_range"):
        tosa_jit.compile(replace(graph, version=Version(1, 0)))
    b = Builder()
    graph = b.build(b.cast(b.input("x", DType.INT8, (2,)), dtype=I32, input_unsigned=True))
    assert tosa_jit.validate(graph) == []
    assert [problem.rule for problem in tosa_jit.validate(graph, version=Version(1, 0))] == ["version_too_old"]


def test_extensions_follow_from_types():
    b = Builder()
    graph = b.build(b.matmul_t(b.input("a", DType.BF16, (2, 32)), b.const(np.ones((3, 32)), BLOCK_SCALED[FP4])))
    assert requirements(graph).extensions == ("EXT-BF16", "EXT-MX-COMMON", "EXT-MX-FP4E2M1")


@pytest.mark.parametrize("operator", OPERATORS.values(), ids=OPERATORS)
def test_draft_graphs_survive_every_format(operator, tmp_path):
    for row in draft_sample(operator, FACTOR):
        graph = operator_case(Seeded(str(row)), operator, row, Style(max_elements=64, draft=True)).materialised().graph
        for suffix in SUFFIXES:
            assert outline(reloaded(graph, tmp_path / f"g{suffix}")) == outline(graph)


@pytest.mark.parametrize(
    ("stamp", "message"), [({"features": 1 << 9}, "feature 9 of a newer schema"), ({}, "tosa-tools 2027.2")]
)
def test_a_newer_schema_is_named(stamp, message):
    b = Builder()
    document = from_graph(b.build(b.const(np.ones(32), BLOCK_SCALED[FP4])))
    document["compatibility"] |= stamp
    document["compatibility"]["min_reader_version"] |= {} if stamp else {"_major": 2027, "_minor": 2}
    with pytest.raises(FormatError, match=f"{message}; TOSA 1.0 and the 1.1 draft"):
        tosa_jit.load(b"".join(flatbuffer_writer.encode(document)))


def test_a_constant_without_data_that_is_listed_as_an_input_is_one():
    b = Builder()
    document = from_graph(b.build({"y": b.abs(b.const([-1], name="c"))}))
    (block,) = document["regions"][0]["blocks"]
    block["inputs"] = ["c"]
    next(tensor for tensor in block["tensors"] if tensor["name"] == "c")["data"] = b""
    assert tosa_jit.execute(b"".join(flatbuffer_writer.encode(document)), [np.int32([-4])])["y"].tolist() == [4]


@pytest.mark.parametrize(
    ("value", "scale", "passes"), [(3, 2, True), (1.5, 4, True), (6, 2, False), (3, 4, False), (0.5, 16, False)]
)
def test_values_are_judged_under_their_own_scales(value, scale, passes):
    reference = Reference(
        {"mode": "ULP", "data_type": "FP4E2M1", "ulp_info": {"ulp": 1}}, np.full(32, 3.0), scale=np.array([2.0])
    )
    failure = verify(np.full(32, value, ml_dtypes.float4_e2m1fn), reference, np.array([scale], E8M0.numpy))
    assert (failure is None) == passes


@pytest.mark.parametrize("lazy", [[], ["--lazy"]], ids=["full", "lazy"])
def test_generated_draft_tests_pass(lazy, tmp_path):
    ops = "cast_to_block_scaled,row_gather,matmul_t,slice_shape,dim"
    assert main(["generate", str(tmp_path), "--draft", "--ops", ops, "--per-op", "5", *lazy]) == 0
    assert main(["test", str(tmp_path)]) == 0
