"""The Numba functions that turn a chunk number into a block and call bodies on it. Records are in `abi`."""

import math

from tosa_jit.kernels.abi import (
    AT,
    COLS,
    FRAME_BYTES,
    INNER_FRAME,
    NOT_FINITE,
    PLANES,
    ROWS,
    SOURCE,
    STAGED,
    TARGET,
    Axis,
    Blocks,
    Repair,
    Spectral,
    Split,
    Window,
)
from tosa_jit.kernels.runtime.native import call, fill_ahead, floats, inline, multiply_add, record, words


@inline
def _locate(splits: int, axes: int, chunk: int, frame: int) -> None:
    """Write the position and extent of block number `chunk` into the frame."""
    block = words(frame)
    for back in range(axes):
        axis = axes - 1 - back
        split = record(Split, splits, axis)
        index = 0
        if split.blocks > 1:
            index = chunk % split.blocks
            chunk //= split.blocks
        block[AT + axis] = index * split.size
        if back < 3:
            block[COLS - back] = split.size if index + 1 < split.blocks else split.extent - index * split.size


def blocks(args: int, chunk: int, frame: int) -> int:
    """Run one body on one block of an index space."""
    job = record(Blocks, args, 0)
    _locate(job.splits, job.axes, chunk, frame)
    call(job.body, job.args, frame, 0)
    return 0


@inline
def _segment(axis: Axis, first: int, count: int, segment: int) -> tuple[int, int, int]:
    """Return the range of a segment's positions that lie inside the tensor, and the first one's byte offset."""
    start = first * axis.stride - axis.pad + segment * axis.dilation
    low, high = -start, axis.extent - start
    if axis.step > 1:
        low, high = -(start // axis.step), -(-high // axis.step)
        count = min(count, high)
    else:
        count = min((count - 1) * axis.stride + axis.reach, high)
    low = max(low, 0)
    return low, count, (start + low * axis.step) * axis.pitch


@inline
def _stage(job: Window, source: int, frame: int) -> None:
    """Copy the input that the block needs into scratch memory, converted and padded, one plane for each segment."""
    block, inner = words(frame), words(frame + INNER_FRAME)
    depth, height, width = record(Axis, job.axes, 0), record(Axis, job.axes, 1), record(Axis, job.axes, 2)
    channels = block[COLS] if job.channel_pitch else job.channels
    plane = frame + FRAME_BYTES
    for d in range(depth.segments):
        front, back, z = _segment(depth, block[AT + 1], 1, d)
        for h in range(height.segments):
            top, bottom, y = _segment(height, block[AT + 2], block[PLANES], h)
            for w in range(width.segments):
                left, right, x = _segment(width, block[AT + 3], block[ROWS], w)
                rows = bottom - top if front < back and left < right else 0
                corner, used = plane + top * job.row_bytes + left * job.pixel_bytes, (right - left) * job.pixel_bytes
                gap = plane
                for row in range(rows):
                    fill_ahead(gap, corner + row * job.row_bytes, job.fill)
                    gap = corner + row * job.row_bytes + used
                plane += job.plane_bytes
                fill_ahead(gap, plane, job.fill)
                if rows > 0:
                    inner[SOURCE], inner[TARGET], inner[PLANES] = source + z + y + x, corner, rows
                    inner[ROWS] = 1 if job.joined else right - left
                    inner[COLS] = (right - left) * channels if job.joined else channels
                    call(job.stage, job.stage_args, frame + INNER_FRAME, 0)


def window(args: int, chunk: int, frame: int) -> int:
    """Compute one block of a convolution, matrix product or pooling: stage its input, sum, and finish the output."""
    job, block = record(Window, args, 0), words(frame)
    _locate(job.splits, 5, chunk, frame)
    source = job.source + block[AT] * job.batch_pitch + block[AT + 4] * job.channel_pitch
    fresh = 1
    if job.stage:
        pixels = chunk if job.channel_pitch else chunk // record(Split, job.splits, 4).blocks
        fresh = int(block[STAGED] != pixels)
        if fresh:
            block[STAGED] = pixels
            _stage(job, source, frame)
        source = frame + FRAME_BYTES
    else:
        for index in range(3):
            axis = record(Axis, job.axes, index)
            source += (block[AT + 1 + index] * axis.stride - axis.pad) * axis.pitch
    block[SOURCE], block[TARGET] = source, frame + job.sums
    call(job.tile, job.tile_args, frame, fresh)
    if job.finish:
        block[SOURCE] = frame + job.sums
        call(job.finish, job.finish_args, frame, 0)
    return 0


def winograd(args: int, frame: int, fresh: int) -> int:
    """Stand in for a window's tile: transform staged input if it is `fresh`, multiply, and transform back."""
    job, block, address = record(Spectral, args, 0), words(frame), frame + INNER_FRAME
    inner = words(address)
    down, across = -(-block[PLANES] // job.size), -(-block[ROWS] // job.size)
    inner[AT + 4] = block[AT + 4]
    if fresh:
        inner[SOURCE], inner[TARGET] = block[SOURCE], frame + job.inputs
        inner[PLANES], inner[ROWS], inner[COLS] = down, across, job.channels
        call(job.inward, job.inward_args, address, 0)
    inner[PLANES], inner[ROWS], inner[COLS] = 1, max(down * across, job.least_tiles), block[COLS]
    for frequency in range((job.size + 2) * (job.size + 2)):
        inner[SOURCE] = frame + job.inputs + frequency * job.input_bytes
        inner[TARGET] = frame + job.outputs + frequency * job.output_bytes
        inner[AT] = frequency
        call(job.gemm, job.gemm_args, address, 0)
    inner[SOURCE], inner[TARGET], inner[PLANES], inner[ROWS] = frame + job.outputs, block[TARGET], down, across
    inner[NOT_FINITE] = 0
    call(job.outward, job.outward_args, address, 0)
    if inner[NOT_FINITE]:
        call(job.repair, job.repair_args, frame, 0)
    return 0


def repair(args: int, frame: int, _unused: int) -> int:
    """Sum directly each output of a block that Winograd's transforms left infinite or NaN."""
    job, block = record(Repair, args, 0), words(frame)
    run = 3 * job.channels
    for y in range(block[PLANES]):
        for x in range(block[ROWS]):
            sums = floats(block[TARGET] + y * job.sums_row + x * job.sums_pixel)
            for column in range(block[COLS]):
                if not math.isfinite(sums[column]):
                    channel = block[AT + 4] + column
                    total = floats(job.initial)[channel]
                    for row in range(3):
                        pixels = floats(block[SOURCE] + (y + row) * job.input_row + x * job.input_pixel)
                        for k in range(run):
                            if math.isnan(total):
                                break
                            total = multiply_add(pixels[k], floats(job.weights)[(3 * channel + row) * run + k], total)
                    sums[column] = total
    return 0
