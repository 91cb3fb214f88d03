"""The options that commands share."""

import argparse
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from perf.race import ROOT

ZOO = ROOT.parent / "shared" / "zoo"


def positive(kind: Callable[[str], float]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not 0 < kind(text) < float("inf"):
            raise argparse.ArgumentTypeError(f"must be above 0, but is {text}")
        return kind(text)

    return number


def add_timing(parser: argparse.ArgumentParser, rounds: int, seconds: float) -> None:
    default = " (default: %(default)s)"
    parser.add_argument("-k", "--only", nargs="+", default=[], metavar="TEXT", help="only names that hold one of these")
    parser.add_argument("--threads", type=positive(int), default=2, help="of every engine" + default)
    parser.add_argument("--rounds", type=positive(int), default=rounds, help="turns of each engine" + default)
    parser.add_argument("--seconds", type=positive(float), default=seconds, help="length of a turn" + default)
    parser.add_argument("--json", type=Path, metavar="FILE", help="write the results here too")


def add_engines(parser: argparse.ArgumentParser, choices: Sequence[str], default: Sequence[str] = ()) -> None:
    default = default or choices
    parser.add_argument("--engines", nargs="+", choices=choices, default=default, help=f"default: {' '.join(default)}")


def add_zoo(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--zoo", type=Path, default=ZOO, metavar="DIR", help="default: ../shared/zoo")


def chosen(names: Iterable[str], only: Sequence[str]) -> list[str]:
    found = [name for name in names if not only or any(text.lower() in name.lower() for text in only)]
    if not found:
        raise SystemExit(f"no name holds {' or '.join(only)}")
    return found
