"""The draft's operators on shapes. They are folded before a graph runs, so each declares its own arithmetic."""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from tosa_jit.dtypes import DType
from tosa_jit.errors import UnpredictableError
from tosa_jit.spec.common import AXIS, axis_within, shape_operand
from tosa_jit.spec.declare import Attribute, Limit, Operand, Operator, Rule
from tosa_jit.spec.layout import set_each
from tosa_jit.spec.view import UNKNOWN, View, elements, holding, scalar

_OUTPUT = [Operand("output", DType.SHAPE, "length")]
_PAIR = [shape_operand("input1", "L"), shape_operand("input2", "L")]
_LEAST, _MOST = DType.SHAPE.limits


def _length(name: str) -> list[Limit]:
    return [Limit(f"length({name})", "MAX_SHAPE_LEN", lambda n: getattr(n, name).shape)]


def _found(names: Sequence[str]) -> Callable[[View], str]:
    return lambda n: " and ".join(f"{name} is {elements(getattr(n, name))}" for name in names)


def _within(name: str, low: int, high: int = _MOST) -> Rule:
    return Rule(
        "shape_domain",
        f"every element of {name} must be " + (f"at least {low}" if high == _MOST else f"{low} to {high}"),
        when=lambda n: any(item < low or item > high for item in elements(getattr(n, name))),
        found=_found([name]),
        provoke=lambda n: set_each(n, name, lambda index: low - 1),
        error=UnpredictableError,
    )


def _elementwise(name: str, inputs: list[Operand], function: Callable[..., int], *rules: Rule) -> Operator:
    names = [operand.name for operand in inputs]

    def fold(n: View) -> list[int]:
        columns = zip(*(elements(getattr(n, name)) for name in names), strict=True)
        return [UNKNOWN if any(item is UNKNOWN for item in items) else function(*items) for items in columns]

    def provoke(n: View) -> list[dict[str, Any]]:
        return [{"input1": holding(n.input1, [_LEAST] * n.L), "input2": holding(n.input2, [x] * n.L)} for x in (1, -1)]

    fits = Rule(
        "result_overflows",
        "every result must fit int64",
        when=lambda n: any(item < _LEAST or item > _MOST for item in fold(n)),
        found=_found(names),
        provoke=provoke,
        error=UnpredictableError,
    )
    rules += (fits,) if name.startswith(("ADD", "SUB", "MUL", "DIV")) else ()
    return Operator(
        name, "shape", inputs, _OUTPUT, shape=lambda n: (n.L,), error_if=rules, limits=_length(names[0]), fold=fold
    )


def _quotient(a: int, b: int) -> int:
    """Truncated, as in the pseudocode, whatever the operator's name says."""
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def _bounds(n: View) -> str:
    return f"start is {scalar(n.start)}, size is {scalar(n.size)} and input has {n.L} elements"


def _bound_rule(name: str, demand: str, when: Callable[[View], Any], operand: str, wrong: int) -> Rule:
    return Rule(name, demand, when, _bounds, lambda n: [{operand: holding(getattr(n, operand), [wrong])}])


def _sliced(n: View) -> list[int]:
    start, size = scalar(n.start), scalar(n.size)
    return [UNKNOWN] if start is UNKNOWN or size is UNKNOWN else elements(n.input)[start : start + size]


def _unequal(n: View) -> bool:
    pairs = zip(elements(n.input1), elements(n.input2), strict=True)
    return any(a != b and not (n.allow_broadcast and 1 in (a, b)) for a, b in pairs)


_ONE = [shape_operand("input", "L")]
# The specification also forbids negative operands, but Arm's conformance tests have them.
_DIVISOR = Rule(
    "division_by_zero",
    "no element of input2 may be 0",
    when=lambda n: any(item is not UNKNOWN and item == 0 for item in elements(n.input2)),
    found=_found(["input2"]),
    provoke=lambda n: set_each(n, "input2", lambda index: 0),
    error=UnpredictableError,
)

OPERATORS = [
    _elementwise("ADD_SHAPE", _PAIR, operator.add),
    _elementwise("SUB_SHAPE", _PAIR, operator.sub),
    _elementwise("MUL_SHAPE", _PAIR, operator.mul),
    _elementwise("MAX_SHAPE", _PAIR, max),
    _elementwise("MIN_SHAPE", _PAIR, min),
    _elementwise("MOD_SHAPE", _PAIR, lambda a, b: a - b * _quotient(a, b), _DIVISOR),
    _elementwise("DIV_FLOOR_SHAPE", _PAIR, _quotient, _DIVISOR),
    _elementwise("DIV_CEIL_SHAPE", _PAIR, lambda a, b: _quotient(a, b) + (a % b != 0), _DIVISOR),
    _elementwise("EXP2_SHAPE", _ONE, lambda a: 1 << a, _within("input", 0, 62)),
    _elementwise("LOG2_CEIL_SHAPE", _ONE, lambda a: (a - 1).bit_length(), _within("input", 1)),
    _elementwise("LOG2_FLOOR_SHAPE", _ONE, lambda a: a.bit_length() - 1, _within("input", 1)),
    Operator(
        "DIM",
        "shape",
        [Operand("input1", "in_t", min_rank=1)],
        _OUTPUT,
        attrs=[AXIS],
        shape=lambda n: (1,),
        error_if=[axis_within("input1")],
        fold=lambda n: [n.input1.shape[n.axis]],
    ),
    Operator(
        "CONCAT_SHAPE",
        "shape",
        [Operand("input", DType.SHAPE, min_rank=1, constant=True, variadic=True)],
        _OUTPUT,
        shape=lambda n: (sum(value.shape[0] for value in n.input),),
        error_if=[
            Rule(
                "input_list_empty",
                "there must be at least one, and none may be empty",
                when=lambda n: not n.input or any(value.shape[0] < 1 for value in n.input),
                found=lambda n: f"the inputs are ({', '.join(value.type for value in n.input)})",
                provoke=lambda n: [{"input": []}, {"input": [*n.input, holding(n.input[0], [])]}],
            )
        ],
        limits=[Limit("input", "MAX_TENSOR_LIST_SIZE", lambda n: [len(n.input)]), *_length("output")],
        fold=lambda n: [item for value in n.input for item in elements(value)],
    ),
    Operator(
        "SLICE_SHAPE",
        "shape",
        [*_ONE, *(Operand(name, DType.INT32, "1", constant=True, sizing=True) for name in ("start", "size"))],
        _OUTPUT,
        shape=lambda n: (scalar(n.size),),
        error_if=[
            _bound_rule("size_below_one", "size must be at least 1", lambda n: scalar(n.size) < 1, "size", 0),
            _bound_rule("start_negative", "start must be at least 0", lambda n: scalar(n.start) < 0, "start", -1),
            _bound_rule(
                "slice_out_of_bounds",
                "start + size must not exceed the input",
                lambda n: scalar(n.start) + scalar(n.size) > n.L,
                "start",
                1000,
            ),
        ],
        limits=_length("input"),
        fold=_sliced,
    ),
    Operator(
        "ASSERT_EQUAL_SHAPE",
        "shape",
        _PAIR,
        [],
        attrs=[Attribute("allow_broadcast", bool, False)],
        error_if=[
            Rule(
                "shapes_differ",
                "their elements must be equal, or with allow_broadcast 1",
                when=_unequal,
                found=_found(["input1", "input2"]),
                provoke=lambda n: set_each(n, "input2", lambda index: 99),
            )
        ],
        limits=_length("input1"),
    ),
]
