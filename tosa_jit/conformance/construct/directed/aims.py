"""The table of aims, and the sketch on which each builds its case."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, cycle
from typing import Any, NamedTuple, TypeVar

from tosa_jit.conformance.construct.case import Case
from tosa_jit.conformance.construct.choices import Choices
from tosa_jit.conformance.construct.data import domain_of
from tosa_jit.conformance.construct.sketch import Sketch, as_list
from tosa_jit.conformance.construct.steps import leading
from tosa_jit.conformance.construct.style import Style
from tosa_jit.conformance.target import WEIGHTS
from tosa_jit.datagen import Choice, Fixed, Lazy, Random, Runs
from tosa_jit.datagen.values import Number
from tosa_jit.dtypes import DType, Shape
from tosa_jit.ir import Value
from tosa_jit.spec import Operator, Row

F = TypeVar("F", bound=Callable[..., Case])
_MODEST = 4  # floats up to this overflow in no operator


class AimedSketch(Sketch):
    """A case of one operator and one type row. `dtype` is the leading operand's type, and `result` the output's."""

    def __init__(self, choices: Choices, operator: Operator, row: Row) -> None:
        super().__init__(choices, Style())
        self.operator, self.op, self.row = operator, operator.name, row
        self.dtype, self.result = Types.of(operator, row)

    def past(self, size: int) -> int:
        """An odd size a little above `size`. The excess fills one vector of 32 lanes, and part of another."""
        return size + 2 * self.choices.integer(17, 30) + 1

    def random(self, shape: Shape, low: Number, high: Number, dtype: DType | None = None) -> Random:
        return Random(shape, dtype or self.dtype, self.choices.seed(), low, high)

    def magnitudes(self, shape: Shape, low: Number, high: Number, dtype: DType | None = None) -> Random:
        return Random(shape, dtype or self.dtype, self.choices.seed(), low, high, every_magnitude=True)

    def varied(self, shape: Shape, dtype: DType | None = None, position: int = 0) -> Random:
        """Data in which a misplaced element shows, and on which the operator is defined."""
        dtype = dtype or self.dtype
        low, high, _ = domain_of(self.op, position, dtype, shape)
        if dtype.is_float:
            low, high = max(low, -_MODEST), min(high, _MODEST)
        return self.random(shape, low, high, dtype)

    def choice(self, shape: Shape, values: Sequence[Number], dtype: DType | None = None) -> Choice:
        return Choice(shape, dtype or self.dtype, values, self.choices.seed())

    def listed(self, values: Sequence[Number], dtype: DType | None = None) -> Fixed:
        return Fixed((len(values),), dtype or self.dtype, values)

    def runs(self, shape: Shape, runs: Sequence[tuple[Number, int]], dtype: DType | None = None) -> Runs:
        """From pairs of a value and its count."""
        return Runs(shape, dtype or self.dtype, *zip(*runs, strict=True))

    def constant(self, data: Lazy) -> Value:
        return self.add(data, data.element, constant=True)

    def case(self, *operands: Any, **attrs: Any) -> Case:
        """Apply the operator. Descriptions become inputs, but for weights and compile-time constants."""
        declared = chain(self.operator.inputs, cycle(self.operator.inputs[-1:]))  # the last may be a list
        values = [
            self.add(data, data.element, operand.constant or operand.name in WEIGHTS)
            if isinstance(data, Lazy)
            else data
            for operand, data in zip(declared, operands, strict=False)
        ]
        if self.operator.has_acc_type:
            attrs["acc_type"] = self.row.types["acc_t"]
        if any(attr.name == "local_bound" for attr in self.operator.attrs):
            attrs.setdefault("local_bound", True)  # the tighter of the two rules
        if self.op == "CONST":
            return self.finish([self.constant(operands[0])])
        outputs = self.builder.op(self.op, *values, dtype=self.result, **attrs)
        return self.finish(as_list(outputs))


class Types(NamedTuple):
    """Of a row's leading operand and its first output. An operator without type rows is tested on int32."""

    dtype: DType
    result: DType

    @classmethod
    def of(cls, operator: Operator, row: Row) -> "Types":
        if not row.types or operator.family == "variable":
            dtype = next(iter(row.types.values()), DType.INT32)
            return cls(dtype, dtype)
        return cls(leading(operator).dtypes(row)[0], operator.outputs[0].dtypes(row)[0])


class Aim(NamedTuple):
    """One kind of directed case. `name` goes into the names of its tests."""

    name: str
    applies: Callable[[Types], bool]
    function: Callable[..., Case]
    arguments: tuple[Any, ...]

    def build(self, choices: Choices, operator: Operator, row: Row) -> Case:
        return self.function(AimedSketch(choices, operator, row), *self.arguments)


_AIMS: dict[str, list[Aim]] = defaultdict(list)


def aim(
    ops: str, applies: Callable[[Types], bool] = lambda _: True, variants: Mapping[str, Any] | None = None
) -> Callable[[F], F]:
    """Register a function that builds a case on a sketch, for the operators `ops` and the rows that `applies` picks.

    With `variants`, there is an aim for each, and the function gets its value as a second argument.
    """

    def register(function: F) -> F:
        named = {f"{function.__name__}_{name}": (value,) for name, value in (variants or {}).items()}
        for op in ops.split():
            for name, arguments in (named or {function.__name__: ()}).items():
                _AIMS[op].append(Aim(name, applies, function, arguments))
        return function

    return register


def aims_of(operator: Operator, row: Row) -> list[Aim]:
    """The MX formats of the draft have none."""
    if operator.name not in _AIMS or any(dtype.is_mx for dtype in row.types.values()):
        return []
    types = Types.of(operator, row)
    return [each for each in _AIMS[operator.name] if each.applies(types)]


def integers(types: Types) -> bool:
    return types.dtype.is_int


def floats(types: Types) -> bool:
    return types.dtype.is_float


def integers_and_bools(types: Types) -> bool:
    return not types.dtype.is_float


def having(*dtypes: DType) -> Callable[[Types], bool]:
    return lambda types: types.dtype in dtypes


NAN_MODES = {"propagate": "PROPAGATE", "ignore": "IGNORE"}
SIGNS = {"positive": 1, "negative": -1}
