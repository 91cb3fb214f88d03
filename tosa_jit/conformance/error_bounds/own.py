"""The error that one operator may add, by the specification's accuracy rules."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tosa_jit import oracle
from tosa_jit.conformance import accuracy
from tosa_jit.conformance.error_bounds.estimate import DEVIATIONS, Error, Estimate
from tosa_jit.conformance.permitted import VARIANCE_PER_TERM, dot_product_unit, may_overflow, permitted_error
from tosa_jit.conformance.verifier import Reference, parameters
from tosa_jit.dtypes import BLOCK, Array, DType
from tosa_jit.ir import Node
from tosa_jit.spec.number_formats import narrow, to_blocks, ulp, widen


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
        bound = _permitted(reference) * (2 if output.dtype.is_mx else 1)  # such a reference is rounded already
        is_exact = ~np.isfinite(reference.value)
        if reference.rule.get("ulp_info", {}).get("ulp") == 0.5 and not output.dtype.is_mx:
            is_exact |= widen(narrow(reference.value, output.dtype)) == reference.value
        estimates.append(Estimate(reference.value, Error.up_to(np.where(is_exact, 0, bound))))
    return estimates


def _permitted(reference: Reference) -> Any:
    rule = reference.rule
    return permitted_error(rule["mode"], parameters(rule), DType[rule["data_type"]], reference.value, reference.bound)


def _dot_product(node: Node, operands: Sequence[Array], references: list[Reference]) -> list[Estimate]:
    """Without `local_bound`, the specification pretends that each input is as large as the largest.

    That makes room for transforms such as Winograd's, but in a long sum it would hide a fault of several percent. So
    only noise is granted on that scale, and the worst case on the scale of the sum's own terms.
    """
    local_bounds = [reference.bound for reference in references]
    if not node.attrs.get("local_bound", True):
        local_node = replace(node, attrs=node.attrs | {"local_bound": True})
        local_bounds = list(oracle.dot_product_bounds(local_node, operands))
    estimates = []
    for reference, local_bound, output in zip(references, local_bounds, node.outputs, strict=True):
        info, dtype = reference.rule["dot_product_info"], output.dtype
        noise_in_units = DEVIATIONS * np.sqrt(VARIANCE_PER_TERM * info["ksb"])
        unit, local_unit = dot_product_unit(reference.bound, dtype), dot_product_unit(local_bound, dtype)
        bound = np.minimum(_permitted(reference), local_unit * info["abs_bound"] + unit * noise_in_units)
        drift = dot_product_unit(np.abs(reference.value), dtype) * info["ksb"]  # equal terms all round the same way
        error = Error(bound, local_unit * noise_in_units + drift)
        is_free = may_overflow(reference.bound, info["abs_bound"], dtype)
        estimates.append(Estimate(reference.value, error.unknown_where(is_free)))
    return estimates


def _cast_to_blocks(node: Node, x: Array, ulps: float) -> list[Estimate]:
    """An implementation may choose twice our scale. All of the error is booked to the values, under our scales."""
    results, dtype = oracle.evaluate(node, [x]), node.outputs[0].dtype.unscaled
    values, scales = to_blocks(widen(x), dtype)
    bound = (ulps + 1) * 2 * ulp(values / 2, dtype)
    if len(results) == 1:
        bound = bound * scales.repeat(BLOCK, -1)
    return [Estimate(results[0], Error.up_to(bound)), *map(Estimate, results[1:])]
