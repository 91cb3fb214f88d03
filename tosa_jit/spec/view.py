"""A node as rules see it: operands, attributes and dimensions by name, with what is not yet known kept harmless."""

from typing import TYPE_CHECKING, Any

import numpy as np

from tosa_jit.dtypes import Array, DType, Shape
from tosa_jit.ir import DYNAMIC, Value

_HELD_WIDER = {DType.INT4, DType.INT48}


class _Unknown:
    """A number that is known only at run time. It absorbs arithmetic, equals everything and orders with nothing.

    A rule states when it is broken, so a rule that meets this number holds for now.
    """

    def _absorb(self, other: object = None) -> "_Unknown":
        return self

    def _never(self, other: object = None) -> bool:
        return False

    __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __neg__ = __and__ = __rand__ = _absorb
    __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = _absorb
    __lt__ = __le__ = __gt__ = __ge__ = __ne__ = __bool__ = _never

    def __eq__(self, other: object) -> bool:
        return True

    def __repr__(self) -> str:
        return "?"


UNKNOWN: Any = _Unknown()


class Undecided(Exception):
    """A rule asked for the shape of an unranked tensor, or for data that is missing, so it cannot be decided."""


class _Unranked:
    """Stands for an unranked operand."""

    data = None
    rank = size = UNKNOWN

    def __init__(self, value: Value) -> None:
        self.name, self.dtype, self.type = value.name, value.dtype, value.type

    @property
    def shape(self) -> Shape:
        raise Undecided


class View:
    """`n.input` is an operand (a list for a list operand), `n.axis` an attribute and `n.IH` a dimension."""

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...


def as_known(value: Value, rank: int | None = None) -> Any:
    """`value` with UNKNOWN for each dynamic dimension. An unranked one takes `rank`, if the operator fixes it."""
    if value.unranked:
        return _Unranked(value) if rank is None else Value(value.name, value.dtype, (UNKNOWN,) * rank)
    if DYNAMIC not in value.shape:
        return value
    return Value(value.name, value.dtype, tuple(UNKNOWN if size == DYNAMIC else size for size in value.shape))


def differ(left: Value, right: Value) -> bool:
    """Whether two values, as rules see them, cannot have the same type."""
    try:
        return left.dtype is not right.dtype or left.shape != right.shape
    except Undecided:
        return False


def broadcast(left: Shape, right: Shape) -> Shape:
    """The larger size on each axis. An unknown size gives way to any but 1."""
    return tuple(
        [
            b if (a is UNKNOWN and b > 1) or (a is not UNKNOWN and a == 1) else a
            for a, b in zip(left, right, strict=True)
        ]
    )


def clash(*shapes: Shape) -> bool:
    """Whether shapes of one rank cannot broadcast."""
    return any(len({size for size in sizes if size > 1}) > 1 for sizes in zip(*shapes, strict=True))


def scalar(operand: Value) -> Any:
    """The element of a one-element operand, or UNKNOWN if it is not constant."""
    return UNKNOWN if operand.data is None else np.asarray(operand.data).item(0)


def elements(operand: Value) -> list[Any]:
    """The elements of a shape operand, each UNKNOWN if it is not constant."""
    if operand.data is not None:
        return list(np.asarray(operand.data).tolist())
    if operand.shape[0] is UNKNOWN:
        raise Undecided
    return [UNKNOWN] * operand.shape[0]


def without_repeats(data: Array) -> Array:
    """A constant's data with each broadcast axis cut to one element, so that a huge splat costs nothing to check."""
    return np.asarray(data[tuple(slice(None if stride else 1) for stride in data.strides)])


def data_out_of_range(value: Value) -> str | None:
    """What is wrong, if an int4 or int48 constant holds an element that only its wider numpy type can."""
    dtype, data = value.dtype, value.data
    if dtype not in _HELD_WIDER or not isinstance(data, np.ndarray) or not data.size:
        return None
    stored = without_repeats(data)
    if max(~int(stored.min()), int(stored.max())) <= dtype.limits[1]:
        return None
    return f"'{value.name}' is {value.type}, but its data ranges from {stored.min()} to {stored.max()}"


# The edits from which a rule's `provoke` builds broken operands.


def reshaped(value: Value, shape: Shape) -> Value:
    """`value` with another shape. A constant repeats or drops elements to fill it."""
    return Value(value.name, value.dtype, shape, None if value.data is None else np.resize(value.data, shape))


def grown(value: Value, axis: int, by: int = 1) -> Value:
    shape = list(value.shape)
    shape[axis] += by
    return reshaped(value, tuple(shape))


def retyped(value: Value, dtype: DType) -> Value:
    return Value(value.name, dtype, value.shape, None if value.data is None else np.zeros(value.shape, dtype.numpy))


def holding(value: Value, items: Any) -> Value:
    """A constant in the place of the rank-1 operand `value`."""
    return Value(value.name, value.dtype, (len(items),), np.array(items).astype(value.dtype.numpy))


def changed(items: Any, index: int, item: int) -> tuple[int, ...]:
    return (*items[:index], item, *items[index + 1 :])
