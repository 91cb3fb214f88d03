"""Writes results as JUnit XML, holding none of them in memory."""

import itertools
from pathlib import Path, PurePath
from typing import IO
from xml.etree import ElementTree

from tosa_jit.conformance.suite.runner import Result
from tosa_jit.formats.files import write_files


class JUnit:
    """Collects results in `spool`, an empty temporary file, since the totals come first in the report."""

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool, self._tests, self._failures, self._seconds = spool, 0, 0, 0.0

    def add(self, result: Result) -> None:
        """Record a result, whose text has no control characters."""
        group, _, name = result.name.partition("::")
        if not name:
            group, name = str(PurePath(group).parent), PurePath(group).name
        case = ElementTree.Element("testcase", classname=group, name=name, time=f"{result.seconds:.3f}")
        if result.failure is not None:
            ElementTree.SubElement(case, "failure", message=result.failure)
            self._failures += 1
        self._tests, self._seconds = self._tests + 1, self._seconds + result.seconds
        self._spool.write(ElementTree.tostring(case) + b"\n")

    def write(self, path: Path) -> None:
        totals = f'tests="{self._tests}" failures="{self._failures}" errors="0" time="{self._seconds:.3f}"'
        head = f'<?xml version="1.0" encoding="utf-8"?>\n<testsuites>\n<testsuite name="tosa-jit" {totals}>\n'
        self._spool.seek(0)
        write_files({path: itertools.chain([head.encode()], self._spool, [b"</testsuite>\n</testsuites>\n"])})
