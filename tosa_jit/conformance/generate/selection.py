"""Choose among an operator's candidate tests by the criteria of a config file."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from tosa_jit.conformance.generate.recipes import Note, Recipe, Test, built, for_target, wanted_recipe
from tosa_jit.conformance.target import Target
from tosa_jit.errors import TosaError

_TRIES = 12  # recipes on which to try parameters that no candidate has


@dataclass
class Selection:
    """`permutes` asks for one test for each combination of those parameters, and `params` for one for each value.

    A list in `params` names the values that count; an empty one stands for all. `sparsity` keeps every nth value of
    a parameter in the combinations. `preselected` tests are built if no candidate is one.
    """

    everything: bool = False
    params: dict[str, list[str]] = field(default_factory=dict)
    permutes: list[str] = field(default_factory=list)
    sparsity: dict[str, int] = field(default_factory=dict)
    preselected: list[dict[str, str]] = field(default_factory=list)
    exclude: list[re.Pattern[str]] = field(default_factory=list)
    _matched: set[re.Pattern[str]] = field(default_factory=set)

    def allowed(self, tests: Iterable[Test]) -> Iterator[Test]:
        """The tests whose name, with or without its digest, no pattern matches as a whole."""
        for test in tests:
            names = test.name, test.name.rpartition("_")[0]
            matches = {pattern for pattern in self.exclude if any(map(pattern.fullmatch, names))}
            self._matched |= matches
            if not matches:
                yield test

    def idle_patterns(self) -> list[str]:
        return [pattern.pattern for pattern in self.exclude if pattern not in self._matched]

    def select(self, recipes: Sequence[Recipe], seed: int, target: Target | None, note: Note) -> list[Test]:
        pool = list(self.allowed(for_target(built(recipes, seed, note), target)))
        if not pool:
            return []
        group = pool[0].group
        for key in dict.fromkeys([*self.params, *self.permutes, *self.sparsity]):
            if key not in pool[0].labels:
                note(f"{group}: selection by '{key}' does not apply: its tests have no such parameter")
        chosen = {test.name: test for test in (pool if self.everything else self._combinations(pool))}
        values = [
            {key: value}
            for key, listed in self.params.items()
            for value in listed or dict.fromkeys(test.labels[key] for test in pool if key in test.labels)
        ]
        for labels in (*self.preselected, *values):
            matching = (test for test in (*chosen.values(), *pool) if _has(test, labels))
            if test := next(matching, None) or _made(recipes, labels, seed, target):
                chosen.setdefault(test.name, test)
            else:
                wanted = ", ".join(f"{key} {text}" for key, text in labels.items())
                note(f"{group}: no valid TOSA 1.0 test has {wanted}")
        return list(chosen.values())

    def _combinations(self, pool: list[Test]) -> list[Test]:
        """Sparsity counts a parameter's values within each combination of the others, so it starves none of them."""
        found: dict[tuple[str | None, ...], Test] = {}
        met: dict[tuple[str | None, ...], dict[str | None, int]] = {}
        for test in pool:
            values = {key: test.labels.get(key) for key in self.permutes}
            if any(self.params.get(key) and value not in self.params[key] for key, value in values.items()):
                continue
            dense = tuple(value for key, value in values.items() if key not in self.sparsity)
            is_kept = True
            for key, step in self.sparsity.items():
                places = met.setdefault((key, *dense), {})  # of each value of this parameter, in the order met
                is_kept &= places.setdefault(test.labels.get(key), len(places)) % step == 0
            if is_kept:
                found.setdefault(tuple(values.values()), test)
        return list(found.values())


def _has(test: Test, labels: dict[str, str]) -> bool:
    return labels.items() <= test.labels.items()


def _made(recipes: Sequence[Recipe], labels: dict[str, str], seed: int, target: Target | None) -> Test | None:
    for like in recipes[:: max(1, len(recipes) // _TRIES)]:
        try:
            recipe = wanted_recipe(like.subject, like, labels)
            if recipe and _has(test := recipe.build(seed), labels):
                return next(for_target([test], target), None)
        except (TosaError, ValueError, IndexError, ZeroDivisionError):  # lists of the wrong length, strides of 0
            continue
    return None
