"""Works out expressions of constants while a graph is being lowered. Results are the same on every CPU."""

from collections.abc import Callable
from typing import TypeAlias

from tosa_jit.dtypes import Array, DType, Shape
from tosa_jit.graph.plan.expr import Expr, load
from tosa_jit.graph.plan.records import Computation, Plan, Port, reads, target_of
from tosa_jit.graph.plan.views import Storage, allocate, dense
from tosa_jit.graph.plan.writer import Writer
from tosa_jit.ir import Value
from tosa_jit.kernels.lanes import NUMPY

Evaluate: TypeAlias = Callable[[Plan], Array | None]  # runs a plan of one output and no input; None if a check fails


class Evaluator:
    """`writer` has the setup so far, which makes the folded buffers that an expression may read."""

    def __init__(self, evaluate: Evaluate, writer: Writer) -> None:
        self._evaluate, self._writer = evaluate, writer

    def values(self, expr: Expr, shape: Shape, summed_axis: int | None = None) -> Array | None:
        """The values, or their sums along an axis. None if a check fails."""
        own = Writer()
        setup = self._setup_for(expr)
        if summed_axis is not None:
            sums = own.reduce(expr, shape, summed_axis, "add")
            expr, shape = load(sums), sums.shape
        result = allocate(expr.lane, shape)
        own.write(result, expr)
        size = (result.buffer.size,)
        port = Port(Value("", DType.INT8, size), dense(result.buffer, "i8", size))
        found = self._evaluate(Plan((), (port,), (*setup, *own.setup), tuple(own.main)))
        return None if found is None else found.view(NUMPY[expr.lane]).reshape(shape)

    def _setup_for(self, expr: Expr) -> list[Computation]:
        needed, records = {buffer for buffer in expr.buffers() if buffer.storage is Storage.FOLDED}, []
        for record in reversed(self._writer.setup) if needed else ():
            if target_of(record).buffer in needed:
                needed.update(reads(record))
                records.append(record)
        return records[::-1]
