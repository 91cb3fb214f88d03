"""Index spaces cut into blocks, which are the chunks that threads share.

Each thread has scratch memory of its own. It starts with the *frame*, where a loop nest describes the current block.
"""

from typing import NamedTuple

from tosa_jit.kernels.kernel import Address, LoopNest

# The words of a frame.
STAGED = 0  # which block's input the scratch memory holds; -1 when a thread joins a step
SOURCE = 1  # the address of the block's input, where the loop nest has found or staged it
TARGET = 2  # the address of the block's output, if that is in scratch memory
PLANES, ROWS, COLUMNS = 3, 4, 5  # the block's extent along the last three axes
AT = 6  # from here on, the block's first index along each axis
MAX_AXES = 42

INNER_FRAME = 8 * (AT + MAX_AXES)  # byte offset of a second frame, of five axes, for work inside a block
FRAME_BYTES = 512
COUNTERS = FRAME_BYTES // 8 - 1  # the last word: while a step is profiled, where its stages count their ticks; else 0


class Split(NamedTuple):
    """How one axis is cut into blocks. The last block takes whatever remains."""

    blocks: int
    size: int
    extent: int


class BlocksArgs(NamedTuple):
    """Call one microkernel on each block."""

    axes: int
    splits: Address  # a `Split` for each axis
    tile: Address
    tile_args: Address


EACH_BLOCK = LoopNest(f"{__name__}.loops", "each_block")
