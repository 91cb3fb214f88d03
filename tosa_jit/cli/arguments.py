"""Options that several commands share."""

import argparse
import math
from contextlib import suppress
from pathlib import Path

MODEL_FILE = "a .tosa, .json, .mlir, .tflite or .pte file"


def add_model(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", type=Path, help=MODEL_FILE)
    add_entry(parser)


def add_entry(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--entry", metavar="NAME", help="the MLIR function, flatbuffer region or .pte method to read")


def add_split(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--split-input-file", action="store_true", help="take MLIR in chunks, between lines of // -----"
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="report as JSON")


def add_threads(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--threads", type=int, metavar="N", help="default: every core that this process may use")


def add_inputs(parser: argparse.ArgumentParser) -> None:
    inputs = "FILE.npy in the graph's order, NAME=FILE.npy, or one FILE.npz"
    parser.add_argument("inputs", metavar="INPUT", nargs="*", default=[], help=inputs)
    parser.add_argument("--seed", type=int, metavar="N", help="generate the inputs that are not given")


def add_scheduler(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on the workers of this Dask scheduler")


def not_negative(text: str) -> float:
    """The type of an option that takes a finite number, from 0 up."""
    with suppress(ValueError):
        if 0 <= float(text) < math.inf:
            return float(text)
    raise argparse.ArgumentTypeError(f"expected a number that is 0 or more, found {text!r}")
