"""Groups of operators that tests go through."""

from tosa_jit.conformance.construct.steps import FAMILIES
from tosa_jit.spec import OPERATORS

COMPUTING = [name for name, operator in OPERATORS.items() if operator.family in FAMILIES]
TILED = [name for name in OPERATORS if "CONV" in name or "POOL" in name or name in ("MATMUL", "RESCALE", "RESIZE")]
TILED = [name for name in TILED if OPERATORS[name].stable]
