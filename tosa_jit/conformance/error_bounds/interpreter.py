"""Runs operators on estimates, through control flow and variables too."""

from collections.abc import Sequence

import numpy as np

from tosa_jit import oracle
from tosa_jit.conformance.error_bounds.estimate import Error, Estimate, distance
from tosa_jit.conformance.error_bounds.inherited import inherited_errors
from tosa_jit.conformance.error_bounds.own import own_estimates, rounds
from tosa_jit.dtypes import DType
from tosa_jit.errors import RuleError
from tosa_jit.ir import Graph, Node
from tosa_jit.oracle.numerics import require
from tosa_jit.oracle.registry import MOVEMENT
from tosa_jit.spec.number_formats import narrow, ulp, widen


class Estimator:
    """One run of a graph. It holds the variables."""

    def __init__(self, graph: Graph) -> None:
        initial = {name: value.data for name, value in graph.variables.items() if value.data is not None}
        self._variables = {name: Estimate(np.asarray(data)) for name, data in initial.items()}

    def evaluate(self, node: Node, operands: Sequence[Estimate]) -> list[Estimate]:
        """The node's results. Raises RuleError only if its operands certainly break a rule."""
        match node.op:
            case "VARIABLE_WRITE":
                self._variables[node.attrs["name"]] = operands[0]
                return []
            case "VARIABLE_READ":
                require(node.attrs["name"] in self._variables, "variable_unwritten", variable=node.attrs["name"])
                return [self._variables[node.attrs["name"]]]
            case "COND_IF":
                condition, *operands = operands
                if condition.error:
                    return self._unknown(node)
                return self._call(node.attrs["then_graph" if condition.array.item() else "else_graph"], operands)
            case "WHILE_LOOP":
                while not (condition := self._call(node.attrs["cond_graph"], operands)[0]).error:
                    if not condition.array.item():
                        return list(operands)
                    operands = self._call(node.attrs["body_graph"], operands)
                return self._unknown(node)
        try:
            return _estimates(node, operands)
        except RuleError:
            if not any(operand.error for operand in operands):
                raise
            return self._unknown(node)

    def _call(self, graph: Graph, inputs: Sequence[Estimate]) -> list[Estimate]:
        known = dict(zip(graph.inputs, inputs, strict=True))
        for node in graph.nodes:
            known.update(zip(node.outputs, self.evaluate(node, [known[x] for x in node.inputs]), strict=True))
        return [known[value] for value in graph.outputs]

    def _unknown(self, node: Node) -> list[Estimate]:
        """Give up on the node's results, and on the variables that it may write."""
        for inner in (inner for graph in node.subgraphs for inner in graph.walk() if inner.op == "VARIABLE_WRITE"):
            self._variables[inner.attrs["name"]] = Estimate.unknown(inner.inputs[0].shape, inner.inputs[0].dtype)
        return [Estimate.unknown(value.shape, value.dtype) for value in node.outputs]


@np.errstate(all="ignore")
def _estimates(node: Node, operands: Sequence[Estimate]) -> list[Estimate]:
    if node.op not in MOVEMENT:
        operands = [operand.or_flushed(value.dtype) for operand, value in zip(operands, node.inputs, strict=True)]
    arrays, in_doubt = [operand.array for operand in operands], any(operand.error for operand in operands)
    if rounds(node, arrays):
        results = own_estimates(node, arrays)
    else:
        results = list(map(Estimate, oracle.evaluate(node, arrays, precise=in_doubt)))
        if not in_doubt:
            return results
    inherited = inherited_errors(node, operands) if in_doubt else [Error.up_to(0.0)] * len(results)
    return [_combined(*each) for each in zip(results, inherited, (x.dtype for x in node.outputs), strict=True)]


def _combined(own: Estimate, inherited: Error, dtype: DType) -> Estimate:
    """An operator's result with both of its errors."""
    if own.error is None or not dtype.is_float:
        return Estimate.of(own.array, inherited.plus(own.error_or_zero), dtype)
    greatest = np.asarray(np.abs(own.wide) + inherited.bound)
    # Where our operands give a result that needs no rounding, the other side's may not.
    rounding = Error.up_to(np.where(inherited.bound > 0, ulp(greatest, dtype) / 2, 0))
    error = inherited.plus(Error(*map(np.maximum, own.error, rounding)))
    if not dtype.is_mx:  # a fused operator may hold a value that overflows in a wider type
        error = error.unknown_where(np.isinf(distance(widen(narrow(greatest, dtype)), np.abs(own.wide))))
    return Estimate.of(own.array, error, dtype).or_flushed(dtype)
