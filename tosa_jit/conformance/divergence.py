"""Judges another implementation's dumped tensors, one operator at a time.

Each operator is given the other side's own operands, so an error is blamed where it arises and not where it spreads.
An operand that was not dumped is computed from those that were.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from tosa_jit import oracle
from tosa_jit.conformance import accuracy
from tosa_jit.conformance.verifier import Failure, Reference, verify
from tosa_jit.dtypes import Array
from tosa_jit.errors import InputError, RuleError
from tosa_jit.ir import Graph, Node, Value
from tosa_jit.oracle.numerics import widen

_NEAREST = 16  # undumped operators that are remembered behind each operand


class Verdict(NamedTuple):
    """How one dumped tensor fared. The errors are the greatest absolute differences of finite elements."""

    value: Value
    node: Node | None  # None for an input of the graph
    failure: Failure | None
    own_error: float  # from the specification's result on the other side's operands
    total_error: float  # from the specification's result on the graph's inputs
    unseen: tuple[Node, ...] = ()  # the nearest operators before it that were not dumped, any of which may be at fault
    certain: bool = True  # false if one of those may round, so that this failure may be a permitted error


class _Known(NamedTuple):
    array: Array
    unseen: tuple[Node, ...] = ()
    rounded: bool = False


def judge(graph: Graph, inputs: Sequence[Array], dumped: Callable[[Value], Array | None]) -> Iterator[Verdict]:
    """Yield a verdict for each dumped tensor of a static graph, in order. `dumped` raises InputError for a misfit."""
    ours, theirs = _Side(graph), _Side(graph)
    last_use = {value: node for node in graph.nodes for value in node.inputs}
    for value, array in zip(graph.inputs, inputs, strict=True):
        given, failure = _fetch(dumped, value)
        ours.known[value], theirs.known[value] = _Known(array), _Known(array if given is None else given)
        if given is not None or failure:
            error = _error(given, array)
            yield Verdict(value, None, failure or _unequal(value, given, array), error, error)
    for node in graph.nodes:
        operands = [theirs.known[value].array for value in node.inputs]
        unseen = tuple(dict.fromkeys(x for value in node.inputs for x in theirs.known[value].unseen[-_NEAREST:]))
        rounded = any(theirs.known[value].rounded for value in node.inputs)
        fetched = [_fetch(dumped, value) for value in node.outputs]
        if node.op == "CUSTOM":  # the specification does not say what it computes
            if any(given is None for given, _ in fetched):
                raise InputError(f"{node} cannot be computed, so each of its results must be among the dumped tensors")
            for value, (given, _) in zip(node.outputs, fetched, strict=True):
                ours.known[value] = theirs.known[value] = _Known(np.asarray(given))
            continue
        clean, undefined = ours.evaluate(node), None
        shared = not _is_stateful(node) and all(theirs.known[x].array is ours.known[x].array for x in node.inputs)
        try:
            expected = clean if shared else theirs.evaluate(node)
        except RuleError as error:
            expected, undefined = clean, Failure(f"its operands on the other side leave the result undefined: {error}")
        outputs = [wanted if given is None else given for (given, _), wanted in zip(fetched, expected, strict=True)]
        for index, (value, (given, misfit)) in enumerate(zip(node.outputs, fetched, strict=True)):
            agrees = given is None or given.tobytes() == expected[index].tobytes()
            kept = expected[index] if agrees else outputs[index]
            ours.known[value] = _Known(clean[index])
            if given is None and value.data is None:
                theirs.known[value] = _Known(kept, (*unseen, node), rounded or _may_round(node, operands))
            else:
                theirs.known[value] = _Known(kept)
            if given is not None or misfit:
                failure = misfit or undefined or (None if agrees else _failure(node, operands, index, given, expected))
                errors = _error(given, expected[index]), _error(given, clean[index])
                yield Verdict(value, node, failure, *errors, unseen, bool(misfit) or not rounded)
        for value in node.inputs:
            if last_use[value] is node:
                ours.known.pop(value, None)
                theirs.known.pop(value, None)


class _Side:
    """The live tensors and the variables of one run."""

    def __init__(self, graph: Graph) -> None:
        self.known: dict[Value, _Known] = {}
        self._graph, self._variables = graph, dict[str, Array]()

    def evaluate(self, node: Node) -> list[Array]:
        alone = Graph(node.inputs, node.outputs, [node], self._graph.variables)
        arrays = oracle.trace(alone, [self.known[value].array for value in node.inputs], variables=self._variables)
        return [arrays[value] for value in node.outputs]


def _fetch(dumped: Callable[[Value], Array | None], value: Value) -> tuple[Array | None, Failure | None]:
    try:
        return dumped(value), None
    except InputError as error:
        return None, Failure(str(error))


def _inside(node: Node) -> list[Node]:
    return [node, *(inner for graph in node.subgraphs for inner in graph.walk())]


def _is_stateful(node: Node) -> bool:
    return any(inner.op.startswith("VARIABLE") for inner in _inside(node))


def _may_round(node: Node, operands: Sequence[Array]) -> bool:
    if node.subgraphs:
        return any(value.dtype.is_float for inner in _inside(node) for value in inner.outputs)
    return any(rule["mode"] != "EXACT" for rule in accuracy.compliance(node, operands))


def _failure(node: Node, operands: list[Array], index: int, given: Any, expected: list[Array]) -> Failure | None:
    value = node.outputs[index]
    if _is_stateful(node):
        return _unequal(value, given, expected[index])
    outputs, prefix = [*expected[:index], given, *expected[index + 1 :]], f"{node.op} '{value.name}': "
    failures = [x for x in accuracy.check(node, operands, outputs) if x.message.startswith(prefix)]
    if failures and any(operand.dtype.is_float for operand in node.inputs):
        try:
            if not accuracy.check(node, [*map(accuracy.flush_subnormals, operands)], outputs):
                return None
        except RuleError:
            pass  # flushing is no excuse here
    return failures[0]._replace(message=failures[0].message.removeprefix(prefix)) if failures else None


def _unequal(value: Value, actual: Any, expected: Array) -> Failure | None:
    rule = {"mode": "EXACT", "data_type": value.dtype.name}
    return verify(actual, Reference(rule, widen(expected) if value.dtype.is_float else expected))


@np.errstate(all="ignore")
def _error(actual: Array | None, expected: Array) -> float:
    if actual is None or actual.tobytes() == expected.tobytes():
        return 0.0
    difference = np.abs(actual.astype(np.float64) - expected.astype(np.float64))
    return float(np.max(difference, initial=0, where=np.isfinite(difference)))
