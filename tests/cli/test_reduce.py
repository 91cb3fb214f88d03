"""`tosa-jit reduce` and `tosa-jit extract`."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from support import planted
from support.shared import SHARED, needs_shared
from support.workflow import counting, finish, running_sum, start_python

import tosa_jit
from tosa_jit import Builder, DType, oracle
from tosa_jit.cli.demo_network import network
from tosa_jit.datagen import Random
from tosa_jit.ir import Origin

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs signals")


def backend(name):
    return "--command", f"{planted.__file__}:{name}"


@pytest.fixture
def net(cli):
    """The demo network as m.tosa and x.npy, and the array of each of its tensors by name."""
    graph = network(np.random.default_rng(0))
    x = np.asarray(Random(graph.inputs[0].shape, DType.INT8, 1))
    tosa_jit.save(graph, "m.tosa")
    np.save("x.npy", x)
    return {value.name: array for value, array in oracle.trace(graph, [x]).items()}


def reduced(cli, name, *model):
    """Reduce into `bug`, and check that the test there shows the fault and nothing else. Return the report."""
    said = cli("reduce", *(model or ("m.tosa", "x.npy")), *backend(name), "-o", "bug", "--json")
    report = json.loads(said.splitlines()[0])
    assert f"run {report['runs']}: " in said
    cli("test", "bug", *backend(name), status=1)
    cli("test", "bug", *backend("right"))
    text, binary = (tosa_jit.load(f"bug/test.{suffix}") for suffix in ("mlir", "tosa"))
    assert [node.op for node in text.walk()] == [node.op for node in binary.walk()]
    assert not tosa_jit.validate(text, level="none")
    return report


def test_wrong_values_are_reduced_to_their_operator_and_small_tensors(cli, net):
    report = reduced(cli, "loses_a_tap")
    assert (report["kind"], report["operators"]) == ("wrong", ["DEPTHWISE_CONV2D"])
    _, height, width, channels = np.load("bug/input-0.npy").shape
    assert max(height, width) <= 4 and 16 < channels <= 32
    assert report["failure"] in Path("bug/report.txt").read_text()


@pytest.mark.parametrize("fault", ["rounds_down_when_fused", "takes_only_bytes"])
def test_a_fault_of_fusion_keeps_both_operators(cli, net, monkeypatch, fault):
    monkeypatch.setenv("GUILTY", "rescale_90")
    assert reduced(cli, fault)["operators"] == ["CONV2D", "RESCALE"]


def test_cropping_keeps_the_one_element_that_goes_wrong(cli):
    b, x = Builder(), np.ones((50, 50, 30), np.int32)
    tosa_jit.save(b.build(b.abs(b.input("x", DType.INT32, x.shape))), "m.tosa")
    x[41, 7, 22] = -77
    np.save("x.npy", x)
    assert reduced(cli, "one_bad_value")["runs"] == 3
    assert np.load("bug/input-0.npy").tolist() == [[[-77]]]


@posix
def test_a_crash_does_not_turn_into_another_failure(cli, net, monkeypatch):
    monkeypatch.setenv("GUILTY", "rescale_43")
    report = reduced(cli, "crashes")
    assert (report["kind"], report["operators"]) == ("crash", ["DEPTHWISE_CONV2D", "RESCALE"])
    assert "about to crash" in Path("bug/log.txt").read_text()


def test_a_refusal_is_reduced_though_its_message_changes(cli, net):
    report = reduced(cli, "refuses_pooling")
    assert (report["kind"], report["operators"]) == ("refusal", ["AVG_POOL2D"])
    assert np.load("bug/input-0.npy").shape[-1] == 1


def test_the_body_of_a_loop_is_taken_out_of_it(cli, monkeypatch):
    monkeypatch.setenv("GUILTY", "next")
    tosa_jit.save(counting(), "m.tosa")
    np.savez("x.npz", *np.int32([1, 3, 10]))
    assert reduced(cli, "doubles", "m.tosa", "x.npz")["operators"] == ["ADD"]


def test_a_variable_becomes_an_input(cli, monkeypatch):
    monkeypatch.setenv("GUILTY", "y")
    tosa_jit.save(running_sum(), "m.tosa")
    assert reduced(cli, "doubles", "m.tosa", "--seed", 1)["operators"] == ["ADD"]
    assert not tosa_jit.load("bug/test.tosa").variables


@needs_shared
@pytest.mark.parametrize(
    ("model", "fault", "guilty"),
    [
        ("mobilenet_v2_int8", "loses_a_tap", "tosa_depthwise_conv2d_default_1"),
        ("deit_tiny_int8", "rounds_down_when_fused", "tosa_rescale_default_150"),
        ("resnet18_half_fp32", "two_percent", "tosa_conv2d_default_17"),
    ],
)
def test_real_networks_are_reduced_in_few_runs(cli, monkeypatch, model, fault, guilty):
    monkeypatch.setenv("GUILTY", guilty)
    folder = SHARED / "zoo" / f"executorch_{model}"
    report = reduced(cli, fault, folder / "model.tosa", folder / "input_0.npy")
    assert len(report["operators"]) <= 3 and report["runs"] <= 40
    assert guilty in [node.outputs[0].name for node in tosa_jit.load("bug/test.tosa").nodes]


def test_a_right_backend_or_a_broken_command_is_no_success(cli, net):
    assert "nothing to reduce" in cli("reduce", "m.tosa", "x.npy", *backend("right"), "-o", "bug", status=2)
    said = cli("reduce", "m.tosa", "x.npy", *backend("refuses_everything"), "-o", "bug", status=2)
    assert "no licence" in said and "check --command" in said
    assert not Path("bug").exists()


@posix
def test_a_crash_in_the_first_operator_is_not_taken_for_a_broken_command(cli, net, monkeypatch):
    monkeypatch.setenv("GUILTY", "conv2d_5")
    assert reduced(cli, "crashes")["operators"] == ["CONV2D"]


def test_an_error_within_the_tolerance_is_not_reduced(cli, monkeypatch):
    monkeypatch.setenv("GUILTY", "y")
    b = Builder()
    tosa_jit.save(b.build(b.abs(b.exp(b.input("x", DType.FP32, (8,)), name="y"))), "m.tosa")
    arguments = "reduce", "m.tosa", "--seed", 1, *backend("two_percent"), "-o", "bug", "--rtol"
    assert "nothing to reduce" in cli(*arguments, 0.03, status=2)
    assert "  EXP 'y'\n  output 'y' fp32[1]" in cli(*arguments, 0.01)


@posix
def test_an_interrupted_reduction_leaves_its_best_result(cli, net):
    code = """import signal, sys, tosa_jit.cli
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
sys.exit(tosa_jit.cli.main())"""
    finish(start_python(code, "reduce", "m.tosa", "x.npy", *backend("interrupts"), "-o", "bug"), status=130)
    assert 10 <= sum(bool(node.inputs) for node in tosa_jit.load("bug/test.tosa").nodes) <= 13
    cli("test", "bug", *backend("loses_a_tap"), status=1)


def extracted(cli, *options):
    return json.loads(cli("extract", "m.tosa", "x.npy", *options, "-o", "part", "--json"))


def test_extract_feeds_and_expects_the_networks_own_values(cli, net):
    report = extracted(cli, "--from", "clamp_11", "--to", "rescale_21")
    assert (report["inputs"], report["operators"]) == (["clamp_11"], ["DEPTHWISE_CONV2D", "RESCALE"])
    np.testing.assert_array_equal(np.load("part/input-0.npy"), net["clamp_11"])
    np.testing.assert_array_equal(np.load("part/result-0.npy"), net["rescale_21"])
    cli("test", "part", *backend("right"))
    assert extracted(cli, "--to", "conv2d_5", "--to", "clamp_11")["outputs"] == ["conv2d_5", "clamp_11"]
    assert extracted(cli, "--from", "rescale_90")["operators"] == ["RESHAPE"]
    assert not Path("part/result-1.npy").exists()


def test_extract_feeds_what_bypasses_its_start_and_keeps_constants_and_origins(cli):
    b = Builder()
    early = b.exp(b.input("x", DType.FP32, (1, 4)), name="early")
    scaled = b.mul(b.tanh(early, name="start"), b.reshape(np.float32([1, 2, 3, 4]), [1, 4]))
    graph = b.build(b.add(scaled, early, name="y"))
    graph.nodes[-1].origin = Origin("block.residual")
    tosa_jit.save(graph, "m.mlir")
    said = cli("extract", "m.mlir", "--seed", 1, "--from", "start", "-o", "part")
    part = tosa_jit.load("part/test.mlir")
    assert [value.name for value in part.inputs] == ["early", "start"]
    assert [node.op for node in part.nodes if node.inputs] == ["MUL", "ADD"]
    assert "ADD 'y' (from block.residual)" in said


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--to score", "no tensor 'score'; the closest are 'scores'"),
        ("--from clamp_22 --to clamp_11", "no operator leads from 'clamp_22' to 'clamp_11'"),
        ("--from clamp_11 --to clamp_11", "no operator leads from 'clamp_11' to 'clamp_11'"),
        ("--from clamp_11 --from clamp_33 --to clamp_22", "no operator leads from 'clamp_33' to 'clamp_22'"),
        ("--from scores", "no operator leads from 'scores'"),
    ],
)
def test_extract_names_what_it_cannot_cut(cli, net, options, message):
    assert message in cli("extract", "m.tosa", "x.npy", *options.split(), "-o", "part", status=2)
    assert not Path("part").exists()


@pytest.mark.parametrize("command", [["extract"], ["reduce", *backend("loses_a_tap")]], ids=lambda words: words[0])
def test_no_file_of_the_users_is_replaced(cli, net, command):
    extracted(cli)
    assert "the model itself" in cli(*command, "part/test.tosa", "x.npy", "-o", "part", status=2)
    Path("part/test.mlir").write_text("// edited")
    assert "such as test.mlir" in cli(*command, "m.tosa", "x.npy", "-o", "part", status=2)
    assert Path("part/test.mlir").read_text() == "// edited"
    assert "holds other files" in cli(*command, "m.tosa", "x.npy", "-o", ".", status=2)
    assert "not a folder" in cli(*command, "m.tosa", "x.npy", "-o", "x.npy", status=2)
