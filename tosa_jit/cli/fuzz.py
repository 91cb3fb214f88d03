"""`tosa-jit fuzz`: compare a backend with the specification on random graphs."""

import argparse
import json
import time
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tosa_jit.cli import FINDING, SUCCESS, printable
from tosa_jit.cli.arguments import add_json
from tosa_jit.cli.backend_arguments import add_backend, add_target, backend_of, target_of
from tosa_jit.conformance.generate.arguments import at_least
from tosa_jit.errors import InputError

if TYPE_CHECKING:
    from tosa_jit.conformance.fuzz import Finding

_PASSED_OVER = {"repeated": "failed as an earlier case did", "unsupported": "unsupported"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_backend(parser, required=True)
    add("-o", "--output", type=Path, default=Path("fuzz-failures"), metavar="DIR", help="default: fuzz-failures")
    add("--cases", type=at_least(1), metavar="N", help="how many cases to run (default: 200, or no limit with --time)")
    add("--time", type=at_least(1), metavar="SECONDS", help="start no case after this long")
    add("--max-failures", type=at_least(1), default=10, metavar="N", help="stop after this many (default: 10)")
    add("--seed", type=int, default=0, metavar="N", help="default: 0")
    add("--draft", action="store_true", help="also the operators and types of the TOSA 1.1 draft")
    add("--ops", metavar="A,B", help="only these operators")
    add_target(parser)
    add_json(parser)


def main(args: argparse.Namespace) -> int:
    from tosa_jit.conformance.construct.steps import find_operators
    from tosa_jit.conformance.fuzz import Fuzzer
    from tosa_jit.conformance.generate.writer import check_folder
    from tosa_jit.conformance.target import Target

    target = target_of(args) or Target()
    draft = args.draft or target.is_draft
    operators = [operator for operator in find_operators(args.ops) if operator.stable or draft or args.ops]
    check_folder(args.output)
    start, failures = time.monotonic(), []
    with backend_of(args) as backend:
        fuzzer = Fuzzer(backend, operators, args.seed, target, draft)
        for finding in islice(fuzzer.run(), args.cases or (None if args.time else 200)):
            if finding:
                failures.append(_report(finding, args))
            if len(failures) >= args.max_failures or (args.time and time.monotonic() - start > args.time):
                break
    counts = {fate: fuzzer.counts[fate] for fate in ("passed", "failed", *_PASSED_OVER)}
    if not fuzzer.counts:
        raise InputError("the target's profiles, extensions, operators and types allow none of these operators")
    if not (counts["passed"] or counts["failed"]):
        raise InputError(f"nothing was tested, as the backend supports none of {counts['unsupported']} cases")
    others = "".join(f", {counts[fate]} {words}" for fate, words in _PASSED_OVER.items() if counts[fate])
    summary = f"{counts['passed']} passed, {counts['failed']} failed{others}"
    print(json.dumps(counts | {"failures": failures}) if args.json else summary)
    return FINDING if failures else SUCCESS


def _report(finding: "Finding", args: argparse.Namespace) -> dict[str, Any]:
    """Save a finding as a test, under a name that no earlier one has, and return its entry of the JSON report."""
    from tosa_jit.conformance.generate.recipes import Test
    from tosa_jit.conformance.generate.writer import claim_folder, write_tests
    from tosa_jit.conformance.suite.keeping import new_folder

    ops = [node.op for node in finding.case.operators]
    stem = "_".join([*dict.fromkeys(op.lower() for op in ops[:4]), f"seed{args.seed}", f"case{finding.number}"])
    claim_folder(args.output)
    folder = new_folder(args.output / stem)
    write_tests(args.output, [Test(folder.name, "", finding.case, {})], described=False)
    if not args.json:
        print(printable(f"FAIL {folder}: {finding.problem}\n{finding.case!r}"), flush=True)
    return {"test": str(folder), "operators": ops, "failure": str(finding.problem), "kind": finding.problem.kind.value}
