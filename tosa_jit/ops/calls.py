"""Runs one operator on arrays, as a graph of its own that stays compiled for the next call of the same kind."""

import threading
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tosa_jit.blocks import join_ports
from tosa_jit.dtypes import Array, DType
from tosa_jit.graph.builder import Builder, as_constant
from tosa_jit.graph.inputs import as_array
from tosa_jit.graph.model import Model
from tosa_jit.ir import Graph, Value
from tosa_jit.spec import OPERATORS, Operand, Operator

KEPT_CALLS = 128
KEPT_BYTES = 256 << 20  # of their operands and results, which a model's own memory is in proportion to
_OWN_KEYS = frozenset([int, bool, str, type(None), DType, Graph])


class _Compiled(NamedTuple):
    model: Model
    returns_tuple: bool
    size: int  # in bytes


_compiled: dict[Hashable, _Compiled] = {}
_lock = threading.Lock()


def call(name: str, items: Sequence[Any], attrs: Mapping[str, Any]) -> Any:
    """Run an operator. `items` are its operands in order, with those of a list spread out. None leaves one out."""
    operator = OPERATORS[name]
    operands = operator.inputs
    if operator.is_variadic or operator.scales_are_optional:
        operands, items = _paired(operator, items)
    key: list[Hashable] = [name, *map(_frozen, attrs.values())]
    data, has_numbers = [], False
    for operand, item in zip(operands, items, strict=True):
        if _is_compiled_in(operand, item):
            key.append(_frozen(item))
        elif type(item) is not np.ndarray and _is_numbers(item):
            numbers, has_numbers = as_array(item, operand.name), True
            key.append((numbers.shape, numbers.dtype.kind, None))
            data.append(item)
        else:
            array = item if type(item) is np.ndarray else as_array(item, operand.name)
            key.append((array.shape, array.dtype))
            data.append(array)
    found = _compiled.get(whole_key := tuple(key))
    if found is None:
        found = _keep(whole_key, _compile(operator, operands, items, attrs))
    graph = found.model.graph
    if has_numbers:
        data = list(map(_as_input, data, graph.inputs))
    results = list(found.model.run(data).values())
    if len(results) != len(graph.outputs):
        results = join_ports(results, graph.outputs)
    return tuple(results) if found.returns_tuple else results[0] if results else None


def _paired(operator: Operator, items: Sequence[Any]) -> tuple[Sequence[Operand], Sequence[Any]]:
    """The declaration of each item, for an operator whose number of operands varies."""
    if operator.scales_are_optional:
        if all(item is not None for item in items):
            return operator.inputs, items
        operands = [operand for operand in operator.inputs if not operand.scales]
        given = [item for item in items if item is not None]
        return operands, given + [None] * (len(operands) - len(given))
    *fixed, variadic = operator.inputs
    listed = items[len(fixed) :]
    if len(listed) == 1 and isinstance(listed[0], list | tuple):
        listed = listed[0]
    return [*fixed, *[variadic] * len(listed)], [*items[: len(fixed)], *listed]


def _is_compiled_in(operand: Operand, item: Any) -> bool:
    """Whether the kernel is made for this very value. All else is an input, so that it may change from call to call."""
    return operand.constant or operand.sizing or operand.type is DType.SHAPE or item is operand.default or item is None


def _is_numbers(item: Any) -> bool:
    """Whether these are Python's numbers, which have no element type."""
    return isinstance(item, list | tuple | range | int | float) and not isinstance(item, np.generic)


def _frozen(item: Any) -> Hashable:
    """A key that is equal only for arguments that mean the same."""
    kind = type(item)
    if kind in _OWN_KEYS:
        return item  # type: ignore[no-any-return]
    if kind is tuple or kind is list:
        return tuple([x if type(x) is int else _frozen(x) for x in item])
    if kind is float:
        return item.hex(), None  # 0.0 equals -0.0
    array = as_array(item, "an argument")
    return array.dtype, array.shape, array.tobytes()


def _as_input(item: Any, value: Value) -> Any:
    """Python's numbers are rounded as the builder rounds them."""
    return item if type(item) is np.ndarray else as_constant(item, value.dtype)[0].reshape(value.shape)


def _keep(key: Hashable, compiled: _Compiled) -> _Compiled:
    """Remember a call, and forget the oldest ones that leave it no room."""
    with _lock:
        room = KEPT_BYTES - compiled.size
        while _compiled and (len(_compiled) >= KEPT_CALLS or sum(kept.size for kept in _compiled.values()) > room):
            del _compiled[next(iter(_compiled))]
        _compiled[key] = compiled
    return compiled


def _compile(
    operator: Operator, operands: Sequence[Operand], items: Sequence[Any], attrs: Mapping[str, Any]
) -> _Compiled:
    """The builder gives each operand its type, as a constant. Those that may change then become inputs."""
    b = Builder()
    arguments = _typed_operands(b, operator, operands, items, bool(attrs.get("input_unsigned")))
    if operator.is_variadic:
        arguments[len(operator.inputs) - 1 :] = [arguments[len(operator.inputs) - 1 :]]
    results = b.op(operator.name, *arguments, **{name: value for name, value in attrs.items() if value is not None})
    node = b.nodes[-1]
    graph = b.build(node.outputs)
    for place, (operand, item, value) in enumerate(zip(operands, items, node.inputs, strict=True)):
        if not _is_compiled_in(operand, item):
            value.name, value.data = f"{operand.name}[{place}]" if operand.variadic else operand.name, None
            graph.inputs.append(value)
    graph.nodes = [each for each in graph.nodes if each is node or each.outputs[0].data is not None]
    size = sum(abs(value.size) * value.dtype.numpy.itemsize for value in node.inputs + node.outputs)
    return _Compiled(Model(graph), isinstance(results, list), size)


def _typed_operands(
    b: Builder, operator: Operator, operands: Sequence[Operand], items: Sequence[Any], is_unsigned: bool
) -> list[Any]:
    """The items, with values in the place of those that choose the type row. The builder fits the others to it."""
    arguments = [x if x is None or _is_numbers(x) else as_array(x, "an operand") for x in items]
    leaders = _leaders(operands, arguments)
    for place, (operand, item) in enumerate(zip(operands, arguments, strict=True)):
        if isinstance(item, np.ndarray):
            array = item.view(f"i{item.itemsize}") if is_unsigned and item.dtype.kind == "u" else item
            dtype = _element_type(operator, operand, array)
            if place in leaders or (dtype and dtype.is_float):
                arguments[place] = b.const(array, dtype)
        elif place in leaders and item is not None:
            arguments[place] = b.const(item)
    return arguments


def _leaders(operands: Sequence[Operand], arguments: Sequence[Any]) -> list[int]:
    """The place of the first tensor. If that is Python's numbers, an array that must have its type goes before it."""
    column = next((operand.type for operand in operands if isinstance(operand.type, str)), None)
    places = [place for place, operand in enumerate(operands) if column and operand.type == column]
    arrays = [place for place in places if isinstance(arguments[place], np.ndarray)]
    return (arrays or places)[:1]


def _element_type(operator: Operator, operand: Operand, array: Array) -> DType | None:
    """The operand's type that such arrays carry. int8 and int64 also carry int4 and int48, which come second."""
    carried = {dtype for row in operator.rows for dtype in operand.dtypes(row) if dtype.numpy == array.dtype}
    return max(carried, key=lambda dtype: dtype.bits, default=None)
