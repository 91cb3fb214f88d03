"""The default suite against a sample of the catalogue of faults. `python -m support.faults` measures all of it."""

import random

from support.faults import CATALOGUE, PLANTINGS, caught_by
from support.faults.planting import Planting

from tosa_jit.cli import main
from tosa_jit.conformance.suite.runner import find_tests


def test_the_default_suite_catches_each_fault_in_one_row_chosen_at_random(tmp_path):
    assert main(["generate", str(tmp_path), "--lazy"]) == 0
    sample = {planting.fault: planting for planting in random.Random(0).sample(PLANTINGS, len(PLANTINGS))}
    assert len(sample) == len(CATALOGUE) >= 150
    assert set(sample.values()) - caught_by(find_tests([tmp_path]), sample.values()).keys() == set()


def test_a_backend_without_a_fault_is_not_caught(tmp_path, monkeypatch):
    """Otherwise a slip in the way that faults are planted would count as a catch."""
    monkeypatch.setitem(CATALOGUE, "none", lambda site: site.right)
    assert main(["generate", str(tmp_path), "--lazy", "--per-op", "8"]) == 0
    places = {(op, row) for _, op, row in PLANTINGS if not op.startswith(("COND", "WHILE", "VARIABLE"))}
    assert caught_by(find_tests([tmp_path]), [Planting("none", *place) for place in places]) == {}
