"""Time every operator, small and large, in each type, beside numpy, a copy of its bytes and the machine's peak."""

import argparse
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

import ml_dtypes

import tosa_jit
from perf import options
from perf.cases import cases
from perf.checks import unequal
from perf.engines import OURS, Array, Job
from perf.equivalents import has_equivalent
from perf.race import Track, contenders, installed
from perf.report import Row, count_macs, finish, number, print_table, progress, ratio
from tosa_jit import oracle

_DENSE_SECONDS = 0.1  # to outlast the oracle's spinning BLAS threads, and the second core's slow start
_LARGE_SECONDS = 0.03
_CACHED_PART = 16  # of a large case's data, which then fits the second-level cache
_PEAKS = {"fp32": "f32", "i8-i32": "int8", "i8-i4-i32": "int8"}
# Each measure is a speed relative to its yardstick. Large cases should reach these.
_TARGETS = {"of peak": 0.8, "of fp32": 1 / 1.3, "of copy": 0.6, "vs numpy": 1, "vs reference": 10}
_BOUND_BY_ARITHMETIC = 0.7  # this share of the speed in the cache excuses a case from matching a copy


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_engines(parser, [OURS, "numpy", "copy", "reference"], [OURS, "numpy", "copy"])
    options.add_timing(parser, rounds=3, seconds=0.003)


def jobs(only: Sequence[str]) -> Iterator[Job]:
    builders = dict(cases())
    with tempfile.TemporaryDirectory() as scratch:
        for name in options.chosen(builders, only):
            graph, inputs = builders[name]()
            tosa_jit.save(graph, file := Path(scratch, "case.tosa"))
            expected = list(oracle.run(graph, inputs).values())
            yield Job(name, file, inputs, partial(_check, expected), count_macs(graph))


def _check(expected: Sequence[Array], engine: str, outputs: Sequence[Array]) -> str | None:
    if engine == "copy":
        return None
    kind = expected[-1].dtype
    return unequal(outputs, expected, 0 if kind.kind in "biu" else max(1e-4, 2 * float(ml_dtypes.finfo(kind).eps)))


def _cached_seconds(build: Callable[..., tuple[tosa_jit.Graph, list[Array]]]) -> float:
    """What one thread would take for a large case if memory cost nothing: a part of it, timed in the cache."""
    graph, inputs = build(part=_CACHED_PART)
    return _CACHED_PART * sum(step.seconds for step in tosa_jit.compile(graph, threads=1).profile(inputs, 0.005))


def main(args: argparse.Namespace) -> int:
    from tosa_jit.graph.runtime.profile import peak

    versions, measured_peak = installed(args.engines), cache(partial(peak, threads=args.threads))
    rows: list[Row] = []
    builders = dict(cases())
    with Track(args.rounds, args.seconds) as track:
        for job in jobs(args.only):
            progress(job.name)
            op, types, *_ = job.name.split()
            dense = bool(job.macs) and op != "DEPTHWISE_CONV2D"
            large = " large" in job.name
            absent = {"numpy": not has_equivalent(tosa_jit.load(job.graph)), "copy": dense}
            track.seconds = max(args.seconds, (_DENSE_SECONDS if dense else _LARGE_SECONDS) * large)
            result = track.race(job, contenders(job, [x for x in versions if not absent.get(x)], args.threads))
            row: Row = {"name": job.name, "macs": job.macs, "seconds": result.seconds(), "failed": result.failed()}
            row["cached"] = _cached_seconds(builders[job.name]) / args.threads if large and not dense else None
            rows.append(row | {"peak": measured_peak(_PEAKS[types]) if dense and types in _PEAKS else None})
    ours = {row["name"]: row["seconds"].get(OURS) for row in rows}
    for row in rows:
        row["measures"] = measures = _measures(row, ours)
        excused = ("of cached", "of copy" if (measures["of cached"] or 0) >= _BOUND_BY_ARITHMETIC else "")
        shares = [value / _TARGETS[key] for key, value in measures.items() if value and key not in excused]
        row["of target"] = min(shares, default=None) if " large" in row["name"] else None
    rows.sort(key=lambda row: (row["of target"] or float("inf"), row["measures"]["vs numpy"] or float("inf")))
    print(f"Median microseconds on {args.threads} threads, and our speed over each yardstick's; worst gaps first")
    print_table([_cells(row) for row in rows])
    judged = [row["of target"] >= 1 for row in rows if row["of target"]]
    targets = ", ".join(f"{number(target)} {key}" for key, target in _TARGETS.items())
    print(f"{sum(judged)} of {len(judged)} large cases meet their targets: {targets}")
    return finish(args, rows, versions=versions)


def _measures(row: Row, ours: dict[str, float | None]) -> dict[str, float | None]:
    (op, _, rest), seconds = row["name"].split(maxsplit=2), row["seconds"]
    narrow = row["peak"] is None and row["macs"] and op != "DEPTHWISE_CONV2D"
    yardsticks = {
        "of peak": ratio(row["macs"], row["peak"]),
        "of fp32": ours.get(f"{op.removesuffix('_BLOCK_SCALED')} fp32 {rest}") if narrow else None,
        "of copy": seconds.get("copy"),
        "of cached": row["cached"],
        "vs numpy": seconds.get("numpy"),
        "vs reference": seconds.get("reference"),
    }
    return {key: ratio(taken, seconds.get(OURS)) for key, taken in yardsticks.items()}


def _cells(row: Row) -> dict[str, str]:
    taken = row["seconds"].get(OURS)
    cells = {"case": row["name"], "us": number(taken, 1e6), "GMAC/s": number(ratio(row["macs"], taken), 1e-9)}
    for key, value in (row["measures"] | {"of target": row["of target"]}).items():
        cells[key] = number(value, 100, "%") if key.startswith("of") else number(value, unit="x")
    return cells
