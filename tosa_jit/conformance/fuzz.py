"""Run random cases on an executor, and shrink those that it gets wrong."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

from tosa_jit import oracle
from tosa_jit.blocks import ports
from tosa_jit.conformance.construct import Case, Seeded, Style, graph_case, operator_case
from tosa_jit.conformance.judge import Judge
from tosa_jit.conformance.shrink import shrink
from tosa_jit.conformance.suite.executors import Executor, Job
from tosa_jit.conformance.suite.problems import Kind, Problem, attempt
from tosa_jit.conformance.target import Target, uses
from tosa_jit.dtypes import Array, DType
from tosa_jit.errors import InputError, RuleError
from tosa_jit.formats.npy import restore
from tosa_jit.spec import Operator, Row

_PATIENCE = 200  # cases in a row that the target lacks, after which it is taken to lack all


class Finding(NamedTuple):
    """A shrunk failure, and the number of the case that it came from."""

    case: Case
    problem: Problem
    number: int


class Fuzzer:
    """`counts` has the cases so far by their fate: `passed`, `failed`, `repeated` and `unsupported`.

    A repeated case has failed in the same way as an earlier finding. Unsupported ones are the executor's own word.
    """

    def __init__(
        self, executor: Executor, operators: Sequence[Operator], seed: int, target: Target, draft: bool = False
    ) -> None:
        self.executor, self.seed, self.target, self.draft = executor, seed, target, draft
        self.counts: Counter[str] = Counter()
        self.findings: list[Finding] = []
        self._has_run: set[str | DType] = set()  # the operators and types of the cases that gave results
        defined = [operator for operator in operators if operator.name != "CUSTOM"]
        if not defined:
            raise InputError("CUSTOM has no defined result, so there is nothing to compare")
        self._rows = {operator: rows for operator in defined if (rows := self._allowed_rows(operator))}

    def _allowed_rows(self, operator: Operator) -> list[Row]:
        rows = operator.rows if self.draft else operator.stable or operator.rows
        return [row for row in rows if self.target.allows(operator, row)]

    def run(self) -> Iterator[Finding | None]:
        """Yield for each case that is run: a finding if it fails in a new way, and otherwise None."""
        last = 0
        for number in count():
            if not self._rows or number - last > _PATIENCE:
                return
            case = self._case(number)
            if self.target.constant_weights:
                case = case.with_constant_weights() or case
            if case.graph.nodes and self._is_runnable(case):
                last = number
                yield self._examine(case, number)

    def _case(self, number: int) -> Case:
        """Single operators, which take turns, alternate with whole graphs."""
        c, style = Seeded(self.seed, number), Style(max_elements=512, oversize=True, draft=self.draft)
        if number % 2:
            # Every other graph leaves out the operators that fail alone, whose failure would hide any other.
            alone = [finding.case.operators for finding in self.findings if number % 4 == 1]
            suspects = {nodes[0].op for nodes in alone if len(nodes) == 1}
            return graph_case(c, style, ops={operator.name for operator in self._rows} - suspects)
        turn, place = divmod(number // 2, len(self._rows))
        operator = Seeded(self.seed, "order", turn).shuffled(list(self._rows))[place]
        return operator_case(c, operator, c.pick(self._rows[operator]), style).materialised()

    def _is_runnable(self, case: Case) -> bool:
        if not self.target.supports(case.graph):
            return False
        try:
            oracle.run(case.graph, case.inputs)
        except RuleError:
            return False
        return True

    def _examine(self, case: Case, number: int) -> Finding | None:
        problem = self._problem(case)
        if problem is None or not problem.is_failure:
            self.counts["unsupported" if problem else "passed"] += 1
            return None
        if self._is_repeat(case, problem):
            self.counts["repeated"] += 1
            return None

        def fails_alike(other: Case) -> bool:
            found = self._problem(other) if self._is_runnable(other) else None
            return found is not None and found.cause == problem.cause and not self._is_repeat(other, found)

        small = shrink(case, fails_alike)
        again = self._problem(small) or problem._replace(message=f"{problem} (it does not fail every time)")
        self.counts["failed"] += 1
        self.findings.append(Finding(small, again, number))
        return self.findings[-1]

    def _problem(self, case: Case) -> Problem | None:
        problem = attempt(self.executor, Job.of(case.graph, case.inputs), lambda outputs: _difference(case, outputs))
        if problem is None or problem.kind is Kind.WRONG:
            self._has_run |= _traits(case)
        return problem

    def _is_repeat(self, case: Case, problem: Problem) -> bool:
        """Whether a finding has the same cause, and the case has what brought that on.

        That is all the finding's operators in their types, or one operator or type with which nothing has ever run.
        """
        return any(
            set(uses(finding.case.graph.walk())) <= set(uses(case.graph.walk()))
            or (_traits(finding.case) & _traits(case)) - self._has_run
            for finding in self.findings
            if finding.problem.cause == problem.cause
        )


def _traits(case: Case) -> set[str | DType]:
    found = uses(case.graph.walk())
    return {*(use.operator for use in found), *(dtype for use in found for dtype in use.types)}


def _difference(case: Case, stored: dict[str, Array]) -> str | None:
    outputs = {value.name: restore(stored[value.name], value.dtype) for value in ports(case.graph.outputs)}
    judge = Judge(case.graph, lambda: case.inputs, case.test_set)
    for name in outputs:
        if failure := judge.failure(name, outputs):
            return f"output '{name}': {failure}"
    return None
