"""`tosa-jit reduce`."""

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from tosa_jit.cli import SUCCESS, printable
from tosa_jit.cli.arguments import add_inputs, add_json, add_model
from tosa_jit.cli.backend_arguments import add_backend, backend_of, command_line
from tosa_jit.cli.judging import add_test_folder, add_tolerance, load_case, outline, size_of

if TYPE_CHECKING:
    from tosa_jit.conformance.attachment import Attachment
    from tosa_jit.conformance.reduction import Run

_REPORT = "report.txt"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_inputs(parser)
    add_backend(parser, required=True)
    add_test_folder(parser)
    add_tolerance(parser)
    add_json(parser)


def main(args: argparse.Namespace) -> int:
    from tosa_jit.conformance.attachment import Attachment
    from tosa_jit.conformance.construct import Case
    from tosa_jit.conformance.divergence import Tolerance
    from tosa_jit.conformance.reduction import Reduction

    progress = _Progress(Attachment(args.output, args.model))
    case = Case(*load_case(args))
    with backend_of(args) as backend:
        reduction = Reduction(backend, Tolerance(args.atol, args.rtol), progress.observe)
        try:
            best = reduction.reduce(case)
        except KeyboardInterrupt:
            if reduction.best:
                progress.save(reduction.best)
                print(printable(f"interrupted; the best result so far is in {args.output}"), file=sys.stderr)
            raise
    _print_result(best, reduction.runs, args)
    return SUCCESS


class _Progress:
    """Prints a line for each run, and keeps the best one on the disk."""

    def __init__(self, attachment: "Attachment") -> None:
        self._attachment = attachment
        self._saved: Run | None = None

    def observe(self, run: "Run", is_best: bool) -> None:
        outcome = "passes" if run.problem is None else run.problem.kind + ("" if is_best else ", in another way")
        print(f"run {run.number}: {size_of(run.case)}: {outcome}", file=sys.stderr, flush=True)
        if is_best:
            self.save(run)

    def save(self, run: "Run") -> None:
        from tosa_jit.conformance.suite.backends import LOG

        if run is not self._saved:
            self._attachment.write(run.case, {_REPORT: f"{_report(run)}\n".encode(), LOG: run.log})
            self._saved = run


def _report(run: "Run") -> str:
    return printable("\n".join([str(run.problem), *outline(run.case)]))


def _print_result(best: "Run", runs: int, args: argparse.Namespace) -> None:
    assert best.problem
    folder: Path = args.output
    if args.json:
        failure = {"kind": best.problem.kind, "failure": best.problem.message}
        operators = [node.op for node in best.case.operators]
        print(json.dumps({"test": str(folder), "runs": runs, "operators": operators, **failure}))
        return
    print(_report(best))
    print(printable(f"wrote {folder}: {size_of(best.case)}, after {runs} runs"))
    print(printable(f"repeat it with: {command_line(['tosa-jit', 'test', str(folder), '--command', args.command])}"))
