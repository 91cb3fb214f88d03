"""POW."""

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.graph.lower.context import Context, lowers
from tosa_jit.graph.passes.storage import Role
from tosa_jit.graph.plan.expr import Expr, apply
from tosa_jit.ir import Node

_MOST_FACTORS = 8


@lowers("POW", role=Role.LANEWISE)
def _power(c: Context, node: Node) -> Expr:
    """The specification leaves a negative base undefined. Converters rely on it for a constant whole exponent, as in
    GELU, so that gives the mathematical value, with a warning."""
    x, y = map(c.number, node.inputs)
    exponents = y.known()
    if exponents is None and y.is_fixed:
        exponents = c.evaluator.values(y, node.inputs[1].shape)
    base_check = c.check("pow_domain", "the base")
    if exponents is None or not (np.isfinite(exponents) & (np.floor(exponents) == exponents)).all():
        y = y.require(apply("abs", y) < np.inf, c.check("pow_domain", "the exponent"))
        return c.encode(apply("pow", x.require(_is_in_domain(x, y), base_check), y), node.outputs[0])
    size = apply("abs", x)
    size = size.require(size < np.inf if exponents.min() > 0 else _is_in_domain(size, y), base_check, x)
    size = size.require(~(x < 0), base_check._replace(outcome="The result is the mathematical one."), x)
    result = _whole_power(size, y, exponents)
    if (is_odd := exponents % 2 == 1).any():
        is_negative = x < 0 if is_odd.all() else (x < 0) & ~(apply("floor", y * 0.5) * 2).equals(y)
        result = is_negative.select(apply("neg", result), result)
    return c.encode(result, node.outputs[0])


def _is_in_domain(x: Expr, y: Expr) -> Expr:
    return ((x > 0) | (x.equals(0) & (y > 0))) & (x < np.inf)


def _whole_power(x: Expr, y: Expr, exponents: Array) -> Expr:
    """A few factors are multiplied out, in f64 if that saves a rounding."""
    count = int(exponents.flat[0])
    if not 1 <= count <= _MOST_FACTORS or (exponents != count).any():
        return apply("pow", x, y)
    factor = product = x if count <= 2 else x.to("f64")
    for _ in range(count - 1):
        product *= factor
    return product.to(x.lane)
