"""The error that one operator may add, by the specification's accuracy rules."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tosa_jit import oracle
from tosa_jit.conformance import accuracy
from tosa_jit.conformance.error_bounds.estimate import DEVIATIONS, Error, Estimate
from tosa_jit.conformance.verifier import Reference, abs_error_bound
from tosa_jit.dtypes import BLOCK, Array, DType
from tosa_jit.ir import Node
from tosa_jit.spec.number_formats import narrow, normal_frac, normal_min, to_blocks, ulp, widen

_VARIANCE_PER_TERM = 1.6  # the specification's limit for a dot product, in squares of its unit of error


def rounds(node: Node, operands: Sequence[Array]) -> bool:
    """Whether right implementations may differ on the same operands."""
    return any(rule["mode"] != "EXACT" for rule in accuracy.compliance(node, operands))


def own_estimates(node: Node, operands: Sequence[Array]) -> list[Estimate]:
    """The unrounded results of an operator that `rounds`, each with the error that it may have."""
    references = accuracy.references(node, operands)
    if references[0].scale is not None and references[0].rule["mode"] == "ULP":
        return _cast_to_blocks(node, operands[0], references[0].rule["ulp_info"]["ulp"])
    if references[0].rule["mode"] == "RESCALE_INEXACT":
        least, greatest = widen(references[0].value), widen(np.asarray(references[0].bound))
        width = (greatest - least) % (1 << node.outputs[0].dtype.bits)  # unsigned results are stored as signed
        return [Estimate(oracle.evaluate(node, operands)[0], Error.up_to(width.astype(np.float64)))]
    if references[0].rule["mode"] == "DOT_PRODUCT":
        return _dot_product(node, operands, references)
    estimates = []
    for reference, output in zip(references, node.outputs, strict=True):
        bound = permitted_error(reference) * (2 if output.dtype.is_mx else 1)  # such a reference is rounded already
        is_exact = ~np.isfinite(reference.value)
        if reference.rule.get("ulp_info", {}).get("ulp") == 0.5 and not output.dtype.is_mx:
            is_exact |= widen(narrow(reference.value, output.dtype)) == reference.value
        estimates.append(Estimate(reference.value, Error.up_to(np.where(is_exact, 0, bound))))
    return estimates


def permitted_error(reference: Reference) -> Any:
    """How far each element may be from a float reference, on the side that permits more."""
    rule, value, bound, _ = reference
    dtype, info = DType[rule["data_type"]], rule.get(f"{rule['mode'].lower()}_info", {})
    match rule["mode"]:
        case "ULP":
            return ulp(value, dtype) * max(info["ulp"], info.get("ulp_lower", 0)) * (value != 0)
        case "ABS_ERROR":
            if info.get("bound_as_magnitude"):
                magnitude, factor = bound, info["base_bound"]
            else:
                magnitude, factor = value, bound + info.get("base_bound", 0)
            error = abs_error_bound(dtype, magnitude, factor, info.get("lower_bound", 0), info.get("normal_divisor", 1))
            return np.maximum(error, info.get("max_compare", 0))
        case "DOT_PRODUCT":
            return _unit(bound, dtype) * info["abs_bound"]
        case "FROM_BLOCK":
            return np.maximum(ulp(value / bound, dtype) * bound, normal_min(dtype))
        case "MAX_RELATIVE":
            return max(abs_error_bound(dtype, info["max"], info["ulp_bound"]), info["max"] * info["scale"])
        case "REDUCE_PRODUCT":
            growth = np.power(1 + 2.0 ** (-normal_frac(dtype) - 1), info["n"]) - 1
            return np.maximum(np.abs(value), normal_min(dtype)) * growth
        case "PRECOMPUTED":
            return bound
    return 0.0


def _unit(bound: Any, dtype: DType) -> Array:
    """The unit in which the specification counts the error of a dot product with this bound tensor."""
    return np.where(bound == 0, 0, np.maximum(bound * 2.0 ** (-1 - normal_frac(dtype)), normal_min(dtype)))


def _dot_product(node: Node, operands: Sequence[Array], references: list[Reference]) -> list[Estimate]:
    """Without `local_bound`, the specification pretends that each input is as large as the largest.

    That makes room for transforms such as Winograd's, but in a long sum it would hide a fault of several percent. So
    only noise is granted on that scale, and the worst case on the scale of the sum's own terms.
    """
    local_bounds = [reference.bound for reference in references]
    if not node.attrs.get("local_bound", True):
        local_bounds = list(
            oracle.dot_product_bounds(replace(node, attrs=node.attrs | {"local_bound": True}), operands)
        )
    estimates = []
    for reference, local_bound, output in zip(references, local_bounds, node.outputs, strict=True):
        info, dtype = reference.rule["dot_product_info"], output.dtype
        noise_in_units = DEVIATIONS * np.sqrt(_VARIANCE_PER_TERM * info["ksb"])
        unit, local_unit = _unit(reference.bound, dtype), _unit(local_bound, dtype)
        permitted = permitted_error(reference)
        bound = np.minimum(permitted, local_unit * info["abs_bound"] + unit * noise_in_units)
        may_overflow = ~np.isfinite(widen(narrow(np.asarray(reference.bound + permitted), dtype)))
        drift = _unit(np.abs(reference.value), dtype) * info["ksb"]  # equal terms are all rounded the same way
        error = Error(bound, local_unit * noise_in_units + drift).unknown_where(may_overflow)
        estimates.append(Estimate(reference.value, error))
    return estimates


def _cast_to_blocks(node: Node, x: Array, ulps: float) -> list[Estimate]:
    """An implementation may choose twice our scale. All of the error is booked to the values, under our scales."""
    results, dtype = oracle.evaluate(node, [x]), node.outputs[0].dtype.unscaled
    values, scales = to_blocks(widen(x), dtype)
    bound = (ulps + 1) * 2 * ulp(values / 2, dtype)
    if len(results) == 1:
        bound = bound * scales.repeat(BLOCK, -1)
    return [Estimate(results[0], Error.up_to(bound)), *map(Estimate, results[1:])]
