"""Turn groups into tests, one at a time."""

import argparse
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, islice
from typing import TypeVar

from tosa_jit.conformance.construct import Seeded
from tosa_jit.conformance.generate.config import Group
from tosa_jit.conformance.generate.recipes import (
    DirectedRecipe,
    Note,
    Recipe,
    Subject,
    Test,
    built,
    directed_recipes,
    for_target,
    level_tests,
    negative_tests,
    positive_recipes,
)
from tosa_jit.conformance.generate.selection import Selection
from tosa_jit.conformance.target import Target

R = TypeVar("R", Recipe, DirectedRecipe)


def plan(group: Group, seed: int, per_op: int | None, target: Target | None, note: Note) -> Iterator[Test]:
    """The group's tests. Of `per_op` tests, up to a quarter are directed, and as many negative or level tests."""
    subject, selection = group.subject, group.selection or Selection(everything=True)
    arguments = [args for args in group.arguments if not args.filter or args.filter.match(subject.name)]
    rows = list(dict.fromkeys(row for args in arguments for row in subject.rows(args, target)))
    if arguments and not rows:
        note(f"{subject.name}: no tests: {_why_no_rows(subject, arguments)}")
    if not rows:
        return

    def recipes(turn: int) -> list[Recipe]:
        return [
            recipe
            for args in arguments
            for recipe in positive_recipes(subject, subject.rows(args, target), args, seed, note, turn)
        ]

    def tests(recipes: Sequence[Recipe]) -> Iterator[Test]:
        return for_target(built(recipes, seed, note), target)

    choices = Seeded(seed, subject)
    others: Iterable[Test] = ()
    if group.negative and (per_op is None or per_op >= 4):
        others = chain(negative_tests(subject, rows, group.negative_sizes, seed), level_tests(subject, rows, seed))
        others = selection.allowed(for_target(others, target))
    directed: Iterable[Test] = ()
    positives: Iterable[Test]
    if group.selection:
        positives = selection.select(recipes(0), seed, target, note)
        positives = positives if per_op is None else choices.shuffled(positives)
    else:
        aimed = _spread(Seeded(seed, subject, "directed"), directed_recipes(subject, rows, arguments[0]))
        directed = for_target((recipe.build(seed) for recipe in aimed), target)
        rounds = (tests(_spread(choices, recipes(turn))) for turn in count())
        positives = tests(recipes(0)) if per_op is None else _endless(rounds)
    if per_op is not None:
        others, directed = choices.shuffled(list(others))[: per_op // 4], list(islice(directed, per_op // 4))
        positives = islice(positives, per_op - len(others) - len(directed))
    yield from chain(positives, directed, others)
    for pattern in selection.idle_patterns():
        note(f"{subject.name}: the exclude pattern '{pattern}' matches no test")


def _why_no_rows(subject: Subject, arguments: list[argparse.Namespace]) -> str:
    if any(subject.rows(args, None) for args in arguments):
        return "the target lacks it"
    if not subject.operator.stable and not any(args.draft for args in arguments):
        return "it belongs to the TOSA 1.1 draft; add --draft"
    return "it takes none of the target dtypes"


def _spread(choices: Seeded, recipes: list[R]) -> list[R]:
    """The recipes in an order in which the type rows take turns, so that few tests still meet many types."""
    turns: dict[object, Iterator[int]] = {}
    return sorted(choices.shuffled(recipes), key=lambda recipe: next(turns.setdefault(recipe.row, count())))


def _endless(rounds: Iterable[Iterable[Test]]) -> Iterator[Test]:
    """The tests of each round, until one has none."""
    for tests in rounds:
        test = None
        for test in tests:
            yield test
        if test is None:
            return
