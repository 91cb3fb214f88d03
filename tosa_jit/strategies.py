"""Hypothesis strategies for TOSA graphs with their inputs. They need the `fuzz` extra.

    @given(strategies.graphs())
    def test_my_backend(case):
        assert not strategies.differences(case, my_backend(case.graph, case.inputs))

Cases are built to be valid, never filtered, and shrink towards few operators, small tensors and plain arguments.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any, TypeVar

from hypothesis import strategies as st

from tosa_jit.conformance.compare import differences
from tosa_jit.conformance.construct import Case, Choices, Style, graph_case, operator_case
from tosa_jit.conformance.construct.graphs import FIRST_TYPES
from tosa_jit.conformance.construct.negative import error_if_rules, negative_case
from tosa_jit.conformance.construct.steps import find_operators, rows_taking
from tosa_jit.datagen.values import element_type
from tosa_jit.dtypes import DType
from tosa_jit.errors import InputError
from tosa_jit.spec import Operator, Row
from tosa_jit.spec.features import V1_0

__all__ = ["Case", "differences", "graphs", "invalid_operators", "operators"]

T = TypeVar("T")
Names = str | Iterable[str] | None


class _Drawn(Choices):
    def __init__(self, draw: st.DrawFn) -> None:
        self._draw = draw

    def integer(self, low: int, high: int) -> int:
        return low if low == high else low + self._draw(st.integers(0, high - low))


def _built(build: Callable[[Choices], T]) -> st.SearchStrategy[T]:
    @st.composite
    def cases(draw: st.DrawFn) -> T:
        return build(_Drawn(draw))

    return cases()


def _style(max_elements: int, dynamic: bool, undefined: bool, long: bool = False) -> Style:
    if type(max_elements) is not int or max_elements < 1:
        raise InputError(f"max_elements must be a positive integer, but is {max_elements!r}")
    return Style(max_elements=max_elements, long=long, oversize=True, dynamic=15 * dynamic, undefined=12 * undefined)


def _with_rows(ops: Names, types: list[DType] | None, row: str | None, draft: bool) -> list[tuple[Operator, list[Row]]]:
    return [
        (operator, rows)
        for operator in find_operators(ops)
        if (rows := [each for each in rows_taking(operator, types, draft) if row in (None, str(each))])
    ]


def operators(
    ops: Names = None,
    *,
    dtypes: Iterable[Any] | None = None,
    row: str | None = None,
    max_elements: int = 4096,
    long: bool = False,
    dynamic: bool = False,
    undefined: bool = False,
    draft: bool = False,
) -> st.SearchStrategy[Case]:
    """Graphs of one operator from `ops`, by default any.

    dtypes        the types of the first operand to choose from
    row           one type row, as the operator table spells it: "i8_i8_i32_i32"
    max_elements  roughly the size of the first operand, at the most
    long          one dimension is near 65,537
    dynamic       compile-time constants sometimes arrive as inputs, as EXT-DYNAMIC allows
    undefined     the data sometimes breaks a REQUIRE, so that `differences` raises
    draft         also what the 1.1 draft adds. Asking for nothing that TOSA 1.0 has implies it.
    """
    style = _style(max_elements, dynamic, undefined, long)
    types = None if dtypes is None else list(map(element_type, dtypes))
    style = replace(style, dtypes=tuple(types) if types else None, draft=draft)
    found = _with_rows(ops, types, row, draft) or _with_rows(ops, types, row, draft=True)
    if not found:
        raise InputError("none of these operators has a type row that fits dtypes and row")

    def build(c: Choices) -> Case:
        operator, rows = c.pick(found)
        return operator_case(c, operator, c.pick(rows), style).materialised()

    return _built(build)


def graphs(
    ops: Names = None,
    *,
    dtypes: Iterable[Any] = FIRST_TYPES,
    max_motifs: int = 5,
    max_elements: int = 1024,
    dynamic: bool = False,
    undefined: bool = False,
    draft: bool = False,
) -> st.SearchStrategy[Case]:
    """Graphs of up to `max_motifs` short runs of operators from `ops`, whose first input has one of `dtypes`.

    The runs are those of real networks, and of anything else that fits. Values that right implementations may round
    differently are outputs, so that `differences` can judge each operator by its own accuracy rule.
    """
    style, types = _style(max_elements, dynamic, undefined), list(map(element_type, dtypes))
    names = {operator.name for operator in find_operators(ops)}
    if type(max_motifs) is not int or max_motifs < 1 or not types:
        raise InputError(f"max_motifs must be positive and dtypes not empty, but they are {max_motifs!r} and {types}")
    return _built(lambda c: graph_case(c, replace(style, draft=draft), max_motifs, names, types))


def invalid_operators(ops: Names = None, *, draft: bool = False) -> st.SearchStrategy[tuple[Case, str]]:
    """Graphs of one operator that must be refused, each with the name of the first ERROR_IF rule that it breaks."""
    chosen = _with_rows(ops, None, None, draft) or _with_rows(ops, None, None, draft=True)
    found = [(op, rows, rule) for op, rows in chosen for rule in error_if_rules(op, draft=rows[-1].since > V1_0)]
    if not found:
        raise InputError("none of these operators has an ERROR_IF rule")

    def build(c: Choices) -> tuple[Case, str]:
        operator, rows, rule = c.pick(found)
        case = negative_case(c.fork(), operator, rule, rows, Style(max_elements=64))
        assert case, f"{operator.name} cannot be made to break {rule}"
        return case.materialised(), rule

    return _built(build)
