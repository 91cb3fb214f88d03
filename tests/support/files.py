"""Sample graphs for the tests of formats, and ways to compare what was read with what was written."""

import subprocess

import numpy as np

import tosa_jit
from support.verdicts import ARM_BIN
from tosa_jit import Builder, DType, Graph, oracle
from tosa_jit.formats.mlir import Source
from tosa_jit.graph.validate import check

SUFFIXES = [".tosa", ".json", ".mlir"]


def outline(graph):
    """All that a graph means, as plain data. Only the names of its inputs and outputs count."""
    return [value.name for value in graph.inputs + graph.outputs], graph.version, _body(graph)


def _value(value):
    return value.type, None if value.data is None else np.asarray(value.data).tobytes()


def _body(graph):
    numbers = {}

    def number(values):
        return [(numbers.setdefault(value, len(numbers)), value.type) for value in values]

    def attrs(node):
        return {key: _body(attr) if isinstance(attr, Graph) else repr(attr) for key, attr in node.attrs.items()}

    inputs = number(graph.inputs)
    nodes = [(n.op, number(n.inputs), number(n.outputs), [*map(_value, n.outputs)], attrs(n)) for n in graph.nodes]
    return inputs, nodes, number(graph.outputs), {name: _value(value) for name, value in graph.variables.items()}


def reloaded(graph, path):
    tosa_jit.save(graph, path)
    return tosa_jit.load(path)


def from_text(text, entry=None):
    return Source(text, "test.mlir").program().graph(entry)


def reprinted(text):
    return "".join(Source(text, "test.mlir").reprinted())


def results(graph, *inputs):
    """The oracle's outputs as lists. Inputs are given the graph's types."""
    check(graph)
    arrays = [np.array(data).astype(value.dtype.numpy) for value, data in zip(graph.inputs, inputs, strict=True)]
    return [array.tolist() for array in oracle.run(graph, arrays).values()]


def arm_tool(name, *arguments):
    done = subprocess.run([ARM_BIN / name, *arguments], capture_output=True, errors="replace", timeout=60)
    assert done.returncode == 0, done.stderr[-2000:]
    return done.stdout


def adder():
    b = Builder()
    return b.build(b.add(b.input("x", DType.INT32, (3,)), [1, 2, 3], name="y"))


def stateful():
    """A variable, both kinds of control flow and attributes of most kinds. For x = (1, 2) it gives y = (9, 12)."""
    b = Builder()
    x = b.input("x", DType.FP32, (2,))
    b.variable("total", DType.FP32, (2,), [1, 1])
    b.variable_write(b.add(b.variable_read(name="total"), x), name="total")

    def subgraph(body):
        inner = Builder("inner", parent=b)
        return inner.build(body(inner, inner.input("v", DType.FP32, (2,))))

    def small(inner, v):
        return inner.greater([8.0], inner.reduce_max(v, axis=0, nan_mode="IGNORE"))

    total = b.variable_read(name="total")
    (grown,) = b.while_loop(total, cond_graph=subgraph(small), body_graph=subgraph(lambda inner, v: inner.add(v, v)))
    clamped = subgraph(lambda inner, v: inner.clamp(v, min_val=9, max_val=np.inf))
    (y,) = b.cond_if(small(b, x), grown, then_graph=clamped, else_graph=subgraph(lambda inner, v: inner.abs(v)))
    return b.build({"y": b.transpose(b.reshape(y, [2]), perms=[0])})
