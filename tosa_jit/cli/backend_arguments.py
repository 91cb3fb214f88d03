"""The options that name a backend and say what it supports."""

import argparse
import os
import shlex
import signal
import subprocess
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tosa_jit.errors import InputError

if TYPE_CHECKING:
    from tosa_jit.conformance.suite.backends import Backend
    from tosa_jit.conformance.target import Target

NAME_LIST: dict[str, Any] = {"type": lambda text: text.split(","), "action": "extend", "metavar": "NAME[,NAME]"}


def add_target(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--target", type=Path, metavar="FILE", help="what the backend supports, as TOML")
    parser.add_argument("--profile", **NAME_LIST, help="pro_int or pro_fp; default: both")
    parser.add_argument("--extension", **NAME_LIST, help="such as int16; default: all, or none if a profile is given")


def target_of(args: argparse.Namespace) -> "Target | None":
    """The target that the options describe, or None without any. The short forms replace the file's lists."""
    from tosa_jit.conformance.target import Target, extension_named, profile_named, read_target

    if not (args.target or args.profile or args.extension):
        return None
    target = read_target(args.target) if args.target else Target(extensions=())
    if args.profile:
        target = replace(target, profiles=tuple(map(profile_named, args.profile)))
    if args.extension:
        target = replace(target, extensions=tuple(map(extension_named, args.extension)))
    return target


def add_backend(parser: argparse.ArgumentParser, *, required: bool) -> None:
    meaning = "the backend: 'CMD {desc} {out}', or MODULE:FUNCTION" + ("" if required else "; default: tosa_jit")
    parser.add_argument("--command", required=required, metavar="CMD", help=meaning)
    parser.add_argument("--timeout", type=float, default=120, metavar="SECONDS", help="for one run (default: 120)")


@contextmanager
def backend_of(args: argparse.Namespace) -> Iterator["Backend"]:
    """The backend that `--command` names. Its processes end with the block, which SIGTERM ends as Ctrl-C does."""
    from tosa_jit.conformance.suite.backends import open_backend

    if not args.timeout > 0:
        raise InputError(f"--timeout must be positive, but is {args.timeout:g}")
    with ExitStack() as stack:
        with suppress(ValueError):  # only the main thread can have a handler
            earlier = signal.signal(signal.SIGTERM, signal.default_int_handler)
            stack.callback(signal.signal, signal.SIGTERM, earlier)
        yield stack.enter_context(open_backend(args.command, args.timeout))


def command_line(words: list[str]) -> str:
    """Quoted for this system's shell."""
    return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)
