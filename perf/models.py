"""Time the zoo beside the reference model, IREE, LiteRT, ONNX Runtime and OpenVINO."""

import argparse
from collections.abc import Iterable, Mapping
from statistics import geometric_mean

from perf import options, zoo
from perf.engines import OURS, PACKAGES, RUNTIMES, Job
from perf.race import Track, contenders, installed
from perf.report import Row, finish, number, print_table, progress, ratio

# For each rival: the most that one model's ratio counts for, and the target of the geometric mean over the zoo.
_MEANS = {"reference": (float("inf"), 60), "iree": (float("inf"), 4), "best runtime": (3, 2)}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_zoo(parser)
    options.add_engines(parser, list(PACKAGES))
    options.add_timing(parser, rounds=7, seconds=0.06)


def main(args: argparse.Namespace) -> int:
    return run(args, zoo.jobs(args.zoo, args.only), zoo.targets(args.zoo), mean_targets=True)


def run(args: argparse.Namespace, jobs: Iterable[Job], targets: Mapping[str, float], *, mean_targets: bool) -> int:
    versions = installed(args.engines)
    rows: list[Row] = []
    with Track(args.rounds, args.seconds) as track:
        for job in jobs:
            progress(job.name)
            result = track.race(job, contenders(job, list(versions), args.threads))
            seconds = result.seconds()
            rivals = seconds | {"best runtime": min((seconds[x] for x in RUNTIMES if x in seconds), default=0)}
            row: Row = {"name": job.name, "macs": job.macs, "seconds": seconds, "target": targets.get(job.name)}
            row["speedup"] = {rival: ratio(rivals.get(rival), seconds.get(OURS)) for rival in _MEANS}
            row["rounds"] = [who._asdict() | {"seconds": times} for who, times in result.rounds.items()]
            rows.append(row | {"failed": result.failed(), "doubts": result.doubts})
    print(f"Median ms on {args.threads} threads, and how many times faster {OURS} is")
    print_table([_cells(row) for row in rows])
    means = {}
    for rival, (cap, target) in _MEANS.items():
        if ratios := [min(row["speedup"][rival], cap) for row in rows if row["speedup"][rival]]:
            means[rival] = geometric_mean(ratios)
            notes = f", each counted as at most {cap}x" * (cap < float("inf")) + f"; target {target}x" * mean_targets
            mean, least = number(means[rival]), number(min(ratios))
            print(f"Geometric mean against {rival}: {mean}x (least {least}x; {len(ratios)} models{notes})")
    return finish(args, rows, versions=versions, means=means)


def _cells(row: Row) -> dict[str, str]:
    cells = {"model": row["name"], "MMAC": number(row["macs"], 1e-6)}
    cells |= {x: "fails" if x in row["failed"] else number(row["seconds"].get(x), 1e3) for x in PACKAGES}
    cells |= {engine: f"*{cells[engine]}" for engine in row["doubts"]}
    cells |= {f"vs {rival}": number(value, unit="x") for rival, value in row["speedup"].items()}
    reached, target = row["speedup"]["best runtime"], row["target"]
    verdict = ("met" if reached >= target else "short") if reached and target else ""
    return cells | {"target": number(target if reached else None, unit="x"), "": verdict}
