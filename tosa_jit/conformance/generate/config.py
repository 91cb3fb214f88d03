"""Read a generation and selection config in the form of Arm's conformance generator."""

import argparse
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from tosa_jit.conformance.construct.steps import find_operators
from tosa_jit.conformance.generate.arguments import parse_generator_arguments, pattern, size_range
from tosa_jit.conformance.generate.labels import PARAMETERS
from tosa_jit.conformance.generate.recipes import FULLY_CONNECTED, Note, Subject
from tosa_jit.conformance.generate.selection import Selection
from tosa_jit.conformance.suite.documents import Entry, read_document
from tosa_jit.errors import InputError
from tosa_jit.spec import OPERATORS
from tosa_jit.spec.features import V1_0, V1_1

T = TypeVar("T")
_OLD_PROFILES = {"tosa-bi": "PRO-INT", "tosa-mi": "PRO-FP"}


@dataclass
class Group:
    """Tests of one subject: the candidates of each list of arguments, and how to choose among them."""

    subject: Subject
    arguments: list[argparse.Namespace]
    selection: Selection | None = None
    negative: bool = True
    negative_sizes: tuple[int, int] | None = None


def find_subject(name: str) -> Subject:
    return Subject(FULLY_CONNECTED if name.lower() == FULLY_CONNECTED else find_operators([name])[0].name.lower())


def read_config(path: Path, overrides: argparse.Namespace, note: Note) -> list[Group]:
    """Every fault is found here, before a test is written. What is valid but cannot apply goes to `note`."""
    groups = []
    for name, entry in read_document(path).fields().items():
        entry.allow(("group", "profile", "support_for", "generation", "selection"))
        for profile in entry.at("profile", []).items():
            if new := _OLD_PROFILES.get(profile.a(str)):
                note(f"the profile {profile.value} is {new} in TOSA 1.0; the target dtypes choose the tests")
        with entry.blamed():
            subject = find_subject(name)
        if subject.name == FULLY_CONNECTED:
            note(f"{name} is not in TOSA 1.0: its tests are RESHAPE, CONV2D and RESHAPE")
        selections = entry.at("selection", {"default": {"all": True}})
        for generation in entry.at("generation").fields().values():
            group = _group(subject, generation, selections, overrides)
            version = generation.at("from_version", "0.0")
            if not (numbers := re.fullmatch(r"v?(\d{1,9})\.(\d{1,9})(\.\d+)?", version.a(str))):
                version.fail(f"expected a version such as v0.80.0, found '{version.value}'")
            if (int(numbers[1]), int(numbers[2])) > (V1_1 if getattr(overrides, "draft", None) else V1_0)[:2]:
                note(f"{name}: no tests from {generation.place}: it is for TOSA {version.value} and later")
            else:
                groups.append(group)
    return groups


def _group(subject: Subject, entry: Entry, selections: Entry, overrides: argparse.Namespace) -> Group:
    entry.allow(("generator_args", "negative_dim_range", "no_negative_tests", "from_version", "selector"))
    arguments = []
    for words in entry.at("generator_args").items():
        with words.blamed():
            arguments.append(parse_generator_arguments([word.a(str) for word in words.items()], overrides))
    parsed = {name: _selection(selection) for name, selection in selections.fields().items()}
    selector = entry.at("selector", "default")
    if selector.a(str) not in parsed:
        selections.fail(f"the key '{selector.value}' is missing")
    sizes = _converted(entry.at("negative_dim_range"), size_range) if entry.has("negative_dim_range") else None
    return Group(subject, arguments, parsed[selector.value], not _flag(entry.at("no_negative_tests", False)), sizes)


def _selection(entry: Entry) -> Selection:
    entry.allow(("params", "permutes", "sparsity", "exclude_patterns", "preselected", "all"))
    params, sparsity = entry.at("params", {}), entry.at("sparsity", {})
    preselected = entry.at("preselected", []).items()
    for keyed in (params, sparsity, *preselected):
        keyed.allow(PARAMETERS, "parameter")
    permutes = entry.at("permutes", []).items()
    for key in permutes:
        if key.a(str) not in PARAMETERS:
            key.fail(f"unknown parameter '{key.value}'; expected {', '.join(PARAMETERS)}")
    for step in sparsity.fields().values():
        if step.a(int) < 1:
            step.fail(f"expected a positive integer, found {step.value}")
    return Selection(
        _flag(entry.at("all", False)),
        {key: [value.a(str) for value in values.items()] for key, values in params.fields().items()},
        [key.value for key in permutes],
        sparsity.value,
        [{key: value.a(str) for key, value in labels.fields().items()} for labels in preselected],
        [_converted(text, pattern) for text in entry.at("exclude_patterns", []).items()],
    )


def _flag(entry: Entry) -> bool:
    """Arm's files put true and false in quotes."""
    return entry.value == "true" if entry.value in ("true", "false") else entry.a(bool)


def _converted(entry: Entry, convert: Callable[[str], T]) -> T:
    try:
        return convert(entry.a(str))
    except argparse.ArgumentTypeError as error:
        entry.fail(str(error))


def replaces(args: argparse.Namespace, name: str) -> bool:
    """Whether a command line stands for all the tests in the folder `name` of a suite."""
    if args.filter and not args.filter.match(name):
        return False
    if args.ops is not None:
        return Subject(name) in map(find_subject, args.ops.split(","))
    return name == FULLY_CONNECTED or (name.islower() and name.upper() in OPERATORS)


def choose_groups(args: argparse.Namespace, note: Note) -> list[Group]:
    """The groups that a command line asks for: those of its config file, or else one for each operator."""
    subjects = None if args.ops is None else list(dict.fromkeys(map(find_subject, args.ops.split(","))))
    if args.config is None:
        subjects = subjects or [
            Subject(name.lower()) for name, x in OPERATORS.items() if name != "CUSTOM" and (x.stable or args.draft)
        ]
        groups = [Group(subject, [parse_generator_arguments([], args)]) for subject in subjects]
    else:
        groups = [group for group in read_config(args.config, args, note) if not subjects or group.subject in subjects]
    for subject in subjects or ():
        if all(group.subject != subject for group in groups):
            raise InputError(f"{args.config} has no tests of {subject.name}")
    if any(group.subject.name == "custom" for group in groups):
        note("custom: no tests: the specification defines no result for it")
    return [group for group in groups if group.subject.name != "custom"]
