"""Directed cases: for each operator and type row, those at the edges of its arithmetic and of its addressing.

Random data seldom meets a tie, a carry through every bit or a full accumulator, so these are aimed at them. They
follow from the types and the operators' definitions. The seed chooses whatever an aim leaves free.
"""

from tosa_jit.conformance.construct.directed import (  # noqa: F401 (they register)
    binary,
    casts,
    control,
    layout,
    pooling,
    reductions,
    rescale,
    resize,
    sums,
    unary,
)
from tosa_jit.conformance.construct.directed.aims import Aim, aims_of

__all__ = ["Aim", "aims_of"]
