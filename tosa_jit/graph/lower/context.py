"""The state of one lowering, and the walk over a graph."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np

from tosa_jit.dtypes import Array, DType, Shape, plain_bools
from tosa_jit.graph.infer import fold_shapes
from tosa_jit.graph.lower.evaluation import Evaluate, Evaluator
from tosa_jit.graph.lower.tables import tabulated
from tosa_jit.graph.passes.simplify import EFFECTFUL, simplify
from tosa_jit.graph.passes.storage import Role, stored_values
from tosa_jit.graph.plan.checks import Check
from tosa_jit.graph.plan.expr import Expr, load, param
from tosa_jit.graph.plan.records import Sources
from tosa_jit.graph.plan.views import Buffer, View, constant, unrepeated
from tosa_jit.graph.plan.writer import Writer
from tosa_jit.ir import Graph, Node, Value
from tosa_jit.kernels.lanes import Lane, is_float

Lowering: TypeAlias = Callable[["Context", Node], Expr | Sequence[Expr]]
_Lowering = TypeVar("_Lowering", bound=Lowering)

LOWERINGS: dict[str, tuple[Lowering, Role]] = {}
_MOST_NAMES = 64  # of operators, for one record
_LONGEST_CHAIN = 200  # operations; longer ones gain nothing and compile slowly


def lowers(*ops: str, role: Role = Role.OTHER) -> Callable[[_Lowering], _Lowering]:
    """Register a function that returns the expression of each output, in the lane type that memory holds it in."""

    def register(function: _Lowering) -> _Lowering:
        LOWERINGS.update(dict.fromkeys(ops, (function, role)))
        return function

    return register


class Context:
    """Holds the expression of every value so far."""

    def __init__(self, precise: bool, evaluate: Evaluate) -> None:
        self.precise, self.writer = precise, Writer()
        self.evaluator = Evaluator(evaluate, self.writer)
        self.transposed: set[Value] = set()  # whose last axis a TRANSPOSE has moved, and what is made of them
        self.block_parts: dict[View, Sequence[View]] = {}  # the values and scales that a tensor was joined from
        self.variables: dict[str, tuple[Buffer, Buffer]] = {}
        self._exprs: dict[Value, Expr] = {}
        self._constants: dict[Value, View] = {}
        self._unstored: dict[Value, Sources] = {}  # the operators in each expression that is not in memory
        self._node, self._operator = Node("", [], []), ""

    def numpy(self, value: Value) -> np.dtype[Any]:
        return (value.dtype.precise if self.precise else value.dtype).numpy

    def lane(self, value: Value) -> Lane:
        """The lane type of a value in memory. Narrow floats are bits, and bools are bytes of 0 or 1."""
        size = self.numpy(value).itemsize
        return f"{'f' if value.dtype.is_float and size > 2 else 'i'}{8 * size}"

    def expr(self, value: Value) -> Expr:
        if value not in self._exprs:
            self._exprs[value] = load(unrepeated(self.view(value)))
        return self._exprs[value]

    def view(self, value: Value, any_order: bool = False) -> View:
        """The value in memory. It is stored now, if it has not been; `any_order` is as for `natural_order`."""
        if value.data is not None:
            if value not in self._constants:
                with np.errstate(invalid="ignore"):
                    elements = plain_bools(np.asarray(value.data, self.numpy(value)))
                self._constants[value] = constant(elements, self.lane(value))
            return self._constants[value]
        if value not in self._unstored:
            return self.writer.realise(self._exprs[value], value.shape)
        self.writer.sources = self._unstored.pop(value)
        view = self.writer.realise(tabulated(self.evaluator, self._exprs[value], value.shape), value.shape, any_order)
        self._exprs[value] = load(view)
        self._name_sources()
        return view

    def _name_sources(self) -> None:
        """Credit the next records to the current operator, and to those whose work is still part of its operands."""
        names = [name for value in self._node.inputs for name in self._unstored.get(value, ())]
        self.writer.sources = tuple(dict.fromkeys([*names[-_MOST_NAMES:], self._operator]))

    def dense(self, value: Value) -> View:
        view = self.view(value)
        return view if view.is_dense else self.writer.copy(load(view), view.shape)

    def scalar(self, value: Value) -> Expr:
        """The one element of a value, for use at any rank."""
        return self.expr(value) if value.data is not None else load(self.view(value).reshape())

    def constant(self, value: Value) -> Array | None:
        """The elements of an integer or shape value, if they are known by now."""
        return np.asarray(value.data) if value.data is not None else self.view(value).known()

    def ints(self, value: Value) -> Shape:
        """The elements of a shape operand."""
        return tuple(np.asarray(self.constant(value)).tolist())

    def decode(self, expr: Expr, dtype: DType) -> Expr:
        """From the lanes of memory to those of arithmetic."""
        if dtype.is_block_scaled and expr.lane == "i16":
            return self.scaled(expr.to("i8"), (expr >> 8).to("i8"), dtype.unscaled)
        return Expr("decode", "f32", (expr,), dtype.label) if dtype.is_float and not is_float(expr.lane) else expr

    def scaled(self, values: Expr, scales: Expr, dtype: DType, wide: bool = False) -> Expr:
        """Values of `dtype` times their scales. That is exact, but f32 may overflow."""
        lane = "f64" if wide or self.precise else "f32"
        return self.decode(values, dtype).to(lane) * self.decode(scales, DType.FP8UE8M0).to(lane)

    def new_value(self, expr: Expr, dtype: DType, shape: Shape) -> Value:
        """A value that no graph has, for `lower_as`."""
        value = Value("", dtype, shape)
        self._exprs[value] = expr
        return value

    def lower_as(self, op: str, inputs: Sequence[Value], output: Value, attrs: dict[str, Any]) -> Expr:
        """Do the current node's work by another operator's lowering."""
        result = LOWERINGS[op][0](self, Node(op, list(inputs), [output], attrs))
        assert isinstance(result, Expr)
        return result

    def number(self, value: Value) -> Expr:
        return self.decode(self.expr(value), value.dtype)

    def encode(self, expr: Expr, value: Value) -> Expr:
        """Round or narrow a result to the lanes that memory holds `value` in."""
        lane = self.lane(value)
        if value.dtype.is_float and not is_float(lane):
            return Expr("encode", lane, (expr.to("f32"),), value.dtype.label)
        return expr.to(lane)

    def check(self, rule: str, what: str) -> Check:
        """A check of the current operator. `what` names the value that its failure shows."""
        return Check(self._operator, rule, what)

    def demand(self, good: Expr, check: Check, shown: Expr, shape: Shape = ()) -> None:
        """Add a record that only checks."""
        if not good.low:
            self.writer.write(self.writer.allocate("i8", shape), param(0, "i8").require(good, check, shown))

    def zero_point(self, value: Value, rule: str) -> Expr:
        """A signed zero point as i32. Only int8 may have one, which is checked here if the validator could not."""
        if value.dtype is DType.INT8:
            return self.scalar(value).to("i32")
        if value.data is None:
            given = self.decode(self.scalar(value), value.dtype)
            self.demand(given.equals(0), self.check(rule, f"the {value.dtype} zero point, which must be 0,"), given)
        return param(0, "i32")

    def lower(self, graph: Graph, inputs: Sequence[Expr], outermost: bool = False) -> list[View]:
        """Add the records of a graph and return its outputs.

        Only the outermost graph is sure to run, so only its operators on constants are folded even if they can fail.
        """
        nodes, outputs = simplify(fold_shapes(graph))
        nodes = [node for node in nodes if not node.outputs or node.outputs[0].data is None]
        for value, expr in zip(graph.inputs, inputs, strict=True):
            if value.data is None:
                self._define(value, expr, ())
        fixed: set[Value] = set()
        setup, main = [], []
        for node in nodes:
            if outermost and node.op not in EFFECTFUL and all(v.data is not None or v in fixed for v in node.inputs):
                fixed.update(node.outputs)
                setup.append(node)
            else:
                main.append(node)
        self.writer.is_folding = outermost
        self._walk(setup, [v for node in main for v in node.inputs if v in fixed] + outputs)
        self.writer.is_folding = False
        self._walk(main, outputs)
        return [self.view(value) for value in outputs]

    def _walk(self, nodes: Sequence[Node], outputs: Sequence[Value]) -> None:
        stored = stored_values(nodes, outputs, [LOWERINGS[node.op][1] for node in nodes])
        for node in nodes:
            self._node, self._operator = node, str(node)
            self._name_sources()
            function, role = LOWERINGS[node.op]
            turns = node.op == "TRANSPOSE" and node.attrs["perms"][-1] != node.inputs[0].rank - 1
            if turns or (role in (Role.MOVE, Role.LANEWISE) and node.inputs[0] in self.transposed):
                self.transposed.add(node.outputs[0])
            results = function(self, node)
            for value, expr in zip(node.outputs, [results] if isinstance(results, Expr) else results, strict=True):
                self._define(value, expr, self.writer.sources)
                if value in stored or (expr.weight > _LONGEST_CHAIN and len(expr.nodes()) > _LONGEST_CHAIN):
                    self.view(value)

    def _define(self, value: Value, expr: Expr, sources: Sources) -> None:
        self._exprs[value] = expr
        if expr.op != "load":
            self._unstored[value] = sources
