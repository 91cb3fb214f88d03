"""Copies whose source is dense along rows and whose target is dense along columns.

The loop nest is `blocks.EACH_BLOCK`.
"""

from dataclasses import dataclass
from typing import NamedTuple

from tosa_jit.kernels.kernel import Address, Microkernel
from tosa_jit.kernels.lanes import Lane


@dataclass(frozen=True)
class TransposeTile(Microkernel):
    """Copies a block of at least `rows` x `columns` elements, through registers. It takes a `TransposeArgs`."""

    lane: Lane
    axes: int
    rows: int
    columns: int
    is_packed: bool  # the block has exactly `columns` columns, and the target's rows adjoin
    whole_lines: bool  # the block has at least a cache line of columns, and each line is written at once
    is_interleaved: bool = False  # the block has exactly `rows` rows, and the source's columns adjoin


class TransposeArgs(NamedTuple):
    source: Address  # its address, and a stride for each axis
    target: Address
