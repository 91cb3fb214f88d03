"""`tosa-jit materialize`: give lazy tests their files."""

import argparse
import json
from pathlib import Path

from tosa_jit.cli import SUCCESS
from tosa_jit.cli.arguments import add_json
from tosa_jit.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="a suite or a test folder, changed in place"
    )
    add_json(parser)


def main(args: argparse.Namespace) -> int:
    from tosa_jit.conformance.generate.writer import materialize
    from tosa_jit.conformance.suite.folder import Folder
    from tosa_jit.conformance.suite.runner import find_tests
    from tosa_jit.formats.graph_files import naming

    for path in args.paths:
        if not any(isinstance(test, Folder) for test in find_tests([path])):
            raise InputError(f"{path}: no tests: expected a desc.json in or below it")
    counts = {"materialized": 0, "complete": 0}
    for test in find_tests(args.paths):
        if isinstance(test, Folder):
            with naming(test.desc_file):  # it is read again, so that no file outside its own folder is written
                counts["materialized" if materialize(Folder(test.desc_file)) else "complete"] += 1
    print(
        json.dumps(counts) if args.json else "{materialized} materialized, {complete} already complete".format(**counts)
    )
    return SUCCESS
