"""What becomes of a failed check."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeAlias

import numpy as np

from tosa_jit.errors import InputError, UnpredictableError, UnpredictableWarning
from tosa_jit.graph.plan.checks import Check
from tosa_jit.kernels.elementwise import Failure
from tosa_jit.kernels.runtime.routine import Routine

INPUT_RANGE = "input_out_of_range"  # the rule of a check whose operator is an input, and whose `what` is its type

# Hears of each REQUIRE rule that a run breaks, once. The run goes on unless it raises.
Handler: TypeAlias = Callable[[UnpredictableError], None]


def always_raise(error: UnpredictableError) -> NoReturn:
    raise UnpredictableError(str(error), error.rule)


def _warn(error: UnpredictableError) -> None:
    warnings.warn(UnpredictableWarning(str(error), error.rule), stacklevel=1)


def _raise_if_undefined(error: UnpredictableError) -> None:
    if not isinstance(error, UnpredictableWarning):
        raise error
    _warn(error)


def handler(on_unpredictable: Any) -> Handler:
    """Check that option."""
    if callable(on_unpredictable):
        return on_unpredictable  # type: ignore[no-any-return]
    if on_unpredictable not in ("raise", "warn"):
        raise InputError(f"on_unpredictable is {on_unpredictable!r}; expected 'raise', 'warn' or a function")
    return _warn if on_unpredictable == "warn" else _raise_if_undefined


class Status:
    """`words` has a `Failure` for each check. The first stands for them all, and stops the scheduler."""

    def __init__(self, checks: Sequence[Check], handle: Handler) -> None:
        self._checks, self._handle = checks, handle
        self.words = np.zeros((len(checks), len(Failure._fields)), np.int64)

    def clear(self) -> None:
        self.words[:] = 0

    def finish(self, routine: Routine, index: int, call_back: Callable[[int], None]) -> None:
        """Go on from what the scheduler returned until the routine ends."""
        reported: set[tuple[str, str]] = set()
        while index != routine.length:
            if index > routine.length:
                self._report(reported)
                index -= routine.length
            elif index < 0:
                call_back(index := -index)
            index = routine.advance(index)
        self.clear()

    def _report(self, reported: set[tuple[str, str]]) -> None:
        """A check that has failed keeps its flag, so that it does not stop the run again."""
        self.words[0] = 0
        for number in np.flatnonzero(self.words[:, 0]):
            check, shown = self._checks[number], self.words[number, 1:]
            if check.rule == INPUT_RANGE:
                raise InputError(f"{check.operator} must be {check.what}, but holds {shown.item()}")
            if (check.rule, check.outcome) not in reported:
                reported.add((check.rule, check.outcome))
                error = check.error((shown.view(np.float64) if check.shows_float else shown).item())
                if not isinstance(error, UnpredictableError):
                    raise error
                self._handle(error)
