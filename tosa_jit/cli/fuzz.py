"""`tosa-jit fuzz`: compare another executor with the specification on random graphs."""

import argparse
import json
import time
from itertools import islice
from pathlib import Path

from tosa_jit.cli import FINDING, SUCCESS, printable
from tosa_jit.cli.arguments import add_json
from tosa_jit.conformance.generate.arguments import at_least
from tosa_jit.errors import InputError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--command", required=True, metavar="'CMD {desc} {out}'", help="the executor, as for `tosa-jit test`")
    add("-o", "--output", type=Path, default=Path("fuzz-failures"), metavar="DIR", help="default: fuzz-failures")
    add("--cases", type=at_least(1), metavar="N", help="how many cases to run (default: 200, or no limit with --time)")
    add("--time", type=at_least(1), metavar="SECONDS", help="start no case after this long")
    add("--max-failures", type=at_least(1), default=10, metavar="N", help="stop after this many (default: 10)")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    add("--draft", action="store_true", help="also the operators and types of the TOSA 1.1 draft")
    add("--ops", metavar="A,B", help="only these operators")
    add("--profile", metavar="A,B", help="only what these profiles allow: pro_int, pro_fp")
    add("--extension", metavar="A,B", help="and these extensions (default: all, or none with --profile)")
    add("--timeout", type=at_least(1), default=120, metavar="SECONDS", help="for one run (default: 120)")
    add_json(parser)


def main(args: argparse.Namespace) -> int:
    from tosa_jit.conformance.construct.steps import find_operators
    from tosa_jit.conformance.fuzz import Fuzzer
    from tosa_jit.conformance.generate.recipes import Test
    from tosa_jit.conformance.generate.writer import check_folder, claim_folder, write_tests
    from tosa_jit.conformance.suite.backends import Command
    from tosa_jit.graph.validate import validate
    from tosa_jit.ir import Graph

    def supports(graph: Graph) -> bool:
        return not validate(graph, "8k", profiles=args.profile, extensions=args.extension)

    operators = [operator for operator in find_operators(args.ops) if operator.stable or args.draft or args.ops]
    fuzzer = Fuzzer(Command(args.command, args.timeout), operators, args.seed, supports, args.draft)
    check_folder(args.output)
    start, cases, failures = time.monotonic(), 0, []
    for finding in islice(fuzzer.run(), args.cases or (None if args.time else 200)):
        cases += 1
        if finding:
            ops = [node.op for node in finding.case.operators]
            name = "_".join([*dict.fromkeys(op.lower() for op in ops[:4]), f"seed{args.seed}", f"case{finding.number}"])
            claim_folder(args.output)
            write_tests(args.output, [Test(name, "", finding.case, {})], described=False)
            failures.append({"test": str(args.output / name), "operators": ops, "failure": finding.failure})
            if not args.json:
                print(printable(f"FAIL {args.output / name}: {finding.failure}\n{finding.case!r}"), flush=True)
        if len(failures) >= args.max_failures or (args.time and time.monotonic() - start > args.time):
            break
    if not cases:
        raise InputError("the profiles and extensions allow none of these operators")
    passed = cases - len(failures)
    summary = {"passed": passed, "failed": len(failures), "failures": failures}
    print(json.dumps(summary) if args.json else f"{passed} passed, {len(failures)} failed")
    return FINDING if failures else SUCCESS
