"""TRANSPOSE_CONV2D.

Outputs whose positions are equal modulo the stride meet the same taps. Each such *phase* is a dense convolution with
stride 1, so no zero is inserted or multiplied. The register tile is `matmul.MatmulTile`.

The phases write different outputs, and run as one step.
"""

from typing import NamedTuple

from tosa_jit.kernels.kernel import Address, LoopNest


class Phase(NamedTuple):
    nest: Address
    args: Address
    chunks: int


class TransposeConvArgs(NamedTuple):
    phases: Address  # `Phase` records, end to end
    phase_count: int


TRANSPOSE_CONV = LoopNest(f"{__name__}.loops", "transpose_conv")
