"""Time the working tree beside a git revision, and fail if it is slower."""

import argparse
import io
import subprocess
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from statistics import geometric_mean, median

from perf import networks, operators, options, zoo
from perf.engines import OURS, Contender, Job
from perf.race import ROOT, Track
from perf.report import Row, finish, number, print_table, progress

_ATTEMPTS = 3  # a process can be unlucky in its addresses or its cores, so a slowdown must recur in fresh ones


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("revision", metavar="REV")
    parser.add_argument("--suite", choices=["models", "networks", "operators"], default="models")
    tolerance = "the slowdown to let pass (default: %(default)s)"
    parser.add_argument("--tolerance", type=options.positive(float), default=0.05, help=tolerance)
    options.add_zoo(parser)
    options.add_timing(parser, rounds=15, seconds=0.04)


def is_slower(ratios: Sequence[float], tolerance: float) -> bool:
    """Whether three quarters of the rounds exceed the tolerance. Each ratio is of two adjacent turns."""
    return sum(ratio > 1 + tolerance for ratio in ratios) >= 0.75 * len(ratios)


def _export(revision: str, folder: str) -> None:
    command = ["git", "archive", "--format=zip", "--end-of-options", revision, "tosa_jit"]
    done = subprocess.run(command, cwd=ROOT, capture_output=True)
    if done.returncode:
        raise SystemExit(f"cannot read tosa_jit at {revision}: {done.stderr.decode(errors='replace').strip()}")
    zipfile.ZipFile(io.BytesIO(done.stdout)).extractall(folder)


def _jobs(args: argparse.Namespace) -> Iterator[Job]:
    if args.suite == "models":
        return zoo.jobs(args.zoo, args.only)
    return networks.jobs(args.only) if args.suite == "networks" else operators.jobs(args.only)


def _attempt(track: Track, job: Job, folder: str, args: argparse.Namespace) -> Row:
    sides = {OURS: Contender(OURS, args.threads, str(ROOT)), "revision": Contender(OURS, args.threads, folder)}
    result = track.race(job, list(sides.values()))
    times = {side: result.rounds[who] for side, who in sides.items() if who in result.rounds}
    ratios = [] if result.failures else [new / old for new, old in zip(*times.values(), strict=True)]
    return {
        "name": job.name,
        "seconds": {side: median(rounds) for side, rounds in times.items()},
        "ratio": median(ratios) if ratios else None,
        "slower": bool(ratios) and is_slower(ratios, args.tolerance),
        "failed": {side: result.failures[who] for side, who in sides.items() if who in result.failures},
    }


def main(args: argparse.Namespace) -> int:
    rows = []
    with tempfile.TemporaryDirectory() as folder, Track(args.rounds, args.seconds) as track:
        _export(args.revision, folder)
        for job in _jobs(args):
            progress(job.name)
            row = _attempt(track, job, folder, args)
            for _ in range(_ATTEMPTS - 1):
                if row["slower"]:
                    with Track(args.rounds, args.seconds) as fresh:
                        row = _attempt(fresh, job, folder, args)
            rows.append(row)
    print_table([_cells(row) for row in rows])
    slower, ratios = sum(row["slower"] for row in rows), [row["ratio"] for row in rows if row["ratio"]]
    mean = number(geometric_mean(ratios) if ratios else None, unit="x")
    print(f"{slower} of {len(ratios)} are slower than at {args.revision}; geometric mean of the times: {mean}")
    return finish(args, rows, revision=args.revision) or int(slower > 0 or not ratios)


def _cells(row: Row) -> dict[str, str]:
    old, new = (number(row["seconds"].get(side), 1e3) for side in ("revision", OURS))
    cells = {"name": row["name"], "revision ms": old, "working tree ms": new, "time": number(row["ratio"], unit="x")}
    return cells | {"": "SLOWER" if row["slower"] else ""}
