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
from typing import Any

from tosa_jit.conformance.suite.backends import CLOSING_SECONDS, Backend, ending
from tosa_jit.conformance.suite.bench import Bench, Result, Test
from tosa_jit.conformance.suite.case_file import read_cases
from tosa_jit.conformance.suite.folder import Folder
from tosa_jit.conformance.suite.problems import Kind, Problem
from tosa_jit.conformance.suite.staging import DESC
from tosa_jit.errors import FormatError, InputError

CASE_FILE_ENDING = "cases.json"
_JUDGING_SECONDS = 600  # a worker's own time for a test, on top of what a backend may take
_MOST_WORKERS = 60 if sys.platform == "win32" else sys.maxsize  # Windows waits on at most 64 handles at once


def find_tests(paths: Iterable[Path]) -> Iterator[Test]:
    """Yield the tests at or below each path: folders with a `desc.json`, and the cases of case files."""
    for path in paths:
        if not path.is_dir():
            yield from _tests_of_file(path)
            continue
        seen = {path.resolve()}  # links are followed, but only once
        for folder, below, files in os.walk(path, onerror=_unreadable, followlinks=True):
            if DESC in files:
                below.clear()
                yield Folder(Path(folder), path)
            for file in sorted(file for file in files if file.endswith(CASE_FILE_ENDING)):
                yield from read_cases(Path(folder, file), path)
            below[:] = [name for name in sorted(below) if _is_new(Path(folder, name), seen)]


def _tests_of_file(path: Path) -> Iterable[Test]:
    if path.is_file() and path.suffix.lower() != ".json":
        raise InputError(
            f"{path}: expected a suite, a test folder with a {DESC}, or a case file in JSON; "
            "`tosa-jit run` runs a model, and `tosa-jit extract` makes a test of it"
        )
    return [Folder(path)] if path.name == DESC and path.exists() else read_cases(path)


def _is_new(path: Path, seen: set[Path]) -> bool:
    if not path.is_symlink():
        return True
    target, count = path.resolve(), len(seen)
    seen.add(target)
    return len(seen) > count and not path.parent.resolve().is_relative_to(target)


def _unreadable(error: OSError) -> None:
    raise FormatError(f"{error.filename}: cannot be read: {error.strerror}")


def _serve(pipe: Connection, bench: Bench) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())  # unwinding ends a running backend and deletes its files
    backend = bench.executor if isinstance(bench.executor, Backend) else contextlib.nullcontext()
    with contextlib.suppress(EOFError, OSError, KeyboardInterrupt), backend:
        while True:
            pipe.send(bench.run(pipe.recv()))


class _Worker:
    def __init__(self, bench: Bench) -> None:
        context = multiprocessing.get_context("spawn")
        self.pipe, far_end = context.Pipe()
        self.process = context.Process(target=_serve, args=(far_end, bench), daemon=True)
        self.process.start()
        far_end.close()

    def begin(self, test: Test) -> None:
        self.test, self.start = test, time.monotonic()
        with contextlib.suppress(OSError):  # a worker that has died is noticed by `finish`
            self.pipe.send(test)

    def finish(self) -> Result:
        """Return the result. If there is none, the worker is ended."""
        problem = Problem(Kind.TIMEOUT, f"no answer in {time.monotonic() - self.start:.0f} s")
        try:
            if self.pipe.poll():
                result: Result = self.pipe.recv()
                return result
        except (EOFError, OSError):
            self.process.join(5)
            problem = Problem(Kind.CRASH, f"the test crashed its process, with {ending(self.process.exitcode or 0)}")
        self.end()
        return Result(self.test.name, self.test.root, problem, time.monotonic() - self.start)

    def end(self, patience: float = 0) -> None:
        self.pipe.close()
        self.process.join(patience)
        self.process.terminate()
        self.process.join(1)
        self.process.kill()
        self.process.join()


def run_tests(
    tests: Iterable[Test], bench: Bench, jobs: int = 1, timeout: float = 120
) -> Generator[Result, None, None]:
    """Yield each test's result as it arrives. `timeout` is for tosa_jit's own runs; a backend has its own."""
    limit = bench.executor.timeout + _JUDGING_SECONDS if isinstance(bench.executor, Backend) else timeout
    pending, idle = iter(tests), list[_Worker]()
    busy: dict[Any, _Worker] = {}
    try:
        while True:
            while len(busy) < min(jobs, _MOST_WORKERS) and (test := next(pending, None)):
                worker = idle.pop() if idle else _Worker(bench)
                busy[worker.pipe] = worker
                worker.begin(test)
            if not busy:
                return
            ready = wait(list(busy), min(1, limit))  # on Windows, `poll` would raise for a worker that has died
            for pipe, worker in list(busy.items()):
                if pipe in ready or time.monotonic() - worker.start > limit:
                    result = busy.pop(pipe).finish()
                    if not pipe.closed:
                        idle.append(worker)
                    yield result
    finally:
        for worker in busy.values():
            worker.end()
        for worker in idle:
            worker.end(CLOSING_SECONDS if isinstance(bench.executor, Backend) else 0)
