"""Rules that `validate` reports, but that stop no run before it starts.

Most are REQUIREs on data, which the kernels check, in the cases where constants already decide them. The rest are
forms that MLIR's converters write and that run here, although TOSA forbids them.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from tosa_jit.dtypes import Array, DType
from tosa_jit.errors import InvalidGraphError, RuleError, UnpredictableError
from tosa_jit.spec.declare import Rule
from tosa_jit.spec.view import UNKNOWN, Undecided, View, elements, scalar, without_repeats


def _finding(
    name: str, demand: str, find: Callable[[View], str | None], error: type[RuleError] = UnpredictableError
) -> Rule:
    """`find` describes what breaks the rule, if anything does."""
    return Rule(name, demand, find, lambda n: str(find(n)), provoke=lambda n: [], blocks=False, error=error)


def _constant(n: View, operand: str) -> Array:
    """Lazy data is not generated for this."""
    data = getattr(n, operand).data
    if not isinstance(data, np.ndarray):
        raise Undecided
    return without_repeats(data)


def _holds(operand: str, is_bad: Callable[[View, Array], Any]) -> Callable[[View], str | None]:
    def find(n: View) -> str | None:
        data = _constant(n, operand)
        with np.errstate(invalid="ignore"):
            bad = data[is_bad(n, data)]
        return f"{operand} holds {bad[0]}" if bad.size else None

    return find


def _overflow(operation: Callable[..., Array], *operands: str) -> Rule:
    def find(n: View) -> str | None:
        if not n.output.dtype.is_int:
            return None
        arrays = [_constant(n, operand) for operand in operands]
        if np.broadcast(*arrays).size > max(array.size for array in arrays):
            raise Undecided  # it would cost more than the constants did
        wide = object if n.output.dtype is DType.INT64 else np.int64
        result = operation(*(array[None].astype(wide) for array in arrays))
        low, high = n.output.dtype.limits
        bad = result[(result < low) | (result > high)]
        return f"the constants give {bad[0]}" if bad.size else None

    return _finding("result_overflows", "the result must fit its type", find)


def _outside_rows(n: View, indices: Array) -> Array:
    rows = n.K - (scalar(n.row_count) - 1 if hasattr(n, "row_count") else 0)
    return indices < 0 if rows is UNKNOWN else np.asarray((indices < 0) | (indices >= rows))


def _repeated_index(n: View) -> str | None:
    if n.W > n.K:
        return f"it writes {n.W} rows into {n.K}"
    ordered = np.sort(_constant(n, "indices"))
    repeats = ordered if ordered.shape[1] < n.indices.shape[1] else ordered[:, 1:][np.diff(ordered) == 0]
    return f"indices holds {repeats.flat[0]} twice" if repeats.size else None


def _inferred_size(operand: str) -> Rule:
    def find(n: View) -> str | None:
        sizes = elements(getattr(n, operand))
        return f"{operand} is {sizes}" if any(size < 0 for size in sizes) else None

    return _finding("size_inferred", "TOSA has no size of -1", find, InvalidGraphError)


_SHIFT = _finding(
    "shift_out_of_range",
    "a shift must be at least 0 and less than the bits of its type",
    _holds("input2", lambda n, shifts: (shifts < 0) | (shifts >= n.input2.dtype.bits)),
)
_INDEX = _finding("index_out_of_range", "every index must name a row that exists", _holds("indices", _outside_rows))

FINDINGS: dict[str, list[Rule]] = {
    "ABS": [_overflow(np.abs, "input1")],
    "ADD": [_overflow(np.add, "input1", "input2")],
    "SUB": [_overflow(np.subtract, "input1", "input2")],
    "INTDIV": [
        _finding("division_by_zero", "no divisor may be zero", _holds("input2", lambda n, data: data == 0)),
        _overflow(lambda dividends, divisors: np.where(divisors == -1, -dividends, 0), "input1", "input2"),
    ],
    "ARITHMETIC_RIGHT_SHIFT": [_SHIFT],
    "LOGICAL_LEFT_SHIFT": [_SHIFT],
    "LOGICAL_RIGHT_SHIFT": [_SHIFT],
    "POW": [
        _finding(
            "pow_domain",
            "a base must be finite and at least 0",
            _holds("input1", lambda n, bases: (bases < 0) | ~np.isfinite(bases)),
        ),
        _finding("pow_domain", "an exponent must be finite", _holds("input2", lambda n, data: ~np.isfinite(data))),
    ],
    "CAST": [
        _finding(
            "cast_of_nan",
            "a NaN must not be cast to an integer",
            _holds("input", lambda n, data: n.output.dtype.is_int and data != data),
        )
    ],
    "GATHER": [_INDEX],
    "ROW_GATHER": [_INDEX],
    "SCATTER": [_INDEX, _finding("index_repeated", "no row may be written twice", _repeated_index)],
    "RESHAPE": [_inferred_size("shape")],
    "SLICE": [_inferred_size("size")],
}
