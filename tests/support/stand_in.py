"""Graphs on which the stand-ins are compared with Arm's reference model."""

import importlib.util

import numpy as np
import pytest

from support.workflow import doubling, running_sum
from tosa_jit import Builder, DType
from tosa_jit.formats.graph_files import encode_graph

TOOLS = importlib.util.find_spec("tosa_tools")
needs_tools = pytest.mark.skipif(TOOLS is None, reason="needs tosa-tools")
X = np.int32([[1, 2, 3, 4]])


def binary(graph):
    return b"".join(encode_graph(graph, ".tosa"))


def reversing(dtype):
    b = Builder()
    return b.build(b.reverse(b.input("x", dtype, (2, 2)), axis=1, name="y"))


def invalid():
    graph = doubling()
    graph.outputs[0].shape = (1, 5)
    return graph


def wide_pooling():
    b = Builder()
    return b.build(b.max_pool2d(b.input("x", DType.INT8, (1, 1, 8193, 1)), kernel=(1, 8193), name="y"))


def single(op, x, *constants, **attrs):
    """A graph of one operator from `x` to `y`, and `x`."""
    b = Builder()
    return b.build(b.op(op, b.input("x", Builder().const(x).dtype, x.shape), *constants, name="y", **attrs)), x


def wrong_rank():
    """As in Arm's test of that name, a constant of rank 7 exceeds the level before an operator refuses it."""
    graph, x = single("MATMUL", np.ones((1, 1, 1), np.float32), np.ones((1, 1, 1), np.float32))
    constant = graph.nodes[0].outputs[0]
    constant.shape, constant.data = (1,) * 7, np.ones((1,) * 7, np.float32)
    return graph, x


def invalid_after_a_limit():
    b, x = Builder(), np.ones((1, 1, 8193, 1), np.int8)
    graph = b.build(b.identity(b.max_pool2d(b.input("x", DType.INT8, x.shape), kernel=(1, 8193)), name="y"))
    graph.outputs[0].shape = (1, 5)
    return graph, x


def unwritten_variable():
    graph = running_sum()
    graph.variables["total"].data = None
    return graph, np.float32([1, 2])


ERRORS_AT_LEVEL_8K = {
    "wrong rank": wrong_rank(),
    "rank": single("ABS", np.ones((1,) * 7, np.float32)),
    "invalid after a limit": invalid_after_a_limit(),
}
