"""`tosa-jit extract`."""

import argparse
import json

from tosa_jit.cli import SUCCESS, printable
from tosa_jit.cli.arguments import add_inputs, add_json, add_model
from tosa_jit.cli.judging import add_test_folder, load_case, outline, size_of


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model(parser)
    add_inputs(parser)
    for option, dest, side in (("--from", "sources", "input"), ("--to", "targets", "output")):
        meaning = f"a tensor that becomes an {side}; may be repeated (default: the graph's {side}s)"
        parser.add_argument(option, dest=dest, action="append", default=[], metavar="NAME", help=meaning)
    add_test_folder(parser)
    add_json(parser)


def main(args: argparse.Namespace) -> int:
    from tosa_jit.conformance.attachment import Attachment
    from tosa_jit.conformance.construct import Case
    from tosa_jit.conformance.parts import between

    attachment = Attachment(args.output, args.model)
    case = between(Case(*load_case(args)), args.sources, args.targets)
    attachment.write(case, {})
    if args.json:
        inputs, outputs = ([value.name for value in values] for values in (case.graph.inputs, case.graph.outputs))
        operators = [node.op for node in case.operators]
        print(json.dumps({"test": str(args.output), "inputs": inputs, "operators": operators, "outputs": outputs}))
    else:
        print(printable("\n".join([*outline(case), f"wrote {args.output}: {size_of(case)}"])))
    return SUCCESS
