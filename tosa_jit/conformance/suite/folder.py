"""A test folder in Arm's layout: `desc.json`, a graph and, unless the test is lazy, `.npy` inputs and results.

An input whose file is missing comes from `meta.data_gen`. A missing result or bounds file (`bounds_` and the result's
name) comes from the oracle, and so does a rule that `meta.compliance` lacks. With `expected_failure`, the graph must
raise InvalidGraphError. Two entries of the list `tag` are ours: `unpredictable` says that it must raise
UnpredictableError instead, and `level-8k` runs the test at that level.

A block-scaled tensor `x` is listed once. Its scales, `x_scale`, are in a file beside it whose stem ends in `_scale`.
"""

import functools
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from tosa_jit.blocks import join_ports, ports, scale_name
from tosa_jit.conformance.judge import Judge, verify_output
from tosa_jit.conformance.suite.arm_data import ArmData
from tosa_jit.conformance.suite.constants import demote
from tosa_jit.conformance.suite.documents import Entry, read_document
from tosa_jit.conformance.suite.executors import (
    CommandError,
    Executor,
    Job,
    Own,
    RefusalError,
    Source,
    UnsupportedError,
)
from tosa_jit.conformance.suite.problems import Kind, Problem, problem_of
from tosa_jit.conformance.suite.staging import DESC
from tosa_jit.conformance.verifier import MODES_WITH_BOUNDS, Failure, Reference, Rule
from tosa_jit.datagen import from_metadata
from tosa_jit.datagen.metadata import PREFIX
from tosa_jit.datagen.values import element_type
from tosa_jit.dtypes import Array, DType
from tosa_jit.errors import FormatError, InputError, InvalidGraphError, RuleError, TosaError, UnpredictableError
from tosa_jit.formats.npy import read_npy, restore, scale_file
from tosa_jit.graph.validate import check
from tosa_jit.ir import Graph
from tosa_jit.spec.number_formats import widen

UNPREDICTABLE_TAG, LEVEL_8K_TAG = "unpredictable", "level-8k"


class Folder:
    """One test. Nothing is read until it is needed."""

    def __init__(self, path: Path, root: Path | None = None) -> None:
        """`path` is the folder or its description. That may name files anywhere in `root`, by default the folder."""
        self.desc_file = path / DESC if path.is_dir() else path
        self.name = str(self.desc_file.parent)
        self.root = root or self.desc_file.parent

    @functools.cached_property
    def desc(self) -> Entry:
        return read_document(self.desc_file)

    @property
    def _tags(self) -> list[str]:
        return self.desc.at("tag", []).a(list)

    @property
    def expected_error(self) -> type[RuleError] | None:
        if UNPREDICTABLE_TAG in self._tags:
            return UnpredictableError
        return InvalidGraphError if self.desc.at("expected_failure", False).a(bool) else None

    def _tensors(self, section: str) -> Entry:
        """The entries of `meta.data_gen` or `meta.compliance`, by the tensor's name."""
        return self.desc.at("meta", {}).at(section, {}).at("tensors", {})

    def _files(self, names_key: str, files_key: str) -> dict[str, Path]:
        names, files = self.desc.at(names_key).items(), self.desc.at(files_key).items()
        if len(names) != len(files):
            self.desc.fail(f"{names_key} has {len(names)} entries, but {files_key} has {len(files)}")
        listed = {name.a(str): file.path(self.root) for name, file in zip(names, files, strict=True)}
        described, found = self._tensors("data_gen" if names_key == "ifm_name" else "compliance"), {}
        for name, file in listed.items():
            found[name] = file
            if scale_name(name) not in listed and (described.has(scale_name(name)) or _has_scales(file, listed)):
                found[scale_name(name)] = scale_file(file)
        return found

    @functools.cached_property
    def input_files(self) -> dict[str, Path]:
        return self._files("ifm_name", "ifm_file")

    @functools.cached_property
    def output_files(self) -> dict[str, Path]:
        """The files that an implementation writes."""
        return self._files("ofm_name", "ofm_file")

    @functools.cached_property
    def result_files(self) -> dict[str, Path]:
        """The files of the right results."""
        if self.desc.has("expected_result_file"):
            return self._files("ofm_name", "expected_result_file")
        return self.output_files

    @functools.cached_property
    def job(self) -> Job:
        """The test as it is stored."""
        files = self.input_files
        inputs = {name: file if file.exists() else self._described(name, file) for name, file in files.items()}
        level = "8k" if LEVEL_8K_TAG in self._tags else "none"
        return Job(self.desc.at("tosa_file").path(self.root), inputs, list(self.result_files), level, self.desc.value)

    def _described(self, name: str, file: Path) -> Source:
        if not self._tensors("data_gen").has(name):
            raise FormatError(f"{file} is missing, and {self.desc_file} does not describe the input '{name}'")
        entry = self._tensors("data_gen").at(name)
        with entry.blamed():
            if entry.at("generator").a(str).startswith(PREFIX):
                return from_metadata(entry.value)
            config = self.desc.at("meta").at("data_gen").value
            return ArmData(entry.at("shape").value, entry.at("data_type").value, name, config)

    @functools.cached_property
    def _job_with_constants(self) -> Job:
        """The job with the inputs that stand for constants made constants again, as a compiler needs them."""
        job, described = self.job, self._tensors("data_gen")
        entries = {name: described.at(name) for name in job.inputs if described.has(name)}
        constants = {name for name, entry in entries.items() if entry.at("input_type", "").value == "CONSTANT"}
        if self.expected_error:  # Arm's graph may be too broken to be read and written again
            constants = {name for name in constants if entries[name].at("generator").a(str).startswith(PREFIX)}
        if not constants:
            return job
        graph = job.load()
        demote(graph, {x.name: job.read(x) for x in ports(graph.inputs) if x.name in constants})
        return replace(job, graph=graph, inputs={k: source for k, source in job.inputs.items() if k not in constants})

    @functools.cached_property
    def graph(self) -> Graph:
        """The graph that an executor gets."""
        return self._job_with_constants.load()

    @functools.cached_property
    def _judge(self) -> Judge:
        check(self.graph)
        if missing := set(self.result_files) - {value.name for value in ports(self.graph.outputs)}:
            self.desc.at("ofm_name").fail(f"the graph has no output '{min(missing)}'")
        return Judge(self.graph, functools.partial(_checked_inputs, self._job_with_constants, self.graph))

    def reference(self, name: str, file: Path | None = None, bounds: Path | None = None) -> Reference:
        """What the output `name` is judged against. The files default to the test's own."""
        if name not in self.result_files:
            raise InputError(f"{self.desc_file} has no output '{name}'; it has {', '.join(self.result_files)}")
        rule = self._rule(name)
        if file is None and not self.result_files[name].exists():
            return self._judge.references[name]._replace(rule=rule)
        file, mode, dtype = file or self.result_files[name], rule["mode"], DType[rule["data_type"]]
        value = read_npy(file, dtype, mapped=True)
        if value.dtype not in (dtype.numpy, np.float64 if dtype.is_float else np.int64):
            raise FormatError(f"{file}: expected a result of type {dtype}, found {value.dtype}")
        if dtype.is_float and mode != "EXACT" and value.dtype != np.float64:
            if self._tensors("compliance").has(name):
                raise FormatError(f"{file}: rule {mode} needs a precise (fp64) result, but this is {value.dtype}")
            if not self._judge.failure(name, {name: value}):  # it is only one of the right results
                return self._judge.references[name]
        if mode not in MODES_WITH_BOUNDS:
            scales = rule.get("scale_tensor_name", name)
            return Reference(rule, value, scale=None if scales == name else widen(self._scales(scales)))
        if bounds is None and not bounds_file(file).exists():
            # One rescaled result does not give the range of those that are allowed.
            derived = self._judge.references[name]
            return Reference(rule, derived.value if mode == "RESCALE_INEXACT" else value, derived.bound)
        return Reference(rule, value, read_npy(bounds or bounds_file(file), mapped=True))

    def _rule(self, name: str) -> Rule:
        """The test's own rule for an output, or else the specification's."""
        if not self._tensors("compliance").has(name):
            return self._judge.rule(name)
        entry = self._tensors("compliance").at(name)
        entry.at("mode").a(str)
        entry.at("scale_tensor_name", name).a(str)
        with entry.blamed():
            return entry.a(dict) | {"data_type": element_type(entry.at("data_type").value).name}

    def _scales(self, name: str) -> Array:
        if name not in self.result_files:
            self.desc.fail(f"the scales '{name}' are no output")
        file = self.result_files[name]
        return read_npy(file, DType.FP8UE8M0) if file.exists() else self._judge.references[name].value

    def verify(
        self,
        name: str,
        actual: Array,
        file: Path | None = None,
        bounds: Path | None = None,
        others: Mapping[str, Array] | None = None,
    ) -> Failure | None:
        """Judge one output. `others` are the further outputs of the same run, such as the scales of its blocks."""
        reference = self.reference(name, file, bounds)
        outputs = {**(others or {}), name: restore(actual, DType[reference.rule["data_type"]])}
        if (scales := reference.rule.get("scale_tensor_name")) in outputs:
            outputs[scales] = restore(outputs[scales], DType.FP8UE8M0)
        failure = verify_output(name, outputs, reference)
        try:
            if failure and not self._judge.excuses(name, outputs, reference):
                return failure
            return None if self._has_foreign_rules else self._judge.table_failure(name, outputs[name], reference)
        except TosaError:  # the oracle cannot run the test, so its stored result is all that there is to go by
            return failure

    @property
    def _has_foreign_rules(self) -> bool:
        """Whether another generator has written the rules, which then are all that is asked. Ours tag every test."""
        return self.desc.at("meta", {}).has("compliance") and LEVEL_8K_TAG not in self._tags

    def run(self, executor: Executor) -> Problem | None:
        """Return why the executor does not pass this test, or None if it does."""
        expected, job = self.expected_error, self._job_with_constants
        try:
            outputs = executor(job)
        except (CommandError, UnsupportedError) as error:
            return problem_of(error)
        except RuleError as error:
            if expected and isinstance(error, (expected, RefusalError)):
                return None
            if isinstance(error, RefusalError):
                return problem_of(error)
            wanted = expected.__name__ if expected else "results"
            return Problem(Kind.REFUSAL, f"expected {wanted}, but got {type(error).__name__}: {error}")
        if expected is UnpredictableError and not isinstance(executor, Own):
            return None  # the specification lets an implementation answer anything
        if expected:
            reason = self.desc.at("expected_failure_desc", "it is illegal").value
            return Problem(Kind.ACCEPTANCE, f"the graph ran, but must be refused: {reason}")
        if not self.result_files:
            self.desc.at("ofm_name").fail("a test needs an output")
        for name in self.result_files:
            if name not in outputs:
                return Problem(Kind.WRONG, f"there is no output '{name}'")
            if failure := self.verify(name, outputs[name], others=outputs):
                return Problem(Kind.WRONG, f"output '{name}': {failure}")
        return None


def bounds_file(result: Path) -> Path:
    return result.with_name(f"bounds_{result.name}")


def _checked_inputs(job: Job, graph: Graph) -> list[Array]:
    inputs = [np.asarray(data) for data in job.data(graph)]
    for value, array in zip(ports(graph.inputs), inputs, strict=True):
        if array.dtype != value.dtype.numpy or (value.is_static and array.shape != value.shape):
            found = f"{array.dtype}{list(array.shape)}"
            raise InputError(f"the input '{value.name}' is {value.type}, but the test's data is {found}")
    return join_ports(inputs, graph.inputs)


def _has_scales(file: Path, listed: Mapping[str, Path]) -> bool:
    return bool(file.name) and scale_file(file) not in listed.values() and scale_file(file).exists()
