"""Build valid test cases from the operator declarations, and break them rule by rule.

Everything here asks a `Choices` for each decision, so Hypothesis and the seeded generator share the code.
"""

from tosa_jit.conformance.construct.case import Case
from tosa_jit.conformance.construct.choices import Choices, Seeded
from tosa_jit.conformance.construct.graphs import graph_case
from tosa_jit.conformance.construct.operators import operator_case
from tosa_jit.conformance.construct.style import Style

__all__ = ["Case", "Choices", "Seeded", "Style", "graph_case", "operator_case"]
