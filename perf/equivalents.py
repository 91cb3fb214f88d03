"""What a numpy user would write for each operator, with the arguments that `perf.cases` gives it."""

from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from perf.engines import Array
from tosa_jit.ir import Graph, Node

_UFUNCS = {
    name: getattr(np, name.lower())
    for name in """ABS ADD BITWISE_AND BITWISE_NOT BITWISE_OR BITWISE_XOR CEIL COS EQUAL EXP FLOOR GREATER GREATER_EQUAL
    LOG LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOGICAL_XOR MAXIMUM MINIMUM POW RECIPROCAL SIN TANH""".split()  # noqa: SIM905
} | {
    "SUB": np.subtract,
    "SELECT": np.where,
    "LOGICAL_LEFT_SHIFT": np.left_shift,
    "ARITHMETIC_RIGHT_SHIFT": np.right_shift,
}
_REDUCTIONS: dict[str, Any] = {
    "ALL": np.all,
    "ANY": np.any,
    "MAX": np.max,
    "MIN": np.min,
    "PRODUCT": np.prod,
    "SUM": np.sum,
}


def _out(n: Node) -> np.dtype[Any]:
    return n.outputs[0].dtype.numpy


def _corners(x: Array) -> list[Array]:
    return [x[:, row::2, column::2] for row in (0, 1) for column in (0, 1)]


def _average(n: Node, x: Array, *_: Array) -> Any:
    if n.inputs[0].dtype.is_float:
        return reduce(np.add, _corners(x.astype(np.float32, copy=False))) / 4
    total = reduce(np.add, _corners(x.astype(np.int32)))
    return (total + 2 - (total < 0)) >> 2


def _cast(n: Node, x: Array) -> Array:
    rounds = n.inputs[0].dtype.is_float and n.outputs[0].dtype.is_int
    return np.rint(x).clip(*n.outputs[0].dtype.limits) if rounds else x


def _matmul(n: Node, a: Array, b: Array, *_: Array) -> Any:
    """numpy is only fast in these two types."""
    kind = np.float32 if n.inputs[0].dtype.is_float else np.float64
    return a.astype(kind, copy=False) @ b.astype(kind, copy=False)


def _reduce(function: Callable[..., Array], n: Node, x: Array) -> Array:
    wide = {"dtype": np.float32 if n.inputs[0].dtype.is_float else x.dtype} if function in (np.sum, np.prod) else {}
    return function(x, axis=n.attrs["axis"], keepdims=True, **wide)


def _rescale(n: Node, x: Array, multiplier: Array, shift: Array, *_: Array) -> Any:
    return ((x * multiplier.astype(np.int64) + (1 << int(shift[0]) - 1)) >> shift).clip(*n.outputs[0].dtype.limits)


def _scatter(_: Node, values: Array, indices: Array, updates: Array) -> Array:
    result = values.copy()
    result[0, indices[0]] = updates[0]
    return result


def _table(_: Node, x: Array, table: Array) -> Any:
    if x.dtype == np.int8:
        return np.roll(table, 128).take(x.view(np.uint8))
    index, wide = (x >> 7) + 256, table.astype(np.int32)
    return (wide << 7).take(index) + np.diff(wide).take(index) * (x & 127)


def _parts(spectrum: Array) -> list[Array]:
    return [spectrum.real, spectrum.imag]


_EQUIVALENTS: dict[str, Callable[..., Any]] = {
    **{name: partial(lambda function, _, *arrays: function(*arrays), f) for name, f in _UFUNCS.items()},
    **{f"REDUCE_{name}": partial(_reduce, function) for name, function in _REDUCTIONS.items()},
    "ARGMAX": lambda n, x: x.argmax(n.attrs["axis"]),
    "AVG_POOL2D": _average,
    "CAST": _cast,
    "CLAMP": lambda n, x: x.clip(n.attrs["min_val"], n.attrs["max_val"]),
    "CLZ": lambda _, x: np.where(x < 0, 0, 8 * x.itemsize - np.frexp(x)[1]).astype(x.dtype),
    "CONCAT": lambda n, *arrays: np.concatenate(arrays, n.attrs["axis"]),
    "FFT2D": lambda _, real, imaginary: _parts(np.fft.fft2(real + 1j * imaginary)),
    "GATHER": lambda _, values, indices: values.take(indices[0], axis=1),
    "IDENTITY": lambda _, x: x.copy(),
    "INTDIV": lambda _, x, y: x / y,
    "LOGICAL_RIGHT_SHIFT": lambda _, x, y: x.view(f"u{x.itemsize}") >> y.view(f"u{x.itemsize}"),
    "MATMUL": _matmul,
    "MAX_POOL2D": lambda _, x: reduce(np.maximum, _corners(x)),
    "MUL": lambda n, x, y, _: np.multiply(x, y, dtype=_out(n)),
    "NEGATE": lambda _, x, *__: -(np.maximum(x, -127) if x.dtype == np.int8 else x),
    "PAD": lambda _, x, padding, __: np.pad(x, padding.reshape(-1, 2)),
    "RESCALE": _rescale,
    "RESHAPE": lambda _, x, shape: x.reshape(shape).copy(),
    "RESIZE": lambda _, x, *__: x.repeat(2, 2).repeat(2, 1),
    "REVERSE": lambda n, x: np.flip(x, n.attrs["axis"]).copy(),
    "RFFT2D": lambda _, x: _parts(np.fft.rfft2(x)),
    "RSQRT": lambda _, x: 1 / np.sqrt(x),
    "SCATTER": _scatter,
    "SIGMOID": lambda _, x: 1 / (1 + np.exp(-x)),
    "SLICE": lambda _, x, start, size: x[tuple(map(slice, start, start + size))].copy(),
    "TABLE": _table,
    "TILE": lambda _, x, multiples: np.tile(x, multiples),
    "TRANSPOSE": lambda n, x: x.transpose(n.attrs["perms"]).copy(),
}


def _steps(graph: Graph) -> list[Node]:
    return [node for node in graph.nodes if not node.op.startswith("CONST")]


def has_equivalent(graph: Graph) -> bool:
    if any(value.dtype.is_block_scaled for value in (*graph.inputs, *graph.outputs)):
        return False
    return all(node.op in _EQUIVALENTS and node.attrs.get("mode") != "BILINEAR" for node in _steps(graph))


def equivalent(graph: Graph, inputs: Sequence[Array]) -> Callable[[], list[Array]]:
    known: dict[Any, Any] = {value: value.data for node in graph.nodes for value in node.outputs}
    known |= zip(graph.inputs, inputs, strict=True)
    steps = _steps(graph)

    def call() -> list[Array]:
        arrays = dict(known)
        for node in steps:
            found = _EQUIVALENTS[node.op](node, *map(arrays.get, node.inputs))
            for value, array in zip(node.outputs, found if isinstance(found, list) else [found], strict=True):
                arrays[value] = array.astype(value.dtype.numpy, copy=False)
        return [arrays[value] for value in graph.outputs]

    return call
