"""The LEVEL_CHECK rules. Messages hold LLVM's phrases, so that tests written for its validator match them."""

import math
from collections.abc import Iterator

from tosa_jit.errors import UnpredictableError
from tosa_jit.graph.validate.diagnostic import Diagnostic, mlir_name
from tosa_jit.ir import Node, Value
from tosa_jit.spec import LEVELS, Level, Operator
from tosa_jit.spec.view import Undecided, View

_FAILED = "failed level check"
Failure = tuple[str, str]  # the limit, and the words that follow the operator's name


def size_in_bytes(value: Value) -> int:
    """The least that `value` can take, whatever its dynamic dimensions turn out to be."""
    return abs(math.prod(value.shape)) * ((value.dtype.bits + 7) >> 3)


def rank_failure(role: str, value: Value, level: Level) -> Failure:
    return (
        "MAX_RANK",
        f"{_FAILED}: {role} rank(shape) <= MAX_RANK ('{value.name}' has rank {value.rank} > {level.MAX_RANK})",
    )


def tensor_failures(node: Node, operator: Operator, level: Level) -> Iterator[Failure]:
    # The specification limits the rank of no tensor in a list, but arrays still need a bound.
    ranks = LEVELS["none"] if operator.outputs and operator.outputs[0].variadic else level
    for role, values in (("operand", node.inputs), ("attribute" if node.op == "CONST" else "result", node.outputs)):
        for value in dict.fromkeys(values):
            if value.unranked:
                if level.name != "none":
                    yield "unranked", f"{_FAILED}: unranked tensor ('{value.name}')"
            elif node.op == "COND_IF" and value in node.inputs[:1] and value.rank > level.MAX_RANK:
                yield rank_failure(role, value, level)
            elif value.rank > ranks.MAX_RANK:
                yield rank_failure(role, value, ranks)
            elif size_in_bytes(value) >> level.MAX_LOG2_SIZE:
                side = role.replace("attribute", "result")
                yield (
                    "MAX_LOG2_SIZE",
                    f"{_FAILED}: {side} tensor size (in bytes) <= (1 << MAX_LOG2_SIZE - 1)"
                    f" ('{value.name}' is {value.type}: {size_in_bytes(value)} > {(1 << level.MAX_LOG2_SIZE) - 1})",
                )


def argument_failures(operator: Operator, n: View, level: Level) -> list[Failure]:
    failures = []
    for limit in operator.limits:
        most = getattr(level, limit.limit)
        try:
            numbers = limit.measure(n)
        except Undecided:
            continue
        for number in numbers:
            if number > most:
                is_list = limit.limit == "MAX_TENSOR_LIST_SIZE"
                phrase = f" for {limit.limit}: {limit.subject}" if is_list else f": {limit.subject} <= {limit.limit}"
                failures.append((limit.limit, f"{_FAILED}{phrase} ({number} > {most})"))
                break
    return failures


def exceeded(subject: Node | Value, op: str, failures: list[Failure], level: Level) -> Diagnostic:
    """All that one operator exceeds, as one diagnostic: LLVM's tests expect one to an operator."""
    op = getattr(subject, "spelling", None) or op
    text = "; ".join(f"{mlir_name(op)} {words}" for _, words in failures)
    return Diagnostic(
        failures[0][0].lower(), "level", f"exceeds level {level.name}: {text}", subject, UnpredictableError
    )
