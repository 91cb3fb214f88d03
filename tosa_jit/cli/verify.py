"""`tosa-jit verify`: judge an implementation's result files for one test."""

import argparse
import json
from pathlib import Path
from typing import Any

from tosa_jit.cli import FINDING, SUCCESS, printable
from tosa_jit.cli.arguments import add_json
from tosa_jit.cli.wording import for_json
from tosa_jit.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("test", type=Path, metavar="TEST", help="a test folder or its desc.json")
    parser.add_argument(
        "results",
        nargs="+",
        metavar="RESULT",
        help="a .npy file for each output in order, or NAME=FILE.npy, or one folder that holds the test's ofm_files",
    )
    parser.add_argument("--reference", type=Path, metavar="FILE", help="the precise result, in place of the test's")
    parser.add_argument("--bounds", type=Path, metavar="FILE", help="the bounds tensor that goes with --reference")
    add_json(parser)


def main(args: argparse.Namespace) -> int:
    from tosa_jit.conformance.suite.folder import Folder
    from tosa_jit.formats.npy import read_npy

    test = Folder(args.test)
    if test.expected_error:
        raise InputError(f"{test.desc_file}: this test must be refused, so it has no results to verify")
    files = _result_files(args.results, test.output_files)
    if (args.reference and len(files) > 1) or (args.bounds and not args.reference):
        raise InputError("--reference is for a single result, given as NAME=FILE.npy, and --bounds needs --reference")
    results = {name: read_npy(file, mapped=True) for name, file in files.items()}
    verdicts = {name: test.verify(name, x, args.reference, args.bounds, results) for name, x in results.items()}
    if args.json:
        print(json.dumps({name: _as_json(failure) for name, failure in verdicts.items()}))
    else:
        for name, failure in verdicts.items():
            print(printable(f"{name}: {failure or 'passed'}"))
    return FINDING if any(verdicts.values()) else SUCCESS


def _result_files(given: list[str], outputs: dict[str, Path]) -> dict[str, Path]:
    if len(given) == 1 and Path(given[0]).is_dir():
        return {name: Path(given[0], file.name) for name, file in outputs.items()}
    if all("=" in text and not Path(text).exists() for text in given):
        files = {name: Path(file) for name, _, file in (text.partition("=") for text in given)}
        if len(files) < len(given):
            raise InputError(f"an output is named twice in {' '.join(given)}")
        return files
    if len(given) != len(outputs):
        raise InputError(f"expected a result for each of the outputs {', '.join(outputs)}, but got {len(given)}")
    return dict(zip(outputs, map(Path, given), strict=True))


def _as_json(failure: Any) -> dict[str, Any]:
    fields = failure._asdict() if failure else {}
    return {"passed": not failure, **{key: for_json(value) for key, value in fields.items()}}
