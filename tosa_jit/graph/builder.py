"""Build a graph in Python. Each operator is checked as it is added, and the types of its outputs are inferred."""

import operator as python_operator
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache, partial
from typing import Any, cast

import numpy as np

from tosa_jit.blocks import is_joined
from tosa_jit.datagen import Lazy
from tosa_jit.datagen.values import as_elements
from tosa_jit.dtypes import BLOCK, Array, DType
from tosa_jit.errors import InputError, InvalidGraphError
from tosa_jit.graph.infer import infer_shapes
from tosa_jit.graph.inputs import as_array
from tosa_jit.graph.validate import check
from tosa_jit.graph.validate.version import lowest_version
from tosa_jit.ir import DYNAMIC, Graph, Node, Value
from tosa_jit.kernels.runtime.floatmode import default_float_mode
from tosa_jit.spec import OPERATORS, Attribute, Operand, Operator, Row
from tosa_jit.spec.features import V1_1
from tosa_jit.spec.number_formats import narrow

# Arrays of integers are never taken for int4, int48, mxint8 or a shape.
_NATURAL = {dtype.numpy: dtype for dtype in DType if dtype not in (DType.INT4, DType.INT48, DType.MXINT8, DType.SHAPE)}


class Builder:
    """Collects inputs, constants and operators, in order.

    >>> b = Builder()
    >>> x = b.input("x", DType.FP32, (2, 3))
    >>> graph = b.build([b.clamp(b.add(x, x), min_val=0, max_val=6)])

    Every operator is a method under its lower-case name; see `op`.
    """

    def __init__(self, name: str = "main", *, parent: "Builder | None" = None) -> None:
        """With `parent`, build a sub-graph for its COND_IF or WHILE_LOOP. The two share their variables."""
        self._name, self._parent = name, parent
        self._inputs: list[Value] = []
        self.nodes: list[Node] = []
        self._variables: dict[str, Value] = parent._variables if parent else {}
        self._names: set[str] = set()
        self._folded: dict[Value, Value] = {}

    def input(self, name: str, dtype: DType, shape: Sequence[int | None] | None) -> Value:
        """Add an input. A size of None is dynamic, and a shape of None is unranked."""
        sizes = tuple(DYNAMIC if size is None else python_operator.index(size) for size in shape or ())
        self._inputs.append(Value(self._claim(name), dtype, sizes, unranked=shape is None))
        return self._inputs[-1]

    def const(self, array: Any, dtype: DType | None = None, *, name: str | None = None) -> Value:
        """Add a constant. Without `dtype` it has the array's; Python's ints and floats become int32 and fp32."""
        data, dtype = as_constant(array, dtype)
        op = "CONST_SHAPE" if dtype is DType.SHAPE else "CONST"
        value = Value(self._claim(name, op), dtype, data.shape, data)
        self.nodes.append(Node(op, [], [value]))
        return value

    def variable(self, name: str, dtype: DType, shape: Sequence[int], initial: Any = None) -> None:
        """Declare a variable, for `variable_read(name=...)` and `variable_write(value, name=...)`."""
        sizes = tuple(map(python_operator.index, shape))
        data = None if initial is None else as_constant(initial, dtype)[0]
        if data is not None and not data.shape:
            data = np.broadcast_to(data, sizes)
        self._variables[name] = Value(self._claim(name), dtype, sizes, data)

    def op(self, op: str, /, *operands: Any, dtype: DType | None = None, **arguments: Any) -> Any:
        """Add an operator. Return its output, or a list if it may have several, or None if it has none.

        Operands come in the specification's order or by its names. An array, list or number becomes a constant of
        the type that the operator needs. Zero points, bias, MUL's shift and PAD's constant default to 0.
        `dtype` chooses the output's type where the inputs leave a choice, `name` names the output, and CUSTOM takes
        `outputs`, a list of (dtype, shape). Other keywords are attributes.
        """
        operator = OPERATORS.get(op.upper())
        if operator is None or operator.family == "constant" or operator.name == "VARIABLE":
            raise InputError(f"'{op}' is no operator that op() can add; constants and variables have their own methods")
        name = None if operator.family == "variable" else arguments.pop("name", None)
        declared = arguments.pop("outputs", ()) if operator.name == "CUSTOM" else ()
        operator = _without_scales(operator, operands, arguments)
        given = _gather(operator, operands, arguments)
        attrs = {
            attr.name: _attribute(operator, attr, arguments.pop(attr.name, attr.default)) for attr in operator.attrs
        }
        if arguments:
            raise InputError(f"{operator.name} has no argument {', '.join(arguments)}")
        if operator.family == "variable" and attrs["name"] not in self._variables:
            raise InvalidGraphError(
                f"{operator.name}: no variable '{attrs['name']}' is declared", "variable_undeclared"
            )
        if operator.name == "VARIABLE_READ":
            dtype = self._variables[attrs["name"]].dtype

        row = _choose_row(operator, given, attrs, dtype)
        if operator.has_acc_type and attrs["acc_type"] is None:
            attrs["acc_type"] = row.types["acc_t"]
        count, named = len(self.nodes), []
        try:
            inputs = [self._operand(operand, item, row, attrs) for operand, item in given]
            node = Node(operator.name, inputs, [], attrs)
            _round_bounds(node, operator)
            node.outputs = self._outputs(node, operator, row, dtype, declared)
            for index, value in enumerate(node.outputs):
                value.name = self._claim(f"{name}_{index}" if name and len(node.outputs) > 1 else name, node.op)
                named.append(value.name)
            infer_shapes(node, self._folded)
        except (InputError, InvalidGraphError):
            del self.nodes[count:]
            self._names.difference_update(named)
            raise
        self.nodes.append(node)
        if len(operator.outputs) == 1 and not operator.outputs[0].variadic:
            return node.outputs[0]
        return node.outputs if operator.outputs else None

    def __getattr__(self, name: str) -> Callable[..., Any]:
        if name.upper() not in OPERATORS:
            raise AttributeError(f"TOSA has no operator '{name}'")
        return partial(self.op, name)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *map(str.lower, OPERATORS)]

    def build(self, outputs: Value | Sequence[Value] | Mapping[str, Value]) -> Graph:
        """The checked graph, stamped with the lowest version that holds it. A mapping renames the outputs."""
        if isinstance(outputs, Mapping):
            outputs = [
                value if value.name == name else self.op("IDENTITY", value, name=name)
                for name, value in outputs.items()
            ]
        results = [outputs] if isinstance(outputs, Value) else list(outputs)
        graph = Graph(list(self._inputs), results, list(self.nodes), name=self._name)
        if self._parent is None:
            graph.variables = dict(self._variables)
            graph.version = V1_1
            check(graph)
            graph.version = lowest_version(graph)
        return graph

    def _claim(self, name: str | None, op: str = "") -> str:
        """Take `name`, or make one up."""
        if name in self._names:
            raise InputError(f"the graph already has a tensor named '{name}'")
        number = len(self._names)
        while name is None or name in self._names:
            name, number = f"{op.lower()}_{number}", number + 1
        self._names.add(name)
        return name

    def _operand(self, operand: Operand, item: Any, row: Row, attrs: dict[str, Any]) -> Value:
        if isinstance(item, Value):
            return item
        dtypes = operand.dtypes(row)
        dtype = None if not dtypes else dtypes[0] if attrs.get("scale32", True) else dtypes[-1]
        if dtype and attrs.get(operand.name.removesuffix("_zp") + "_unsigned") and operand.constant:
            bits = np.asarray(item)  # an unsigned zero point is stored as its bits
            item = np.where(bits > dtype.limits[1], bits.astype(np.int64) - (1 << dtype.bits), bits)
        return self.const(np.atleast_1d(item) if operand.rank == 1 and not isinstance(item, Lazy) else item, dtype)

    def _outputs(self, node: Node, operator: Operator, row: Row, dtype: DType | None, declared: Any) -> list[Value]:
        if operator.name == "CUSTOM":
            return [Value("", kind, tuple(shape)) for kind, shape in declared]
        if operator.name == "VARIABLE_READ":
            variable = self._variables[node.attrs["name"]]
            return [Value("", variable.dtype, variable.shape)]
        if operator.results:
            return [Value("", value.dtype, (), unranked=True) for value in operator.results(node)]
        return [
            Value("", dtype if dtype and not operand.scales else operand.dtypes(row)[0], (), unranked=True)
            for operand in operator.outputs
        ]


@default_float_mode()
def as_constant(array: Any, dtype: DType | None) -> tuple[Array, DType]:
    """A private copy of `array` as `dtype`. Floats are rounded, but no integer may change."""
    if isinstance(array, Lazy) and dtype in (None, array.element):
        return cast(Array, array), array.element
    source = as_array(array, "a constant")
    if is_joined(source) and dtype in (None, _NATURAL[source.dtype]):
        scales = source["scale"].view(np.uint8).ravel()
        if not source.ndim or source.shape[-1] % BLOCK or (scales != scales[::BLOCK].repeat(BLOCK)).any():
            raise InputError(f"a block-scaled constant must have one scale for each {BLOCK} along its last axis")
        return source.copy(), _NATURAL[source.dtype]
    if dtype is not None and dtype.is_mx and source.dtype != dtype.numpy and source.dtype.kind in "biuf":
        if dtype.is_block_scaled and (not source.ndim or source.shape[-1] % BLOCK):
            raise InputError(f"a constant of shape {list(source.shape)} does not end in whole blocks of {BLOCK}")
        return as_elements(source, dtype), dtype
    if dtype is None:
        plain = {"i": DType.INT32, "f": DType.FP32}.get(source.dtype.kind)
        dtype = plain if plain and not hasattr(array, "dtype") else _NATURAL.get(source.dtype)
    holds_real_numbers = source.dtype.kind not in "OSUc" and not source.dtype.names
    if dtype is None or dtype is DType.FP64 or dtype.is_block_scaled or not holds_real_numbers:
        raise InputError(f"a constant cannot be made of {source.dtype}; give numbers and their dtype")
    if source.size and source.ndim and not any(source.strides):  # a splat stays one element
        return np.broadcast_to(as_constant(source.flat[0], dtype)[0], source.shape), dtype
    is_rounded = dtype.is_float and source.dtype.kind in "iu" and dtype.bits < DType.FP32.bits
    data = narrow(source.astype(np.float64) if is_rounded else source, dtype)
    if not dtype.is_float and source.dtype != data.dtype and not np.array_equal(data, source):
        raise InputError(f"the constant {np.array2string(source, threshold=8)} does not fit {dtype}")
    return data, dtype


def _without_scales(operator: Operator, operands: Sequence[Any], arguments: dict[str, Any]) -> Operator:
    """The operator less its block scales, if it can do without them and none are given."""
    if not operator.scales_are_optional or operator.inputs[1].name in arguments:
        return operator
    if any(getattr(item, "dtype", None) in (DType.FP8UE8M0, DType.FP8UE8M0.numpy) for item in operands[1:2]):
        return operator
    arguments.setdefault("block_size", "BLOCK_SIZE_1")
    inputs, outputs = ([x for x in side if not x.scales] for side in (operator.inputs, operator.outputs))
    return replace(operator, inputs=inputs, outputs=outputs)


def _gather(operator: Operator, operands: Sequence[Any], arguments: dict[str, Any]) -> list[tuple[Operand, Any]]:
    """Pair each input with its declaration, taking those that are given by name out of `arguments`."""
    given: list[tuple[Operand, Any]] = []
    for index, operand in enumerate(operator.inputs):
        if operand.variadic:
            rest = operands[index:] or [arguments.pop(operand.name, ())]
            items = rest[0] if len(rest) == 1 and isinstance(rest[0], list | tuple) else rest
            return given + [(operand, item) for item in items]
        item = operands[index] if index < len(operands) else arguments.pop(operand.name, operand.default)
        if item is None:
            raise InputError(f"{operator.name} needs the operand {operand.name}")
        given.append((operand, item))
    if len(operands) > len(given):
        raise InputError(f"{operator.name} takes {len(given)} operands, but {len(operands)} were given")
    return given


def _attribute(operator: Operator, attr: Attribute, value: Any) -> Any:
    """`value` as a node holds it. What cannot be converted is left for the validator to name."""
    if value is None and attr.type is not DType:
        raise InputError(f"{operator.name} needs the attribute {attr.name}")
    if attr.type is tuple and isinstance(value, list | tuple | range | np.ndarray):
        return tuple(item.item() if isinstance(item, np.generic) else item for item in value)
    if attr.choices and isinstance(value, str):
        return value.upper()
    return value.item() if isinstance(value, np.generic) else value


def _round_bounds(node: Node, operator: Operator) -> None:
    """Make numbers of a float type, which CLAMP's bounds are, exact in that type."""
    for attr in operator.attrs:
        if attr.type is float and node.inputs[0].dtype.is_float and isinstance(node.attrs[attr.name], int | float):
            node.attrs[attr.name] = float(as_constant(float(node.attrs[attr.name]), node.inputs[0].dtype)[0])


def _choose_row(
    operator: Operator, given: list[tuple[Operand, Any]], attrs: dict[str, Any], dtype: DType | None
) -> Row:
    """The first type row that best fits what is given. If none fits wholly, the validator will say why."""
    known = [(operand, item.dtype) for operand, item in given if isinstance(item, Value)]
    known += [(operand, dtype) for operand in operator.outputs if dtype and not operand.scales]
    knows_output = any(operand.type == "out_t" for operand, _ in known)
    if operator.name in ("CAST", "CAST_TO_BLOCK_SCALED", "RESCALE") and not knows_output:
        raise InputError(f"{operator.name} needs dtype, the type of its output")
    arrays = [(operand, item.dtype) for operand, item in given if isinstance(item, np.ndarray)]
    acc_type = attrs.get("acc_type")
    is_bilinear = attrs["mode"] == "BILINEAR" if "mode" in attrs else None
    return _best_row(operator, tuple(known), tuple(arrays), acc_type if type(acc_type) is DType else None, is_bilinear)


@lru_cache(1024)
def _best_row(
    operator: Operator,
    known: Sequence[tuple[Operand, DType]],
    arrays: Sequence[tuple[Operand, np.dtype[Any]]],
    acc_type: DType | None,
    is_bilinear: bool | None,
) -> Row:
    def fit(row: Row) -> tuple[int, bool, bool, int]:
        widens = row.types.get("in_t") is not row.types.get("out_t")
        return (
            sum(kind in operand.dtypes(row) for operand, kind in known),
            acc_type in (None, row.types.get("acc_t")),
            is_bilinear in (None, widens),
            sum(kind == option.numpy for operand, kind in arrays for option in operand.dtypes(row)),
        )

    row = max(operator.stable or operator.rows, key=fit)
    if fit(row)[:2] < (sum(operand.type is not None for operand, _ in known), True):
        row = max(operator.runnable_rows, key=fit)
    return row
