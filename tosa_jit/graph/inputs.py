"""Checks what callers pass against what a graph declares."""

import sys
from collections.abc import Mapping, Sequence
from types import ModuleType
from typing import Any

import numpy as np

from tosa_jit.blocks import split, split_named
from tosa_jit.datagen import Lazy
from tosa_jit.dtypes import Array, DType
from tosa_jit.errors import InputError
from tosa_jit.ir import Graph, Value
from tosa_jit.kernels.runtime.floatmode import default_float_mode

_NARROW_FLOATS = {dtype.numpy for dtype in (DType.FP16, DType.BF16, DType.FP8E4M3, DType.FP8E5M2)}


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
    """What a caller holds as an array of the same element type, without a copy where none is needed."""
    torch = sys.modules.get("torch")
    try:
        if torch and isinstance(given, torch.Tensor):
            return _from_torch(given, torch)
        only_dlpack = hasattr(given, "__dlpack__") and not hasattr(given, "__array__")
        return np.from_dlpack(given) if only_dlpack else np.asarray(given)
    except (BufferError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{what} cannot be read as an array: {error}") from None


def _from_torch(tensor: Any, torch: ModuleType) -> Array:
    """numpy lacks bf16 and fp8, so they cross as bits. PyTorch and ml_dtypes give them the same names."""
    if not tensor.is_floating_point() or tensor.dtype in (torch.float32, torch.float16, torch.float64):
        return np.asarray(tensor.numpy(force=True))
    dtype = np.dtype(str(tensor.dtype).removeprefix("torch."))
    bits = tensor.detach().resolve_neg().view(torch.int16 if dtype.itemsize == 2 else torch.int8)
    return np.asarray(bits.numpy(force=True)).view(dtype)


@default_float_mode()
def conform(given: Any, value: Value, what: str, precise: bool = False, unsigned: bool = False) -> Array:
    """Return `given` with the value's shape and dtype, or fp64 in precise mode. No element changes on the way.

    With `unsigned`, the elements may also be those of the unsigned type of the same width, and become its bits.
    """
    array, dtype = as_array(given, what), value.dtype.numpy
    if array.shape != value.shape:
        raise InputError(f"{what} must be {value.type}, but has shape {list(array.shape)}")
    if not array.dtype.isnative:
        array = array.astype(array.dtype.newbyteorder())
    wanted = value.dtype.precise.numpy if precise else dtype
    if array.dtype not in (dtype, wanted):
        is_python = isinstance(given, list | tuple | range | int | float)
        if not _may_convert(array.dtype, value.dtype, is_python):
            raise InputError(f"{what} must be {value.type}, but has dtype {array.dtype}; {_advice(array, value.dtype)}")
        if unsigned and array.dtype.kind in "iu" and array.min() >= 0:
            wanted = np.dtype(f"u{dtype.itemsize}")
        array = _unchanged(array, wanted, f"{what} must be {value.type}")
        return _in_range(array.view(dtype) if wanted.kind == "u" else array, value, what)
    with np.errstate(invalid="ignore"):  # a signalling NaN
        return _in_range(array.astype(wanted, copy=False), value, what)


def _may_convert(found: np.dtype[Any], dtype: DType, is_python: bool) -> bool:
    """Python's numbers have no type to go by. An array's type tells a mistake, such as floats that need quantizing."""
    if dtype is DType.MXINT8 or dtype.is_block_scaled:  # these are held as bits
        return False
    if is_python or dtype is DType.SHAPE:
        return found.kind in "biuf"
    if dtype.is_float:
        return found in _NARROW_FLOATS and found.itemsize < dtype.numpy.itemsize
    return found.kind in "biu"


def _advice(array: Array, dtype: DType) -> str:
    if array.dtype.kind in "uV" and array.itemsize == dtype.numpy.itemsize and array.dtype not in _NARROW_FLOATS:
        return f"if those are its bits, use .view('{dtype.numpy}')"
    if dtype.is_int and (array.dtype.kind == "f" or array.dtype in _NARROW_FLOATS):
        return f"quantize it, or drop its fractions with .astype('{dtype.numpy}')"
    return f"convert it with .astype('{dtype.numpy}')"


def _unchanged(array: Array, dtype: np.dtype[Any], demand: str) -> Array:
    """Convert, or name the first element that would change."""
    if array.dtype == dtype:
        return array
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
        # Comparing a large integer with a float rounds it, so the way back is checked too.
        is_kept = (converted == array) & (converted.astype(array.dtype) == array)
        is_kept |= (array != array) & (converted != converted)
    if not is_kept.all():
        raise InputError(
            f"{demand}, which cannot hold its {array.dtype} element {array[~is_kept].flat[0]}; "
            f"if that may change, convert it with np.asarray(...).astype('{dtype}')"
        )
    return converted


def _in_range(array: Array, value: Value, what: str) -> Array:
    """int4 and int48 are narrower than the numpy types that carry them."""
    if value.dtype in (DType.INT4, DType.INT48):
        top = value.dtype.limits[1]
        if not -top - 1 <= array.min() <= array.max() <= top:
            raise InputError(f"{what} must be {value.type}, but holds values from {array.min()} to {array.max()}")
    return array


def fits(given: Any, value: Value) -> bool:
    """Whether `given` is a description that can be generated straight into the value's buffer."""
    return isinstance(given, Lazy) and given.shape == value.shape and given.dtype == value.dtype.numpy
