"""Buffers, whose addresses are decided later, and strided views of them."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tosa_jit.dtypes import Array, Shape
from tosa_jit.kernels.abi import ITEMSIZE

NUMPY = {lane: np.dtype(f"{lane[0]}{size}") for lane, size in ITEMSIZE.items()}
LIMITS: dict[str, tuple[int, int]] = {f"i{n}": (-(1 << n - 1), (1 << n - 1) - 1) for n in (8, 16, 32, 64)}
LIMITS["i1"] = 0, 1


class Buffer:
    """A piece of memory. One with `data` lives in that array; the memory plan places the others."""

    __slots__ = ("data", "limits", "setup", "size")

    def __init__(self, size: int, data: Array | None = None) -> None:
        self.size, self.data = size, data
        self.limits: tuple[int, int] | None = None  # of the integers in it, where known
        self.setup = data is not None  # whether it is filled before the first run and never again


class View(NamedTuple):
    """Elements of a buffer. The offset and strides count bytes; an axis of size 1 has stride 0."""

    buffer: Any
    lane: str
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
        """The elements, if they are constants that the graph holds."""
        data = self.buffer.data
        if data is None or not self.buffer.setup:
            return None
        return np.ndarray(self.shape, NUMPY[self.lane], data, self.offset, self.strides)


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


def dense(buffer: Any, lane: str, shape: Shape) -> View:
    return View(buffer, lane, shape, dense_strides(shape, ITEMSIZE[lane]))


def allocate(lane: str, shape: Shape, order: Sequence[int] = ()) -> View:
    """A view of a new buffer. `order` lists its axes from the outermost in memory, if they are not in order."""
    buffer = Buffer(math.prod(shape) * ITEMSIZE[lane])
    if not order:
        return dense(buffer, lane, shape)
    return dense(buffer, lane, tuple([shape[axis] for axis in order])).permute([*map(order.index, range(len(order)))])


def constant(array: Array, lane: str) -> View:
    """A view of an array's own memory, read as `lane`. A splat stays one element."""
    if not array.flags.c_contiguous and not any(
        step for step, size in zip(array.strides, array.shape, strict=True) if size > 1
    ):
        return constant(np.asarray(array.flat[0]), lane).expand(array.shape)
    data = array.ravel().view(np.uint8)
    return dense(Buffer(data.size, data), lane, array.shape)


def unrepeated(view: View) -> View:
    """A constant whose elements all have the same bits, as one element. Converters write such tensors out in full."""
    bits = view._replace(lane=f"i{8 * view.itemsize}").known() if any(view.strides) else None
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
