"""`tosa-jit profile`."""

import argparse
import itertools
import json
from operator import itemgetter
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from tosa_jit.cli import SUCCESS, printable
from tosa_jit.cli.arguments import add_json, add_model, add_threads, not_negative
from tosa_jit.cli.wording import counted, some

if TYPE_CHECKING:
    from tosa_jit.graph.runtime.profile import Timing

_Row: TypeAlias = dict[str, Any]  # of a table, as `--json` gives it
_NAMED = 3  # operators on each line
_SLOWEST = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument("inputs", metavar="INPUT", nargs="*", default=[], help="as for run")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="for the inputs that are not given")
    parser.add_argument("--seconds", type=not_negative, default=1.0, help="how long to measure (default: 1)")
    parser.add_argument("--trace", metavar="FILE", type=Path, help="write a trace that Perfetto opens")
    add_threads(parser)
    add_json(parser)


def main(args: argparse.Namespace) -> int:
    from tosa_jit import api
    from tosa_jit.cli.inputs import citing, gather_inputs
    from tosa_jit.formats.files import refuse_to_replace, write_files
    from tosa_jit.graph.runtime.profile import peak

    graph = api.load(args.model, entry=args.entry)
    inputs, origins = gather_inputs(graph, args.inputs, args.seed)
    refuse_to_replace([args.model, *origins.values()], [args.trace] if args.trace else [])
    with citing(graph.source, origins):
        model = api.compile(graph, threads=args.threads)
        timings = model.profile(inputs, args.seconds)
    operands = sorted({timing.step.work.operand for timing in timings} - {""})
    peaks = {operand: peak(operand, model.threads) for operand in operands}
    steps = [_describe(timing, peaks) for timing in timings]
    kernels = _by_kernel(steps)
    if args.trace:
        write_files({args.trace: [json.dumps(_trace(steps)).encode()]})
    if args.json:
        limits = {operand: rate / 1e9 for operand, rate in peaks.items()}
        print(json.dumps({"threads": model.threads, "peak_gmacs": limits, "kernels": kernels, "steps": steps}))
    else:
        _print_report(steps, kernels, peaks, model.threads)
    return SUCCESS


def _print_report(steps: list[_Row], kernels: list[_Row], peaks: dict[str, float], threads: int) -> None:
    total = sum(step["us"] for step in steps)
    _print_steps(steps, total)
    if len(steps) > _SLOWEST:
        print("\nThe slowest steps:")
        _print_steps(sorted(steps, key=lambda step: -step["us"])[:_SLOWEST], total)
    print("\nkernel          steps        us   time")
    for kernel in kernels:
        print(f"{kernel['kernel']:<14} {kernel['steps']:6} {kernel['us']:9.1f} {kernel['us'] / total:6.1%}")
    rates = "".join(f"; the peak for {operand} is {rate / 1e9:.0f} GMAC/s" for operand, rate in peaks.items())
    print(f"\n{total:.1f} us in {counted(len(steps), 'step')} on {counted(threads, 'thread')}{rates}")


def _print_steps(steps: list[_Row], total: float) -> None:
    print("step  kernel                us   time  GMAC/s  peak   GB/s threads  operators")
    for step in steps:
        listed = some(step["operators"], _NAMED)
        time = f"{step['us']:9.1f} {step['us'] / total:6.1%}"
        rate = f"{step['gmacs']:7.1f} {step['of_peak']:5.0%} {'':6}" if step["gmacs"] else f"{step['gbytes']:20.1f}"
        print(printable(f"{step['step']:4}  {step['kernel']:<14} {time} {rate} {step['threads']:7}  {listed}"))


def _describe(timing: "Timing", peaks: dict[str, float]) -> _Row:
    step, work, seconds = timing.step, timing.step.work, timing.seconds
    return {
        "step": timing.number,
        "kernel": step.kernel,
        "operators": list(step.record.sources),
        "us": seconds * 1e6,
        "gmacs": work.macs / seconds / 1e9,
        "of_peak": work.macs / seconds / peaks[work.operand] if work.macs else 0.0,
        "gbytes": work.traffic / seconds / 1e9,
        "threads": timing.threads,
        "chunks": step.chunks,
    }


def _by_kernel(steps: list[_Row]) -> list[_Row]:
    """The slowest first."""
    times: dict[str, list[float]] = {}
    for step in steps:
        times.setdefault(step["kernel"], []).append(step["us"])
    kernels = [{"kernel": kernel, "steps": len(each), "us": sum(each)} for kernel, each in times.items()]
    return sorted(kernels, key=itemgetter("us"), reverse=True)


def _trace(steps: list[_Row]) -> dict[str, Any]:
    """The steps end to end, in the Trace Event format."""
    starts = itertools.accumulate((step["us"] for step in steps), initial=0.0)
    events = [
        {"name": step["kernel"], "ph": "X", "ts": start, "dur": step["us"], "pid": 0, "tid": 0, "args": step}
        for start, step in zip(starts, steps, strict=False)
    ]
    return {"traceEvents": events}
