"""What `tosa-jit test` prints and writes."""

import argparse
import json
import os
import re
import shutil
import tempfile
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from tosa_jit.cli import FINDING, SUCCESS, html_report, note, printable
from tosa_jit.cli.backend_arguments import command_line
from tosa_jit.conformance.suite import junit
from tosa_jit.conformance.suite.bench import Result
from tosa_jit.conformance.suite.folder import Folder
from tosa_jit.conformance.suite.known_failures import add_known_failures, pattern_for, read_known_failures
from tosa_jit.conformance.suite.problems import Kind
from tosa_jit.conformance.suite.tally import Group, Outcome, Status, Tally
from tosa_jit.errors import InputError, TosaError
from tosa_jit.formats.files import open_file, write_files

_JUNIT_VERDICTS = {Status.FAILED: "failure", Status.KNOWN: "skipped", Status.UNSUPPORTED: "skipped"}
_JUNIT_STARTS = (b"<?xml", b"<testsuite")


class Reports:
    """Checks the files that the options name, before any test has run. `finish` writes them."""

    def __init__(self, args: argparse.Namespace) -> None:
        _check_place("--junit", args.junit, _JUNIT_STARTS)
        _check_place("--report", args.report, (html_report.START,))
        _check_place("--write-known-failures", args.write_known_failures)
        written = [path.resolve() for path in (args.junit, args.report, args.write_known_failures) if path]
        if len(set(written)) < len(written):
            raise InputError("--junit, --report and --write-known-failures each need a file of their own")
        known = args.known_failures or args.write_known_failures
        is_readable = args.known_failures or (known and known.exists())
        self._args, self._tally = args, Tally(read_known_failures(known) if is_readable else ())
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115 (`close` does)
        self._junit = junit.JUnit(self._spool)
        self._listed: dict[str, list[dict[str, str]]] = {"failures": [], "unexpectedly_passing": []}  # for --json
        self._new_entries: dict[tuple[str, Kind], list[str]] = defaultdict(list)
        self._first_unsupported: Result | None = None

    @property
    def failed(self) -> int:
        return self._tally.counts[Status.FAILED]

    def add(self, result: Result) -> bool:
        """Record a result, and return whether it is a new failure."""
        outcome = self._tally.add(result)
        if self._args.junit:
            reason = f"known failure, {outcome.entry.reason}: " if outcome.entry else ""
            message = printable(f"{reason}{result.problem}")
            self._junit.add(printable(result.name), result.seconds, _JUNIT_VERDICTS.get(outcome.status), message)
        if outcome.status is Status.FAILED:
            self._add_failure(result, outcome)
        elif outcome.status is Status.KNOWN and result.kept:
            shutil.rmtree(result.kept)  # this run has just made it
        elif outcome.status is Status.UNEXPECTED and outcome.entry:
            if self._args.json:
                self._listed["unexpectedly_passing"].append({"test": result.name, "entry": outcome.entry.place})
            self._say(f"UNEXPECTED PASS {result.name}: {outcome.entry.place} says: {outcome.entry.reason}")
        elif outcome.status is Status.UNSUPPORTED:
            self._first_unsupported = self._first_unsupported or result
        return outcome.status is Status.FAILED

    def _add_failure(self, result: Result, outcome: Outcome) -> None:
        assert result.problem and outcome.group
        if self._args.json:
            failure = {"test": result.name, "failure": result.problem.message, "kind": result.problem.kind.value}
            self._listed["failures"].append(failure | ({"kept": str(result.kept)} if result.kept else {}))
        if self._args.write_known_failures:
            self._new_entries[outcome.group.title, result.problem.kind].append(pattern_for(result))
        self._say(f"FAIL {result.name}: {result.problem}" + (f" (kept in {result.kept})" if result.kept else ""))

    def _say(self, line: str) -> None:
        if not self._args.json:
            print(printable(line), flush=True)

    def finish(self) -> int:
        """Print the summary, write the files and return the exit status."""
        args, tally = self._args, self._tally
        if args.junit:
            self._junit.write(args.junit)
        if args.report:
            write_files({args.report: [html_report.page(tally, _facts(args), self._repeat)]})
        if args.write_known_failures:
            add_known_failures(args.write_known_failures, self._new_entries)
            note(f"{args.write_known_failures} has {len(self._new_entries)} new entries, for {self.failed} failures")
        if args.json:
            print(json.dumps(self._as_json()))
        else:
            self._summarise()
        if (first := self._first_unsupported) and tally.counts[Status.UNSUPPORTED] == tally.counts.total():
            raise InputError(f"nothing was tested, as every test is unsupported; {first.name}: {first.problem}")
        return FINDING if self.failed and not args.write_known_failures else SUCCESS

    def _summarise(self) -> None:
        for entry in self._tally.idle_entries():
            self._say(f"UNEXPECTED PASS of all that ran of {entry.place}, which says: {entry.reason}")
        if self.failed > 1:
            self._say("\nFailures by cause, each with its smallest test:")
            for group in self._tally.groups(known=False):
                self._say(f"{group.count:6}  {group.title}\n{'':8}{group.example.name}")
            self._say("")
        self._say(str(self._tally))

    def _as_json(self) -> dict[str, Any]:
        groups = [*self._tally.groups(known=False), *self._tally.groups(known=True)]
        return {
            **{status.value: self._tally.counts[status] for status in Status},
            **self._listed,
            "idle_entries": [entry.place for entry in self._tally.idle_entries()],
            "groups": [self._group_as_json(group) for group in groups],
        }

    def _group_as_json(self, group: Group) -> dict[str, Any]:
        return {
            "cause": group.title,
            "known": group.entry is not None,
            "count": group.count,
            "operators": sorted(group.operators),
            "types": sorted(map(str, group.types)),
            "example": group.example.name,
            "command": self._repeat(group.example),
        }

    def _repeat(self, result: Result) -> str:
        """The command that runs one test again, from the same working folder."""
        words = ["tosa-jit", "test", *_naming_words(result)]
        if self._args.command is not None:
            words += ["--command", self._args.command]
        if result.problem and result.problem.kind is Kind.TIMEOUT:
            words += ["--timeout", f"{self._args.timeout:g}"]
        return command_line(words)

    def close(self) -> None:
        self._spool.close()


def _naming_words(result: Result) -> list[str]:
    """A test's own folder, if it can be read from there alone. Otherwise its case file or suite, and a filter."""
    with suppress(TosaError):
        if Path(result.name).is_dir() and Folder(Path(result.name)).job:
            return [_as_operand(result.name)]
    file, _, case = result.name.partition("::")
    return [_as_operand(file if case else str(result.root)), "-k", f"{re.escape(Path(result.name).name)}$"]


def _as_operand(path: str) -> str:
    return f".{os.sep}{path}" if path.startswith("-") else path


def _facts(args: argparse.Namespace) -> dict[str, str]:
    features = [*(args.profile or ()), *(args.extension or ())]
    facts = {
        "Tests": ", ".join(map(str, args.paths)),
        "Filter": args.filter and args.filter.pattern,
        "Backend": args.command or "tosa_jit",
        "Target": ", ".join(([str(args.target)] if args.target else []) + features),
        "Known failures": args.known_failures or args.write_known_failures,
    }
    return {term: str(fact) for term, fact in facts.items() if fact}


def _check_place(option: str, path: Path | None, starts: tuple[bytes, ...] = (b"",)) -> None:
    """A report may replace a file only if that begins as such a report does."""
    if path is None:
        return
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"{option} {path}: expected a file in a folder that exists")
    if path.is_file():
        with open_file(path) as file:
            start = file.read(max(map(len, starts)))
        if start and not start.startswith(starts):
            raise InputError(f"{option} {path}: the file exists and is no earlier report; it is not overwritten")
