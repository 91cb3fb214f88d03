"""Runs one test on a backend, and records how it went."""

import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, TypeAlias

from tosa_jit.conformance.suite.backends import Backend, scratch_folder
from tosa_jit.conformance.suite.cases import DeclaredCase
from tosa_jit.conformance.suite.executors import Job, Own
from tosa_jit.conformance.suite.folder import Folder
from tosa_jit.conformance.suite.keeping import keep
from tosa_jit.conformance.suite.problems import Kind, Problem
from tosa_jit.conformance.suite.staging import DESC
from tosa_jit.conformance.target import Target, Use, uses
from tosa_jit.dtypes import Array
from tosa_jit.errors import TosaError
from tosa_jit.formats.npy import file_stem
from tosa_jit.graph.validate import validate
from tosa_jit.ir import Graph

Test: TypeAlias = Folder | DeclaredCase


class Result(NamedTuple):
    """How a test went. `problem` is None if it passed."""

    name: str
    root: Path  # the folder or case file in which the test was found
    problem: Problem | None
    seconds: float = 0
    uses: tuple[Use, ...] = ()  # of the outermost graph
    elements: int = 0  # of all its tensors
    is_negative: bool = False  # the graph is invalid
    gave_outputs: bool = False  # which shows that the backend works
    kept: Path | None = None


@dataclass(frozen=True)
class Bench:
    """Tests outside `target` are not run. What a backend was given for a test that fails is copied into `keep`."""

    executor: Own | Backend
    target: Target | None = None
    keep: Path | None = None

    def run(self, test: Test) -> Result:
        """Run one test in this process. Whatever goes wrong is its problem."""
        start, result = time.perf_counter(), Result(test.name, test.root, None)
        try:
            result = result._replace(is_negative=test.expected_error is not None)
            if graph := _readable_graph(test):
                values = [*graph.inputs, *(value for node in graph.walk() for value in node.outputs)]
                result = result._replace(uses=uses(graph.nodes), elements=sum(abs(value.size) for value in values))
            if graph and self.target and (reason := _outside(self.target, test, graph)):
                result = result._replace(problem=Problem(Kind.UNSUPPORTED, reason))
            elif isinstance(self.executor, Backend):
                result = self._run_staged(self.executor, test, result)
            else:
                result = result._replace(problem=test.run(self.executor))
        except Exception as error:
            message = str(error) if isinstance(error, TosaError | OSError) else f"{type(error).__name__}: {error}"
            result = result._replace(problem=Problem(Kind.NO_VERDICT, message))
        return result._replace(seconds=time.perf_counter() - start)

    def _run_staged(self, backend: Backend, test: Test, result: Result) -> Result:
        outputs: dict[str, Array] = {}
        with scratch_folder() as scratch:
            staged = Path(scratch)

            def execute(job: Job) -> dict[str, Array]:
                outputs.update(backend.run_in(staged, job))
                return outputs

            problem = test.run(execute)
            if self.keep and problem and problem.is_failure and (staged / DESC).exists():
                result = result._replace(kept=keep(staged, self.keep / file_stem(Path(test.name).name)))
        return result._replace(problem=problem, gave_outputs=bool(outputs))


def _readable_graph(test: Test) -> Graph | None:
    try:
        return test.graph
    except TosaError:
        return None  # the test may be of just that, and running it will tell


def _outside(target: Target, test: Test, graph: Graph) -> str | None:
    """Why the test is not for this target, if it is not."""
    if lacking := target.lacks(graph):
        return lacking
    if not test.expected_error:
        return next(map(str, target.problems(graph, ["level"])), None)
    if target.level == "none" and validate(graph, "8k", checks=["level"]) and target.supports(graph):
        return "it is a test of level 8K, and the target's level is none"
    return None
