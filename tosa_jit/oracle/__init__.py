"""Every operator in plain numpy, written from the specification's pseudocode, to judge the kernels by.

The oracle takes a valid graph. Integers are computed in int64 and every REQUIRE is checked. Each float operator
computes in fp64 and rounds once to its type, or not at all in precise mode.
"""

from tosa_jit.oracle.bounds import dot_product_bounds
from tosa_jit.oracle.interpreter import evaluate, run, trace
from tosa_jit.spec.dot_products import DOT_PRODUCTS

__all__ = ["DOT_PRODUCTS", "dot_product_bounds", "evaluate", "run", "trace"]
