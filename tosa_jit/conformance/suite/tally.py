"""Counts results and groups failures by cause, in memory that does not grow with the number of tests."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from tosa_jit.conformance.suite.bench import Result
from tosa_jit.conformance.suite.known_failures import KnownFailure
from tosa_jit.conformance.suite.problems import Problem
from tosa_jit.dtypes import DType

_NAMED_OPERATORS = 4  # in the title of a group


class Status(StrEnum):
    """The values are the keys of the JSON report."""

    PASSED = "passed"
    FAILED = "failed"
    KNOWN = "known_failures"
    UNEXPECTED = "unexpected_passes"
    UNSUPPORTED = "unsupported"

    def counted(self, count: int) -> str:
        one = {Status.KNOWN: "known failure", Status.UNEXPECTED: "unexpected pass"}
        return f"{count} {one[self] if count == 1 and self in one else self.replace('_', ' ')}"


class Outcome(NamedTuple):
    """A result in the light of the known failures. `entry` is the one that decided its status."""

    status: Status
    entry: KnownFailure | None = None
    group: "Group | None" = None


@dataclass(eq=False)
class Group:
    """Failures of one cause. `example` is the smallest, and `entry` is set if they are known."""

    title: str
    entry: KnownFailure | None
    example: Result
    count: int = 0
    operators: set[str] = field(default_factory=set)
    types: set[DType] = field(default_factory=set)

    def add(self, result: Result) -> None:
        self.count += 1
        self.example = min(self.example, result, key=lambda each: (len(each.uses), each.elements, each.name))
        self.operators.update(use.operator for use in result.uses)
        self.types.update(use.types[0] for use in result.uses)


class Tally:
    """`grid` counts the tests of each operator and type by status; the type of a negative test is None.

    `unexpected` counts the tests that pass against each entry's word.
    """

    def __init__(self, known: Sequence[KnownFailure] = ()) -> None:
        self.counts: Counter[Status] = Counter()
        self.grid: dict[tuple[str, DType | None], Counter[Status]] = defaultdict(Counter)
        self.unexpected: Counter[KnownFailure] = Counter()
        self._known = known
        self._groups: dict[KnownFailure | str, Group] = {}
        self._passing: set[KnownFailure] = set()  # entries with a test that has passed
        self._failing: set[KnownFailure] = set()

    def add(self, result: Result) -> Outcome:
        outcome = self._outcome(result)
        self.counts[outcome.status] += 1
        for cell in {(use.operator, None if result.is_negative else use.types[0]) for use in result.uses}:
            self.grid[cell][outcome.status] += 1
        return outcome

    def _outcome(self, result: Result) -> Outcome:
        problem = result.problem
        if problem and not problem.is_failure:
            return Outcome(Status.UNSUPPORTED)
        entries = [entry for entry in self._known if entry.selects(result)]
        if problem is None:
            self._passing.update(entries)
            entry = next((entry for entry in entries if entry.contradicts_pass(result)), None)
            if entry:
                self.unexpected[entry] += 1
            return Outcome(Status.UNEXPECTED if entry else Status.PASSED, entry)
        entries = [entry for entry in entries if entry.explains(problem)]
        self._failing.update(entries)
        entry = next(iter(entries), None)
        title = entry.reason if entry else _title(result, problem)
        group = self._groups.setdefault(entry or title, Group(title, entry, result))
        group.add(result)
        return Outcome(Status.KNOWN if entry else Status.FAILED, entry, group)

    def groups(self, *, known: bool) -> list[Group]:
        """The groups of known or of new failures, the largest first."""
        chosen = (group for group in self._groups.values() if (group.entry is not None) == known)
        return sorted(chosen, key=lambda group: (-group.count, group.title))

    def idle_entries(self) -> list[KnownFailure]:
        """The partial entries whose tests have run, and have not failed as they say."""
        idle = self._passing - self._failing
        return [entry for entry in self._known if entry.partial and entry in idle]

    def __str__(self) -> str:
        shown = [status for status in Status if self.counts[status] or status in (Status.PASSED, Status.FAILED)]
        return ", ".join(status.counted(self.counts[status]) for status in shown)


def _title(result: Result, problem: Problem) -> str:
    """What failures of one cause share: the backend's words or, if it has said nothing, the operators."""
    cause = problem.cause[1]
    if ": " in cause or not result.uses:
        return cause or "wrong results"
    operators = sorted({use.operator for use in result.uses})
    named = ", ".join(operators[:_NAMED_OPERATORS]) + ", ..." * (len(operators) > _NAMED_OPERATORS)
    return f"{cause or 'wrong results'}, in {named}"
