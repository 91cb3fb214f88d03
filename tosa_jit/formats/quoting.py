"""MLIR's string literals. They are apart from its parser because flatbuffers hold them too, in locations."""

import re

STRING = r'"(?:[^"\\\n]++|\\.)*+"'
_UNPRINTABLE = re.compile(rb'[^ -~]|["\\]')
_ESCAPE = re.compile(rb'\\([0-9a-fA-F]{2}|[nt"\\])?')
_ESCAPED = {b"n": b"\n", b"t": b"\t", b'"': b'"', b"\\": b"\\"}


def quote(data: bytes) -> str:
    return '"' + _UNPRINTABLE.sub(lambda match: b"\\%02X" % match[0][0], data).decode() + '"'


def unquote(literal: str) -> bytes:
    """Raises ValueError for an escape that MLIR lacks."""
    return _ESCAPE.sub(_unescape, literal[1:-1].encode())


def _unescape(match: re.Match[bytes]) -> bytes:
    if match[1] is None:
        raise ValueError("unknown escape in a string")
    return _ESCAPED.get(match[1]) or bytes([int(match[1], 16)])
