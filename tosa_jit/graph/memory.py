"""Places buffers in one arena, so that those that are never live together share memory."""

import heapq
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from tosa_jit.graph.tensor.views import Buffer
from tosa_jit.kernels import abi
from tosa_jit.kernels.runtime.pool import ALIGNMENT

_MAX_NEIGHBOURS = 256  # a buffer that meets more gets memory of its own, which keeps planning linear


class Arena(NamedTuple):
    offsets: dict[Buffer, int]
    size: int
    peak_live: int  # the most bytes that are live at once: no placement needs less


def padded(buffer: Buffer) -> int:
    return -(-buffer.size // ALIGNMENT) * ALIGNMENT


def _through_loops(lives: Mapping[Buffer, Sequence[int]], steps: Sequence[abi.Step]) -> dict[Buffer, tuple[int, int]]:
    """Keep a buffer that enters a loop alive until the loop's last step, since the next turn may read it."""
    around: list[list[tuple[int, int]]] = [[] for _ in steps]
    for end, step in enumerate(steps):
        if not step.driver and step.chunks == abi.JUMP and step.threads <= end:
            for index in range(step.threads, end):
                around[index].append((step.threads, end))
    return {
        buffer: (first, max([last] + [end for top, end in around[last] if first < top]))
        for buffer, (first, last) in lives.items()
    }


def plan(lives: Mapping[Buffer, Sequence[int]], steps: Sequence[abi.Step]) -> Arena:
    """Place the largest first, each at the lowest offset that is free while it lives."""
    neighbours: dict[Buffer, list[Buffer]] = {}
    crowded: list[Buffer] = []
    live: dict[Buffer, None] = {}
    ending: list[tuple[int, int, Buffer]] = []
    total = peak = 0
    for number, (buffer, (first, last)) in enumerate(sorted(_through_loops(lives, steps).items(), key=lambda x: x[1])):
        while ending and ending[0][0] < first:
            ended = heapq.heappop(ending)[2]
            live.pop(ended, None)
            total -= padded(ended)
        heapq.heappush(ending, (last, number, buffer))
        total += padded(buffer)
        peak = max(peak, total)
        if len(live) > _MAX_NEIGHBOURS:
            crowded.append(buffer)
            continue
        neighbours[buffer] = list(live)
        for other in live:
            neighbours[other].append(buffer)
        live[buffer] = None

    offsets: dict[Buffer, int] = {}
    size = 0
    for buffer in sorted(neighbours, key=lambda buffer: -buffer.size):
        offset = 0
        for start, end in sorted((offsets[b], offsets[b] + padded(b)) for b in neighbours[buffer] if b in offsets):
            if offset + buffer.size <= start:
                break
            offset = max(offset, end)
        offsets[buffer] = offset
        size = max(size, offset + padded(buffer))
    for buffer in crowded:
        offsets[buffer], size = size, size + padded(buffer)
    return Arena(offsets, size, peak)
