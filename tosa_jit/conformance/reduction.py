"""Shrinks a whole network that a backend gets wrong, from its outputs alone."""

from collections.abc import Callable, Hashable, Mapping
from pathlib import Path
from typing import NamedTuple

from tosa_jit.blocks import join_ports, parts
from tosa_jit.conformance.construct import Case
from tosa_jit.conformance.crop import Focus
from tosa_jit.conformance.divergence import Tolerance, Verdict, judge
from tosa_jit.conformance.shrink import fewer_operators, smaller_tensors
from tosa_jit.conformance.suite.backends import LOG, Backend, scratch_folder
from tosa_jit.conformance.suite.executors import Job
from tosa_jit.conformance.suite.problems import Kind, Problem, attempt
from tosa_jit.conformance.suite.refusals import Trial
from tosa_jit.conformance.target import Target
from tosa_jit.dtypes import Array, plain_bools
from tosa_jit.errors import InputError
from tosa_jit.formats.npy import restore
from tosa_jit.graph.inputs import conform
from tosa_jit.ir import Value


class Run(NamedTuple):
    """One run of the backend. `verdict` is that of its first output that is not right."""

    number: int
    case: Case
    problem: Problem | None
    verdict: Verdict | None
    log: bytes

    @property
    def focus(self) -> Focus | None:
        position = self.verdict and self.verdict.failure and self.verdict.failure.position
        return Focus(self.verdict.value.shape, position) if self.verdict and position else None

    @property
    def cause(self) -> Hashable:
        """Equal for runs that fail in the same way. An output of the wrong shape or type is not one of wrong values."""
        is_misfit = bool(self.verdict and self.verdict.failure and not self.verdict.failure.wrong)
        return self.problem and (self.problem.cause, is_misfit)


class Reduction:
    """`observe` is called after each run, with whether it has become the `best` so far."""

    def __init__(self, backend: Backend, tolerance: Tolerance, observe: Callable[[Run, bool], None]) -> None:
        self._backend, self._tolerance, self._observe = backend, tolerance, observe
        self.best: Run | None = None
        self.runs = 0

    def reduce(self, case: Case) -> Run:
        """The smallest case found that fails as `case` does."""
        if custom := next((node for node in case.graph.walk() if node.op == "CUSTOM"), None):
            raise InputError(f"{custom} has no result that the specification defines; extract a part without it")
        first = self._run(case)
        if first.problem is None:
            raise InputError("the backend gets this network right, so there is nothing to reduce")
        if first.problem.kind in (Kind.REFUSAL, Kind.CRASH) and not self._backend_works(case):
            raise InputError(f"the backend runs no single operator either, so check --command: {first.problem}")
        self._take(first)
        smaller_tensors(fewer_operators(case, self._fails), self._fails, lambda: self.best.focus if self.best else None)
        assert self.best
        return self.best

    def _backend_works(self, case: Case) -> bool:
        """Whether it runs any small graph. A mistyped command fails on every part, and would blame an innocent one."""

        def counted(job: Job) -> dict[str, Array]:
            self.runs += 1
            return self._backend(job)

        trial = Trial(counted, Target())
        return trial.succeeds([]) or trial.succeeds(node.op for node in case.operators)  # common operators go first

    def _fails(self, case: Case) -> bool:
        return self._take(self._run(case))

    def _take(self, run: Run) -> bool:
        """Keep a run as the best if it fails as the first did, and return whether it does."""
        is_best = self.best is None or run.cause == self.best.cause
        if is_best:
            self.best = run
        self._observe(run, is_best)
        return is_best

    def _run(self, case: Case) -> Run:
        self.runs += 1
        verdict: Verdict | None = None

        def why_wrong(outputs: dict[str, Array]) -> str | None:
            nonlocal verdict
            verdict = _first_wrong(case, outputs, self._tolerance)
            return verdict and f"output '{verdict.value.name}': {verdict.failure or _undecided(verdict)}"

        with scratch_folder() as scratch:
            folder, job = Path(scratch), Job.of(case.graph, case.inputs)
            problem = attempt(lambda job: self._backend.run_in(folder, job), job, why_wrong)
            log = (folder / LOG).read_bytes() if (folder / LOG).exists() else b""
        return Run(self.runs, case, problem, verdict, log)


def _first_wrong(case: Case, outputs: Mapping[str, Array], tolerance: Tolerance) -> Verdict | None:
    wanted = set(case.graph.outputs)

    def dumped(value: Value) -> Array | None:
        if value not in wanted:
            return None
        stored = ((restore(outputs[port.name], port.dtype), port) for port in parts(value))
        arrays = [plain_bools(conform(array, port, "it", unsigned=True)) for array, port in stored]
        joined: Array = join_ports(arrays, [value])[0]
        return joined

    return next((x for x in judge(case.graph, case.inputs, dumped, tolerance) if not x.is_right), None)


def _undecided(verdict: Verdict) -> str:
    return f"its SQNR is only {verdict.total.sqnr:.1f} dB, but no useful bound reaches it, so that may be permitted"
