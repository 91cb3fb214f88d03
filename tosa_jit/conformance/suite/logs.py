"""Finds the line of a backend's log that says what went wrong, and what such lines have in common."""

import os
import re
from pathlib import Path

_READ_BYTES = 1 << 16  # from each end of a log
_LINE_LENGTH = 400
_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_TRACEBACK = "Traceback (most recent call last):"
_ERROR = re.compile(r"(?i:\b(error|fatal|abort(ed)?|panic(ked)?)\b|\bassert|ERROR_IF)|\wError:")
# What differs between two tests that fail for one reason. Digits that end a word, as in bf16 or conv2d, stay.
_PARTICULARS = [
    (re.compile(r"(?<![\w.])(?:[A-Za-z]:)?[\w.~-]*(?:[/\\][\w.~-]+){2,}"), "PATH"),
    (re.compile(r"\b(tensor|memref|vector|shape)<[^<>]*>"), r"\1<...>"),
    (re.compile(r"%[\w#:]+ = .*"), "..."),  # an operation as MLIR prints it
    (re.compile(r"%[\w#]+"), "%N"),
    (re.compile(r"\b0x[\da-fA-F]+\b|-?(?<![A-Za-z\d])\d+(?:\.\d+)?(?:e[-+]?\d+)?(?:x\d+)*"), "N"),
    (re.compile(r"N(?:, ?N)+|(?<=\[)(?=\])"), "N"),
]


def telling_line(log: Path) -> str:
    """The exception of a Python traceback, or else the first line that speaks of an error, or else the last line."""
    with log.open("rb") as file:
        data = file.read(_READ_BYTES)
        rest = file.seek(0, os.SEEK_END) - len(data)
        file.seek(-min(rest, _READ_BYTES), os.SEEK_END)
        data += b"\n" * (rest > _READ_BYTES) + file.read()
    text = _COLOUR.sub("", data.decode(errors="replace"))
    lines = [line for line in text.rpartition(_TRACEBACK)[2].splitlines() if line.strip()]
    if _TRACEBACK in text:
        lines = [line for line in lines if not line[0].isspace()]  # not the frames
    line = next(filter(_ERROR.search, lines), lines[-1] if lines else "")
    return " ".join(line.split())[:_LINE_LENGTH]


def generalised(message: str) -> str:
    """The message without the paths, shapes and numbers of one test."""
    for pattern, placeholder in _PARTICULARS:
        message = pattern.sub(placeholder, message)
    return message
