"""Which rows of each stage a band computes.

A band is some rows of a group's last stage. Each stage before has its share of rows, so that the bands together compute
them all. It also computes the *halo* that later windows reach into, which the neighbouring band computes too.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tosa_jit.graph.plan.windows import Slide


class Reader(NamedTuple):
    stage: int
    slide: Slide


class Flow(NamedTuple):
    """The rows of one stage of a pipeline, and where they go."""

    rows: int
    stride: int  # the product of the strides of the windows up to here
    readers: tuple[Reader, ...]
    is_private: bool  # nothing outside the pipeline uses them

    def stays_before(self, end: int) -> bool:
        """Whether no stage from `end` on needs them, nor anything else."""
        return self.is_private and all(reader.stage < end for reader in self.readers)


def starts(rows: int, size: int) -> list[int]:
    """Of bands of that size. The last overlaps its neighbour."""
    return [min(start, rows - size) for start in range(0, rows, size)]


def input_rows(slide: Slide, outputs: range, extent: int) -> range:
    first = outputs.start * slide.stride - slide.pad
    return range(max(first, 0), min(first + slide.span(len(outputs)), extent))


def rows_backwards(flows: Sequence[Flow], end: int, band: range) -> Iterator[range]:
    """The rows of each stage from `end - 1` back, for as long as a band can have a whole number of them."""
    last, found = flows[end - 1], dict[int, range]()
    for index in reversed(range(end)):
        flow = flows[index]
        scale, rest = divmod(last.stride, flow.stride)
        if rest:
            return
        first = min(band.start * scale, flow.rows - 1)
        stop = flow.rows if band.stop == last.rows else min(band.stop * scale, flow.rows)
        for reader, slide in flow.readers:
            if reader < end:
                needed = input_rows(slide, found[reader], flow.rows)
                first, stop = min(first, needed.start), max(stop, needed.stop)
        found[index] = range(first, stop)
        yield found[index]
