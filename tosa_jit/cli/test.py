"""`tosa-jit test`: run suites and case files, and judge the results."""

import argparse
import contextlib
import json
import os
import tempfile
from pathlib import Path

from tosa_jit.cli import FINDING, SUCCESS, printable
from tosa_jit.cli.arguments import add_scheduler
from tosa_jit.errors import InputError
from tosa_jit.progress import progress_bar


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a suite, a test folder or a case file")
    parser.add_argument("--command", metavar="'CMD {desc} {out}'", help="test this executor instead of tosa_jit")
    parser.add_argument("-j", "--jobs", type=int, metavar="N", help="tests to run at once (default: one for each core)")
    parser.add_argument("--timeout", type=float, default=120, metavar="SECONDS", help="for one test (default: 120)")
    add_scheduler(parser)
    parser.add_argument("--junit", type=Path, metavar="FILE", help="write a JUnit XML report")
    parser.add_argument("--json", action="store_true", help="print the counts and failures as JSON")


def main(args: argparse.Namespace) -> int:
    from tosa_jit.conformance.suite.backends import Command
    from tosa_jit.conformance.suite.executors import Own
    from tosa_jit.conformance.suite.junit import JUnit
    from tosa_jit.conformance.suite.runner import Result, find_tests, run_tests

    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    jobs = cores if args.jobs is None else args.jobs
    if jobs < 1 or not args.timeout > 0:
        raise InputError(f"--jobs and --timeout must be positive, but are {jobs} and {args.timeout:g}")
    if args.junit and (args.junit.is_dir() or not args.junit.parent.is_dir()):
        raise InputError(f"--junit {args.junit}: expected a file in a folder that exists")
    threads = max(1, cores // jobs) if args.scheduler is None else 1
    executor = Own(threads) if args.command is None else Command(args.command, args.timeout)
    counts = [sum(1 for _ in find_tests([path])) for path in args.paths]
    if 0 in counts:
        raise InputError(f"{args.paths[counts.index(0)]}: no tests: expected a desc.json or *cases.json in or below it")

    failed, failures = 0, []
    if args.scheduler is None:
        results = run_tests(find_tests(args.paths), executor, jobs, args.timeout)
    else:
        from tosa_jit.conformance.suite.remote import run_remotely

        results = run_remotely(find_tests(args.paths), sum(counts), executor, args.timeout, args.scheduler)
    with tempfile.TemporaryFile() as spool, contextlib.closing(results), progress_bar(sum(counts)) as advance:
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
