"""Which profiles, extensions and version a graph's operators call for."""

from collections.abc import Collection, Iterator
from itertools import combinations
from typing import NamedTuple

from tosa_jit.graph.validate.diagnostic import Diagnostic, broken, mlir_name
from tosa_jit.graph.validate.structure import VARIABLE_ROWS, Walk
from tosa_jit.graph.validate.version import draft_form
from tosa_jit.ir import Node, Value, Version
from tosa_jit.spec import EXTENSIONS, OPERATORS, PROFILES
from tosa_jit.spec.draft_rows import needs_in
from tosa_jit.spec.features import V1_0, V1_1, Needs, describe_needs, parse_needs

_DYNAMIC = parse_needs("DYNAMIC")


class Demand(NamedTuple):
    """`subject` needs one of `needs`, and version `since`, because of `cause`."""

    subject: Node | Value
    cause: str
    needs: Needs
    since: Version = V1_0


def demands(walk: Walk, version: Version) -> Iterator[Demand]:
    for variable in walk.variables.values():
        if row := VARIABLE_ROWS.get(variable.dtype):
            yield Demand(variable, f"a variable of type {variable.dtype}", row.needs)
    for node, row in walk.rows:
        operator = OPERATORS[node.op]
        yield Demand(node, f"{node.op} on {row}" if row.types else node.op, needs_in(version, node.op, row), row.since)
        present = [operand for operand in operator.inputs if not operand.scales or operand.dtypes(row)]
        for operand, value in zip(present, node.inputs, strict=False):
            if operand.constant and value.data is None:
                yield Demand(node, f"a {operand.name} that is not a constant", _DYNAMIC)
        for attr in operator.attrs:
            if attr.choices and (extension := attr.choices[node.attrs[attr.name]]):
                yield Demand(node, f"{attr.name} {node.attrs[attr.name]}", parse_needs(extension))
        if cause := draft_form(node):
            yield Demand(node, cause, row.needs, V1_1)


def met(needs: Needs, features: Collection[str]) -> bool:
    """An extension counts only beside a profile that it extends."""
    return any(
        all(name in features and any(base in features for base in EXTENSIONS.get(name, [name])) for name in choice)
        for choice in needs
    )


def unmet(walk: Walk, features: Collection[str], version: Version) -> Iterator[Diagnostic]:
    verdicts: dict[Needs, bool] = {}
    for subject, cause, needs, since in demands(walk, version):
        if since[:2] > version[:2]:
            yield broken(
                subject, "version_too_old", f"{cause} needs TOSA {since}, but the target is {version}", "types"
            )
        if needs not in verdicts:
            verdicts[needs] = met(needs, features)
        if not needs:
            yield broken(subject, "types_unsupported", f"no profile or extension allows {cause}", "types")
        elif not verdicts[needs]:
            lacks_extension = any(name not in features for name in needs[0] & EXTENSIONS.keys())
            rule = "extension_missing" if lacks_extension else "profile_missing"
            op = subject.op if isinstance(subject, Node) else "VARIABLE"
            bases = dict.fromkeys(base for name in needs[0] & EXTENSIONS.keys() for base in EXTENSIONS[name])
            text = f"{mlir_name(op)} illegal: {cause} requires {describe_needs(needs)}"
            text += f" with {' or '.join(bases)}" if bases and not lacks_extension else ""
            yield broken(subject, rule, f"{text}, but the target has {', '.join(features) or 'nothing'}", "types")


def smallest(walk: Walk) -> tuple[tuple[str, ...], tuple[str, ...], Version]:
    """The fewest profiles and extensions, and the lowest version, that meet every demand."""
    version = max((demand.since for demand in demands(walk, V1_0)), default=V1_0)
    distinct = {demand.needs for demand in demands(walk, version) if demand.needs}
    extensions = tuple(name for name in EXTENSIONS if any(name in needs[0] for needs in distinct))
    choices = (choice for count in (1, 2) for choice in combinations(PROFILES, count))
    profiles = next(choice for choice in choices if all(met(needs, choice + extensions) for needs in distinct))
    return profiles, extensions, version
