"""Schedules one pass of an FFT."""

import math

import numpy as np

from tosa_jit.graph.plan.records import FftPass
from tosa_jit.graph.plan.writer import Writer
from tosa_jit.graph.schedule import grid
from tosa_jit.graph.schedule.step import Machine, Step, Work
from tosa_jit.kernels.fft import Butterfly, ButterflyArgs
from tosa_jit.kernels.integers import floor_power_of_two

_LANES = 8  # a cache line: the strides are powers of two, so a line may not last until the next turn
_LEAST_COLUMNS = 64


def _root(power: int, order: int) -> complex:
    """e^(-2 pi i power / order), exact at quarter turns. numpy's sines would vary with the instruction set."""
    quarters, rest = divmod(4 * power, order)
    angle = math.pi / 2 * rest / order
    return complex(math.cos(angle), -math.sin(angle)) * (1, -1j, -1, 1j)[quarters]


def schedule_fft_pass(_writer: Writer, record: FftPass, machine: Machine) -> Step:
    target, source = record.target, record.input
    _, done, radix, columns = source.shape
    args = ButterflyArgs(
        source=[source, 0, source.strides[1], source.itemsize],
        source_step=source.strides[2],
        target=[target, 0, target.strides[2], target.itemsize],
        target_step=target.strides[1],
        part_bytes=target.strides[0],
        twiddles=np.array([_root(k * r, done * radix) for k in range(done) for r in range(radix)]),
    )
    splits = grid.cut_evenly((1, done, columns), machine.chunks_wanted(target.size), (1, 1, _LEAST_COLUMNS))
    tile = Butterfly(radix, min(floor_power_of_two(columns), _LANES))
    return grid.block_step(record, "fft", splits, tile, args, Work(target.size, 2 * target.footprint))
