"""MATMUL, and the product inside every dense convolution: sums = initial values + pixels x weights.

A matrix product is a convolution with one tap, so its blocks come from `conv.CONV`. `loops.multiply` then walks a
block's panels, and the tile takes the block's pixels past each.

A *word* is as many values of the operand type as fill one lane of a sum: four i8, two i16 or one float. A *panel* holds
the weights of as many output channels as a tile has lanes in a row, as word[depth, channel]. It is zero past the true
depth and width. The last of several panels overlaps its neighbour.

A very deep product is taken in *parts* of the depth, so that a block's input and a panel stay in the cache. Each part
goes on from the sums of the one before, which changes no bit.
"""

from dataclasses import dataclass
from typing import NamedTuple

from tosa_jit.kernels.elementwise import Chain
from tosa_jit.kernels.kernel import Address, Microkernel
from tosa_jit.kernels.lanes import ITEMSIZE, Lane

# The operand for unsigned bytes that are multiplied in pairs; see `Pairing`. Its vectors have so many lanes, and each
# lane picks its four inputs from a window of so many bytes.
PAIRED, PAIRED_LANES, PAIRED_WINDOW = "u8", 8, 16

# Weights from 0 to 15, two to a byte. Each even vector of a panel has the next one in the upper halves of its bytes.
NIBBLES = "u4"


# Two ways to multiply "i8" in words of eight bytes. With SQUARES, each product is of two rows by two channels. With
# HALVES, each channel takes two lanes that are added at the end, so that few channels still fill the vectors.
SQUARES, HALVES = "squares", "halves"


def sum_lane(operand: Lane) -> Lane:
    return operand if operand in ("f32", "f64") else "i32"


@dataclass(frozen=True)
class MatmulTile(Microkernel):
    """Multiplies a block's pixels by a `Strip` of panels, in tiles of `rows` x (`panels` x `vectors`) registers.

    It takes a `MatmulTileArgs`. The block has at least `rows` pixels. With an epilogue, they lie in one plane and the
    block is at least a panel wide; without, whole tiles of sums are written.

    Each sum takes its terms in order, floats with one rounding for each. Integers wrap, so a sum that fits is exact.
    """

    operand: Lane
    rows: int
    vectors: int
    panels: int = 1
    stored: str = ""  # what the panels hold, if it is narrower than the operand: "i8", NIBBLES, or a float format
    has_offsets: bool = False  # a widened float weight loses an offset
    has_scales: bool = False  # and is then multiplied by a scale
    has_zero_point: bool = False  # the weights of "i8" have one
    long_words: str = ""  # SQUARES or HALVES
    flips: bool = False  # it flips the sign of each byte that it reads
    resumes: bool = False  # each pixel may have initial sums of its own
    is_wide: bool = False  # sums start from 0 and are i64; the product of two operands is below 2^23 in size
    prefetches: bool = False  # the panel that is used next
    gain: int = 0  # PAIRED shifts its products left by so many bits
    epilogue: Chain | None = None

    @property
    def word_bytes(self) -> int:
        return ITEMSIZE[sum_lane(self.operand)] * (2 if self.long_words else 1)

    def lanes(self, vector_bytes: int) -> int:
        """The channels in each of its vectors."""
        return vector_bytes // ITEMSIZE[sum_lane(self.operand)] // (2 if self.long_words == HALVES else 1)

    @property
    def narrowing(self) -> int:
        """How many times smaller the panels are than those of plain operands."""
        if self.stored == NIBBLES:
            return 2 * ITEMSIZE[self.operand]
        return ITEMSIZE[self.operand] // (2 if self.stored in ("bf16", "fp16") else 1) if self.stored else 1


class MatmulTileArgs(NamedTuple):
    pixels: Address  # i32[]: where each pixel of the block lies, in bytes from the frame's source
    panel_bytes: int
    zero_points: Address  # word[depth]: the weights' zero point, and 0 past the true depth
    output: Address  # a `TileOutput`
    signs: Address = 0  # a vector of bytes that are -128; as a constant, it can make LLVM loop for ever
    scales: Address = 0  # a `Scales`


class Scales(NamedTuple):
    """The offsets and scales of narrow weights. Each is in panels like theirs, with a word for each block of depth."""

    offsets: Address
    scales: Address
    panel_bytes: int
    places: Address  # i32[depth]: where each word's block lies in a panel


class Strip(NamedTuple):
    """The panels of one call of the tile."""

    weights: int
    first: int  # word
    depth: int  # the number of words from there
    taps: int  # the address of i32[depth]: where each word of input lies, in bytes from its pixel
    initial: int  # the address of a sum for each column of the block, and for at least one panel
    initial_pixel_bytes: int
    column: int  # in the block
    next_weights: int


class Product(NamedTuple):
    """The arguments of `loops.multiply`."""

    tile: Address
    tile_args: Address
    weights: Address
    weights_batch_bytes: int  # 0 if all batch entries share them
    next_bytes: int  # from a panel to the one that is used next; 0 for the one after it
    word_bytes: int  # of one word of depth in a panel
    depth: int
    taps: Address
    ends: Address  # for PAIRED, whose panels have a depth and taps of their own: i64[1 + panels], as in `PairingArgs`
    initial: Address
    initial_batch_bytes: int
    sum_bytes: int
    panel_columns: int
    strip_panels: int


class Part(NamedTuple):
    """The words that one call of `loops.multiply` takes, and the sums that it goes on from."""

    first: int
    most: int
    sums: int  # 0 for the product's initial values
    pixel_bytes: int


@dataclass(frozen=True)
class Pairing(Microkernel):
    """Packs int8 weights for the PAIRED tile of `vectors` vectors. It takes a `PairingArgs`.

    That tile adds two products in 16 bits. The sum cannot saturate if the two weights differ in sign or add up to at
    most 128 in size. Each lane may take the inputs of a window in any order, so nearly every large weight finds such a
    partner, and what finds none goes into further words. Before its weights, each word has the shuffle that picks its
    input from the window.
    """

    vectors: int


class PairingArgs(NamedTuple):
    weights: Address  # i8[panels * panel width, windows, 16]
    panels: int
    windows: int
    places: Address  # i64[windows]: how many of each window's places count, a multiple of four; the rest hold `zero`
    room: int  # the most words to write
    target: Address
    numbers: Address  # i64[room], which gets the window of each word
    ends: Address  # i64[1 + panels]; from the second on, they get the words up to the end of each panel
    zero: int  # the zero point of the weights


@dataclass(frozen=True)
class Peak(Microkernel):
    """Does nothing but multiply-accumulates on `sums` registers, to measure a core's limit. It takes a `PeakArgs`."""

    operand: Lane
    sums: int


class PeakArgs(NamedTuple):
    rounds: int
