"""The operator reference, made from the declarations: `python -m tosa_jit.spec.manual > docs/operators.md`."""

from collections.abc import Iterable, Iterator, Sequence

from tosa_jit.dtypes import DType
from tosa_jit.errors import InvalidGraphError
from tosa_jit.spec import LEVELS, OPERATORS, Attribute, Level, Operand, Operator, Row
from tosa_jit.spec.declare import ANY_RANK, SUITE_RANK
from tosa_jit.spec.features import V1_0, describe_needs
from tosa_jit.spec.findings import FINDINGS
from tosa_jit.spec.requires import REQUIRES

_HEAD = f"""\
# Operators

Every operator that tosa_jit runs, with its operands, attributes, type rows and rules. This page is made from the
declarations in `tosa_jit/spec/`, by `python -m tosa_jit.spec.manual > docs/operators.md`.

`execute` runs any type row below. `validate` also holds a graph to a version, profiles, extensions and a level.
An operand marked *constant* must be a compile-time constant unless EXT-DYNAMIC is present. Defaults are those of
`Builder`. Dimensions of the same name must agree. An error's `rule` is one of the names on this page.
A rule that is *found by `validate`* stops no run before it starts. If it is about data, `validate` reports it where
constants decide it, and a run checks it as it goes.

What is marked *draft* belongs to the [TOSA 1.1 draft](draft.md), which also says which extensions its types need. A
line of a draft table stands for every combination of its cells, and `bs:T` is the block-scaled type of T.

Three things differ from a plain reading of TOSA 1.0.2:

- ARGMAX, the reductions, PAD, SLICE, TILE and TRANSPOSE refuse a rank above {SUITE_RANK} at every level, because Arm's
  conformance suite demands it.
- As in MLIR, one size of RESHAPE may be -1, and so may SLICE's size on a dynamic axis. Only `validate` objects.
- A size below 1, and a variable that is undeclared or used with another type, raise `InvalidGraphError`. The
  specification calls them unpredictable.
"""

GRAPH_RULES = {
    "operator_unknown": "Every node is a TOSA operator.",
    "operand_count": "A node has the inputs and outputs of its operator.",
    "attribute_missing": "A node has every attribute of its operator.",
    "attribute_unknown": "A node has no other attribute.",
    "attribute_invalid": "An attribute has the right kind and length, and its integers fit int32.",
    "element_type_illegal": "Every tensor has one of TOSA's element types.",
    "types_unsupported": "The element types match a type row.",
    "rank_out_of_range": "An operand has the rank in its table.",
    "dimension_mismatch": "Dimensions of the same name agree.",
    "output_shape_mismatch": "An output has the shape that the inputs and attributes give.",
    "dimension_below_one": "Every size is at least 1.",
    "block_incomplete": "The last size of a block-scaled tensor is a multiple of 32.",
    "shape_invalid": "A shape is a tuple of 64-bit integers, and a shape operand has at most 128 elements.",
    "shape_unknown": "The inputs fix every dynamic shape.",
    "value_undefined": "A value is an input of its graph or the output of an earlier node.",
    "value_redefined": "A value is defined once.",
    "name_repeated": "Inputs have distinct names, and so have outputs.",
    "constant_data": "Constants, and nothing else, have data of their shape and type.",
    "variable_undeclared": "A variable that is read or written is declared.",
    "variable_mismatch": "A variable is read and written with its own type and shape.",
    "variable_dynamic": "A variable has a fixed shape.",
    "variable_nested": "Only the outermost graph declares variables.",
    "malformed": "The graph is made of `Graph`, `Node` and `Value` objects.",
    "profile_missing": "`validate` only: the target has a profile that the operator needs.",
    "extension_missing": "`validate` only: the target has the extensions that the operator needs.",
    "interface_not_tensor": "`validate` only: no input or output of the graph is a shape.",
    "region_not_isolated": "`validate` only: a region of MLIR text uses no value from outside it.",
    "version_too_old": "`validate` only: the target's version has the type row.",
}
_KINDS = {int: "int32", float: "element of the input", DType: "acc_t", str: "text"}


def _table(head: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    lines = ["| " + " | ".join(map(str, row)) + " |" for row in rows]
    if lines:
        yield "\n".join(["| " + " | ".join(head) + " |", "|" + " --- |" * len(head), *lines, ""])


def _operand(role: str, operand: Operand) -> list[str]:
    kind = " or ".join(map(str, operand.type)) if isinstance(operand.type, tuple) else str(operand.type or "any")
    if operand.dims:
        shape = f"`[{', '.join(operand.dims)}]`"
    elif operand.max_rank < ANY_RANK:
        shape = f"rank {operand.min_rank} to {operand.max_rank}"
    else:
        shape = f"rank {operand.min_rank} or more" if operand.min_rank else "any"
    notes = ["list"] * operand.variadic + ["constant"] * operand.constant
    notes += [f"default {operand.default}"] * (operand.default is not None)
    return [f"`{operand.name}`", role, kind, shape, ", ".join(notes)]


def _attribute(attr: Attribute) -> list[str]:
    choices = " or ".join(f"{name} ({needs})" if needs else name for name, needs in attr.choices.items())
    kind = "int32" if attr.type is tuple else choices or _KINDS.get(attr.type, attr.type.__name__.lower())
    shape = f"`[{attr.length or 'rank'}]`" if attr.type is tuple else ""
    notes = "" if attr.default is None else f"default {attr.default}" + (", draft" if attr.since > V1_0 else "")
    return [f"`{attr.name}`", "attribute", kind, shape, notes]


def _draft_rows(rows: Sequence[Row]) -> Iterator[str]:
    """A table whose lines each stand for every combination of their cells."""
    columns = max((list(row.types) for row in rows), key=len) if rows else []
    lines = [tuple(_short(row.types.get(column)) for column in columns) for row in rows if columns]
    for index in range(len(columns)):
        merged: dict[tuple[str, ...], list[str]] = {}
        for line in lines:
            merged.setdefault(line[:index] + line[index + 1 :], []).append(line[index])
        lines = [(*rest[:index], ", ".join(cells), *rest[index:]) for rest, cells in merged.items()]
    yield from _table([f"Draft {column}" for column in columns], lines)


def _short(dtype: DType | None) -> str:
    return str(dtype or "none").replace("32_fp8ue8m0_", ":")


def _operator(operator: Operator) -> Iterator[str]:
    yield f"## {operator.name}\n"
    if not operator.stable:
        always = frozenset.intersection(*(choice for row in operator.rows for choice in row.needs))
        yield f"Draft.{f' Needs {describe_needs((always,))}.' if always else ''}\n"
    arguments = [_operand("input", operand) for operand in operator.inputs] + list(map(_attribute, operator.attrs))
    arguments += [_operand("output", operand) for operand in operator.outputs]
    yield from _table(["Argument", "Role", "Type", "Shape", "Notes"], arguments)
    by_needs: dict[str, list[str]] = {}
    for row in operator.stable:
        by_needs.setdefault(describe_needs(row.needs), []).append(f"`{row}`" if row.types else "any")
    columns = ", ".join(operator.rows[0].types)
    head = ["Needs", f"Type rows ({columns})" if columns else "Types"]
    yield from _table(head, ([needs, ", ".join(rows)] for needs, rows in by_needs.items()))
    yield from _draft_rows(operator.rows[len(operator.stable) :])
    if operator.revised:
        yield "In the draft, A and B have rank 2 to 6 and their batch axes broadcast, under the rules of MATMUL_T.\n"
    rules = (
        [f"`{rule.name}`", "ERROR_IF" if rule.error is InvalidGraphError else "REQUIRE", rule.demand]
        for rule in (*operator.error_if, *operator.require)
    )
    findings = ([f"`{rule.name}`", "Found by `validate`", rule.demand] for rule in FINDINGS.get(operator.name, []))
    yield from _table(["Rule", "Kind", "What must hold"], [*rules, *findings])
    if operator.limits:
        yield f"Level checks: {', '.join(f'`{limit.subject}` up to {limit.limit}' for limit in operator.limits)}.\n"


def manual() -> str:
    parts = [_HEAD, "## Rules for every graph\n", "These raise `InvalidGraphError`.\n"]
    parts += _table(["Rule", "What must hold"], ([f"`{name}`", text] for name, text in GRAPH_RULES.items()))
    parts += ["## Rules on data\n", "These are the specification's REQUIREs. They raise `UnpredictableError`.\n"]
    parts += _table(["Rule", "What must hold"], ([f"`{name}`", text] for name, text in REQUIRES.items()))
    parts += [
        "## Levels\n",
        "A limit that is exceeded raises `UnpredictableError` under its name in lower case, but `max_nesting` raises\n"
        "`InvalidGraphError`, as the specification says. Level 8k also refuses `unranked` tensors.\n",
    ]
    limits = ([name, *(getattr(level, name) for level in LEVELS.values())] for name in Level._fields[1:])
    parts += _table(["Limit", *LEVELS], limits)
    parts += (part for name in sorted(OPERATORS) for part in _operator(OPERATORS[name]))
    return "\n".join(parts)


if __name__ == "__main__":
    print(manual(), end="")
