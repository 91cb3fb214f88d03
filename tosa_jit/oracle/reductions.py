"""Operators that reduce one axis."""

from typing import Any

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.ir import Node
from tosa_jit.oracle.numerics import fitting, unbounded
from tosa_jit.oracle.registry import Function, defines

_PLAIN: dict[str, Function] = {"REDUCE_ALL": np.all, "REDUCE_ANY": np.any, "REDUCE_PRODUCT": np.prod}


@defines(*_PLAIN)
def plain(node: Node, x: Array) -> Any:
    return _PLAIN[node.op](x, node.attrs["axis"], keepdims=True)


@defines("REDUCE_SUM")
def reduce_sum(node: Node, x: Array) -> Any:
    axis, dtype = node.attrs["axis"], node.outputs[0].dtype
    partial_sums = fitting(np.cumsum(unbounded(x, dtype), axis), dtype, "sum_overflows")
    return 0 + np.take(partial_sums, [-1], axis)[..., 0]  # the sum starts from +0


def _extreme(node: Node, x: Array, *, greatest: bool) -> Array:
    axis, reduce = node.attrs["axis"], np.max if greatest else np.min
    if x.dtype.kind != "f" or node.attrs["nan_mode"] == "PROPAGATE":
        return np.asarray(reduce(x, axis, keepdims=True))
    numbers = np.where(np.isnan(x), -np.inf if greatest else np.inf, x)
    return np.where(np.isnan(x).all(axis, keepdims=True), np.nan, reduce(numbers, axis, keepdims=True))


@defines("REDUCE_MAX", "REDUCE_MIN")
def reduce_extreme(node: Node, x: Array) -> Array:
    return _extreme(node, x, greatest=node.op == "REDUCE_MAX")


@defines("ARGMAX", "ARGMIN")
def position(node: Node, x: Array) -> Any:
    best = _extreme(node, x, greatest=node.op == "ARGMAX")
    return np.argmax((x == best) | (np.isnan(x) & np.isnan(best)), node.attrs["axis"])
