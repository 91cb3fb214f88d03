"""What a backend supports, and the TOML file that says so."""

import difflib
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from tosa_jit.conformance.suite.documents import Entry, read_toml
from tosa_jit.dtypes import DType
from tosa_jit.errors import InputError
from tosa_jit.graph.validate import CHECKS, Diagnostic, validate
from tosa_jit.graph.validate.diagnostic import broken
from tosa_jit.graph.validate.needs import met, smallest, unmet
from tosa_jit.graph.validate.node import row_of
from tosa_jit.graph.validate.structure import Walk
from tosa_jit.ir import Graph, Node, Version
from tosa_jit.spec import EXTENSIONS, LEVELS, OPERATORS, PROFILES, Operator, Row
from tosa_jit.spec.draft_rows import needs_in
from tosa_jit.spec.features import V1_0, V1_1, feature_name

T = TypeVar("T")
CONSTANTS = ("CONST", "CONST_SHAPE")  # every backend has them
WEIGHTS = ("weight", "weight_data", "weight_scale", "bias")
_VERSIONS = {"1.0": V1_0, "1.0.0": V1_0, "1.0.1": V1_0, "1.0.2": V1_0, "1.1": V1_1, "1.1.0": V1_1, "1.1-draft": V1_1}
_TYPES = {name.lower(): dtype for dtype in DType if dtype is not DType.FP64 for name in (dtype.name, dtype.label)}
# The rules that a valid graph breaks by asking too much of a target.
_LACKING = ("version_too_old", "profile_missing", "extension_missing")
_KEYS = (
    *("version", "profiles", "extensions", "level"),
    *("operators", "excluded_operators", "types", "excluded_types", "constant_weights", "max_dimension"),
)


class Use(NamedTuple):
    """An operator with the types of its row, of which the first is that of its main operand."""

    operator: str
    types: tuple[DType, ...]

    @classmethod
    def of(cls, node: Node) -> "Use":
        operator = OPERATORS.get(node.op)
        if operator and (row := row_of(node, operator)) and row.types:
            return cls(node.op, tuple(row.types.values()))
        values = node.outputs + node.inputs if node.subgraphs else node.inputs + node.outputs
        types = dict.fromkeys(value.dtype for value in values if value.dtype is not DType.SHAPE)
        return cls(node.op, tuple(types) or (DType.SHAPE,))


def working_nodes(nodes: Iterable[Node]) -> list[Node]:
    """The nodes that are no constants, or all if there are no others."""
    nodes = list(nodes)
    return [node for node in nodes if node.op not in CONSTANTS] or nodes


def uses(nodes: Iterable[Node]) -> tuple[Use, ...]:
    return tuple(dict.fromkeys(map(Use.of, working_nodes(nodes))))


@dataclass(frozen=True)
class Target:
    """The part of TOSA that a backend implements. By default that is all of it, at level 8K.

    `version` is None if each graph is held to its own. Features have the specification's names, such as `EXT-INT16`.
    """

    version: Version | None = None
    profiles: tuple[str, ...] = PROFILES
    extensions: tuple[str, ...] = tuple(EXTENSIONS)
    level: str = "8k"
    operators: frozenset[str] = frozenset(OPERATORS)
    types: frozenset[DType] = frozenset(DType)
    constant_weights: bool = False
    max_dimension: int | None = None

    @property
    def is_draft(self) -> bool:
        return self.version == V1_1

    def allows(self, operator: Operator, row: Row) -> bool:
        """Whether the target has this type row. A graph may still need more of it, as `lacks` tells."""
        return (
            (operator.name in self.operators or operator.name in CONSTANTS)
            and self.types.issuperset(row.types.values())
            and (self.version is None or row.since <= self.version)
            and met(needs_in(self.version or row.since, operator.name, row), self.profiles + self.extensions)
        )

    def problems(self, graph: Graph, checks: Collection[str] = CHECKS) -> list[Diagnostic]:
        """Every way in which the graph breaks the specification or exceeds the target."""
        found = self._validated(graph, checks) + (list(self._restrictions(graph)) if "types" in checks else [])
        return sorted(found, key=lambda problem: problem.location or ())

    def supports(self, graph: Graph) -> bool:
        """Whether the graph is valid, and within the target."""
        return not self.problems(graph)

    def lacks(self, graph: Graph) -> str | None:
        """What the graph needs that the target does not have, the level aside. The graph need not be valid."""
        missing = (problem for problem in self._validated(graph, ["types"]) if problem.rule in _LACKING)
        problem = next(self._restrictions(graph), None) or next(missing, None)
        return str(problem) if problem else None

    def _validated(self, graph: Graph, checks: Collection[str]) -> list[Diagnostic]:
        return validate(
            graph, self.level, profiles=self.profiles, extensions=self.extensions, version=self.version, checks=checks
        )

    def _restrictions(self, graph: Graph) -> Iterator[Diagnostic]:
        """Where the graph exceeds the limits that the target sets within its profiles and extensions."""
        for node in working_nodes(graph.walk()):
            if node.op not in OPERATORS:
                continue
            if node.op not in self.operators and node.op not in CONSTANTS:
                yield broken(node, "operator_missing", f"the target has no {node.op}", "types")
            if missing := [x for x in Use.of(node).types if x not in self.types and x is not DType.SHAPE]:
                yield broken(node, "type_missing", f"the target has no {missing[0]}", "types")
            longest = max((size for value in node.inputs + node.outputs for size in value.shape), default=0)
            if self.max_dimension and longest > self.max_dimension:
                text = f"a size is {longest}, but the target's limit is {self.max_dimension}"
                yield broken(node, "dimension_too_large", text, "types")
            for operand, value in zip(OPERATORS[node.op].inputs, node.inputs, strict=False):
                if self.constant_weights and operand.name in WEIGHTS and value.data is None:
                    yield broken(node, "weights_not_constant", f"the target needs a constant {operand.name}", "types")


def arm_requirements(graph: Graph) -> dict[str, list[str]]:
    """The profiles and extensions of `test_requirements` in Arm's test descriptions. Any one profile will do."""
    walk = Walk(graph, LEVELS["none"], stop=False)
    least, extensions, version = smallest(walk)
    enough = [profile for profile in PROFILES if not any(unmet(walk, (profile, *extensions), version))]
    return {
        "profiles_supported": [f"tosa-{name.lower()}" for name in enough or least],
        "extensions_required": [f"tosa-{name.lower()}" for name in extensions],
    }


def read_target(path: Path) -> Target:
    """Read a target file. A fault in it is reported with its place."""
    file = read_toml(path)
    file.allow(_KEYS)
    given: dict[str, Any] = {"constant_weights": file.at("constant_weights", False).a(bool)}
    if file.has("version"):
        with file.at("version").blamed():
            given["version"] = _VERSIONS[_choice(str(file.at("version").value), _VERSIONS, "version")]
    if file.has("level"):
        with file.at("level").blamed():
            given["level"] = _choice(file.at("level").a(str).lower(), LEVELS, "level")
    if file.has("max_dimension"):
        given["max_dimension"] = file.at("max_dimension").a(int)
        if given["max_dimension"] < 1:
            file.at("max_dimension").fail("expected a size of at least 1")
    if file.has("profiles"):
        given |= {"profiles": read_names(file.at("profiles"), profile_named), "extensions": ()}
    if file.has("extensions"):
        given["extensions"] = read_names(file.at("extensions"), extension_named)
    given["operators"] = _chosen(file, "operators", OPERATORS, operator_named)
    given["types"] = _chosen(file, "types", DType, type_named)
    return Target(**given)


def _chosen(file: Entry, key: str, everything: Iterable[T], named: Callable[[str], T]) -> frozenset[T]:
    included = read_names(file.at(key), named) if file.has(key) else everything
    return frozenset(included).difference(read_names(file.at(f"excluded_{key}", []), named))


def read_names(entry: Entry, named: Callable[[str], T]) -> tuple[T, ...]:
    """What each name in a list stands for."""
    found = []
    for item in entry.items():
        with item.blamed():
            found.append(named(item.a(str)))
    return tuple(found)


def operator_named(text: str) -> str:
    """The specification's name of an operator, from any of `conv2d`, `CONV2D` or `tosa.conv2d`."""
    return _choice(text.lower().removeprefix("tosa."), [name.lower() for name in OPERATORS], "operator").upper()


def type_named(text: str) -> DType:
    """The type that any of `i8`, `int8`, `fp32` or `f32` names."""
    return _TYPES[_choice(re.sub(r"^f(?=\d)", "fp", text.lower()), _TYPES, "type")]


def profile_named(text: str) -> str:
    return _feature(text, PROFILES, "profile")


def extension_named(text: str) -> str:
    return _feature(text, EXTENSIONS, "extension")


def _feature(text: str, known: Collection[str], kind: str) -> str:
    try:
        name = feature_name(text.removeprefix("tosa-"))
    except KeyError:
        name = text
    return _choice(name, known, kind)


def _choice(name: str, known: Collection[str], kind: str) -> str:
    if name in known:
        return name
    near = difflib.get_close_matches(name, known, 1)
    advice = f"did you mean {near[0]}?" if near else f"choose from {', '.join(known)}"
    raise InputError(f"there is no {kind} '{name}'; {advice}")
