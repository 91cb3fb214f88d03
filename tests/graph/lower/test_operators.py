"""Each operator, in each of its type rows and at awkward sizes, against the oracle."""

import numpy as np
import pytest
from support.operators import COMPUTING, TILED
from support.properties import FACTOR, assert_right, run
from support.samples import draft_sample

from tosa_jit import oracle
from tosa_jit.conformance.construct import Seeded, Style, operator_case
from tosa_jit.kernels import targets
from tosa_jit.spec import OPERATORS

ROWS = [
    (operator, row) for operator in OPERATORS.values() for row in (*operator.stable, *draft_sample(operator, FACTOR))
]


def seeded(operator, row, purpose, **style):
    """Hypothesis begins with the simplest cases, so where there is time for only one, it is drawn evenly."""
    for turn in range(FACTOR or 1):
        choices = Seeded(operator.name, str(row), purpose, turn)
        yield operator_case(
            choices,
            operator,
            row or choices.pick(operator.rows if FACTOR else operator.stable or operator.rows),
            Style(**style),
        ).materialised()


@pytest.mark.parametrize(("operator", "row"), ROWS, ids=[f"{operator.name}-{row}" for operator, row in ROWS])
def test_every_type_row(operator, row):
    for case in seeded(operator, row, "row", dynamic=15, oversize=True, draft=row not in operator.stable):
        assert assert_right(case) is not None


@pytest.mark.parametrize("op", COMPUTING)
def test_a_dimension_near_65537(op):
    for case in seeded(OPERATORS[op], None, "long", long=True):
        assert assert_right(case, None if FACTOR else targets.runnable()[:1]) is not None


@pytest.mark.parametrize("op", TILED)
def test_work_enough_for_several_threads(op):
    for row in (OPERATORS[op].rows[0], *(row for row in OPERATORS[op].stable if str(row).startswith("fp32"))):
        for case in seeded(OPERATORS[op], row, "threads", sizes=(9, 40) if op != "CONV3D" else (6, 14), ranks=(3,)):
            assert assert_right(case) is not None


@pytest.mark.parametrize("op", [op for op in COMPUTING if any("fp32" in str(row) for row in OPERATORS[op].rows)])
def test_precise_mode_is_the_oracle_in_fp64(op):
    row = Seeded(op).pick([row for row in OPERATORS[op].rows if "fp" in str(row) or "bf" in str(row)])
    for case in seeded(OPERATORS[op], row, "precise", floats=("-2", "2"), max_elements=512):
        outputs = run(case, precise=True)
        for name, expected in oracle.run(case.graph, case.inputs, precise=True).items():
            assert outputs[name].dtype == expected.dtype
            np.testing.assert_allclose(outputs[name].astype(float), expected.astype(float), rtol=1e-11, atol=1e-11)
