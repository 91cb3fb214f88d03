"""Run random cases on an executor, and shrink those that it gets wrong."""

from collections.abc import Callable, Iterator, Sequence
from itertools import count
from typing import NamedTuple

from tosa_jit import oracle
from tosa_jit.blocks import ports
from tosa_jit.conformance.compare import differences
from tosa_jit.conformance.construct import Case, Seeded, Style, graph_case, operator_case
from tosa_jit.conformance.shrink import shrink
from tosa_jit.conformance.suite.executors import CommandError, Job
from tosa_jit.dtypes import Array
from tosa_jit.errors import FormatError, InputError, RuleError
from tosa_jit.formats.npy import restore
from tosa_jit.ir import Graph
from tosa_jit.spec import Operator

_PATIENCE = 2000  # cases in a row that are not worth running, after which there are taken to be no more


class Finding(NamedTuple):
    """A shrunk failure, and the number of the case that it came from."""

    case: Case
    failure: str
    number: int


class Fuzzer:
    """`executor` runs a job, and `supports` says whether it is expected to run a graph."""

    def __init__(
        self,
        executor: Callable[[Job], dict[str, Array]],
        operators: Sequence[Operator],
        seed: int = 0,
        supports: Callable[[Graph], bool] = lambda graph: True,
        draft: bool = False,
    ) -> None:
        self.executor, self.seed, self.supports, self.draft = executor, seed, supports, draft
        self.operators = [operator for operator in operators if operator.name != "CUSTOM"]
        if not self.operators:
            raise InputError("CUSTOM has no defined result, so there is nothing to compare")
        self._known: list[set[str]] = []  # the operators of each finding

    def failure(self, case: Case) -> str | None:
        graph = case.graph
        outputs = {value.name: value for value in ports(graph.outputs)}
        job = Job(graph, {x.name: data for x, data in zip(graph.inputs, case.inputs, strict=True)}, list(outputs))
        try:
            results = {name: restore(array, outputs[name].dtype) for name, array in self.executor(job).items()}
        except (RuleError, CommandError, FormatError) as error:
            return str(error)
        try:
            return next(iter(differences(case, results)), None)
        except RuleError:  # a permitted error in one output has led a later operator out of its domain
            return None

    def _worth_running(self, case: Case) -> bool:
        """Whether the case is defined and supported, and can show something new."""
        ops = _ops(case)
        if any(known <= ops for known in self._known) or not self.supports(case.graph):
            return False
        try:
            oracle.run(case.graph, case.inputs)
        except RuleError:
            return False
        return True

    def _case(self, number: int) -> Case:
        """Single operators, which take turns, alternate with whole graphs."""
        c, style = Seeded(self.seed, number), Style(max_elements=512, oversize=True, draft=self.draft)
        if number % 2:
            suspects = {op for known in self._known if len(known) == 1 for op in known}
            return graph_case(c, style, ops={operator.name for operator in self.operators} - suspects)
        turn, place = divmod(number // 2, len(self.operators))
        operator = Seeded(self.seed, "order", turn).shuffled(self.operators)[place]
        row = c.pick(operator.rows if self.draft else operator.stable or operator.rows)
        return operator_case(c, operator, row, style).materialised()

    def run(self) -> Iterator[Finding | None]:
        """Yield for each case that is run: None if it passed. It ends when all that is left would fail alike."""
        last = 0
        for number in count():
            case = self._case(number)
            if not (case.graph.nodes and self._worth_running(case)):
                if number - last > min(_PATIENCE, 100 * len(self.operators)):
                    return
                continue
            last = number
            if (failure := self.failure(case)) is None:
                yield None
                continue
            small = shrink(case, lambda other: self._worth_running(other) and self.failure(other) is not None)
            self._known.append(_ops(small))
            yield Finding(small, self.failure(small) or f"{failure} (it does not fail every time)", number)


def _ops(case: Case) -> set[str]:
    return {node.op for node in case.operators or case.graph.nodes}
