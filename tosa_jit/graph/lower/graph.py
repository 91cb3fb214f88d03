"""Lowers the outermost graph, between the ports that callers see."""

from collections.abc import Iterator
from dataclasses import replace

from tosa_jit.blocks import parts, ports
from tosa_jit.dtypes import DType
from tosa_jit.graph.lower import (  # noqa: F401 - importing them fills the table
    block_scaled,
    control,
    conversion,
    convolution,
    elementwise,
    fourier,
    indexing,
    layout,
    matmul,
    pooling,
    power,
    reduction,
)
from tosa_jit.graph.lower.blocks import join_blocks, split_blocks
from tosa_jit.graph.lower.context import Context
from tosa_jit.graph.lower.evaluation import Evaluate
from tosa_jit.graph.plan.expr import Expr, load
from tosa_jit.graph.plan.records import Plan, Port
from tosa_jit.graph.plan.views import Buffer, Storage, View, allocate
from tosa_jit.ir import Graph, Value


def lower(graph: Graph, precise: bool, evaluate: Evaluate) -> Plan:
    """The plan of a checked, static graph. `evaluate` runs the small plans that work out tables and bounds."""
    c = Context(precise, evaluate)
    inputs = [
        Port(replace(part, data=None), allocate("i8" if value.dtype.is_block_scaled else c.lane(value), part.shape))
        for value in graph.inputs
        for part in parts(value)
    ]
    given = iter([port.view for port in inputs])
    results = c.lower(graph, [_input(c, value, given) for value in graph.inputs], outermost=True)
    views = [
        part
        for value, view in zip(graph.outputs, results, strict=True)
        for part in (split_blocks(c, view) if value.dtype.is_block_scaled else [view])
    ]
    taken = {port.view.buffer for port in inputs}
    outputs = [
        Port(replace(value, data=None), _returnable(c, value.name, view, taken))
        for value, view in zip(ports(graph.outputs), views, strict=True)
    ]
    return Plan(tuple(inputs), tuple(outputs), tuple(c.writer.setup), tuple(c.writer.main))


def _input(c: Context, value: Value, given: Iterator[View]) -> Expr:
    if value.dtype.is_block_scaled:
        return load(join_blocks(c, next(given), next(given)))
    elements = load(next(given))
    return (~elements.equals(0)).to("i8") if value.dtype is DType.BOOL else elements  # any byte but 0 is true


def _returnable(c: Context, name: str, view: View, taken: set[Buffer]) -> View:
    """A result in a buffer that can be the caller's own array: one that it fills, and that no other port has."""
    is_whole = view.is_dense and not view.offset and view.size * view.itemsize == view.buffer.size
    if not is_whole or view.buffer.storage not in (Storage.TEMPORARY, Storage.SUMS) or view.buffer in taken:
        view, result = allocate(view.lane, view.shape), view
        c.writer.sources = (f"the copy to output '{name}'",)
        c.writer.write(view, load(result))
    taken.add(view.buffer)
    return view
