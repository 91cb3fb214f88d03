"""The `// expected-error {{...}}` comments that mlir-opt's `--verify-diagnostics` checks."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tosa_jit.errors import FormatError
from tosa_jit.formats.mlir import Source

_COMMENT = re.compile(r"expected-(error|warning|note|remark)(-re)? *+(?:@([+-]\d{1,9}|above|below|unknown))? *+\{\{")


class Expectation(NamedTuple):
    kind: str
    line: int | None  # None for a problem that has no place
    text: str
    pattern: re.Pattern[str]


def expectations(source: Source) -> Iterator[Expectation]:
    """`@above` and `@below` mean the nearest line that holds no expectation itself."""
    last_plain, waiting = 0, list[Expectation]()
    for number, line in enumerate(source.text.split("\n"), source.first_line):
        match = _COMMENT.search(line) if "expected-" in line else None
        if match is None:
            yield from (expectation._replace(line=number) for expectation in waiting)
            last_plain, waiting = number, []
            continue
        kind, is_regex, where = match.groups()
        text = line[match.end() :].rpartition("}}")[0]
        # In the `-re` form, only what stands in a further pair of braces is a regular expression.
        parts = re.split(r"\{\{(.*?)\}\}", text) if is_regex else [text]
        try:
            pattern = re.compile("".join(f"(?:{part})" if i % 2 else re.escape(part) for i, part in enumerate(parts)))
        except re.error as error:
            raise FormatError(f"{source.file}:{number}: bad regular expression: {error}") from None
        if where == "below":
            waiting.append(Expectation(kind, number, text, pattern))
        else:
            target = None if where == "unknown" else last_plain if where == "above" else number + int(where or 0)
            yield Expectation(kind, target, text, pattern)
    yield from waiting


def mismatches(expected: list[Expectation], found: list[tuple[int | None, str]], file: str) -> list[str]:
    """Pair each expectation with a different message on its line, and describe what is left of either."""
    unclaimed: dict[int | None, list[str]] = defaultdict(list)
    for line, message in found:
        unclaimed[line].append(message)
    complaints: list[str] = []
    for kind, line, text, pattern in expected:
        match = next(filter(pattern.search, unclaimed[line]), None) if kind == "error" else None
        if match is None:
            complaints.append(f'{file}:{line or "?"}: expected {kind} "{text}" was not produced')
        else:
            unclaimed[line].remove(match)
    return complaints + [f"unexpected error: {message}" for messages in unclaimed.values() for message in messages]
