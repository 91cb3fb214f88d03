"""Hold one node to its operator's declaration. Its values are sound: `structure` has seen to that."""

import reprlib
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tosa_jit.blocks import scale_shape
from tosa_jit.dtypes import DType, Shape
from tosa_jit.errors import InvalidGraphError
from tosa_jit.graph.validate.diagnostic import Diagnostic, broken
from tosa_jit.ir import Node, Value
from tosa_jit.spec import Attribute, Operand, Operator, Row, Rule
from tosa_jit.spec.features import V1_0
from tosa_jit.spec.view import UNKNOWN, Undecided, View, as_known

_INT32 = 1 << 31
_HINTS = 8  # type rows that a message lists
_FIXED_SIZES = {"1": 1, "2": 2, "4": 4}
_KINDS = {int: "an int32", tuple: "a tuple of int32", float: "a number", DType: "an element type", bytes: "bytes"}


def _spread(declared: Sequence[Operand], count: int) -> Sequence[Operand] | None:
    """The declaration of each of `count` operands, or None if there cannot be so many."""
    if declared and declared[-1].variadic and count >= len(declared) - 1:
        return [*declared[:-1], *[declared[-1]] * (count - len(declared) + 1)]
    return declared if count == len(declared) else None


def _attribute_fits(attr: Attribute, value: Any) -> bool:
    kind = type(value)
    if kind is tuple:
        for item in value:
            if type(item) is not int or not -_INT32 <= item < _INT32:
                return False
        return attr.type is tuple and attr.length in (None, len(value))
    if kind is int:
        return (attr.type is int and -_INT32 <= value < _INT32) or (attr.type is float and value.bit_length() < 65)
    return kind is attr.type and (not attr.choices or value in attr.choices)


def _attribute_problem(node: Node, operator: Operator) -> Diagnostic | None:
    attrs, left_out = node.attrs, 0
    for attr in operator.attrs:
        if not _attribute_fits(attr, attrs.get(attr.name)):
            if attr.name not in attrs:
                if attr.since > V1_0:
                    left_out += 1
                    continue
                return broken(node, "attribute_missing", f"it has no attribute {attr.name}")
            kind = " or ".join(attr.choices) or _KINDS.get(attr.type, f"a {attr.type.__name__}")
            kind += f" of length {attr.length}" if attr.length else ""
            return broken(
                node, "attribute_invalid", f"{attr.name} is {reprlib.repr(attrs[attr.name])}, but must be {kind}"
            )
    if len(attrs) > len(operator.attrs) - left_out:
        extra = attrs.keys() - {attr.name for attr in operator.attrs}
        return broken(node, "attribute_unknown", f"{node.op} has no attribute {', '.join(sorted(map(str, extra)))}")
    return None


def row_of(node: Node, operator: Operator) -> Row | None:
    """The type row that the node matches, given that it has the right number of operands."""
    key = [value.dtype for value in node.inputs + node.outputs]
    if operator.has_acc_type:
        key.append(node.attrs.get("acc_type", DType.FP64))
    elif operator.is_variadic:
        if operator.outputs[0].type is None:  # its lists may hold tensors of any types
            if DType.SHAPE in key:
                return None
            key = key[: len(operator.inputs) - 1]
        else:  # one type for the whole list and the result
            key = key[-1:] * 2 if len(set(key)) == 1 else []
    return operator.stable_signatures.get(signature := tuple(key)) or operator.signatures.get(signature)


def _type_problem(node: Node, operator: Operator, operands: Sequence[Operand]) -> Diagnostic:
    pairs = zip(operands, node.inputs + node.outputs, strict=True)
    typed = dict.fromkeys(f"{operand.name} {value.dtype}" for operand, value in pairs)
    found = ", ".join(typed) + (f", acc_type {node.attrs['acc_type']}" if operator.has_acc_type else "")
    first = (node.inputs or node.outputs)[0].dtype if node.inputs or node.outputs else None
    near = [key for key in operator.signatures if key[:1] == (first,)]
    if operator.is_variadic and operator.outputs[0].type is None:
        hint = "a condition must be bool, and a list holds tensors, not shapes"
    elif near:
        hint = "it takes " + " or ".join(f"({', '.join(map(str, key))})" for key in near[:_HINTS])
        hint += f" or {len(near) - _HINTS} more" * (len(near) > _HINTS)
    else:
        hint = f"{operands[0].name} must be " + " or ".join(dict.fromkeys(str(key[0]) for key in operator.signatures))
    return broken(node, "types_unsupported", f"no profile or extension allows {found}; {hint}", "types")


def _rank_problem(node: Node, operand: Operand, value: Value) -> Diagnostic:
    rank = operand.rank or (
        f"at least {operand.min_rank}" if value.rank < operand.min_rank else f"at most {operand.max_rank}"
    )
    return broken(node, "rank_out_of_range", f"{operand.name} is {value.type}, but must have rank {rank}")


def _dimension_problem(node: Node, operands: Sequence[Operand], dim: str) -> Diagnostic:
    sharing = [
        f"{operand.name} [{','.join(operand.dims)}] is {value.type}"
        for operand, value in zip(operands, node.inputs, strict=False)
        if dim in operand.dims
    ]
    demand = f"the size {dim} is fixed" if dim in _FIXED_SIZES else f"{dim} must be the same in each"
    return broken(node, "dimension_mismatch", f"{' and '.join(sharing)}, but {demand}")


def bind(node: Node, operator: Operator, problems: list[Diagnostic], static: bool = False) -> View | None:
    """The node as rules see it, or None if counts, attributes, types or ranks leave them nothing to stand on.

    `static` promises that every shape is known, which saves time.
    """
    inputs: Sequence[Operand] | None = operator.inputs
    operands: Sequence[Operand] = operator.operands
    if operator.is_variadic or len(node.inputs) != len(operator.inputs) or len(node.outputs) != len(operator.outputs):
        inputs, outputs = _spread(operator.inputs, len(node.inputs)), _spread(operator.outputs, len(node.outputs))
        if inputs is None and outputs is None and operator.scales_are_optional:
            inputs, outputs = (
                _spread([operand for operand in declared if not operand.scales], len(values))
                for declared, values in ((operator.inputs, node.inputs), (operator.outputs, node.outputs))
            )
        if inputs is None or outputs is None:
            takes, gives = (", ".join(operand.name for operand in side) for side in (operator.inputs, operator.outputs))
            found = f"it has {len(node.inputs)} inputs and {len(node.outputs)} outputs"
            text = f"{found}, but takes ({takes}) and gives ({gives})"
            problems.append(broken(node, "operand_count", text))
            return None
        operands = [*inputs, *outputs]
    if (operator.attrs or node.attrs) and (problem := _attribute_problem(node, operator)):
        problems.append(problem)
        return None

    values = node.inputs + node.outputs
    if row_of(node, operator) is None:
        problems.append(_type_problem(node, operator, operands))
        if any(
            (operand.type is DType.SHAPE) != (value.dtype is DType.SHAPE)
            for operand, value in zip(operands, values, strict=True)
        ):
            return None
    if not static:
        values = [as_known(value, operand.rank) for operand, value in zip(operands, values, strict=True)]

    n = View()
    names = n.__dict__ = {**_FIXED_SIZES, **node.attrs}
    for index, operand in enumerate(operands):
        value = names[operand.name] = values[index]
        if operand.min_rank:
            rank = value.rank
            if rank < operand.min_rank or rank > operand.max_rank:
                problems.append(_rank_problem(node, operand, value))
                return None
            if operand.dims and index < len(node.inputs):  # outputs take their sizes from the shape rule
                for axis, dim in enumerate(operand.dims):
                    size = value.shape[axis]
                    known = names.setdefault(dim, size)
                    if known is UNKNOWN:
                        names[dim] = size
                    elif known != size:
                        problems.append(_dimension_problem(node, operands, dim))
                        if operand.type is DType.SHAPE:
                            return None
    if operator.is_variadic:
        names[operator.inputs[-1].name] = values[len(operator.inputs) - 1 : len(node.inputs)]
        if operator.outputs[0].variadic:
            names[operator.outputs[0].name] = values[len(node.inputs) :]
    return n


def apply_rules(node: Node, rules: Sequence[Rule], n: View, problems: list[Diagnostic]) -> bool:
    """Add a problem for each broken rule. Return whether later rules may rely on these."""
    reliable = True
    for rule in rules:
        try:
            if not rule.when(n):
                continue
        except Undecided:
            reliable = False
            continue
        kind = "ERROR_IF" if rule.error is InvalidGraphError else "REQUIRE"
        problems.append(
            Diagnostic(rule.name, "rules", f"breaks {kind} rule {rule.name}: {rule.explain(n)}", node, rule.error)
        )
        if rule.blocks:
            return False
    return reliable


def output_shapes(node: Node, operator: Operator, n: View, problems: list[Diagnostic]) -> list[Shape] | None:
    """Apply the ERROR_IF rules, then the shape rule. None if it gives no answer; sizes may be UNKNOWN."""
    if not apply_rules(node, operator.error_if, n, problems) or operator.shape is None:
        return None
    try:
        shapes = [operator.shape(n)]
    except Undecided:
        return None
    if len(node.outputs) > 1:
        shapes.append(scale_shape(shapes[0]) if operator.outputs[1].scales else shapes[0])
    for value, shape in zip(node.outputs, shapes, strict=True):
        if value.shape != shape:
            expected = f"[{','.join(map(str, shape))}]"
            if any(size < 1 for size in shape) and value.dtype is not DType.SHAPE:
                text = (
                    f"the inputs and attributes give the output the shape {expected}, but every size must be at least 1"
                )
                problems.append(broken(node, "dimension_below_one", text))
                return None
            if not value.unranked and as_known(value).shape != shape:
                text = f"'{value.name}' is declared {value.type}, but the inputs and attributes give {expected}"
                problems.append(broken(node, "output_shape_mismatch", text))
                return None
    return shapes


def folded(node: Node, operator: Operator, n: View) -> dict[Value, Value]:
    """A constant for the result of a sound shape operator, if its elements are known by now."""
    try:
        items = operator.fold(n) if operator.fold else [UNKNOWN]
    except Undecided:
        return {}
    if any(item is UNKNOWN for item in items):
        return {}
    return {value: Value(value.name, value.dtype, (len(items),), np.array(items, np.int64)) for value in node.outputs}


def with_constants(node: Node, constants: Mapping[Value, Value]) -> Node:
    """The node with the shapes that have been folded in the place of its operands."""
    if constants.keys().isdisjoint(node.inputs):
        return node
    return replace(node, inputs=[constants.get(value, value) for value in node.inputs])
