"""CONV2D and CONV3D, and each phase of TRANSPOSE_CONV2D.

For each output pixel and channel: an initial value, plus the products of input and weights over depth, height, width
and input channel, in that order. Padding is multiplied.

The register tile is `matmul.MatmulTile`. A table of taps tells it where each word of a window lies, so the same tile
serves any kernel size, stride and dilation. `winograd` is the other way to compute a 3 x 3 convolution.
"""

from typing import NamedTuple

from tosa_jit.kernels.kernel import Address, LoopNest


class ConvArgs(NamedTuple):
    window: Address  # a `Window`
    product: Address  # a `Product`
    parts: int
    part_words: int
    other_sums: int  # byte offset in scratch memory. Parts write there and to the window's sums in turn.
    pixel_bytes: int  # of those sums


CONV = LoopNest(f"{__name__}.loops", "conv")
