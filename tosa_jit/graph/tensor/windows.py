"""The step that every sliding window shares: its geometry, the staging of its input, and its epilogue."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tosa_jit.dtypes import Array, Shape
from tosa_jit.errors import LimitError
from tosa_jit.graph.tensor.chains import ChainBuilder
from tosa_jit.graph.tensor.expr import Expr
from tosa_jit.graph.tensor.grid import largest, smallest
from tosa_jit.graph.tensor.program import Note, Program
from tosa_jit.graph.tensor.views import NUMPY, Buffer, View, collapse
from tosa_jit.kernels import abi
from tosa_jit.kernels.bodies import Depthwise, Gemm, Kernel

MAX_OFFSET = 2**31 - 1  # tables hold offsets as i32


class Slide(NamedTuple):
    """A window along one axis: output `o` reads inputs `o * stride - pad + tap * dilation`."""

    outputs: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    pad: int = 0

    def span(self, outputs: int) -> int:
        return (outputs - 1) * self.stride + (self.taps - 1) * self.dilation + 1

    def overhang(self, extent: int) -> int:
        """How far its windows reach past either end of an axis."""
        return max(self.pad, self.span(self.outputs) - self.pad - extent, 0)

    def staged(self, outputs: int) -> int:
        """How many inputs are staged for so many outputs: all in their span, or else each tap's."""
        return min(self.span(outputs), self.taps * outputs)

    def trimmed(self, extent: int) -> tuple["Slide", int]:
        """Drop the outer taps that only ever meet padding. Also return the number of the first that remains."""
        first = min(max(-(((self.outputs - 1) * self.stride - self.pad) // self.dilation), 0), self.taps - 1)
        taps = max(min((extent - 1 + self.pad) // self.dilation + 1, self.taps) - first, 1)
        stride, dilation = self.stride if self.outputs > 1 else 1, self.dilation if taps > 1 else 1
        return Slide(self.outputs, taps, stride, dilation, self.pad - first * self.dilation), first


class Source(NamedTuple):
    """The input of a window: a view with the axes batch, depth, height, width and channel, and three slides.

    The tile reads `convert(element)` as `lane`, and `fill` in the padding. `convert` is None if it changes nothing.
    """

    view: View
    slides: tuple[Slide, ...]
    lane: str
    convert: Callable[[Expr], Expr] | None = None
    fill: float = 0

    @property
    def overhang(self) -> int:
        """How far windows reach into the padding."""
        return max(map(Slide.overhang, self.slides, self.view.shape[1:4]))

    @property
    def is_usable(self) -> bool:
        """Whether a tile can read the tensor where it is, padding aside."""
        view = self.view
        spans = [slide.span(slide.outputs) for slide in self.slides]
        reach = sum(abs(step) * count for step, count in zip(view.strides[1:], (*spans, view.shape[4]), strict=True))
        return not self.convert and view.strides[4] == view.itemsize * (view.shape[4] > 1) and reach <= MAX_OFFSET

    @property
    def taps(self) -> int:
        return math.prod([slide.taps for slide in self.slides])

    def result_shape(self, channels: int) -> Shape:
        return self.view.shape[0], *[slide.outputs for slide in self.slides], channels


class Layout(NamedTuple):
    """Where a tile finds its input, in bytes."""

    taps: tuple[int, ...]  # between neighbouring taps along depth, height and width
    row: int  # between the inputs of neighbouring output rows
    pixel: int  # and of neighbouring output pixels


@functools.lru_cache(256)
def offsets(counts: tuple[int, ...], steps: tuple[int, ...]) -> Array:
    """The table of byte offsets of a grid. Steps share it."""
    table = np.arange(counts[0], dtype=np.int32) * np.int32(steps[0] if counts[0] > 1 else 0)
    for count, step in zip(counts[1:], steps[1:], strict=True):
        if count > 1:
            table = (table[:, None] + np.arange(count, dtype=np.int32) * np.int32(step)).ravel()
    return table


def flatten_pixels(source: Source, target: View, expr: Expr, keep_batch: bool) -> tuple[Source, View, Expr]:
    """With one tap and no padding, walk the pixels along as few axes as every operand allows."""
    if source.taps > 1 or source.overhang > 0:
        return source, target, expr
    view = source.view
    for axis, slide in enumerate(source.slides, 1):
        view = view.cut(axis, -slide.pad, slide.outputs, slide.stride)
    first = int(keep_batch)
    views = [view, target, *expr.views()]
    sizes, _ = collapse(target.shape[first:4], [v.strides[first:4] for v in views])
    lead = (*target.shape[:first], *[1] * (4 - first - len(sizes)), *sizes)
    slides = tuple([Slide(size) for size in lead[1:]])
    moved = source._replace(view=view.reshape(*lead, view.shape[4]), slides=slides)
    return moved, target.reshape(*lead, target.shape[4]), expr.map_views(lambda v: v.reshape(*lead, v.shape[4]))


class WindowStep:
    """Builds one step from its blocks, whose height and width the tile may round up to a multiple of `unit`."""

    def __init__(
        self, program: Program, target: View, expr: Expr, sums: Buffer, splits: Sequence[abi.Split], unit: int = 1
    ) -> None:
        self.program, self.target, self.expr, self.splits = program, target, expr, splits
        self.height, self.width = (-(-largest(cuts) // unit) * unit for cuts in splits[2:4])
        self.sums = next(view for view in expr.views() if view.buffer is sums)
        self._stage: tuple[abi.Word, abi.Word, int, int, int, int, int, int] = (0,) * 8
        self._scratch = abi.FRAME_BYTES

    def reserve(self, size: int) -> int:
        """Set scratch memory aside, and return its offset. Staged input comes first."""
        start = self._scratch
        self._scratch += -(-size // 64) * 64
        if self._scratch > MAX_OFFSET:
            raise LimitError(f"one window of {', '.join(self.program.sources)} needs more than 2 GiB")
        return start

    def plan_input(self, source: Source, by_channel: bool, stage: bool) -> Layout:
        """Plan to stage the input, or to read it in place."""
        view, slides, size = source.view, source.slides, abi.ITEMSIZE[source.lane]
        self.source, self.by_channel = source, by_channel
        pitches = view.strides[1:4]
        if not stage:
            self.axes = [
                abi.Axis(0, pitch, slide.stride, slide.pad, 0, 0, 0, 0)
                for slide, pitch in zip(slides, pitches, strict=True)
            ]
            taps = [slide.dilation * pitch for slide, pitch in zip(slides, pitches, strict=True)]
            return Layout(tuple(taps), slides[1].stride * pitches[1], slides[2].stride * pitches[2])

        counts = 1, self.height, self.width
        whole = [
            axis > 0 and slides[axis].span(count) <= slides[axis].taps * count for axis, count in enumerate(counts)
        ]
        self.axes = [
            abi.Axis(
                extent, pitch, s.stride, s.pad, s.dilation, *((1, 1, s.span(1)) if span else (s.taps, s.stride, 1))
            )
            for s, extent, pitch, span in zip(slides, view.shape[1:4], pitches, whole, strict=True)
        ]
        height, width = (slides[axis].span(counts[axis]) if whole[axis] else counts[axis] for axis in (1, 2))
        pixel = size * (largest(self.splits[4]) if by_channel else view.shape[4])
        row, plane = pixel * width, pixel * width * height
        planes = [plane * math.prod([axis.segments for axis in self.axes[first:]]) for first in range(4)]
        self.reserve(planes[0] + 64)  # padding is written, and the last word read, a little past the end
        self._plan_staging(pixel, row, plane)
        taps = [slides[k].dilation * step if whole[k] else planes[k + 1] for k, step in enumerate((0, row, pixel))]
        steps = [slides[k].stride * step if whole[k] else step for k, step in ((1, row), (2, pixel))]
        return Layout(tuple(taps), steps[0], steps[1])

    def _plan_staging(self, pixel: int, row: int, plane: int) -> None:
        source, (_, height, width), across = self.source, self.axes, self.splits[3]
        view, size = source.view, abi.ITEMSIZE[source.lane]
        channels, step = view.shape[4], view.strides[4]
        joined = (not self.by_channel or self.splits[4].blocks == 1) and width.step == width.segments == 1
        joined &= channels == 1 or width.pitch == channels * step
        columns = smallest(self.splits[4]) if self.by_channel else channels
        if joined:
            step = step or width.pitch
            firsts = range(
                -width.pad, across.blocks * across.size * width.stride - width.pad, across.size * width.stride
            )
            ends = [*firsts[1:], across.extent * width.stride - width.pad]
            inside = [
                min(b - width.stride + width.reach, width.extent) - max(a, 0) for a, b in zip(firsts, ends, strict=True)
            ]
            columns *= min([count for count in inside if count > 0], default=width.extent)
        local, staged = View(Buffer(0), view.lane, (), ()), View(Buffer(0), source.lane, (), ())
        element = Expr("load", view.lane, (), local, view.buffer.limits)
        strides = {local: [height.step * height.pitch, width.step * width.pitch, step], staged: [row, pixel, size]}
        builder = ChainBuilder(self.program, strides, {local: abi.SOURCE, staged: abi.TARGET})
        builder.store(staged, source.convert(element) if source.convert else element)
        fill = int(np.full(8 // size, source.fill, NUMPY[source.lane]).view(np.int64)[0])
        self._stage = builder.finish(columns), builder.words, channels, int(joined), pixel, row, plane, fill

    def pitch(self, width: int) -> int:
        """The bytes between the sums of neighbouring pixels, for a tile that is `width` channels wide."""
        return -(-largest(self.splits[4]) // width) * width * self.sums.itemsize

    def _epilogue(self, pitch: int) -> ChainBuilder:
        strides: dict[View, Sequence[int]] = {view: view.strides for view in (self.target, *self.expr.views())}
        strides[self.sums] = 0, 0, pitch * self.width, pitch, self.sums.itemsize
        return ChainBuilder(self.program, strides, {self.sums: abi.SOURCE}).store(self.target, self.expr)

    def add_tile(
        self, tile: Gemm | Depthwise, words: list[abi.Word], lanes: int, width: int, cycles: float, note: Note
    ) -> None:
        """Add the step, with the epilogue inside the tile if it can be. The tile's rows are `width` channels wide, in
        vectors of `lanes`. The blocks of a `Gemm` are one row high or whole rows."""
        pitch = self.pitch(width)
        epilogue = self._epilogue(pitch)
        flat = self.height == 1 or all(steps[2] == steps[3] * self.width for steps in epilogue.strides.values())
        fits = isinstance(tile, Depthwise) or (flat and self.target.shape[4] >= width)
        if fits and self.width > 1 and epilogue.is_light:
            tile = tile._replace(epilogue=epilogue.for_tile(lanes * (2 if width % (2 * lanes) == 0 else 1)))
            self._add(tile, words + epilogue.words, None, 0, cycles + epilogue.cycles(self.target.size), note)
        else:
            self._add(tile, [*words, pitch * self.width, pitch], epilogue, pitch, cycles, note)

    def add(self, tile: Kernel, words: Sequence[abi.Word], pitch: int, cycles: float, note: Note) -> None:
        """Add the step, for a tile that leaves its sums in scratch memory."""
        self._add(tile, words, self._epilogue(pitch), pitch, cycles, note)

    def _add(
        self,
        tile: Kernel,
        words: Sequence[abi.Word],
        epilogue: ChainBuilder | None,
        pitch: int,
        cycles: float,
        note: Note,
    ) -> None:
        program, view = self.program, self.source.view
        finish: tuple[abi.Word, abi.Word] = 0, 0
        if epilogue:
            by_channel = any(steps[4] and not any(steps[:4]) for steps in epilogue.strides.values())
            by_pixel = any(any(steps[:4]) and not steps[4] for steps in epilogue.strides.values())
            order = "columns" if by_channel and not by_pixel and self.target.itemsize < 4 else "rows"
            chain = epilogue.finish(smallest(self.splits[4]), order)
            finish = epilogue.stacked(chain, smallest(self.splits[3])), epilogue.words
            cycles += epilogue.cycles(self.target.size)
        args = abi.Window(
            [word for cuts in self.splits for word in cuts],
            [word for axis in self.axes for word in axis],
            program.address(view),
            view.strides[0],
            (view.strides[4] or view.itemsize) if self.by_channel else 0,
            *self._stage,
            self.reserve(self.height * self.width * pitch),
            tile,
            words,
            *finish,
        )
        traffic = view.size * view.itemsize + self.target.size * self.target.itemsize + note.traffic
        chunks = math.prod([cuts.blocks for cuts in self.splits])
        program.add("window", args, chunks, cycles, note._replace(traffic=traffic), self._scratch)
