"""The declarations agree with the manual and the schema, and every rule can be broken."""

from pathlib import Path

import pytest

from tosa_jit import InvalidGraphError, UnpredictableError
from tosa_jit.conformance.construct import Seeded, Style, operator_case
from tosa_jit.conformance.construct.levels import level_styles
from tosa_jit.conformance.construct.negative import error_if_rules, negative_case, provocations
from tosa_jit.formats.schema import ATTRIBUTE_TABLES, TABLES
from tosa_jit.graph.validate import check, requirements, validate
from tosa_jit.spec import OPERATORS
from tosa_jit.spec.features import V1_0
from tosa_jit.spec.manual import GRAPH_RULES, manual
from tosa_jit.spec.requires import REQUIRES

every_operator = pytest.mark.parametrize("operator", OPERATORS.values(), ids=OPERATORS)


def test_the_manual_is_current():
    page = Path(__file__).parents[2] / "docs" / "operators.md"
    assert page.read_text() == manual(), "run: python -m tosa_jit.spec.manual > docs/operators.md"


def test_tosa_1_0_has_75_operators():
    assert sum(operator.rows[0].since == V1_0 for operator in OPERATORS.values()) == 75


@every_operator
def test_attributes_are_in_the_flatbuffer_schema(operator):
    stored = set(TABLES[ATTRIBUTE_TABLES[operator.name]])
    assert {attr.name for attr in operator.attrs} - ({"name"} if operator.family == "variable" else set()) <= stored


@every_operator
def test_each_rule_can_be_provoked_and_names_its_values(operator):
    for rule in provocations(operator):
        case = negative_case(Seeded(rule), operator, rule, operator.rows, Style(max_elements=64))
        assert case is not None, rule
        problem = validate(case.graph, "none")[0]
        assert str(problem).startswith(f"{operator.name} '" if operator.outputs else operator.name)
        assert rule in str(problem)
        assert "{" not in str(problem)
        if rule in error_if_rules(operator):
            assert rule in GRAPH_RULES or any(rule == own.name for own in operator.error_if)
            with pytest.raises(InvalidGraphError) as raised:
                check(case.graph)
            assert raised.value.rule == rule
        else:
            assert rule in REQUIRES
            assert problem.error is UnpredictableError


@every_operator
def test_each_limit_of_8k_can_be_reached_and_exceeded(operator):
    for beyond in (False, True):
        for limit, style in level_styles(operator, beyond).items():
            graph = operator_case(Seeded(limit), operator, operator.rows[0], style).graph
            assert {problem.check for problem in validate(graph, "8k")} == ({"level"} if beyond else set()), limit
            assert requirements(graph).level == ("none" if beyond else "8k")
