"""Collects records. Lowering writes the plan with it, and a kernel's schedule the copies that it needs first."""

import math
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from tosa_jit.dtypes import Shape
from tosa_jit.graph.plan.checks import Check
from tosa_jit.graph.plan.expr import Expr, load, param
from tosa_jit.graph.plan.ranges import Range
from tosa_jit.graph.plan.records import Computation, Map, Record, Reduce, Sources, target_of
from tosa_jit.graph.plan.views import Storage, View, allocate, constant
from tosa_jit.kernels.lanes import Lane, is_float
from tosa_jit.kernels.reduce import CHECKED_ADD

_LONG_REDUCTION, _MOST_PARTS = 1 << 15, 64  # elements in all; parts of one axis


def natural_order(expr: Expr, shape: Shape, any_order: bool = False) -> list[int]:
    """The order of axes in which to keep an expression's values.

    It is that of the main operand if that has been transposed, so that the transposes around lane-wise work cancel.
    Unless the reader takes `any_order`, only a transpose of the innermost axis counts.
    """
    whole = [view for view in expr.views() if view.footprint == math.prod(shape) * view.itemsize]
    whole = [view.expand(shape) for view in whole if not view.buffer.is_fixed]
    main = max(whole, key=lambda view: (view.buffer.storage is Storage.SUMS, view.itemsize), default=None)
    last = max([axis for axis, size in enumerate(shape) if size > 1], default=None)
    if (
        main
        and last is not None
        and (any_order or main.strides[last] != main.itemsize)
        and main.itemsize in main.strides
    ):
        return main.memory_order
    return list(range(len(shape)))


def is_innermost(axis: int, order: Sequence[int], shape: Shape) -> bool:
    return all(shape[other] == 1 for other in order[order.index(axis) + 1 :])


class Writer:
    """A record whose target is folded goes to `setup`, and any other to `main`.

    While `is_folding`, every new buffer is folded. At other times, only a copy of what is fixed and cannot fail is.
    """

    def __init__(
        self, sources: Sources = (), is_folding: bool = False, kept: dict[Hashable, View] | None = None
    ) -> None:
        self.sources, self.is_folding, self._kept = sources, is_folding, {} if kept is None else kept
        self.setup: list[Computation] = []
        self.main: list[Record] = []

    def add(self, record: Computation) -> None:
        (self.setup if target_of(record).buffer.is_fixed else self.main).append(record)

    def once(self, key: Hashable, make: Callable[[], View]) -> View:
        """What `make` writes. If that is folded, all writers that share `kept` have it written once for each key."""
        view = self._kept.get(key) or make()
        if view.buffer.is_fixed:
            self._kept[key] = view
        return view

    @contextmanager
    def nested(self) -> Iterator[list[Record]]:
        """Collect the records of a branch or loop in a list of their own."""
        outer, self.main = self.main, []
        try:
            yield self.main
        finally:
            self.main = outer

    def allocate(
        self, lane: Lane, shape: Shape, order: Sequence[int] = (), *, fixed: bool = False, limits: Range | None = None
    ) -> View:
        """`fixed` promises that only fixed values will be written to it."""
        return allocate(lane, shape, order, Storage.FOLDED if fixed or self.is_folding else Storage.TEMPORARY, limits)

    def allocate_sums(self, lane: Lane, shape: Shape, limits: Range | None = None) -> View:
        return allocate(lane, shape, (), Storage.FOLDED if self.is_folding else Storage.SUMS, limits)

    def write(self, target: View, expr: Expr, moved_by: Expr | None = None) -> None:
        self.add(Map(target, expr, moved_by, self.sources))

    def fill(self, target: View, value: float = 0) -> None:
        self.write(target, param(value, target.lane))

    def copy(self, expr: Expr, shape: Shape, order: Sequence[int] = ()) -> View:
        """The expression's values in a new buffer, dense in the given order of axes. Nothing else may write to it."""
        target = self.allocate(expr.lane, shape, order, fixed=expr.is_fixed, limits=(expr.low, expr.high))
        self.write(target, expr)
        return target

    def realise(self, expr: Expr, shape: Shape, any_order: bool = False) -> View:
        """A view of the expression's values, which are stored now unless they are in memory already."""
        if expr.is_constant:
            return constant(np.asarray(expr.known()), expr.lane).expand(shape)
        if expr.op == "load":
            view: View = expr.detail.expand(shape)
            return view
        return self.copy(expr, shape, natural_order(expr, shape, any_order))

    def reshaped(self, view: View, shape: Shape) -> View:
        return view.try_reshape(shape) or self.copy(load(view), view.shape).reshape(*shape)

    def aligned_with(self, model: View, expr: Expr) -> Expr:
        """Copy into the model's order of axes each whole operand that would be read an element at a time."""
        copies = {}
        for view in dict.fromkeys(node.detail for node in expr.nodes() if node.op == "load"):
            spread = view.expand(model.shape)
            if spread.crosses(model) and spread.footprint == spread.size * view.itemsize:
                copies[view] = self.copy(load(spread), model.shape, model.memory_order)
        return expr.map_views(lambda view: copies.get(view, view)) if copies else expr

    def reduce(
        self,
        expr: Expr,
        shape: Shape,
        axis: int,
        reducer: str,
        overflow: Check | None = None,
        limits: Range | None = None,
    ) -> View:
        """Reduce one axis to size 1. The order of a float sum depends on the shape alone, and products keep theirs."""
        if reducer not in ("mul", CHECKED_ADD) and (parts := _parts(shape, axis)) > 1:
            before, after = shape[:axis], shape[axis + 1 :]
            split = *before, parts, shape[axis] // parts, *after
            pieces = expr.map_views(lambda view: view.expand(shape).reshape(*split))
            partial = self._reduce(pieces, split, axis + 1, reducer, overflow, None).reshape(*before, parts, *after)
            expr, shape = load(partial), partial.shape
        return self._reduce(expr, shape, axis, reducer, overflow, limits)

    def _reduce(
        self, expr: Expr, shape: Shape, axis: int, reducer: str, overflow: Check | None, limits: Range | None
    ) -> View:
        order = natural_order(expr, shape)
        if is_float(expr.lane) and is_innermost(axis, order, shape) != is_innermost(axis, sorted(order), shape):
            order.sort()
            expr = self.aligned_with(allocate(expr.lane, shape), expr)
        reduced, is_fixed = (*shape[:axis], 1, *shape[axis + 1 :]), expr.is_fixed and not overflow
        target = self.allocate(expr.lane, reduced, order, fixed=is_fixed, limits=limits)
        self.add(Reduce(target, expr, axis, shape[axis], tuple(order), reducer, overflow, self.sources))
        return target


def _parts(shape: Shape, axis: int) -> int:
    """Into how many equal parts to cut a long axis whose few results could not keep the threads busy."""
    if math.prod(shape) < _LONG_REDUCTION or math.prod(shape) // shape[axis] >= _MOST_PARTS:
        return 1
    return max(count for count in range(1, _MOST_PARTS + 1) if shape[axis] % count == 0)
