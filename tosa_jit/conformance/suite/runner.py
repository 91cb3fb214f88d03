"""Finds tests and runs them in worker processes, so that a crash or a hang fails one test alone."""

import contextlib
import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Generator, Iterable, Iterator
from multiprocessing.connection import Connection, wait
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from tosa_jit.conformance.suite.backends import Backend, ending
from tosa_jit.conformance.suite.case_file import read_cases
from tosa_jit.conformance.suite.cases import Case
from tosa_jit.conformance.suite.executors import Executor
from tosa_jit.conformance.suite.folder import DESC, Folder
from tosa_jit.errors import FormatError, TosaError

Test: TypeAlias = Folder | Case
CASE_FILE_ENDING = "cases.json"
_JUDGING_SECONDS = 600  # a worker's own time for a test, on top of what the command may take


class Result(NamedTuple):
    """How a test went. `failure` is None if it passed."""

    name: str
    failure: str | None
    seconds: float


def find_tests(paths: Iterable[Path]) -> Iterator[Test]:
    """Yield the tests at or below each path: folders with a `desc.json`, and the cases of case files."""
    for path in paths:
        if not path.is_dir():
            yield from [Folder(path)] if path.name == DESC and path.exists() else read_cases(path)
            continue
        seen = {path.resolve()}  # links are followed, but only once
        for folder, below, files in os.walk(path, onerror=_unreadable, followlinks=True):
            if DESC in files:
                below.clear()
                yield Folder(Path(folder))
            for file in sorted(file for file in files if file.endswith(CASE_FILE_ENDING)):
                yield from read_cases(Path(folder, file))
            below[:] = [name for name in sorted(below) if _is_new(Path(folder, name), seen)]


def _is_new(path: Path, seen: set[Path]) -> bool:
    if not path.is_symlink():
        return True
    target, count = path.resolve(), len(seen)
    seen.add(target)
    return len(seen) > count and not path.parent.resolve().is_relative_to(target)


def _unreadable(error: OSError) -> None:
    raise FormatError(f"{error.filename}: cannot be read: {error.strerror}")


def run_test(test: Test, executor: Executor) -> Result:
    """Run one test in this process. Whatever goes wrong is its failure."""
    start = time.perf_counter()
    try:
        failure = test.run(executor)
    except Exception as error:
        failure = str(error) if isinstance(error, TosaError | OSError) else f"{type(error).__name__}: {error}"
    return Result(test.name, failure, time.perf_counter() - start)


def _serve(pipe: Connection, executor: Executor) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # unwinding ends a running command and deletes its files
    with contextlib.suppress(EOFError, OSError, KeyboardInterrupt):
        while True:
            pipe.send(run_test(pipe.recv(), executor))


class _Worker:
    def __init__(self, executor: Executor) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(far_end, executor), daemon=True)
        self.process.start()
        far_end.close()

    def begin(self, test: Test) -> None:
        self.name, self.start = test.name, time.monotonic()
        with contextlib.suppress(OSError):  # a worker that has died is noticed by `finish`
            self.pipe.send(test)

    def finish(self) -> Result:
        """Return the result. If there is none, the worker is ended."""
        failure = f"no answer in {time.monotonic() - self.start:.0f} s"
        try:
            if self.pipe.poll():
                result: Result = self.pipe.recv()
                return result
        except (EOFError, OSError):
            self.process.join(5)
            failure = f"the test crashed its process, with {ending(self.process.exitcode or 0)}"
        self.end()
        return Result(self.name, failure, time.monotonic() - self.start)

    def end(self) -> None:
        self.pipe.close()
        self.process.terminate()
        self.process.join(1)
        self.process.kill()
        self.process.join()


def run_tests(
    tests: Iterable[Test], executor: Executor, jobs: int = 1, timeout: float = 120
) -> Generator[Result, None, None]:
    """Yield each test's result as it arrives. `timeout` is for tosa_jit's own runs; a `Command` has its own."""
    limit = executor.timeout + _JUDGING_SECONDS if isinstance(executor, Backend) else timeout
    pending, idle = iter(tests), list[_Worker]()
    busy: dict[Any, _Worker] = {}
    try:
        while True:
            while len(busy) < jobs and (test := next(pending, None)):
                worker = idle.pop() if idle else _Worker(executor)
                busy[worker.pipe] = worker
                worker.begin(test)
            if not busy:
                return
            ready = wait(list(busy), min(1, limit))
            for pipe, worker in list(busy.items()):
                if pipe in ready or time.monotonic() - worker.start > limit:
                    result = busy.pop(pipe).finish()
                    idle += [] if pipe.closed else [worker]
                    yield result
    finally:
        for worker in (*idle, *busy.values()):
            worker.end()
