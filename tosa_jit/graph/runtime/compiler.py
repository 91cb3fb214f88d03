"""Takes a checked, static graph through every stage: lower, fuse, schedule and assemble."""

from tosa_jit.dtypes import Array
from tosa_jit.errors import RuleError
from tosa_jit.graph.capacity import allocating, require_tensors
from tosa_jit.graph.inputs import read_as_unsigned
from tosa_jit.graph.lower.graph import lower
from tosa_jit.graph.lower.narrow_inputs import with_range_checks
from tosa_jit.graph.plan.copies import without_unread
from tosa_jit.graph.plan.fusion import fuse
from tosa_jit.graph.plan.records import Plan
from tosa_jit.graph.runtime.executor import Arenas, Executor
from tosa_jit.graph.runtime.graph_file import release
from tosa_jit.graph.runtime.program import Program
from tosa_jit.graph.runtime.status import always_raise
from tosa_jit.graph.schedule.assemble import assemble
from tosa_jit.graph.schedule.keys import Digests
from tosa_jit.graph.schedule.step import Machine, Schedule
from tosa_jit.graph.schedule.walk import schedule
from tosa_jit.ir import Graph
from tosa_jit.kernels.runtime.floatmode import default_float_mode
from tosa_jit.kernels.targets import Target


class _ReleasingDigests(Digests):
    def of(self, data: Array) -> bytes:
        found = super().of(data)
        release(data)
        return found


class Compiler:
    def __init__(self, target: Target, threads: int, precise: bool) -> None:
        self._machine, self._precise, self._digests = Machine(target, threads), precise, _ReleasingDigests()

    @default_float_mode()
    def plan(self, graph: Graph) -> Plan:
        require_tensors(graph, self._precise)
        with allocating(f"graph '{graph.name}'"):
            return with_range_checks(fuse(without_unread(lower(graph, self._precise, self._evaluate))))

    @default_float_mode()
    def schedule(self, graph: Graph) -> Schedule:
        with allocating(f"graph '{graph.name}'"):
            return schedule(self.plan(graph), self._machine)

    def program(self, graph: Graph, steps: Schedule | None = None) -> Program:
        """`steps` is the graph's schedule, if the caller has it."""
        steps, unsigned = steps or self.schedule(graph), read_as_unsigned(graph)
        with allocating(f"graph '{graph.name}'"):
            program = assemble(steps, self._digests)
        return program._replace(unsigned_inputs=frozenset(value.name for value in graph.inputs if value in unsigned))

    def _evaluate(self, plan: Plan) -> Array | None:
        program = assemble(schedule(fuse(plan), self._machine), None)
        try:
            (result,) = Arenas().run(Executor(program, "a constant", {}, {}, always_raise), []).values()
        except RuleError:
            return None
        return result
