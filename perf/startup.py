"""Time start-up and the cost of a call, and how speed scales with threads and with the size of the graph."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

import numpy as np

import tosa_jit
from perf import options, probes, zoo
from perf.checks import unequal
from perf.engines import OURS, Contender, Job
from perf.race import ROOT, Result, Track, contenders, installed
from perf.report import Row, finish, number, print_table, progress, ratio

_LARGE_MACS = 100e6
_BUSY = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(100_000))"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_zoo(parser)
    options.add_timing(parser, rounds=5, seconds=0.06)
    parser.add_argument("--parts", nargs="+", choices=list(_PARTS), default=list(_PARTS), help="default: all")
    parser.add_argument(
        "--model", default="tflite_mobilenet_v2_int8", help="for cli, idle and callers (default: %(default)s)"
    )
    sizes = [1000, 10_000, 100_000]
    parser.add_argument("--sizes", nargs="+", type=options.positive(int), default=sizes, help="operators, for growth")


def _row(name: str, value: float | None, unit: str, least: float | None = None, most: float | None = None) -> Row:
    """One measurement. Its target is `least` or `most`, if it has one."""
    return {"name": name, "value": value, "unit": unit, "least": least, "most": most}


def _python(*arguments: object, **environment: str) -> tuple[float, str]:
    """The seconds that a new Python process takes, and what it prints."""
    command, start = [sys.executable, *map(str, arguments)], perf_counter()
    done = subprocess.run(command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"{' '.join(command)} failed:\n{done.stderr}")
    return perf_counter() - start, done.stdout


def _cli(args: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    def command(job: Job) -> list[object]:
        inputs = [job.graph.with_name(f"input_{index}.npy") for index in range(len(job.inputs))]
        return ["-m", "tosa_jit", "run", job.graph, *inputs, "--threads", args.threads]

    cache = {"TOSA_JIT_CACHE_DIR": str(scratch / "cache")}
    yield _row(
        "tosa-jit run, empty cache", _python(*command(next(zoo.jobs(args.zoo, [args.model]))), **cache)[0], " s", most=5
    )
    for job in zoo.jobs(args.zoo, args.only or ["int8"]):
        _python(*command(job), **cache)
        pairs = [(_python(*command(job), **cache)[0], _python("-c", "import numpy")[0]) for _ in range(args.rounds)]
        warm, numpy = map(median, zip(*pairs, strict=True))
        yield _row(f"tosa-jit run again, over importing numpy ({warm:.3f} s): {job.name}", warm / numpy, "x", most=2.5)


def _execute(args: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    engines = ["execute", *installed(["reference"])]
    with Track(args.rounds, args.seconds) as track:
        for job in zoo.jobs(args.zoo, args.only):
            if job.macs > _LARGE_MACS:
                result = track.race(job, contenders(job, engines, args.threads))
                ours, theirs = map(result.seconds().get, ["execute", "reference"])
                yield _row(f"execute from bytes: {job.name}", ours, " s") | {"failed": result.failed()}
                yield _row(
                    f"execute from bytes, speed over the reference: {job.name}", ratio(theirs, ours), "x", least=2
                )


def _trivial(args: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    b, array = tosa_jit.Builder(), np.ones(4, np.float32)
    x = b.input("x", tosa_jit.DType.FP32, array.shape)
    tosa_jit.save(b.build(b.add(x, x)), file := scratch / "trivial.tosa")
    job = Job("trivial", file, [array], lambda _, outputs: unequal(outputs, [2 * array]))
    with Track(args.rounds, args.seconds) as track:
        result = track.race(job, [Contender(OURS, args.threads)])
    taken = ratio(result.seconds().get(OURS), 1e-6)
    yield _row("model.run of one small ADD", taken, " us", most=3) | {"failed": result.failed()}


def _threads(args: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    pair = [Contender(OURS, 1), Contender(OURS, args.threads)]

    def gain(name: str, result: Result, least: float) -> Row:
        value = ratio(*(median(result.rounds.get(who, [0])) for who in pair))
        failed = {who.engine: reason for who, reason in result.failures.items()}
        return _row(f"{args.threads} threads over one{name}", value, "x", least) | {"failed": failed}

    with Track(args.rounds, args.seconds) as track:
        for job in zoo.jobs(args.zoo, args.only):
            yield gain(f": {job.name}", track.race(job, pair), 1.7 if job.macs > _LARGE_MACS else 1)
            with subprocess.Popen([sys.executable, "-c", _BUSY]) as busy:
                try:
                    result = track.race(job, pair)
                finally:
                    busy.kill()
            yield gain(f", beside a busy process: {job.name}", result, 1)


def _idle(args: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    graph = next(zoo.jobs(args.zoo, [args.model])).graph
    share = _probe("idle", args, graph)
    yield _row("share of a core when idle", 100 * share, "%", most=1)


def _probe(name: str, args: argparse.Namespace, argument: object) -> Any:
    return json.loads(_python("-m", "perf.probes", name, args.threads, argument)[1])


def _ops(args: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    yield _row("a call of ops.conv2d, more than model.run", 1e6 * _probe("ops", args, "-"), " us", most=15)


def _callers(args: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    graph = next(zoo.jobs(args.zoo, [args.model])).graph
    yield _row(f"{args.threads} callers of a one-thread model over one", _probe("callers", args, graph), "x", least=1.7)


def _memory(args: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    for job in zoo.jobs(args.zoo, args.only):
        if job.macs > _LARGE_MACS or job.name == args.model:
            _probe("memory", args, job.graph)  # fills the cache, or Numba would count too
            found = _probe("memory", args, job.graph)
            held = None if found["held"] is None else max(found["held"] - found["arena"] - found["winograd"], 1)
            name = f"memory over {found['weights'] / 2**20:.1f} MiB of weights, less arena and Winograd: {job.name}"
            yield _row(name, ratio(held, max(found["weights"], 1)), "x", most=1.25)


def _growth(args: argparse.Namespace, scratch: Path) -> Iterator[Row]:
    each = []
    for size in args.sizes:
        tosa_jit.save(probes.chain(size), file := scratch / "chain.tosa")
        tosa_jit.compile(probes.chain(100), threads=args.threads)  # or the probe's peak memory would be Numba's
        found = _probe("growth", args, file)
        each.append({key: ratio(value, size) for key, value in found.items()})
        yield _row(f"compile {size:,} operators: time", found["seconds"], " s")
        yield _row(f"compile {size:,} operators: memory", ratio(found["bytes"], 2**20), " MiB")
        for key in found if len(each) > 1 else ():
            name = f"compile {size:,} operators: {key} for each, over the size before"
            yield _row(name, ratio(each[-1][key], each[-2][key]), "x", most=1.5)


_PARTS = {
    part.__name__[1:]: part for part in (_cli, _execute, _trivial, _threads, _idle, _ops, _callers, _memory, _growth)
}


def main(args: argparse.Namespace) -> int:
    rows: list[Row] = []
    for part in args.parts:
        progress(part)
        with tempfile.TemporaryDirectory() as scratch:
            rows += _PARTS[part](args, Path(scratch))
    print_table([_cells(row) for row in rows])
    return finish(args, rows)


def _cells(row: Row) -> dict[str, str]:
    value, unit, least, most = row["value"], row["unit"], row["least"], row["most"]
    target = f">= {least}{unit}" if least else f"<= {most}{unit}" if most else ""
    verdict = "" if value is None or not target else "met" if (value >= least if least else value <= most) else "short"
    return {"measure": row["name"], "value": number(value, unit=unit), "target": target, "": verdict}
