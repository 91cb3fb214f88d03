"""A refusal passes a test only if the backend is shown to work: a mistyped command also refuses everything."""

from collections.abc import Iterable, Iterator

from tosa_jit.conformance.construct import Seeded, Style, operator_case
from tosa_jit.conformance.suite.bench import Result
from tosa_jit.conformance.suite.executors import Executor, Job
from tosa_jit.conformance.suite.problems import Kind, Problem, attempt
from tosa_jit.conformance.target import Target
from tosa_jit.spec import OPERATORS

_COMMON_OPERATORS = ("ADD", "CONV2D")  # tried after those of the refused test
_SMALL = Style(max_elements=64, ranks=(4,))


def confirmed(results: Iterable[Result], backend: Executor, target: Target | None) -> Iterator[Result]:
    """The same results, with those that passed by a refusal held back until the backend has run a valid graph.

    That is another test, or a small graph made for the purpose. If it runs none, they have no verdict.
    """
    trial, held, works = Trial(backend, target or Target()), list[Result](), False
    for result in results:
        is_refusal = result.problem is None and not result.gave_outputs
        works = works or result.gave_outputs or (is_refusal and trial.succeeds(use.operator for use in result.uses))
        if is_refusal:
            held.append(result)
        if works:
            yield from held
            held.clear()
        if not is_refusal:
            yield result
    doubt = "its refusal does not count, as the backend runs no valid graph either"
    problem = Problem(Kind.NO_VERDICT, f"{doubt}: {trial.problem}" if trial.problem else doubt)
    yield from (result._replace(problem=problem) for result in held)


class Trial:
    """Runs small valid graphs, each operator's once. `problem` is that of the first."""

    def __init__(self, backend: Executor, target: Target) -> None:
        self._backend, self._target = backend, target
        self._tried = {"CUSTOM"}  # it has no meaning that a backend would know
        self.problem: Problem | None = None

    def succeeds(self, operators: Iterable[str]) -> bool:
        for name in (*operators, *_COMMON_OPERATORS):
            for job in self._jobs(name):
                if not (problem := attempt(self._backend, job, judge=lambda outputs: None)):
                    return True
                self.problem = self.problem or problem
        return False

    def _jobs(self, name: str) -> Iterator[Job]:
        if name in self._tried or name not in OPERATORS:
            return
        self._tried.add(name)
        for row in OPERATORS[name].stable:
            case = operator_case(Seeded(0), OPERATORS[name], row, _SMALL).materialised()
            case = case.with_constant_weights() or case  # which any backend takes
            if self._target.supports(case.graph):
                yield Job.of(case.graph, case.inputs)
