"""The loop nest of dense convolutions and matrix products."""

from tosa_jit.kernels.codegen.intrinsics import record
from tosa_jit.kernels.conv import ConvArgs
from tosa_jit.kernels.matmul import Product
from tosa_jit.kernels.matmul.loops import multiply
from tosa_jit.kernels.window import Window
from tosa_jit.kernels.window.loops import begin_block, end_block


def conv(args: int, chunk: int, frame: int) -> int:
    """Compute one block: some pixels of one image, by some output channels."""
    job = record(ConvArgs, args, 0)
    window = record(Window, job.window, 0)
    begin_block(window, chunk, frame)
    multiply(record(Product, job.product, 0), frame)
    end_block(window, frame)
    return 0
