"""The passes of FFT2D and RFFT2D. The loop nest is `blocks.EACH_BLOCK`."""

from dataclasses import dataclass
from typing import NamedTuple

from tosa_jit.kernels.kernel import Address, Microkernel


@dataclass(frozen=True)
class Butterfly(Microkernel):
    """One pass of Stockham's FFT on f64: out[s, k] = sum over r of in[k, r] * twiddle[k, r] * (-i)^(4 r s / radix).

    A block's rows are k, and its columns are independent. It takes a `ButterflyArgs`.
    """

    radix: int  # 2 or 4
    lanes: int


class ButterflyArgs(NamedTuple):
    source: Address  # its address, and three strides
    source_step: int  # bytes from one r to the next
    target: Address
    target_step: int  # bytes from one s to the next
    part_bytes: int  # from a real part to its imaginary part
    twiddles: Address  # f64[k, radix, 2]
