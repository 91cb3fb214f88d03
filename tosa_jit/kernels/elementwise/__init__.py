"""Fused elementwise operators, gathers, scatters and copies; also the staging of input, and epilogues.

The loop nest is `blocks.EACH_BLOCK`.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple

from tosa_jit.kernels.kernel import Address, Microkernel
from tosa_jit.kernels.lanes import Lane

MOST_INTERLEAVED = 4  # elements of a pixel that shuffles part or join


class Walk(IntEnum):
    """How an operand's address moves from one column of a block to the next."""

    SAME = 0
    DENSE = 1
    REVERSED = 2
    STRIDED = 3


class Access(NamedTuple):
    """How a microkernel addresses one operand. Its words are its address and a stride in bytes for each axis."""

    columns: Walk
    rows: bool  # whether any other axis moves the address
    local: int = 0  # the word of the frame that holds the block's address, if the operand is in scratch memory
    spacing: int = 0  # elements from one STRIDED column to the next, if so few that it reads whole vectors and shuffles


class Operation(NamedTuple):
    """One of `codegen.primitives`, or one of these:

    literal   the detail
    param     a scalar, which is its one word
    pointer   an operand; the detail is its `Access`
    load      (pointer): its elements
    position  (pointer): how many elements each of its addresses lies from 0
    take      (pointer, index): the elements that lie `index` further on
    look_up   (pointer, byte): the entries of a 256-byte table
    check     (value, good, shown): `value`. Where `good` is false, it fills in the `Failure` that its word points at.
    store     (pointer, value) or (pointer, value, index)
    """

    name: str
    lane: Lane  # of the result
    operands: tuple[int, ...]  # positions of earlier operations
    detail: Access | str | float | None = None


class Chain(NamedTuple):
    """Lane-wise operations, the last of which is the store. The output overlaps no input."""

    operations: tuple[Operation, ...]
    axes: int
    lanes: int  # a block has at least so many columns
    stack: int = 1  # how many rows share each vector; a block has at least so many


class ChainArgs(NamedTuple):
    failed: Address  # of a word that any failed check sets
    words: Address  # those of each operation, in order


class Failure(NamedTuple):
    """What a check leaves behind. Only its first failure is recorded."""

    failed: int
    shown: int  # as i64 or f64


@dataclass(frozen=True)
class MapTile(Microkernel):
    """Runs a chain on every element of a block. It takes a `ChainArgs`."""

    chain: Chain
    by_columns: bool = False  # make the columns the outer loop, so that what each channel needs stays in registers
    interleaved: int = 0  # a block has exactly so many rows, and the output's columns adjoin
