"""The table from an operator's name to the function that computes it."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

# Called with the node and one array for each operand. Returns an array, or a tuple of them.
Function: TypeAlias = Callable[..., Any]
F = TypeVar("F", bound=Function)

# These get their operands widened to int64 and fp64, and their results are narrowed for them.
ARITHMETIC: dict[str, Function] = {}
# These only move elements, and get them in their own type, so that every bit of a NaN is kept.
MOVEMENT: dict[str, Function] = {}


def defines(*names: str, table: dict[str, Function] = ARITHMETIC) -> Callable[[F], F]:
    """Register the decorated function for these operators."""

    def register(function: F) -> F:
        table.update(dict.fromkeys(names, function))
        return function

    return register
