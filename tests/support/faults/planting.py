"""Plant a fault in one type row of one operator of the oracle, and see whether a test notices."""

from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np

from tosa_jit.conformance.construct.steps import leading
from tosa_jit.errors import RuleError
from tosa_jit.oracle.interpreter import Machine
from tosa_jit.oracle.registry import ARITHMETIC, MOVEMENT
from tosa_jit.spec import OPERATORS
from tosa_jit.spec.number_formats import widen

INTEGERS = "i8 i16 i32"
FLOATS = "fp16 bf16 fp32"
ALL_FLOATS = f"{FLOATS} fp8e4m3 fp8e5m2"


class Planting(NamedTuple):
    """One faulty backend."""

    fault: str
    op: str
    row: str


# From a fault's name to a function that gives the faulty result of a Site, or None if the fault is dormant.
CATALOGUE = {}
PLANTINGS = []


def fault(ops, types=None, to=None, legal="", **variants):
    """Register a fault of `ops`, in the rows whose first operand has one of `types` and whose result one of `to`.

    `legal` lists, with commas between, the operators and rows whose accuracy rule allows what the fault does.
    Any other keyword lists the values of a parameter of the function. Each makes a fault of its own.
    """

    def register(function):
        named = {function.__name__: function}
        for key, values in variants.items():
            named = {f"{function.__name__}[{value}]": partial(function, **{key: value}) for value in values}
        assert CATALOGUE.keys().isdisjoint(named)
        CATALOGUE.update(named)
        for op in ops.split():
            rows = [row for row in OPERATORS[op].stable if _is_among(OPERATORS[op], row, types, to)]
            rows = [row for row in rows if f"{op} {row}" not in legal.split(", ")]
            PLANTINGS.extend(Planting(name, op, str(row)) for name in named for row in rows)
        return function

    return register


def _is_among(operator, row, types, to):
    if types and str(leading(operator).dtypes(row)[0]) not in types.split():
        return False
    return not to or str(operator.outputs[0].dtypes(row)[0]) in to.split()


def row_of(node):
    operator = OPERATORS[node.op]
    pairs = [*zip(operator.inputs, node.inputs, strict=False), *zip(operator.outputs, node.outputs, strict=False)]
    for row in operator.stable:
        fits = all(value.dtype in (operand.dtypes(row) or [value.dtype]) for operand, value in pairs)
        if fits and (not operator.has_acc_type or node.attrs["acc_type"] is row.types["acc_t"]):
            return str(row)
    return None


@dataclass
class Site:
    """A node as a fault sees it. Operands and results are int64, fp64 or bool, and attributes read as fields.

    `x` and `y` are the first two operands. `source` is the type of the first, and `target` that of the result.
    """

    node: Any
    stored: list
    machine: Machine

    def __getattr__(self, name):
        try:
            return self.node.attrs[name]
        except KeyError:
            raise AttributeError(name) from None

    @cached_property
    def operands(self):
        return [widen(array) for array in self.stored]

    @property
    def x(self):
        return self.operands[0]

    @property
    def y(self):
        return self.operands[1]

    @property
    def op(self):
        return self.node.op

    @property
    def source(self):
        return self.node.inputs[0].dtype

    @property
    def target(self):
        return self.node.outputs[0].dtype

    @property
    def right(self):
        """The right result, not yet rounded."""
        return self.result()

    def is_constant(self, position):
        return self.node.inputs[position].data is not None

    def result(self, *operands, **attrs):
        """The result with other leading operands and attributes. None keeps an operand as it is."""
        given = [*operands, *[None] * (len(self.operands) - len(operands))]
        arrays = [old if new is None else np.asarray(new) for old, new in zip(self.operands, given, strict=True)]
        node = replace(self.node, attrs=self.node.attrs | attrs)
        return (MOVEMENT.get(node.op) or ARITHMETIC[node.op])(node, *arrays)


def fitted(array, shape):
    """What a backend leaves in a zeroed output of the declared shape when it computes another shape."""
    array = np.asarray(array)
    if array.shape == shape:
        return array
    if array.ndim != len(shape):
        return np.resize(array, shape)
    output, common = np.zeros(shape, array.dtype), tuple(map(slice, map(min, array.shape, shape)))
    output[common] = array[common]
    return output


@dataclass
class FaultyMachine(Machine):
    planting: Planting | None = None
    has_acted: bool = False

    def evaluate(self, node, inputs):
        if node.op == self.planting.op and row_of(node) == self.planting.row:
            found = CATALOGUE[self.planting.fault](Site(node, inputs, self))
            if found is not None:
                self.has_acted = True
                found = found if isinstance(found, tuple | list) else [found]
                return [self.store(fitted(x, out.shape), out) for x, out in zip(found, node.outputs, strict=True)]
        return super().evaluate(node, inputs)


@np.errstate(all="ignore")
def _faulty_outputs(graph, inputs, planting):
    """None if the fault stays dormant, or if it breaks a REQUIRE, since the outputs are then anyone's guess."""
    machine = FaultyMachine(precise=False, planting=planting)
    machine.variables = {name: machine.store(x.data, x) for name, x in graph.variables.items() if x.data is not None}
    try:
        outputs = machine.call(graph, inputs)
    except RuleError:
        return None
    return {x.name: array for x, array in zip(graph.outputs, outputs, strict=True)} if machine.has_acted else None


def caught_by(tests, plantings):
    """For each planting that one of the test folders fails, the name of the first such test."""
    waiting, caught = defaultdict(list), {}
    for planting in plantings:
        waiting[planting.op, planting.row].append(planting)
    for test in tests:
        if test.expected_error:
            continue
        graph = test.graph
        # Operators within control flow are passed over, since they have tests of their own.
        places = dict.fromkeys((node.op, row_of(node)) for node in graph.nodes)
        candidates = [planting for place in places for planting in waiting[place] if planting not in caught]
        inputs = [np.asarray(data) for data in test.job.data(graph)] if candidates else []
        for planting in candidates:
            outputs = _faulty_outputs(graph, inputs, planting)
            if outputs and any(test.verify(name, outputs[name]) for name in test.result_files):
                caught[planting] = test.name
    return caught
