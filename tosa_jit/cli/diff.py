"""`tosa-jit diff`."""

import argparse
import json
import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tosa_jit.cli import FINDING, SUCCESS, printable
from tosa_jit.cli.arguments import add_inputs, add_json, add_model

if TYPE_CHECKING:
    from tosa_jit.conformance.divergence import Verdict

_LISTED = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_inputs(parser)
    dumped = "the other implementation's tensors, as NAME.npy or raw NAME.bin"
    parser.add_argument("--against", metavar="DIR", type=Path, required=True, help=dumped)
    drawn = "draw the error by layer, as .png, .svg or .pdf (default: diff.png)"
    parser.add_argument("--plot", metavar="FILE", type=Path, nargs="?", const=Path("diff.png"), help=drawn)
    add_json(parser)


def main(args: argparse.Namespace) -> int:
    from tosa_jit import api
    from tosa_jit.blocks import join_ports, ports
    from tosa_jit.cli.inputs import citing, gather_inputs
    from tosa_jit.cli.plot import check_plot, draw
    from tosa_jit.conformance.divergence import judge
    from tosa_jit.formats.dumps import Dumps
    from tosa_jit.graph.capacity import require_tensors
    from tosa_jit.graph.infer import is_static, specialise
    from tosa_jit.graph.inputs import conform, in_order, read_as_unsigned
    from tosa_jit.graph.validate import check

    if args.plot:
        check_plot(args.plot)
    graph = api.load(args.model, entry=args.entry)
    named, origins = gather_inputs(graph, args.inputs, args.seed)
    with citing(graph, origins):
        check(graph)
        given = in_order(named, ports(graph.inputs))
        graph = graph if is_static(graph) else specialise(graph, given)
        require_tensors(graph, precise=True)
        unsigned = read_as_unsigned(graph)
        pairs = zip(given, ports(graph.inputs), strict=True)
        inputs = [conform(x, value, f"input '{value.name}'", unsigned=value in unsigned) for x, value in pairs]
    dumps = Dumps(args.against, graph)
    verdicts = list(judge(graph, join_ports(inputs, graph.inputs), dumps.read))
    failed = [verdict for verdict in verdicts if verdict.failure]
    if args.plot:
        draw(verdicts, args.plot, args.model.name)
    if args.json:
        first = _as_json(failed[0]) if failed else None
        print(json.dumps({"first": first, "tensors": [*map(_as_json, verdicts)], "unused_files": dumps.unused}))
        return FINDING if failed else SUCCESS
    lines = _explain(failed[0]) if failed else []
    if failed[1:]:
        lines.append(f"later, on their own operands: {_some([_subject(verdict) for verdict in failed[1:]])}")
    if dumps.unused:
        lines.append(f"files that name no tensor: {_some(dumps.unused)}")
    lines.append(f"{len(verdicts)} tensors judged, {len(failed)} diverge")
    print("\n".join(map(printable, lines)))
    return FINDING if failed else SUCCESS


def _some(items: list[str]) -> str:
    return ", ".join(items[:_LISTED]) + (f" and {len(items) - _LISTED} more" if items[_LISTED:] else "")


def _subject(verdict: "Verdict") -> str:
    operator = verdict.node.op if verdict.node else "input"
    place = f"{verdict.node.location}: " if verdict.node and verdict.node.location else ""
    return f"{place}{operator} '{verdict.value.name}'"


def _explain(verdict: "Verdict") -> list[str]:
    lines = [f"first divergence: {_subject(verdict)} {verdict.value.type}", f"  {verdict.failure}"]
    if verdict.unseen:
        nearest = ", ".join(map(str, verdict.unseen[::-1][:_LISTED]))
        lines.append(f"  it may come from an operator before it that was not dumped, such as {nearest}")
    if not verdict.certain:
        lines.append("  some of those may round, so the difference may be permitted; dump them to be sure")
    return lines


def _as_json(verdict: "Verdict") -> dict[str, Any]:
    found: dict[str, Any] = {"tensor": verdict.value.name, "operator": verdict.node and verdict.node.op}
    found |= {"own_error": verdict.own_error, "total_error": verdict.total_error, "failure": None}
    if failure := verdict.failure:
        numbers = {"actual": failure.actual, "expected": failure.expected, "bound": failure.bound}
        found["failure"] = {
            "message": failure.message,
            "count": failure.wrong,
            "index": failure.position,
            **{key: x if x is None or math.isfinite(x) else str(x) for key, x in numbers.items()},
            "not_dumped": [node.outputs[0].name for node in verdict.unseen],
            "certain": verdict.certain,
        }
    return found
