"""Random graphs come back from every format, and damaged files raise TosaError and nothing else."""

import re
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.files import SUFFIXES, outline, reprinted, stateful

import tosa_jit
from tosa_jit import InvalidGraphError, TosaError, strategies
from tosa_jit.formats.graph_files import encode_graph, parse_graph
from tosa_jit.graph.validate import check

CASES = strategies.operators(max_elements=256, dynamic=True) | strategies.graphs(max_elements=256, dynamic=True)
TOKEN = re.compile(rb"[A-Za-z_%#!@][\w.]*(?<!\dx)|\d+|\s+|.", re.DOTALL)
ODD_TOKENS = b"? * -1 0 1.5 2147483648 99999999999999999999 null true [] {} \\ \xff ui8 f64 index loc dense".split()


def encoded(graph, suffix):
    return b"".join(encode_graph(graph, suffix))


def decoded(data, suffix):
    return parse_graph(data, Path(f"graph{suffix}"), None)


@settings(deadline=None, max_examples=150)
@given(CASES)
def test_valid_graphs_come_back(case):
    for suffix in SUFFIXES:
        assert outline(decoded(encoded(case.graph, suffix), suffix)) == outline(case.graph)
    text = encoded(case.graph, ".mlir").decode()
    assert reprinted(text) == text


@settings(deadline=None, max_examples=150)
@given(strategies.invalid_operators(), st.sampled_from(SUFFIXES))
def test_no_format_makes_an_invalid_graph_valid(invalid, suffix):
    with pytest.raises((InvalidGraphError, tosa_jit.FormatError)):
        graph = decoded(encoded(invalid[0].graph, suffix), suffix)
        check(graph)
        if suffix == ".mlir":  # what older text allowed still runs, and only `validate` refuses it
            for problem in tosa_jit.validate(graph, "none", checks="rules"):
                raise problem.exception()


@pytest.mark.parametrize(("op", "shape", "rule"), [("ADD", (2,), "rank_mismatch"), ("PAD", (), "rank_out_of_range")])
def test_a_rank_that_only_older_text_allows_is_reported_and_runs(op, shape, rule):
    b, x = tosa_jit.Builder(), np.float32([[1, 2]])
    last = b.const(x if op == "ADD" else [7.0])
    graph = b.build(
        b.op(op, b.input("x", last.dtype, x.shape), *([] if op == "ADD" else [[0, 0, 0, 1]]), last, name="y")
    )
    last.shape, last.data = shape, last.data.reshape(shape)
    found = decoded(encoded(graph, ".mlir"), ".mlir")
    assert [problem.rule for problem in tosa_jit.validate(found)] == [rule]
    assert tosa_jit.execute(found, [x])["y"].tolist() == [[2, 4] if op == "ADD" else [1, 2, 7]]


@pytest.mark.parametrize(("op", "operand"), [("MUL", np.float32([1, 2])), ("PAD", [1, 1])])
def test_a_missing_operand_is_not_written_as_an_older_spelling(op, operand):
    b = tosa_jit.Builder()
    graph = b.build(b.op(op, b.input("x", tosa_jit.DType.FP32, (2,)), operand))
    graph.nodes[-1].inputs.pop()
    with pytest.raises(InvalidGraphError, match="operand_count"):
        encoded(graph, ".mlir")


@pytest.mark.parametrize("suffix", SUFFIXES)
@settings(deadline=None, max_examples=200)
@given(st.just(stateful()) | CASES.map(lambda case: case.graph), st.randoms(use_true_random=True))
def test_damage_gives_a_graph_or_a_tosa_error(suffix, graph, random):
    data = encoded(graph, suffix)
    pieces = [bytes([byte]) for byte in data] if suffix == ".tosa" else TOKEN.findall(data)
    others = [b"\0", b"\1", b"\x7f", b"\x80", b"\xff"] if suffix == ".tosa" else ODD_TOKENS
    for _ in range(5):
        damaged = pieces.copy()
        for _ in range(random.randint(1, 3)):
            damaged[random.randrange(len(pieces))] = random.choice(random.choice([pieces, others, [*pieces[:9], b""]]))
        with suppress(TosaError):
            found = decoded(b"".join(damaged), suffix)
            if not tosa_jit.validate(found):
                assert outline(decoded(encoded(found, ".tosa"), ".tosa"))[1:] == outline(found)[1:]
