"""Hold a graph to the specification. Whatever `check` passes is safe to hand to the kernels."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from tosa_jit.errors import InputError, InvalidGraphError
from tosa_jit.graph.validate.diagnostic import CHECKS, Diagnostic
from tosa_jit.graph.validate.needs import smallest, unmet
from tosa_jit.graph.validate.structure import Walk
from tosa_jit.ir import Graph, Version
from tosa_jit.spec import EXTENSIONS, LEVELS, PROFILES, Level
from tosa_jit.spec.features import feature_name

__all__ = ["CHECKS", "Diagnostic", "Requirements", "check", "requirements", "validate"]


class Requirements(NamedTuple):
    """The least that an implementation must offer to run a graph. `level` is None if the graph exceeds every level."""

    profiles: tuple[str, ...]
    extensions: tuple[str, ...]
    level: str | None
    version: Version

    def __str__(self) -> str:
        level = f"level {self.level}" if self.level else "more than any level allows"
        return f"TOSA {self.version}, {', '.join(self.profiles + self.extensions)}, {level}"


def check(graph: Graph, level: str = "none") -> None:
    """Raise the graph's first problem. A type row of any profile, extension or version will do,
    but shapes must be those of the version that the graph states.

    Dynamic and unranked tensors are checked as far as is known; `infer.specialise` checks the rest.
    """
    _walk(graph, _level(level), stop=True)


def validate(
    graph: Graph,
    level: str = "8k",
    *,
    profiles: Iterable[str] | None = None,
    extensions: Iterable[str] | None = None,
    version: Version | None = None,
    checks: Iterable[str] = CHECKS,
) -> list[Diagnostic]:
    """Every problem of the graph, in the classes `checks`.

    `profiles` defaults to both. `extensions` defaults to all if no profile is named, and to none otherwise.
    `version` defaults to the one that the graph states.
    """
    wanted = set(_listed(checks))
    if unknown := wanted - set(CHECKS):
        raise InputError(f"there is no check '{unknown.pop()}'; choose from {', '.join(CHECKS)}")
    if extensions is None:
        extensions = EXTENSIONS if profiles is None else ()
    features = _features(PROFILES if profiles is None else profiles, "profile", PROFILES)
    features += _features(extensions, "extension", tuple(EXTENSIONS))
    walk = _walk(replace(graph, version=version) if version else graph, _level(level), stop=False)
    problems = walk.problems
    if "types" in wanted:
        problems += unmet(walk, features, version or graph.version)
    return sorted(
        (problem for problem in problems if problem.check in wanted), key=lambda problem: problem.location or ()
    )


def requirements(graph: Graph) -> Requirements:
    """The smallest profiles, extensions, level and version under which the graph's sound operators are legal."""
    for level in LEVELS.values():
        walk = _walk(graph, level, stop=False)
        if fits := all(problem.check != "level" for problem in walk.problems):
            break
    profiles, extensions, version = smallest(walk)
    return Requirements(profiles, extensions, level.name if fits else None, version)


def _walk(graph: Graph, level: Level, *, stop: bool) -> Walk:
    try:
        return Walk(graph, level, stop=stop)
    except (AttributeError, TypeError) as error:  # Python objects of the wrong class, which no reader produces
        raise InvalidGraphError(
            f"the graph is not made of Graph, Node and Value objects: {error}", "malformed"
        ) from error


def _level(name: str) -> Level:
    level = LEVELS.get(str(name).lower().replace("eightk", "8k"))
    if level is None:
        raise InputError(f"there is no level '{name}'; choose from {', '.join(LEVELS)}")
    return level


def _listed(names: Iterable[str]) -> Iterable[str]:
    return names.split(",") if isinstance(names, str) else names


def _features(names: Iterable[str], kind: str, known: tuple[str, ...]) -> list[str]:
    found = []
    for name in _listed(names):
        try:
            found.append(known[known.index(feature_name(name))])
        except (KeyError, ValueError):
            raise InputError(f"there is no {kind} '{name}'; choose from {', '.join(known)}") from None
    return found
