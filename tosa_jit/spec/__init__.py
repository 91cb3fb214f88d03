"""One declaration for each TOSA operator. Validator, builder, formats, test generator and manual follow from them."""

from tosa_jit.spec import (
    block_scaled,
    conversions,
    elementwise,
    layout,
    matmul,
    reductions,
    resize,
    shapes,
    structure,
    windows,
)
from tosa_jit.spec.declare import Attribute, Limit, Operand, Operator, Rule
from tosa_jit.spec.features import EXTENSIONS, LEVELS, PROFILES, Level
from tosa_jit.spec.type_rows import Row

__all__ = [
    "EXTENSIONS",
    "LEVELS",
    "OPERATORS",
    "PROFILES",
    "Attribute",
    "Level",
    "Limit",
    "Operand",
    "Operator",
    "Row",
    "Rule",
]

_GROUPS = windows, matmul, reductions, elementwise, layout, resize, conversions, structure, block_scaled, shapes
OPERATORS: dict[str, Operator] = {operator.name: operator for group in _GROUPS for operator in group.OPERATORS}
