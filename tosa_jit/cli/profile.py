"""`tosa-jit profile`."""

import argparse
import itertools
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tosa_jit.cli import SUCCESS, printable
from tosa_jit.cli.arguments import add_json, add_model, add_threads

if TYPE_CHECKING:
    from tosa_jit.graph.profile import Timing

_NAMED = 3  # operators on each line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("inputs", metavar="INPUT", nargs="*", default=[], help="as for run")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="for the inputs that are not given")
    parser.add_argument("--seconds", type=float, default=1.0, help="how long to measure (default: 1)")
    parser.add_argument("--trace", metavar="FILE", type=Path, help="write a trace that Perfetto opens")
    add_threads(parser)
    add_json(parser)


def main(args: argparse.Namespace) -> int:
    from tosa_jit import api
    from tosa_jit.cli.inputs import gather_inputs
    from tosa_jit.formats.files import write_files
    from tosa_jit.formats.graph_files import naming
    from tosa_jit.graph.profile import peak, profile

    graph = api.load(args.model, entry=args.entry)
    inputs, _ = gather_inputs(graph, args.inputs, args.seed)
    with naming(graph.source):
        model = api.compile(graph, threads=args.threads)
        timings = profile(model, inputs, args.seconds)
    peaks = {kind: peak(kind, model.threads) for kind in {timing.note.operand for timing in timings} if kind}
    steps = [_describe(timing, peaks) for timing in timings]
    if args.trace:
        write_files({args.trace: [json.dumps(_trace(steps)).encode()]})
    if args.json:
        print(
            json.dumps({"threads": model.threads, "peak_gmacs": {k: v / 1e9 for k, v in peaks.items()}, "steps": steps})
        )
        return SUCCESS
    total = sum(step["us"] for step in steps)
    print("step  kernel           us   time  GMAC/s  peak   GB/s threads  operators")
    for index, step in enumerate(steps):
        names = step["operators"]
        listed = ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED} more" if len(names) > _NAMED else "")
        rate = (
            f"{step['gmacs']:7.1f} {step['of_peak']:5.0%} {'':6}" if step["gmacs"] else f"{'':13} {step['gbytes']:6.1f}"
        )
        line = f"{index:4}  {step['kernel']:<9} {step['us']:9.1f} {step['us'] / total:6.1%} {rate} {step['threads']:7}"
        print(printable(f"{line}  {listed}"))
    limits = "".join(f"; the peak for {kind} is {rate / 1e9:.0f} GMAC/s" for kind, rate in sorted(peaks.items()))
    print(f"{total:.1f} us in {len(steps)} steps on {model.threads} thread{'s' * (model.threads > 1)}{limits}")
    return SUCCESS


def _describe(timing: "Timing", peaks: dict[str, float]) -> dict[str, Any]:
    note, seconds = timing.note, timing.seconds
    return {
        "kernel": note.kind,
        "operators": list(note.sources),
        "us": seconds * 1e6,
        "gmacs": note.macs / seconds / 1e9,
        "of_peak": note.macs / seconds / peaks[note.operand] if note.macs else 0.0,
        "gbytes": note.traffic / seconds / 1e9,
        "threads": timing.threads,
        "chunks": timing.chunks,
    }


def _trace(steps: list[dict[str, Any]]) -> dict[str, Any]:
    """The steps end to end, in the Trace Event format."""
    starts = itertools.accumulate((step["us"] for step in steps), initial=0.0)
    events = [
        {"name": step["kernel"], "ph": "X", "ts": start, "dur": step["us"], "pid": 0, "tid": 0, "args": step}
        for start, step in zip(starts, steps, strict=False)
    ]
    return {"traceEvents": events}
