"""The reductions, ARGMAX and ARGMIN, with the elementwise work before them.

The loop nest is `blocks.EACH_BLOCK`. A block holds the whole of the reduced axis, so one thread makes each result and
the order of its terms is fixed.
"""

from dataclasses import dataclass
from typing import NamedTuple

from tosa_jit.kernels.elementwise import Chain
from tosa_jit.kernels.integers import floor_power_of_two
from tosa_jit.kernels.kernel import Address, Microkernel

CHECKED_ADD = "checked_add"  # the reducer for an integer sum of which each partial sum must fit its lanes
ROWS_IN_REGISTERS = 8  # rows reduced between visits to the running totals: few enough streams to prefetch
_MOST_SUM_LANES = 16


def lanes_of_sum(length: int, reducer: str) -> int:
    """In how many interleaved parts the innermost axis is reduced, where that decides the result."""
    return 1 if length < 4 or reducer in ("mul", CHECKED_ADD) else min(floor_power_of_two(length), _MOST_SUM_LANES)


@dataclass(frozen=True)
class ReduceTile(Microkernel):
    """Combines the values of a chain along the columns or the rows of a block, and stores the results.

    Along the columns, lane k takes every `lanes`-th term, and then the lower half of the lanes is combined with the
    upper until one is left. Along the rows, each column takes its terms in order. Its running total rests in scratch
    memory, which must hold the block's columns and one more vector.

    `packed` is the number of columns, where they are few and the rows of every operand adjoin. Then as many rows as the
    chain has lanes are reduced at once, each in the order that `lanes_of_sum` gives.
    """

    chain: Chain
    reducer: str  # a primitive, or CHECKED_ADD
    along_columns: bool
    packed: int = 0
    has_few_rows: bool = False  # at most `ROWS_IN_REGISTERS`, so that totals along them need no scratch memory


class ReduceArgs(NamedTuple):
    chain: Address  # a `ChainArgs`
    overflow: Address  # the `Failure` of CHECKED_ADD
