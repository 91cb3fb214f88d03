"""The ways in which a run can go wrong."""

import re
from collections.abc import Callable
from enum import StrEnum
from typing import NamedTuple

from tosa_jit.conformance.suite.executors import CommandError, Executor, Job, NoAnswerError, UnsupportedError
from tosa_jit.conformance.suite.logs import generalised
from tosa_jit.dtypes import Array
from tosa_jit.errors import RuleError

_ENDING = re.compile(r"(?:status|signal) \d+")


class Kind(StrEnum):
    WRONG = "wrong"  # results that the specification does not allow
    REFUSAL = "refusal"
    CRASH = "crash"
    TIMEOUT = "timeout"
    ACCEPTANCE = "acceptance"  # of a graph that must be refused
    NO_VERDICT = "no_verdict"  # the test is damaged, or the backend is not shown to work
    UNSUPPORTED = "unsupported"  # by the backend's word or the target's; it is no failure


class Problem(NamedTuple):
    """Why a run did not pass."""

    kind: Kind
    message: str

    @property
    def is_failure(self) -> bool:
        return self.kind is not Kind.UNSUPPORTED

    @property
    def cause(self) -> tuple[Kind, str]:
        """Equal for runs that fail in the same way, whatever their shapes and names. Wrong results are all alike."""
        if self.kind is Kind.WRONG:
            return self.kind, ""
        ending = _ENDING.search(self.message)
        kept = ending.end() if ending else 0
        return self.kind, self.message[:kept] + generalised(self.message[kept:])

    def __str__(self) -> str:
        return self.message


def attempt(executor: Executor, job: Job, judge: Callable[[dict[str, Array]], str | None]) -> Problem | None:
    """Run a valid job, and return its problem if it has one. `judge` says why outputs are wrong, if they are."""
    try:
        outputs = executor(job)
    except (RuleError, CommandError, UnsupportedError) as error:
        return problem_of(error)
    return Problem(Kind.WRONG, wrong) if (wrong := judge(outputs)) else None


def problem_of(error: RuleError | CommandError | UnsupportedError) -> Problem:
    kinds = {UnsupportedError: Kind.UNSUPPORTED, NoAnswerError: Kind.TIMEOUT, CommandError: Kind.CRASH}
    return Problem(kinds.get(type(error), Kind.REFUSAL), str(error))
