"""A test's parameters, spelled as Arm's test names and selection criteria spell them, and read back from that."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from tosa_jit.conformance.construct import Case
from tosa_jit.dtypes import DType
from tosa_jit.ir import Node
from tosa_jit.spec import OPERATORS, Operator, Row
from tosa_jit.spec.view import elements

# Lists of numbers: the parameter's prefix, and whether single digits run together.
_LISTS = {
    "kernel": ("", False),
    "stride": ("st", True),
    "pad": ("pad", True),
    "dilation": ("dilat", True),
    "scale": ("sc", False),
    "offset": ("off", False),
    "border": ("bor", False),
    "out_shape": ("os", False),
}
PARAMETERS = ("shape", "type", "output_type", "accum_type", *_LISTS, "axis", "rank", "mode", "inverse", "perm")


def _type(dtype: DType) -> str:
    return "b" if dtype is DType.BOOL else dtype.label.replace("fp", "f")


def _numbers(numbers: Iterable[int], joined: bool = False) -> str:
    texts = [str(number).replace("-", "m") for number in numbers]
    return ("" if joined and all(len(text) == 1 for text in texts) else "x").join(texts)


def _read_numbers(text: str, joined: bool = False) -> tuple[int, ...]:
    """The inverse of `_numbers`, or nothing if the text spells none."""
    if joined and re.fullmatch(r"\d{1,64}", text):
        return tuple(map(int, text))
    if re.fullmatch(r"m?\d{1,9}(xm?\d{1,9})*", text):
        return tuple(map(int, text.replace("m", "-").split("x")))
    return ()


def row_labels(operator: Operator, row: Row) -> dict[str, str]:
    if not row.types:
        return {}
    first = next(iter(row.types.values()))
    shown = [first, *([row.types["weight_t"]] if "weight_t" in row.types else [])]
    for column, usual in (("B_t", first), ("index_t", DType.INT32)):
        if row.types.get(column, usual) is not usual:
            shown.append(row.types[column])
    labels = {"type": "x".join(map(_type, shown))}
    if "out_t" in row.types and "in_t" in row.types and not operator.has_acc_type:
        labels["output_type"] = f"out{_type(row.types['out_t'])}"
    return labels | ({"accum_type": f"acc{_type(row.types['acc_t'])}"} if operator.has_acc_type else {})


def case_labels(case: Case, operator: Operator, row: Row, variant: int) -> dict[str, str]:
    """The parameters of a valid case, in the order of a test's name."""
    first = (case.graph.inputs or case.graph.outputs)[0]
    labels = {"shape": _numbers(first.shape) or "0"} | (row_labels(operator, row) or {"type": _type(first.dtype)})
    node = next((node for node in case.graph.nodes if node.op == operator.name), None)
    if node is not None and node.inputs and row.types:
        labels |= _argument_labels(node)
    return labels | {"perm": f"perm{variant}"}


def _argument_labels(node: Node) -> dict[str, str]:
    operator = OPERATORS[node.op]
    present = (x for x in operator.inputs if not x.scales or len(node.inputs) == len(operator.inputs))
    operands = {x.name.removesuffix("_data"): value for x, value in zip(present, node.inputs, strict=False)}
    found = node.attrs | {name: elements(value) for name, value in operands.items() if value.dtype is DType.SHAPE}
    found["pad"] = found.get("pad") or found.get("out_pad") or found.get("padding")
    if weight := operands.get("weight"):
        found["kernel"] = weight.shape[:2] if node.op == "DEPTHWISE_CONV2D" else weight.shape[1:-1]
    if "out_pad" in found:
        found["out_shape"] = node.outputs[0].shape
    if "shape" in found:
        found["rank"] = len(found["shape"])
    labels = {
        name: prefix + _numbers(found[name], joined) for name, (prefix, joined) in _LISTS.items() if found.get(name)
    }
    labels |= {name: f"{name}{found[name]}" for name in ("axis", "rank", "inverse") if name in found}
    return labels | ({"mode": f"mode{found['mode'][0]}"} if "mode" in found else {})


def fixed_arguments(labels: Mapping[str, str]) -> dict[str, Any]:
    """The arguments that `labels` spell, `shape` among them. Those that spell nothing are left out."""
    fixed: dict[str, Any] = {}
    for name, (prefix, joined) in (_LISTS | {"shape": ("", False)}).items():
        if numbers := _read_numbers(labels.get(name, "").removeprefix(prefix), joined):
            fixed[name] = numbers
    if labels.get("shape") == "0":  # a scalar
        fixed["shape"] = ()
    for name in ("axis", "rank"):
        if numbers := _read_numbers(labels.get(name, "").removeprefix(name)):
            fixed[name] = numbers[0]
    if "mode" in labels:
        fixed["mode"] = "BILINEAR" if labels["mode"] == "modeB" else "NEAREST"
    if "inverse" in labels:
        fixed["inverse"] = labels["inverse"] == "inverseTrue"
    return fixed
