"""`tosa-jit explain`."""

import argparse

from tosa_jit.cli import SUCCESS, printable
from tosa_jit.cli.arguments import add_model, add_threads


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    parser.add_argument(
        "inputs", metavar="INPUT", nargs="*", default=[], help="as for run; only dynamic shapes need them"
    )
    shown = parser.add_mutually_exclusive_group()
    shown.add_argument("--assembly", action="store_true", help="also show each step's machine code")
    shown.add_argument("--plan", action="store_true", help="show the plan, which is the same for every CPU")
    add_threads(parser)


def main(args: argparse.Namespace) -> int:
    from tosa_jit import api
    from tosa_jit.cli.inputs import citing, gather_inputs
    from tosa_jit.graph.plan.printer import describe

    graph = api.load(args.model, entry=args.entry)
    inputs, origins = gather_inputs(graph, args.inputs, 0) if args.inputs else (None, {})
    with citing(graph.source, origins):
        model = api.compile(graph, threads=args.threads)
        print(printable(describe(model.plan(inputs)) if args.plan else model.explain(inputs, assembly=args.assembly)))
    return SUCCESS
