"""Judges another implementation's dumped tensors, one operator at a time.

Each operator is given the other side's own operands, so an error is blamed where it arises and not where it spreads.
An operand that was not dumped is computed from those that were, with a bound on its error.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from tosa_jit import oracle
from tosa_jit.conformance import accuracy
from tosa_jit.conformance.agreement import NO_AGREEMENT, Agreement, agreement
from tosa_jit.conformance.error_bounds import Estimate, Estimator, distance
from tosa_jit.conformance.error_bounds.estimate import Error
from tosa_jit.conformance.verifier import FLUSHING_TYPES, Failure, elements_failure
from tosa_jit.dtypes import BLOCK, Array
from tosa_jit.errors import InputError, RuleError
from tosa_jit.ir import Graph, Node, Value
from tosa_jit.spec.number_formats import narrow, normal_frac, normal_min, widen

Dumped = Callable[[Value], Array | None]
_Dump: TypeAlias = Array | Failure | None  # a tensor, why its file does not fit it, or nothing
_WIDE_BOUND = 0.01  # of a tensor's root mean square; a wider bound could hide a gross fault


class Tolerance(NamedTuple):
    """An error that the user accepts in each element, on top of what the specification permits."""

    absolute: float = 0.0
    relative: float = 0.0

    def around(self, expected: Array) -> Array:
        return np.asarray(self.absolute + self.relative * np.where(np.isfinite(expected), np.abs(1.0 * expected), 0))


NO_TOLERANCE = Tolerance()


class Verdict(NamedTuple):
    """How one dumped tensor fared."""

    value: Value
    node: Node | None  # None for an input of the graph
    failure: Failure | None
    own: Agreement  # with the specification's result on the other side's operands
    total: Agreement  # with the specification's result on the graph's inputs
    unseen: tuple[Node, ...] = ()  # of a tensor that is not right: the undumped operators behind it, the nearest first
    undecided: bool = False  # it is far from ours, but within a bound that is too wide to show that it is right

    @property
    def is_right(self) -> bool:
        return not (self.failure or self.undecided)


def judge(
    graph: Graph, inputs: Sequence[Array], dumped: Dumped, tolerance: Tolerance = NO_TOLERANCE
) -> Iterator[Verdict]:
    """Yield a verdict for each dumped tensor of a static graph, in order. `dumped` raises InputError for a misfit."""
    runs = _Runs(graph, dumped, tolerance)
    last_use = {value: node for node in graph.nodes for value in node.inputs}
    for value, array in zip(graph.inputs, inputs, strict=True):
        yield from runs.feed(value, array)
    for node in graph.nodes:
        yield from runs.step(node)
        for value in {*node.inputs, *node.outputs}:
            if last_use.get(value, node) is node:
                del runs.ours[value], runs.theirs[value]


class _Runs:
    """The live tensors of two runs: the specification's, and the other side's as far as its dumps show it."""

    def __init__(self, graph: Graph, dumped: Dumped, tolerance: Tolerance) -> None:
        self.ours: dict[Value, Array] = {}
        self.theirs: dict[Value, Estimate] = {}
        self._graph, self._dumped, self._tolerance = graph, dumped, tolerance
        self._our_variables: dict[str, Array] = {}
        self._estimator = Estimator(graph)
        self._unseen: dict[Value, Node] = {}  # the operator of each result so far that was not dumped

    def feed(self, value: Value, array: Array) -> Iterator[Verdict]:
        self.ours[value], self.theirs[value] = array, Estimate(array)
        given = self._fetch(value)
        if given is not None:
            yield self._verdict(value, None, given, Estimate(array))

    def step(self, node: Node) -> Iterator[Verdict]:
        dumps = [self._fetch(value) for value in node.outputs]
        if node.op == "CUSTOM":
            self._take_as_given(node, dumps)
            return
        alone = Graph(node.inputs, node.outputs, [node], self._graph.variables)
        results = oracle.trace(alone, [self.ours[value] for value in node.inputs], variables=self._our_variables)
        self.ours.update((value, results[value]) for value in node.outputs)
        expected = self._expected(node)
        self.theirs.update(zip(node.outputs, expected, strict=True))
        if node.op == "CAST_TO_BLOCK_SCALED":
            dumps, expected = _under_their_scales(dumps, expected)
        for value, given, estimate in zip(node.outputs, dumps, expected, strict=True):
            if given is not None:
                yield self._verdict(value, node, given, estimate, dumps)
            elif value.data is None:
                self._unseen[value] = node

    def _fetch(self, value: Value) -> _Dump:
        try:
            return self._dumped(value)
        except InputError as error:
            return Failure(str(error))

    def _take_as_given(self, node: Node, dumps: list[_Dump]) -> None:
        for value, given in zip(node.outputs, dumps, strict=True):
            if not isinstance(given, np.ndarray):
                raise InputError(str(given or f"{node} cannot be computed, so each of its results must be dumped"))
            self.ours[value], self.theirs[value] = given, Estimate(given)

    def _expected(self, node: Node) -> list[Estimate]:
        operands = [self.theirs[value] for value in node.inputs]
        if _is_integer_arithmetic(node) and all(self.theirs[x].array is self.ours[x] for x in node.inputs):
            return [Estimate(self.ours[value]) for value in node.outputs]
        try:
            return self._estimator.evaluate(node, operands)
        except RuleError:  # an earlier error has led it out of its domain
            return [Estimate.unknown(value.shape, value.dtype) for value in node.outputs]

    @np.errstate(all="ignore")
    def _verdict(
        self,
        value: Value,
        node: Node | None,
        given: Array | Failure,
        expected: Estimate,
        dumps: Sequence[_Dump] = (),
    ) -> Verdict:
        """Judge a tensor, and take it as the other side's operand from here on."""
        if isinstance(given, Failure):
            return Verdict(value, node, given, NO_AGREEMENT, NO_AGREEMENT)
        ours = self.ours[value]
        self.theirs[value] = Estimate(ours if given.tobytes() == ours.tobytes() else given)
        own = agreement(given, narrow(expected.array, value.dtype) if expected.error else expected.array)
        verdict = Verdict(value, node, None, own, agreement(given, ours))
        if not (own.relative_error or expected.error or value.dtype.is_float):
            return verdict  # equal integers
        operands = [self.theirs[operand] for operand in node.inputs] if node else []
        is_seen_whole = all(isinstance(x, np.ndarray) for x in dumps) and not any(x.error for x in operands)
        if node and _stands_alone(node) and is_seen_whole:
            # The operator's own rule decides, unless a tolerance or the flushing of an operand may excuse it.
            failure = _broken_rule(node, value, operands, dumps)
            if not failure:
                return verdict
            if not any(self._tolerance) and not _has_subnormals(node, operands):
                return verdict._replace(failure=failure, unseen=self._unseen_behind(node))
        return self._within_bound(verdict, given, expected.or_flushed(value.dtype))

    def _within_bound(self, verdict: Verdict, given: Array, expected: Estimate) -> Verdict:
        actual, centre, bound = widen(given), expected.wide, expected.error_or_zero.bound
        accepted = self._tolerance.around(centre)
        errors = distance(actual, centre)
        rule = "CARRIED_BOUND" if expected.error else "TOLERANCE" if any(self._tolerance) else "EXACT"
        failure = elements_failure(rule, errors <= bound + accepted, actual, centre, bound + accepted)
        unseen = self._unseen_behind(verdict.node) if verdict.node else ()
        if failure:
            return verdict._replace(failure=failure, unseen=unseen)
        ours = widen(self.ours[verdict.value])
        flushed = normal_min(verdict.value.dtype) if verdict.value.dtype in FLUSHING_TYPES else 0
        excess = np.maximum(np.minimum(errors, distance(actual, ours)) - accepted - flushed, 0)
        computed = [verdict.value, *(value for node in unseen for value in node.outputs)]
        if _is_undecided(ours, excess, bound, computed):
            return verdict._replace(undecided=True, unseen=unseen)
        return verdict

    def _unseen_behind(self, node: Node) -> tuple[Node, ...]:
        found: dict[Node, None] = {}
        pending = deque(node.inputs)
        while pending:
            earlier = self._unseen.get(pending.popleft())
            if earlier and earlier not in found:
                found[earlier] = None
                pending += earlier.inputs
        return tuple(found)


def _stands_alone(node: Node) -> bool:
    """Whether the specification has an accuracy rule for the node."""
    return not node.subgraphs and not node.op.startswith("VARIABLE")


def _is_integer_arithmetic(node: Node) -> bool:
    reads_floats = any(value.dtype.is_float for value in node.inputs)
    return _stands_alone(node) and not reads_floats and not accuracy.may_round(node)


def _has_subnormals(node: Node, operands: Sequence[Estimate]) -> bool:
    return any(operand.or_flushed(value.dtype).error for value, operand in zip(node.inputs, operands, strict=True))


def _broken_rule(node: Node, value: Value, operands: Sequence[Estimate], dumps: Sequence[_Dump]) -> Failure | None:
    """How one result breaks the node's accuracy rule, on operands that are known exactly."""
    try:
        return accuracy.failures_by_output(node, [x.array for x in operands], list(map(np.asarray, dumps))).get(value)
    except RuleError:
        return None  # an earlier error has led it out of its domain, where any result will do


def _is_undecided(ours: Array, errors: Array, bound: Array, computed: Sequence[Value]) -> bool:
    """Whether the bound is wide for most elements, and the tensor agrees in fewer than half of its digits.

    The digits are those of the coarsest type among the tensors `computed` on the way.
    """
    numbers = [value.dtype for value in computed if value.dtype.is_float or value.dtype.is_int]
    digits = min((normal_frac(dtype) if dtype.is_float else dtype.bits - 1 for dtype in numbers), default=0)
    half_of_the_digits, scale = 2.0 ** (-digits / 2), _rms(np.where(np.isfinite(ours), ours, 0))
    is_wide = np.median(bound) > scale * max(_WIDE_BOUND, half_of_the_digits)
    return bool(is_wide and _rms(errors) > scale * half_of_the_digits)


def _rms(array: Array) -> float:
    return float(np.sqrt(np.mean(np.square(array, dtype=np.float64))))


def _under_their_scales(dumps: list[_Dump], expected: list[Estimate]) -> tuple[list[_Dump], list[Estimate]]:
    """The other side may choose a neighbouring scale, so values and scales mean something only together."""
    if not all(isinstance(given, np.ndarray) for given in dumps):
        return [given if isinstance(given, Failure) else None for given in dumps], expected
    values, scales = expected
    with np.errstate(all="ignore"):
        ratio = (scales.wide / widen(np.asarray(dumps[1]))).repeat(BLOCK, -1)
        error = Error(*(part * ratio for part in values.error_or_zero)).unknown_where(np.isnan(ratio))
        return dumps, [Estimate(values.wide * ratio, error), Estimate(scales.array, Error.up_to(3 * scales.wide))]
