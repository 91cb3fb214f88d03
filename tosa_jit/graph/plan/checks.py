"""A condition of the specification that only a run can decide."""

from typing import NamedTuple

from tosa_jit.errors import InvalidGraphError, RuleError, UnpredictableError, UnpredictableWarning


class Check(NamedTuple):
    operator: str
    rule: str
    what: str  # names the value that a failure shows
    shows_float: bool = False
    outcome: str = ""  # if the result is well defined all the same: what it is. Then a failure only warns.

    def error(self, shown: float) -> RuleError:
        from tosa_jit.spec.requires import REQUIRES  # a cached program needs no declaration until it fails

        found = f"rule {self.rule}: {self.what} is {shown}"
        if self.rule in REQUIRES:
            advice = f"{REQUIRES[self.rule]} {self.outcome}".rstrip()
            kind = UnpredictableWarning if self.outcome else UnpredictableError
            return kind(f"{self.operator} breaks REQUIRE {found}. {advice}", self.rule)
        return InvalidGraphError(f"{self.operator} breaks ERROR_IF {found}", self.rule)


ANY_CHECK = Check("", "", "")  # stands for them all: a kernel sets its flag together with that of the one that failed
