"""Time pairs of graphs that compute the same thing in two ways, each also at ten times its size."""

import argparse
import statistics
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import tosa_jit
from perf import options
from perf.checks import unequal
from perf.cliffs import layouts, products, reductions, state, windows  # noqa: F401 - importing them fills the table
from perf.cliffs.pairs import PAIRS, Pair, Way
from perf.engines import OURS, Array
from perf.report import Row, finish, number, print_table, progress
from perf.worker import median_seconds
from tosa_jit import oracle

_SCALES = 1, 10
_SETTLING_SECONDS = 0.15  # to outlast the oracle's spinning BLAS threads


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_timing(parser, rounds=5, seconds=0.01)


def _prepare(way: Way, threads: int) -> Callable[[], dict[str, Array]]:
    model = tosa_jit.compile(way.graph, threads=threads)
    return partial(model.run, way.arrays, out=way.out) if way.out else partial(model.run, way.arrays)


def _fault(ways: Sequence[Way], calls: Sequence[Callable[[], Any]]) -> str | None:
    """The first output of each way must be what the oracle gives for the first way, in any shape."""
    expected = ways[0].result(oracle.run(ways[0].graph, ways[0].arrays))
    for place, way, call in zip(("first", "second"), ways, calls, strict=True):
        if fault := unequal([way.result(call())], [expected]):
            return f"wrong output of the {place} way: {fault}"
    return None


def _measure(name: str, pair: Pair, scale: int, args: argparse.Namespace) -> Row:
    row: Row = {"name": name, "scale": scale, "limit": pair.limit, "seconds": [None, None], "gap": None}
    ways = pair.ways(scale)
    calls = [_prepare(way, args.threads) for way in ways]
    if fault := _fault(ways, calls):
        return row | {"failed": {OURS: fault}}
    median_seconds(calls[0], _SETTLING_SECONDS)
    rounds = [[median_seconds(call, args.seconds) for call in calls] for _ in range(args.rounds)]
    ratio = statistics.median(second / first for first, second in rounds) / pair.share
    return row | {"seconds": [*map(statistics.median, zip(*rounds, strict=True))], "gap": max(ratio, 1 / ratio)}


def main(args: argparse.Namespace) -> int:
    rows = []
    for name in options.chosen(PAIRS, args.only):
        progress(name)
        rows += [_measure(name, PAIRS[name], scale, args) for scale in _SCALES]
    timed = sorted((row for row in rows if row["gap"]), key=lambda row: row["limit"] / row["gap"])
    print(f"Median microseconds on {args.threads} threads; worst gaps first")
    print_table([_cells(row) for row in timed])
    print(f"{sum(row['gap'] <= row['limit'] for row in timed)} of {len(rows)} are within their limits")
    return finish(args, rows)


def _cells(row: Row) -> dict[str, str]:
    first, second = (number(seconds, 1e6) for seconds in row["seconds"])
    gap, limit = (number(row[key], unit="x") for key in ("gap", "limit"))
    return {
        "pair": row["name"],
        "size": f"{row['scale']}x",
        "first": first,
        "second": second,
        "gap": gap,
        "limit": limit,
    }
