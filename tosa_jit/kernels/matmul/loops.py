"""The loop over a block's panels."""

from tosa_jit.kernels.blocks import AT, COLUMNS
from tosa_jit.kernels.codegen.intrinsics import call_with, inline, words
from tosa_jit.kernels.matmul import Product, Strip
from tosa_jit.kernels.window import BATCH, CHANNEL


@inline
def multiply(job: Product, frame: int) -> None:
    """Multiply the frame's block. A panel stays in the cache while the tile takes every pixel past it."""
    block = words(frame)
    batch, first = block[AT + BATCH], block[AT + CHANNEL]
    panels = job.weights + batch * job.weights_batch_bytes
    initial = job.initial + batch * job.initial_batch_bytes + first * job.sum_bytes
    panel, column = first // job.panel_columns, 0
    while column < block[COLUMNS]:
        start, depth, taps = panel * job.depth, job.depth, job.taps
        if job.ends:
            start = words(job.ends)[panel]
            depth, taps = words(job.ends)[panel + 1] - start, job.taps + 4 * start
        weights = panels + start * job.word_bytes
        following = weights + (job.next_bytes if job.next_bytes else depth * job.word_bytes)
        call_with(job.tile, job.tile_args, frame, Strip(weights, depth, taps, initial, column, following))
        panel += job.strip_panels
        column += job.strip_panels * job.panel_columns
