"""Find the end of text in a syntax that only its own dialect knows, so that it can be passed over."""

import re

from tosa_jit.formats.mlir.scanner import Scanner
from tosa_jit.formats.quoting import STRING

_RESULTS = r"%[\w$.-]++(?::\d++)?(?:\s*+,\s*+%[\w$.-]++(?::\d++)?){0,255}+\s*+=\s*+"
_QUALIFIED = r'[A-Za-z_]\w*+\.[A-Za-z_]|"[\w$]++\.[\w$.]++"\s*+\('
_SHORT = r"(?:module|func|call|call_indirect|constant)\b"
# What follows an operation: its location, another one, a label, an alias or the resources. Short names count only at
# the start of a line, and StableHLO names one operation inside another, after `applies`.
_FOLLOWER = (
    rf"(?<=\s)(?<!applies\s)(?:loc\(|{_RESULTS}(?:{_QUALIFIED}|{_SHORT})|{_QUALIFIED}|return\b|\{{-\#)"
    rf"|\n[ \t]*+(?:{_SHORT}|\^|[\#!][\w$.-]++\s*+=)"
)
_PIECE = re.compile(
    rf"""  (?P<follower>(?={_FOLLOWER}))
         | {STRING} | (?:"|//)[^\n]*+  # strings, closed or not, and comments
         | (?P<open>[(\[{{]) | (?P<close>[)\]}}])
         | (?P<value>%[\w$.-]++(?:\#\d++)?)""",
    re.VERBOSE,
)


def skip_operation(scanner: Scanner, start: int) -> list[str]:
    """Move past the rest of an operation, from `start` on. Return the values that its text names."""
    return _skip(scanner, start, to_follower=True)


def skip_blocks(scanner: Scanner) -> None:
    """Move to the brace that closes the current region."""
    _skip(scanner, scanner.pos, to_follower=False)


def _skip(scanner: Scanner, start: int, *, to_follower: bool) -> list[str]:
    depth, names = 0, list[str]()
    for piece in _PIECE.finditer(scanner.text, start):
        kind = piece.lastgroup
        if depth == 0 and (kind == "close" or (kind == "follower" and to_follower)):
            scanner.move_to(piece.start())
            return names
        depth += (kind == "open") - (kind == "close")
        if kind == "value":
            names.append(piece[0])
    if depth:
        raise scanner.error("a bracket of this operation is never closed", start)
    scanner.move_to(len(scanner.text))
    return names
