"""The records that plans, drivers and bodies exchange. Every field is one 64-bit word.

A driver is called as `driver(args, chunk, frame)` and a body as `body(args, frame)`. `args` is the address of the
callee's own record. `frame` is the start of the calling thread's scratch memory, where the driver describes the
current block.
"""

from typing import Any, NamedTuple

ITEMSIZE = {"i8": 1, "i16": 2, "i32": 4, "i64": 8, "f32": 4, "f64": 8}
LINE_BYTES = 64  # of the caches

# The words of a frame.
STAGED = 0  # the block whose input the scratch memory holds; -1 when a thread joins a step
SOURCE = 1  # the address of the block's local input
TARGET = 2  # the address of the block's local output
PLANES, ROWS, COLS = 3, 4, 5  # the block's extent along the last three axes
AT = 6  # the block's first index along each axis
MAX_AXES = 42
NOT_FINITE = AT + 5  # in the frame of a Winograd transform: set if a float result is not finite
INNER_FRAME = 8 * (AT + MAX_AXES)  # byte offset of a second frame, for the body that stages input
FRAME_BYTES = 512

# What a step with no driver does.
JUMP, JUMP_UNLESS, RETURN = range(3)

# Words of the pool's shared memory. Each group has a cache line, and its neighbour, to itself.
LINE_WORDS = 16
TAKEN, AWAITED, DONE, RUNNING, SLOTS = (LINE_WORDS * line for line in range(5))

Word = Any  # an int, or whatever the linker turns into an address


class Step(NamedTuple):
    """One row of a plan."""

    driver: Word  # 0 for a control step
    args: Word  # control: the address of the condition
    chunks: int  # control: JUMP, JUMP_UNLESS or RETURN
    threads: int  # control: the step to jump to
    cycles: int  # a rough cost, which decides when to let Python handle signals


class Plan(NamedTuple):
    """What the scheduler runs."""

    steps: Word
    length: int
    scratch: Word  # one frame for each thread
    scratch_bytes: int
    pool: Word  # 0 if no step is parallel
    failed: Word  # the address of the flag that a failed check sets
    patches: Word  # triples (address of a word, address of a caller's pointer, offset)
    patch_count: int
    ticks: Word  # if not 0, a counter for each step, which gains the clock ticks that the step takes


class Split(NamedTuple):
    """How one axis is cut into blocks. The last block takes whatever remains."""

    blocks: int
    size: int
    extent: int


class Blocks(NamedTuple):
    """The arguments of `drivers.blocks`."""

    axes: int
    splits: Word
    body: Word
    args: Word


class Axis(NamedTuple):
    """How staged input positions map to the tensor along one spatial axis.

    For `count` outputs from `first`, segment `s` holds `(count - 1) * stride // step + reach` positions, `step`
    apart, from `first * stride - pad + s * dilation`.
    """

    extent: int
    pitch: int  # bytes between positions of the tensor
    stride: int
    pad: int
    dilation: int
    segments: int
    step: int
    reach: int


class Window(NamedTuple):
    """The arguments of `drivers.window`. Its blocks have the axes batch, depth, height, width and channel."""

    splits: Word
    axes: Word  # three `Axis` records
    source: Word
    batch_pitch: int
    channel_pitch: int  # 0 if every output channel reads every input channel
    stage: Word  # the body that converts input into scratch memory; 0 to read the tensor in place
    stage_args: Word
    channels: int  # of the input, when `channel_pitch` is 0
    joined: int  # whether `stage` takes the pixels of a row as one run
    pixel_bytes: int
    row_bytes: int
    plane_bytes: int
    fill: int  # eight bytes of padding
    sums: int  # byte offset of the sums in scratch memory
    tile: Word
    tile_args: Word
    finish: Word  # the body that turns sums into the output; 0 if the tile does
    finish_args: Word


class Spectral(NamedTuple):
    """The arguments of `drivers.winograd`."""

    size: int  # of an output tile
    channels: int  # of the input
    inward: Word
    inward_args: Word
    inputs: int  # byte offset of the input's spectrum in scratch memory
    input_bytes: int  # of one frequency
    gemm: Word
    gemm_args: Word
    least_tiles: int  # that `gemm` takes
    outputs: int
    output_bytes: int
    outward: Word
    outward_args: Word
    repair: Word  # the driver to call if a float sum is not finite
    repair_args: Word


class Repair(NamedTuple):
    """The arguments of `drivers.repair`. Pitches count bytes."""

    weights: Word  # f32[output channel, 3, 3, input channel]
    initial: Word
    channels: int  # of the input
    input_row: int
    input_pixel: int
    sums_row: int
    sums_pixel: int
