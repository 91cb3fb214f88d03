"""Decides which values get a tensor of their own. Every other is part of the expression that reads it."""

from collections import Counter
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from tosa_jit.ir import Node, Value


class Role(Enum):
    """How an operator takes part in expressions."""

    LANEWISE = "joins the step that reads its result"
    MOVE = "only renames elements, and joins that step too"
    TILE = "runs on register tiles, and takes the lane-wise work after it as its epilogue"
    REDUCE = "takes the lane-wise work before it"
    OTHER = "stands alone"


_MANY = object()


class _Epilogue(NamedTuple):
    """The tile operator that a value comes from, and the best place to cut the way from there."""

    producer: int
    narrowest: Value
    is_chain: bool  # whether everything so far passes through this one value


def _is_cheap(node: Node, role: Role) -> bool:
    """Whether to compute a value again for each reader: widening costs less than reading a wider tensor."""
    widens = node.op in ("RESCALE", "CAST") and node.outputs[0].dtype.bits > node.inputs[0].dtype.bits
    return widens or role is Role.MOVE


def stored_values(nodes: Sequence[Node], outputs: Sequence[Value], roles: Sequence[Role]) -> set[Value]:
    stored = set(outputs)
    reader: dict[Value, object] = {}  # the step that reads each value
    for node, role in zip(reversed(nodes), reversed(roles), strict=True):
        step: object = node
        for value in node.outputs:
            if reader.get(value) is _MANY and not _is_cheap(node, role):
                stored.add(value)
            if value not in stored and role in (Role.LANEWISE, Role.MOVE):
                step = reader[value]
        for value in node.inputs:
            if value.data is None:
                if role is Role.LANEWISE and value.shape != node.outputs[0].shape:
                    stored.add(value)  # else each of its elements would be computed many times
                if role in (Role.TILE, Role.OTHER):
                    step = object()  # it takes each operand in a step of its own
                reader[value] = step if reader.get(value, step) is step else _MANY
    _cut_epilogues(nodes, roles, stored)
    return stored


def _cut_epilogues(nodes: Sequence[Node], roles: Sequence[Role], stored: set[Value]) -> None:
    """A step holds one tile operator and then no reduction. Store what cannot join where it is narrowest."""
    uses = Counter(value for node in nodes for value in set(node.inputs))
    epilogues: dict[Value, _Epilogue] = {}
    for index, (node, role) in enumerate(zip(nodes, roles, strict=True)):
        arriving = [epilogues[v] for v in node.inputs if v in epilogues and v not in stored]
        arriving = [way for way in arriving if way.narrowest not in stored]
        if role is Role.TILE:
            epilogues[node.outputs[0]] = _Epilogue(index, node.outputs[0], uses[node.outputs[0]] == 1)
        elif role is Role.REDUCE:
            stored.update(way.narrowest for way in arriving)
        elif role is not Role.OTHER and arriving:
            last, output = max(arriving, key=lambda way: way.producer), node.outputs[0]
            stored.update(way.narrowest for way in arriving if way.producer != last.producer)
            narrower = last.is_chain and output.dtype.bits <= last.narrowest.dtype.bits
            is_chain = last.is_chain and uses[output] == 1
            epilogues[output] = _Epilogue(last.producer, output if narrower else last.narrowest, is_chain)
