"""Judge what an implementation returned for a whole case."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np

from tosa_jit import oracle
from tosa_jit.blocks import join, parts, ports, scale_name
from tosa_jit.conformance import accuracy
from tosa_jit.conformance.construct import Case
from tosa_jit.conformance.verifier import Reference, verify
from tosa_jit.dtypes import Array
from tosa_jit.errors import RuleError
from tosa_jit.ir import Node, Value
from tosa_jit.kernels.runtime.floatmode import default_float_mode
from tosa_jit.spec.number_formats import widen


@default_float_mode()
def differences(case: Case, outputs: Mapping[str, Array], *, flushing: bool = True) -> list[str]:
    """Why `outputs` are wrong for `case`; empty if they are right. Raises what the oracle raises.

    Each operator that yields an output is held to its accuracy rule. Later operators are then judged on that output
    as the implementation gave it, so that permitted errors do not add up. With `flushing`, it may also have
    flushed subnormal inputs to zero, as the specification allows.
    """
    graph = case.graph
    names = list(dict.fromkeys(value.name for value in ports(graph.outputs)))
    if set(outputs) != set(names):
        return [f"expected the outputs {names}, found {list(outputs)}"]
    outputs = dict(outputs)
    for value in dict.fromkeys(value for value in graph.outputs if value.dtype.is_block_scaled):
        for part in parts(value):
            if (array := outputs[part.name]).dtype != part.dtype.numpy or array.shape != part.shape:
                return [f"'{part.name}': expected {part.type}, found {array.dtype}{list(array.shape)}"]
        outputs[value.name] = join(outputs[value.name], outputs[scale_name(value.name)], value.dtype)
    if graph.variables or any(node.op == "CUSTOM" for node in graph.walk()):  # no operator of these stands alone
        expected = oracle.trace(graph, case.inputs, custom=case.custom)
        return [text for value in graph.outputs for text in _unequal(value, outputs[value.name], expected[value])]
    return _first_differences(case, outputs, flushing)


def _first_differences(case: Case, outputs: Mapping[str, Array], flushing: bool) -> list[str]:
    """Those of the first operator that has any."""
    graph = case.graph
    arrays = dict(zip(graph.inputs, map(np.asarray, case.inputs), strict=True))
    found = [text for x in graph.outputs if x in arrays for text in _unequal(x, outputs[x.name], arrays[x])]
    for node in graph.nodes:
        inputs = [arrays[value] for value in node.inputs]
        results = oracle.evaluate(node, inputs)
        given = [outputs[x.name] if x in graph.outputs else own for x, own in zip(node.outputs, results, strict=True)]
        if any(value in graph.outputs for value in node.outputs):
            failures = accuracy.check(node, inputs, given, case.test_set)
            if failures and not (flushing and _is_right_when_flushing(node, inputs, given, case.test_set)):
                found += map(str, failures)
        if found:
            break
        arrays.update(zip(node.outputs, given, strict=True))
    return found


def _is_right_when_flushing(node: Node, inputs: list[Array], outputs: list[Array], test_set: int | None) -> bool:
    for flushed in accuracy.flushings(inputs):
        with suppress(RuleError):  # flushing leaves the result undefined, which is no excuse
            if not accuracy.check(node, flushed, outputs, test_set):
                return True
    return False


def _unequal(value: Value, actual: Array, expected: Array) -> list[str]:
    rule = {"mode": "EXACT", "data_type": value.dtype.name}
    failure = verify(actual, Reference(rule, widen(expected) if value.dtype.is_float else expected))
    return [f"'{value.name}': {failure}"] if failure else []
