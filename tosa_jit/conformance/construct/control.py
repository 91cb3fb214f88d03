"""Control flow, variables and CUSTOM, applied to values that exist."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from tosa_jit.conformance.construct.case import CUSTOM_KEY
from tosa_jit.conformance.construct.data import Domain, describe, whole
from tosa_jit.conformance.construct.sketch import MANY, Sketch
from tosa_jit.conformance.construct.steps import apply, leading
from tosa_jit.dtypes import DType
from tosa_jit.ir import Graph, Value
from tosa_jit.spec import OPERATORS, Operator, Row

CARRIED = (DType.INT32, DType.FP32, DType.INT8, DType.FP16, DType.INT16, DType.BF16, DType.BOOL)
# These keep type and shape, have one right result, and stay defined on small values however often a loop runs them.
_KEEPING = ("ADD", "SUB", "MAXIMUM", "ABS", "NEGATE", "CLAMP", "REVERSE", "BITWISE_XOR", "LOGICAL_NOT", "IDENTITY")


def small(dtype: DType) -> Domain:
    return Domain(*dtype.limits) if dtype.bits < 8 else Domain(-100, 100)


def _inner(s: Sketch, values: Sequence[Value]) -> tuple[Sketch, list[Value]]:
    inner = Sketch(s.choices, replace(s.style, fixed={}), s)
    return inner, [inner.builder.input(f"in_{index}", x.dtype, x.shape) for index, x in enumerate(values)]


@cache
def _keeping(dtype: DType, rank: int) -> list[tuple[Operator, Row]]:
    return [
        (operator, row)
        for operator in map(OPERATORS.__getitem__, _KEEPING)
        for row in operator.rows
        if leading(operator).dtypes(row) == (dtype,) and rank >= leading(operator).min_rank
    ]


def _changed(s: Sketch, values: Sequence[Value], depth: int) -> list[Value]:
    """Values of the same types: each passed on, swapped with another, computed, constant or from inner control flow."""
    if depth > 1:
        build = s.choices.pick((cond_if, while_loop)) if depth < 4 else cond_if
        return build(s, values, depth - 1)
    results = []
    for value in values:
        alike = [other for other in values if (other.dtype, other.shape) == (value.dtype, value.shape)]
        x = s.choices.pick([value, *alike])
        for _ in range(s.choices.pick((1, 0, 2)) if len(values) <= MANY else 0):
            steps = _keeping(x.dtype, x.rank)
            if not steps:  # a type that only control flow can carry
                break
            operator, row = s.choices.pick(steps)
            if operator.family == "broadcast":
                fresh = s.tensor(x.dtype, (1,) * x.rank, small(x.dtype))
                s.style = replace(s.style, fixed={"other": s.choices.pick([fresh, *alike])})
            (x,) = apply(s, operator, row, x)
        results.append(x)
    return results


def _finished(s: Sketch, outputs: list[Value]) -> Graph:
    """The sub-graph without the constants that nothing came to use."""
    graph = s.builder.build(outputs)
    used = {value for node in graph.nodes for value in node.inputs}.union(outputs)
    return replace(graph, nodes=[node for node in graph.nodes if node.inputs or node.outputs[0] in used])


def _branch(s: Sketch, values: Sequence[Value], depth: int) -> Graph:
    inner, carried = _inner(s, values)
    return _finished(inner, _changed(inner, carried, depth))


def cond_if(s: Sketch, values: Sequence[Value], depth: int = 1) -> list[Value]:
    condition = s.tensor(DType.BOOL, (1,) * s.choices.pick((0, 1, 2)), constant_percent=15)
    branches = {"then_graph": _branch(s, values, depth), "else_graph": _branch(s, values, min(depth, 1))}
    return list(s.emit("COND_IF", condition=condition, input_list=list(values), **branches))


def while_loop(s: Sketch, values: Sequence[Value], depth: int = 1) -> list[Value]:
    """A loop that counts down from at most 3. The counter is carried first, and left out of what is returned."""
    shape = (1,) * s.choices.pick((0, 1))
    values = [s.add(np.full(shape, s.choices.pick((2, 0, 1, 3)), np.int32), DType.INT32, s.choices.chance(30)), *values]
    test, (counter, *_) = _inner(s, values)
    cond_graph = test.builder.build(test.builder.greater(counter, np.zeros(shape, np.int32)))
    body, (counter, *carried) = _inner(s, values)
    body_graph = _finished(body, [body.builder.sub(counter, np.ones(shape, np.int32)), *_changed(body, carried, depth)])
    return list(s.emit("WHILE_LOOP", input_list=values, cond_graph=cond_graph, body_graph=body_graph)[1:])


def custom(s: Sketch, values: Sequence[Value]) -> list[Value]:
    outputs = [(value.dtype, value.shape) for value in reversed(values)]
    domain, name = CUSTOM_KEY
    return list(s.emit("CUSTOM", input_list=list(values), domain_name=domain, operator_name=name, outputs=outputs))


def variable(s: Sketch, x: Value) -> list[Value]:
    """Read a variable, write `x` to it and read it again. Without an initial value, the first read is left out."""
    has_initial = x.size <= 1024 and s.choices.chance(70)
    initial = describe(s.choices, s.style, x.dtype, x.shape, whole(x.dtype)) if has_initial else None
    s.builder.variable("state", x.dtype, x.shape, initial)
    reads = [s.emit("VARIABLE_READ", name="state")] if initial is not None or s.reckless else []
    s.emit("VARIABLE_WRITE", input1=x, name="state")
    return [*reads, s.emit("VARIABLE_READ", name="state")]
