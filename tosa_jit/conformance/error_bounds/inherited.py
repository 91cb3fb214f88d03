"""How much an operator's result may change when its operands move within their errors."""

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import reduce

import numpy as np

from tosa_jit import oracle
from tosa_jit.conformance.error_bounds.estimate import Error, Estimate, distance
from tosa_jit.dtypes import BLOCK, Array, DType
from tosa_jit.ir import Node, Value
from tosa_jit.oracle.registry import ARITHMETIC, MOVEMENT
from tosa_jit.oracle.variants import plain_form
from tosa_jit.spec import OPERATORS
from tosa_jit.spec.number_formats import narrow, to_blocks, widen

_COHERENT = 4  # a sum of errors that is this many times their root-sum-square shows that they do not cancel
_INDICES = {"GATHER": 1, "ROW_GATHER": 1, "SCATTER": 1, "ROW_GATHER_BLOCK_SCALED": -2}  # which operand they are


def inherited_errors(node: Node, operands: Sequence[Estimate]) -> list[Error]:
    """The error of each result. Raises RuleError if operands within their errors could break a rule."""
    if node.op in _BY_OPERATOR:
        return _BY_OPERATOR[node.op](node, operands)
    if node.op in oracle.DOT_PRODUCTS:
        return _products(node, operands)
    if node.op in MOVEMENT:
        return _moved(node, operands)
    if OPERATORS[node.op].family in ("pool", "reduction", "resize"):
        return _rising(node, operands)
    return _elementwise(node, operands)


def _compute(node: Node, arrays: Iterable[Array]) -> Array:
    """The only result, not rounded or wrapped to its type."""
    result = np.asarray((MOVEMENT.get(node.op) or ARITHMETIC[node.op])(node, *arrays))
    return result.astype(np.int64) if result.dtype == object else result


def _ends(x: Array, width: Array, dtype: DType) -> tuple[Array, Array]:
    """The least and greatest value of this type within `width` of each element."""
    if dtype is DType.BOOL:
        return x & (width < 1), x | (width >= 1)
    if dtype.is_float:
        return x - width, x + width
    step = np.minimum(width, 2.0**61).astype(np.int64)
    least, greatest = dtype.limits
    return np.maximum(x, least + step) - step, np.minimum(x, greatest - step) + step


def _finite(width: Array) -> Array:
    return np.where(np.isinf(width), 0, width)


def _elementwise(node: Node, operands: Sequence[Estimate]) -> list[Error]:
    """For a function whose greatest change is at the ends of its operands' ranges."""
    centres = {value: operand.wide for value, operand in zip(node.inputs, operands, strict=True)}
    errors = {value: operand.error for value, operand in zip(node.inputs, operands, strict=True) if operand.error}
    result, dtype = _compute(node, (centres[value] for value in node.inputs)), node.outputs[0].dtype

    def change(widths: dict[Value, Array]) -> Array:
        greatest = np.zeros(result.shape)
        for corner in itertools.product(*(_domain_ends(node, x, centres[x], _finite(widths[x])) for x in widths)):
            moved = centres | dict(zip(widths, corner, strict=True))
            other = _compute(node, (moved[value] for value in node.inputs))
            greatest = np.maximum(greatest, distance(other, result))
            if dtype.is_int:  # a result that wraps around may be anything
                greatest = np.where(other - narrow(other, dtype) == result - narrow(result, dtype), greatest, np.inf)
        return greatest

    bound = change({value: error.bound for value, error in errors.items()})
    if dtype.is_float and node.op not in ("CEIL", "FLOOR") and all(value.dtype.is_float for value in errors):
        error = Error(bound, reduce(np.hypot, (change({value: error.noise}) for value, error in errors.items())))
    else:
        error = Error.up_to(bound)
    return [error.unknown_where(reduce(np.logical_or, (np.isinf(each.bound) for each in errors.values())))]


def _domain_ends(node: Node, operand: Value, x: Array, width: Array) -> tuple[Array, Array]:
    least, greatest = _ends(x, width, operand.dtype)
    if node.op == "POW" and operand is node.inputs[0]:  # a right implementation gives it no negative base
        least = np.maximum(least, 0)
    return least, greatest


def _with_pole(node: Node, operands: Sequence[Estimate]) -> list[Error]:
    """RECIPROCAL and RSQRT are unbounded near zero, and at zero they see a sign that no rule fixes."""
    (x,), (error,) = operands, _elementwise(node, operands)
    bound, noise = x.error_or_zero
    magnitude = np.abs(x.wide)
    return [Error(np.where(bound >= magnitude, np.inf, error.bound), np.where(noise >= magnitude, np.inf, error.noise))]


def _wave(node: Node, operands: Sequence[Estimate]) -> list[Error]:
    """The slope of SIN and COS is at most 1."""
    return [operands[0].error_or_zero]


def _equal(node: Node, operands: Sequence[Estimate]) -> list[Error]:
    a, b = operands
    slack = a.error_or_zero.bound + b.error_or_zero.bound
    return [Error.up_to(1.0 * ((slack > 0) & (distance(a.wide, b.wide) <= slack)))]


def _cast(node: Node, operands: Sequence[Estimate]) -> list[Error]:
    x, error, target = operands[0].wide, operands[0].error_or_zero, node.outputs[0].dtype
    if target is DType.BOOL:
        return [Error.up_to(1.0 * ((error.bound > 0) & (np.abs(x) <= error.bound)))]
    return _elementwise(node, operands)


def _cast_to_blocks(node: Node, operands: Sequence[Estimate]) -> list[Error]:
    (x,) = operands
    scales = to_blocks(x.wide, node.outputs[0].dtype)[1]
    bound, noise = (part / scales.repeat(BLOCK, -1) for part in x.error_or_zero)
    return [Error(bound, noise), Error.up_to(np.zeros(scales.shape))]


def _cast_from_blocks(node: Node, operands: Sequence[Estimate]) -> list[Error]:
    values, scales = operands
    if scales.error:
        return [Error.up_to(np.full(values.array.shape, np.inf))]
    bound, noise = (part * scales.wide.repeat(BLOCK, -1) for part in values.error_or_zero)
    return [Error(bound, noise)]


def _bitwise(node: Node, operands: Sequence[Estimate]) -> list[Error]:
    """An operand that is in doubt may change any bit."""
    in_doubt = reduce(np.logical_or, (operand.error_or_zero.bound > 0 for operand in operands))
    return [Error.up_to(np.where(in_doubt, np.inf, 0))]


def _table(node: Node, operands: Sequence[Estimate]) -> list[Error]:
    index, table = operands
    if table.error:
        return _anything(node, operands)
    steepest = np.abs(np.diff(table.wide)).max()  # for int16 too, whose steps and results are both in 128ths
    bound = index.error_or_zero.bound
    return [Error.up_to(np.where(bound <= 1, _elementwise(node, operands)[0].bound, steepest * bound))]


def _select(node: Node, operands: Sequence[Estimate]) -> list[Error]:
    condition, a, b = operands
    chosen, other = a.error_or_zero, b.error_or_zero
    error = Error(*(np.where(condition.wide, x, y) for x, y in zip(chosen, other, strict=True)))
    if condition.error is None:
        return [error]
    either = Error.up_to(distance(a.wide, b.wide) + np.maximum(chosen.bound, other.bound))
    return [Error(*(np.where(condition.error.bound > 0, x, y) for x, y in zip(either, error, strict=True)))]


def _moved(node: Node, operands: Sequence[Estimate]) -> list[Error]:
    """Errors move with their elements."""
    indices = _INDICES.get(node.op)
    if indices is not None and operands[indices].error:
        return _anything(node, operands)
    is_data = [value.dtype is not DType.SHAPE for value in node.inputs]
    if indices is not None:
        is_data[indices] = False
        is_data[-1] &= not node.op.startswith("ROW_GATHER")  # the count of rows

    def move(widths: Iterable[Array]) -> tuple[Array, ...]:
        arrays = (width if data else x.wide for x, width, data in zip(operands, widths, is_data, strict=True))
        moved = MOVEMENT[node.op](node, *arrays)
        return moved if isinstance(moved, tuple) else (moved,)

    errors = [operand.error_or_zero for operand in operands]
    return list(map(Error, move(error.bound for error in errors), move(error.noise for error in errors)))


def _rising(node: Node, operands: Sequence[Estimate]) -> list[Error]:
    """For a function of many elements that never falls when one of them rises."""
    first, *rest = operands
    others, dtype = [operand.wide for operand in rest], node.inputs[0].dtype
    result = _compute(node, [first.wide, *others])

    def change(width: Array) -> Array:
        least, greatest = (_compute(node, [end, *others]) for end in _ends(first.wide, width, dtype))
        return np.asarray(np.maximum(distance(least, result), distance(greatest, result)))

    bound, noise = first.error_or_zero
    return [Error(change(bound), change(noise)) if dtype.is_float else Error.up_to(change(bound))]


def _sum(node: Node, operands: Sequence[Estimate]) -> list[Error]:
    if not node.inputs[0].dtype.is_float:
        return _rising(node, operands)
    bound, noise = operands[0].error_or_zero
    others = [operand.wide for operand in operands[1:]]
    return [Error(_compute(node, [bound, *others]), _compute(node, [noise, *others]))]


def _product(node: Node, operands: Sequence[Estimate]) -> list[Error]:
    magnitude = np.abs(operands[0].wide)
    bound, noise = (_compute(node, [magnitude + x]) - _compute(node, [magnitude]) for x in operands[0].error_or_zero)
    return [Error(bound, noise)]


def _position(node: Node, operands: Sequence[Estimate]) -> list[Error]:
    """ARGMAX may choose any element that could be the greatest."""
    axis, bound = node.attrs["axis"], operands[0].error_or_zero.bound
    x = operands[0].wide * (1.0 if node.op == "ARGMAX" else -1.0)
    best = np.expand_dims(_compute(node, [operands[0].wide]), axis)
    best_bound = np.take_along_axis(bound, best, axis)
    is_rival = (x + bound >= np.take_along_axis(x, best, axis) - best_bound) & (bound + best_bound > 0)
    return [Error.up_to(1.0 * np.max(np.abs(np.indices(x.shape, sparse=True)[axis] - best) * is_rival, axis))]


def _fourier(node: Node, operands: Sequence[Estimate]) -> list[Error]:
    """Each result is a sum over the whole image, with weights of at most 1."""
    bound = sum(x.error_or_zero.bound.sum((1, 2), keepdims=True) for x in operands)
    noise = np.sqrt(sum(np.square(x.error_or_zero.noise).sum((1, 2), keepdims=True) for x in operands))
    return [Error(np.asarray(bound), noise)] * 2


def _products(node: Node, operands: Sequence[Estimate]) -> list[Error]:
    """For convolutions and matrix products, which are linear in each of their first two operands."""
    node, (a, b, *rest) = _without_scales(node, operands)
    *bias, a_zero_point, b_zero_point = rest
    as_floats = replace(node, inputs=[replace(value, dtype=DType.FP64) for value in node.inputs])
    as_floats.outputs = [replace(node.outputs[0], dtype=DType.FP64)]

    def products(x: Array, y: Array) -> Array:
        return _compute(as_floats, [x, y, *[np.zeros(1)] * len(rest)])

    x, y = 1.0 * a.wide - a_zero_point.wide, 1.0 * b.wide - b_zero_point.wide
    error = bias[0].error_or_zero if bias else Error.up_to(0.0)
    if a.error:
        error = error.plus(_linear(products, x, a.error, y))
    if b.error:
        error = error.plus(_linear(lambda moved, weights: products(weights, moved), y, b.error, x))
    if a.error and b.error:
        error = error.plus(Error.up_to(products(a.error.bound, b.error.bound)))
    return [error if node.outputs[0].dtype.is_float else Error.up_to(np.floor(error.bound))]


def _linear(products: Callable[[Array, Array], Array], x: Array, error: Error, weights: Array) -> Error:
    """The error of `products(x, weights)`. Noise cancels, unless it follows the signs of terms that add up."""
    worst = products(error.bound, np.abs(weights))
    independent = np.sqrt(products(np.square(error.noise), np.square(weights)))
    coherent = np.abs(products(np.copysign(error.noise, x), weights))
    noise = np.where(coherent > _COHERENT * independent, coherent, independent)
    return Error(np.fmin(worst, independent + coherent), noise)


def _without_scales(node: Node, operands: Sequence[Estimate]) -> tuple[Node, list[Estimate]]:
    """A product whose scales are operands of their own, as the plain operator."""
    if not node.op.endswith("_BLOCK_SCALED"):
        return node, list(operands)
    plain, arrays = plain_form(node, [operand.array for operand in operands])
    pairs = operands[:2], operands[2:4]
    errors = [_cast_from_blocks(node, pair)[0] if any(x.error for x in pair) else None for pair in pairs]
    bias = [operands[4].error] if node.op == "CONV2D_BLOCK_SCALED" else []
    return plain, list(map(Estimate, map(widen, arrays), [*errors, *bias, None, None]))


def _anything(node: Node, operands: Sequence[Estimate]) -> list[Error]:
    return [Error.up_to(np.inf)] * len(node.outputs)


_BY_OPERATOR: dict[str, Callable[[Node, Sequence[Estimate]], list[Error]]] = {
    **dict.fromkeys(("ARGMAX", "ARGMIN"), _position),
    **dict.fromkeys(("AVG_POOL2D", "AVG_POOL2D_ADAPTIVE", "REDUCE_SUM"), _sum),
    **dict.fromkeys(("BITWISE_AND", "BITWISE_OR", "BITWISE_XOR"), _bitwise),
    **dict.fromkeys(("LOGICAL_LEFT_SHIFT", "LOGICAL_RIGHT_SHIFT", "CLZ"), _bitwise),
    **dict.fromkeys(("COS", "SIN"), _wave),
    **dict.fromkeys(("FFT2D", "RFFT2D"), _fourier),
    **dict.fromkeys(("RECIPROCAL", "RSQRT"), _with_pole),
    "CAST": _cast,
    "CAST_FROM_BLOCK_SCALED": _cast_from_blocks,
    "CAST_TO_BLOCK_SCALED": _cast_to_blocks,
    "DIM": lambda node, operands: [Error.up_to(0.0)],
    "EQUAL": _equal,
    "REDUCE_PRODUCT": _product,
    "SELECT": _select,
    "TABLE": _table,
}
