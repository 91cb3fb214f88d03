"""Cases that break one named rule: a valid case, edited as the rule's `provoke` says."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tosa_jit.blocks import parts
from tosa_jit.conformance.construct.case import MAX_STORED, Case, constant_node
from tosa_jit.conformance.construct.choices import Choices
from tosa_jit.conformance.construct.operators import operator_case
from tosa_jit.conformance.construct.style import Style
from tosa_jit.datagen import Constant, Scaled
from tosa_jit.dtypes import BLOCK, DType
from tosa_jit.errors import InvalidGraphError
from tosa_jit.formats.writable import unwritable
from tosa_jit.graph.validate import validate
from tosa_jit.graph.validate.node import bind
from tosa_jit.ir import Graph, Node, Value
from tosa_jit.spec import Operand, Operator, Row
from tosa_jit.spec.declare import ANY_RANK, Edit
from tosa_jit.spec.features import V1_0
from tosa_jit.spec.view import View, grown, reshaped, retyped

_ATTEMPTS = 200
_WRONG_TYPES = (DType.INT8, DType.INT32, DType.FP32, DType.BOOL, DType.INT48)
Provoke = Callable[[View], Iterable[Edit]]


def _single(n: View, operands: Iterable[Operand]) -> Iterator[tuple[Operand, Value]]:
    """The operands that are there and are no lists, with their values."""
    for operand in operands:
        if not operand.variadic and operand.name in vars(n):
            yield operand, getattr(n, operand.name)


def _wrong_types(operator: Operator, n: View) -> Iterator[Edit]:
    for operand, value in _single(n, operator.operands):
        if value.dtype is not DType.SHAPE:
            yield from ({operand.name: retyped(value, dtype)} for dtype in _WRONG_TYPES)


def _wrong_ranks(operator: Operator, n: View) -> Iterator[Edit]:
    for operand, value in _single(n, operator.operands):
        if operand.min_rank and value.dtype is not DType.SHAPE:
            yield {operand.name: reshaped(value, value.shape[: operand.min_rank - 1])}
            if operand.max_rank < ANY_RANK:
                yield {operand.name: reshaped(value, value.shape + (1,) * (operand.max_rank + 1 - value.rank))}


def _wrong_dimensions(operator: Operator, n: View) -> Iterator[Edit]:
    for operand, value in _single(n, operator.inputs):
        yield from ({operand.name: grown(value, axis)} for axis in range(len(operand.dims)))


def _wrong_output_shapes(operator: Operator, n: View) -> Iterator[Edit]:
    for operand, value in _single(n, operator.outputs):
        yield from ({operand.name: grown(value, axis)} for axis in range(value.rank))


def provocations(operator: Operator) -> dict[str, list[Provoke]]:
    """How to break each rule of `operator`: its own, and those that follow from its operands and shape rule."""
    found: dict[str, list[Provoke]] = {}
    if operator.family in ("constant", "variable", "custom"):
        return found
    dims = [dim for operand in operator.inputs for dim in operand.dims]
    if not operator.is_variadic:
        found["operand_count"] = [lambda n: [{operator.inputs[-1].name: None}]]
    if any(operand.type not in (None, DType.SHAPE) for operand in operator.operands):
        found["types_unsupported"] = [partial(_wrong_types, operator)]
    if any(operand.min_rank for operand in operator.operands if operand.type is not DType.SHAPE):
        found["rank_out_of_range"] = [partial(_wrong_ranks, operator)]
    if any(dim.isdigit() or dims.count(dim) > 1 for dim in dims):
        found["dimension_mismatch"] = [partial(_wrong_dimensions, operator)]
    if operator.shape:
        found["output_shape_mismatch"] = [partial(_wrong_output_shapes, operator)]
    for rule in (*operator.error_if, *operator.require):
        found.setdefault(rule.name, []).append(rule.provoke)
    return found


def error_if_rules(operator: Operator, draft: bool = True) -> list[str]:
    """The names of the rules whose breach is an error, and not merely unpredictable."""
    rules = (*operator.error_if, *operator.require)
    left_out = {rule.name for rule in rules if rule.error is not InvalidGraphError or (rule.since > V1_0 and not draft)}
    return [name for name in provocations(operator) if name not in left_out]


def negative_case(
    c: Choices, operator: Operator, rule: str, rows: Iterable[Row], style: Style, *, writable: bool = False
) -> Case | None:
    """A case in one of `rows` whose first problem is `rule`, or None if those rows cannot break it.

    With `writable`, a file must be able to hold the broken node.
    """
    rows, provokes = list(rows), provocations(operator)[rule]
    style = replace(style, dynamic=0, undefined=0, draft=False)
    for _ in range(_ATTEMPTS):
        valid = operator_case(c, operator, c.pick(rows), style)
        node = next(node for node in reversed(valid.graph.nodes) if node.op == operator.name)
        n = bind(node, operator, [])
        assert n is not None
        for edit in c.shuffled([edit for provoke in provokes for edit in provoke(n)]):
            case = _edited(valid, node, operator, vars(n) | edit)
            problems = validate(case.graph, "none")
            is_refused = bool(problems) and problems[0].rule == rule
            if is_refused and not (writable and unwritable(case.graph.nodes[-1], case.graph)):
                return case
    return None


def _edited(valid: Case, node: Node, operator: Operator, arguments: Edit) -> Case:
    def flat(operands: Iterable[Operand]) -> list[Value]:
        lists = (arguments[operand.name] if operand.variadic else [arguments.get(operand.name)] for operand in operands)
        return [value for values in lists for value in values if value is not None]

    for operand in operator.inputs:
        if not operand.constant and not operand.sizing:
            for value in flat([operand]):  # an edit lists every element, but no rule reads these
                if isinstance(value.data, np.ndarray) and value.size > MAX_STORED and value.dtype is not DType.SHAPE:
                    value.data = _ones(value)
    attrs = {name: arguments[name] for name in node.attrs}
    node = Node(node.op, flat(operator.inputs), flat(operator.outputs), attrs)
    operands = list(dict.fromkeys(node.inputs))
    inputs = [value for value in operands if value.data is None]
    constants = [constant_node(value) for value in operands if value.data is not None]
    data = dict(zip(valid.graph.inputs, valid.inputs, strict=True))
    graph = Graph(inputs, node.outputs, [*constants, node], version=valid.graph.version)
    return Case(graph, [data[value] if value in data else _ones(value) for value in inputs])


def _ones(value: Value) -> Any:
    if not value.dtype.is_block_scaled:
        return Constant(value.shape, value.dtype, 1)
    if not value.shape or value.shape[-1] % BLOCK:  # no description can have this shape
        return np.ones(value.shape, value.dtype.numpy)
    return Scaled(value.shape, value.dtype, *map(_ones, parts(value)))
