"""Writes results as JUnit XML, holding none of them in memory."""

import itertools
from collections import Counter
from pathlib import Path, PurePath
from typing import IO
from xml.etree import ElementTree

from tosa_jit.formats.files import write_files

_START = b'<?xml version="1.0" encoding="utf-8"?>\n<testsuites>\n'


class JUnit:
    """Collects results in `spool`, an empty temporary file, since the totals come first in the report."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool, self._seconds = spool, 0.0
        self._counts: Counter[str | None] = Counter()

    def add(self, test: str, seconds: float, verdict: str | None, message: str) -> None:
        """Record a test. `verdict` is `failure`, `skipped` or None for a pass. No text has control characters."""
        group, _, name = test.partition("::")
        if not name:
            group, name = str(PurePath(group).parent), PurePath(group).name
        case = ElementTree.Element("testcase", classname=group, name=name, time=f"{seconds:.3f}")
        if verdict:
            ElementTree.SubElement(case, verdict, message=message)
        self._counts[verdict] += 1
        self._seconds += seconds
        self._spool.write(ElementTree.tostring(case) + b"\n")

    def write(self, path: Path) -> None:
        counts = self._counts
        totals = f'tests="{counts.total()}" failures="{counts["failure"]}" errors="0" skipped="{counts["skipped"]}"'
        head = f'<testsuite name="tosa-jit" {totals} time="{self._seconds:.3f}">\n'
        self._spool.seek(0)
        write_files({path: itertools.chain([_START, head.encode()], self._spool, [b"</testsuite>\n</testsuites>\n"])})
