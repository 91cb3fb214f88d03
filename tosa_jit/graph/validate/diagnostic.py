"""One problem of a graph."""

from dataclasses import dataclass
from typing import Any

from tosa_jit.errors import InvalidGraphError, RuleError
from tosa_jit.ir import Location, Node, Value

CHECKS = ("level", "types", "rules")


@dataclass(frozen=True, slots=True)
class Diagnostic:
    """A broken rule. `str` gives the place and the message.

    check    its class, one of CHECKS
    subject  the node at fault, a variable or graph input, or None for the graph as a whole
    """

    rule: str
    check: str
    message: str
    subject: Node | Value | None = None
    error: type[RuleError] = InvalidGraphError

    @property
    def location(self) -> Location | None:
        return getattr(self.subject, "location", None)

    def __str__(self) -> str:
        if isinstance(self.subject, Value):
            return f"{f'{self.location}: ' if self.location else ''}tensor '{self.subject.name}' {self.message}"
        return f"{self.subject or 'the graph'} {self.message}"

    def exception(self) -> RuleError:
        return self.error(str(self), self.rule)

    def as_json(self) -> dict[str, Any]:
        node = self.subject if isinstance(self.subject, Node) else None
        values = node.outputs if node else [self.subject] if isinstance(self.subject, Value) else []
        return {
            "rule": self.rule,
            "check": self.check,
            "operator": node and node.op,
            "tensor": values[0].name if values else None,
            "location": self.location and self.location._asdict(),
            "origin": str(node.origin) if node and node.origin else None,
            "message": str(self),
        }


def broken(subject: Node | Value | None, rule: str, text: str, check: str = "rules") -> Diagnostic:
    return Diagnostic(rule, check, f"breaks rule {rule}: {text}", subject)


def mlir_name(op: str) -> str:
    """The operator as LLVM's messages begin, which users' tests match."""
    return f"'tosa.{op.lower()}' op"
