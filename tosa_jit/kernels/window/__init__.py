"""What convolutions, matrix products and pooling share: finding a block's input, and finishing its output.

A tile reads its input where it is when it can. Otherwise the block's input is first *staged*: copied into scratch
memory, converted and padded. There is no im2col copy.

A tile that has an epilogue of its own stores the output. Any other leaves its sums in scratch memory, and a separate
microkernel runs the epilogue on the whole block.
"""

from typing import NamedTuple

from tosa_jit.kernels.kernel import Address, LoopNest

BATCH, DEPTH, HEIGHT, WIDTH, CHANNEL = range(5)  # the axes of a window's input and output
AXES = 5


class Axis(NamedTuple):
    """How a window moves along depth, height or width.

    Input is staged in segments. For `count` outputs from `first`, segment `s` holds
    `(count - 1) * stride // step + reach` positions, `step` apart, from `first * stride - pad + s * dilation`.
    """

    extent: int
    pitch: int  # bytes between positions of the tensor
    stride: int
    pad: int
    dilation: int
    segments: int = 0
    step: int = 0
    reach: int = 0


class Staging(NamedTuple):
    """How input is laid out at the start of scratch memory: one plane for each combination of segments."""

    axes: Address  # three `Axis` records
    convert: Address  # the microkernel that copies the part of a plane that lies inside the tensor
    convert_args: Address
    channels: int  # to stage; 0 for those of the block
    whole_rows: int  # whether `convert` takes the pixels of a row as one run
    pixel_bytes: int
    row_bytes: int
    plane_bytes: int
    fill: int  # eight bytes of padding


class Window(NamedTuple):
    splits: Address  # a `Split` for each axis of the output
    axes: Address  # three `Axis` records
    source: Address
    batch_pitch: int
    channel_pitch: int  # 0 if every output channel reads every input channel
    stage: Address  # STAGE, or 0 to read the tensor in place
    staging: Address
    sums: int  # byte offset of the sums in scratch memory
    epilogue: Address  # the microkernel that turns those sums into the output; 0 if the tile does
    epilogue_args: Address


class TileOutput(NamedTuple):
    """Where a tile puts its sums: through its own epilogue, or else at the frame's target."""

    epilogue: Address  # a `ChainArgs`
    row_bytes: int
    pixel_bytes: int


STAGE = LoopNest(f"{__name__}.loops", "stage")
