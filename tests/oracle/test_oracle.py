"""The oracle against Arm's reference model, and against the zoo's recorded results."""

import numpy as np
import pytest
from support.properties import FACTOR
from support.samples import draft_sample
from support.shared import ZOO, needs_shared
from support.verdicts import needs_arm, run_arm, write_test

import tosa_jit
from tosa_jit import Builder, DType, oracle
from tosa_jit.blocks import parts
from tosa_jit.conformance.accuracy import graph_references
from tosa_jit.conformance.construct import Seeded, Style, operator_case
from tosa_jit.formats.npy import read_npy
from tosa_jit.spec import OPERATORS
from tosa_jit.spec.number_formats import narrow

# Arm's command cannot run CUSTOM without a plug-in, and keeps variables in files of its own.
COMPARABLE = [op for op in OPERATORS.values() if op.family not in ("custom", "variable", "cond_if", "while_loop")]


@needs_arm
@pytest.mark.parametrize("operator", COMPARABLE, ids=lambda operator: operator.name)
def test_precise_results_and_bounds_equal_arms(operator, tmp_path):
    for row in (*operator.stable, *draft_sample(operator, FACTOR)):
        style = Style(draft=row not in operator.stable)
        case = operator_case(Seeded("oracle", operator.name, str(row)), operator, row, style).materialised()
        references = graph_references(case.graph, case.inputs).values()
        needs = {
            "profiles_supported": ["tosa-pro-fp"],
            "bounds_file_required": any(r.bound is not None for r in references),
        }
        folder = write_test(tmp_path / str(row), case.graph, case.inputs, version="1.2", test_requirements=needs)
        done = run_arm("tosa_reference_model", folder, "--precise_mode=1")
        assert done.returncode == 0, f"{case}\n{done.stderr}"
        stems = [f"out{k}{end}" for k, x in enumerate(case.graph.outputs) for end in ("", "_scale")[: len(parts(x))]]
        for stem, ours in zip(stems, references, strict=True):
            theirs, noise = read_npy(folder / f"{stem}.npy"), 0
            if ours.bound is not None:
                bound = read_npy(folder / f"bounds_{stem}.npy")
                if operator.name != "FFT2D":  # Arm takes a maximum for each input, the specification one for both
                    np.testing.assert_allclose(ours.bound, bound, rtol=1e-9, err_msg=repr(case))
                if ours.rule["mode"] == "DOT_PRODUCT":  # the order of the sums differs
                    noise = 1e-12 * bound.max(initial=0, where=np.isfinite(bound))
            assert ours.value.shape == theirs.shape
            exact = ours.value.dtype.kind != "f"
            np.testing.assert_allclose(ours.value, theirs, rtol=0 if exact else 1e-12, atol=noise, err_msg=repr(case))


@needs_shared
@pytest.mark.parametrize("folder", ZOO, ids=lambda folder: folder.name)
def test_zoo(folder):
    graph = tosa_jit.load(folder / "model.tosa")
    inputs = [np.load(folder / f"input_{index}.npy") for index in range(len(graph.inputs))]
    precise = (folder / "precise_0.npy").exists()
    for index, actual in enumerate(oracle.run(graph, inputs, precise=precise).values()):
        expected = np.load(folder / f"{'precise' if precise else 'expected'}_{index}.npy")
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-9 * np.abs(expected).max() if precise else 0)


@pytest.mark.parametrize(("dtype", "step"), [(DType.BF16, 2**-7), (DType.FP8E4M3, 2**-3), (DType.FP8E5M2, 2**-2)])
def test_narrow_floats_are_rounded_once(dtype, step):
    """Just above a tie, by less than fp32 can hold: rounding by way of fp32 would go down."""
    values = np.array([1 + step / 2 + 2**-40, 1 + step / 2, 1 + 3 * step / 2])
    assert narrow(values, dtype).tolist() == [1 + step, 1, 1 + 2 * step]


@pytest.mark.parametrize("shape", [(2, 4, 16), (1, 8, 2), (1, 1, 1)])
@pytest.mark.parametrize("constant", [False, True])
def test_fourier_sums_are_the_direct_ones(shape, constant):
    rng, (_, height, width) = np.random.default_rng(0), shape
    x, weights = np.full(shape, 3.0) if constant else rng.random(shape), rng.random((height, width))
    ay, ax = (np.outer(np.arange(n), np.arange(n)) % n for n in (height, width))
    direct = np.einsum("nij,iyjx->nyx", x, weights[ay][:, :, ax])
    np.testing.assert_allclose(oracle.fourier.weighted_sums(x, weights), direct, rtol=1e-13)


def test_loops_branches_variables_and_custom():
    b = Builder()
    b.variable("total", DType.FP32, (1,), [0.5])
    test, body, keep, store = (Builder(name, parent=b) for name in ("test", "body", "keep", "store"))
    n = test.input("n", DType.FP32, (1,))
    m = body.input("m", DType.FP32, (1,))
    (power,) = b.while_loop(
        [b.input("x", DType.FP32, (1,))],
        cond_graph=test.build(test.greater(test.const([100.0]), n)),
        body_graph=body.build(body.add(m, m)),
    )
    total = store.add(store.variable_read(name="total"), store.input("p", DType.FP32, (1,)))
    store.variable_write(total, name="total")
    branches = {"then_graph": store.build(total), "else_graph": keep.build(keep.input("q", DType.FP32, (1,)))}
    (chosen,) = b.cond_if(b.input("add", DType.BOOL, ()), [power], **branches)
    named = {"domain_name": "d", "operator_name": "scale", "implementation_attrs": b"2"}
    graph = b.build({"y": b.custom([chosen], outputs=[(DType.FP32, (1,))], **named)[0]})

    custom, state = {("d", "scale"): lambda inputs, attrs: [inputs[0] * int(attrs)]}, {}
    runs = [oracle.run(graph, [[3.0], add], custom=custom, variables=state)["y"] for add in (True, False, True)]
    assert np.concatenate(runs).tolist() == [385, 384, 769]
    assert state["total"].tolist() == [384.5]
    with pytest.raises(tosa_jit.InputError, match="scale"):
        oracle.run(graph, [[3.0], True])


def test_any_byte_but_zero_is_true_however_it_enters():
    loose = np.uint8([255, 0, 2, 128, 1]).view(bool)
    b = Builder()
    x = b.input("x", DType.BOOL, loose.shape)
    (custom,) = b.op("CUSTOM", input_list=[x], domain_name="d", operator_name="o", outputs=[(DType.BOOL, loose.shape)])
    entering = [x, b.const(loose), custom]
    graph = b.build([y for value in entering for y in (b.reverse(value, axis=0), b.logical_not(value))])
    results = oracle.run(graph, [loose], custom={("d", "o"): lambda *_: [loose]})
    assert [y.view(np.uint8).tolist() for y in results.values()] == [[1, 1, 1, 0, 1], [0, 1, 0, 0, 0]] * 3
