"""Declare an operator as a variant of another, whose operands have other names and whose lists may be operands."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from tosa_jit.blocks import scale_shape
from tosa_jit.spec.common import shape_operand
from tosa_jit.spec.declare import Edit, Operand, Operator, Rule
from tosa_jit.spec.view import View, elements, holding, reshaped

_Result = TypeVar("_Result")


def _with_scales(n: View, edit: Edit) -> Edit:
    """Let block scales follow an edit of their values."""
    pairs = ((key.replace("_data", "_scale"), value) for key, value in edit.items() if key.endswith("_data"))
    return edit | {key: reshaped(getattr(n, key), scale_shape(value.shape)) for key, value in pairs if key in vars(n)}


def variant(
    base: Operator,
    name: str,
    inputs: Sequence[Operand],
    renamed: Mapping[str, str],
    first: Sequence[Rule] = (),
    **changes: Any,
) -> Operator:
    """`base` with the rules `first` before its own. Its list attributes become shape operands after `inputs`.

    `renamed` gives the new name of each operand that has one. Rules on zero points go with the zero points.
    """
    lists = [attr for attr in base.attrs if attr.type is tuple]
    listed = [attr.name for attr in lists]

    def seen(function: Callable[[View], _Result]) -> Callable[[View], _Result]:
        def call(n: View) -> _Result:
            old, names = View(), vars(n)
            old.__dict__ = names | {key: tuple(elements(names[key])) for key in listed}
            old.__dict__ |= {before: names[after] for before, after in renamed.items()}
            return function(old)

        return call

    def restored(n: View, key: str, argument: Any) -> Any:
        return holding(getattr(n, key), argument) if key in listed else argument

    def adapted(rule: Rule) -> Rule:
        def provoke(n: View) -> list[Edit]:
            return [
                _with_scales(n, {renamed.get(key, key): restored(n, key, x) for key, x in edit.items()})
                for edit in seen(rule.provoke)(n)
            ]

        return replace(rule, when=seen(rule.when), found=seen(rule.describe), provoke=provoke)

    has_zero_points = any(operand.name.endswith("_zp") for operand in inputs)
    kept = [rule for rule in base.error_if if has_zero_points or not rule.name.endswith("_zero_point")]
    assert base.shape
    fields: dict[str, Any] = {
        "inputs": [*inputs, *(shape_operand(attr.name, str(attr.length)) for attr in lists)],
        "attrs": [attr for attr in base.attrs if attr.type is not tuple],
        "shape": seen(base.shape),
        "error_if": [*first, *map(adapted, kept)],
        "limits": [replace(limit, measure=seen(limit.measure)) for limit in base.limits],
    }
    return replace(base, name=name, stable=(), **(fields | changes))
