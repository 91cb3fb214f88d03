"""One declaration for each TOSA operator. Validator, builder, formats, test generator and manual follow from them."""

from tosa_jit.spec import conversions, elementwise, layout, reductions, resize, structure, windows
from tosa_jit.spec.declare import Attribute, Limit, Operand, Operator, Row, Rule
from tosa_jit.spec.features import EXTENSIONS, LEVELS, PROFILES, Level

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

OPERATORS: dict[str, Operator] = {
    operator.name: operator
    for group in (windows, reductions, elementwise, layout, resize, conversions, structure)
    for operator in group.OPERATORS
}
