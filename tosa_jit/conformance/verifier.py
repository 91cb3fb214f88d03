"""Judges a tensor against a reference by one of the specification's accuracy rules.

A rule is an entry of `meta.compliance.tensors` in a test's `desc.json`, in Arm's schema.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tosa_jit.blocks import scale_shape
from tosa_jit.conformance.permitted import VARIANCE_PER_TERM, dot_product_unit, may_overflow, permitted_error
from tosa_jit.dtypes import BLOCK, Array, DType
from tosa_jit.errors import FormatError
from tosa_jit.kernels.runtime.floatmode import default_float_mode
from tosa_jit.oracle.numerics import zero_extend
from tosa_jit.spec.number_formats import from_blocks, normal_max, normal_min, saturates, ulp, widen

Rule: TypeAlias = dict[str, Any]
FLUSHING_TYPES = (DType.FP16, DType.BF16, DType.FP32)  # their subnormals may be replaced by zero
MODES_WITH_BOUNDS = ("ABS_ERROR", "DOT_PRODUCT", "FP_SPECIAL", "FROM_BLOCK", "PRECOMPUTED", "RESCALE_INEXACT")
_PIECE = 1 << 13  # elements


class Reference(NamedTuple):
    """What one output is judged against. A float `value` is fp64; `bound` is there for `MODES_WITH_BOUNDS`.

    `scale` is there if the output holds the values of blocks.
    """

    rule: Rule
    value: Array
    bound: Array | None = None
    scale: Array | None = None


class Failure(NamedTuple):
    """Why a tensor was rejected. The other fields are set when single elements are at fault, and show the first."""

    message: str
    wrong: int = 0  # how many elements
    position: tuple[int, ...] | None = None
    actual: float | None = None
    expected: float | None = None
    bound: float | None = None

    def __str__(self) -> str:
        return self.message


@default_float_mode()
def verify(actual: Array, reference: Reference, scale: Array | None = None) -> Failure | None:
    """Return why `actual` breaks the reference's rule, or None if it meets it. `scale` goes with values of blocks."""
    rule, expected = reference.rule, reference.value
    if scale is not None and reference.scale is not None:
        if failure := verify(scale, scale_reference(reference)):
            return failure._replace(message=f"its scales: {failure}")
        if actual.shape == expected.shape and expected.size == BLOCK * scale.size:
            with np.errstate(all="ignore"):  # values are judged under the scales that came with them
                expected = from_blocks(expected, reference.scale / widen(scale))
                expected = np.where(np.isnan(reference.scale).repeat(BLOCK, -1), widen(actual), expected)
    try:
        dtype, mode = DType[rule["data_type"]], rule["mode"]
        check = _CHECKS[mode]
        if (actual.dtype, actual.shape) != (dtype.numpy, expected.shape):
            return Failure(f"expected {dtype.numpy}{list(expected.shape)}, found {actual.dtype}{list(actual.shape)}")
        if mode in MODES_WITH_BOUNDS and (reference.bound is None or reference.bound.shape != expected.shape):
            raise FormatError(f"mode {mode} needs a bounds tensor of shape {list(expected.shape)}")
        if not dtype.is_float and mode not in ("EXACT", "RESCALE_INEXACT"):
            raise FormatError(f"mode {mode} is for floats, not {dtype}")
        with np.errstate(all="ignore"):
            if not dtype.is_float and mode == "EXACT":
                return elements_failure(mode, actual == expected, actual, expected, 0)
            dtype = DType.FP64 if dtype.is_block_scaled else dtype  # `widen` applies the scales
            return _in_pieces(check, _Task(mode, parameters(rule), dtype, actual, expected, reference.bound, []))
    except KeyError as error:
        raise FormatError(f"the compliance rule {rule} has a missing or unknown {error}") from None
    except (TypeError, AttributeError, ZeroDivisionError, OverflowError) as error:
        raise FormatError(f"the compliance rule {rule} is malformed: {error}") from None


def parameters(rule: Rule) -> dict[str, Any]:
    """Those of the rule's mode, such as `ulp_info`."""
    info: dict[str, Any] = rule.get(f"{rule['mode'].lower()}_info", {})
    return info


def scale_rule(rule: Rule) -> Rule:
    """The rule for the scales of an output whose values have `rule`."""
    scales = {key: item for key, item in rule.items() if key != "scale_tensor_name"} | {"data_type": "FP8UE8M0"}
    scales |= {"shape": list(scale_shape(rule["shape"]))} if "shape" in rule else {}
    return scales | ({"ulp_info": {"ulp": 1.0}} if "ulp_info" in rule else {})


def scale_reference(reference: Reference) -> Reference:
    assert reference.scale is not None
    return Reference(scale_rule(reference.rule), reference.scale)


def elements_failure(mode: str, right: Any, actual: Array, expected: Array, bound: Any) -> Failure | None:
    """Describe the elements where `right` is false, if there are any."""
    wrong = actual.size - int(np.count_nonzero(right))
    if not wrong:
        return None
    position = tuple(int(i) for i in np.unravel_index(np.argmin(right), actual.shape))
    found, wanted, limit = (np.broadcast_to(x, actual.shape)[position].item() for x in (actual, expected, bound))
    return _worded(mode, actual.size, Failure("", wrong, position, found, wanted, limit))


def _worded(mode: str, size: int, failure: Failure) -> Failure:
    _, wrong, position, found, wanted, limit = failure
    message = f"{wrong} of {size} elements break rule {mode}; the first, at {list(position or ())}, is {found}"
    return failure._replace(message=f"{message}, expected {wanted} within {limit:.6g}")


class _Task(NamedTuple):
    """A tensor, or a piece of one, with all that it is judged by."""

    mode: str
    info: dict[str, Any]
    dtype: DType
    actual: Array
    expected: Array
    bound: Any
    errors: list[tuple[float, float]]  # of a dot product: their sum and the sum of their squares, for each piece

    def settled(self, right: Any) -> bool:
        """Whether a quick test, which accepts only what the rule does, leaves nothing but matching NaNs."""
        return bool((right | (np.isnan(self.actual) & np.isnan(self.expected))).all())

    def failure(self, right: Any, bound: Any) -> Failure | None:
        return elements_failure(self.mode, right, self.actual, self.expected, bound)


def _in_pieces(check: Callable[[_Task], Failure | None], task: _Task) -> Failure | None:
    """Judge the widened elements a piece at a time, so that the temporaries stay in the cache."""
    arrays = [x.reshape(-1) for x in (task.actual, task.expected, task.bound) if x is not None]
    size, first, wrong = task.actual.size, None, 0
    if size > _PIECE:  # once glibc has freed a block this large, it stops returning each piece's memory to the system
        np.empty(64 * _PIECE)
    for start in range(0, size, _PIECE):
        actual, expected, *bound = (widen(x[start : start + _PIECE]) for x in arrays)
        if failure := check(task._replace(actual=actual, expected=expected, bound=bound[0] if bound else None)):
            assert failure.position
            position = np.unravel_index(start + failure.position[0], task.actual.shape)
            first, wrong = first or failure._replace(position=tuple(map(int, position))), wrong + failure.wrong
    if first:
        return _worded(task.mode, size, first._replace(wrong=wrong))
    return _statistics(task) if task.errors else None


def _within(task: _Task, above: Any, below: Any = None) -> Failure | None:
    """The specification's `tosa_reference_check_fp_bnd`. `below` is the error allowed towards zero, if it differs."""
    dtype, below = task.dtype, above if below is None else below
    actual, expected = task.actual * (1.0 - 2.0 * (task.expected < 0)), np.abs(task.expected)
    high, low = expected + above, expected - below
    if task.settled((low <= actual) & (actual <= high)):
        return None
    if saturates(dtype):
        top = np.where((task.expected < 0) & (dtype is DType.MXINT8), 2, normal_max(dtype))
        right = (np.minimum(low, top) <= actual) & (actual <= high)
        return task.failure(right | np.isnan(expected), above)
    high = np.where(high > normal_max(dtype), np.inf, high)
    low = np.where(np.abs(low) > normal_max(dtype), low * np.inf, low)
    right = (low <= actual) & (actual <= high)
    if dtype in FLUSHING_TYPES:
        right |= (actual == 0) & (low < normal_min(dtype))
    if dtype is DType.FP8E4M3:  # it has no infinity
        right |= np.isnan(actual) & (high == np.inf)
    any_will_do = dtype is DType.FP8UE8M0 and task.mode == "ULP"  # for a block that holds an infinity or NaN
    right = np.where(np.isnan(expected), np.isnan(actual) | any_will_do, right | ~np.isfinite(above))
    return task.failure(right, np.where(actual < expected, below, above))


def _ulps(task: _Task) -> Failure | None:
    above, below = task.info["ulp"], task.info.get("ulp_lower") or task.info["ulp"]
    is_lenient = task.dtype is DType.FP32 and min(above, below) >= 0.5
    if is_lenient and task.settled(task.expected.astype(np.float32) == task.actual):  # correctly rounded
        return None
    is_normal = np.isfinite(task.expected) & (np.abs(task.expected) >= normal_min(DType.FP64))
    is_normal |= task.dtype is DType.MXINT8
    unit = np.where(is_normal, ulp(task.expected, task.dtype), 0)
    return _within(task, unit * above, unit * below)


def _permitted(task: _Task) -> Failure | None:
    return _within(task, permitted_error(task.mode, task.info, task.dtype, task.expected, task.bound))


def _dot_product(task: _Task) -> Failure | None:
    info, dtype, bound = task.info, task.dtype, task.bound
    limit = info.get("abs_bound", 2 * info["ksb"])
    free, unit = may_overflow(bound, limit, dtype), dot_product_unit(bound, dtype)
    error = np.where(free | np.isnan(task.expected) | (bound == 0), 0, (task.actual - task.expected) / unit)
    right = np.where(bound == 0, (task.expected == 0) & (task.actual == 0), np.abs(error) <= limit)
    task.errors.append((error.sum(), np.square(error).sum()))
    return task.failure(np.where(np.isnan(task.expected), np.isnan(task.actual), right), unit * limit)


def _statistics(task: _Task) -> Failure | None:
    """The limits on the bias and the variance of a dot product's errors."""
    info, size = task.info, task.actual.size
    variance = info.get("variance_error_bound", VARIANCE_PER_TERM * info["ksb"])
    total, squares = np.sum(task.errors, 0)
    bias, most_bias = abs(total), math.sqrt(10 * variance * size)
    if 3 <= info["s"] <= 5 and bias > most_bias:
        return Failure(f"the errors break rule DOT_PRODUCT: their sum is {bias:.6g}, above {most_bias:.6g}")
    if squares > variance * size:
        return Failure(f"the errors break rule DOT_PRODUCT: variance {squares / size:.6g} is above {variance:.6g}")
    return None


def _special_values(task: _Task) -> Failure | None:
    """Only the kind of each value counts. The bound is NaN where multiplying the padding gives NaN."""
    actual, expected = task.actual, task.expected
    same_kind = (np.isfinite(actual) == np.isfinite(expected)) & (np.signbit(actual) == np.signbit(expected))
    right = ((actual == 0) & (expected == 0)) | (same_kind & ~np.isnan(actual)) | np.isnan(task.bound)
    return task.failure(np.where(np.isnan(expected), np.isnan(actual), right), np.inf)


def _rescale_inexact(task: _Task) -> Failure | None:
    """The reference holds the least value allowed and the bound the greatest."""
    actual, low, high = (
        zero_extend(x, task.dtype) if task.info["unsigned_data"] else x
        for x in (task.actual, task.expected, task.bound)
    )
    return elements_failure(task.mode, (low <= actual) & (actual <= high), actual, (low + high) / 2, (high - low) / 2)


_CHECKS: dict[str, Callable[[_Task], Failure | None]] = {
    **dict.fromkeys(("ABS_ERROR", "EXACT", "FROM_BLOCK", "MAX_RELATIVE", "PRECOMPUTED", "REDUCE_PRODUCT"), _permitted),
    "DOT_PRODUCT": _dot_product,
    "FP_SPECIAL": _special_values,
    "RESCALE_INEXACT": _rescale_inexact,
    "ULP": _ulps,
}
