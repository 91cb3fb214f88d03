"""Someone else's implementation, as a command or a Python function. Either runs in a process of its own."""

import contextlib
import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from abc import ABC, abstractmethod
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Self

from tosa_jit.conformance.suite import function_host
from tosa_jit.conformance.suite.executors import CommandError, Job, NoAnswerError, RefusalError, UnsupportedError
from tosa_jit.conformance.suite.function_host import UNSUPPORTED_STATUS
from tosa_jit.conformance.suite.logs import telling_line
from tosa_jit.conformance.suite.staging import DESC, stage
from tosa_jit.dtypes import Array
from tosa_jit.errors import FormatError, InputError
from tosa_jit.formats.npy import read_npy

LOG = "log.txt"
CLOSING_SECONDS = 5  # that a function's process has to end by itself
_LOADING_SECONDS = 120  # for a function's imports, however short the limit on a run is
_SHELL_STATUSES = 126  # shells report what they cannot run, and signals, from here on
_FUNCTION = re.compile(r"([\w.]+|[^{]+\.py):[\w.]+")


class Backend(ABC):
    """An executor that runs each job as a test folder, which has every input as a file and no results."""

    def __init__(self, timeout: float) -> None:
        self.timeout = timeout

    def __call__(self, job: Job) -> dict[str, Array]:
        with scratch_folder() as scratch:
            return self.run_in(Path(scratch), job)

    def run_in(self, folder: Path, job: Job) -> dict[str, Array]:
        """Run a job in an empty folder, which is left with the test, the outputs and the log."""
        files = stage(job, folder)
        status = self._run(folder)
        if status:
            said = telling_line(folder / LOG).replace(f"{folder}{os.sep}", "")
            raise _error_of(status, f": {said}" if said else "")
        if missing := [name for name, file in files.items() if not file.exists()]:
            raise CommandError(f"the command wrote no {files[missing[0]].name} for the output '{missing[0]}'")
        try:
            return {name: read_npy(file) for name, file in files.items()}
        except FormatError as error:
            raise CommandError(str(error).removeprefix(f"{folder}{os.sep}")) from None

    @abstractmethod
    def _run(self, folder: Path) -> int:
        """Run the staged test, with all that it prints going to the folder's log, and return the status."""

    @contextlib.contextmanager
    def _timed(self, process: subprocess.Popen[bytes], seconds: float) -> Iterator[None]:
        """End the process if the block takes too long or is interrupted."""
        expired = threading.Event()

        def expire() -> None:
            expired.set()
            _kill(process)

        timer = threading.Timer(min(seconds, threading.TIMEOUT_MAX), expire)
        timer.daemon = True
        try:
            timer.start()
            yield
            if expired.is_set():
                raise NoAnswerError(f"the command gave no answer in {seconds:g} s")
        except BaseException:
            _kill(process)
            process.wait()
            raise
        finally:
            timer.cancel()

    def close(self) -> None:  # noqa: B027 (a command leaves nothing running)
        """End any process that waits for jobs. The next job starts another."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class Command(Backend):
    """A program that is given `{desc}`, a test's `desc.json`, and writes each of its `ofm_file`s into `{out}`."""

    def __init__(self, line: str, timeout: float = 120) -> None:
        super().__init__(timeout)
        self.words = split_words(line)
        if not any("{desc}" in word for word in self.words):
            raise InputError(f"the command {line!r} must contain {{desc}}, or be MODULE:FUNCTION")
        if not shutil.which(self.words[0]):
            raise InputError(f"the command's program {self.words[0]!r} is not found, or is not executable")

    def _run(self, folder: Path) -> int:
        places = {"{desc}": str(folder / DESC), "{out}": str(folder)}
        words = [re.sub(r"\{desc\}|\{out\}", lambda found: places[found[0]], word) for word in self.words]
        words[0] = shutil.which(words[0]) or words[0]  # by itself, Windows would find no .bat or .cmd
        with (folder / LOG).open("wb") as log:
            process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
        with self._timed(process, self.timeout):
            status = process.wait()
        _kill(process)  # and with it whatever it has left running
        return status


class Function(Backend):
    """`MODULE:FUNCTION` or `FILE.py:FUNCTION`. One process calls it for job after job, until it crashes or hangs."""

    def __init__(self, name: str, timeout: float = 120) -> None:
        super().__init__(timeout)
        self.name = name
        self._host: subprocess.Popen[bytes] | None = None
        self._start()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_host": None}

    def _start(self) -> subprocess.Popen[bytes]:
        words = [sys.executable, "-m", function_host.__name__, self.name]
        with scratch_folder() as scratch, Path(scratch, LOG).open("wb") as log:
            pipe = subprocess.PIPE
            self._host = host = subprocess.Popen(words, stdin=pipe, stdout=pipe, stderr=log, start_new_session=True)
            status = self._ask(host, None)
            if host.returncode is not None:
                reason = telling_line(Path(log.name)) or f"it ended with {ending(status)}"
                raise InputError(f"the backend {self.name!r} cannot be loaded: {reason}")
        return host

    def _run(self, folder: Path) -> int:
        return self._ask(self._host or self._start(), {"folder": str(folder), "log": str(folder / LOG)})

    def _ask(self, host: subprocess.Popen[bytes], request: dict[str, str] | None) -> int:
        """The status that the host answers with, or else the one that it ends with. Its first needs no request."""
        assert host.stdin and host.stdout
        answer = b""
        try:
            seconds = self.timeout if request else max(self.timeout, _LOADING_SECONDS)
            with self._timed(host, seconds), contextlib.suppress(OSError):  # a broken pipe is EINVAL on Windows
                if request:
                    host.stdin.write(f"{json.dumps(request)}\n".encode())
                    host.stdin.flush()
                answer = host.stdout.readline()
                if not answer:
                    host.wait()
        finally:
            if not answer or host.poll() is not None:
                self.close()
        return int(answer) if answer else host.returncode

    def close(self) -> None:
        if host := self._host:
            self._host = None
            try:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    host.communicate(timeout=CLOSING_SECONDS)  # the end of its input lets it run its exit handlers
            finally:
                _kill(host)
                host.wait()


def open_backend(text: str, timeout: float = 120) -> Backend:
    """The backend that a user's `--command` names."""
    return Function(text, timeout) if _FUNCTION.fullmatch(text) else Command(text, timeout)


def split_words(line: str, *, escapes: bool = os.name != "nt") -> list[str]:
    """Split a line as a shell would. On Windows a backslash is part of a path, and escapes nothing."""
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", "\\" if escapes else ""
    try:
        return list(lexer)
    except ValueError as error:
        raise InputError(f"the command {line!r} cannot be split into words: {error}") from None


def _error_of(status: int, said: str) -> Exception:
    if status == UNSUPPORTED_STATUS:
        return UnsupportedError(f"the backend does not support it{said}")
    if 0 < status < _SHELL_STATUSES:
        return RefusalError(f"the command ended with {ending(status)}{said}")
    return CommandError(f"the command crashed, with {ending(status)}{said}")


def ending(status: int) -> str:
    return f"status {status}" if status >= 0 else f"signal {-status} ({signal.strsignal(-status)})"


def scratch_folder() -> tempfile.TemporaryDirectory[str]:
    """Windows cannot delete a log that some process still has open, which must not change the verdict."""
    return tempfile.TemporaryDirectory(prefix="tosa-jit-", ignore_cleanup_errors=True)


def _kill(process: subprocess.Popen[bytes]) -> None:
    """End a process and whatever it has started."""
    with contextlib.suppress(OSError):
        if hasattr(os, "killpg"):
            os.killpg(process.pid, signal.SIGKILL)
        elif process.poll() is None:  # Windows finds the others only through their parent
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True, check=False)
    process.kill()
