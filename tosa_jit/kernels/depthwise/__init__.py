"""DEPTHWISE_CONV2D: each channel combines a window of its own. `pool` runs on the same loop nest and tile.

The window is a list of *runs*: rows of taps on which the tile is specialised, so that neighbouring outputs share the
input that they have in common. Terms are taken in order, floats with one rounding for each.

The tile reads input that is already padded, or else from a *ring* at the start of scratch memory. The ring holds the
last few input rows of the block, each padded and packed once, in the order in which the tile reads them.
"""

from dataclasses import dataclass
from typing import NamedTuple

from tosa_jit.kernels.elementwise import Chain
from tosa_jit.kernels.integers import ceil_div
from tosa_jit.kernels.kernel import Address, LoopNest, Microkernel
from tosa_jit.kernels.lanes import ITEMSIZE, Lane

_MOST_HELD, _HELD_IF_MORE = 8, 6  # factors in registers


class Term(NamedTuple):
    """One use of a word of input: for which of the tile's pixels, and with which factor."""

    pixel: int
    factor: int


class Run(NamedTuple):
    """How a tile of `pixels` outputs, `stride` apart, reads a row of `taps` taps, `dilation` apart.

    It reads words of `group` taps. Words start at multiples of `phases` taps, so a window may start at any of so many
    places in its first. Factor `phase * reach + k` has the weights for word `k` of a window that starts at `phase`.
    """

    pixels: int
    taps: int
    stride: int
    dilation: int
    group: int = 1

    @property
    def phases(self) -> int:
        return 2 if self.group == 4 and self.taps < 4 else self.group

    @property
    def reach(self) -> int:
        """The most words that one window meets."""
        return ceil_div(self.phases - 1 + self.taps, self.group)

    @property
    def held(self) -> int:
        """How many words of a window have their factors in registers at once."""
        return self.reach if self.phases * self.reach <= _MOST_HELD else max(_HELD_IF_MORE // self.phases, 1)

    def words(self) -> dict[tuple[int, ...], list[Term]]:
        """The input pixels in each word, and its uses."""
        uses: dict[int, list[Term]] = {}
        for pixel in range(self.pixels):
            phase = pixel * self.stride // self.dilation % self.phases
            for k in range(ceil_div(phase + self.taps, self.group)):
                start = pixel * self.stride + (k * self.group - phase) * self.dilation
                uses.setdefault(start, []).append(Term(pixel, phase * self.reach + k))
        end = (self.pixels - 1) * self.stride + (self.taps - 1) * self.dilation + 1
        return {tuple(range(start, end, self.dilation)[: self.group]): uses[start] for start in sorted(uses)}


class Reading(NamedTuple):
    """What a tile reads: runs of `lanes` channels."""

    run: Run
    lanes: int
    operand: Lane  # in the tensor
    code: str = ""  # the narrow float whose bits those lanes hold
    has_ring: bool = False

    @property
    def packed(self) -> Lane:
        """The lane type of the values in a word."""
        return {2: "i16", 4: "i8"}.get(self.run.group, "f32" if self.code else self.operand)

    @property
    def word_bytes(self) -> int:
        return self.run.group * ITEMSIZE[self.packed]

    @property
    def is_indirect(self) -> bool:
        """Whether the ring holds the addresses of pixels: a copy of them would be read too seldom to pay."""
        return self.has_ring and self.run.group == 1 and self.run.stride > 1 and not self.code


@dataclass(frozen=True)
class DepthwiseTile(Microkernel):
    """Computes one `OutputRow` of a block that holds at least one tile. It takes a `DepthwiseTileArgs`."""

    reading: Reading
    sum: Lane
    combine: str  # a primitive; or "dot", for words of several taps
    epilogue: Chain | None = None


class DepthwiseTileArgs(NamedTuple):
    runs: int
    weights: Address  # sum[run, factor, channel]
    factor_bytes: int
    initial: Address  # sum[channel]
    input: Address  # a `Ring` or a `PaddedInput`
    output: Address  # a `TileOutput`


class OutputRow(NamedTuple):
    y: int  # in the block


class PaddedInput(NamedTuple):
    starts: Address  # i32[run]: where each run starts, in bytes from its pixel
    row_bytes: int  # between the inputs of neighbouring output rows
    pixel_bytes: int  # between input pixels


class Ring(NamedTuple):
    """Input row `r` of a block rests in slot `r & mask`."""

    mask: int
    slot_bytes: int
    tile_bytes: int
    packer: Address
    row_bytes: int  # of the tensor
    pixel_bytes: int
    padding: Address  # of one pixel of it
    height: int
    stride: int  # along the height, like the next three
    dilation: int
    top: int
    span: int
    width: int
    left: int


@dataclass(frozen=True)
class RowPacker(Microkernel):
    """Brings an `InputRow` into the ring. It takes a `Ring`. At most `edge` pixels at each end of a tile are padding.

    Bytes that `Reading.packed` widens go to the upper half. Those for an unsigned dot product have their sign flipped.
    """

    reading: Reading
    edge: int


class InputRow(NamedTuple):
    source: int
    pixel_bytes: int
    slot: int


class DepthwiseArgs(NamedTuple):
    window: Address  # a `Window`
    ring: Address  # or 0
    tile: Address
    tile_args: Address


DEPTHWISE = LoopNest(f"{__name__}.loops", "depthwise")
