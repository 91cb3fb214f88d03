"""Intermediate tensors, and finding where another implementation goes wrong."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.shared import SHARED, needs_shared
from support.workflow import assert_same, counting, running_sum

import tosa_jit
from tosa_jit import Builder, DType, InputError, oracle
from tosa_jit.cli.demo_network import network
from tosa_jit.datagen import Random
from tosa_jit.formats.npy import write_arrays


def floats():
    b, rng = Builder(), np.random.default_rng(0)
    x = b.matmul(b.input("x", DType.FP32, (1, 4, 64)), rng.normal(size=(1, 64, 8)).astype("f4"), name="layer/product")
    return b.build(b.reshape(b.add(b.tanh(x, name="layer:product"), x, name="sum"), [32], name="y"))


def backend(graph, spoil=None, change=None):
    """Save a graph and an input, and dump every tensor of a run in which `change` alters the tensor `spoil`."""
    tosa_jit.save(graph, "m.tosa")
    first = graph.inputs[0]
    arrays = {first: np.asarray(Random(first.shape, first.dtype, 1))}
    np.save("x.npy", arrays[first])
    for node in graph.nodes:
        (value,), (result,) = node.outputs, oracle.evaluate(node, [arrays[x] for x in node.inputs])
        arrays[value] = change(result) if value.name == spoil else result
    return write_arrays(Path("dump"), {x.name: array for x, array in arrays.items() if x.data is None})


def nudge(amount):
    def change(array):
        array.flat[[5, 9]] += amount
        return array

    return change


def diff(cli, status):
    return json.loads(cli("diff", "m.tosa", "x.npy", "--against", "dump", "--json", status=status))


def test_trace_gives_every_tensor_as_the_oracle_does():
    graph = network(np.random.default_rng(0))
    inputs = [np.asarray(Random(graph.inputs[0].shape, DType.INT8))]
    model, expected = tosa_jit.compile(graph), {x.name: array for x, array in oracle.trace(graph, inputs).items()}
    for names in (None, list(expected)):
        found = model.trace(inputs, names)
        assert found.keys() == set(names or model.tensors)
        assert_same(found, {name: expected[name] for name in found})
    with pytest.raises(InputError, match="closest are 'scores'"):
        model.trace(inputs, "score")


@needs_shared
@pytest.mark.parametrize("name", ["executorch_resnet18_half_fp32", "executorch_deit_tiny_fp32", "tflite_kws_int8"])
def test_tracing_does_not_change_the_outputs(name):
    model, inputs = (
        tosa_jit.compile(SHARED / "zoo" / name / "model.tosa"),
        [np.load(SHARED / "zoo" / name / "input_0.npy")],
    )
    outputs, traced = model.run(inputs), model.trace(inputs)
    assert_same({name: traced[name] for name in outputs}, outputs)


def test_trace_reaches_into_loops_and_advances_variables():
    model, names = tosa_jit.compile(counting()), ["next", "body/i"]
    assert model.trace([0, 3, 7], names) == {"count": 9, "next": 9, "body/i": 6}
    assert model.trace([8, 3, 7], names) == {"count": 8}
    model = tosa_jit.compile(running_sum())
    model.trace([np.float32([1, 1])])
    assert model.run([np.float32([1, 1])])["y"].tolist() == [7, 8]


def test_our_own_dump_has_no_divergence(cli):
    tosa_jit.save(floats(), "m.tosa")
    assert "sum: float32" in cli("run", "m.tosa", "--seed", 1, "--tensor", "sum")
    cli("run", "m.tosa", "--seed", 1, "--all-tensors", "-o", "dump")
    assert "4 tensors judged, 0 diverge" in cli("diff", "m.tosa", "--seed", 1, "--against", "dump")
    cli("run", "m.tosa", "--seed", 1, "--tensor", "layer:product", "-o", "one")  # its file name is the same as above
    assert {file.name for file in Path("one").iterdir()} == {"y.npy", "layer_product_1.npy"}


def test_only_the_faulty_integer_operator_is_blamed(cli):
    graph = network(np.random.default_rng(0))
    faulty = [node for node in graph.nodes if node.op == "DEPTHWISE_CONV2D"][1].outputs[0].name
    files = backend(graph, faulty, nudge(100_000))
    report = diff(cli, 1)
    assert [entry["tensor"] for entry in report["tensors"] if entry["failure"]] == [faulty]
    failure = report["first"]["failure"]
    assert (failure["index"], failure["count"], failure["bound"]) == ([0, 0, 0, 5], 2, 0)
    assert failure["actual"] - failure["expected"] == report["first"]["own_error"] == 100_000
    assert sum(entry["total_error"] > entry["own_error"] for entry in report["tensors"]) > 2

    files[faulty].unlink()
    failure = diff(cli, 1)["first"]["failure"]
    assert (failure["not_dumped"], failure["certain"]) == ([faulty], True)


@pytest.mark.parametrize(("amount", "status"), [(2e-5, 0), (0.1, 1)])
def test_floats_are_held_to_the_specifications_bound(cli, amount, status):
    files = backend(floats(), "layer/product", nudge(amount))
    report = diff(cli, status)
    assert [entry["operator"] for entry in report["tensors"] if entry["failure"]] == ["MATMUL"] * status
    assert not status or 2e-5 < report["first"]["failure"]["bound"] < 0.1
    files["layer/product"].unlink()
    assert "may be permitted" in cli("diff", "m.tosa", "x.npy", "--against", "dump", status=1)


def test_dumps_may_be_raw_flat_or_under_their_own_names(cli):
    files = backend(floats())
    Path("dump/layer").mkdir()
    files["layer/product"].rename("dump/layer/product.npy")
    np.load(files["sum"]).tofile("dump/sum.bin")
    files["sum"].rename("dump/stray.npy")
    np.save(files["layer:product"], np.load(files["layer:product"]).ravel().astype(">f8"))
    report = diff(cli, 0)
    assert (len(report["tensors"]), report["unused_files"]) == (5, ["stray.npy"])
    np.save(files["y"], np.zeros(3, "f4"))
    assert "holds float32[3]" in diff(cli, 1)["first"]["failure"]["message"]
    np.save(files["x"], np.zeros((1, 4, 64), "f4"))
    assert diff(cli, 1)["first"]["tensor"] == "x"
    assert "no file is named" in cli("diff", "m.tosa", "x.npy", "--against", "dump/layer", status=2)


def test_plot_names_the_first_divergence(cli):
    matplotlib = pytest.importorskip("matplotlib")
    backend(floats(), "sum", nudge(1))
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        cli("diff", "m.tosa", "x.npy", "--against", "dump", "--plot", "errors.svg", status=1)
    assert "first divergence at ADD 'sum'" in Path("errors.svg").read_text()
