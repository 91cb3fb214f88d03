"""Compare the kernels with the oracle on a constructed case.

Runs are seeded and quick. TOSA_JIT_EXAMPLES=N draws N times as many examples, at random, and remembers failures.
"""

import dataclasses
import os
from unittest import mock

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, settings
from hypothesis import strategies as st

import tosa_jit
from support.modes import flushing, wide_true, wide_true_constants
from tosa_jit import oracle
from tosa_jit.errors import RuleError
from tosa_jit.graph.runtime.status import always_raise
from tosa_jit.kernels import targets
from tosa_jit.strategies import differences

FACTOR = int(os.environ.get("TOSA_JIT_EXAMPLES", "0"))
SEEDS = st.integers(0, 2**32 - 1)  # for cases that are drawn evenly: Hypothesis's own draws favour the simplest


def examples(count):
    """Settings for `count` examples in a quick run. Only a long run shrinks, since every step may compile kernels."""
    shared = {"deadline": None, "suppress_health_check": list(HealthCheck), "report_multiple_bugs": False}
    if FACTOR:
        return settings(max_examples=count * FACTOR, derandomize=False, print_blob=True, **shared)
    return settings(max_examples=count, derandomize=True, phases=[Phase.generate], **shared)


def run(case, isa_name=None, **options):
    """As the oracle does, this raises for every failed REQUIRE."""
    with mock.patch.dict(os.environ, {"TOSA_JIT_ISA": isa_name or targets.runnable()[0]}):
        return tosa_jit.execute(case.graph, case.inputs, custom=case.custom, on_unpredictable=always_raise, **options)


def steps_of(case, isa_name=None, **options):
    with mock.patch.dict(os.environ, {"TOSA_JIT_ISA": isa_name} if isa_name else {}):
        return tosa_jit.compile(case.graph, **options).schedule(case.inputs).main


def kernels_of(case, isa_name=None):
    return [stage.kernel for step in steps_of(case, isa_name) for stage in step.stages or [step]]


def assert_same_bits(actual, expected, what):
    """Every output in `actual` has the bits that it has in `expected`, NaN payloads aside."""
    for name, array in actual.items():
        other = expected[name]
        assert (array.dtype, array.shape) == (other.dtype, other.shape), f"{name} {what}"
        bits = f"u{array.itemsize}"
        with np.errstate(invalid="ignore"):
            same = (array.view(bits) == other.view(bits)) | ((array != array) & (other != other))
        assert same.all(), f"{name} {what}: {array[~same][:4]} against {other[~same][:4]} at {np.argwhere(~same)[0]}"


def assert_right(case, isas=None):
    """The case gives right results, and the same bits on each instruction set and thread count; or all raise alike.

    Returns the results, or None if the case has none.
    """
    best, *others = isas or targets.runnable()
    try:
        oracle.run(case.graph, case.inputs, custom=case.custom)
    except RuleError as error:
        for name in (best, *others):
            # A case may break a REQUIRE and an ERROR_IF at once, and then either may be found first.
            with pytest.raises(type(error) if "zero_point" not in error.rule else RuleError):
                run(case, name)
        return None
    before = [np.array(array) for array in case.inputs]
    outputs = run(case, best, threads=1)
    found = differences(case, outputs, flushing=False)
    assert not found, f"on {best}: {found[0]}\n{case!r}"
    unusual = dataclasses.replace(case, inputs=[*map(wide_true, case.inputs)])
    with wide_true_constants(case.graph), flushing(round_up=True):
        again = run(unusual, best, threads=3)
    assert_same_bits(again, outputs, "on three threads, flushing subnormals and with 255 for true, and on one")
    for name in others:
        assert_same_bits(run(case, name, threads=2), outputs, f"on {name} and on {best}")
    assert all(old.tobytes() == new.tobytes() for old, new in zip(before, case.inputs, strict=True)), "an input changed"
    return outputs
