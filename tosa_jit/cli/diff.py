"""`tosa-jit diff`."""

import argparse
import json
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tosa_jit.cli import FINDING, SUCCESS, printable
from tosa_jit.cli.arguments import add_inputs, add_json, add_model
from tosa_jit.cli.judging import add_tolerance, load_case, subject
from tosa_jit.cli.wording import for_json, some
from tosa_jit.errors import InputError

if TYPE_CHECKING:
    from tosa_jit.conformance.divergence import Verdict
    from tosa_jit.formats.dumps import Dumps

_DEFAULT_PLOT = Path("diff.png")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_inputs(parser)
    dumped = "the other implementation's tensors, as NAME.npy or raw NAME.bin"
    parser.add_argument("--against", metavar="DIR", type=Path, required=True, help=dumped)
    add_tolerance(parser)
    drawn = f"draw the error by layer, as .png, .svg or .pdf (default: {_DEFAULT_PLOT})"
    parser.add_argument("--plot", metavar="FILE", type=Path, nargs="?", const=_DEFAULT_PLOT, help=drawn)
    add_json(parser)


def main(args: argparse.Namespace) -> int:
    from tosa_jit.cli.plot import check_plot, draw
    from tosa_jit.conformance.divergence import Tolerance, judge
    from tosa_jit.formats.dumps import Dumps

    if args.plot:
        check_plot(args.plot, is_named=args.plot is not _DEFAULT_PLOT)
    graph, inputs = load_case(args)
    dumps = Dumps(args.against, graph)
    verdicts = list(judge(graph, inputs, dumps.read, Tolerance(args.atol, args.rtol)))
    if not any(x.value in graph.outputs or (x.node and x.value.data is None) for x in verdicts):
        raise InputError(f"{args.against}: none of these results can be judged; dump those of other operators too")
    print(json.dumps(_as_json(verdicts, dumps)) if args.json else printable("\n".join(_report(verdicts, dumps))))
    if args.plot:
        draw(verdicts, args.plot, args.model.name)
    if any(verdict.failure for verdict in verdicts):
        return FINDING
    _require_a_verdict(verdicts, dumps)
    return SUCCESS


def _require_a_verdict(verdicts: list["Verdict"], dumps: "Dumps") -> None:
    """That nothing diverges is a success only if what the user meant to compare has been compared."""
    if dumps.missing_outputs and dumps.unused:
        name, file = next(iter(dumps.missing_outputs.items()))
        raise InputError(f"the output '{name}' was not compared: there is no {file}, but there is {some(dumps.unused)}")
    if undecided := next((verdict for verdict in verdicts if verdict.undecided), None):
        raise InputError(
            f"{subject(undecided)} is far from the specification's result, at an SQNR of {undecided.total.sqnr:.1f} dB,"
            " but no useful bound reaches it: dump more of the tensors before it, or give --atol and --rtol"
        )


def _report(verdicts: list["Verdict"], dumps: "Dumps") -> list[str]:
    lines = _table([verdict for verdict in verdicts if verdict.total.relative_error or not verdict.is_right])
    failed = [verdict for verdict in verdicts if verdict.failure]
    if failed:
        lines += _explain(failed[0])
    if failed[1:]:
        lines.append(f"later, on their own operands: {some(list(map(subject, failed[1:])))}")
    if dumps.missing_outputs:
        lines.append(f"outputs that were not dumped: {some(list(dumps.missing_outputs))}")
    if dumps.unused:
        lines.append(f"files that name no tensor: {some(dumps.unused)}")
    undecided = sum(verdict.undecided for verdict in verdicts)
    summary = f"{len(verdicts)} tensors judged, {len(failed)} diverge"
    return [*lines, f"{summary}, {undecided} undecided" if undecided else summary]


def _table(verdicts: list["Verdict"]) -> list[str]:
    lines = ["own SQNR  total SQNR     cosine  verdict    tensor"] if verdicts else []
    for verdict in verdicts:
        figures = f"{verdict.own.sqnr:5.1f} dB  {verdict.total.sqnr:7.1f} dB  {verdict.total.cosine:9.6f}"
        lines.append(f"{figures}  {_outcome(verdict):9}  {subject(verdict)}")
    return lines


def _outcome(verdict: "Verdict") -> str:
    return "diverges" if verdict.failure else "undecided" if verdict.undecided else "right"


def _explain(verdict: "Verdict") -> list[str]:
    from tosa_jit.oracle import DOT_PRODUCTS

    lines = [f"first divergence: {subject(verdict)} {verdict.value.type}", f"  {verdict.failure}"]
    if verdict.unseen:
        suspects = sorted(verdict.unseen, key=lambda node: node.op not in DOT_PRODUCTS)  # they do most of the work
        lines.append(f"  it may come from an operator before it that was not dumped: {some(list(map(str, suspects)))}")
    return lines


def _as_json(verdicts: list["Verdict"], dumps: "Dumps") -> dict[str, Any]:
    tensors = list(map(_entry, verdicts))
    return {
        "first": next((entry for entry in tensors if entry["failure"]), None),
        "tensors": tensors,
        "unused_files": dumps.unused,
        "missing_outputs": list(dumps.missing_outputs),
    }


def _entry(verdict: "Verdict") -> dict[str, Any]:
    failure = verdict.failure
    return {
        "tensor": verdict.value.name,
        "operator": verdict.node and verdict.node.op,
        "origin": str(verdict.node.origin) if verdict.node and verdict.node.origin else None,
        "verdict": _outcome(verdict),
        "own_error": for_json(verdict.own.greatest_error),
        "total_error": for_json(verdict.total.greatest_error),
        "own_sqnr": for_json(verdict.own.sqnr),
        "sqnr": for_json(verdict.total.sqnr),
        "cosine": verdict.total.cosine,
        "failure": failure
        and {
            "message": failure.message,
            "count": failure.wrong,
            "index": failure.position,
            "actual": for_json(failure.actual),
            "expected": for_json(failure.expected),
            "bound": for_json(failure.bound),
            "not_dumped": [node.outputs[0].name for node in verdict.unseen],
        },
    }
