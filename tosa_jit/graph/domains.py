"""Which integers a graph's inputs may hold, if they end up as indices, divisors or shifts.

Each such operand's range is carried backwards through the operators that exporters put in front of it. That is a
guide for making up inputs, and no proof: the kernels still check every value.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tosa_jit.dtypes import DType
from tosa_jit.ir import Graph, Node, Value
from tosa_jit.spec.view import without_repeats

_INDEXED = ("GATHER", "ROW_GATHER", "SCATTER")
_SHIFTS = ("ARITHMETIC_RIGHT_SHIFT", "LOGICAL_LEFT_SHIFT", "LOGICAL_RIGHT_SHIFT")
DEMANDING = (*_INDEXED, *_SHIFTS, "INTDIV")
# The operators whose results are elements of their operands, and which operands those are.
_SOURCES = {
    **dict.fromkeys(("CAST", "IDENTITY", "PAD", "RESHAPE", "REVERSE", "SLICE", "TILE", "TRANSPOSE"), slice(1)),
    **dict.fromkeys(("GATHER", "ROW_GATHER"), slice(1)),
    **dict.fromkeys(("CONCAT", "MAXIMUM"), slice(None)),
    "SELECT": slice(1, None),
}
_LARGEST_DIVISOR = 127
_EXACT_IN_FP32 = 1 << 24


class Domain(NamedTuple):
    """The integers from `low` to `high`, neither of which is negative. With `distinct`, none should repeat."""

    low: int
    high: int
    distinct: bool = False


def input_domains(graph: Graph) -> dict[Value, Domain]:
    """The domain of each input of a checked graph that has one. It passes through fp32, as ExecuTorch's ids do."""
    domains: dict[Value, Domain] = {}
    for node in reversed(graph.nodes):
        for value, wanted in (*_demands(node), *_passed_back(node, domains)):
            if value.dtype.is_int or value.dtype is DType.FP32:
                known = domains.get(value, Domain(0, value.dtype.limits[1] if value.dtype.is_int else _EXACT_IN_FP32))
                low, high = max(known.low, wanted.low), min(known.high, wanted.high)
                if low <= high:  # else it is for other values, as in select(i < 0, i + size, i)
                    domains[value] = Domain(low, high, known.distinct or wanted.distinct)
    return {value: domains[value] for value in graph.inputs if value in domains}


def _extremes(value: Value) -> tuple[int, int] | None:
    if not isinstance(value.data, np.ndarray):
        return None
    stored = without_repeats(value.data)
    return int(stored.min()), int(stored.max())


def _demands(node: Node) -> Iterator[tuple[Value, Domain]]:
    """What the operator itself, or a sub-graph of it, requires of its operands."""
    if node.op in _INDEXED:
        values, indices, *rest = node.inputs
        rows = values.shape[1] if values.shape else 1
        count = _extremes(rest[0]) if node.op == "ROW_GATHER" else None
        yield indices, Domain(0, max(rows - (count[1] if count else 1), 0), node.op == "SCATTER")
    elif node.op in _SHIFTS:
        yield node.inputs[1], Domain(0, node.inputs[1].dtype.bits - 1)
    elif node.op == "INTDIV":
        yield node.inputs[1], Domain(1, _LARGEST_DIVISOR)
    for graph in node.subgraphs:
        operands = dict(zip(reversed(graph.inputs), reversed(node.inputs), strict=False))
        yield from ((operands[value], domain) for value, domain in input_domains(graph).items())


def _passed_back(node: Node, domains: dict[Value, Domain]) -> Iterator[tuple[Value, Domain]]:
    """The domains of the operands that keep the result in its own."""
    result = domains.get(node.outputs[0]) if node.outputs else None
    if result is None:
        return
    if node.op in _SOURCES:
        yield from ((value, result) for value in node.inputs[_SOURCES[node.op]])
    elif node.op == "REDUCE_SUM" and node.inputs[0].shape:
        terms = max(node.inputs[0].shape[node.attrs["axis"]], 1)
        yield node.inputs[0], result._replace(high=result.high // terms)
    elif node.op in ("ADD", "SUB", "MUL") and node.outputs[0].dtype.is_int:
        left, right = node.inputs[:2]
        yield left, _operand_domain(node.op, result, _extremes(right))
        if node.op != "SUB":
            yield right, _operand_domain(node.op, result, _extremes(left))


def _operand_domain(op: str, result: Domain, other: tuple[int, int] | None) -> Domain:
    """`other` holds the extremes of the other operand, if that is a constant."""
    if other is None:
        return result._replace(high=result.high // 2) if op == "ADD" else result
    if op == "MUL":
        return result._replace(high=result.high // max(other[1], 1))
    least, greatest = other if op == "ADD" else (-other[1], -other[0])
    return result._replace(low=result.low - least, high=result.high - greatest)
