"""`tosa-jit test`: run suites and case files, and judge the results."""

import argparse
import contextlib
from collections.abc import Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from tosa_jit.cli import note
from tosa_jit.cli.arguments import add_json, add_scheduler
from tosa_jit.cli.backend_arguments import add_backend, add_target, backend_of, target_of
from tosa_jit.conformance.generate.arguments import pattern
from tosa_jit.errors import InputError

if TYPE_CHECKING:
    from tosa_jit.conformance.suite.bench import Bench, Result, Test
    from tosa_jit.conformance.suite.last_failures import LastFailures


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="PATH", help="a suite, a test folder or a case file")
    add_backend(parser, required=False)
    add_target(parser)
    add("-k", "--filter", type=pattern, metavar="REGEX", help="only tests whose name has a match")
    add("--last-failed", action="store_true", help="only tests that failed when they last ran")
    known = parser.add_mutually_exclusive_group().add_argument
    known("--known-failures", type=Path, metavar="FILE", help="failures that are expected, as TOML")
    known("--write-known-failures", type=Path, metavar="FILE", help="the same, and add this run's failures to it")
    add("--keep", type=Path, metavar="DIR", help="copy each failing test here, with the backend's outputs and log")
    add("-j", "--jobs", type=int, metavar="N", help="tests to run at once (default: one for each core)")
    add_scheduler(parser)
    add("--report", type=Path, metavar="FILE.html", help="write a page of totals, failures and coverage")
    add("--junit", type=Path, metavar="FILE", help="write a JUnit XML report")
    add_json(parser)


def main(args: argparse.Namespace) -> int:
    from tosa_jit.cli.suite_reports import Reports
    from tosa_jit.conformance.suite.bench import Bench
    from tosa_jit.conformance.suite.executors import Own
    from tosa_jit.conformance.suite.last_failures import LastFailures
    from tosa_jit.conformance.suite.refusals import confirmed
    from tosa_jit.kernels.runtime.quotas import usable_cores
    from tosa_jit.progress import progress_bar

    cores = usable_cores()
    jobs = cores if args.jobs is None else args.jobs
    if jobs < 1 or not args.timeout > 0:
        raise InputError(f"--jobs and --timeout must be positive, but are {jobs} and {args.timeout:g}")
    _check_keep(args)
    target, last = target_of(args), LastFailures()
    tests, count = _selection(args, last)
    with contextlib.ExitStack() as stack:
        reports = stack.enter_context(contextlib.closing(Reports(args)))
        backend = None if args.command is None else stack.enter_context(backend_of(args))
        own = Own(max(1, cores // jobs) if args.scheduler is None else 1)
        bench = Bench(backend or own, target, args.keep and args.keep.absolute())
        results = stack.enter_context(contextlib.closing(_run(tests, count, bench, jobs, args)))
        stack.callback(last.save)
        with progress_bar(count) as advance:
            for result in confirmed(results, backend, target) if backend else results:
                last.record(result.name, failed=reports.add(result))
                advance(reports.failed)
        return reports.finish()


def _check_keep(args: argparse.Namespace) -> None:
    if args.keep is None:
        return
    if args.command is None:
        raise InputError("--keep needs --command: tosa_jit runs a test where it is, and writes no log")
    if args.keep.exists() and not args.keep.is_dir():
        raise InputError(f"--keep {args.keep}: expected a folder")
    if suite := next((path for path in args.paths if args.keep.resolve().is_relative_to(path.resolve())), None):
        raise InputError(f"--keep {args.keep}: what is kept would become part of {suite}; name a folder outside it")


def _selection(args: argparse.Namespace, last: "LastFailures") -> tuple[Iterator["Test"], int]:
    """The tests to run, and how many they are. They are found twice, so that none has to be held in memory."""
    from tosa_jit.conformance.suite.runner import find_tests

    def is_named(test: "Test") -> bool:
        return args.filter is None or args.filter.search(test.name) is not None

    named = failed = 0
    for path in args.paths:
        test = None
        for test in find_tests([path]):
            named += is_named(test)
            failed += args.last_failed and is_named(test) and test.name in last
        if test is None:
            raise InputError(f"{path}: no tests: expected a desc.json or *cases.json in or below it")
    if not named:
        raise InputError(f"no test's name has a match for '{args.filter.pattern}'")
    if args.last_failed and not failed:
        note("none of these tests failed when it last ran, so all are run")
    tests = (test for test in find_tests(args.paths) if is_named(test) and (not failed or test.name in last))
    return tests, failed or named


def _run(
    tests: Iterator["Test"], count: int, bench: "Bench", jobs: int, args: argparse.Namespace
) -> Generator["Result", None, None]:
    if args.scheduler is not None:
        from tosa_jit.conformance.suite.remote import run_remotely

        return run_remotely(tests, count, bench, args.timeout, args.scheduler)
    from tosa_jit.conformance.suite.runner import run_tests

    return run_tests(tests, bench, jobs, args.timeout)
