"""Aims for control flow and variables."""

from tosa_jit.conformance.construct.case import Case
from tosa_jit.conformance.construct.directed.aims import Bench, aim
from tosa_jit.conformance.construct.directed.edges import BYTE, WORD, edges
from tosa_jit.datagen import Constant
from tosa_jit.dtypes import DType
from tosa_jit.graph.builder import Builder
from tosa_jit.ir import Value


def _two_inputs(b: Bench) -> list[Value]:
    return [b.add(b.random((5,), -WORD, WORD), b.dtype, constant=False) for _ in range(2)]


def _inside(b: Bench, values: list[Value]) -> tuple[Builder, list[Value]]:
    inner = Builder(parent=b.b)
    return inner, [inner.input(f"in_{index}", x.dtype, x.shape) for index, x in enumerate(values)]


@aim("COND_IF", variants={"then": 1, "else": 0})
def branch(b: Bench, condition: int) -> Case:
    """The branches take the same difference in opposite orders."""
    values, branches = _two_inputs(b), []
    for order in (1, -1):
        inner, operands = _inside(b, values)
        branches.append(inner.build(inner.sub(*operands[::order])))
    flag = b.add(Constant((), DType.BOOL, condition), DType.BOOL, constant=False)
    return b.finish(b.b.cond_if(flag, values, then_graph=branches[0], else_graph=branches[1]))


_TURNS = {"none": 0, "one": 1, "many": BYTE + 1}


@aim("WHILE_LOOP", variants=_TURNS)
def float_turns(b: Bench, count: int) -> Case:
    """PRO-FP alone cannot compare integers."""
    b.dtype = DType.FP32
    return turns(b, count)


@aim("WHILE_LOOP", variants=_TURNS)
def turns(b: Bench, count: int) -> Case:
    """Each turn swaps two values, which goes wrong if the first is overwritten before the second has read it."""
    values = [b.add(Constant((), b.dtype, count), b.dtype, constant=False), *_two_inputs(b)]
    test, (left, *_) = _inside(b, values)
    cond_graph = test.build(test.greater(left, 0))
    body, (left, first, second) = _inside(b, values)
    body_graph = body.build([body.sub(left, 1), second, first])
    return b.finish(b.b.while_loop(values, cond_graph=cond_graph, body_graph=body_graph))


@aim("VARIABLE VARIABLE_READ VARIABLE_WRITE")
def edge_values(b: Bench) -> Case:
    """The initial value is read, and then each of two that are written."""
    values = edges(b.dtype)
    b.b.variable("state", b.dtype, (len(values),), b.listed(values))
    reads = [b.b.variable_read(name="state")]
    for _ in range(2):
        b.b.variable_write(b.add(b.listed(b.c.shuffled(values)), b.dtype, constant=False), name="state")
        reads.append(b.b.variable_read(name="state"))
    return b.finish(reads)
