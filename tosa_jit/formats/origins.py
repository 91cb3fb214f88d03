"""Where an operator came from, as exporters record it: MLIR's `loc(...)`, and ExecuTorch's debug information.

Either becomes one Origin, and is written as a `loc(...)`. A record that makes no sense gives none, and is no error.
"""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache

from tosa_jit.formats.quoting import STRING, quote, unquote
from tosa_jit.ir import Location, Origin

_LONGEST = 300  # characters of a name or path that are kept, since aliases can repeat them without end
_PART = re.compile(
    rf"""  fused\s*+<(?:{STRING}|[^>"])*+  # its metadata is passed over
         | (?P<string>{STRING}) (?:\s*+:\s*+(?P<line>\d{{1,9}}) (?:\s*+:\s*+(?P<column>\d{{1,9}}))? )?
         | (?P<alias>\#[\w$.-]++)
         | ".*+  # a string that is never closed
    """,
    re.VERBOSE,
)
_FRAME = re.compile(r'\s*+File "([^"]*+)", line (\d{1,9})')
_FRAMEWORK = re.compile(r"-packages[/\\](torch|executorch|tensorflow|keras|jax)[/\\]")


def read_loc(text: str, aliases: Mapping[str, Origin | None], *, nested: bool = False) -> Origin | None:
    """The names and the first place in a `loc(...)`, however they are fused or chained."""
    parts: list[Origin | None] = []
    for match in _PART.finditer(text):
        if match["alias"]:
            parts.append(aliases.get(match["alias"]))
        elif match["string"]:
            try:
                string = unquote(match["string"]).decode(errors="replace")
            except ValueError:
                continue
            if match["line"]:
                parts.append(_place(string, int(match["line"]), int(match["column"] or 0)))
            elif string.startswith(("loc(", '{"')) and not nested:  # tosa-translate quotes a flatbuffer's record
                return read_record(string)
            else:
                parts.append(Origin(string))
    return _merged(parts)


@lru_cache(maxsize=64)
def read_record(text: str) -> Origin | None:
    """The `location` of an operator in a flatbuffer. Text of no known form is taken as a name."""
    if text.startswith("loc("):
        return read_loc(text, {}, nested=True)
    return _read_executorch(text) if text.startswith('{"') else _merged([Origin(text)])


def _read_executorch(text: str) -> Origin | None:
    """The path of the innermost module, or else the name of the graph's node, and the innermost line of the model."""
    import json

    try:
        record = json.loads(text)
        torch = record.get("torch_info", {})
        modules = torch.get("nn_module_stack")
        path = list(modules.values())[-1][0] if modules and isinstance(modules, dict) else ""
        name = str(path or record["aten_info"]["node_name"]).encode(errors="replace").decode()
        frames = [found for line in reversed(torch.get("stack_trace", [])) if (found := _FRAME.match(line))]
    except (AttributeError, LookupError, RecursionError, TypeError, ValueError):
        return None
    return _merged([Origin(name), *(_place(frame[1], int(frame[2]), 0) for frame in frames)])


def _place(file: str, line: int, column: int) -> Origin | None:
    return Origin("", Location(file[-_LONGEST:], line, column)) if line else None


def _merged(parts: Iterable[Origin | None]) -> Origin | None:
    """All the names, joined as TFLite joins them, and the first place that is in the user's own code, if any is."""
    known = [part for part in parts if part]
    name = ";".join(dict.fromkeys(part.name for part in known if part.name))[:_LONGEST]
    places = [part.place for part in known if part.place]
    place = min(places, key=lambda place: bool(_FRAMEWORK.search(place.file)), default=None)
    return Origin(name, place) if name or place else None


def print_loc(origin: Origin) -> str:
    name = quote(origin.name.encode(errors="replace"))
    if origin.place is None:
        return f"loc({name})"
    place = f"{quote(origin.place.file.encode(errors='replace'))}:{origin.place.line}:{origin.place.column}"
    return f"loc({name}({place}))" if origin.name else f"loc({place})"
