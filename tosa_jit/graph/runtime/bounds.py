"""The bound tensors of the dot-product check, each from a graph that applies its operator to magnitudes.

These graphs are declared fp32 and run in precise mode, where every float is fp64.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from tosa_jit.dtypes import Array, DType, Shape
from tosa_jit.graph.builder import Builder
from tosa_jit.ir import Graph, Node, Value

Compile: TypeAlias = Callable[[Graph], Callable[[Sequence[Array]], dict[str, Array]]]

# How many leading operands of each operator are data. The rest are zero points.
_DATA = {"AVG_POOL2D": 1, "REDUCE_SUM": 1, "RFFT2D": 1, "FFT2D": 2, "MATMUL": 2, "MATMUL_T": 2}
_DATA |= dict.fromkeys(("CONV2D", "CONV3D", "DEPTHWISE_CONV2D", "TRANSPOSE_CONV2D"), 3)


def _sources(graph: Graph) -> dict[Value, tuple[Node, int]]:
    """For each output that is a float dot product, reshaped at most: its operator, and which of its results it is."""
    found: dict[Value, tuple[Node, int]] = {}
    for node in graph.nodes:
        if node.op in _DATA and node.outputs[0].dtype.is_float and not any(x.dtype.is_mx for x in node.inputs):
            found.update((value, (node, index)) for index, value in enumerate(node.outputs))
        elif node.op in ("RESHAPE", "IDENTITY") and node.inputs[0] in found:
            found[node.outputs[0]] = found[node.inputs[0]]
    return {value: found[value] for value in graph.outputs if value in found}


def operands_of(graph: Graph) -> dict[str, Value]:
    """The values that `output_bounds` needs, under arbitrary names."""
    values = dict.fromkeys(value for node, _ in _sources(graph).values() for value in node.inputs[: _DATA[node.op]])
    return {str(index): value for index, value in enumerate(values)}


def output_bounds(graph: Graph, operands: Mapping[Value, Array], compile: Compile) -> dict[str, Array]:
    """The bound of each output that has one. `compile` prepares a graph in precise mode."""
    sources, bounds = _sources(graph), {}
    for node in dict.fromkeys(node for node, _ in sources.values()):
        data = [operands[value] for value in node.inputs[: _DATA[node.op]]]
        bounds[node] = (_fourier if node.op.endswith("FFT2D") else _product)(node, data, compile)
    return {value.name: bounds[node][index].reshape(value.shape).copy() for value, (node, index) in sources.items()}


def _filled(b: Builder, number: float, shape: Shape) -> Value:
    return b.const(np.broadcast_to(np.float32(number), shape))


def _magnitude(b: Builder, name: str, shape: Shape, dtype: DType) -> Any:
    """A new input's magnitude, raised to the least normal value of `dtype`. NaN stays NaN."""
    least = float(ml_dtypes.finfo(dtype.numpy).smallest_normal)
    return b.maximum(b.abs(b.input(name, DType.FP32, shape)), _filled(b, least, (1,) * len(shape)))


def _magnitudes(b: Builder, node: Node, data: Sequence[Array]) -> list[Value]:
    found = [_magnitude(b, f"x{k}", x.shape, node.inputs[k].dtype) for k, x in enumerate(data)]
    if not node.attrs.get("local_bound", True):
        images, shape = found[: 2 if node.op == "FFT2D" else 1], found[0].shape
        greatest = b.reduce_max(b.concat([b.reshape(x, [x.size]) for x in images], axis=0), axis=0)
        found[: len(images)] = [b.tile(b.reshape(greatest, [1] * len(shape)), list(shape))] * len(images)
    return found


def _product(node: Node, data: Sequence[Array], compile: Compile) -> list[Array]:
    b = Builder()
    operands = _magnitudes(b, node, data)
    attrs = node.attrs | ({"acc_type": DType.FP32} if "acc_type" in node.attrs else {})
    bound = b.op(node.op, *operands, dtype=DType.FP32, **attrs)
    if len(data) == 3 and not np.isfinite(data[1]).all():
        # An implementation may multiply the padding too, so the bound is NaN wherever an infinite weight meets it.
        x, weight, _ = operands
        unit, channels = (1,) * weight.rank, bound.shape[-1]
        special = b.select(b.greater(_filled(b, math.inf, unit), weight), _filled(b, 0, unit), _filled(b, 1, unit))
        met = b.op(node.op, _filled(b, 1, x.shape), special, dtype=DType.FP32, **attrs)
        axis, taps = int(node.op != "DEPTHWISE_CONV2D"), weight.size // channels
        total = b.reduce_sum(b.reshape(special, [channels, taps] if axis else [taps, channels]), axis=axis)
        bound = b.select(b.greater(b.reshape(total, [*unit[1:], channels]), met), _filled(b, math.nan, unit), bound)
    return list(compile(b.build(bound))(data).values())


def _weights(node: Node) -> list[Array]:
    """The cosines and sines by `[iy * oy % H, ix * ox % W]`."""
    _, height, width = node.inputs[0].shape
    y, x = np.ogrid[:height, :width]
    angle = 2 * np.pi * (y / height + x / width)
    skipped = (2 * y % height == 0) & (2 * x % width == 0) & (node.op == "RFFT2D")
    return [np.cos(angle), np.where(skipped, 0, np.sin(angle))]


def _fourier(node: Node, data: Sequence[Array], compile: Compile) -> list[Array]:
    """Magnitudes of weights do not factor as an FFT needs. Each run sums one column of outputs directly.

    It multiplies every row by the weights for each possible `iy * oy % H`, and then picks the products that count.
    """
    tables, kept = _weights(node), node.outputs[0].shape[2]
    turned = tables[0].shape[0] > tables[0].shape[1]  # a run holds H * H sums, so H is to be the short side
    data = [np.ascontiguousarray(x.swapaxes(1, 2) if turned else x) for x in data]
    tables = [np.ascontiguousarray(table if turned else table.T)[None] for table in tables]
    batch, height, width = data[0].shape
    b, rows = Builder(), np.arange(height, dtype=np.int32)
    images = [b.reshape(x, [1, batch * height, width]) for x in _magnitudes(b, node, data)]
    weights = [_magnitude(b, name, (1, width, height), node.inputs[0].dtype) for name in ("cos", "sin")]
    columns = b.input("columns", DType.INT32, (1, width))
    cos, sin = (b.gather(table, columns) for table in weights)
    picks = b.const(np.broadcast_to((rows * height + np.outer(rows, rows) % height).ravel(), (batch, height**2)))

    def total(*terms: tuple[Value, Value]) -> Any:
        first, *others = (b.matmul(image, table) for image, table in terms)
        picked = b.gather(b.reshape(b.add(first, *others) if others else first, [batch, height**2, 1]), picks)
        return b.reduce_sum(b.reshape(picked, [batch, height, height]), axis=2)

    if node.op == "FFT2D":
        outputs = [total((x, cos), (y, sin)) for x, y in (images, images[::-1])]
    else:
        outputs = [total((images[0], table)) for table in (cos, sin)]
    run, steps = compile(b.build(outputs)), np.arange(width)[None]
    # Under a global bound all inputs are equal, and so are the columns that meet the same set of weights.
    wanted = [x if node.attrs["local_bound"] else math.gcd(x, width) for x in range(width if turned else kept)]
    runs = {
        column: list(run([*data, *tables, (steps * column % width).astype(np.int32)]).values())
        for column in set(wanted)
    }
    parts = (np.concatenate(part, axis=2) for part in zip(*(runs[column] for column in wanted), strict=True))
    return [(part.swapaxes(1, 2) if turned else part)[..., :kept] for part in parts]
