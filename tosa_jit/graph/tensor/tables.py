"""Tables: reading those of 256 bytes, and making one of any long function of a small integer."""

import math
from collections.abc import Iterator

import numpy as np

from tosa_jit.dtypes import Array, Shape
from tosa_jit.graph.tensor import maps
from tosa_jit.graph.tensor.chains import cost
from tosa_jit.graph.tensor.expr import Expr, confined, load, param, take
from tosa_jit.graph.tensor.program import Program
from tosa_jit.graph.tensor.views import LIMITS, NUMPY, View, constant
from tosa_jit.kernels.runtime.plan import Plan, Ref
from tosa_jit.kernels.runtime.pool import address_of

_MANY = 4096  # elements, from which a table, or a step more, can pay
_MOST_ENTRIES = 1024
_BYTES_COST, _WORDS_COST = 20, 48  # the instructions that a table of bytes, or any other, must save


def reads_apart(program: Program, shape: Shape) -> bool:
    """Whether to store a table's indices first. On x86 without VBMI, a look-up takes forty instructions, and other
    work beside them outgrows the core's window."""
    return program.isa.uses("avx2") and not program.isa.permutes_bytes and math.prod(shape) >= _MANY


def look_up(table: View, index: Expr) -> Expr:
    """The entries of 256 bytes at an i8 index, read as unsigned."""
    return Expr("look_up", "i8", (index,), table.moved((), ()), table.buffer.limits)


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
        if len(needed) == 1 and node.lane[0] == "i" and node.lane != "i1" and node.high - node.low < _MOST_ENTRIES:
            yield node, work
        if not _is_function(node):
            break
        needed = {*needed, *filter(varies.get, node.args)} - {node}
        work += cost(node.op)


def _evaluate(program: Program, expr: Expr, count: int) -> Array | None:
    """Compute an expression of constants now. None if a check fails."""
    values, own = np.empty(count, NUMPY[expr.lane]), Program(program.isa, 1)
    maps.write(own, constant(values, expr.lane), expr)
    status = own.status.data = np.zeros(2 + 2 * len(own.sites), np.int64)
    Plan(own.main.steps, own.isa, 0, lambda buffer: address_of(buffer.data), Ref(own.status)).advance()
    return None if status[0] else values


def tabulated(program: Program, expr: Expr, shape: Shape) -> Expr:
    """The same values, from a table if that is less work. It may add the step that computes the indices."""
    if expr.weight < _BYTES_COST or math.prod(shape) < _MANY:
        return expr
    options = []
    for node, work in _arguments(expr):
        in_bytes = expr.lane == "i8" and node.high - node.low < 256
        options.append((work - (_BYTES_COST if in_bytes else _WORDS_COST), in_bytes, node))
    saved, in_bytes, argument = max(options, key=lambda option: option[0], default=(-1, False, expr))
    if saved < 0:
        return expr
    low, high = argument.low, argument.high
    centre = 0 if argument.within(*LIMITS["i8"]) else min(low + 128, high)  # the argument that has the byte 0
    given = np.arange(high - low + 1) + low
    if in_bytes:
        given = np.array([min(max(centre + byte, low), high) for byte in (*range(128), *range(-128, 0))])
    column = Expr("load", argument.lane, (), constant(given.astype(NUMPY[argument.lane]), argument.lane), (low, high))
    entries = expr.replace(argument, column).map_views(lambda view: view if any(view.strides) else view.moved((), ()))
    if (values := _evaluate(program, entries, len(given))) is None:
        return expr
    table = constant(values, expr.lane)
    if expr.lane[0] == "i":
        table.buffer.limits = int(values.min()), int(values.max())
    lane = "i64" if argument.lane == "i64" else "i32"
    if not in_bytes:
        index = confined((argument.to(lane) - param(low, lane)).to("i32"), len(given))
        return take(table.moved((1,) * len(shape), (0,) * len(shape)), index)
    index = (argument.to(lane) - param(centre, lane) if centre else argument).saturate("i8")
    return look_up(table, load(maps.realise(program, index, shape)) if reads_apart(program, shape) else index)
