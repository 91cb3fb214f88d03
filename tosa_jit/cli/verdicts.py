"""What `tosa-jit validate` finds and prints."""

import argparse
import json
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tosa_jit.cli import FINDING, SUCCESS, UNUSABLE, printable, report
from tosa_jit.cli.backend_arguments import target_of
from tosa_jit.cli.wording import counted
from tosa_jit.conformance.target import Target
from tosa_jit.errors import FormatError, InputError, LimitError, RuleError
from tosa_jit.formats.files import read_file, to_text
from tosa_jit.formats.graph_files import format_of, naming, parse_graph
from tosa_jit.graph.validate import CHECKS, Diagnostic, Requirements, requirements
from tosa_jit.ir import Graph

if TYPE_CHECKING:
    from tosa_jit.formats.mlir import Source


@dataclass
class Verdict:
    """What was found in one graph."""

    name: str
    problems: list[Diagnostic]
    needs: Requirements | None


@dataclass
class FileReport:
    path: Path
    verdicts: list[Verdict] = field(default_factory=list)
    errors: list[FormatError | LimitError] = field(default_factory=list)  # why parts of the file were unreadable
    expectations: int = 0
    mismatches: list[str] = field(default_factory=list)


def validate_files(args: argparse.Namespace) -> int:
    target = target_of(args) or Target()
    target = replace(target, level=args.level or target.level)
    status, reports = SUCCESS, []
    for path in args.files:
        found = FileReport(path)
        try:
            with naming(path):
                _examine(found, target, args)
        except (FormatError, LimitError) as error:
            found.errors.append(error)
        invalid = found.mismatches if args.verify_diagnostics else any(each.problems for each in found.verdicts)
        status = max(status, UNUSABLE if found.errors else FINDING if invalid else SUCCESS)
        reports.append(found)
        if not args.json:
            _print(found, args.verify_diagnostics)
    if args.json:
        print(json.dumps([_as_json(found, args.verify_diagnostics) for found in reports], indent=2))
    return status


def _examine(found: FileReport, target: Target, args: argparse.Namespace) -> None:
    data = read_file(found.path)
    if format_of(found.path, data) == "mlir":
        from tosa_jit.formats.mlir import Source

        whole = Source(to_text(data), str(found.path))
        for source in whole.split() if args.split_input_file else [whole]:
            _examine_text(found, source, target, args)
        if not (found.verdicts or found.errors or found.expectations or found.mismatches):
            raise FormatError(f"the text holds no function{f' named {args.entry!r}' if args.entry else ''}")
    elif args.verify_diagnostics:
        raise InputError("--verify-diagnostics needs MLIR text")
    else:
        try:
            graph = parse_graph(data, found.path, args.entry)
        except RuleError as error:  # too broken to become a graph
            problem = Diagnostic(error.rule, "rules", f"breaks rule {error.rule}: {error}")
            found.verdicts.append(Verdict(args.entry or "main", [problem], None))
        else:
            found.verdicts.append(_judge(graph, target, args))


def _examine_text(found: FileReport, source: "Source", target: Target, args: argparse.Namespace) -> None:
    from tosa_jit.formats.mlir.expectations import expectations, mismatches

    outcomes = list(_outcomes(source, target, args))
    verdicts = [outcome for outcome in outcomes if isinstance(outcome, Verdict)]
    errors = [outcome for outcome in outcomes if not isinstance(outcome, Verdict)]
    found.verdicts += verdicts
    if not args.verify_diagnostics:
        found.errors += errors
        return
    # A module's variables are judged with each of its functions, but are expected once.
    problems = [*{(p.location, str(p)): p for verdict in verdicts for p in verdict.problems}.values(), *errors]
    messages = [(getattr(getattr(problem, "location", None), "line", None), str(problem)) for problem in problems]
    expected = list(expectations(source))
    found.expectations += len(expected)
    found.mismatches += mismatches(expected, messages, source.file)


def _outcomes(
    source: "Source", target: Target, args: argparse.Namespace
) -> Iterator[Verdict | FormatError | LimitError]:
    """A verdict or an error for each function, or one error for the whole text."""
    try:
        with naming(source.file):
            program = source.program()
    except FormatError as error:
        yield error
        return
    for name in program.functions:
        try:
            if args.entry in (None, name):
                yield _judge(program.graph(name), target, args)
        except (FormatError, LimitError) as error:
            yield error


def _judge(graph: Graph, target: Target, args: argparse.Namespace) -> Verdict:
    return Verdict(graph.name, target.problems(graph, args.checks or CHECKS), requirements(graph))


def _print(found: FileReport, verifying: bool) -> None:
    for error in found.errors:
        report(error)
    lines = found.mismatches.copy()
    if verifying and not found.errors:
        outcome = counted(len(lines), "mismatch", "mismatches") if lines else "all met"
        lines.append(f"{found.path}: {counted(found.expectations, 'expectation')}, {outcome}")
    for verdict in [] if verifying else found.verdicts:
        lines += [str(problem) if problem.location else f"{found.path}: {problem}" for problem in verdict.problems]
        outcome = counted(len(verdict.problems), "problem") if verdict.problems else "valid"
        function = f" @{verdict.name}" if len(found.verdicts) > 1 else ""
        lines.append(f"{found.path}{function}: {outcome}{f'; needs {verdict.needs}' if verdict.needs else ''}")
    for line in lines:
        print(printable(line))


def _as_json(found: FileReport, verifying: bool) -> dict[str, Any]:
    graphs = [
        {
            "name": verdict.name,
            "problems": [problem.as_json() for problem in verdict.problems],
            "needs": verdict.needs and verdict.needs._asdict() | {"version": str(verdict.needs.version)},
        }
        for verdict in found.verdicts
    ]
    verified = {"expectations": found.expectations, "mismatches": found.mismatches} if verifying else {}
    return {"file": str(found.path), "errors": [*map(str, found.errors)], "graphs": graphs, **verified}
