"""Turns operators into steps: one function for each, registered with `context.lowers`."""

from tosa_jit.graph.lower import (  # noqa: F401 - importing them fills the table
    block_scaled,
    control,
    conversion,
    convolution,
    elementwise,
    fourier,
    indexing,
    layout,
    matmul,
    pooling,
    reduction,
)
from tosa_jit.graph.lower.context import Context

__all__ = ["Context"]
