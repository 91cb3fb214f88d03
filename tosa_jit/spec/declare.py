"""The records in which operators are declared."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from typing import Any, TypeAlias

from tosa_jit.dtypes import DType, Shape
from tosa_jit.errors import InvalidGraphError, RuleError
from tosa_jit.ir import Node, Value, Version
from tosa_jit.spec.draft_rows import draft_rows, tolerated_rows
from tosa_jit.spec.features import V1_0
from tosa_jit.spec.type_rows import Row
from tosa_jit.spec.view import View

ANY_RANK = 1 << 30  # levels limit ranks, operators do not
# Arm's conformance suite wants a higher rank refused, whatever the level, by the reductions and some layout operators.
SUITE_RANK = 6
Edit: TypeAlias = dict[str, Any]  # new operands and attributes, by name


class Operand:
    """An input or output.

    type      a column of the operator's type rows, a DType, several to choose from, or None for any tensor type
    dims      names of the dimensions, which fix the rank. Inputs that share a name must agree in size.
    constant  a compile-time constant, unless EXT-DYNAMIC is present
    variadic  a list of tensors; it comes last
    default   the element that the builder supplies if the operand is left out
    sizing    a tensor whose elements decide a shape, as those of a shape operand do
    scales    the operand whose block scales this one holds. It is absent in a row that lacks its column.
    """

    def __init__(
        self,
        name: str,
        type: str | DType | tuple[DType, ...] | None,
        dims: str = "",
        *,
        min_rank: int = 0,
        max_rank: int = ANY_RANK,
        constant: bool = False,
        variadic: bool = False,
        default: int | None = None,
        sizing: bool = False,
        scales: str = "",
    ) -> None:
        self.sizing, self.scales = sizing, scales
        self.name, self.type, self.constant, self.variadic, self.default = name, type, constant, variadic, default
        self.dims = tuple(dims.split(",")) if dims else ()
        self.rank = len(self.dims) or None
        self.min_rank, self.max_rank = self.rank or min_rank, self.rank or max_rank

    def dtypes(self, row: Row) -> tuple[DType, ...]:
        """The element types that this operand may have in `row`; none if any will do."""
        if isinstance(self.type, str):
            if self.scales and self.type not in row.types:
                return ()
            dtype = row.types[self.type]
            return (DType.FP32 if dtype.is_block_scaled and self.constant and self.rank == 1 else dtype,)  # zero points
        return (self.type,) if isinstance(self.type, DType) else self.type or ()


@dataclass(frozen=True, slots=True)
class Attribute:
    """An attribute, whose `type` is the Python type of its value in a node.

    `tuple` holds int32 values, `length` of them if that is given. `float` stands for a number of the input's element
    type. A `str` with `choices` is an enumeration, which maps each name to the extension that it needs, if any.
    A `DType` is the column `acc_t` of the type rows. Without a `default`, users must give the attribute.
    One that came after TOSA 1.0 may be left out of a node, and needs the version `since` unless it has its default.
    """

    name: str
    type: type
    default: Any = None
    length: int | None = None
    choices: Mapping[str, str | None] = field(default_factory=dict)
    since: Version = V1_0


@dataclass(frozen=True, slots=True)
class Rule:
    """A named condition that makes a node illegal.

    demand   what must hold, to end a message and for the manual
    when     true if the rule is broken
    found    the values, as a format string over `n` or a function
    provoke  edits of a valid node, each of which is likely to break this rule and no earlier one
    blocks   later rules rely on this one
    since    the first version in which a node can break it
    """

    name: str
    demand: str
    when: Callable[[View], Any]
    found: str | Callable[[View], str]
    provoke: Callable[[View], Iterable[Edit]]
    blocks: bool = True
    error: type[RuleError] = InvalidGraphError
    since: Version = V1_0

    def describe(self, n: View) -> str:
        return self.found.format(n=n) if isinstance(self.found, str) else self.found(n)

    def explain(self, n: View) -> str:
        return f"{self.describe(n)}, but {self.demand}"


@dataclass(frozen=True, slots=True)
class Limit:
    """A LEVEL_CHECK: no number that `measure` gives may exceed the level's `limit`. `subject` is LLVM's word."""

    subject: str
    limit: str
    measure: Callable[[View], Iterable[int]]


@dataclass(frozen=True, eq=False)
class Operator:
    """All that the specification says of an operator, but for its arithmetic.

    family    operators of one family take the same kind of arguments, so their test cases are built alike
    stable    the type rows of TOSA 1.0. `rows` adds those of `draft_rows`, which no 1.0 graph waits for.
    shape     the shape of every output but block scales, given that `error_if` holds
    results   in place of `shape`: values whose types the outputs have. With neither, outputs are as declared.
    error_if  in order, after the checks of counts, attributes, types, ranks and named dimensions
    require   REQUIRE conditions that constant operands decide. Kernels enforce them; `validate` reports them too.
    fold      the elements of a shape operator's result, which may be UNKNOWN
    revised   the declaration that holds from the 1.1 draft on, if that allows more shapes
    """

    name: str
    family: str
    inputs: Sequence[Operand]
    outputs: Sequence[Operand]
    stable: Sequence[Row] = ()
    attrs: Sequence[Attribute] = ()
    shape: Callable[[View], Shape] | None = None
    results: Callable[[Node], Sequence[Value]] | None = None
    error_if: Sequence[Rule] = ()
    require: Sequence[Rule] = ()
    limits: Sequence[Limit] = ()
    fold: Callable[[View], Sequence[int]] | None = None
    revised: "Operator | None" = None

    @cached_property
    def rows(self) -> tuple[Row, ...]:
        known = [row.types for row in self.stable]
        return (*self.stable, *(row for row in draft_rows(self.name) if row.types not in known))

    @cached_property
    def runnable_rows(self) -> tuple[Row, ...]:
        return self.rows + tolerated_rows(self.name)

    @cached_property
    def operands(self) -> tuple[Operand, ...]:
        return (*self.inputs, *self.outputs)

    @cached_property
    def operand_names(self) -> tuple[str, ...]:
        return tuple(operand.name for operand in self.operands)

    @cached_property
    def is_variadic(self) -> bool:
        return any(operand.variadic for operand in self.operands)

    @cached_property
    def has_acc_type(self) -> bool:
        return any(attr.type is DType for attr in self.attrs)

    @cached_property
    def scales_are_optional(self) -> bool:
        return any(operand.scales for operand in self.operands) and any("scale_t" not in row.types for row in self.rows)

    @cached_property
    def signatures(self) -> dict[tuple[DType, ...], Row]:
        """Each row, keyed by the element types of the typed operands in order, then `acc_type` if there is one."""
        return self._keyed(self.runnable_rows)

    @cached_property
    def stable_signatures(self) -> dict[tuple[DType, ...], Row]:
        return self._keyed(self.stable)

    def _keyed(self, rows: Sequence[Row]) -> dict[tuple[DType, ...], Row]:
        found: dict[tuple[DType, ...], Row] = {}
        for row in rows:
            columns = [dtypes for operand in self.operands if (dtypes := operand.dtypes(row))]
            for key in product(*columns, *([[row.types["acc_t"]]] if self.has_acc_type else [])):
                found.setdefault(key, row)
        return found
