"""Checks what callers pass against what a graph declares."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tosa_jit.blocks import split, split_named
from tosa_jit.datagen import Lazy
from tosa_jit.dtypes import Array, DType
from tosa_jit.errors import InputError
from tosa_jit.ir import Graph, Value


def in_order(inputs: Any, declared: Sequence[Value]) -> Sequence[Any]:
    """One item for each declared input, from a sequence in graph order or a mapping by name.

    A block-scaled tensor is declared as two inputs, and may also be given as one array of its type.
    """
    if isinstance(inputs, Mapping):
        inputs = split_named(inputs) if len(inputs) < len(declared) else inputs
        names = [value.name for value in declared]
        if len(inputs) == len(names) and all(name in inputs for name in names):
            return [inputs[name] for name in names]
        found = f"was given {', '.join(map(repr, inputs)) or 'none'}"
    elif isinstance(inputs, Sequence) and not isinstance(inputs, str | bytes):
        items = [part for item in inputs for part in split(item)] if len(inputs) < len(declared) else inputs
        if len(items) == len(declared):
            return items
        found = f"was given {len(inputs)}"
    else:
        found = f"they must come in a list or a mapping, not as {type(inputs).__name__}"
    wanted = ", ".join(f"'{value.name}' {value.type}" for value in declared)
    count = f"{len(declared)} input{'s' * (len(declared) != 1)}"
    raise InputError(f"the graph has {count}{f' ({wanted})' * bool(wanted)}, but {found}")


def read_as_unsigned(graph: Graph) -> set[Value]:
    """The values whose bits some operator reads as unsigned, directly or after they have been moved about."""
    found: set[Value] = set()
    for node in reversed(graph.nodes):
        if node.attrs.get("input_unsigned"):
            found.update(node.inputs[::3])  # the tensor and its zero point
        if node.attrs.get("output_unsigned"):
            found.add(node.inputs[4])
        moves = node.op in ("CONCAT", "IDENTITY", "PAD", "RESHAPE", "REVERSE", "SLICE", "TILE", "TRANSPOSE")
        if moves and node.outputs[0] in found:
            found.update(node.inputs)
    return found


def as_array(given: Any, what: str) -> Array:
    try:
        foreign = not isinstance(given, np.ndarray) and hasattr(given, "__dlpack__")
        return np.from_dlpack(given) if foreign else np.asarray(given)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{what} cannot be read as an array: {error}") from None


def conform(given: Any, value: Value, what: str, precise: bool = False, unsigned: bool = False) -> Array:
    """Return `given` with the value's shape and dtype, or fp64 in precise mode. No element changes on the way."""
    array, dtype = as_array(given, what), value.dtype.numpy
    if array.shape != value.shape:
        raise InputError(f"{what} must be {value.type}, but has shape {list(array.shape)}")
    found = array.dtype if array.dtype.isnative else array.dtype.newbyteorder()
    wanted = value.dtype.precise.numpy if precise else dtype
    if unsigned and found.kind == "u" and found.itemsize == dtype.itemsize:
        return array.astype(found, copy=False).view(dtype)
    if found not in (dtype, wanted):
        typeless = isinstance(given, list | tuple | int | float) or value.dtype is DType.SHAPE
        typeless &= value.dtype is not DType.MXINT8 and not value.dtype.is_block_scaled  # these are held as bits
        with np.errstate(all="ignore"):
            exact = typeless and found.kind in "biuf" and np.array_equal(array.astype(wanted), array, equal_nan=True)
        if not exact:
            raise InputError(f"{what} must be {value.type}, as numpy {dtype}, but has dtype {array.dtype}")
    if value.dtype in (DType.INT4, DType.INT48):
        top = value.dtype.limits[1]
        if not -top - 1 <= array.min() <= array.max() <= top:
            raise InputError(f"{what} must be {value.type}, but holds values from {array.min()} to {array.max()}")
    with np.errstate(invalid="ignore"):
        return array.astype(wanted, copy=False)


def fits(given: Any, value: Value) -> bool:
    """Whether `given` is a description that can be generated straight into the value's buffer."""
    return isinstance(given, Lazy) and given.shape == value.shape and given.dtype == value.dtype.numpy
