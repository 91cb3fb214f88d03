"""Lazy lane-wise expressions that track the range of every integer.

Ranges remove checks and clamps that cannot act. A Python number used as an operand becomes part of the kernel, so
whatever comes from a graph goes through `param`, and the kernel serves every graph of the same form.
"""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from tosa_jit.dtypes import Array, Shape
from tosa_jit.graph.plan.checks import Check
from tosa_jit.graph.plan.ranges import EXACT_RANGE, Range
from tosa_jit.graph.plan.views import Buffer, Storage, View, allocate, constant
from tosa_jit.kernels.lanes import LIMITS, NUMPY, Lane, is_float

Operand: TypeAlias = "Expr | int | float"
_HEAVIEST = 1 << 20
_SCANNED = 1 << 16  # constants up to this size are scanned for their range
# Roughly how many vector instructions an operation takes, where that is not one.
_INSTRUCTIONS = {"param": 0, "literal": 0, "bits": 0, "mulhi": 5, "div": 10, "sqrt": 10, "look_up": 12, "clz": 14}
_INSTRUCTIONS |= {"check": 3, "take": 4, "encode": 8, "decode": 3, "exp": 18, "log": 35, "sigmoid": 24, "tanh": 30}
_INSTRUCTIONS |= {"erf": 28, "sin": 35, "cos": 35, "pow": 130}
_SHAPED = frozenset({"load", "take", "position"})  # their detail is a view with the expression's own axes


class Expr:
    """A value that never changes once it is made. Its views broadcast: they may have axes of size 1.

    `op` is the name of an `elementwise.Operation`, or "element" for the argument of a template.
    """

    __slots__ = (
        "_derived",
        "_views",
        "args",
        "checked",
        "detail",
        "high",
        "is_constant",
        "is_fixed",
        "lane",
        "low",
        "op",
        "weight",
    )

    def __init__(self, op: str, lane: Lane, args: tuple["Expr", ...], detail: Any = None, span: Range | None = None):
        self.op, self.lane, self.args, self.detail = op, lane, args, detail
        self.low, self.high = span or LIMITS.get(lane, (0, 1))
        self.checked = op == "check"
        self.is_constant = op in ("param", "literal")
        # Whether it has the same value on every run, and nothing in it can fail.
        self.is_fixed: bool = detail.buffer.is_fixed if type(detail) is View else not self.checked
        self.weight = 1  # at least the number of nodes, up to a limit
        self._derived: tuple[str | int, Expr] | None = None
        self._views: tuple[View, ...] | None = None
        for arg in args:
            self.checked |= arg.checked
            self.is_fixed &= arg.is_fixed
            self.weight = min(self.weight + arg.weight, _HEAVIEST)

    @property
    def magnitude(self) -> int:
        return max(-self.low, self.high)

    def within(self, low: int, high: int) -> bool:
        return low <= self.low and self.high <= high

    def known(self) -> Array | None:
        """The value, if it is a scalar or a constant of the graph."""
        if self.is_constant:
            return np.array(self.detail, NUMPY[self.lane])
        return self.detail.known() if self.op == "load" else None

    def assume(self, low: int, high: int) -> "Expr":
        """The same value, with a range that the caller has proved."""
        if self.within(low, high) or high < self.low or self.high < low:
            return self
        return Expr(self.op, self.lane, self.args, self.detail, (max(low, self.low), min(high, self.high)))

    def nodes(self) -> list["Expr"]:
        """Every distinct node, operands first."""
        return list(self._visit({})) if self.args else [self]

    def _visit(self, seen: dict["Expr", None]) -> dict["Expr", None]:
        for arg in self.args:
            if arg not in seen:
                arg._visit(seen)
        seen[self] = None
        return seen

    def views(self) -> tuple[View, ...]:
        """Those that have its axes, in the order of `nodes`."""
        if self._views is None:
            self._views = tuple([node.detail for node in self.nodes() if node.op in _SHAPED])
        return self._views

    def buffers(self) -> list[Buffer]:
        """All that it reads, tables included."""
        return [node.detail.buffer for node in self.nodes() if type(node.detail) is View]

    def rewritten(self, rule: Callable[["Expr"], "Expr | None"]) -> "Expr":
        """The same expression with other nodes wherever `rule` gives one. The nodes above keep their ranges."""
        new: dict[Expr, Expr] = {}
        for node in self.nodes():
            if other := rule(node):
                new[node] = other
            else:
                new[node] = _rebuilt(node, tuple([new[arg] for arg in node.args]), node.detail) if node.args else node
        return new[self]

    def replace(self, old: "Expr", other: "Expr") -> "Expr":
        return self.rewritten(lambda node: other if node is old else None)

    def applied_to(self, argument: "Expr") -> "Expr":
        """A template's value for an element."""
        return self.rewritten(lambda node: argument if node.op == "element" else None)

    def map_views(self, change: Callable[[View], View], with_tables: bool = False) -> "Expr":
        new: dict[Expr, Expr] = {}
        for node in self.nodes():
            if node.op in _SHAPED or node.args:
                is_changed = node.op in _SHAPED or (with_tables and type(node.detail) is View)
                detail = change(node.detail) if is_changed else node.detail
                new[node] = _rebuilt(node, tuple([new[arg] for arg in node.args]), detail)
            else:
                new[node] = node
        return new[self]

    def try_reshape(self, old: Shape, new: Shape) -> "Expr | None":
        moved = {view: view.expand(old).try_reshape(new) for view in self.views()}
        return None if None in moved.values() else self.map_views(lambda view: moved[view] or view)

    def __add__(self, other: Operand) -> "Expr":
        return apply("add", self, other)

    def __sub__(self, other: Operand) -> "Expr":
        return apply("sub", self, other)

    def __mul__(self, other: Operand) -> "Expr":
        return apply("mul", self, other)

    def __truediv__(self, other: Operand) -> "Expr":
        return apply("div", self, other)

    def __and__(self, other: Operand) -> "Expr":
        return apply("and", self, other)

    def __or__(self, other: Operand) -> "Expr":
        return apply("or", self, other)

    def __xor__(self, other: Operand) -> "Expr":
        return apply("xor", self, other)

    def __lshift__(self, other: Operand) -> "Expr":
        return apply("shl", self, other)

    def __rshift__(self, other: Operand) -> "Expr":
        return apply("shr", self, other)

    def __gt__(self, other: Operand) -> "Expr":
        return apply("gt", self, other)

    def __ge__(self, other: Operand) -> "Expr":
        return apply("ge", self, other)

    def __lt__(self, other: Operand) -> "Expr":
        return apply("gt", self.like(other), self)

    def __le__(self, other: Operand) -> "Expr":
        return apply("ge", self.like(other), self)

    def __invert__(self) -> "Expr":
        return Expr("not", self.lane, (self,), None, (1 - self.high, 1 - self.low) if self.lane == "i1" else None)

    def like(self, other: Operand) -> "Expr":
        return other if isinstance(other, Expr) else _number("literal", other, self.lane)

    def equals(self, other: Operand) -> "Expr":
        return apply("eq", self, other)

    def between(self, low: Operand, high: Operand) -> "Expr":
        return (self >= low) & (self <= high)

    def max(self, other: Operand) -> "Expr":
        return apply("max", self, other)

    def min(self, other: Operand) -> "Expr":
        return apply("min", self, other)

    def select(self, then: "Expr", otherwise: Operand) -> "Expr":
        other = then.like(otherwise)
        if self.is_constant and not (then.checked or other.checked):
            return then if self.low else other
        return Expr(
            "select", then.lane, (self, then, other), None, (min(then.low, other.low), max(then.high, other.high))
        )

    def to(self, lane: Lane) -> "Expr":
        """Convert by value; a narrower integer wraps."""
        return self if lane == self.lane else self.shared(lane, lambda: self._convert(lane))

    def shared(self, key: str | int, derive: Callable[[], "Expr"]) -> "Expr":
        """Derive a node once for all the readers that ask for it in turn, so that their work has one root."""
        if self._derived is None or self._derived[0] != key:
            self._derived = key, derive()
        return self._derived[1]

    def _convert(self, lane: Lane) -> "Expr":
        if is_float(lane) or is_float(self.lane):
            if self.is_constant and lane == "f64":
                return _number(self.op, float(self.detail), lane)
            return Expr("convert", lane, (self,), lane)
        if self.is_constant and self.within(*LIMITS[lane]):
            return _number(self.op, self.detail, lane)
        if LIMITS[lane][1] > LIMITS[self.lane][1]:  # widening sees through the narrowing before it
            if self.op == "saturate":
                return self.args[0].max(LIMITS[self.lane][0]).min(LIMITS[self.lane][1]).to(lane)
            if self.op in ("min", "max") and self.args[1].is_constant:
                return apply(self.op, self.args[0].to(lane), self.args[1].to(lane))
        if self.op == "convert" and self.args[0].lane[0] == "i" and self.args[0].within(*LIMITS[self.lane]):
            return self.args[0].to(lane)
        return Expr("convert", lane, (self,), lane, (self.low, self.high) if self.within(*LIMITS[lane]) else None)

    def unsigned(self, lane: Lane) -> "Expr":
        """Widen, reading the bits as an unsigned integer."""
        if self.low >= 0:
            return self.to(lane)
        top = 2 * LIMITS[self.lane][1] + 1
        if self.is_constant:
            return _number(self.op, self.detail & top, lane)
        return Expr("unsigned", lane, (self,), lane, (0, top))

    def saturate(self, lane: Lane) -> "Expr":
        low, high = LIMITS[lane]
        if self.within(low, high) and (self.op in ("convert", "param", "literal") or lane == self.lane):
            return self.to(lane)
        return Expr("saturate", lane, (self,), lane, (min(max(self.low, low), high), max(min(self.high, high), low)))

    def bits(self, lane: Lane) -> "Expr":
        return Expr("bits", lane, (self,), lane)

    def require(self, good: "Expr", check: Check, shown: "Expr | None" = None) -> "Expr":
        """The same value, which fails the check wherever `good` is false."""
        if good.low:
            return self
        shown = shown or self
        check = check._replace(shows_float=is_float(shown.lane))
        return Expr("check", self.lane, (self, good, shown), check, (self.low, self.high))

    def require_between(self, low: int, high: int, check: Check) -> "Expr":
        return self if self.within(low, high) else self.require(self.between(low, high), check).assume(low, high)


def _rebuilt(node: Expr, args: tuple[Expr, ...], detail: Any) -> Expr:
    return Expr(node.op, node.lane, args, detail, (node.low, node.high))


def _number(kind: str, value: float, lane: Lane) -> Expr:
    if is_float(lane):
        return Expr(kind, lane, (), float(value))
    return Expr(kind, lane, (), int(value), (int(value), int(value)))


def param(value: Any, lane: Lane) -> Expr:
    """A number, or an array of them, that the kernel reads when it runs."""
    if not isinstance(value, np.ndarray):
        return _number("param", value, lane)
    array = value.astype(NUMPY[lane])
    if is_float(lane):
        return load(constant(array, lane))
    span = _span(array)
    return (
        _number("param", span[0], lane) if span[0] == span[1] else Expr("load", lane, (), constant(array, lane), span)
    )


def _span(array: Array) -> Range:
    return int(array.item(array.argmin())), int(array.item(array.argmax()))  # twice as quick as min and max


def load(view: View) -> Expr:
    span = view.buffer.limits
    if (data := view.known()) is not None:
        if not any(view.strides) and (value := data.flat[0].item()) == value:  # a NaN keeps its bits in memory
            return _number("param", value, view.lane)
        if not is_float(view.lane) and view.size <= _SCANNED and view.itemsize > 1:
            span = _span(data)
    return Expr("load", view.lane, (), view, span)


def element(view: View) -> Expr:
    """The argument of a template that is applied to the elements of a view."""
    return Expr("element", view.lane, (), None, view.buffer.limits)


def position(shape: Shape, axis: int, lane: Lane) -> Expr:
    """Each element's index along one axis."""
    sizes = tuple([size if other == axis else 1 for other, size in enumerate(shape)])
    return Expr("position", lane, (), allocate(lane, sizes, storage=Storage.POSITIONS), (0, shape[axis] - 1))


def look_up(table: View, index: Expr) -> Expr:
    """The entries of 256 bytes at an i8 index, read as unsigned."""
    return Expr("look_up", "i8", (index,), table.moved((), ()), table.buffer.limits)


def confined(index: Expr, count: int) -> Expr:
    """Clamp an index to [0, count) whatever its range claims: after a failed check, ranges no longer hold."""
    low = Expr("max", index.lane, (index, index.like(0)))
    return Expr("min", index.lane, (low, param(count - 1, index.lane)), None, (0, count - 1))


def take(view: View, index: Expr) -> Expr:
    """The elements that lie `index` elements beyond the view's. The caller keeps them inside the buffer."""
    return Expr("take", view.lane, (index,), view, view.buffer.limits)


def instructions(op: str) -> int:
    return _INSTRUCTIONS.get(op, 1)


def is_exact(expr: Expr) -> bool:
    """Whether an arithmetic node cannot wrap."""
    (low, high), (least, most) = EXACT_RANGE[expr.op](*expr.args), LIMITS[expr.lane]
    return least <= low and high <= most


def apply(op: str, first: Expr, *others: Operand) -> Expr:
    """Apply a primitive whose operands have one lane type, and simplify it."""
    args = (first, *map(first.like, others))
    lane = "i1" if op in ("eq", "gt", "ge") else first.lane
    if is_float(first.lane) or op not in EXACT_RANGE:
        return Expr(op, lane, args)
    a, b = args
    if a.is_constant and not b.is_constant and op in ("add", "mul", "and", "or", "min", "max"):
        a, b = b, a
    low, high = EXACT_RANGE[op](a, b)
    if low < LIMITS[lane][0] or high > LIMITS[lane][1]:
        return Expr(op, lane, (a, b))
    if low == high and not (a.checked or b.checked):
        return _number("literal" if a.op == b.op == "literal" or lane == "i1" else "param", low, lane)
    return (_with_constant(op, a, b) if b.is_constant else None) or Expr(op, lane, (a, b), None, (low, high))


def _with_constant(op: str, a: Expr, b: Expr) -> Expr | None:
    """Simplify an integer operation, known not to wrap, whose second operand is a constant."""
    value = b.detail
    if op in ("min", "max"):
        if value >= a.high if op == "min" else value <= a.low:
            return a
        if a.op == op and a.args[1].is_constant:
            return apply(op, a.args[0], b)
        clamped = a.op in ("min", "max") and a.args[1].is_constant and a.low <= value <= a.high
        if clamped and a.args[0].op == op and a.args[0].args[1].is_constant:
            return apply(a.op, apply(op, a.args[0], b), a.args[1])
    elif (op in ("add", "sub", "shl", "shr", "or") and value == 0) or (op == "and" and a.lane == "i1" and value):
        return a
    elif op in ("add", "sub"):
        return _absorb(a, value if op == "add" else -value)
    elif op == "mul" and value > 0 and value & (value - 1) == 0:
        return a << param(value.bit_length() - 1, a.lane)
    elif op == "shl" and a.op == "shl" and a.args[1].is_constant and is_exact(a):
        return a.args[0] << (a.args[1] + b)
    return None


def _absorb(a: Expr, amount: int) -> Expr | None:
    """Return `a + amount` if a constant that `a` already adds can take the amount."""
    if a.op not in ("add", "sub", "shr", "min", "max") or not a.args[1].is_constant or not is_exact(a):
        return None
    inner, value = a.args[0], a.args[1].detail
    least, most = LIMITS[a.lane]
    if a.op in ("add", "sub"):
        total = amount + (value if a.op == "add" else -value)
        fits = least <= min(total, inner.low + total) and max(total, inner.high + total) <= most
        return inner + param(total, a.lane) if fits else None
    if a.op == "shr":
        moved = _absorb(inner, amount << value) if value >= 0 else None
        return moved and moved >> a.args[1]
    moved = _absorb(inner, amount) if least <= value + amount <= most else None
    return moved and apply(a.op, moved, param(value + amount, a.lane))
