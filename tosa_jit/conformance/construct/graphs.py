"""Whole graphs, grown step by step on data that the oracle computes as they grow.

The specification bounds the error of single operators only. So any value that two right implementations may compute
differently is made an output, and each operator can be judged on the inputs that the implementation really gave it.
"""

import math
from collections.abc import Callable, Collection
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from tosa_jit import oracle
from tosa_jit.conformance.construct import control
from tosa_jit.conformance.construct.case import Case
from tosa_jit.conformance.construct.choices import Choices
from tosa_jit.conformance.construct.data import Domain, has_blocks
from tosa_jit.conformance.construct.exactness import SEES_SIGN_OF_ZERO, is_exact
from tosa_jit.conformance.construct.operators import in_blocks
from tosa_jit.conformance.construct.sketch import Sketch, as_list
from tosa_jit.conformance.construct.steps import FAMILIES, apply, leading, rows_taking
from tosa_jit.conformance.construct.style import Style
from tosa_jit.datagen import Random
from tosa_jit.dtypes import BLOCK, DType, Shape
from tosa_jit.errors import RuleError
from tosa_jit.ir import Node, Value
from tosa_jit.spec import OPERATORS, Operator, Row

FIRST_TYPES = (DType.INT8, DType.FP32, DType.INT32, DType.INT8, DType.FP32, DType.FP16, DType.INT16, DType.BF16)
_MOST_RESIDUAL_CHANNELS = 1024  # the weights grow with their square


class _Stop(Exception):
    """The step cannot be taken from this value. What the motif has built so far stays."""


@cache
def _steps_from(dtype: DType, draft: bool, in_blocks: bool) -> dict[str, list[Row]]:
    """The rows that take `dtype` as their leading operand, by operator."""
    found: dict[str, list[Row]] = {}
    for operator in OPERATORS.values():
        if operator.family in FAMILIES:
            for row in rows_taking(operator, [dtype], draft):
                if "block_size" not in (attr.name for attr in operator.attrs) and (in_blocks or not has_blocks(row)):
                    found.setdefault(operator.name, []).append(row)
    return found


def _takes(operator: Operator, x: Value) -> bool:
    if not leading(operator).min_rank <= x.rank <= leading(operator).max_rank:
        return False
    return operator.family != "fourier" or not any(size & (size - 1) for size in x.shape[1:])


class Growth(Sketch):
    """A sketch that knows the array of every value.

    pool    the values that later steps may use
    nodes   the operators that are kept
    shown   the values that must be outputs
    broken  a REQUIRE is broken, so the graph grows no further
    """

    def __init__(self, choices: Choices, style: Style, ops: Collection[str] | None) -> None:
        super().__init__(choices, style)
        self.ops = ops
        self.whole_numbers = not choices.chance(30)  # floats then add and multiply exactly, and may stay hidden
        self.may_break, self.reckless = self.reckless, False
        self.pool: list[Value] = []
        self.nodes: list[Node] = []
        self.shown: set[Value] = set()
        self.uncertain: set[Value] = set()  # these depend on how an implementation rounded
        self.broken = False

    def allows(self, op: str) -> bool:
        return self.ops is None or op in self.ops

    def steps_from(self, x: Value) -> dict[str, list[Row]]:
        return _steps_from(x.dtype, self.style.draft, x.rank > 0 and x.shape[-1] % BLOCK == 0)

    def add(self, data: Any, dtype: DType, constant: bool) -> Value:
        return super().add(np.asarray(data), dtype, constant)

    def tensor(self, dtype: DType, shape: Shape, domain: Domain | None = None, constant_percent: int = 30) -> Value:
        """Data as networks have it: floats and wide integers are small."""
        low, high = domain[:2] if domain else (-math.inf, math.inf)
        if dtype.is_float and not dtype.is_mx and self.whole_numbers:
            data = np.asarray(Random(shape, DType.INT8, self.choices.seed(), max(low, -3), min(high, 3)))
            return self.add(data.astype(dtype.numpy), dtype, self.choices.chance(constant_percent))
        top = 2 if dtype.is_float else 1 << 14
        if (dtype.is_float or dtype.bits > 16) and low < top and high > -top:
            domain = Domain(max(low, -top), min(high, top))
        return super().tensor(dtype, shape, domain, constant_percent)

    def partner(self, dtype: DType, shape: Shape, domain: Domain | None = None) -> Value:
        alike = [value for value in self.pool if value.dtype is dtype and value.shape == shape]
        if alike and self.choices.chance(60):
            return self.choices.pick(alike[::-1])
        return self.tensor(dtype, shape, domain, constant_percent=60)

    def step(self, op: str, x: Value, result: DType | None = None, **fixed: Any) -> Value:
        """Apply `op` to `x`, with the arguments `fixed` and, if there is a choice, the output type `result`."""
        operator = OPERATORS[op]
        rows = [row for row in self.steps_from(x).get(op, ()) if result in (None, row.types.get("out_t", x.dtype))]
        if not rows or not self.allows(op) or not _takes(operator, x) or fixed.get("other", x).dtype is not x.dtype:
            raise _Stop
        style, self.style = self.style, replace(self.style, fixed=fixed)
        self.reckless = self.may_break and self.choices.chance(40)
        try:
            return self.settle(apply(self, operator, self.choices.pick(rows), x))
        finally:
            self.style, self.reckless = style, False

    def settle(self, outputs: list[Value]) -> Value:
        """Evaluate the node that was just added, and keep it if it is small enough and defined."""
        node = self.builder.nodes[-1]
        if any(value.size > 8 * self.style.max_elements for value in outputs):
            raise _Stop
        arrays = [self.data[value] for value in node.inputs]
        doubtful = not self.uncertain.isdisjoint(node.inputs)
        try:
            results = oracle.evaluate(node, arrays)
        except RuleError:
            if self.may_break and not doubtful:  # an output, or it could be removed as dead
                self.nodes.append(node)
                self.shown.update(outputs)
                self.broken = True
            raise _Stop from None
        self.data.update(zip(node.outputs, results, strict=True))
        self.nodes.append(node)
        self.pool += outputs
        exact = is_exact(node, arrays, results, doubtful)
        if not exact:
            self.shown.update(outputs)
        if node.op in SEES_SIGN_OF_ZERO:
            self.shown.update(value for value in node.inputs if value in self.pool[1:])
        if doubtful or not exact:
            self.uncertain.update(outputs)
        return self.choices.pick(outputs)


def _any_step(g: Growth, x: Value) -> None:
    names = [op for op in g.steps_from(x) if g.allows(op) and _takes(OPERATORS[op], x)]
    if names:
        g.step(g.choices.pick(names), x)


def _chain(g: Growth, x: Value) -> None:
    """Elementwise operators in a row."""
    for _ in range(g.choices.integer(1, 4)):
        families = ("unary", "broadcast", "rescale")
        x = g.step(g.choices.pick([op for op in g.steps_from(x) if OPERATORS[op].family in families]), x)


def _moved(g: Growth, x: Value) -> Value:
    return g.step(g.choices.pick(("RESHAPE", "TRANSPOSE", "SLICE", "PAD", "CONCAT", "TRANSPOSE", "REVERSE")), x)


def _movement(g: Growth, x: Value) -> None:
    for _ in range(g.choices.integer(1, 3)):
        x = _moved(g, x)
    g.choices.pick((_chain, _layer, _any_step))(g, x)


def _sandwich(g: Growth, x: Value) -> None:
    """An operator between a TRANSPOSE and its inverse, as converters from channels-first write it."""
    if x.dtype.is_block_scaled:
        raise _Stop
    perms = g.choices.shuffled(range(x.rank))
    y = g.step("TRANSPOSE", x, perms=perms)
    y = g.step(g.choices.pick([op for op in g.steps_from(y) if OPERATORS[op].family in ("unary", "broadcast")]), y)
    g.step("TRANSPOSE", y, perms=np.argsort(perms))


def _ranked(g: Growth, x: Value, rank: int) -> Value:
    return x if x.rank == rank else g.step("RESHAPE", x, rank=rank)


def _activated(g: Growth, op: str, x: Value, clamped: int = 60, **fixed: Any) -> Value:
    y = g.step(op, x, **fixed)
    if y.dtype.is_int:
        y = g.step("RESCALE", y, x.dtype)
    return g.step("CLAMP", y) if g.choices.chance(clamped) else y


def _pooled(g: Growth, x: Value) -> Value:
    return g.step(g.choices.pick(("MAX_POOL2D", "AVG_POOL2D", "RESIZE")), x)


def _layer(g: Growth, x: Value) -> None:
    op = g.choices.pick(("CONV2D", "DEPTHWISE_CONV2D", "MATMUL", "CONV2D", "TRANSPOSE_CONV2D", "CONV3D"))
    x = _ranked(g, x, OPERATORS[op].inputs[0].min_rank)
    y = _activated(g, op, g.step("PAD", x) if g.choices.chance(20) else x)
    if g.choices.chance(75):
        g.choices.pick((_chain, _moved, _pooled))(g, y)


def _residual(g: Growth, x: Value) -> None:
    """One convolution, or expand, depthwise and project; then the block's input is added."""
    y = x = _ranked(g, x, 4)
    if x.shape[-1] > _MOST_RESIDUAL_CHANNELS:
        _chain(g, x)
        return
    if g.choices.chance(50):
        y = _activated(g, "CONV2D", y, same=1)
        y = _activated(g, "DEPTHWISE_CONV2D", y, same=3, channels=y.shape[-1])
    y = _activated(g, "CONV2D", y, 20, same=g.choices.pick((1, 3)), channels=x.shape[-1])
    if x.dtype.is_float:
        total = g.step("ADD", y, other=x)
    else:
        left, right = g.step("RESCALE", y, DType.INT32), g.step("RESCALE", x, DType.INT32)
        total = g.step("RESCALE", g.step("ADD", left, other=right), x.dtype)
    if g.choices.chance(40):
        g.step("CLAMP", total)


def _normalised(g: Growth, x: Value) -> None:
    """Reduce rows and apply the result to them, as softmax and layer norm do."""
    if not x.dtype.is_float and x.dtype is not DType.INT32:
        x = g.step("CAST", x, DType.INT32)
    axis = x.rank - 1 if g.choices.chance(75) else 0
    x = g.step("SUB", x, other=g.step(g.choices.pick(("REDUCE_MAX", "REDUCE_SUM")), x, axis=axis))
    y = g.step("EXP", x) if x.dtype.is_float and g.choices.chance(50) else g.step("MUL", x, other=x)
    total = g.step("REDUCE_SUM", y, axis=axis)
    g.step("MUL", y, other=g.step(g.choices.pick(("RECIPROCAL", "RSQRT")) if x.dtype.is_float else "CLZ", total))


def _repeated(g: Growth, x: Value) -> None:
    """An earlier operator again: with the same attributes, which is duplicate work, or with one flag changed."""
    if not (nodes := [node for node in g.nodes if OPERATORS[node.op].family in FAMILIES]):
        return
    node = g.choices.pick(nodes[::-1])
    operator, attrs = OPERATORS[node.op], dict(node.attrs)
    if "nan_mode" in attrs and g.choices.chance(30):
        attrs["nan_mode"] = "IGNORE"
    if "round" in attrs and g.choices.chance(50):
        attrs["round"] = not attrs["round"]
    operands = [node.inputs] if operator.is_variadic else node.inputs
    names = (operand.name for operand in operator.inputs)
    outputs = g.emit(node.op, dtype=node.outputs[0].dtype, **dict(zip(names, operands, strict=True)), **attrs)
    _chain(g, g.settle(as_list(outputs)))


def _from_constant(g: Growth, x: Value) -> None:
    """Work on constants alone, which can be folded, and then a use of it."""
    _chain(g, g.tensor(x.dtype, x.shape, constant_percent=100))
    _chain(g, x)


def _control_flow(g: Growth, x: Value) -> None:
    op, build = g.choices.pick((("COND_IF", control.cond_if), ("WHILE_LOOP", control.while_loop)))
    candidates = (x, g.choices.pick(g.pool))[: g.choices.integer(1, 2)]
    values = [value for value in candidates if value.dtype in control.CARRIED]
    if values and g.allows(op):
        g.settle(build(g, values, g.choices.pick((1, 1, 2))))


_MOTIFS: tuple[Callable[[Growth, Value], None], ...] = (
    *(_any_step, _chain, _layer, _movement, _residual, _normalised, _sandwich, _repeated),
    *(_any_step, _chain, _layer, _from_constant, _control_flow),
)


def graph_case(
    c: Choices,
    style: Style,
    max_motifs: int = 5,
    ops: Collection[str] | None = None,
    dtypes: Collection[DType] = FIRST_TYPES,
) -> Case:
    """A graph of up to `max_motifs` short runs of operators, from `ops` only, on an input of one of `dtypes`."""
    g = Growth(c, style, ops)
    shape = g.shape(c.pick((4, 2, 4, 3, 1, 4)))
    if len(shape) == 4 and c.chance(70):  # one image, with the largest size as its channels
        batch, *sizes = sorted(shape)
        shape = (min(batch, 2), *sizes)
    dtype = c.pick(list(dtypes))
    if dtype.is_block_scaled or (style.draft and c.chance(50)):
        shape = in_blocks(shape, shrink=True)
    g.pool.append(g.tensor(dtype, shape, constant_percent=0))
    for count in range(8 * max_motifs):  # a motif may add nothing, and a graph should not be empty
        if g.broken or (g.nodes and (count >= max_motifs or not c.chance(80))):
            break
        try:
            c.pick(_MOTIFS)(g, c.pick(g.pool[::-1]) if c.chance(30) else g.pool[-1])
        except _Stop:
            continue
    used = {value for node in g.nodes for value in node.inputs}
    results = [value for node in g.nodes for value in node.outputs]
    # A value that nothing uses is mostly an output, else dead work. One that is used is seldom an output as well.
    outputs = [x for x in results if x in g.shown or x is results[-1] or c.chance(7 if x in used else 75)] or g.pool[:1]
    return g.finish(outputs).keeping(outputs, g.nodes).materialised()
