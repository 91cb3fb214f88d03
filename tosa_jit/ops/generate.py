"""Write `functions.py` from the operators' declarations: `python -m tosa_jit.ops.generate`.

The functions are written out, and not made on import, so that editors see their signatures and docstrings.
"""

import textwrap
from collections.abc import Iterator
from pathlib import Path

from tosa_jit.dtypes import DType
from tosa_jit.formats.files import write_files
from tosa_jit.spec import OPERATORS, Attribute, Operand, Operator

FILE = Path(__file__).with_name("functions.py")
_NOT_ON_ARRAYS = ("constant", "variable", "custom")  # families
_WIDTH = 120
_ANNOTATIONS = {tuple: "Sequence[int]", DType: "DType"}
_HEAD = '''\
"""One function for each operator. `python -m tosa_jit.ops.generate` writes this file; do not edit it."""

from collections.abc import Sequence

from numpy.typing import ArrayLike

from tosa_jit.dtypes import Array, DType
from tosa_jit.ir import Graph
from tosa_jit.ops.calls import call
'''


def source() -> str:
    operators = [OPERATORS[name] for name in sorted(OPERATORS) if OPERATORS[name].family not in _NOT_ON_ARRAYS]
    names = _wrapped(" ".join(f'"{operator.name.lower()}",' for operator in operators), 4)
    return "\n\n".join([f"{_HEAD}\n__all__ = [\n{names}\n]\n", *map(_function, operators)])


def _function(operator: Operator) -> str:
    keywords = [attr.name for attr in operator.attrs] + ["dtype"] * _has_choice_of_output(operator)
    items = ", ".join("*" * operand.variadic + operand.name for operand in operator.inputs)
    attrs = ", ".join(f'"{name}": {name}' for name in keywords)
    parameters = ", ".join(_parameters(operator))
    head = f"def {operator.name.lower()}({parameters}) -> {_result_type(operator)}:"
    if len(head) > _WIDTH:
        head = head.replace(parameters, "".join(f"\n    {each}," for each in _parameters(operator)) + "\n")
    docstring = "\n\n".join(_paragraphs(operator)).lstrip()
    body = f'{"return " * bool(operator.outputs)}call("{operator.name}", [{items}], {{{attrs}}})'
    return f'{head}\n    """{docstring}\n    """\n{_wrapped(body, 4, 8)}\n'


def _has_choice_of_output(operator: Operator) -> bool:
    """Whether the output's type is in another column than the first tensor's, so that it may be left open."""
    columns = [operand.type for operand in operator.operands if isinstance(operand.type, str) and not operand.scales]
    return any(output.type in columns and output.type != columns[0] for output in operator.outputs)


def _parameters(operator: Operator) -> Iterator[str]:
    follows_default = False
    for operand in operator.inputs:
        follows_default |= operand.default is not None or bool(operand.scales and operator.scales_are_optional)
        if operand.variadic:
            yield f"*{operand.name}: ArrayLike"
        elif operand.default is not None:
            yield f"{operand.name}: ArrayLike = {operand.default}"
        else:
            yield f"{operand.name}: ArrayLike{' | None = None' * follows_default}"
    keywords = [_keyword(operator, attr) for attr in operator.attrs]
    keywords += ["dtype: DType | None = None"] * _has_choice_of_output(operator)
    if keywords and not operator.is_variadic:
        yield "*"
    yield from keywords


def _keyword(operator: Operator, attr: Attribute) -> str:
    declared = f"{attr.name}: {_ANNOTATIONS.get(attr.type, attr.type.__name__)}"
    if attr.type is DType or (attr.name == "block_size" and operator.scales_are_optional):
        return f"{declared} | None = None"  # the operands decide
    return declared if attr.default is None else f"{declared} = {attr.default!r}".replace("'", '"')


def _result_type(operator: Operator) -> str:
    if not operator.outputs:
        return "None"
    if operator.outputs[0].variadic or operator.scales_are_optional:
        return "tuple[Array, ...]"
    return "Array" if len(operator.outputs) == 1 else f"tuple[{', '.join(['Array'] * len(operator.outputs))}]"


def _paragraphs(operator: Operator) -> Iterator[str]:
    yield f"    TOSA's {operator.name}{'' if operator.stable else ', from the 1.1 draft'}."
    arguments = [*map(_operand, operator.inputs), *map(_attribute, operator.attrs)]
    arguments += ["dtype: the type of the result, where the inputs leave a choice"] * _has_choice_of_output(operator)
    rows = operator.stable or operator.rows
    columns = dict.fromkeys(column for row in rows for column in row.types)
    types = {column: dict.fromkeys(str(row.types[column]) for row in rows if column in row.types) for column in columns}
    sections = {
        "Args": arguments,
        "Returns": list(map(_operand, operator.outputs)),
        "Types": [f"{column}: {', '.join(names)}" for column, names in types.items()],
        "Rules": [f"{rule.name}: {rule.demand}" for rule in (*operator.error_if, *operator.require)],
    }
    for title, lines in sections.items():
        if lines:
            yield "\n".join([f"    {title}:", *(_wrapped(line, 8, 12) for line in lines)])


def _operand(operand: Operand) -> str:
    kind = " or ".join(map(str, operand.type)) if isinstance(operand.type, tuple) else str(operand.type or "any type")
    dims = f" [{', '.join(operand.dims)}]" if operand.dims else ""
    return f"{operand.name}: {'several of ' * operand.variadic}{kind}{dims}"


def _attribute(attr: Attribute) -> str:
    if attr.type is tuple:
        return f"{attr.name}: {attr.length} integers" if attr.length else f"{attr.name}: one integer for each axis"
    if attr.type is DType:
        return f"{attr.name}: acc_t, by default the first that fits the operands"
    kind = "a number of the input's type" if attr.type is float else attr.type.__name__
    return f"{attr.name}: {' or '.join(attr.choices) or kind}"


def _wrapped(text: str, indent: int, later: int = 0) -> str:
    return textwrap.fill(text, _WIDTH, initial_indent=" " * indent, subsequent_indent=" " * (later or indent))


if __name__ == "__main__":
    write_files({FILE: [source().encode()]})
