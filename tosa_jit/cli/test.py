"""`tosa-jit test`: run suites and case files, and judge the results."""

import argparse
import contextlib
import json
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from tosa_jit.cli import FINDING, SUCCESS, printable
from tosa_jit.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a suite, a test folder or a case file")
    parser.add_argument("--command", metavar="'CMD {desc} {out}'", help="test this executor instead of tosa_jit")
    parser.add_argument("-j", "--jobs", type=int, metavar="N", help="tests to run at once (default: one for each core)")
    parser.add_argument("--timeout", type=float, default=120, metavar="SECONDS", help="for one test (default: 120)")
    parser.add_argument("--junit", type=Path, metavar="FILE", help="write a JUnit XML report")
    parser.add_argument("--json", action="store_true", help="print the counts and failures as JSON")


def main(args: argparse.Namespace) -> int:
    from tosa_jit.conformance.suite.executors import Command, Own
    from tosa_jit.conformance.suite.junit import JUnit
    from tosa_jit.conformance.suite.runner import Result, find_tests, run_tests

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    jobs = cores if args.jobs is None else args.jobs
    if jobs < 1 or not args.timeout > 0:
        raise InputError(f"--jobs and --timeout must be positive, but are {jobs} and {args.timeout:g}")
    if args.junit and (args.junit.is_dir() or not args.junit.parent.is_dir()):
        raise InputError(f"--junit {args.junit}: expected a file in a folder that exists")
    executor = Own(max(1, cores // jobs)) if args.command is None else Command(args.command, args.timeout)
    counts = [sum(1 for _ in find_tests([path])) for path in args.paths]
    if 0 in counts:
        raise InputError(f"{args.paths[counts.index(0)]}: no tests: expected a desc.json or *cases.json in or below it")

    failed, failures = 0, []
    results = run_tests(find_tests(args.paths), executor, jobs, args.timeout)
    with tempfile.TemporaryFile() as spool, contextlib.closing(results), _progress(sum(counts)) as advance:
        junit = JUnit(spool)
        for name, failure, seconds in results:
            result = Result(printable(name), failure and printable(failure), seconds)
            junit.add(result)
            failed += failure is not None
            if failure is not None and args.json:
                failures.append({"test": name, "failure": failure})
            elif failure is not None:
                print(f"FAIL {result.name}: {result.failure}", flush=True)
            advance(failed)
        if args.junit:
            junit.write(args.junit)
    passed = sum(counts) - failed
    summary = {"passed": passed, "failed": failed, "failures": failures}
    print(json.dumps(summary) if args.json else f"{passed} passed, {failed} failed")
    return FINDING if failed else SUCCESS


@contextlib.contextmanager
def _progress(total: int) -> Iterator[Callable[[int], None]]:
    """Give a function to call after each test with the number of failures. It draws a bar on a terminal."""
    if not sys.stderr.isatty():
        yield lambda failed: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    columns = *Progress.get_default_columns(), MofNCompleteColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task("0 failed", total=total)
        yield lambda failed: bar.update(task, advance=1, description=f"{failed} failed")
