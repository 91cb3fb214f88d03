"""Shrinking offers only valid cases, and needs few runs."""

import numpy as np
import pytest

import tosa_jit
from tosa_jit import Builder, DType, oracle
from tosa_jit.conformance.construct import Case, Seeded, Style, graph_case
from tosa_jit.conformance.shrink import fewer_operators, smaller_tensors, weight
from tosa_jit.errors import RuleError
from tosa_jit.graph.validate import check


@pytest.mark.parametrize("seed", range(40))
def test_every_case_on_the_way_is_valid_and_defined(seed, tmp_path):
    case, rng = graph_case(Seeded(seed), Style(max_elements=256, draft=seed % 4 == 0)), np.random.default_rng(seed)
    try:
        oracle.run(case.graph, case.inputs)
    except RuleError:
        pytest.skip("the case itself is undefined")

    def fails(other):
        tosa_jit.save(other.graph, tmp_path / "part.tosa")
        check(saved := tosa_jit.load(tmp_path / "part.tosa"))
        assert oracle.run(saved, other.inputs)
        assert weight(other) < weight(case)
        return rng.random() < 0.2

    smaller_tensors(fewer_operators(case, fails), fails)
    smaller_tensors(case, fails)


def chain(length):
    b = Builder()
    x = b.input("x", DType.INT8, (2,))
    for index in range(length):
        x = b.bitwise_not(x, name=f"t{index}")
    return Case(b.build(x), [np.int8([1, 2])])


@pytest.mark.parametrize("guilty", [[0], [1999], [999, 1000], [1498, 1499, 1500], [1997, 1998, 1999]], ids=str)
def test_neighbouring_operators_among_two_thousand_are_found_in_few_runs(guilty):
    names, runs = {f"t{index}" for index in guilty}, []

    def fails(case):
        runs.append(case)
        return names <= {node.outputs[0].name for node in case.operators}

    assert len(fewer_operators(chain(2000), fails).operators) == len(guilty)
    assert len(runs) <= 27


def test_distant_operators_are_found_too():
    def fails(case):
        return {"t3", "t90"} <= {node.outputs[0].name for node in case.operators}

    assert len(fewer_operators(chain(100), fails).operators) == 2
