"""Schedules the FFT of one axis."""

import math

import numpy as np

from tosa_jit.graph.plan.records import FftPass
from tosa_jit.graph.plan.writer import Writer
from tosa_jit.graph.schedule import grid
from tosa_jit.graph.schedule.step import Machine, Step, Work
from tosa_jit.kernels.fft import FftArgs, FftTile
from tosa_jit.kernels.integers import floor_power_of_two

_LANES = 8
_PASS_CYCLES = 4  # for each vector of complex numbers


def _root(power: int, order: int) -> complex:
    """e^(-2 pi i power / order), exact at quarter turns. numpy's sines would vary with the instruction set."""
    quarters, rest = divmod(4 * power, order)
    angle = math.pi / 2 * rest / order
    return complex(math.cos(angle), -math.sin(angle)) * (1, -1j, -1, 1j)[quarters]


def _passes(length: int) -> list[tuple[int, int]]:
    """The radix of each, and the product of those before it."""
    return [(min(length >> shift, 4), 1 << shift) for shift in range(0, length.bit_length() - 1, 2)]


def schedule_fft_pass(_writer: Writer, record: FftPass, machine: Machine) -> Step:
    target, source, parts = record.targets[0], record.inputs[0], len(record.inputs)
    batch, columns, length = source.shape
    passes, lanes = _passes(length), min(floor_power_of_two(columns), _LANES)
    radices = tuple(dict.fromkeys(radix for radix, _ in passes))
    tile = FftTile(source.lane, target.lane, lanes, parts == 1, length < lanes, radices)
    twiddles = [_root(k * r, done * radix) for radix, done in passes for k in range(done) for r in range(1, radix)]
    args = FftArgs(
        source=[source, 0, *source.strides[:2]],
        source_imaginary=record.inputs[-1],
        target=[target, 0, target.strides[0], target.itemsize],
        target_imaginary=record.targets[1],
        target_step=target.strides[1],
        length=length,
        kept=target.shape[1],
        twiddles=np.array(twiddles) if twiddles else 0,
    )
    cycles = batch * columns / lanes * length * (len(passes) + 2) * _PASS_CYCLES
    splits = grid.cut_evenly((1, batch, columns), machine.chunks_wanted(cycles), (1, 1, lanes))
    work = Work(cycles, parts * source.footprint + 2 * target.footprint)
    return grid.block_step(record, "fft", splits, tile, args, work, 2 * length * tile.element_bytes)
