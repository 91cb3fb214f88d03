"""The step that every sliding window shares: where its input is, and how its sums become the output."""

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.errors import LimitError
from tosa_jit.graph.plan.expr import Expr
from tosa_jit.graph.plan.records import Windowed
from tosa_jit.graph.plan.views import Storage, View, allocate
from tosa_jit.graph.plan.windows import Slides
from tosa_jit.graph.schedule.chains import ChainBuilder
from tosa_jit.graph.schedule.grid import largest, smallest
from tosa_jit.graph.schedule.step import Step, Work
from tosa_jit.graph.schedule.sums import Output
from tosa_jit.kernels.blocks import FRAME_BYTES, SOURCE, TARGET, Split
from tosa_jit.kernels.elementwise import Chain, MapTile
from tosa_jit.kernels.integers import round_up
from tosa_jit.kernels.kernel import LoopNest, Microkernel
from tosa_jit.kernels.lanes import ITEMSIZE, LINE_BYTES, NUMPY, Lane
from tosa_jit.kernels.runtime.tables import end_to_end
from tosa_jit.kernels.targets import Target
from tosa_jit.kernels.window import CHANNEL, HEIGHT, STAGE, WIDTH, Axis, Staging, TileOutput, Window

_MAX_OFFSET = 2**31 - 1  # tables hold offsets as i32


class Source(NamedTuple):
    """What a tile reads: a template applied to the elements of an image, and `fill` in the padding."""

    view: View
    slides: Slides
    template: Expr
    fill: float = 0

    @property
    def lane(self) -> Lane:
        return self.template.lane

    @property
    def overhang(self) -> int:
        return self.slides.overhang(self.view)

    @property
    def is_usable(self) -> bool:
        """Whether a tile can read the tensor where it is, padding aside."""
        view, spans = self.view, [slide.span(slide.outputs) for slide in self.slides]
        reach = sum(abs(step) * count for step, count in zip(view.strides[1:], (*spans, view.shape[4]), strict=True))
        is_dense = view.strides[CHANNEL] == view.itemsize * (view.shape[CHANNEL] > 1)
        return self.template.op == "element" and is_dense and reach <= _MAX_OFFSET


class InputLayout(NamedTuple):
    """Where a tile finds its input, in bytes."""

    taps: tuple[int, ...]  # between neighbouring taps along depth, height and width
    row: int  # between the inputs of neighbouring output rows
    pixel: int  # and of neighbouring output pixels


@functools.lru_cache(256)
def offsets(counts: tuple[int, ...], steps: tuple[int, ...]) -> Array:
    """The table of byte offsets of a grid. Steps share it."""
    table = np.zeros(1, np.int32)
    for count, step in zip(counts, steps, strict=True):
        if count > 1:
            table = (table[:, None] + np.arange(count, dtype=np.int32) * np.int32(step)).ravel()
    return table


class WindowStep:
    """Builds the step of one record from its blocks.

    With `by_channel`, a block reads only its own channels. The tile may round a block's height and width up to a
    multiple of `unit`.
    """

    def __init__(
        self,
        record: Windowed,
        target: Target,
        source: Source,
        output: Output,
        splits: Sequence[Split],
        *,
        is_staged: bool,
        by_channel: bool = False,
        unit: int = 1,
    ) -> None:
        self._record, self._target, self._source, self._output = record, target, source, output
        self.splits, self._by_channel = splits, by_channel
        self.height, self.width = (round_up(largest(splits[axis]), unit) for axis in (HEIGHT, WIDTH))
        self._sums = next(view for view in output.expr.views() if view.buffer is output.sums)
        self._scratch = FRAME_BYTES
        self._staging: Staging | None = None
        self._axes, self.input = self._staged() if is_staged else self._in_place()
        self._pitch, self._epilogue_cycles = 0, 0.0
        self._epilogue: tuple[MapTile, Any] | None = None

    def reserve(self, size: int) -> int:
        """Set scratch memory aside, and return its offset. Staged input, or a ring, comes first."""
        start = self._scratch
        self._scratch += round_up(size, LINE_BYTES)
        if self._scratch > _MAX_OFFSET:
            raise LimitError(f"one window of {', '.join(self._record.sources)} needs more than 2 GiB")
        return start

    def _in_place(self) -> tuple[list[Axis], InputLayout]:
        slides, view = self._source.slides, self._source.view
        axes = [
            Axis(extent, pitch, slide.stride, slide.pad, slide.dilation)
            for slide, extent, pitch in zip(slides, view.shape[1:4], view.strides[1:4], strict=True)
        ]
        _, row, pixel = (axis.stride * axis.pitch for axis in axes)
        return axes, InputLayout(tuple([axis.dilation * axis.pitch for axis in axes]), row, pixel)

    def _staged(self) -> tuple[list[Axis], InputLayout]:
        """Along height and width, all that the windows span is staged as one segment, unless a segment for each tap
        is less. Along depth, each tap has one."""
        source, outputs = self._source, (1, self.height, self.width)
        axes, lengths, is_whole = self._in_place()[0], list(outputs), [False] * 3
        for index, (slide, count) in enumerate(zip(source.slides, outputs, strict=True)):
            axes[index] = axes[index]._replace(segments=slide.taps, step=slide.stride, reach=1)
            if index and slide.span(count) <= slide.taps * count:
                axes[index] = axes[index]._replace(segments=1, step=1, reach=slide.span(1))
                lengths[index], is_whole[index] = slide.span(count), True
        channels = largest(self.splits[CHANNEL]) if self._by_channel else source.view.shape[CHANNEL]
        pixel = ITEMSIZE[source.lane] * channels
        row, plane = pixel * lengths[2], pixel * lengths[2] * lengths[1]
        segments = [plane * math.prod([axis.segments for axis in axes[first:]]) for first in range(4)]
        self.reserve(segments[0] + LINE_BYTES)  # padding is written, and the last word read, a little past the end
        self._staging = self._plan_staging(axes, pixel, row, plane)
        pitches = 0, row, pixel
        taps = [axes[k].dilation * pitches[k] if is_whole[k] else segments[k + 1] for k in range(3)]
        _, row_step, pixel_step = (axes[k].stride * pitches[k] if is_whole[k] else pitches[k] for k in range(3))
        return axes, InputLayout(tuple(taps), row_step, pixel_step)

    def _plan_staging(self, axes: Sequence[Axis], pixel: int, row: int, plane: int) -> Staging:
        source, (_, height, width) = self._source, axes
        channels, step, size = source.view.shape[CHANNEL], source.view.strides[CHANNEL], ITEMSIZE[source.lane]
        whole_rows = (not self._by_channel or self.splits[CHANNEL].blocks == 1) and width.step == width.segments == 1
        whole_rows &= channels == 1 or width.pitch == channels * step
        columns = smallest(self.splits[CHANNEL]) if self._by_channel else channels
        if whole_rows:
            step, columns = step or width.pitch, columns * _fewest_inside(width, self.splits[WIDTH])
        given, staged = (allocate(lane, (), storage=Storage.SCRATCH) for lane in (source.view.lane, source.lane))
        strides = {given: [height.step * height.pitch, width.step * width.pitch, step], staged: [row, pixel, size]}
        converted = source.template.applied_to(Expr("load", given.lane, (), given))
        chain = ChainBuilder(self._target, staged, converted, strides, {given: SOURCE, staged: TARGET})
        return Staging(
            axes=end_to_end(axes),
            convert=chain.for_map(1, columns),
            convert_args=chain.args,
            channels=0 if self._by_channel else channels,
            whole_rows=whole_rows,
            pixel_bytes=pixel,
            row_bytes=row,
            plane_bytes=plane,
            fill=int(np.full(8 // size, source.fill, NUMPY[source.lane]).view(np.int64)[0]),
        )

    def plan_output(self, width: int, lanes: int = 0, needs_plane: bool = False) -> tuple[Chain | None, TileOutput]:
        """For a tile whose rows are `width` channels: the epilogue that it is to run itself, if any, and its arguments.

        `lanes` are those of its vectors, if it can run one. With `needs_plane`, it can only if it may take a block's
        pixels as one row.
        """
        target, expr, _ = self._output
        pitch = round_up(largest(self.splits[CHANNEL]), width) * self._sums.itemsize
        strides: dict[View, Sequence[int]] = {view: view.strides for view in (target, *expr.views())}
        strides[self._sums] = 0, 0, pitch * self.width, pitch, self._sums.itemsize
        chain = ChainBuilder(self._target, target, expr, strides, {self._sums: SOURCE})
        self._epilogue_cycles = chain.cycles(target.size)
        is_plane = self.height == 1 or all(steps[HEIGHT] == steps[WIDTH] * self.width for steps in strides.values())
        fits = target.shape[CHANNEL] >= width and (is_plane or not needs_plane)
        if lanes and fits and chain.is_light:
            return chain.for_epilogue(lanes * (2 if width % (2 * lanes) == 0 else 1)), TileOutput(chain.args, 0, 0)
        by_channel = any(steps[CHANNEL] and not any(steps[:CHANNEL]) for steps in strides.values())
        by_pixel = any(any(steps[:CHANNEL]) and not steps[CHANNEL] for steps in strides.values())
        by_columns = by_channel and not by_pixel and target.itemsize < 4
        tile = chain.for_map(smallest(self.splits[WIDTH]), smallest(self.splits[CHANNEL]), by_columns)
        self._pitch, self._epilogue = pitch, (tile, chain.args)
        return None, TileOutput(0, pitch * self.width, pitch)

    def window(self) -> Window:
        """The record, once the output is planned."""
        view, (epilogue, epilogue_args) = self._source.view, self._epilogue or (0, 0)
        return Window(
            splits=end_to_end(self.splits),
            axes=end_to_end(self._axes),
            source=view,
            batch_pitch=view.strides[0],
            channel_pitch=(view.strides[CHANNEL] or view.itemsize) if self._by_channel else 0,
            stage=STAGE if self._staging else 0,
            staging=self._staging or 0,
            sums=self.reserve(self.height * self.width * self._pitch),
            epilogue=epilogue,
            epilogue_args=epilogue_args,
        )

    def step(self, kernel: str, nest: LoopNest, args: Any, tile: Microkernel, work: Work) -> Step:
        """`work` leaves out the input, the output and the epilogue."""
        traffic = work.traffic + self._source.view.footprint + self._output.target.footprint
        work = work._replace(cycles=work.cycles + self._epilogue_cycles, traffic=traffic)
        return Step(self._record, kernel, nest, args, tile, self.splits, work, self._scratch - FRAME_BYTES)


def _fewest_inside(axis: Axis, split: Split) -> int:
    """The fewest positions inside the tensor that a block stages along an axis, of those blocks that stage any."""
    firsts = np.arange(split.blocks) * split.size
    lasts = np.append(firsts[1:], split.extent) - 1
    starts, ends = firsts * axis.stride - axis.pad, lasts * axis.stride - axis.pad + axis.reach
    inside = np.minimum(ends, axis.extent) - np.maximum(starts, 0)
    return int(inside[inside > 0].min(initial=axis.extent))
