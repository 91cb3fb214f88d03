"""The operators on shapes."""

from typing import Any

import numpy as np

from tosa_jit.dtypes import Array, DType
from tosa_jit.ir import Node
from tosa_jit.oracle.numerics import error_if, fitting, require
from tosa_jit.oracle.registry import MOVEMENT, Function, defines

_PLAIN: dict[str, Function] = {
    "ADD_SHAPE": np.add,
    "SUB_SHAPE": np.subtract,
    "MUL_SHAPE": np.multiply,
    "MAX_SHAPE": np.maximum,
    "MIN_SHAPE": np.minimum,
}
MOVEMENT["DIM"] = lambda node, x: np.array([x.shape[node.attrs["axis"]]])
MOVEMENT["CONCAT_SHAPE"] = lambda node, *parts: np.concatenate(parts)
MOVEMENT["SLICE_SHAPE"] = lambda node, x, start, size: x[start[0] :][: size[0]]


@defines(*_PLAIN)
def plain(node: Node, a: Array, b: Array) -> Array:
    return fitting(_PLAIN[node.op](a.astype(object), b.astype(object)), DType.INT64)


@defines("DIV_CEIL_SHAPE", "DIV_FLOOR_SHAPE", "MOD_SHAPE")
def divide(node: Node, a: Array, b: Array) -> Any:
    require(b != 0, "division_by_zero", divisor=b)
    a, b = a.astype(object), b.astype(object)
    quotient, remainder = np.sign(a * b) * (abs(a) // abs(b)), np.sign(a) * (abs(a) % abs(b))
    if node.op == "MOD_SHAPE":
        return remainder
    return fitting(quotient + ((remainder != 0) & (node.op == "DIV_CEIL_SHAPE")), DType.INT64)


@defines("EXP2_SHAPE")
def exp2(node: Node, x: Array) -> Any:
    require((x >= 0) & (x < 63), "shape_domain", exponent=x)
    return 1 << x


@defines("LOG2_CEIL_SHAPE", "LOG2_FLOOR_SHAPE")
def log2(node: Node, x: Array) -> Any:
    require(x >= 1, "shape_domain", argument=x)
    floor = sum((x >> place) > 0 for place in range(1, 63))
    return floor + (x != 1 << floor) * (node.op == "LOG2_CEIL_SHAPE")


@defines("ASSERT_EQUAL_SHAPE")
def assert_equal(node: Node, a: Array, b: Array) -> tuple[()]:
    if not np.all((a == b) | (((a == 1) | (b == 1)) & node.attrs["allow_broadcast"])):
        raise error_if("shapes_differ", f"they are {a} and {b}")
    return ()
