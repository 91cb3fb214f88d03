"""Makes a table of any long function of a small integer, such as a quantized activation."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from tosa_jit.dtypes import Shape
from tosa_jit.graph.lower.evaluation import Evaluator
from tosa_jit.graph.plan.expr import Expr, confined, instructions, load, look_up, param, take
from tosa_jit.graph.plan.views import View, constant
from tosa_jit.kernels.lanes import LIMITS, NUMPY, is_float

_MANY = 4096  # elements, from which a table can pay
_MOST_ENTRIES = 1024
_BYTES_COST, _WORDS_COST = 20, 48  # the instructions that a table of bytes, or any other, must save


def _is_function(node: Expr) -> bool:
    """Whether a node's value follows from its operands, and from constants that are known by now."""
    if isinstance(node.detail, View):
        return not any(node.detail.strides) and node.detail.known() is not None
    return True


def _arguments(expr: Expr) -> Iterator[tuple[Expr, int]]:
    """Yield each small integer that alone decides the expression, with the work that comes after it."""
    nodes, varies = expr.nodes(), dict[Expr, bool]()
    for node in nodes:
        varies[node] = not _is_function(node) or any(varies[arg] for arg in node.args)
    needed, work = {expr}, 0
    for node in filter(varies.get, reversed(nodes)):
        if len(needed) == 1 and not is_float(node.lane) and node.lane != "i1" and node.high - node.low < _MOST_ENTRIES:
            yield node, work
        if not _is_function(node):
            break
        needed = {*needed, *filter(varies.get, node.args)} - {node}
        work += instructions(node.op)


def tabulated(evaluator: Evaluator, expr: Expr, shape: Shape) -> Expr:
    """The same values, from a table if that is less work and no entry fails a check."""
    if expr.weight < _BYTES_COST or math.prod(shape) < _MANY:
        return expr
    options = []
    for node, work in _arguments(expr):
        in_bytes = expr.lane == "i8" and node.high - node.low < 256
        options.append((work - (_BYTES_COST if in_bytes else _WORDS_COST), in_bytes, node))
    saved, in_bytes, argument = max(options, key=lambda option: option[0], default=(-1, False, expr))
    if saved < 0:
        return expr
    if in_bytes:
        return _from_bytes(evaluator, expr, argument) or expr
    if not (table := _table(evaluator, expr, argument, range(argument.low, argument.high + 1))):
        return expr
    index = confined(_less(argument, argument.low).to("i32"), table.size)
    return take(table.moved((1,) * len(shape), (0,) * len(shape)), index)


def _from_bytes(evaluator: Evaluator, expr: Expr, argument: Expr) -> Expr | None:
    low, high = argument.low, argument.high
    centre = 0 if argument.within(*LIMITS["i8"]) else min(low + 128, high)  # the argument that has the byte 0
    given = [min(max(centre + byte, low), high) for byte in (*range(128), *range(-128, 0))]
    table = _table(evaluator, expr, argument, given)
    return table and look_up(table, (_less(argument, centre) if centre else argument).saturate("i8"))


def _less(argument: Expr, amount: int) -> Expr:
    lane = "i64" if argument.lane == "i64" else "i32"
    return argument.to(lane) - param(amount, lane)


def _table(evaluator: Evaluator, expr: Expr, argument: Expr, given: Sequence[int]) -> View | None:
    column = load(constant(np.array(given, NUMPY[argument.lane]), argument.lane, (argument.low, argument.high)))
    entries = expr.replace(argument, column).map_views(lambda view: view if any(view.strides) else view.moved((), ()))
    if (values := evaluator.values(entries, (len(given),))) is None:
        return None
    return constant(values, expr.lane, None if is_float(expr.lane) else (int(values.min()), int(values.max())))
