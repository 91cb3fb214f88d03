"""`tosa-jit validate`."""

import argparse
from pathlib import Path

from tosa_jit.cli.arguments import MODEL_FILE, add_entry, add_json, add_split
from tosa_jit.cli.backend_arguments import NAME_LIST, add_target


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("files", metavar="FILE", type=Path, nargs="+", help=MODEL_FILE)
    parser.add_argument("--level", type=str.lower, choices=["8k", "none"], help="default: the target's, or 8k")
    add_target(parser)
    parser.add_argument("--checks", **NAME_LIST, help="any of level, types, rules; default: all")
    parser.add_argument("--verify-diagnostics", action="store_true", help="compare with expected-error comments")
    add_split(parser)
    add_entry(parser)
    add_json(parser)


def main(args: argparse.Namespace) -> int:
    from tosa_jit.cli.verdicts import validate_files

    return validate_files(args)
