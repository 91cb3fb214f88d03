"""Each operator, with any arguments and data, against the oracle."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.operators import TILED
from support.properties import FACTOR, assert_right, examples, run

from tosa_jit import strategies
from tosa_jit.errors import InvalidGraphError
from tosa_jit.kernels import targets
from tosa_jit.spec import OPERATORS

DRAFT = [name for name, operator in OPERATORS.items() if not operator.stable]


@examples(40)
@given(strategies.operators(dynamic=True, undefined=True, draft=True, ops=DRAFT, max_elements=512))
def test_any_arguments_and_data_in_the_draft(case):
    assert_right(case, None if FACTOR else targets.runnable()[:1])


@pytest.mark.parametrize("op", [name for name in OPERATORS if name not in DRAFT])
@examples(6)
@given(data=st.data())
def test_any_arguments_and_data(op, data):
    assert_right(data.draw(strategies.operators(op, dynamic=True, undefined=True)))


@pytest.mark.parametrize("op", TILED)
@examples(16)
@given(data=st.data())
def test_tile_edges_in_the_types_of_networks(op, data):
    assert_right(data.draw(strategies.operators(op, dtypes=["i8", "fp32"], max_elements=12000, dynamic=True)))


@examples(100)
@given(strategies.invalid_operators(draft=True))
def test_an_invalid_operator_never_reaches_the_kernels(drawn):
    case, rule = drawn
    with pytest.raises(InvalidGraphError) as raised:
        run(case)
    assert raised.value.rule == rule
