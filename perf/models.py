"""Time a folder of models beside the reference model, IREE, LiteRT, ONNX Runtime and OpenVINO."""

import argparse
from collections.abc import Iterable, Mapping, Sequence
from statistics import geometric_mean

from perf import options, zoo
from perf.engines import OURS, PACKAGES, RUNTIMES, Job
from perf.race import Result, Track, contenders, fill_caches, installed
from perf.report import Row, finish, number, print_table, progress, ratio

BEST = "best runtime"
_RIVALS = ("reference", "iree", BEST)
_CAPS = {BEST: 3}  # the most that one model's ratio counts for in a mean
_ZOO_MEAN_TARGETS = {"reference": 60, "iree": 4, BEST: 2}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_zoo(parser)
    options.add_engines(parser, list(PACKAGES))
    options.add_timing(parser, rounds=7, seconds=0.06)


def main(args: argparse.Namespace) -> int:
    mean_targets = _ZOO_MEAN_TARGETS if args.zoo.resolve() == options.ZOO.resolve() else {}
    return run(args, zoo.jobs(args.zoo, args.only), zoo.targets(args.zoo), mean_targets)


def run(
    args: argparse.Namespace, jobs: Iterable[Job], targets: Mapping[str, float], mean_targets: Mapping[str, float]
) -> int:
    """`targets` are speeds over the best runtime's, by model. `mean_targets` are geometric means, by rival."""
    versions = installed(args.engines)
    rows = []
    for job in jobs:
        progress(job.name)
        entrants = contenders(job, list(versions), args.threads)
        fill_caches(job, entrants)
        with Track(args.rounds, args.seconds) as track:  # new processes, so that their peak memory is this job's
            rows.append(_row(job, track.race(job, entrants)) | {"target": targets.get(job.name)})
    print_table(list(map(_memory_cells, rows)), "Peak resident memory in MiB")
    print_table([_token_cells(row) for row in rows if row["tokens_per_second"]], "Tokens a second")
    title = f"Median ms on {args.threads} threads, and how many times faster {OURS} is"
    print_table(list(map(_time_cells, rows)), title)
    return finish(args, rows, versions=versions, means=_report_means(rows, mean_targets))


def _row(job: Job, result: Result) -> Row:
    seconds = result.seconds()
    rivals = seconds | {BEST: min((seconds[engine] for engine in RUNTIMES if engine in seconds), default=0)}
    return {
        "name": job.name,
        "macs": job.macs,
        "seconds": seconds,
        "speedup": {rival: ratio(rivals.get(rival), seconds.get(OURS)) for rival in _RIVALS},
        "peak_bytes": {engine: result.peak_bytes[who] for engine, who in result.fastest().items()},
        "tokens_per_second": {engine: 1 / taken for engine, taken in seconds.items()} if job.decodes_a_token else {},
        "rounds": [who._asdict() | {"seconds": times} for who, times in result.rounds.items()],
        "failed": result.failed(),
        "doubts": result.doubts,
    }


def _report_means(rows: Sequence[Row], targets: Mapping[str, float]) -> dict[str, float]:
    means = {}
    for rival in _RIVALS:
        ratios = [row["speedup"][rival] for row in rows if row["speedup"][rival]]
        if not ratios:
            continue
        means[rival] = geometric_mean(min(value, _CAPS.get(rival, value)) for value in ratios)
        notes = f"least {number(min(ratios))}x; {len(ratios)} models"
        if rival in _CAPS:
            notes += f", each counted as at most {_CAPS[rival]}x"
        if rival in targets:
            notes += f"; target {targets[rival]}x"
        print(f"Geometric mean against {rival}: {number(means[rival])}x ({notes})")
    return means


def _by_engine(figures: Mapping[str, float | None], scale: float = 1) -> dict[str, str]:
    return {engine: number(figures.get(engine), scale) for engine in PACKAGES}


def _memory_cells(row: Row) -> dict[str, str]:
    peaks = row["peak_bytes"]
    share = number(ratio(peaks.get(OURS), peaks.get("onnxruntime")), unit="x")
    return {"model": row["name"], **_by_engine(peaks, 2**-20), "ours over onnxruntime": share}


def _token_cells(row: Row) -> dict[str, str]:
    return {"model": row["name"], **_by_engine(row["tokens_per_second"])}


def _time_cells(row: Row) -> dict[str, str]:
    cells = {"model": row["name"], "MMAC": number(row["macs"], 1e-6), **_by_engine(row["seconds"], 1e3)}
    cells |= dict.fromkeys(row["failed"], "fails")
    cells |= {engine: f"*{cells[engine]}" for engine in row["doubts"]}
    cells |= {f"vs {rival}": number(value, unit="x") for rival, value in row["speedup"].items()}
    reached, target = row["speedup"][BEST], row["target"]
    verdict = ("met" if reached >= target else "short") if reached and target else ""
    return cells | {"target": number(target if reached else None, unit="x"), "": verdict}
