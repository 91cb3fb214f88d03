"""Recipes: all that decides a test, but for the seed.

A test's name ends in a digest of its recipe's `repr`, which also seeds its choices. So renaming `Recipe`, `Subject`,
`Style` or one of their fields changes every generated test.
"""

import argparse
import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from tosa_jit.conformance.construct import Case, Seeded, Style, operator_case
from tosa_jit.conformance.construct.directed import Aim, aims_of
from tosa_jit.conformance.construct.levels import level_styles
from tosa_jit.conformance.construct.negative import error_if_rules, negative_case
from tosa_jit.conformance.construct.operators import fully_connected_case, leading_shape
from tosa_jit.conformance.construct.sketch import Sketch
from tosa_jit.conformance.construct.steps import FAMILIES, leading, rows_taking
from tosa_jit.conformance.generate.labels import case_labels, fixed_arguments, row_labels
from tosa_jit.conformance.target import Target
from tosa_jit.dtypes import Shape
from tosa_jit.errors import InputError, RuleError, UnpredictableError
from tosa_jit.graph.validate import validate
from tosa_jit.spec import LEVELS, OPERATORS, Operand, Operator, Row
from tosa_jit.spec.features import V1_0

FULLY_CONNECTED = "fully_connected"
MAX_ELEMENTS = 1 << 26  # of a test's first operand; others are a few times that, and all must fit level 8K
_UNWRITABLE = "bound_outside_type"  # a flatbuffer stores CLAMP's bounds in the input's type
Note = Callable[[str], None]


class Test(NamedTuple):
    """`rule` is the one that a negative or level test breaks."""

    name: str
    group: str
    case: Case
    labels: dict[str, str]
    rule: str | None = None
    unpredictable: bool = False


@dataclass(frozen=True)
class Subject:
    """What is tested: an operator under its lower-case name, or `fully_connected`."""

    name: str

    @property
    def operator(self) -> Operator:
        return OPERATORS["CONV2D" if self.name == FULLY_CONNECTED else self.name.upper()]

    @property
    def operand(self) -> Operand:
        """The operand that target shapes and ranks are for."""
        if self.name == FULLY_CONNECTED:
            return Operand("input", None, "N,IC")
        has_typed_operand = self.operator.family in FAMILIES or self.name == "dim"
        return leading(self.operator) if has_typed_operand else Operand("input", None)

    def rows(self, args: argparse.Namespace, target: Target | None) -> list[Row]:
        rows = rows_taking(self.operator, args.target_dtype, bool(args.draft))
        return [row for row in rows if target is None or target.allows(self.operator, row)]


@dataclass(frozen=True)
class Recipe:
    subject: Subject
    row: Row = field(repr=False)
    style: Style
    variant: int = 0
    kind: str = ""  # what a level test adds to the name

    def build(self, seed: int) -> Test:
        digest = _digest(self, str(self.row))
        choices, operator = Seeded(seed, digest), self.subject.operator
        if self.subject.name == FULLY_CONNECTED:
            case = fully_connected_case(choices, self.row, self.style)
        else:
            case = operator_case(choices, operator, self.row, self.style)
        return _named(self.subject, self.kind, case, case_labels(case, operator, self.row, self.variant), digest)


class DirectedRecipe(NamedTuple):
    subject: Subject
    row: Row
    aim: Aim

    def build(self, seed: int) -> Test:
        digest, operator = _digest(self.subject, str(self.row), self.aim.name), self.subject.operator
        case = self.aim.build(Seeded(seed, digest), operator, self.row)
        return _named(self.subject, f"EDGE_{self.aim.name}", case, case_labels(case, operator, self.row, 0), digest)


def _named(subject: Subject, kind: str, case: Case, labels: dict[str, str], digest: str) -> Test:
    shown = [text[:24] for key, text in labels.items() if key not in ("perm", "out_shape")]
    return Test("_".join([subject.name, *([kind] if kind else []), *shown, digest]), subject.name, case, labels)


def _digest(*parts: object) -> str:
    return hashlib.blake2b(repr(parts).encode(), digest_size=4).hexdigest()


def style_of(args: argparse.Namespace) -> Style:
    style = Style(
        sizes=args.tensor_dim_range,
        floats=args.fp_values_range,
        oversize=bool(args.allow_pooling_and_conv_oversizes),
        max_dilation=args.max_conv_dilation or Style.max_dilation,
        max_batch=args.max_batch_size,
        max_resize=min(args.max_resize_output_dim or Style.max_resize, Style.max_resize),
        constants=args.num_const_inputs_concat,
        dtypes=tuple(args.target_dtype) if args.target_dtype else None,
        draft=bool(args.draft),
    )
    return replace(style, max_elements=1 << 18) if args.tensor_dim_range else style


def _shapes(subject: Subject, args: argparse.Namespace, seed: int, turn: int, note: Note) -> Iterator[Shape]:
    """The target shapes, or one for each rank. All types share them, so that selection can pair the two."""
    operand, style = subject.operand, style_of(args)
    most = min(operand.max_rank, LEVELS["8k"].MAX_RANK)
    most_by_default = min(most, 4) if args.tensor_dim_range and not operand.rank else most
    ranks = args.target_rank or range(operand.min_rank, most_by_default + 1)
    wanted = [(len(shape), shape) for shape in args.target_shape or ()]
    wanted = wanted or [(rank, None) for rank in ranks] * (3 if operand.rank else 1)
    for index, (rank, shape) in enumerate(wanted):
        if not operand.min_rank <= rank <= most or (shape and args.target_rank and rank not in args.target_rank):
            target = f"shape {list(shape)}" if shape else f"rank {rank}"
            note(f"{subject.name}: no tests of {target}: the rank does not fit")
            continue
        if shape is None:
            sketch = Sketch(Seeded(seed, subject.name, rank, index, turn, style.sizes), replace(style, ranks=(rank,)))
            shape = leading_shape(sketch, subject.operator, operand)
        if math.prod(shape) > MAX_ELEMENTS:
            note(f"{subject.name}: no tests of shape {list(shape)}: it has more than {MAX_ELEMENTS} elements")
        else:
            yield shape


def positive_recipes(
    subject: Subject, rows: Sequence[Row], args: argparse.Namespace, seed: int, note: Note, turn: int = 0
) -> list[Recipe]:
    """Every shape with every type and several sets of arguments. Each `turn` gives other tests."""
    operator, style = subject.operator, style_of(args)
    has_window = any(attr.name == "stride" for attr in operator.attrs) and subject.name != FULLY_CONNECTED
    has_arguments = bool(operator.attrs) or len(operator.inputs) > 1
    count = args.num_rand_permutations or (4 if has_window else 2 if has_arguments else 1)
    styles = [replace(style, shape=shape) for shape in dict.fromkeys(_shapes(subject, args, seed, turn, note))]
    variants = range(turn * count, (turn + 1) * count)
    return [Recipe(subject, row, shaped, variant) for shaped in styles for row in rows for variant in variants]


def directed_recipes(subject: Subject, rows: Sequence[Row], args: argparse.Namespace) -> list[DirectedRecipe]:
    """Directed tests choose their own shapes, windows and data, so any argument that limits those leaves them out."""
    limits = replace(style_of(args), dtypes=None, draft=False, oversize=False)
    if args.target_shape or args.target_rank or limits != Style() or subject.name == FULLY_CONNECTED:
        return []
    return [
        DirectedRecipe(subject, row, aim)
        for row in rows
        if row.types or not args.target_dtype  # without type rows, they choose their own types too
        for aim in aims_of(subject.operator, row)
    ]


def for_target(tests: Iterable[Test], target: Target | None) -> Iterator[Test]:
    """The tests that the target can be asked to run or to refuse, with constant weights if it needs them."""
    if target is None:
        yield from tests
        return
    for test in tests:
        if target.constant_weights and (case := test.case.with_constant_weights()):
            stem, _, digest = test.name.rpartition("_")
            test = test._replace(name=f"{stem}_{_digest(digest, 'constant weights')}", case=case)
        is_legal_at_its_level = target.level != "8k" and test.rule and "_LEVEL_" in test.name
        if not is_legal_at_its_level and not target.lacks(test.case.graph):
            yield test


def built(recipes: Sequence[Recipe], seed: int, note: Note) -> Iterator[Test]:
    """The tests, less those that the user's shape or arguments make illegal."""
    for recipe in recipes:
        try:
            yield recipe.build(seed)
        except (RuleError, InputError) as error:
            rule = getattr(error, "rule", None) or error
            note(f"{recipe.subject.name}: no tests of shape {list(recipe.style.shape or ())}: it breaks {rule}")


def negative_tests(subject: Subject, rows: Sequence[Row], sizes: tuple[int, int] | None, seed: int) -> Iterator[Test]:
    """One test for each ERROR_IF rule that these rows can break."""
    style = Style(sizes=sizes, ranks=(1, 2, 3), max_elements=256, floats=("-2", "2"))
    for rule in error_if_rules(subject.operator, any(row.since > V1_0 for row in rows)):
        digest = _digest(subject, rule, list(map(str, rows)), sizes)
        choices = Seeded(seed, digest)
        if rule != _UNWRITABLE and (case := negative_case(choices, subject.operator, rule, rows, style, writable=True)):
            yield Test(f"{subject.name}_ERRORIF_{rule}_{digest}", subject.name, case, {}, rule)


def level_tests(subject: Subject, rows: Sequence[Row], seed: int) -> Iterator[Test]:
    """For each limit of level 8K, a test that reaches it and must run, and one that exceeds it and must not."""
    if subject.name == FULLY_CONNECTED:
        return
    for beyond in (False, True):
        for limit, style in level_styles(subject.operator, beyond).items():
            row = Seeded(seed, subject, limit).pick(rows)
            kind = f"LEVEL_{limit}_{'exceeded' if beyond else 'reached'}"
            test = Recipe(subject, row, replace(style, floats=("-2", "2")), kind=kind).build(seed)
            if beyond:
                problem = validate(test.case.graph, "8k")[0]
                test = test._replace(rule=problem.rule, unpredictable=problem.error is UnpredictableError)
            yield test


def wanted_recipe(subject: Subject, like: Recipe, labels: dict[str, str]) -> Recipe | None:
    """`like`, changed to have the parameters `labels`, or None if no type row has them."""
    fixed = fixed_arguments(labels)
    shape = fixed.pop("shape", like.style.shape)
    for row in (like.row, *subject.operator.rows):
        if all(labels.get(key, text) == text for key, text in row_labels(subject.operator, row).items()):
            fits = len(shape) <= LEVELS["8k"].MAX_RANK and 0 < math.prod(shape) <= MAX_ELEMENTS
            return Recipe(subject, row, replace(like.style, shape=shape, fixed=fixed)) if fits else None
    return None
