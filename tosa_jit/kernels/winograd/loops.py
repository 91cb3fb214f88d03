"""The loop nest of Winograd's convolution."""

import math

from tosa_jit.kernels.blocks import AT, COLUMNS, INNER_FRAME, PLANES, ROWS, SOURCE, STAGED, TARGET
from tosa_jit.kernels.codegen.intrinsics import call, call_with, ceil_div, floats, multiply_add, record, words
from tosa_jit.kernels.matmul import Part, Product
from tosa_jit.kernels.matmul.loops import multiply
from tosa_jit.kernels.window import BATCH, CHANNEL, Window
from tosa_jit.kernels.window.loops import begin_block, end_block
from tosa_jit.kernels.winograd import Patches, TransformArgs, WinogradArgs

_NOT_FINITE = STAGED  # a word that the inner frame has no other use for
_SUM_BYTES = 4


def winograd(args: int, chunk: int, frame: int) -> int:
    """Compute one block: transform its input, multiply each frequency, and transform back."""
    job, block, inner = record(WinogradArgs, args, 0), words(frame), words(frame + INNER_FRAME)
    window = record(Window, job.window, 0)
    is_fresh = begin_block(window, chunk, frame)
    down, across = ceil_div(block[PLANES], job.size), ceil_div(block[ROWS], job.size)
    inputs, outputs = frame + job.input_spectrum, frame + job.output_spectrum
    if is_fresh:
        patches = Patches(block[SOURCE], inputs, down, across, job.input_channels, 0, 0)
        call_with(job.inward, job.inward_args, frame, patches)

    product = record(Product, job.product, 0)
    inner[PLANES], inner[ROWS], inner[COLUMNS] = 1, max(down * across, job.least_patches), block[COLUMNS]
    inner[AT + CHANNEL] = block[AT + CHANNEL]
    for frequency in range((job.size + 2) * (job.size + 2)):
        inner[SOURCE] = inputs + frequency * record(TransformArgs, job.inward_args, 0).frequency_bytes
        inner[TARGET] = outputs + frequency * record(TransformArgs, job.outward_args, 0).frequency_bytes
        inner[AT + BATCH] = frequency
        multiply(product, Part(0, product.depth, 0, 0), frame + INNER_FRAME)

    inner[_NOT_FINITE] = 0
    initial, flag = job.initial + block[AT + CHANNEL] * _SUM_BYTES, frame + INNER_FRAME + 8 * _NOT_FINITE
    patches = Patches(block[TARGET], outputs, down, across, block[COLUMNS], initial, flag)
    call_with(job.outward, job.outward_args, frame, patches)
    if inner[_NOT_FINITE]:
        call(job.repair, args, 0, frame)
    end_block(window, frame)
    return 0


def repair(args: int, _unused: int, frame: int) -> int:
    """Sum directly each output of the block that the transforms left infinite or NaN."""
    job, block = record(WinogradArgs, args, 0), words(frame)
    image, results = record(TransformArgs, job.inward_args, 0), record(TransformArgs, job.outward_args, 0)
    run = 3 * job.input_channels
    for y in range(block[PLANES]):
        for x in range(block[ROWS]):
            sums = floats(block[TARGET] + y * results.row_bytes + x * results.pixel_bytes)
            for column in range(block[COLUMNS]):
                if math.isfinite(sums[column]):
                    continue
                channel = block[AT + CHANNEL] + column
                total = floats(job.initial)[channel]
                for row in range(3):
                    pixels = floats(block[SOURCE] + (y + row) * image.row_bytes + x * image.pixel_bytes)
                    for k in range(run):
                        if math.isnan(total):
                            break
                        total = multiply_add(pixels[k], floats(job.weights)[(3 * channel + row) * run + k], total)
                sums[column] = total
    return 0
