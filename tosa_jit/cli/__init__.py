"""The `tosa-jit` command.

Each command is a module of this package with `add_arguments(parser)` and `main(args) -> int`, and a line in
COMMANDS. Only the chosen module is imported. A command lets TosaError rise; it becomes a message and a status here.
"""

import argparse
import atexit
import gc
import io
import os
import sys
from collections.abc import Callable, Sequence
from importlib import import_module

from tosa_jit.errors import RuleError, TosaError
from tosa_jit.garbage import OBJECTS_BETWEEN_COLLECTIONS

COMMANDS = {
    "run": "run a model on inputs from files, a seed or a data set",
    "diff": "find the first operator where another implementation goes wrong",
    "reduce": "shrink a network that a backend gets wrong to a small test",
    "extract": "cut a part out of a network, as a test",
    "info": "show a model's version, inputs, outputs, operators and MACs",
    "validate": "report every way in which models break the specification",
    "convert": "write a model as .tosa, .json or .mlir",
    "export": "compile a model to a C header and object files",
    "test": "run and judge test suites and case files, on tosa_jit or your backend",
    "verify": "judge result files by the specification's accuracy rules",
    "profile": "time each fused step of a model",
    "explain": "show the steps that a model is compiled to",
    "demo": "build, run, check and time a small quantized network",
    "generate": "write a conformance suite",
    "materialize": "write the inputs and results of lazy tests",
    "fuzz": "compare a backend with the specification on random graphs",
}

SUCCESS, FINDING, UNUSABLE = 0, 1, 2
_INTERRUPTED, _PIPE_CLOSED = 130, 141  # as shells report SIGINT and SIGPIPE


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, by default this process's, and return its exit status."""
    return guarded(_dispatch, argv)


def _status_of(error: Exception) -> int:
    return FINDING if isinstance(error, RuleError) else UNUSABLE


def guarded(
    command: Callable[[list[str]], int], argv: Sequence[str] | None, status_of: Callable[[Exception], int] = _status_of
) -> int:
    """Run a command, and turn whatever ends it into a message and an exit status."""
    if argv is None:
        gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)  # or Python would look for garbage once more
        if sys.argv[1:2] == ["run"] or command is not _dispatch:  # BLAS's idle threads would spin on needed cores
            os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name that its encoding lacks is shown as on stderr
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        status = command(list(sys.argv[1:] if argv is None else argv))
        sys.stdout.flush()
    except SystemExit as stop:  # argparse has printed help or a usage error
        return int(stop.code or 0)
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python fails again when it exits
        return _PIPE_CLOSED
    except Exception as error:
        if os.environ.get("TOSA_JIT_DEBUG"):
            raise
        report(error)
        return status_of(error)
    return status


def report(error: Exception) -> int:
    """Print an error and return the exit status that it calls for."""
    if isinstance(error, TosaError | OSError):
        message = str(error)
    elif isinstance(error, MemoryError):
        message = f"out of memory: {error}"
    else:
        message = f"internal fault, {type(error).__name__}: {error} (TOSA_JIT_DEBUG=1 shows where)"
    print(f"tosa-jit: error: {printable(message)}", file=sys.stderr)
    return _status_of(error)


def note(text: str) -> None:
    print(f"note: {printable(text)}", file=sys.stderr)


def printable(text: str) -> str:
    """`text` with control characters escaped, so that a name in a file cannot drive the terminal."""
    return "".join(char if char.isprintable() or char == "\n" else ascii(char)[1:-1] for char in text)


def _dispatch(argv: list[str]) -> int:
    if argv and argv[0] in COMMANDS:
        command = import_module(f"{__name__}.{argv[0]}")
        parser = argparse.ArgumentParser(prog=f"tosa-jit {argv[0]}", description=COMMANDS[argv[0]])
        command.add_arguments(parser)
        return int(command.main(parser.parse_intermixed_args(argv[1:])))
    parser = argparse.ArgumentParser(prog="tosa-jit", description="Run, check and convert Arm TOSA graphs.")
    parser.add_argument("--version", action="store_true", help="print the version")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    for name, summary in COMMANDS.items():
        commands.add_parser(name, help=summary)
    if not parser.parse_args(argv).version:
        parser.print_help(sys.stderr)
        return UNUSABLE
    return print_version()


def print_version() -> int:
    from importlib.metadata import version

    print(f"tosa-jit {version('tosa-jit')}")
    return SUCCESS
