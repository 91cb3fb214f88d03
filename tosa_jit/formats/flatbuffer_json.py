"""Documents to and from the JSON that flatc reads and writes."""

import json
import re
from collections.abc import Iterator
from typing import Any

from tosa_jit.errors import FormatError
from tosa_jit.formats.schema import CODES, DEFAULTS, ENUMS, ROOT, TABLES, Document
from tosa_jit.formats.versions import check_version

# What flatc allows beyond JSON. Strings and lists of numbers are matched only to be passed over.
_RELAXED = re.compile(
    r"""  "(?:[^"\\]++|\\.)*+"? | \[(?:[-\d\s]++(?:,(?!\s*+\]))?)*+ | -?\d[\w.+-]*+
        | (?P<word>(?!(?:true|false|null)\b)[A-Za-z_]\w*+) | \w++
        | (?P<extra>,(?=\s*+[\]}]) | //.*+ | /\*(?s:.*?)(?:\*/|\Z))""",
    re.VERBOSE,
)
_SURROGATE = re.compile("[\ud800-\udfff]")  # JSON can spell one alone, but UTF-8 cannot
_RANGES = {"int32": range(-(1 << 31), 1 << 31), "uint32": range(1 << 32), "uint64": range(1 << 64)}


def _to_strict(match: re.Match[str]) -> str:
    if match["word"]:
        return f'"{match[0]}"'
    return "\n" * match[0].count("\n") if match["extra"] else match[0]


def decode(text: str) -> Document:
    try:
        root = json.loads(_RELAXED.sub(_to_strict, text))
    except json.JSONDecodeError as error:
        raise FormatError(f"line {error.lineno}: not JSON: {error.msg}") from None
    except (RecursionError, ValueError) as error:
        raise FormatError(f"not a TOSA graph: {error}") from None
    if not isinstance(root, dict) or "regions" not in root:
        raise FormatError("not a TOSA graph: expected a JSON object with 'version' and 'regions'")
    check_version(_field("Version", root["version"], "version") if root.get("version") is not None else None)
    return _table(ROOT, root, "")


def _table(table: str, given: dict[str, Any], path: str) -> Document:
    kinds, fields = TABLES[table], DEFAULTS[table].copy()
    if unknown := given.keys() - kinds.keys():
        raise FormatError(f"{path}{min(unknown)} is no field of {table}, which has {', '.join(kinds) or 'none'}")
    for name, kind in kinds.items():
        if kind == "union":
            kind = fields["attribute_type"]
            if not TABLES.get(kind):  # nothing in it is read
                continue
        if given.get(name) is not None:
            fields[name] = _field(kind, given[name], path + name)
    return fields


def _field(kind: str, given: Any, path: str) -> Any:
    found = type(given)
    if kind in TABLES and found is dict:
        return _table(kind, given, f"{path}.")
    if kind == "[ubyte]" and found is list:
        try:
            return bytes(given)
        except (TypeError, ValueError):
            raise FormatError(f"{path} must hold whole numbers from 0 to 255") from None
    if kind[0] == "[" and found is list:
        elements = [_field(kind[1:-1], element, f"{path}[{index}]") for index, element in enumerate(given)]
        return tuple(elements) if kind == "[int32]" else elements
    if kind in ENUMS and found is int and given in _RANGES["uint32"]:
        return ENUMS[kind].get(given, given)
    if kind == "bool" and given in (0, 1):
        return bool(given)
    if found is int and given in _RANGES.get(kind, ()):
        return given
    if found is str and (given in CODES.get(kind, ()) or (kind == "string" and not _SURROGATE.search(given))):
        return given
    raise FormatError(f"{path} must be of type {kind}, but is {given!r:.60}")


def encode(document: Document) -> Iterator[bytes]:
    """Strict JSON, with one operator or tensor to a line."""
    for piece in _pieces(ROOT, document, "\n"):
        yield piece.encode()
    yield b"\n"


def _pieces(table: str, fields: Document, margin: str) -> Iterator[str]:
    if not any(kind[1:-1] in TABLES for kind in TABLES[table].values()):
        yield json.dumps(fields if table == "Version" else _without_defaults(fields), default=list)
        return
    for index, (name, kind) in enumerate(item for item in TABLES[table].items() if fields[item[0]] is not None):
        yield f'{"," if index else "{"}{margin}  "{name}": '
        if kind[1:-1] not in TABLES or not fields[name]:
            yield json.dumps(fields[name])
            continue
        for position, element in enumerate(fields[name]):
            yield f"{',' if position else '['}{margin}    "
            yield from _pieces(kind[1:-1], element, margin + "    ")
        yield f"{margin}  ]"
    yield margin + "}"


def _without_defaults(fields: Document) -> Document:
    """Older schemas lack some scalars, so those at their default go. Empty vectors stay, as Arm's reader needs them."""
    kept = {name: field for name, field in fields.items() if field not in (0, "UNKNOWN", None)}
    return {name: _without_defaults(field) if isinstance(field, dict) else field for name, field in kept.items()}
