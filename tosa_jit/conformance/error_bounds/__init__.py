"""How far a right implementation's tensor may be from ours, after operators whose results were not seen.

The specification bounds single operators. Here each operator adds its `own` error to what it has `inherited`.
"""

from tosa_jit.conformance.error_bounds.estimate import Estimate, distance
from tosa_jit.conformance.error_bounds.interpreter import Estimator

__all__ = ["Estimate", "Estimator", "distance"]
