"""Intermediate tensors, and finding where another implementation goes wrong."""

import json
from pathlib import Path

import numpy as np
import pytest
from support.dumping import run_with, spoiling, summing_backwards, two_percent_more
from support.shared import SHARED, needs_shared
from support.workflow import assert_same, counting, doubling, running_sum

import tosa_jit
from tosa_jit import Builder, DType, InputError, oracle
from tosa_jit.cli.demo_network import network
from tosa_jit.datagen import Random
from tosa_jit.formats.npy import write_arrays


def floats():
    b, rng = Builder(), np.random.default_rng(0)
    x = b.matmul(b.input("x", DType.FP32, (1, 4, 64)), rng.normal(size=(1, 64, 8)).astype("f4"), name="layer/product")
    return b.build(b.reshape(b.add(b.tanh(x, name="layer:product"), x, name="sum"), [32], name="y"))


def backend(graph, spoil=None, change=None, bounds=()):
    """Save a graph and an input, and dump every tensor of a run in which `change` alters the tensor `spoil`."""
    tosa_jit.save(graph, "m.tosa")
    first = graph.inputs[0]
    np.save("x.npy", np.asarray(Random(first.shape, first.dtype, 1, *bounds)))
    arrays = run_with(graph, [np.load("x.npy")], spoiling(spoil, change))
    return write_arrays(Path("dump"), {x.name: array for x, array in arrays.items() if x.data is None})


def nudge(amount):
    def change(array):
        array.flat[[5, 9]] += amount
        return array

    return change


def diff(cli, status, *options):
    said = cli("diff", "m.tosa", "x.npy", "--against", "dump", "--json", *options, status=status)
    return json.loads(said.splitlines()[0])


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
    assert failure["not_dumped"] == [faulty]


@pytest.mark.parametrize(("amount", "status"), [(2e-5, 0), (0.1, 1)])
def test_floats_are_held_to_the_specifications_bound(cli, amount, status):
    files = backend(floats(), "layer/product", nudge(amount))
    report = diff(cli, status)
    assert [entry["operator"] for entry in report["tensors"] if entry["failure"]] == ["MATMUL"] * status
    assert not status or 2e-5 < report["first"]["failure"]["bound"] < 0.1
    files["layer/product"].unlink()
    first = diff(cli, status)["first"]
    assert not status or first["failure"]["not_dumped"] == ["layer/product"]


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
    drawn = Path("errors.svg").read_text()
    assert all(text in drawn for text in ("first divergence at ADD 'sum'", "MATMUL layer/product", "SQNR (dB)"))


def test_the_default_plot_replaces_only_an_earlier_plot(cli):
    pytest.importorskip("matplotlib")
    backend(floats())
    diff(cli, 0, "--plot")
    diff(cli, 0, "--plot")
    Path("diff.png").write_bytes(b"the user's own")
    assert "not a chart of ours" in cli("diff", "m.tosa", "x.npy", "--against", "dump", "--plot", status=2)
    assert Path("diff.png").read_bytes() == b"the user's own"


def test_sqnr_and_cosine_are_reported_for_each_tensor(cli):
    files = backend(floats(), "sum", lambda array: array * np.float32(1.01))
    entries = {entry["tensor"]: entry for entry in diff(cli, 1)["tensors"]}
    assert [entries["sum"][key] for key in ("own_sqnr", "sqnr", "cosine")] == pytest.approx([40, 40, 1], abs=1e-3)
    assert [entries["y"][key] for key in ("own_sqnr", "sqnr")] == ["inf", pytest.approx(40, abs=1e-3)]
    np.save(files["y"], -np.load(files["y"]))
    said = cli("diff", "m.tosa", "x.npy", "--against", "dump", status=1)
    assert " 40.0 dB     40.0 dB   1.000000  diverges   ADD 'sum'" in said
    assert "-1.000000  diverges   RESHAPE 'y'" in said


@pytest.mark.parametrize("undumped", [[], ["layer/product", "layer:product", "sum"]])
def test_tolerances_add_to_the_bound(cli, undumped):
    files = backend(floats(), "sum", two_percent_more)
    greatest = np.abs(np.load(files["sum"])).max()
    for name in undumped:
        files[name].unlink()
    diff(cli, 1, "--rtol", 0.019)
    diff(cli, 0, "--rtol", 0.021)
    diff(cli, 1, "--atol", greatest * 0.019)
    diff(cli, 0, "--atol", greatest * 0.011, "--rtol", 0.01)


def test_tolerances_apply_to_integers_and_must_be_numbers(cli):
    backend(doubling((2, 8)), "y", nudge(2), bounds=(-9, 9))
    diff(cli, 1, "--atol", 1)
    diff(cli, 0, "--atol", 2)
    for bad in ("nan", "inf", "-1", "one"):
        assert "0 or more" in cli("diff", "m.tosa", "x.npy", "--against", "dump", f"--atol={bad}", status=2)


@pytest.mark.parametrize("misnamed", ["output.npy", "Y.NPY", "y.raw", "y.txt"])
def test_a_misnamed_output_is_no_success(cli, misnamed):
    moved = backend(floats(), "y", nudge(1))["y"].rename("moved")  # Wine ignores a renaming that changes only case
    moved.rename(f"dump/{misnamed}")
    said = cli("diff", "m.tosa", "x.npy", "--against", "dump", status=2)
    assert f"the output 'y' was not compared: there is no y.npy, but there is {misnamed}" in said


def test_an_output_may_be_left_out_but_not_every_result(cli):
    graph = floats()
    files = backend(graph)
    files["y"].unlink()
    Path("dump/notes.txt").touch()
    assert diff(cli, 0)["missing_outputs"] == ["y"]
    weights = graph.nodes[0].outputs[0]
    write_arrays(Path("constants"), {weights.name: weights.data, "x": np.load("x.npy")})
    assert "no file is named" in cli("diff", "m.tosa", "x.npy", "--against", "constants", status=2)


def test_the_results_of_custom_are_taken_as_given_and_compare_nothing(cli):
    b = Builder()
    names = {"domain_name": "test", "operator_name": "anything", "implementation_attrs": b""}
    (unknown,) = b.custom([b.input("x", DType.INT32, (2,))], outputs=[(DType.INT32, (2,))], **names)
    tosa_jit.save(b.build(b.abs(unknown, name="y")), "m.tosa")
    np.save("x.npy", np.int32([1, 2]))
    write_arrays(Path("dump"), {unknown.name: np.int32([-5, 6])})
    assert "can be judged" in cli("diff", "m.tosa", "x.npy", "--against", "dump", status=2)
    write_arrays(Path("dump"), {"y": np.int32([5, 6])})
    diff(cli, 0)


def test_a_tensor_that_no_useful_bound_reaches_must_be_close(cli):
    b = Builder()
    x = b.input("x", DType.FP32, (64,))
    for _ in range(20):  # the bound doubles each time, and the real error does not
        x = b.sub(b.add(x, b.mul(x, np.float32([0.7]))), b.mul(x, np.float32([0.7])))
    graph = b.build({"y": x})
    for factor, status in ((1 + 1e-6, 0), (1.02, 2)):
        files = backend(graph, "y", lambda array, factor=factor: array * np.float32(factor))
        for name in files.keys() - {"y"}:
            files[name].unlink()
        assert diff(cli, status)["tensors"][0]["verdict"] == ("undecided" if status else "right")
    diff(cli, 0, "--rtol", 0.03)


@pytest.mark.parametrize("form", ["bool", "uint8", "int8", "raw"])
def test_any_byte_but_zero_is_true(cli, form):
    b = Builder()
    positive = b.greater(b.input("x", DType.FP32, (16,)), np.float32([0]), name="positive")
    files = backend(b.build(b.cast(b.logical_not(positive), dtype=DType.INT8)))
    stored = np.load(files["positive"]) * np.uint8([255, 2] * 8)
    files["positive"].unlink()
    stored.tofile("dump/positive.bin") if form == "raw" else np.save(files["positive"], stored.view(form))
    assert {entry["total_error"] for entry in diff(cli, 0)["tensors"]} == {0}


def test_an_input_may_hold_any_byte_for_true(cli):
    b = Builder()
    tosa_jit.save(b.build(b.logical_not(b.input("x", DType.BOOL, (2,)), name="y")), "m.tosa")
    np.save("x.npy", np.uint8([255, 0]).view(bool))
    write_arrays(Path("dump"), {"x": np.array([True, False]), "y": np.array([False, True])})
    diff(cli, 0)


@pytest.mark.parametrize("dtype", [DType.FP16, DType.BF16, DType.FP8E4M3, DType.FP8E5M2], ids=str)
def test_every_bit_pattern_of_a_float_is_judged(cli, dtype):
    b, x = Builder(), np.arange(1 << dtype.bits, dtype=f"u{dtype.bits // 8}").view(dtype.numpy)
    graph = b.build(b.cast(b.reverse(b.input("x", dtype, x.shape), axis=0, name="moved"), dtype=DType.FP32, name="y"))
    tosa_jit.save(graph, "m.tosa")
    write_arrays(Path(), {"x": x})
    with np.errstate(invalid="ignore"):
        y = x[::-1].astype(np.float32)
    write_arrays(Path("dump"), {"moved": x[::-1], "y": np.where(np.isnan(y), np.float32("nan"), y)})
    assert {entry["sqnr"] for entry in diff(cli, 0)["tensors"]} == {"inf"}
    write_arrays(Path("dump"), {"y": np.nan_to_num(y)})
    assert diff(cli, 1)["first"]["sqnr"] == "-inf"


@pytest.mark.parametrize(
    ("dtype", "stored"), [(DType.INT4, np.uint8([0x0F, 7])), (DType.INT48, np.int64([2**48 - 1, 7]))]
)
def test_raw_narrow_integers_need_no_sign_extension(cli, dtype, stored):
    b = Builder()
    tosa_jit.save(b.build(b.identity(b.input("x", dtype, (2,)), name="y")), "m.tosa")
    np.save("x.npy", np.array([-1, 7], dtype.numpy))
    Path("dump").mkdir()
    stored.tofile("dump/y.bin")
    diff(cli, 0)


def fused_dump(model, evaluate):
    """Dump a zoo model as a backend does that fuses all but CLAMP and ADD. Return the arguments of `diff`."""
    folder = SHARED / "zoo" / f"executorch_{model}_fp32"
    graph = tosa_jit.load(folder / "model.tosa")
    arrays = run_with(graph, [np.load(folder / "input_0.npy")], evaluate)
    kept = [node.outputs[0] for node in graph.nodes if node.op in ("CLAMP", "ADD")]
    write_arrays(Path("dump"), {value.name: arrays[value] for value in kept})
    return "diff", folder / "model.tosa", folder / "input_0.npy", "--against", "dump"


@needs_shared
def test_a_right_backend_that_fuses_mobilenet_passes(cli):
    assert "45 tensors judged, 0 diverge\n" in cli(*fused_dump("mobilenet_v2", summing_backwards))


@needs_shared
@pytest.mark.parametrize(
    ("model", "layer"),
    [
        ("mobilenet_v2", "tosa_conv2d_default_33"),
        ("resnet18_half", "tosa_conv2d_default_19"),
        ("deit_tiny", "tosa_matmul_default_20"),
    ],
)
def test_a_fault_of_two_percent_is_placed_in_a_backend_that_fuses(cli, model, layer):
    report = json.loads(cli(*fused_dump(model, spoiling(layer, two_percent_more)), "--json", status=1))
    failures = [entry["failure"] for entry in report["tensors"] if entry["failure"]]
    assert all(layer in failure["not_dumped"] for failure in failures)
