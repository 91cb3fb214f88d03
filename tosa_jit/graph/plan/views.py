"""Buffers, whose addresses are decided later, and strided views of them."""

import functools
import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

import numpy as np

from tosa_jit.dtypes import Array, Shape
from tosa_jit.graph.plan.ranges import Range
from tosa_jit.kernels.lanes import ITEMSIZE, NUMPY, Lane, integer_lane


class Storage(Enum):
    """Where a buffer's elements are, and for how long."""

    CONSTANT = "in an array that the plan holds"
    FOLDED = "computed from constants, once, by the plan's setup"
    POSITIONS = "nowhere: each element is its own index"
    TEMPORARY = "in the arena, during a run; or in the caller's array, if it is an input or output"
    SUMS = "as TEMPORARY, unless fusion keeps them in registers"
    EXCHANGE = "in the arena, where Python reads or writes them"
    STATE = "in the model, from run to run"
    SCRATCH = "in a thread's scratch memory or registers, a block at a time"


_FIXED = Storage.CONSTANT, Storage.FOLDED, Storage.POSITIONS


@dataclass(frozen=True, eq=False, slots=True)
class Buffer:
    """A piece of memory. Buffers compare by identity."""

    size: int
    storage: Storage = Storage.TEMPORARY
    limits: Range | None = None  # of the integers in it, where known
    data: Array | None = None  # the bytes of a constant
    key: str | bytes = ""  # the name of state; or what the weight store knows a constant by, if it comes from there

    @property
    def is_fixed(self) -> bool:
        """Whether it holds the same on every run."""
        return self.storage in _FIXED


class View(NamedTuple):
    """Elements of a buffer. The offset and strides count bytes; an axis of size 1 has stride 0."""

    buffer: Buffer
    lane: Lane
    shape: Shape
    strides: Shape
    offset: int = 0

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def itemsize(self) -> int:
        return ITEMSIZE[self.lane]

    @property
    def is_dense(self) -> bool:
        return self.strides == dense_strides(self.shape, self.itemsize)

    @property
    def footprint(self) -> int:
        """The bytes of its distinct elements."""
        return self.itemsize * math.prod(itertools.compress(self.shape, self.strides))

    @property
    def memory_order(self) -> list[int]:
        """Its axes, from the longest stride to the shortest."""
        return sorted(range(len(self.shape)), key=lambda axis: -abs(self.strides[axis]))

    def moved(self, shape: Shape, strides: Shape, offset: int = 0) -> "View":
        return tuple.__new__(View, (self.buffer, self.lane, shape, strides, self.offset + offset))  # the quickest way

    def expand(self, shape: Shape) -> "View":
        """Broadcast, with numpy's rules."""
        if shape == self.shape:
            return self
        return self.moved(shape, (0,) * (len(shape) - len(self.shape)) + self.strides)

    def permute(self, order: Sequence[int]) -> "View":
        return self.moved(tuple(map(self.shape.__getitem__, order)), tuple(map(self.strides.__getitem__, order)))

    def cut(self, axis: int, start: int, count: int, step: int = 1) -> "View":
        """Take `count` positions of one axis, `step` apart."""
        shape, strides = list(self.shape), list(self.strides)
        shape[axis], strides[axis] = count, strides[axis] * step if count > 1 else 0
        return self.moved(tuple(shape), tuple(strides), start * self.strides[axis])

    def try_reshape(self, shape: Shape) -> "View | None":
        """The same elements in the same order, if strides can express that."""
        if shape == self.shape:
            return self
        strides = _reshaped_strides(self.shape, self.strides, shape)
        return None if strides is None else self.moved(shape, strides)

    def reshape(self, *shape: int) -> "View":
        """Reshape where that is sure to work: a dense view, or axes that are only split."""
        view = self.try_reshape(shape)
        assert view is not None
        return view

    def known(self) -> Array | None:
        """The elements, if they are constants."""
        data = self.buffer.data
        return None if data is None else np.ndarray(self.shape, NUMPY[self.lane], data, self.offset, self.strides)

    def crosses(self, other: "View") -> bool:
        """Whether it is dense along one axis and the other view along another, over which this one also moves."""
        if self.itemsize not in self.strides or other.itemsize not in other.strides:
            return False
        across = self.strides[other.strides.index(other.itemsize)]
        return abs(across) > self.itemsize and self.shape[self.strides.index(self.itemsize)] >= 4


@functools.lru_cache(4096)
def _reshaped_strides(old: Shape, old_strides: Shape, new: Shape) -> Shape | None:
    sizes, (steps,) = collapse(old, [old_strides])
    strides, remaining, step = [], 1, 0
    for size in reversed(new):
        if size > 1 and remaining == 1:
            remaining, step = sizes.pop(), steps.pop()
        if remaining % size:
            return None
        strides.append(step if size > 1 else 0)
        remaining, step = remaining // size, step * size
    return tuple(strides[::-1])


@functools.lru_cache(4096)
def dense_strides(shape: Shape, itemsize: int) -> Shape:
    strides = []
    for size in reversed(shape):
        strides.append(itemsize if size > 1 else 0)
        itemsize *= size
    return tuple(strides[::-1])


def dense(buffer: Buffer, lane: Lane, shape: Shape) -> View:
    return View(buffer, lane, shape, dense_strides(shape, ITEMSIZE[lane]))


def allocate(
    lane: Lane,
    shape: Shape,
    order: Sequence[int] = (),
    storage: Storage = Storage.TEMPORARY,
    limits: Range | None = None,
) -> View:
    """A view of a new buffer. `order` lists its axes from the outermost in memory, if they are not in order."""
    buffer = Buffer(math.prod(shape) * ITEMSIZE[lane], storage, limits)
    if not order:
        return dense(buffer, lane, shape)
    return dense(buffer, lane, tuple([shape[axis] for axis in order])).permute([*map(order.index, range(len(order)))])


def constant(array: Array, lane: Lane, limits: Range | None = None) -> View:
    """A view of an array's own memory, read as `lane`. A splat stays one element."""
    if not array.flags.c_contiguous and not any(
        step for step, size in zip(array.strides, array.shape, strict=True) if size > 1
    ):
        return constant(np.asarray(array.flat[0]), lane, limits).expand(array.shape)
    data = array.ravel().view(np.uint8)
    return dense(Buffer(data.size, Storage.CONSTANT, limits, data), lane, array.shape)


def unrepeated(view: View) -> View:
    """A constant whose elements all have the same bits, as one element. Converters write such tensors out in full."""
    bits = view._replace(lane=integer_lane(view.itemsize)).known() if any(view.strides) else None
    if bits is None or bits.item(0) != bits.item(-1) or (bits != bits.item(0)).any():
        return view
    return view.moved(view.shape, (0,) * len(view.shape))


def collapse(shape: Sequence[int], strides: Sequence[Sequence[int]]) -> tuple[list[int], list[list[int]]]:
    """Drop axes of size 1, and merge neighbours that every operand walks as one."""
    sizes: list[int] = []
    kept: list[int] = []
    for axis, size in enumerate(shape):
        if size == 1:
            continue
        if kept and all(steps[kept[-1]] == steps[axis] * size for steps in strides):
            sizes[-1] *= size
            kept[-1] = axis
        else:
            sizes.append(size)
            kept.append(axis)
    return sizes, [[steps[axis] for axis in kept] for steps in strides]
