"""A model-written catalogue of plausible hardware and compiler faults, to measure what a test suite finds.

PYTHONPATH=tests python -m support.faults SUITE
"""

from support.faults import (  # noqa: F401 (they register)
    casts,
    floats,
    integers,
    movement,
    pooling,
    reductions,
    rescale,
    resize,
    sums,
    windows,
)
from support.faults.planting import CATALOGUE, PLANTINGS, caught_by

__all__ = ["CATALOGUE", "PLANTINGS", "caught_by"]
