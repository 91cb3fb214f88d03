"""Interval arithmetic: the range of an integer operation's exact result, from those of its operands."""

import operator
from collections.abc import Callable
from typing import Protocol, TypeAlias

from tosa_jit.kernels.lanes import LIMITS

Range: TypeAlias = tuple[int, int]


class Bounded(Protocol):
    lane: str
    low: int
    high: int

    @property
    def magnitude(self) -> int: ...


def _corners(function: Callable[[int, int], int]) -> Callable[[Bounded, Bounded], Range]:
    def span(a: Bounded, b: Bounded) -> Range:
        values = function(a.low, b.low), function(a.low, b.high), function(a.high, b.low), function(a.high, b.high)
        return min(values), max(values)

    return span


def _and(a: Bounded, b: Bounded) -> Range:
    if a.lane == "i1":
        return a.low & b.low, a.high & b.high
    tops = [x.high for x in (a, b) if x.low >= 0]
    return (0, min(tops)) if tops else LIMITS[a.lane]


def _or(a: Bounded, b: Bounded) -> Range:
    if min(a.low, b.low) < 0:
        return LIMITS[a.lane]
    return max(a.low, b.low), (1 << max(a.high, b.high).bit_length()) - 1


def _shift(function: Callable[[int, int], int]) -> Callable[[Bounded, Bounded], Range]:
    return _corners(lambda value, count: function(value, min(max(count, 0), 64)))


# The range of the exact result; one that leaves the lane's limits means that the operation may wrap.
EXACT_RANGE: dict[str, Callable[[Bounded, Bounded], Range]] = {
    "add": lambda a, b: (a.low + b.low, a.high + b.high),
    "sub": lambda a, b: (a.low - b.high, a.high - b.low),
    "mul": _corners(operator.mul),
    "mulhi": _corners(lambda x, y: x * y >> 32),
    "div": lambda a, b: (-a.magnitude, a.magnitude),
    "shl": _shift(operator.lshift),
    "shr": _shift(operator.rshift),
    "and": _and,
    "or": _or,
    "max": lambda a, b: (max(a.low, b.low), max(a.high, b.high)),
    "min": lambda a, b: (min(a.low, b.low), min(a.high, b.high)),
    "gt": lambda a, b: (int(a.low > b.high), int(a.high > b.low)),
    "ge": lambda a, b: (int(a.low >= b.high), int(a.high >= b.low)),
    "eq": lambda a, b: (int(a.low == a.high == b.low == b.high), int(a.low <= b.high and b.low <= a.high)),
}
