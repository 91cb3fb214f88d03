"""Control flow, variables and CUSTOM."""

from collections.abc import Sequence
from dataclasses import replace

from tosa_jit.graph.lower.context import Context, lowers
from tosa_jit.graph.passes.simplify import EFFECTFUL
from tosa_jit.graph.plan.expr import Expr, load, param
from tosa_jit.graph.plan.records import Branch, Custom, Loop, Port, Sources
from tosa_jit.graph.plan.views import Buffer, Storage, View, allocate, dense
from tosa_jit.graph.variables import VALUE_OFFSET
from tosa_jit.ir import Graph, Node, Value

# Bytes of the values that change, and operators: where copying the values costs more than having each step twice.
_LARGE_BYTES, _SHORT_LOOP = 1 << 17, 32


def _assign(c: Context, targets: Sequence[View], sources: Sequence[View]) -> None:
    """Copy as if all at once: a source may be one of the targets."""
    changed = [(target, source) for target, source in zip(targets, sources, strict=True) if target != source]
    overwritten = {target.buffer for target, _ in changed}
    safe = [c.writer.copy(load(s), s.shape) if s.buffer in overwritten else s for _, s in changed]
    for (target, _), source in zip(changed, safe, strict=True):
        c.writer.write(target, load(source))


def _fresh(c: Context, value: Value) -> View:
    return allocate(c.lane(value), value.shape)


@lowers("COND_IF")
def _branch(c: Context, node: Node) -> list[Expr]:
    (condition, *inputs), results = map(c.view, node.inputs), [_fresh(c, value) for value in node.outputs]
    sides, sources = [], c.writer.sources
    for name in ("then_graph", "else_graph"):
        with c.writer.nested() as records:
            _assign(c, results, c.lower(node.attrs[name], [*map(load, inputs)]))
        sides.append(tuple(records))
    c.writer.main.append(Branch(condition, sides[0], sides[1], sources))
    return [*map(load, results)]


@lowers("WHILE_LOOP")
def _loop(c: Context, node: Node) -> list[Expr]:
    """A value that the body passes on unchanged stays where it is, so that constant weights are still constants."""
    body, given = node.attrs["body_graph"], [*map(c.view, node.inputs)]
    carried = [
        view if after is before else _fresh(c, before)
        for view, before, after in zip(given, body.inputs, body.outputs, strict=True)
    ]
    _assign(c, carried, given)
    values, sources = [*map(load, carried)], c.writer.sources
    with c.writer.nested() as test:
        (condition,) = c.lower(node.attrs["cond_graph"], values)
    with c.writer.nested() as turn:
        results = _turn(c, body, carried)
        if _takes_two_turns(node, results, carried):
            _second_turn(c, node, results, carried, sources)
        else:
            _assign(c, carried, results)
    c.writer.main.append(Loop(tuple(test), condition, tuple(turn), sources))
    return values


def _turn(c: Context, body: Graph, values: Sequence[View]) -> list[View]:
    results = zip(values, c.lower(body, [*map(load, values)]), body.inputs, body.outputs, strict=True)
    return [kept if after is before else new for kept, new, before, after in results]


def _takes_two_turns(node: Node, results: Sequence[View], carried: Sequence[View]) -> bool:
    """Whether a short loop changes a large value, with no effects, and no SCATTER that could do so in place."""
    changed_bytes = sum(old.footprint for new, old in zip(results, carried, strict=True) if new != old)
    graphs = node.attrs["cond_graph"], node.attrs["body_graph"]
    ops = [inner.op for graph in graphs for inner in graph.nodes if not inner.op.startswith("CONST")]
    return changed_bytes >= _LARGE_BYTES and len(ops) <= _SHORT_LOOP and {*EFFECTFUL, "SCATTER"}.isdisjoint(ops)


def _second_turn(c: Context, node: Node, results: Sequence[View], carried: Sequence[View], sources: Sources) -> None:
    """No step can write over what it reads, but the next turn can make its values where the loop keeps them."""
    (goes_on,) = c.lower(node.attrs["cond_graph"], [*map(load, results)])
    with c.writer.nested() as again:
        _assign(c, carried, _turn(c, node.attrs["body_graph"], results))
    with c.writer.nested() as last:
        _assign(c, carried, results)
    c.writer.main.append(Branch(goes_on, tuple(again), tuple(last), sources))


def _variable(c: Context, name: str, like: Value) -> tuple[View, View]:
    """A variable's value, and the byte that says whether it has been written.

    They are two buffers with one name, and so one address, because a use of the byte is no use of the value.
    """
    if name not in c.variables:
        size = VALUE_OFFSET + like.size * c.numpy(like).itemsize
        c.variables[name] = Buffer(size, Storage.STATE, key=name), Buffer(size, Storage.STATE, key=name)
    value, written = c.variables[name]
    return dense(value, c.lane(like), like.shape)._replace(offset=VALUE_OFFSET), dense(written, "i8", ())


@lowers("VARIABLE_READ")
def _read(c: Context, node: Node) -> Expr:
    name = node.attrs["name"]
    value, written = _variable(c, name, node.outputs[0])
    c.demand(load(written) > 0, c.check("variable_unwritten", f"the number of writes to '{name}'"), load(written))
    return load(c.writer.copy(load(value), value.shape))


@lowers("VARIABLE_WRITE")
def _write(c: Context, node: Node) -> list[Expr]:
    value, written = _variable(c, node.attrs["name"], node.inputs[0])
    c.writer.write(value, load(c.view(node.inputs[0])))  # stored first, since a failed check must leave it whole
    c.writer.write(written, param(1, "i8"))
    return []


@lowers("CUSTOM")
def _custom(c: Context, node: Node) -> list[Expr]:
    inputs, outputs = (
        tuple([Port(replace(x, data=None), allocate(c.lane(x), x.shape, storage=Storage.EXCHANGE)) for x in values])
        for values in (node.inputs, node.outputs)
    )
    for value, port in zip(node.inputs, inputs, strict=True):
        c.writer.write(port.view, c.expr(value))
    key = node.attrs["domain_name"], node.attrs["operator_name"]
    c.writer.main.append(Custom(key, node.attrs["implementation_attrs"], inputs, outputs, (str(node),)))
    return [load(port.view) for port in outputs]
