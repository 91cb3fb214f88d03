"""RESIZE."""

from typing import Any

import numpy as np

from tosa_jit.dtypes import Array
from tosa_jit.ir import Node
from tosa_jit.oracle.registry import defines


def _samples(size: int, numerator: int, denominator: int, offset: int, border: int) -> tuple[Array, Array, Array]:
    """For each output on one axis: the inputs on either side, and the distance from the first in 1/numerator."""
    count = ((size - 1) * numerator - offset + border) // denominator + 1
    index, remainder = np.divmod(np.arange(count) * denominator + offset, numerator)
    return np.maximum(index, 0), np.minimum(index + 1, size - 1), remainder


@defines("RESIZE")
def resize(node: Node, x: Array, scale: Array, offset: Array, border: Array) -> Any:
    unit_y, unit_x = scale[0], scale[2]
    y0, y1, dy = _samples(x.shape[1], unit_y, scale[1], offset[0], border[0])
    x0, x1, dx = _samples(x.shape[2], unit_x, scale[3], offset[1], border[1])
    if node.attrs["mode"] != "BILINEAR":
        return x[:, np.where(2 * dy >= unit_y, y1, y0)][:, :, np.where(2 * dx >= unit_x, x1, x0)]
    if node.inputs[0].dtype.is_float:
        dy, dx, unit_y, unit_x = dy / unit_y, dx / unit_x, 1.0, 1.0
    dy, dx = dy[:, None, None], dx[:, None]
    top, bottom = x[:, y0], x[:, y1]
    return (
        top[:, :, x0] * (unit_y - dy) * (unit_x - dx)
        + top[:, :, x1] * (unit_y - dy) * dx
        + bottom[:, :, x0] * dy * (unit_x - dx)
        + bottom[:, :, x1] * dy * dx
    )
