"""Read MLIR text a token at a time. There is no token list: constants of many megabytes are sliced, not scanned."""

import re
from collections.abc import Callable
from typing import TypeVar

from tosa_jit.errors import FormatError
from tosa_jit.formats import quoting
from tosa_jit.formats.limits import MAX_BRACKETS
from tosa_jit.formats.mlir.syntax import Operation
from tosa_jit.ir import Location

T = TypeVar("T")

_SPACE = r"(?:[ \t\r\n]++|//[^\n]*+)*+"
_EXCERPT = 100  # characters of a long line that an error shows


def token(pattern: str) -> re.Pattern[str]:
    """A pattern whose group 1 is the token, and which goes on to consume white space and comments."""
    return re.compile(f"({pattern}){_SPACE}", re.ASCII)


WORD = token(r"[A-Za-z_][\w$.]*+")
STRING = token(quoting.STRING)
_SKIP = re.compile(_SPACE).match
_BRACKET = re.compile(rf'{quoting.STRING}|\s//[^\n]*+|->|[<>]=|[<>()\[\]{{}}"]')


class ParseError(FormatError):
    """A fault in MLIR text. The message shows the place, the reason, the line and a caret."""

    def __init__(self, message: str, location: Location | None = None, reason: str = "") -> None:
        super().__init__(message)
        self.location, self.reason = location, reason


def refusal(op: Operation, reason: str) -> ParseError:
    """An error about an operation that has been parsed."""
    origin = f" (from {op.origin})" if op.origin else ""
    return ParseError(f"{op.location}: {reason}{origin}", op.location, reason)


class Scanner:
    """`pos` is always at the start of a token. `accept` and `take` may decline; `expect` and `need` raise."""

    def __init__(self, text: str, file: str, first_line: int = 1) -> None:
        self.text, self.file = text, file
        self.depth = 0
        self._first_line = first_line
        self._counted, self._line, self._line_start = 0, first_line, 0
        self.move_to(0)

    def move_to(self, pos: int) -> None:
        self.pos: int = _SKIP(self.text, pos).end()  # type: ignore[union-attr]

    def at(self, literal: str | tuple[str, ...]) -> bool:
        return self.text.startswith(literal, self.pos)

    def accept(self, literal: str) -> bool:
        if not self.text.startswith(literal, self.pos):
            return False
        self.move_to(self.pos + len(literal))
        return True

    def expect(self, literal: str) -> None:
        if not self.accept(literal):
            raise self.unexpected(f"'{literal}'")

    def take(self, pattern: re.Pattern[str]) -> str | None:
        match = pattern.match(self.text, self.pos)
        if match is None:
            return None
        self.pos = match.end()
        return match[1]

    def need(self, pattern: re.Pattern[str], what: str) -> str:
        found = self.take(pattern)
        if found is None:
            raise self.unexpected(what)
        return found

    def separated(self, item: Callable[[], T]) -> list[T]:
        items = [item()]
        while self.accept(","):
            items.append(item())
        return items

    def bracketed(self, brackets: str, item: Callable[[], T]) -> list[T]:
        """A list, perhaps empty, between the two characters of `brackets`."""
        self.enter(brackets[0])
        items = [] if self.at(brackets[1]) else self.separated(item)
        self.leave(brackets[1])
        return items

    def enter(self, bracket: str) -> None:
        self.depth += 1
        self.check_depth(self.depth)
        self.expect(bracket)

    def leave(self, bracket: str) -> None:
        self.expect(bracket)
        self.depth -= 1

    def check_depth(self, depth: int) -> None:
        if depth > MAX_BRACKETS:
            raise self.error(f"brackets nest deeper than the limit of {MAX_BRACKETS}")

    def string(self) -> bytes:
        start = self.pos
        try:
            return quoting.unquote(self.need(STRING, "a string"))
        except ValueError as error:
            raise self.error(str(error), start) from None

    def name(self, what: str) -> str:
        """A bare or quoted identifier."""
        return self.string().decode(errors="replace") if self.at('"') else self.need(WORD, what)

    def balanced(self) -> str:
        """The text from the bracket at `pos` to its partner."""
        start, depth = self.pos, 0
        for match in _BRACKET.finditer(self.text, start):
            if match[0] == '"':
                raise self.error("this string is never closed", match.start())
            depth += (match[0] in ("<", "(", "[", "{")) - (match[0] in (">", ")", "]", "}"))
            self.check_depth(depth)
            if depth <= 0:
                self.move_to(match.end())
                return self.text[start : match.end()]
        raise self.error("this bracket is never closed")

    def locate(self, pos: int) -> Location:
        """Lines are counted on from the last call, so that locating every operation takes linear time."""
        if pos < self._counted:
            self._counted, self._line, self._line_start = 0, self._first_line, 0
        while (newline := self.text.find("\n", self._counted, pos)) >= 0:
            self._line += 1
            self._counted = self._line_start = newline + 1
        self._counted = pos
        return Location(self.file, self._line, pos - self._line_start + 1)

    def unexpected(self, what: str) -> ParseError:
        found = re.match(r"[%@#!^]?[\w.$]+|.", self.text[self.pos : self.pos + 40])
        return self.error(f"expected {what}, found {repr(found[0]) if found else 'the end of the text'}")

    def error(self, reason: str, pos: int | None = None) -> ParseError:
        pos = self.pos if pos is None else pos
        location = self.locate(pos)
        start = max(self._line_start, pos - _EXCERPT // 2) if location.column > _EXCERPT else self._line_start
        excerpt = self.text[start : pos + _EXCERPT // 2].partition("\n")[0].rstrip("\r").replace("\t", " ")
        return ParseError(f"{location}: {reason}\n  {excerpt}\n  {' ' * (pos - start)}^", location, reason)
