"""Control flow, variables and CUSTOM."""

from collections.abc import Sequence

import numpy as np

from tosa_jit.dtypes import plain_bools
from tosa_jit.errors import InputError
from tosa_jit.graph.inputs import conform
from tosa_jit.graph.lower.context import Context, lowers
from tosa_jit.graph.tensor import maps
from tosa_jit.graph.tensor.expr import Expr, load, param
from tosa_jit.graph.tensor.views import View, allocate
from tosa_jit.ir import Node, Value
from tosa_jit.kernels import abi
from tosa_jit.kernels.runtime.floatmode import default_float_mode


def _assign(c: Context, targets: Sequence[View], sources: Sequence[View]) -> None:
    """Copy as if all at once: a source may be one of the targets."""
    changed = [(target, source) for target, source in zip(targets, sources, strict=True) if target != source]
    overwritten = {target.buffer for target, _ in changed}
    safe = [maps.copy(c.program, load(s), s.shape) if s.buffer in overwritten else s for _, s in changed]
    for (target, _), source in zip(changed, safe, strict=True):
        maps.write(c.program, target, load(source))


def _fresh(c: Context, values: Sequence[Value]) -> list[View]:
    return [allocate(c.lane(value), value.shape) for value in values]


@lowers("COND_IF")
def _branch(c: Context, node: Node) -> list[Expr]:
    program, (condition, *inputs), results = c.program, map(c.view, node.inputs), _fresh(c, node.outputs)
    skip = program.control(abi.JUMP_UNLESS, condition)
    _assign(c, results, c.lower(node.attrs["then_graph"], [*map(load, inputs)]))
    leave = program.control(abi.JUMP)
    program.land(skip)
    _assign(c, results, c.lower(node.attrs["else_graph"], [*map(load, inputs)]))
    program.land(leave)
    return [*map(load, results)]


@lowers("WHILE_LOOP")
def _loop(c: Context, node: Node) -> list[Expr]:
    program, carried = c.program, _fresh(c, node.outputs)
    _assign(c, carried, [*map(c.view, node.inputs)])
    top, values = len(program.main.steps), [*map(load, carried)]
    leave = program.control(abi.JUMP_UNLESS, c.lower(node.attrs["cond_graph"], values)[0])
    _assign(c, carried, c.lower(node.attrs["body_graph"], values))
    for view in carried:
        program.address(view)  # the next turn reads it, so it lives until the jump
    program.control(abi.JUMP, target=top)
    program.land(leave)
    return values


@lowers("VARIABLE_READ")
def _read(c: Context, node: Node) -> Expr:
    variable = c.variables[node.attrs["name"]]
    written = load(variable.written.view)
    c.demand(written > 0, c.site("variable_unwritten", f"the number of writes to '{node.attrs['name']}'"), written)
    return load(maps.copy(c.program, load(variable.value.view), node.outputs[0].shape))


@lowers("VARIABLE_WRITE")
def _write(c: Context, node: Node) -> list[Expr]:
    variable = c.variables[node.attrs["name"]]
    maps.write(c.program, variable.value.view, load(c.view(node.inputs[0])))  # a failed check must leave it whole
    maps.write(c.program, variable.written.view, param(1, "i8"))
    return []


@lowers("CUSTOM")
def _custom(c: Context, node: Node) -> list[Expr]:
    key, precise = (node.attrs["domain_name"], node.attrs["operator_name"]), c.precise
    if key not in c.custom:
        raise InputError(f"{node} needs a function: pass it as custom={{{key!r}: function}}")
    function = c.custom[key]
    inputs, outputs = ([c.shared(value) for value in values] for values in (node.inputs, node.outputs))
    for value, shared in zip(node.inputs, inputs, strict=True):
        maps.write(c.program, shared.view, c.expr(value))

    def call() -> None:
        results = function([shared.array.copy() for shared in inputs], node.attrs["implementation_attrs"])
        if not isinstance(results, list | tuple) or len(results) != len(outputs):
            found = f"{len(results)} arrays" if isinstance(results, list | tuple) else type(results).__name__
            raise InputError(f"the function for {node} must return a list of {len(outputs)} arrays, not {found}")
        for value, shared, result in zip(node.outputs, outputs, results, strict=True):
            with default_float_mode():
                np.copyto(
                    shared.array, plain_bools(conform(result, value, f"result '{value.name}' of {node}", precise))
                )

    c.callbacks[c.program.control(abi.RETURN) + 1] = call
    return [load(shared.view) for shared in outputs]
