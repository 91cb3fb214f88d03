"""The TOML file of failures that are expected of a backend, each with its reason."""

import fnmatch
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path, PurePath

from tosa_jit.conformance.suite.bench import Result
from tosa_jit.conformance.suite.documents import Entry, read_toml
from tosa_jit.conformance.suite.problems import Kind, Problem
from tosa_jit.conformance.target import operator_named, read_names, type_named
from tosa_jit.dtypes import DType
from tosa_jit.formats.files import read_file, write_files

_SELECTORS = ("tests", "operators", "types")
_KEYS = ("reason", *_SELECTORS, "kind", "message", "partial")
_KINDS = [kind for kind in Kind if kind is not Kind.UNSUPPORTED]
_WILDCARD = re.compile(r"[*?[]")


class Patterns:
    """Shell-style patterns, each for the last components of a test's path."""

    def __init__(self, patterns: Iterable[str]) -> None:
        self._plain: dict[int, set[tuple[str, ...]]] = defaultdict(set)  # by length, since there may be thousands
        self._wild: list[tuple[str, ...]] = []
        for pattern in patterns:
            parts = PurePath(pattern).parts
            if _WILDCARD.search(pattern):
                self._wild.append(parts)
            else:
                self._plain[len(parts)].add(parts)

    def match(self, name: str) -> bool:
        path = _absolute(name).parts
        return any(path[-length:] in known for length, known in self._plain.items()) or any(
            len(parts) <= len(path) and all(map(fnmatch.fnmatchcase, path[-len(parts) :], parts))
            for parts in self._wild
        )


@dataclass(frozen=True, eq=False)
class KnownFailure:
    """One entry. A test must meet every condition that is given.

    tests, operators, types  which tests it is about
    kind, message            how they fail; any other failure is new
    partial                  only some of these tests fail, so that a pass is no surprise
    """

    place: str
    reason: str
    tests: Patterns | None
    operators: tuple[str, ...]
    types: tuple[DType, ...]
    kind: Kind | None
    message: str
    partial: bool

    def selects(self, result: Result) -> bool:
        is_used = not (self.operators or self.types) or any(
            (not self.operators or use.operator in self.operators)
            and (not self.types or any(dtype in self.types for dtype in use.types))
            for use in result.uses
        )
        return is_used and (self.tests is None or self.tests.match(result.name))

    def contradicts_pass(self, result: Result) -> bool:
        """Whether the entry says that this test fails. No valid graph is wrongly accepted, and no other refused."""
        impossible = (Kind.WRONG, Kind.REFUSAL) if result.is_negative else (Kind.ACCEPTANCE,)
        return not self.partial and self.kind not in impossible

    def explains(self, problem: Problem) -> bool:
        return self.kind in (None, problem.kind) and self.message in problem.message


def read_known_failures(path: Path) -> list[KnownFailure]:
    """Read the entries. A fault in the file is reported with its place."""
    file = read_toml(path)
    file.allow(["failure"])
    return [_entry(entry) for entry in file.at("failure", []).items()]


def _entry(entry: Entry) -> KnownFailure:
    entry.allow(_KEYS)
    selectors = [entry.at(key) for key in _SELECTORS if entry.has(key)]
    if not selectors:
        entry.fail(f"expected one of the keys {', '.join(_SELECTORS)}")
    for selector in selectors:
        if not selector.items() or "" in selector.value:
            selector.fail("expected a list of names, none of them empty")
    if entry.has("kind") and entry.at("kind").a(str) not in _KINDS:
        entry.at("kind").fail(f"unknown kind '{entry.at('kind').value}'; expected {', '.join(_KINDS)}")
    return KnownFailure(
        place=f"{entry.file}: {entry.place}",
        reason=entry.at("reason").a(str),
        tests=Patterns(read_names(entry.at("tests"), str)) if entry.has("tests") else None,
        operators=read_names(entry.at("operators", []), operator_named),
        types=read_names(entry.at("types", []), type_named),
        kind=Kind(entry.at("kind").value) if entry.has("kind") else None,
        message=entry.at("message", "").a(str),
        partial=entry.at("partial", False).a(bool),
    )


def pattern_for(result: Result) -> str:
    """A pattern for just this test, wherever its suite is moved."""
    path, root = _absolute(result.name), _absolute(result.root)
    relative = path.relative_to(root if root in path.parents else root.parent).as_posix()
    literal = _WILDCARD.sub(r"[\g<0>]", relative)
    return "".join(char if char.isprintable() else "?" for char in literal)


def add_known_failures(path: Path, entries: Mapping[tuple[str, Kind], Iterable[str]]) -> None:
    """Append an entry for each reason and kind, with its patterns. What the file holds already stays as it is."""
    texts = []
    for (reason, kind), patterns in entries.items():
        tests = "".join(f"    {_string(pattern)},\n" for pattern in sorted(patterns))
        texts.append(f'[[failure]]\nreason = {_string(reason)}\nkind = "{kind}"\ntests = [\n{tests}]\n'.encode())
    earlier = [read_file(path)] if path.exists() else []
    write_files({path: [b"\n".join(earlier + texts)]})


def _string(text: str) -> str:
    """A TOML string, which is a JSON one if every character is printable."""
    return json.dumps("".join(char if char.isprintable() else " " for char in text), ensure_ascii=False)


def _absolute(path: str | Path) -> PurePath:
    return PurePath(os.path.abspath(path))  # noqa: PTH100 (`resolve` would follow links, and so change the name)
