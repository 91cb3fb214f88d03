"""The loop nest of dense convolutions and matrix products."""

from tosa_jit.kernels.blocks import TARGET
from tosa_jit.kernels.codegen.intrinsics import record, words
from tosa_jit.kernels.conv import ConvArgs
from tosa_jit.kernels.matmul import Part, Product
from tosa_jit.kernels.matmul.loops import multiply
from tosa_jit.kernels.window import Window
from tosa_jit.kernels.window.loops import begin_block, end_block


def conv(args: int, chunk: int, frame: int) -> int:
    """Compute one block: some pixels of one image, by some output channels."""
    job = record(ConvArgs, args, 0)
    window = record(Window, job.window, 0)
    begin_block(window, chunk, frame)
    earlier = 0
    for number in range(job.parts):
        sums = frame + (window.sums if (job.parts - number) % 2 else job.other_sums)
        words(frame)[TARGET] = sums
        part = Part(number * job.part_words, job.part_words, earlier, job.pixel_bytes if number else 0)
        multiply(record(Product, job.product, 0), part, frame)
        earlier = sums
    end_block(window, frame)
    return 0
