"""The geometry of sliding windows. Their inputs and outputs have the axes batch, depth, height, width and channel."""

import math
from typing import NamedTuple

from tosa_jit.dtypes import Shape
from tosa_jit.graph.plan.views import View
from tosa_jit.kernels.integers import ceil_div

_LEAST_WINOGRAD_CHANNELS = 8


class Slide(NamedTuple):
    """A window along one axis: output `o` reads inputs `o * stride - pad + tap * dilation`."""

    outputs: int
    taps: int = 1
    stride: int = 1
    dilation: int = 1
    pad: int = 0

    def span(self, outputs: int) -> int:
        """From the first input of so many outputs to the last."""
        return (outputs - 1) * self.stride + (self.taps - 1) * self.dilation + 1

    def overhang(self, extent: int) -> int:
        """How far its windows reach past either end of an axis."""
        return max(self.pad, self.span(self.outputs) - self.pad - extent, 0)

    def part(self, first: int, outputs: int) -> "Slide":
        return self._replace(outputs=outputs, pad=self.pad - first * self.stride)

    def trimmed(self, extent: int) -> tuple["Slide", int]:
        """Drop the outer taps that only ever meet padding. Also return the number of the first that remains."""
        first = min(max(ceil_div(self.pad - (self.outputs - 1) * self.stride, self.dilation), 0), self.taps - 1)
        taps = max(min((extent - 1 + self.pad) // self.dilation + 1, self.taps) - first, 1)
        stride, dilation = self.stride if self.outputs > 1 else 1, self.dilation if taps > 1 else 1
        return Slide(self.outputs, taps, stride, dilation, self.pad - first * self.dilation), first


class Slides(NamedTuple):
    deep: Slide
    high: Slide
    wide: Slide

    @property
    def taps(self) -> int:
        return math.prod([slide.taps for slide in self])

    def overhang(self, image: View) -> int:
        """How far the windows reach into the padding."""
        return max(map(Slide.overhang, self, image.shape[1:4]))

    def output_shape(self, image: View, channels: int) -> Shape:
        return image.shape[0], *[slide.outputs for slide in self], channels


def best_winograd_size(
    image: View, slides: Slides, channels: int, sizes: tuple[int, ...], itemsize: int, rates: tuple[float, float]
) -> int:
    """The size of Winograd's patch that takes the least time, or 0 if the direct sum is about as fast.

    `rates` are the multiplications a cycle of each method, and `itemsize` is that of a transformed weight.
    """
    (deep, high, wide), (rate, direct_rate) = slides, rates
    inputs, images = image.shape[4], image.shape[0] * deep.outputs
    is_plain = deep.taps == 1 and all((s.taps, s.stride, s.dilation) == (3, 1, 1) for s in (high, wide))
    if not is_plain or min(inputs, channels) < _LEAST_WINOGRAD_CHANNELS or min(image.shape[2:4]) < 2:
        return 0
    fetch = inputs * channels * itemsize / 8  # cycles to bring in one matrix of weights

    def cycles(size: int) -> float:
        if not size:
            return 0.85 * 9 * max(high.outputs * wide.outputs * inputs * channels / direct_rate, fetch / images)
        patches = ceil_div(high.outputs, size) * ceil_div(wide.outputs, size)
        each = patches * (inputs * channels / rate + (inputs + 2 * channels) * 3 / rate)
        return (size + 2) ** 2 * (max(each, fetch) + fetch / 4 + 60)

    return min((0, *sizes), key=cycles)
