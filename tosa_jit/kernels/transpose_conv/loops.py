"""The loop nest of transposed convolutions."""

from tosa_jit.kernels.blocks import STAGED
from tosa_jit.kernels.codegen.intrinsics import call, record, words
from tosa_jit.kernels.transpose_conv import Phase, TransposeConvArgs


def transpose_conv(args: int, chunk: int, frame: int) -> int:
    """Compute block number `chunk` of every phase. Their outputs interleave, so one thread had best write them all."""
    job = record(TransposeConvArgs, args, 0)
    for index in range(job.phase_count):
        phase = record(Phase, job.phases, index)
        if chunk < phase.chunks:
            words(frame)[STAGED] = -1
            call(phase.nest, phase.args, chunk, frame)
    return 0
