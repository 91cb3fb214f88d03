"""`tosa-jit generate`: write a conformance suite."""

import argparse
import json
from collections import Counter
from functools import partial
from itertools import islice
from pathlib import Path

from tosa_jit.cli import SUCCESS, note, printable
from tosa_jit.cli.arguments import add_json
from tosa_jit.cli.backend_arguments import add_target, target_of
from tosa_jit.conformance.generate.arguments import add_generator_arguments, at_least
from tosa_jit.errors import InputError

_BATCH = 64  # tests that are built, and then written, together


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a new or empty folder, or an earlier suite's")
    parser.add_argument("--config", type=Path, metavar="FILE", help="generator arguments and selection, as JSON")
    parser.add_argument("--ops", metavar="A,B", help="only these operators")
    parser.add_argument("--per-op", type=at_least(1), metavar="N", help="N tests for each operator")
    parser.add_argument("--seed", type=int, default=0, metavar="N", help="default: 0")
    parser.add_argument("--lazy", action="store_true", help="store descriptions of the data, and no tensors")
    parser.add_argument("--emit-cpp", action="store_true", help="also write the metadata as C++ string constants")
    add_target(parser)
    add_json(parser)
    add_generator_arguments(parser)


def main(args: argparse.Namespace) -> int:
    from tosa_jit.conformance.generate.config import choose_groups, replaces
    from tosa_jit.conformance.generate.ownership import delete_test, earlier_tests
    from tosa_jit.conformance.generate.plan import plan
    from tosa_jit.conformance.generate.writer import check_folder, claim_folder, write_tests

    notes: dict[str, None] = {}

    def keep_note(text: str) -> None:
        if text not in notes and not args.json:
            note(text)
        notes[text] = None

    counts: Counter[str] = Counter()
    kinds = dict.fromkeys(("positive", "negative", "level"), 0)
    target = target_of(args)
    args.draft = args.draft or (target is not None and target.is_draft) or None
    groups = choose_groups(args, keep_note)
    check_folder(args.folder)
    earlier = earlier_tests(args.folder, partial(replaces, args))
    for group in groups:
        left = args.per_op and args.per_op - counts[group.subject.name]
        tests = plan(group, args.seed, left, target, keep_note)
        while batch := list(islice(tests, _BATCH)):
            if not counts:
                claim_folder(args.folder)
                for folder in earlier:
                    delete_test(folder)
            write_tests(args.folder / group.subject.name, batch, lazy=args.lazy, cpp=args.emit_cpp)
            for test in batch:
                counts[test.group] += 1
                kinds["level" if "_LEVEL_" in test.name else "negative" if test.rule else "positive"] += 1
    if not counts:
        raise InputError(f"no test fits these options{''.join(f'; {text}' for text in notes if args.json)}")
    if earlier:
        keep_note(f"these tests replace {len(earlier)} earlier ones")
    if args.json:
        print(json.dumps({"tests": counts.total(), **kinds, "operators": counts, "notes": list(notes)}))
    else:
        shares = ", ".join(f"{count} {kind}" for kind, count in kinds.items())
        print(f"{counts.total()} tests of {len(counts)} operators in {printable(str(args.folder))}: {shares}")
    return SUCCESS
