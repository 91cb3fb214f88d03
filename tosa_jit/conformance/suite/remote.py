"""Runs tests on a Dask cluster whose workers see the suite at the same path."""

import functools
import itertools
import multiprocessing
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

from tosa_jit.cluster import run_batches
from tosa_jit.conformance.suite.bench import Bench, Result, Test
from tosa_jit.conformance.suite.folder import Folder
from tosa_jit.conformance.suite.problems import Kind, Problem
from tosa_jit.conformance.suite.runner import run_tests

_LARGEST_BATCH = 100  # each batch starts a process, so that a crash or a hang still fails one test alone
_FEWEST_BATCHES = 8


def run_remotely(
    tests: Iterable[Test], count: int, bench: Bench, timeout: float, scheduler: Any
) -> Generator[Result, None, None]:
    """Yield the result of each of the `count` tests, in order."""
    batches = _batches(map(_portable, tests), max(1, min(count // _FEWEST_BATCHES, _LARGEST_BATCH)))
    prepare = functools.partial(_prepare, bench, timeout)
    return run_batches(scheduler, prepare, batches, _lost)


def _lost(test: Test, reason: str) -> Result:
    return Result(test.name, test.root, Problem(Kind.CRASH, reason))


def _portable(test: Test) -> Test:
    if isinstance(test, Folder):
        test.desc_file, test.root = test.desc_file.absolute(), test.root.absolute()
    return test


def _batches(tests: Iterator[Test], size: int) -> Iterator[list[Test]]:
    while batch := list(itertools.islice(tests, size)):
        yield batch


def _prepare(bench: Bench, timeout: float, threads: int) -> Callable[[list[Test]], list[Result]]:
    # Python denies children to a daemon, which a Dask worker is, lest they be orphaned. Ours end with their pipe.
    multiprocessing.current_process().daemon = False
    return lambda batch: list(run_tests(batch, bench, 1, timeout))
