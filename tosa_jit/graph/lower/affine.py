"""Finds one multiplication for each operand that gives the bits of a quantized addition.

Converters rescale both bytes to i32, add them and rescale the sum. That is a straight line but for its roundings, and
there are only 65,536 cases. So a line in fixed point is tried on them all, and used only if none differs.
"""

import itertools
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.graph.plan.expr import Expr, instructions, param
from tosa_jit.kernels.lanes import LIMITS, is_float

_MANY = 2048  # elements, from which the search can pay
_MOST_BYTES, _BYTE_VALUES = 2, 256
_LEAST_SAVED = 4  # instructions
_ON_NUMBERS: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "shl": operator.lshift,
    "shr": operator.rshift,
    "mulhi": lambda a, b, low=0: (a * b + (low & 0xFFFFFFFF)) >> 32,
    "gt": operator.gt,
    "select": np.where,
    "convert": lambda a: a,
}


class _Line(NamedTuple):
    """(start + the sum of each factor times its byte) >> shift."""

    factors: tuple[int, ...]
    start: int
    shift: int


def straightened(expr: Expr, low: int, high: int, elements: int) -> Expr:
    """An i32 with the same values, once both are clamped from `low` to `high`."""
    if elements < _MANY or expr.lane != "i32" or not (found := _work_on_bytes(expr)):
        return expr
    arguments, work = found
    if sum(instructions(node.op) for node in work) < 2 * len(arguments) + 1 + _LEAST_SAVED:
        return expr
    grids = np.ix_(*[np.arange(byte.low, byte.high + 1, dtype=np.int64) for byte in arguments])
    values = _values(work, dict(zip(arguments, grids, strict=True)))
    slopes = [_slope(work, byte) for byte in arguments]
    if values is None or not (line := _fit(values.clip(low, high), (low, high), grids, slopes, expr.magnitude)):
        return expr
    terms = [byte.to("i32") * param(factor, "i32") for byte, factor in zip(arguments, line.factors, strict=True)]
    total = sum(terms[1:], terms[0]) + param(line.start, "i32")
    return total >> param(line.shift, "i32")


def _work_on_bytes(expr: Expr) -> tuple[list[Expr], list[Expr]] | None:
    """The one or two bytes that decide an expression, and the operations after them, operands first."""
    nodes, on_bytes = expr.nodes(), set[Expr]()
    for node in nodes:
        if _is_nearly_linear(node) and all(arg in on_bytes or _is_byte(arg) or arg.is_constant for arg in node.args):
            on_bytes.add(node)
    needed = {expr}
    for node in reversed(nodes):
        if node in needed and node in on_bytes:
            needed.update(arg for arg in node.args if not arg.is_constant)
    arguments = [node for node in nodes if node in needed and node not in on_bytes]
    work = [node for node in nodes if node in needed and node in on_bytes]
    return (arguments, work) if work and 0 < len(arguments) <= _MOST_BYTES else None


def _is_byte(node: Expr) -> bool:
    return not is_float(node.lane) and node.high - node.low < _BYTE_VALUES


def _is_nearly_linear(node: Expr) -> bool:
    if node.op not in _ON_NUMBERS or node.lane not in ("i1", "i32"):
        return False
    return node.op not in ("mul", "mulhi", "shl", "shr") or node.args[1].is_constant


def _values(work: Sequence[Expr], found: dict[Expr, Any]) -> Array | None:
    """Those of the last operation, given the bytes'. None if any leaves i32."""
    least, most = LIMITS["i32"]
    for node in work:
        values = _ON_NUMBERS[node.op](*[arg.detail if arg.is_constant else found[arg] for arg in node.args])
        if np.min(values) < least or np.max(values) > most:
            return None
        found[node] = values
    return np.asarray(found[work[-1]])


def _slope(work: Sequence[Expr], byte: Expr) -> float:
    """By how much the last operation grows with one byte, if nothing is rounded."""
    slopes = {byte: 1.0}
    for node in work:
        first, second, *_ = [slopes.get(arg, 0.0) for arg in node.args] + [0.0]
        if node.op in ("add", "sub", "convert"):
            slopes[node] = first - second if node.op == "sub" else first + second
        elif node.op in ("mul", "mulhi"):
            slopes[node] = first * node.args[1].detail / (2**32 if node.op == "mulhi" else 1)
        elif node.op in ("shl", "shr"):
            slopes[node] = math.ldexp(first, node.args[1].detail * (1 if node.op == "shl" else -1))
    return slopes.get(work[-1], 0.0)


def _neighbours(number: float) -> list[int]:
    """The whole numbers on either side, the nearer first."""
    return sorted((math.floor(number), math.floor(number) + 1), key=lambda whole: abs(whole - number))


def _fit(
    wanted: Array, clamp: tuple[int, int], grids: Sequence[Array], slopes: Sequence[float], magnitude: int
) -> _Line | None:
    """Try factors near the slopes. Each case then bounds the start: from below, from above, or both."""
    reach = max(magnitude + 2, sum(abs(slope) * abs(grid).max() for slope, grid in zip(slopes, grids, strict=True)))
    shift = 31 - int(reach + 1).bit_length()
    if shift < 1:
        return None
    (least, most), floors = LIMITS["i32"], wanted << shift
    for factors in itertools.product(*[_neighbours(slope * 2**shift) for slope in slopes]):
        products = sum(grid * factor for grid, factor in zip(grids, factors, strict=True))
        starts = floors - products
        first = int(starts.max(where=wanted > clamp[0], initial=least))
        last = int(starts.min(where=wanted < clamp[1], initial=most)) + (1 << shift) - 1
        fits = least <= first + min(np.min(products), 0) and first + max(np.max(products), 0) <= most
        if first <= last and fits and least <= min(factors) <= max(factors) <= most:
            return _Line(factors, first, shift)
    return None
