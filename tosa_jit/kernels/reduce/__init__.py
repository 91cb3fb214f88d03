"""The reductions, ARGMAX and ARGMIN, with the elementwise work before them.

The loop nest is `blocks.EACH_BLOCK`. A block holds the whole of the reduced axis, so one thread makes each result and
the order of its terms is fixed.
"""

from dataclasses import dataclass
from typing import NamedTuple

from tosa_jit.kernels.elementwise import Chain
from tosa_jit.kernels.kernel import Address, Microkernel

CHECKED_ADD = "checked_add"  # the reducer for an integer sum of which each partial sum must fit its lanes


@dataclass(frozen=True)
class ReduceTile(Microkernel):
    """Combines the values of a chain along the columns or the rows of a block, and stores the results.

    Along the columns, lane k takes every `lanes`-th term, and then the lower half of the lanes is combined with the
    upper until one is left. Along the rows, each column takes its terms in order. Its running total rests in scratch
    memory, which must hold the block's columns and one more vector.
    """

    chain: Chain
    reducer: str  # a primitive, or CHECKED_ADD
    along_columns: bool


class ReduceArgs(NamedTuple):
    chain: Address  # a `ChainArgs`
    overflow: Address  # the `Failure` of CHECKED_ADD
