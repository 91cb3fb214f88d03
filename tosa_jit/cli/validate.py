"""`tosa-jit validate`."""

import argparse
from pathlib import Path
from typing import Any

from tosa_jit.cli.arguments import add_entry, add_json, add_split


def add_arguments(parser: argparse.ArgumentParser) -> None:
    names: dict[str, Any] = {"type": lambda text: text.split(","), "action": "extend", "metavar": "NAME[,NAME]"}
    parser.add_argument("files", metavar="FILE", type=Path, nargs="+", help=".tosa, .json or .mlir")
    parser.add_argument("--level", type=str.lower, choices=["8k", "none"], default="8k", help="default: 8k")
    parser.add_argument("--profile", **names, help="pro_int or pro_fp; default: both")
    parser.add_argument("--extension", **names, help="such as int16; default: all, or none if a profile is given")
    parser.add_argument("--checks", **names, help="any of level, types, rules; default: all")
    parser.add_argument("--verify-diagnostics", action="store_true", help="compare with expected-error comments")
    add_split(parser)
    add_entry(parser)
    add_json(parser)


def main(args: argparse.Namespace) -> int:
    from tosa_jit.cli.verdicts import validate_files

    return validate_files(args)
