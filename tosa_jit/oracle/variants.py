"""The draft's operators that are others in another form: with scales apart from values, or lists as operands."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tosa_jit.blocks import scale_shape
from tosa_jit.dtypes import Array, DType
from tosa_jit.ir import Node
from tosa_jit.oracle.layout import row_gather
from tosa_jit.oracle.registry import ARITHMETIC, MOVEMENT, defines
from tosa_jit.spec.number_formats import from_blocks, to_blocks, widen

_LISTS = {
    "AVG_POOL2D_ADAPTIVE": ("kernel", "stride", "pad"),
    "MAX_POOL2D_ADAPTIVE": ("kernel", "stride", "pad"),
    "CONV2D_BLOCK_SCALED": ("pad", "stride", "dilation"),
    "MATMUL_T_BLOCK_SCALED": (),
}


def plain_form(node: Node, inputs: Sequence[Any]) -> tuple[Node, list[Any]]:
    """The operator that does this one's work, and its operands. Any other node is its own plain form."""
    if node.op not in _LISTS:
        return node, list(inputs)
    count = len(inputs) - len(_LISTS[node.op])
    lists = {name: tuple(np.asarray(x).tolist()) for name, x in zip(_LISTS[node.op], inputs[count:], strict=True)}
    values, arrays = node.inputs[:count], list(inputs[:count])
    if node.op.endswith("_BLOCK_SCALED"):
        a, a_scale, b, b_scale, *bias = (widen(np.asarray(x)) for x in arrays)
        arrays = [from_blocks(a, a_scale), from_blocks(b, b_scale), *bias, np.zeros(1), np.zeros(1)]
        zero = replace(node.outputs[0], shape=(1,))
        values = [*(replace(values[k], dtype=DType.FP32) for k in (0, 2)), *values[4:], zero, zero]
    op = node.op.removesuffix("_ADAPTIVE").removesuffix("_BLOCK_SCALED")
    return replace(node, op=op, inputs=values, attrs=node.attrs | lists), arrays


@defines(*_LISTS)
def plainly(node: Node, *inputs: Array) -> Array:
    plain, arrays = plain_form(node, inputs)
    return np.asarray(ARITHMETIC[plain.op](plain, *arrays))


@defines("CAST_FROM_BLOCK_SCALED")
def cast_from_blocks(node: Node, values: Array, scales: Array) -> Array:
    return from_blocks(values, scales)


@defines("CAST_TO_BLOCK_SCALED")
def cast_to_blocks(node: Node, x: Array) -> tuple[Array, Array]:
    return to_blocks(x, node.outputs[0].dtype)


@defines("RESHAPE_BLOCK_SCALED", table=MOVEMENT)
def reshape_blocks(node: Node, *inputs: Array) -> tuple[Array, ...]:
    values = inputs[0].reshape(inputs[-1])
    return values, *(scales.reshape(scale_shape(values.shape)) for scales in inputs[1:-1])


@defines("ROW_GATHER_BLOCK_SCALED", table=MOVEMENT)
def gather_blocks(node: Node, *inputs: Array) -> tuple[Array, ...]:
    return tuple(row_gather(node, part, *inputs[-2:]) for part in inputs[:-2])
