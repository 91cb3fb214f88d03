"""The beginning and the end of a block of any window."""

from tosa_jit.kernels.blocks import AT, COLUMNS, FRAME_BYTES, INNER_FRAME, PLANES, ROWS, SOURCE, STAGED, TARGET, Split
from tosa_jit.kernels.blocks.loops import locate
from tosa_jit.kernels.codegen.intrinsics import call, ceil_div, fill_ahead, inline, record, words
from tosa_jit.kernels.window import AXES, BATCH, CHANNEL, DEPTH, HEIGHT, WIDTH, Axis, Staging, Window


@inline
def begin_block(window: Window, chunk: int, frame: int) -> bool:
    """Describe a block in the frame, with its input at the source. Return whether that input has just been staged."""
    block = words(frame)
    locate(window.splits, AXES, chunk, frame)
    source = window.source + block[AT + BATCH] * window.batch_pitch + block[AT + CHANNEL] * window.channel_pitch
    is_fresh = False
    if window.stage:
        # Blocks that differ only in their output channels share their input.
        pixels = chunk if window.channel_pitch else chunk // record(Split, window.splits, CHANNEL).blocks
        is_fresh = block[STAGED] != pixels
        if is_fresh:
            block[STAGED] = pixels
            call(window.stage, window.staging, source, frame)
        source = frame + FRAME_BYTES
    else:
        for index in range(3):
            axis = record(Axis, window.axes, index)
            source += (block[AT + DEPTH + index] * axis.stride - axis.pad) * axis.pitch
    block[SOURCE], block[TARGET] = source, frame + window.sums
    return is_fresh


@inline
def end_block(window: Window, frame: int) -> None:
    """Run the epilogue, unless the tile has."""
    if window.epilogue:
        words(frame)[SOURCE] = frame + window.sums
        call(window.epilogue, window.epilogue_args, frame, 0)


@inline
def _inside(axis: Axis, first: int, count: int, segment: int) -> tuple[int, int, int]:
    """The range of a segment's positions that lie inside the tensor, and the byte offset of the first."""
    start = first * axis.stride - axis.pad + segment * axis.dilation
    low, high = -start, axis.extent - start
    if axis.step > 1:
        low, high = ceil_div(low, axis.step), min(ceil_div(high, axis.step), count)
    else:
        high = min(high, (count - 1) * axis.stride + axis.reach)
    low = max(low, 0)
    return low, high, (start + low * axis.step) * axis.pitch


def stage(args: int, source: int, frame: int) -> int:
    """Copy the input that the frame's block needs into scratch memory, converted and padded."""
    job, block, inner = record(Staging, args, 0), words(frame), words(frame + INNER_FRAME)
    depth, height, width = record(Axis, job.axes, 0), record(Axis, job.axes, 1), record(Axis, job.axes, 2)
    channels = job.channels if job.channels else block[COLUMNS]
    plane = frame + FRAME_BYTES
    for depth_segment in range(depth.segments):
        front, back, z = _inside(depth, block[AT + DEPTH], 1, depth_segment)
        for height_segment in range(height.segments):
            top, bottom, y = _inside(height, block[AT + HEIGHT], block[PLANES], height_segment)
            for width_segment in range(width.segments):
                left, right, x = _inside(width, block[AT + WIDTH], block[ROWS], width_segment)
                rows, pixels = bottom - top if front < back and left < right else 0, right - left
                corner, gap = plane + top * job.row_bytes + left * job.pixel_bytes, plane
                for row in range(rows):
                    fill_ahead(gap, corner + row * job.row_bytes, job.fill)
                    gap = corner + row * job.row_bytes + pixels * job.pixel_bytes
                plane += job.plane_bytes
                fill_ahead(gap, plane, job.fill)
                if rows > 0:
                    inner[SOURCE], inner[TARGET], inner[PLANES] = source + z + y + x, corner, rows
                    inner[ROWS] = 1 if job.whole_rows else pixels
                    inner[COLUMNS] = pixels * channels if job.whole_rows else channels
                    call(job.convert, job.convert_args, frame + INNER_FRAME, 0)
    return 0
