"""Places buffers in one arena, so that those that are never live together share memory."""

import heapq
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from tosa_jit.graph.plan.views import Buffer
from tosa_jit.kernels.integers import ceil_power_of_two, round_up
from tosa_jit.kernels.lanes import LINE_BYTES

_MOST_NEIGHBOURS = 256  # a buffer that starts among more is placed by a simpler rule, which keeps planning linear


class Life(NamedTuple):
    """The first and the last step that use a buffer, or that belong to a loop."""

    first: int
    last: int


class Layout(NamedTuple):
    offsets: dict[Buffer, int]
    size: int
    peak_live: int  # the most bytes that are live at once: no placement needs less


def padded(buffer: Buffer) -> int:
    return round_up(buffer.size, LINE_BYTES)


def lives_of(uses: Sequence[Sequence[Buffer]]) -> dict[Buffer, Life]:
    """From the buffers that each step uses."""
    lives: dict[Buffer, Life] = {}
    for index, buffers in enumerate(uses):
        for buffer in buffers:
            lives[buffer] = Life(lives[buffer].first if buffer in lives else index, index)
    return lives


def place(lives: Mapping[Buffer, Life], loops: Sequence[Life] = ()) -> Layout:
    """Place the largest first, each at the lowest offset that is free while it lives."""
    lives = through_loops(lives, loops)
    neighbours: dict[Buffer, list[Buffer]] = {}
    crowded: dict[Buffer, Life] = {}
    live: dict[Buffer, None] = {}
    total = peak = 0
    for buffer, ended in _in_order_of_birth(lives):
        for other in ended:
            live.pop(other, None)
        total += padded(buffer) - sum(map(padded, ended))
        peak = max(peak, total)
        if len(live) > _MOST_NEIGHBOURS:
            crowded[buffer] = lives[buffer]
            continue
        neighbours[buffer] = list(live)
        for other in live:
            neighbours[other].append(buffer)
        live[buffer] = None
    offsets = _best_fit(neighbours)
    size = max([offset + padded(buffer) for buffer, offset in offsets.items()], default=0)
    more, size = _by_size_class(crowded, size)
    return Layout(offsets | more, size, peak)


def through_loops(lives: Mapping[Buffer, Life], loops: Sequence[Life]) -> Mapping[Buffer, Life]:
    """Keep a buffer that enters a loop alive until the loop's last step, since the next turn may read it."""
    around: dict[int, list[Life]] = defaultdict(list)
    for loop in loops:
        for index in range(loop.first, loop.last):
            around[index].append(loop)
    return {
        buffer: Life(first, max([last] + [loop.last for loop in around.get(last, ()) if first < loop.first]))
        for buffer, (first, last) in lives.items()
    }


def _in_order_of_birth(lives: Mapping[Buffer, Life]) -> Iterator[tuple[Buffer, list[Buffer]]]:
    """Yield each buffer with those that have died since the one before."""
    ending: list[tuple[int, int, Buffer]] = []
    for number, (buffer, life) in enumerate(sorted(lives.items(), key=lambda item: item[1])):
        ended = []
        while ending and ending[0][0] < life.first:
            ended.append(heapq.heappop(ending)[2])
        heapq.heappush(ending, (life.last, number, buffer))
        yield buffer, ended


def _best_fit(neighbours: Mapping[Buffer, Sequence[Buffer]]) -> dict[Buffer, int]:
    offsets: dict[Buffer, int] = {}
    for buffer in sorted(neighbours, key=lambda buffer: -buffer.size):
        offset = 0
        for start, end in sorted((offsets[b], offsets[b] + padded(b)) for b in neighbours[buffer] if b in offsets):
            if offset + buffer.size <= start:
                break
            offset = max(offset, end)
        offsets[buffer] = offset
    return offsets


def _by_size_class(lives: Mapping[Buffer, Life], start: int) -> tuple[dict[Buffer, int], int]:
    """Buffers within a factor of two in size hand their places on. Also return where the last place ends."""
    widths: dict[int, int] = defaultdict(int)
    for buffer in lives:
        size_class = ceil_power_of_two(padded(buffer))
        widths[size_class] = max(widths[size_class], padded(buffer))
    offsets: dict[Buffer, int] = {}
    free: dict[int, list[int]] = defaultdict(list)
    for buffer, ended in _in_order_of_birth(lives):
        for other in ended:
            free[ceil_power_of_two(padded(other))].append(offsets[other])
        size_class = ceil_power_of_two(padded(buffer))
        if not free[size_class]:
            free[size_class].append(start)
            start += widths[size_class]
        offsets[buffer] = free[size_class].pop()
    return offsets, start
