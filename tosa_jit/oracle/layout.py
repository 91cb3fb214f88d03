"""Operators that move elements without changing them."""

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.ir import Node
from tosa_jit.oracle.numerics import error_if, require
from tosa_jit.oracle.registry import MOVEMENT, Function, defines

_PLAIN: dict[str, Function] = {
    "CONCAT": lambda node, *parts: np.concatenate(parts, node.attrs["axis"]),
    "CONST": lambda node: node.outputs[0].data,
    "CONST_SHAPE": lambda node: node.outputs[0].data,
    "IDENTITY": lambda node, x: x,
    "RESHAPE": lambda node, x, shape: x.reshape(shape),
    "REVERSE": lambda node, x: np.flip(x, node.attrs["axis"]),
    "SELECT": lambda node, condition, a, b: np.where(condition, a, b),
    "SLICE": lambda node, x, start, size: x[tuple(map(slice, start, start + size))],
    "TILE": lambda node, x, multiples: np.tile(x, multiples),
    "TRANSPOSE": lambda node, x: x.transpose(node.attrs["perms"]),
}
MOVEMENT.update(_PLAIN)


@defines("PAD", table=MOVEMENT)
def pad(node: Node, x: Array, padding: Array, pad_const: Array) -> Array:
    before, after = padding[0::2], padding[1::2]
    output = np.broadcast_to(pad_const, tuple(before + x.shape + after)).copy()
    output[tuple(map(slice, before, before + x.shape))] = x
    return output


def _rows(values: Array, indices: Array) -> tuple[Array, Array]:
    """Index `values[n, indices[n, w]]`."""
    batches, rows, _ = values.shape
    require((indices >= 0) & (indices < rows), "index_out_of_range", index=indices, K=rows)
    return np.arange(batches)[:, None], indices


@defines("GATHER", table=MOVEMENT)
def gather(node: Node, values: Array, indices: Array) -> Array:
    return values[_rows(values, indices)]


@defines("ROW_GATHER", table=MOVEMENT)
def row_gather(node: Node, values: Array, indices: Array, row_count: Array) -> Array:
    (batches, rows, _), count = values.shape, int(row_count[0])
    if count < 1:
        raise error_if("row_count_below_one", f"row_count is {count}")
    require((indices >= 0) & (indices <= rows - count), "index_out_of_range", index=indices, K=rows, row_count=count)
    return values[_rows(values, (indices[..., None] + np.arange(count)).reshape(batches, -1))]


@defines("SCATTER", table=MOVEMENT)
def scatter(node: Node, values: Array, indices: Array, updates: Array) -> Array:
    rows = _rows(values, indices)
    writes = np.zeros(values.shape[:2], np.int64)
    np.add.at(writes, rows, 1)
    require(writes[rows] == 1, "index_repeated", index=indices)
    output = values.copy()
    output[rows] = updates
    return output
