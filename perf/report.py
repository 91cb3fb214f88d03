"""Tables and JSON."""

import argparse
import json
import os
import platform
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from tosa_jit.cli import info
from tosa_jit.formats.files import write_files
from tosa_jit.ir import Graph
from tosa_jit.kernels import targets

Row = dict[str, Any]


def count_macs(graph: Graph) -> int:
    return sum(info.count_macs(node) or 0 for node in graph.nodes if "CONV" in node.op or "MATMUL" in node.op)


def number(value: float | None, scale: float = 1, unit: str = "") -> str:
    """Three significant digits, and no exponent for large values."""
    if value is None:
        return "-"
    return f"{value * scale:{'.0f' if value * scale >= 100 else '.3g'}}{unit}"


def ratio(above: float | None, below: float | None) -> float | None:
    return above / below if above and below else None


def print_table(rows: Sequence[Mapping[str, str]], title: str = "") -> None:
    """The keys are the headings. A column without any figure is left out."""
    if not rows:
        return
    if title:
        print(f"\n{title}")
    columns = [[key, *(row[key] for row in rows)] for key in rows[0] if any(row[key] not in ("-", "") for row in rows)]
    widths = [max(map(len, column)) for column in columns]
    for first, *rest in zip(*columns, strict=True):
        print(first.ljust(widths[0]), *map(str.rjust, rest, widths[1:]), sep="  ")


def progress(text: str) -> None:
    if sys.stderr.isatty():
        print(f"\x1b[K{text}\r", end="", file=sys.stderr, flush=True)


def finish(args: argparse.Namespace, rows: Sequence[Row], **more: Any) -> int:
    """Report the failures and write the JSON. The exit status is 1 if tosa_jit itself failed."""
    failures = [(row["name"], *failure) for row in rows for failure in row.get("failed", {}).items()]
    for name, engine, reason in failures:
        print(f"{name}: {engine} has no time: {reason}")
    for row in rows:
        for engine, fault in row.get("doubts", {}).items():
            print(f"* {row['name']}: {engine} is timed although its output disagrees: {fault}")
    if args.json:
        from llvmlite.binding import get_host_cpu_name

        machine = {"cpu": get_host_cpu_name(), "cores": os.cpu_count(), "isa": targets.current().name}
        machine["python"] = platform.python_version()
        settings = {key: getattr(args, key) for key in ("threads", "rounds", "seconds")}
        document = {"machine": machine, "settings": settings, **more, "rows": rows}
        write_files({args.json: [json.dumps(document, indent=1).encode()]})
    return int(any(engine in ("tosa_jit", "execute") for _, engine, _ in failures))
