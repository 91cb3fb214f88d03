"""The loop over a block's panels."""

from tosa_jit.kernels.blocks import AT, COLUMNS
from tosa_jit.kernels.codegen.intrinsics import call_with, inline, words
from tosa_jit.kernels.matmul import Part, Product, Strip
from tosa_jit.kernels.window import BATCH, CHANNEL


@inline
def _words_ahead(depth: int, first: int, count: int, number: int, is_last: bool) -> int:
    """From the start of panel `number` of a block to the weights that the next call of the tile will read."""
    if not is_last:
        return depth + first  # the same part of the next panel
    if first + count < depth:
        return first + count - number * depth  # the next part of the block's first panel
    return depth  # the first part of the next block


@inline
def multiply(job: Product, part: Part, frame: int) -> None:
    """Multiply the frame's block. A panel stays in the cache while the tile takes every pixel past it."""
    block = words(frame)
    batch, first = block[AT + BATCH], block[AT + CHANNEL]
    panels = job.weights + batch * job.weights_batch_bytes
    initial = part.sums if part.sums else job.initial + batch * job.initial_batch_bytes + first * job.sum_bytes
    panel, column, strip_columns = first // job.panel_columns, 0, job.strip_panels * job.panel_columns
    while column < block[COLUMNS]:
        start, depth, taps = panel * job.depth, job.depth, job.taps
        if job.ends:
            start = words(job.ends)[panel]
            depth, taps = words(job.ends)[panel + 1] - start, job.taps + 4 * start
        weights, count = panels + start * job.word_bytes, min(depth - part.first, part.most)
        is_last = column + strip_columns >= block[COLUMNS]
        ahead = _words_ahead(depth, part.first, count, column // job.panel_columns, is_last) * job.word_bytes
        following = weights + (job.next_bytes if job.next_bytes else ahead)
        strip = Strip(weights, part.first, count, taps, initial, part.pixel_bytes, column, following)
        call_with(job.tile, job.tile_args, frame, strip)
        panel += job.strip_panels
        column += strip_columns
