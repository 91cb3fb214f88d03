"""Descriptions of the bodies that can be compiled. Equal descriptions share machine code.

The module of the same name writes each body; it is imported only when the cache lacks the code.
"""

from typing import NamedTuple, TypeAlias

from tosa_jit.kernels.abi import ITEMSIZE

# How an operand's address moves from one column of a block to the next.
SAME, DENSE, REVERSED, STRIDED = range(4)


class Access(NamedTuple):
    """How a chain addresses one operand."""

    columns: int
    rows: bool  # whether any other axis moves the address
    local: int = 0  # the word of the frame that holds the block's address, if the operand is in scratch memory


# Name, lane type of the result, positions of the operands among earlier operations, and a fixed detail.
Operation: TypeAlias = tuple[str, str, tuple[int, ...], Access | str | float | None]


class Chain(NamedTuple):
    """Lane-wise operations over a block, the last of which stores the result or its reduction.

    Beside the primitives there are:

    literal  the detail
    param    a scalar that `args` holds
    pointer  the addresses of an operand; `args` holds its base and a stride in bytes for each axis
    load     (pointer): its elements
    take     (pointer, index): the elements that lie `index` further on
    look_up  (pointer, byte): the entries of a 256-byte table
    check    (value, good, shown): `value`; where `good` is false, records `shown` at the address that `args` holds
    store    (pointer, value) or (pointer, value, index)

    `args` starts with the address of the failure flag; the words of each operation follow in order. A block has at
    least `lanes` columns. Nothing outside the block is read or written, and the output overlaps no input.
    """

    operations: tuple[Operation, ...]
    axes: int
    lanes: int
    order: str = "rows"  # the outer loop: "rows" or "columns"; or what to reduce: "reduce_columns" or "reduce_rows"
    reducer: str = ""  # a primitive, or "checked_add", whose address for failures ends `args`
    stack: int = 1  # how many rows share each vector, in a tile or in the order "rows"; a block has so many


class Transpose(NamedTuple):
    """Copies a block whose source is dense along rows and whose target is dense along columns.

    `args` holds base and strides of the source, then of the target. A block has at least `rows` x `columns`
    elements. If `packed`, it has exactly `columns` columns and the target's rows adjoin. If `whole_lines`, it has at
    least a cache line of columns, and writes each line at once.
    """

    lane: str
    axes: int
    rows: int
    columns: int
    packed: bool
    whole_lines: bool = False


class Gemm(NamedTuple):
    """Sums initial values + pixels x weights for a block, in tiles of `rows` x `vectors` registers.

    A *word* is one lane's worth of `operand` values. `args` holds:

    depth    the number of words in each dot product
    taps     i32[depth]: where each word lies, in bytes from its pixel
    pixels   i32[]: where each pixel of the block lies, in bytes from the frame's source; there are at least `rows`
    panels   word[panel, depth, tile width], zero past the true depth and width; the last overlaps its neighbour
    batch    bytes between the panels of one batch entry and the next
    ahead    bytes from a panel to the one that is used next
    initial  one sum for each column, and for at least one panel
    batch    bytes between the initial sums of one batch entry and the next

    The operand "u8" is unsigned input in pairs, on AVX2. Each panel then has its own depth and taps, and `depth` is
    the address of i64[panel + 1], where each starts among all words. Before its weights, a word has the shuffle that
    picks its input from the 16 bytes at its tap.

    With an `epilogue`, its words follow; it takes the sums from the registers, and the block's pixels as one plane
    that is at least a panel wide. Otherwise two pitches follow, and whole tiles of sums are written at the frame's
    target, that many bytes from row to row and from pixel to pixel. Each sum takes its terms in order; integers wrap.
    """

    operand: str
    rows: int
    vectors: int
    narrow: bool = False  # the panels hold i16 operands as i8
    wide: bool = False  # sums start from 0 and are i64; the product of two operands is below 2^23 in size
    streams: bool = False  # prefetch the panel that is used next, if there are two tiles or more
    gain: int = 0  # "u8" shifts its products left by so many bits
    epilogue: Chain | None = None


# The lanes of a vector of the "u8" tile, and the bytes of input from which each lane picks its four.
PAIRED_LANES, PAIRED_WINDOW = 8, 16


class Pairing(NamedTuple):
    """Packs int8 weights for the "u8" tile of `vectors` vectors, so that AVX2's multiplication of bytes is exact.

    PMADDUBSW adds two products in 16 bits. That cannot saturate if the two weights differ in sign or sum to at most 128
    in size. Each lane may take the inputs of a window in any order, so nearly every large weight finds such a partner.
    What finds none goes into further words. `args` holds:

    weights  i8[panels * tile width, windows, 16]
    panels   their number
    windows  their number
    places   i64[windows]: how many of each window's places count, a multiple of four; the rest hold `zero`
    room     the most words to write
    target   the address for the words of all panels
    numbers  i64[room], which gets the window of each word
    ends     i64[1 + panels]; from the second on, they get the words that are needed up to the end of each panel
    zero     the zero point of the weights
    """

    vectors: int


class Depthwise(NamedTuple):
    """Combines a window of each channel by itself, in tiles of `pixels` x `lanes`. A block holds at least one tile.

    The window is a list of runs of `run` taps, `dilation` input pixels apart; outputs are `stride` pixels apart.
    `args` holds:

    runs     their number
    weights  sum[runs, factors, channels], as `terms` numbers the factors; for "dot", words of `group` weights
    channels bytes between neighbouring factors
    initial  one sum for each channel

    If `group` is 0, the tile reads padded input in place. There follow an i32 table of where each run starts, in
    bytes from its pixel; the bytes between the inputs of neighbouring output rows; and those between input pixels.

    Otherwise each run is a row, and the input has no padding of its own: at most `edge` pixels at each end of a tile
    lie outside. Rows pass through a ring at the start of scratch memory, where a word holds `group` taps. There follow
    the bytes between input rows and between pixels; the address of one pixel of padding; the ring's rows, a power of
    two, less one; the bytes between them, and between tiles in them; the input's height, and the stride, dilation,
    padding and span along it; and its width and left padding.

    Last come the words of the epilogue, or the pitches of the sums, as for `Gemm`.
    """

    operand: str
    sum: str
    combine: str  # a primitive, or "dot"
    pixels: int
    lanes: int
    run: int
    stride: int
    dilation: int
    group: int = 0
    edge: int = 0
    code: str = ""  # the narrow float whose bits the operand holds
    epilogue: Chain | None = None

    @property
    def packed(self) -> str:
        """The lane type of the values in a word."""
        return {2: "i16", 4: "i8"}.get(self.group, self.sum if self.code else self.operand)

    @property
    def phases(self) -> int:
        """Words start at multiples of so many taps, so a window may start at any of so many places in its first."""
        return 2 if self.group == 4 and self.run < 4 else max(self.group, 1)

    @property
    def reach(self) -> int:
        """The most words that one run of a window meets."""
        return -(-(self.phases - 1 + self.run) // max(self.group, 1))

    @property
    def held(self) -> int:
        """How many words of a window have their factors in registers at once."""
        return self.reach if self.phases * self.reach <= 8 else max(6 // self.phases, 1)

    @property
    def terms(self) -> dict[tuple[int, ...], list[tuple[int, int]]]:
        """For the input positions in each word of a run: every output that takes the word, with its factor.

        Factor `phase * reach + k` has the weights for word `k` of a window that starts `phase` places into word 0.
        """
        group, uses = max(self.group, 1), dict[int, list[tuple[int, int]]]()
        for output in range(self.pixels):
            phase = output * self.stride // self.dilation % self.phases
            for k in range(-(-(phase + self.run) // group)):
                start = output * self.stride + (k * group - phase) * self.dilation
                uses.setdefault(start, []).append((output, phase * self.reach + k))
        end = (self.pixels - 1) * self.stride + (self.run - 1) * self.dilation + 1
        return {tuple(range(start, end, self.dilation)[:group]): uses[start] for start in sorted(uses)}

    @property
    def word_bytes(self) -> int:
        return self.group * ITEMSIZE[self.packed]

    @property
    def is_indirect(self) -> bool:
        """Whether the ring holds the addresses of pixels: a copy of them would be read too seldom to pay."""
        return self.group == 1 and self.stride > 1 and not self.code


# For each size of Winograd tile: the filter transform, and the factor by which it enlarges the output.
WINOGRAD_FILTER = {
    2: ((2, 0, 0), (1, 1, 1), (1, -1, 1), (0, 0, 2)),
    4: ((6, 0, 0), (-4, -4, -4), (-4, 4, -4), (1, 2, 4), (1, -2, 4), (0, 0, 12)),
}
WINOGRAD_SCALE = {2: 4, 4: 576}


class Winograd(NamedTuple):
    """One side of Winograd's F(`size` x `size`, 3 x 3) on a block of tiles: planes x rows of them, by channels.

    The image is at the frame's source on the way in, and at its target on the way out. The other is the spectrum:
    one matrix of tiles x channels for each of the (size + 2)^2 frequencies. `args` holds the bytes between the
    image's rows, its pixels, the spectrum's frequencies and its tiles. On the way out there follow the address of
    one initial value for each channel. The frame tells if a float result is not finite.
    """

    inward: bool
    size: int
    lane: str
    lanes: int
    gain: int = 0  # integer results are shifted left by so many bits, at most two, before initial values are added


class Butterfly(NamedTuple):
    """One pass of Stockham's FFT on f64: out[s, k] = sum over r of in[k, r] * twiddle[k, r] * (-i)^(4 r s / radix).

    Rows are k, and columns are independent. For the source and then the target, `args` holds the base, three strides,
    and the bytes from one r or s to the next and from real to imaginary. Then comes the address of the twiddles,
    f64[k, radix, 2].
    """

    radix: int  # 2 or 4
    lanes: int


class Peak(NamedTuple):
    """Does nothing but `args[0]` rounds of multiply-accumulates on `sums` registers, to measure the core's limit."""

    operand: str
    sums: int


class Driver(NamedTuple):
    """A function of the package that Numba compiles. It takes three 64-bit words and returns one."""

    module: str
    function: str


Kernel: TypeAlias = Chain | Transpose | Gemm | Pairing | Depthwise | Winograd | Butterfly | Peak | Driver
