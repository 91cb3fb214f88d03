"""Turn groups into tests, one at a time."""

from collections.abc import Iterable, Iterator
from itertools import chain, count, islice

from tosa_jit.conformance.construct import Seeded
from tosa_jit.conformance.generate.config import Group
from tosa_jit.conformance.generate.recipes import (
    Note,
    Recipe,
    Test,
    built,
    level_tests,
    negative_tests,
    positive_recipes,
)
from tosa_jit.conformance.generate.selection import Selection


def plan(group: Group, seed: int, per_op: int | None, note: Note) -> Iterator[Test]:
    """The group's tests. With `per_op`, that many, of which up to a quarter are negative or level tests."""
    subject, selection = group.subject, group.selection or Selection(everything=True)
    arguments = [args for args in group.arguments if not args.filter or args.filter.match(subject.name)]
    rows = list(dict.fromkeys(row for args in arguments for row in subject.rows(args)))
    if arguments and not rows:
        is_draft = not subject.operator.stable and not any(args.draft for args in arguments)
        reason = "it belongs to the TOSA 1.1 draft; add --draft" if is_draft else "it takes none of the target dtypes"
        note(f"{subject.name}: no tests: {reason}")
    if not rows:
        return

    def recipes(turn: int) -> list[Recipe]:
        return [recipe for args in arguments for recipe in positive_recipes(subject, args, seed, note, turn)]

    choices = Seeded(seed, subject)
    others: Iterable[Test] = ()
    if group.negative and (per_op is None or per_op >= 4):
        others = chain(negative_tests(subject, rows, group.negative_sizes, seed), level_tests(subject, rows, seed))
        others = selection.allowed(others)
    positives: Iterable[Test]
    if group.selection:
        positives = selection.select(recipes(0), seed, note)
        positives = positives if per_op is None else choices.shuffled(positives)
    elif per_op is None:
        positives = built(recipes(0), seed, note)
    else:
        positives = _endless((_spread(choices, recipes(turn)) for turn in count()), seed, note)
    if per_op is not None:
        others = choices.shuffled(list(others))[: per_op // 4]
        positives = islice(positives, per_op - len(others))
    yield from chain(positives, others)
    for pattern in selection.idle_patterns():
        note(f"{subject.name}: the exclude pattern '{pattern}' matches no test")


def _spread(choices: Seeded, recipes: list[Recipe]) -> list[Recipe]:
    """The recipes in an order in which the type rows take turns, so that few tests still meet many types."""
    turns: dict[object, Iterator[int]] = {}
    return sorted(choices.shuffled(recipes), key=lambda recipe: next(turns.setdefault(recipe.row, count())))


def _endless(rounds: Iterable[list[Recipe]], seed: int, note: Note) -> Iterator[Test]:
    for recipes in rounds:
        test = None
        for test in built(recipes, seed, note):
            yield test
        if test is None:
            return
