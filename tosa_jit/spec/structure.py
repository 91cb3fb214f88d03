"""Operators that give a graph its structure: constants, variables, control flow and CUSTOM."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tosa_jit.dtypes import DType
from tosa_jit.ir import DYNAMIC, Graph, Node, Value
from tosa_jit.spec.common import FLOATS, FP8S, T
from tosa_jit.spec.declare import Attribute, Edit, Limit, Operand, Operator, Rule
from tosa_jit.spec.type_rows import rows
from tosa_jit.spec.view import View, as_known, differ, reshaped

_STORED = {"INT|FP": "bool, i8, i16, i32", "INT4": "i4", "INT16": "i48"} | FLOATS | FP8S
_VARIABLE_TYPES = {"INT&VARIABLE": "i8", "FP&VARIABLE": "fp16, fp32"}
_NAME = Attribute("name", str)
_INPUTS = Operand("input_list", None, variadic=True)
_OUTPUTS = [Operand("output_list", None, variadic=True)]


def _list_limits(inputs: str, outputs: str) -> list[Limit]:
    return [
        Limit(inputs, "MAX_TENSOR_LIST_SIZE", lambda n: [len(n.input_list)]),
        Limit(outputs, "MAX_TENSOR_LIST_SIZE", lambda n: [len(n.output_list)]),
    ]


def _types(values: Sequence[Value]) -> str:
    return f"({', '.join(value.type for value in values)})"


def _with_extra_input(graph: Graph) -> Graph:
    return replace(graph, inputs=[*graph.inputs, Value("extra", DType.INT32, (1,))])


def _returning(graph: Graph, dtype: DType, shape: tuple[int, ...]) -> Graph:
    """`graph` with a constant in the place of its first output."""
    value = Value("wrong", dtype, shape, np.zeros(shape, dtype.numpy))
    return replace(graph, nodes=[*graph.nodes, Node("CONST", [], [value])], outputs=[value, *graph.outputs[1:]])


def _signature(attr: str, side: str, operand: str) -> Rule:
    """The rule that the `side` (inputs or outputs) of the sub-graph `attr` have the types of the list `operand`."""

    def inner(n: View) -> list[Value]:
        return [as_known(value) for value in getattr(getattr(n, attr), side)]

    def provoke(n: View) -> list[Edit]:
        graph = getattr(n, attr)
        if side == "inputs":
            return [{attr: _with_extra_input(graph)}]
        return [{attr: _returning(graph, value.dtype, (*value.shape, 2))} for value in graph.outputs[:1]]

    return _same_types(f"{attr}_{side}_mismatch", f"the {side} of {attr}", inner, operand, provoke)


def _same_types(
    name: str, subject: str, values: Callable[[View], list[Value]], operand: str, provoke: Callable[[View], list[Edit]]
) -> Rule:
    return Rule(
        name,
        f"{subject} must have the types and shapes of {operand}",
        when=lambda n: len(values(n)) != len(getattr(n, operand)) or any(map(differ, values(n), getattr(n, operand))),
        found=lambda n: f"{subject} are {_types(values(n))} and {operand} is {_types(getattr(n, operand))}",
        provoke=provoke,
        blocks=False,
    )


COND_IF = Operator(
    "COND_IF",
    "cond_if",
    [Operand("condition", DType.BOOL), _INPUTS],
    _OUTPUTS,
    rows("", {"CONTROLFLOW": ""}),
    [Attribute("then_graph", Graph), Attribute("else_graph", Graph)],
    results=lambda node: node.attrs["then_graph"].outputs,
    error_if=[
        Rule(
            "condition_not_scalar",
            "a condition must have one element",
            when=lambda n: any(size > 1 for size in n.condition.shape),
            found="condition is {n.condition.type}",
            provoke=lambda n: [{"condition": reshaped(n.condition, shape)} for shape in ((2,), (1, 2))],
            blocks=False,
        ),
        _signature("then_graph", "inputs", "input_list"),
        _signature("else_graph", "inputs", "input_list"),
        _signature("then_graph", "outputs", "output_list"),
        _signature("else_graph", "outputs", "output_list"),
    ],
    limits=_list_limits("inputs", "outputs"),
)


def _conditions(n: View) -> str:
    return f"cond_graph returns {_types(n.cond_graph.outputs)}"


WHILE_LOOP = Operator(
    "WHILE_LOOP",
    "while_loop",
    [_INPUTS],
    _OUTPUTS,
    rows("", {"CONTROLFLOW": ""}),
    [Attribute("cond_graph", Graph), Attribute("body_graph", Graph)],
    results=lambda node: node.inputs,
    error_if=[
        _same_types(
            "output_list_mismatch",
            "the outputs",
            lambda n: n.output_list,
            "input_list",
            lambda n: [{"output_list": [reshaped(value, (*value.shape, 2)) for value in n.output_list]}],
        ),
        _signature("cond_graph", "inputs", "input_list"),
        _signature("body_graph", "inputs", "input_list"),
        _signature("body_graph", "outputs", "input_list"),
        Rule(
            "condition_not_bool",
            "it must return one bool tensor",
            when=lambda n: [value.dtype for value in n.cond_graph.outputs] != [DType.BOOL],
            found=_conditions,
            provoke=lambda n: [{"cond_graph": _returning(n.cond_graph, DType.INT32, ())}],
        ),
        Rule(
            "condition_not_scalar",
            "a condition must have one element",
            when=lambda n: any(size not in (1, DYNAMIC) for size in n.cond_graph.outputs[0].shape),
            found=_conditions,
            provoke=lambda n: [{"cond_graph": _returning(n.cond_graph, DType.BOOL, (2,))}],
        ),
    ],
    limits=_list_limits("inputs", "outputs"),
)

# A constant's `values` attribute is the `data` of its output, and VARIABLE is an entry of `Graph.variables`.
OPERATORS = [
    Operator("CONST", "constant", [], [Operand("output", "out_t", constant=True)], rows("out_t", _STORED)),
    Operator(
        "CONST_SHAPE", "constant", [], [Operand("output", DType.SHAPE, "rank", constant=True)], rows("", {"INT|FP": ""})
    ),
    Operator(
        "IDENTITY",
        "unary",
        [Operand("input1", T)],
        [Operand("output", T)],
        rows(T, _STORED),
        shape=lambda n: n.input1.shape,
    ),
    Operator(
        "CUSTOM",
        "custom",
        [_INPUTS],
        _OUTPUTS,
        rows("", {"INT|FP": ""}),
        [Attribute("operator_name", str), Attribute("domain_name", str), Attribute("implementation_attrs", bytes, b"")],
        limits=_list_limits("input_list", "output_list"),
    ),
    COND_IF,
    WHILE_LOOP,
    Operator("VARIABLE", "variable", [], [], rows("var_t", _VARIABLE_TYPES), [_NAME]),
    Operator("VARIABLE_WRITE", "variable", [Operand("input1", "in_t")], [], rows("in_t", _VARIABLE_TYPES), [_NAME]),
    Operator("VARIABLE_READ", "variable", [], [Operand("output1", "out_t")], rows("out_t", _VARIABLE_TYPES), [_NAME]),
]
