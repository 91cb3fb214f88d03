"""The accuracy that the specification asks of each operator, and the references to judge its outputs by.

`check` judges an implementation of one node. `compliance` gives a test's `meta.compliance.tensors` entries, and
`graph_references` its result and bounds files.
"""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from itertools import combinations
from typing import Any

import numpy as np

from tosa_jit import oracle
from tosa_jit.blocks import scale_name, scale_shape, split
from tosa_jit.conformance.permitted import VARIANCE_PER_TERM, abs_error_bound
from tosa_jit.conformance.verifier import (
    FLUSHING_TYPES,
    Failure,
    Reference,
    Rule,
    elements_failure,
    scale_reference,
    scale_rule,
    verify,
)
from tosa_jit.datagen import kernel_size
from tosa_jit.dtypes import BLOCK, Array, DType
from tosa_jit.ir import Graph, Node, Value
from tosa_jit.kernels.runtime.floatmode import default_float_mode
from tosa_jit.oracle.numerics import zero_extend
from tosa_jit.oracle.variants import plain_form
from tosa_jit.spec.number_formats import narrow, normal_frac, normal_min, to_blocks, widen

_ULPS = {"ADD": 0.5, "SUB": 0.5, "MUL": 0.5, "CEIL": 0.5, "FLOOR": 0.5, "RECIPROCAL": 1, "RSQRT": 2, "ERF": 5}
# The bounds tensor of each operator in mode ABS_ERROR, as a function of its input.
_ABS_ERROR_BOUNDS: dict[str, Callable[[Array], Any]] = {
    "COS": lambda x: 1 + np.abs(x),
    "EXP": lambda x: 2 * np.abs(x),
    "LOG": lambda x: np.full(x.shape, 5.0),
    "SIGMOID": lambda x: 2 * (1 + np.abs(x)),
    "SIN": lambda x: x,
    "TANH": lambda x: 8 * np.abs(x),
}
# These have a table of exact results for zeros and infinities.
_TABULATED = {"ABS", "CEIL", "FLOOR", "NEGATE", "RECIPROCAL", "RSQRT", *_ABS_ERROR_BOUNDS}


@default_float_mode()
def compliance(node: Node, inputs: Sequence[Any], test_set: int | None = None) -> list[Rule]:
    """Return the rule for each output of `node`. `inputs` are arrays or descriptions, one for each operand.

    The bias and variance of a dot product's errors are limited only if its data is a `test_set` of the specification.
    Only RESIZE's image and a convolution's bias are read.
    """
    rules = []
    for output in node.outputs:
        mode, info = _mode(node, output.dtype, inputs, test_set)
        rule: Rule = {"mode": mode, "data_type": output.dtype.unscaled.name, "shape": list(output.shape)}
        if output.dtype.is_block_scaled:
            rule |= {"block_size": BLOCK, "scale_tensor_name": scale_name(output.name)}
        rules.append(rule | ({f"{mode.lower()}_info": info} if info else {}))
    if node.op == "CAST_TO_BLOCK_SCALED":
        rules[0] |= {"block_size": BLOCK, "scale_tensor_name": node.outputs[1].name}
        rules[1] = scale_rule(rules[0])
    return rules


def _casts_to_blocks(node: Node) -> bool:
    return node.op == "CAST_TO_BLOCK_SCALED" or (node.op == "CAST" and node.outputs[0].dtype.is_block_scaled)


def _mode(node: Node, dtype: DType, inputs: Sequence[Any], test_set: int | None) -> tuple[str, dict[str, Any]]:
    op = node.op
    if node.attrs.get("rounding_mode") == "INEXACT_ROUND":
        return "RESCALE_INEXACT", {"unsigned_data": node.attrs["output_unsigned"]}
    if not dtype.is_float:
        return "EXACT", {}
    if _casts_to_blocks(node):
        return "ULP", {"ulp": 2.0 if dtype.unscaled is DType.FP8E4M3 else 1.0}
    if op == "CAST_FROM_BLOCK_SCALED" or (op == "CAST" and node.inputs[0].dtype.is_block_scaled):
        return "FROM_BLOCK", {}
    if op in _ULPS:
        return "ULP", {"ulp": _ULPS[op]}
    if op in _ABS_ERROR_BOUNDS:
        return "ABS_ERROR", _abs_error_info(op, dtype)
    if op in oracle.DOT_PRODUCTS:
        return "DOT_PRODUCT", _dot_product_info(node, dtype, inputs, test_set)
    match op:
        case "CAST":  # between floats it may round towards zero
            return "ULP", {"ulp": 0.5} | ({"ulp_lower": 1.0} if node.inputs[0].dtype.is_float else {})
        case "POW":
            return "PRECOMPUTED", {}
        case "REDUCE_PRODUCT":
            return "REDUCE_PRODUCT", {"n": node.inputs[0].shape[node.attrs["axis"]]}
        case "RESIZE" if not dtype.is_block_scaled:
            magnitudes = np.abs(widen(np.asarray(inputs[0])))
            greatest = min(float(magnitudes.max(initial=0, where=~np.isnan(magnitudes))), sys.float_info.max)
            return "MAX_RELATIVE", {"max": greatest, "scale": 0.006, "ulp_bound": 20.0}
    return "EXACT", {}


def _exp_ulps(dtype: DType) -> int:
    return 3 if dtype is DType.FP32 else 1


def _abs_error_info(op: str, dtype: DType) -> dict[str, Any]:
    trigonometric = {"bound_as_magnitude": True, "normal_divisor": 2}
    infos: dict[str, dict[str, Any]] = {
        "COS": trigonometric | {"base_bound": 1},
        "EXP": {"base_bound": _exp_ulps(dtype)},
        "LOG": {"lower_bound": 0.5},
        "SIGMOID": {},
        "SIN": trigonometric | {"base_bound": 2, "max_compare": math.pi * normal_min(dtype)},
        "TANH": {"lower_bound": 0.5, "base_bound": 4 * _exp_ulps(dtype)},
    }
    return infos[op]


def _dot_product_info(node: Node, dtype: DType, inputs: Sequence[Any], test_set: int | None) -> dict[str, Any]:
    node, inputs = plain_form(node, inputs)
    accumulator = node.attrs.get("acc_type", DType.FP32 if dtype is DType.BF16 and node.op != "MATMUL_T" else dtype)
    has_bias = oracle.DOT_PRODUCTS[node.op] == 3 and bool(widen(np.asarray(inputs[2])).any())
    # The specification's KSB: the number of terms, scaled down if the accumulator is more precise than the result.
    ksb = math.ceil(kernel_size(node) / 2 ** ((normal_frac(accumulator) - normal_frac(dtype)) / 2)) + has_bias
    in_blocks = "block_size" in node.attrs or all(value.dtype.is_block_scaled for value in node.inputs[:2])
    limit = 2 * max(ksb, min(ksb, 64) << 10) if in_blocks and accumulator is DType.FP32 else 2 * ksb
    number, variance = (-1, limit**2) if test_set is None else (test_set, VARIANCE_PER_TERM * ksb)
    return {"s": number, "ksb": ksb, "abs_bound": limit, "variance_error_bound": variance}


@np.errstate(all="ignore")
@default_float_mode()
def references(node: Node, inputs: Sequence[Any], test_set: int | None = None) -> list[Reference]:
    """Return the rule, the precise result and the bounds tensor for each output of `node`."""
    inputs = [np.asarray(x) for x in inputs]
    if node.op == "COND_IF":
        branch = node.attrs["then_graph" if inputs[0].item() else "else_graph"]
        found = graph_references(branch, inputs[1:], test_set)
        return [found[output.name] for output in branch.outputs]
    rules = compliance(node, inputs, test_set)
    if _casts_to_blocks(node):
        exact, scales = to_blocks(widen(inputs[0]), node.outputs[0].dtype.unscaled)
        return [Reference(rules[0], exact, scale=scales), *(Reference(rule, scales) for rule in rules[1:])]
    values = oracle.evaluate(node, inputs, precise=node.op != "WHILE_LOOP")  # a loop rounds at every step
    bounds: Sequence[Array | None]
    match rules[0]["mode"] if rules else None:
        case "RESCALE_INEXACT":
            return [Reference(rules[0], *_inexact_rescale_range(node, *map(widen, inputs)))]
        case "DOT_PRODUCT":
            bounds = oracle.dot_product_bounds(node, inputs)
        case "ABS_ERROR":
            bounds = [np.asarray(_ABS_ERROR_BOUNDS[node.op](widen(inputs[0])))]
        case "FROM_BLOCK":
            bounds = [widen(split(inputs[-1])[-1]).repeat(BLOCK, -1)]
        case "PRECOMPUTED":
            bounds = [_pow_bound(node.outputs[0].dtype, widen(inputs[0]), widen(inputs[1]), values[0])]
        case _:
            bounds = [None] * len(rules)
    return list(map(_reference, rules, node.outputs, values, bounds))


def _reference(rule: Rule, output: Value, array: Array, bound: Array | None = None) -> Reference:
    value, *scale = (widen(part) if output.dtype.is_float else part for part in split(array))
    return Reference(rule, value, bound, *scale)


def _pow_bound(dtype: DType, x: Array, y: Array, result: Array) -> Array:
    exponent = y * np.log(x)
    mul_error = abs_error_bound(dtype, exponent, 5.5, np.abs(0.55 * y))
    exp_error = abs_error_bound(dtype, result, _exp_ulps(dtype) + 2 * np.abs(exponent + mul_error))
    return np.where((x == 0) | (y == 0), 0, result * np.expm1(mul_error) + exp_error)


def _inexact_rescale_range(
    node: Node, x: Array, multiplier: Array, shift: Array, input_zp: Array, output_zp: Array
) -> tuple[Array, Array]:
    source, target = node.inputs[0].dtype, node.outputs[0].dtype
    low, high = target.limits
    if node.attrs["input_unsigned"]:
        x, input_zp = zero_extend(x, source), zero_extend(input_zp, source)
    if node.attrs["output_unsigned"]:
        output_zp, low, high = zero_extend(output_zp, target), 0, high - low
    scaled = ((x - input_zp) * (multiplier * np.exp2(-shift))).reshape(x.shape)
    exact = scaled + output_zp[0]
    error = 0.5 + (3 * np.abs(scaled) + np.abs(exact)) * 2.0**-24
    least, greatest = (np.clip(end, low, high) for end in (np.ceil(exact - error), np.floor(exact + error)))
    return narrow(np.asarray(least, np.int64), target), narrow(np.asarray(greatest, np.int64), target)


@default_float_mode()
def graph_references(graph: Graph, inputs: Sequence[Any], test_set: int | None = None) -> dict[str, Reference]:
    """Return a reference for each output by name, under the rule of the last operator that does more than reshape it.

    The specification bounds single operators. Earlier ones are taken to be correctly rounded.
    """
    arrays = oracle.trace(graph, inputs)
    producers = {output: node for node in graph.nodes for output in node.outputs}
    known: dict[Value, Reference] = {}
    found = {}
    for output in graph.outputs:
        value = output
        while value in producers and producers[value].op in ("RESHAPE", "IDENTITY"):
            value = producers[value].inputs[0]
        node = producers.get(value)
        if node is None or _needs_no_bound(node):
            known[value] = _reference({"mode": "EXACT", "data_type": value.dtype.unscaled.name}, value, arrays[value])
        elif value not in known:
            known.update(zip(node.outputs, references(node, [arrays[x] for x in node.inputs], test_set), strict=True))
        (rule, precise, bound, scale), shape = known[value], arrays[output].shape
        bound = None if bound is None else bound.reshape(shape)
        scale = None if scale is None else scale.reshape(scale_shape(shape))
        if output.dtype.is_block_scaled:
            rule = rule | {"block_size": BLOCK, "scale_tensor_name": scale_name(output.name)}
        found[output.name] = Reference(rule | {"shape": list(shape)}, precise.reshape(shape), bound, scale)
        if output.dtype.is_block_scaled:
            found[scale_name(output.name)] = scale_reference(found[output.name])
    return found


def _needs_no_bound(node: Node) -> bool:
    """Whether the oracle's own result is the reference: the node is exact, or cannot be evaluated apart."""
    nodes = [node, *(inner for graph in node.subgraphs for inner in graph.walk())]
    if any(inner.op.startswith("VARIABLE") for inner in nodes):
        return True
    return not may_round(node)


def may_round(node: Node) -> bool:
    """Whether the node gives floats or is an inexact RESCALE. Any other has one right result for its operands."""
    return any(x.dtype.is_float for x in node.outputs) or node.attrs.get("rounding_mode") == "INEXACT_ROUND"


@default_float_mode()
def flush_subnormals(array: Array) -> Array:
    """Return `array` with its subnormals replaced by zeros of the same sign, if its type allows that."""
    for dtype in FLUSHING_TYPES:
        if array.dtype == dtype.numpy:
            with np.errstate(all="ignore"):
                wide = widen(array)
                return narrow(np.where(np.abs(wide) < normal_min(dtype), wide * 0, wide), dtype)
    return array


def flushings(arrays: Sequence[Array]) -> Iterator[list[Array]]:
    """The arrays as each kind of flushing backend reads them. It flushes all subnormals of a type, or none."""
    flushed = list(map(flush_subnormals, arrays))
    changed = {old.dtype: None for old, new in zip(arrays, flushed, strict=True) if _has_lost_values(old, new)}
    for count in range(len(changed), 0, -1):
        for dtypes in combinations(changed, count):
            yield [new if old.dtype in dtypes else old for old, new in zip(arrays, flushed, strict=True)]


@np.errstate(all="ignore")
@default_float_mode()
def _has_lost_values(old: Array, new: Array) -> bool:
    return new is not old and np.count_nonzero(widen(new)) < np.count_nonzero(widen(old))


def check(node: Node, inputs: Sequence[Any], outputs: Sequence[Array], test_set: int | None = None) -> list[Failure]:
    """Judge an implementation's `outputs` for `node` on `inputs`, one for each operand. Empty means accurate.

    Raises what the oracle raises if the inputs break a REQUIRE. An implementation that flushes subnormal inputs is
    judged on each of their `flushings`.
    """
    found = failures_by_output(node, inputs, outputs, test_set)
    return [failure._replace(message=f"{node.op} '{value.name}': {failure}") for value, failure in found.items()]


@default_float_mode()
def failures_by_output(
    node: Node, inputs: Sequence[Any], outputs: Sequence[Array], test_set: int | None = None
) -> dict[Value, Failure]:
    """As `check`, with each failure under the result that it is about."""
    failures = {}
    for value, output, reference in zip(node.outputs, outputs, references(node, inputs, test_set), strict=True):
        actual, *scale = split(output)
        failure = verify(actual, reference, *(scale or outputs[1:2]))  # scales are joined to it, or the next output
        if not failure and has_table(node):
            failure = table_failure(np.asarray(inputs[0]), actual, reference.value)
        if failure:
            failures[value] = failure
    return failures


def has_table(node: Node) -> bool:
    """Whether the specification lists the node's exact results for zeros and infinities."""
    return node.op in _TABULATED and node.outputs[0].dtype.is_float


@np.errstate(all="ignore")
@default_float_mode()
def table_failure(x: Array, actual: Array, expected: Array) -> Failure | None:
    expected = widen(expected)
    x, actual = widen(x), widen(actual)
    listed = ((x == 0) | np.isinf(x)) & ~np.isnan(expected)
    same = (actual == expected) & (np.signbit(actual) == np.signbit(expected))
    return elements_failure("SPECIAL_VALUES", same | ~listed, actual, expected, 0)
