"""Aims for control flow and variables."""

from tosa_jit.conformance.construct.case import Case
from tosa_jit.conformance.construct.directed.aims import AimedSketch, aim
from tosa_jit.conformance.construct.directed.edges import BYTE, WORD, edges
from tosa_jit.datagen import Constant
from tosa_jit.dtypes import DType
from tosa_jit.graph.builder import Builder
from tosa_jit.ir import Value


def _two_inputs(s: AimedSketch) -> list[Value]:
    return [s.add(s.random((5,), -WORD, WORD), s.dtype, constant=False) for _ in range(2)]


def _inside(s: AimedSketch, values: list[Value]) -> tuple[Builder, list[Value]]:
    inner = Builder(parent=s.builder)
    return inner, [inner.input(f"in_{index}", x.dtype, x.shape) for index, x in enumerate(values)]


@aim("COND_IF", variants={"then": 1, "else": 0})
def branch(s: AimedSketch, condition: int) -> Case:
    """The branches take the same difference in opposite orders."""
    values, branches = _two_inputs(s), []
    for order in (1, -1):
        inner, operands = _inside(s, values)
        branches.append(inner.build(inner.sub(*operands[::order])))
    flag = s.add(Constant((), DType.BOOL, condition), DType.BOOL, constant=False)
    return s.finish(s.builder.cond_if(flag, values, then_graph=branches[0], else_graph=branches[1]))


_TURNS = {"none": 0, "one": 1, "many": BYTE + 1}


@aim("WHILE_LOOP", variants=_TURNS)
def float_turns(s: AimedSketch, count: int) -> Case:
    """PRO-FP alone cannot compare integers."""
    s.dtype = DType.FP32
    return turns(s, count)


@aim("WHILE_LOOP", variants=_TURNS)
def turns(s: AimedSketch, count: int) -> Case:
    """Each turn swaps two values, which goes wrong if the first is overwritten before the second has read it."""
    values = [s.add(Constant((), s.dtype, count), s.dtype, constant=False), *_two_inputs(s)]
    test, (left, *_) = _inside(s, values)
    cond_graph = test.build(test.greater(left, 0))
    body, (left, first, second) = _inside(s, values)
    body_graph = body.build([body.sub(left, 1), second, first])
    return s.finish(s.builder.while_loop(values, cond_graph=cond_graph, body_graph=body_graph))


@aim("VARIABLE VARIABLE_READ VARIABLE_WRITE")
def edge_values(s: AimedSketch) -> Case:
    """The initial value is read, and then each of two that are written."""
    values = edges(s.dtype)
    s.builder.variable("state", s.dtype, (len(values),), s.listed(values))
    reads = [s.builder.variable_read(name="state")]
    for _ in range(2):
        s.builder.variable_write(s.add(s.listed(s.choices.shuffled(values)), s.dtype, constant=False), name="state")
        reads.append(s.builder.variable_read(name="state"))
    return s.finish(reads)
