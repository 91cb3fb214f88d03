"""`python -m perf cliffs`."""

import argparse
import importlib
import json
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def cliffs(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[1])
    return importlib.import_module("perf.cliffs")


def run(cliffs, tmp_path, name):
    parser, file = argparse.ArgumentParser(), tmp_path / "cliffs.json"
    cliffs.add_arguments(parser)
    status = cliffs.main(parser.parse_args(["-k", name, "--rounds", "1", "--seconds", "0.001", "--json", str(file)]))
    return status, json.loads(file.read_text())["rows"]


def test_a_pair_is_timed_at_two_sizes(cliffs, tmp_path):
    status, rows = run(cliffs, tmp_path, "SLICE | GATHER, i8")
    assert (status, [row["scale"] for row in rows]) == (0, [1, 10])
    assert all(row["gap"] >= 1 and min(row["seconds"]) > 0 for row in rows)


def test_ways_that_disagree_get_no_time(cliffs, tmp_path, monkeypatch):
    def describe(a, b, scale):
        a.gives(a.abs(a.given(np.float32([-1] * scale))))
        b.gives(b.ceil(b.given(np.float32([-1] * scale))))

    monkeypatch.setitem(cliffs.PAIRS, "unlike", cliffs.Pair(describe, 2, 1))
    status, rows = run(cliffs, tmp_path, "unlike")
    assert (status, rows[0]["gap"]) == (1, None)
    assert "wrong output of the second way" in rows[0]["failed"]["tosa_jit"]


def test_every_pair_builds(cliffs):
    for name, pair in cliffs.PAIRS.items():
        assert all(way.graph.outputs for way in pair.ways(1)), name
