"""FFT2D and RFFT2D, one axis at a time. The loop nest is `blocks.EACH_BLOCK`."""

from dataclasses import dataclass
from typing import NamedTuple

from tosa_jit.kernels.kernel import Address, Microkernel
from tosa_jit.kernels.lanes import ITEMSIZE, Lane


@dataclass(frozen=True)
class FftTile(Microkernel):
    """Transforms the sequence of each column of a block, `lanes` columns at a time. It takes an `FftArgs`.

    A sequence is dense in the source, and the columns are dense in the target. In between, Stockham's passes go back
    and forth in f64, between the two halves of the scratch memory. A result of which either part is not finite becomes
    NaN in both.
    """

    source: Lane
    target: Lane
    lanes: int
    is_real: bool  # the source has no imaginary part
    is_short: bool  # a sequence is shorter than `lanes`
    passes: tuple[int, ...]  # the radices that occur, of 4 and 2. A pass of radix 2 comes last.

    @property
    def element_bytes(self) -> int:
        """Of one complex number of each lane, in scratch memory."""
        return 2 * self.lanes * ITEMSIZE["f64"]


class FftArgs(NamedTuple):
    source: Address  # the address of its real part, and three strides
    source_imaginary: Address
    target: Address
    target_imaginary: Address
    target_step: int  # bytes from one frequency to the next
    length: int
    kept: int  # frequencies
    twiddles: Address  # for each pass, f64[k, radix - 1, 2]
