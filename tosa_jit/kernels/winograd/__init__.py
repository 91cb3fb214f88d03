"""3 x 3 convolutions by Winograd's F(size x size, 3 x 3), which needs 2.25 or 4 times fewer multiplications.

Each patch of size x size outputs takes its input through a transform, to (size + 2)^2 *frequencies*. Each frequency is
one matrix product of patches x input channels by transformed weights. A second transform gives the sums.

The filter transform is scaled to whole numbers, so that the same formulas are exact for integers. The output is then a
multiple of the true sum: float weights are divided beforehand, and integer sums on the way out.
"""

from dataclasses import dataclass
from typing import NamedTuple

from tosa_jit.kernels.kernel import Address, LoopNest, Microkernel
from tosa_jit.kernels.lanes import Lane

# For each size: the filter transform, and the factor by which it enlarges the output.
FILTER = {
    2: ((2, 0, 0), (1, 1, 1), (1, -1, 1), (0, 0, 2)),
    4: ((6, 0, 0), (-4, -4, -4), (-4, 4, -4), (1, 2, 4), (1, -2, 4), (0, 0, 12)),
}
SCALE = {2: 4, 4: 576}


@dataclass(frozen=True)
class WinogradTransform(Microkernel):
    """Takes `Patches` from an image to their spectrum, or back. It takes a `TransformArgs`."""

    is_inward: bool
    size: int
    lane: Lane
    lanes: int
    gain: int = 0  # integer results are shifted left by so many bits, at most two, before initial values are added


class TransformArgs(NamedTuple):
    """Bytes between the image's rows and pixels, and between the spectrum's frequencies and patches."""

    row_bytes: int
    pixel_bytes: int
    frequency_bytes: int
    patch_bytes: int


class Patches(NamedTuple):
    image: int
    spectrum: int
    down: int
    across: int
    channels: int
    initial: int  # on the way out: the address of a value for each channel
    not_finite: int  # and of a word that is set if a float result is infinite or NaN


class WinogradArgs(NamedTuple):
    window: Address  # a `Window`, which stages its input
    size: int
    input_channels: int
    inward: Address
    inward_args: Address
    input_spectrum: int  # byte offset in scratch memory
    product: Address  # a `Product` whose batch axis is the frequency
    least_patches: int  # that its tile takes
    output_spectrum: int
    outward: Address
    outward_args: Address
    initial: Address
    repair: Address  # REPAIR, for floats
    weights: Address  # for it: f32[output channel, 3, 3, input channel]


WINOGRAD = LoopNest(f"{__name__}.loops", "winograd")
REPAIR = LoopNest(f"{__name__}.loops", "repair")
