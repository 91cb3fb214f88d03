"""What `on_unpredictable` and POW make of a failed REQUIRE."""

import warnings

import numpy as np
import pytest
from support.guards import guarded_copy
from support.workflow import doubling

import tosa_jit
from tosa_jit import Builder, DType, InvalidGraphError, UnpredictableError, cli
from tosa_jit.errors import UnpredictableWarning


def power(exponent, dtype=DType.FP32, size=3):
    b = Builder()
    exponent = np.array(exponent, dtype.numpy, ndmin=1)
    return b.build(b.pow(b.input("x", dtype, (size,)), exponent, name="y"))


@pytest.mark.parametrize("dtype", [DType.FP32, DType.FP16, DType.BF16], ids=str)
@pytest.mark.parametrize(
    ("exponent", "expected"), [(2, [9, 0, 2.25]), (3, [-27, 0, 3.375]), (1, [-3, 0, 1.5]), ([3, 9, 2], [-27, 0, 2.25])]
)
def test_a_negative_base_to_a_constant_whole_power(dtype, exponent, expected):
    with pytest.warns(UnpredictableWarning, match="POW 'y' breaks REQUIRE rule pow_domain: the base is -3") as caught:
        found = tosa_jit.execute(power(exponent, dtype), [np.array([-3, 0, 1.5], dtype.numpy)])["y"]
    assert (found.tolist(), len(caught)) == (expected, 1)


def test_a_negative_whole_power_and_one_that_is_computed_from_constants():
    b = Builder()
    graph = b.build(
        b.pow(b.input("x", DType.FP32, (2,)), b.cast(b.const(np.int8([-11, 0])), dtype=DType.FP32), name="y")
    )
    with pytest.warns(UnpredictableWarning):
        assert tosa_jit.execute(graph, [[-2, -5]])["y"].tolist() == [-(2.0**-11), 1]


@pytest.mark.parametrize(("exponent", "base"), [(0.5, -1), (-2, 0), (0, 0), (2, np.nan), (2, -np.inf)])
def test_any_other_base_outside_the_domain_still_ends_the_run(exponent, base):
    with pytest.raises(UnpredictableError, match="pow_domain") as raised, warnings.catch_warnings(action="ignore"):
        tosa_jit.execute(power(exponent, size=2), [[-1, base]])
    assert not isinstance(raised.value, UnpredictableWarning)


def test_a_filter_makes_it_an_error_again_and_a_positive_base_is_silent():
    model = tosa_jit.compile(power(2))
    with warnings.catch_warnings(action="error", category=UnpredictableWarning):
        with pytest.raises(UnpredictableError, match="pow_domain"):
            model.run([[-3, 0, 1]])
        assert model.run([[3, 0, 1]])["y"].tolist() == [9, 0, 1]


def two_faults():
    b = Builder()
    x, rows = b.input("x", DType.INT32, (1, 5000, 1)), b.input("rows", DType.INT32, (1, 3))
    doubled = b.add(x, x)
    return b.build({"again": b.add(doubled, b.reverse(doubled, axis=1)), "picked": b.gather(x, rows)})


@pytest.mark.parametrize("at_end", [True, False])
def test_warn_finishes_the_run_in_bounds_and_reports_each_rule_once(at_end):
    model = tosa_jit.compile(two_faults(), on_unpredictable="warn")
    x = guarded_copy(np.full((1, 5000, 1), 3 << 29, np.int32), at_end)
    for _ in range(2):
        with pytest.warns(UnpredictableWarning) as caught:
            outputs = model.run([x, [[-(2**31), 1, 2**31 - 1]]])
        assert sorted(warning.message.rule for warning in caught) == ["index_out_of_range", "result_overflows"]
        assert outputs["picked"].ravel().tolist() == [3 << 29] * 3


def test_a_function_hears_of_each_failure():
    heard = []
    outputs = tosa_jit.execute(doubling(), [[[2**30, 1, 2, 3]]], on_unpredictable=heard.append)
    assert ([error.rule for error in heard], outputs["y"][0, 1:].tolist()) == (["result_overflows"], [2, 4, 6])


def test_warn_forgives_no_error_if():
    b = Builder()
    graph = b.build(b.negate(b.input("x", DType.INT16, (2,)), b.input("zero", DType.INT16, (1,))))
    with pytest.raises(InvalidGraphError, match="input_zero_point"):
        tosa_jit.execute(graph, [[1, 2], [5]], on_unpredictable="warn")


def test_a_failure_among_constants_is_not_hidden_by_a_model_that_forgave_it():
    b, big = Builder(), np.full(5000, 2**30, np.int32)
    graph = b.build(
        b.sub(b.add(b.const(big), big + np.arange(5000, dtype=np.int32)), b.input("x", DType.INT32, (5000,)))
    )
    forgiving = tosa_jit.compile(graph, on_unpredictable=lambda error: None)
    with pytest.raises(UnpredictableError, match="result_overflows"):
        tosa_jit.compile(graph)
    assert forgiving.inputs


def test_the_flag_of_run(tmp_path, capsys):
    tosa_jit.save(doubling(), model := tmp_path / "m.tosa")
    np.save(x := tmp_path / "x.npy", np.int32([[2**30, 1, 2, 3]]))
    assert cli.main(["run", str(model), str(x)]) == 1
    capsys.readouterr()
    assert cli.main(["run", str(model), str(x), "--on-unpredictable", "warn"]) == 0
    out, err = capsys.readouterr()
    assert out.endswith(" 2 4 6\n") and err.startswith("tosa-jit: warning: ADD 'y'") and err.count("\n") == 1


def test_an_unknown_choice_is_refused():
    with pytest.raises(tosa_jit.InputError, match="'ignore'; expected 'raise', 'warn'"):
        tosa_jit.compile(doubling(), on_unpredictable="ignore")
