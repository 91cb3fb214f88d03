"""Runs tests on a Dask cluster whose workers see the suite at the same path."""

import functools
import itertools
import multiprocessing
from collections.abc import Callable, Generator, Iterable, Iterator
from typing import Any

from tosa_jit.cluster import run_batches
from tosa_jit.conformance.suite.executors import Executor
from tosa_jit.conformance.suite.folder import Folder
from tosa_jit.conformance.suite.runner import Result, Test, run_tests

_LARGEST_BATCH = 100  # each batch starts a process, so that a crash or a hang still fails one test alone
_FEWEST_BATCHES = 8


def run_remotely(
    tests: Iterable[Test], count: int, executor: Executor, timeout: float, scheduler: Any
) -> Generator[Result, None, None]:
    """Yield the result of each of the `count` tests, in order."""
    batches = _batches(map(_portable, tests), max(1, min(count // _FEWEST_BATCHES, _LARGEST_BATCH)))
    prepare = functools.partial(_prepare, executor, timeout)
    return run_batches(scheduler, prepare, batches, lambda test, reason: Result(test.name, reason, 0))


def _portable(test: Test) -> Test:
    if isinstance(test, Folder):
        test.desc_file = test.desc_file.absolute()
    return test


def _batches(tests: Iterator[Test], size: int) -> Iterator[list[Test]]:
    while batch := list(itertools.islice(tests, size)):
        yield batch


def _prepare(executor: Executor, timeout: float, threads: int) -> Callable[[list[Test]], list[Result]]:
    # Python denies children to a daemon, which a Dask worker is, lest they be orphaned. Ours end with their pipe.
    multiprocessing.current_process().daemon = False
    return lambda batch: list(run_tests(batch, executor, 1, timeout))
