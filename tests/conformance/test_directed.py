"""Directed cases: that each is legal and reaches its edge, and that right backends pass them."""

import numpy as np
import pytest
from support.verdicts import needs_arm, run_arm

import tosa_jit
from tosa_jit import DType, oracle
from tosa_jit.cli import main
from tosa_jit.conformance.accuracy import flush_subnormals
from tosa_jit.conformance.construct import Seeded
from tosa_jit.conformance.construct.directed import aims_of
from tosa_jit.conformance.suite.executors import Own
from tosa_jit.conformance.suite.runner import find_tests
from tosa_jit.formats.npy import read_npy
from tosa_jit.spec import OPERATORS

STABLE = [operator for operator in OPERATORS.values() if operator.stable and operator.name != "CUSTOM"]


def results(operator, row, name, seed=0):
    (aim,) = (aim for aim in aims_of(operator, row) if aim.name == name)
    case = aim.build(Seeded(seed), operator, row).materialised()
    (output,) = oracle.run(case.graph, case.inputs).values()
    return output


@pytest.mark.parametrize("operator", STABLE, ids=lambda operator: operator.name)
def test_every_row_has_aims_that_break_no_rule(operator):
    in_draft = [row for row in operator.rows[len(operator.stable) :] if aims_of(operator, row)]
    for row in (*operator.stable, *in_draft[:: len(in_draft) // 3 + 1]):
        aims = aims_of(operator, row)
        assert len({aim.name for aim in aims}) == len(aims) > 0
        for aim in aims:
            case = aim.build(Seeded("legal", str(row)), operator, row).materialised()
            assert tosa_jit.validate(case.graph, level="8k") == [], aim.name
            oracle.run(case.graph, case.inputs)  # raises if a REQUIRE fails


@pytest.mark.parametrize("op", ["RESCALE", "MUL", "INTDIV"])
def test_computed_operands_meet_the_requires_on_many_seeds(op):
    operator = OPERATORS[op]
    for row in operator.stable:
        for name in (aim.name for aim in aims_of(operator, row) if aim.name.startswith(("ties", "exact"))):
            assert all(results(operator, row, name, seed).size > 8 for seed in range(8))


@pytest.mark.parametrize("op", ["CONV2D", "CONV3D", "DEPTHWISE_CONV2D", "TRANSPOSE_CONV2D", "MATMUL"])
def test_sums_fill_the_accumulator_in_both_signs(op):
    operator = OPERATORS[op]
    for row in (row for row in operator.stable if row.types["out_t"].is_int):
        out_t = row.types["out_t"]
        bits = 43 if out_t is DType.INT48 and op != "MATMUL" else out_t.bits - 1
        assert int(results(operator, row, "widest_sum_positive").max()) >= 1 << (bits - 1)
        assert int(results(operator, row, "widest_sum_negative").min()) < -1 << (bits - 1)
        if op != "MATMUL":
            output = results(operator, row, "extreme_factors_plain")
            assert (output.min(), output.max()) == out_t.limits


def directed(folder, *words):
    assert main(["generate", str(folder), *words]) == 0
    return [test for test in find_tests([folder]) if "_EDGE_" in test.name]


def flushing_oracle(job):
    graph = job.load()
    for value in (value for node in graph.nodes for value in node.outputs if value.data is not None):
        value.data = flush_subnormals(np.asarray(value.data))
    outputs = oracle.run(graph, [flush_subnormals(np.asarray(data)) for data in job.data(graph)])
    return {name: flush_subnormals(array) for name, array in outputs.items()}


def failures(tests, executor):
    return {test.name: str(problem) for test in tests if (problem := test.run(executor))}


def test_a_backend_that_flushes_subnormals_passes(tmp_path):
    types = [word for name in ("fp16", "bf16", "fp32") for word in ("--target-dtype", name)]
    tests = directed(tmp_path, "--lazy", "--num-rand-permutations", "1", *types)
    assert len(tests) > 1000
    assert failures(tests, flushing_oracle) == {}


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    return directed(tmp_path_factory.mktemp("sample"), "--per-op", "8", "--seed", "1")


def test_the_executor_passes_a_sample(sample):
    assert len(sample) > 120
    assert failures(sample, Own(2)) == {}


@needs_arm
def test_arms_model_passes_a_sample(sample, tmp_path):
    for test in sample:
        if "cast_EDGE_ties" in test.name and "_i32_outbf16_" in test.name:
            continue  # it rounds twice, by way of fp32, and its own verifier rejects that
        done = run_arm("tosa_reference_model", test.desc_file.parent, "--tosa_level=EIGHTK", f"--output_dir={tmp_path}")
        assert done.returncode == 0, test.name
        for name, file in test.result_files.items():
            dtype = DType[test.reference(name).rule["data_type"]]
            assert test.verify(name, read_npy(tmp_path / file.name, dtype)) is None, test.name


@pytest.mark.parametrize(
    ("words", "has_any"),
    [("", True), ("--target-dtype int32", True), ("--target-rank 1", False), ("--tensor-dim-range 1,4", False)],
)
def test_arguments_that_limit_shapes_or_data_leave_directed_tests_out(tmp_path, words, has_any):
    assert bool(directed(tmp_path, "--ops", "abs", "--lazy", *words.split())) == has_any
