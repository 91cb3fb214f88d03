"""The loop over a block's panels."""

from tosa_jit.kernels.blocks import AT, COLUMNS
from tosa_jit.kernels.codegen.intrinsics import call_with, inline, words
from tosa_jit.kernels.matmul import Part, Product, Strip
from tosa_jit.kernels.window import BATCH, CHANNEL


@inline
def multiply(job: Product, part: Part, frame: int) -> None:
    """Multiply the frame's block. A panel stays in the cache while the tile takes every pixel past it."""
    block = words(frame)
    batch, first = block[AT + BATCH], block[AT + CHANNEL]
    panels = job.weights + batch * job.weights_batch_bytes
    initial = part.sums if part.sums else job.initial + batch * job.initial_batch_bytes + first * job.sum_bytes
    panel, column, strip_columns = first // job.panel_columns, 0, job.strip_panels * job.panel_columns
    first_weights = panels + panel * job.depth * job.word_bytes
    while column < block[COLUMNS]:
        start, depth, taps = panel * job.depth, job.depth, job.taps
        if job.ends:
            start = words(job.ends)[panel]
            depth, taps = words(job.ends)[panel + 1] - start, job.taps + 4 * start
        weights, count = panels + start * job.word_bytes, min(depth - part.first, part.most)
        following = weights + (job.next_bytes if job.next_bytes else (depth + part.first) * job.word_bytes)
        if column + strip_columns >= block[COLUMNS]:  # next comes this block's next part, or the next block's first
            is_last_part = part.first + count == depth
            following = (
                following - part.first * job.word_bytes
                if is_last_part
                else first_weights + (part.first + count) * job.word_bytes
            )
        strip = Strip(weights, part.first, count, taps, initial, part.pixel_bytes, column, following)
        call_with(job.tile, job.tile_args, frame, strip)
        panel += job.strip_panels
        column += strip_columns
