"""Removes dead and duplicate work, and applies the rewrite rules."""

from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace

import numpy as np

from tosa_jit.ir import Graph, Node, Value

# These act on more than their outputs, or may hold operators that do.
EFFECTFUL = frozenset({"CUSTOM", "COND_IF", "WHILE_LOOP", "VARIABLE_READ", "VARIABLE_WRITE"})
_COMPARED_ELEMENTS = 4096  # larger constants are not searched for duplicates


def _pad_into_window(node: Node, producers: Mapping[Value, Node]) -> Node | None:
    """conv(pad(x)) -> conv(x) with more padding. Exact when only space is padded, with the integer zero point."""
    pad = producers.get(node.inputs[0])
    if pad is None or pad.op != "PAD":
        return None
    amounts, filler, zero, weight = pad.inputs[1].data, pad.inputs[2].data, node.inputs[3].data, node.inputs[1]
    if amounts is None or filler is None or zero is None or np.asarray(filler)[0] != np.asarray(zero)[0]:
        return None
    if amounts[:2].any() or amounts[-2:].any():
        return None
    if weight.dtype.is_float and (weight.data is None or not np.isfinite(weight.data).all()):
        return None  # an explicit zero times an infinite weight is NaN, but padding may be skipped
    total = tuple([int(extra) + own for extra, own in zip(amounts[2:-2], node.attrs["pad"], strict=True)])
    return replace(node, inputs=[pad.inputs[0], *node.inputs[1:]], attrs=node.attrs | {"pad": total})


_RULES: dict[str, Callable[[Node, Mapping[Value, Node]], Node | None]] = dict.fromkeys(
    ("CONV2D", "CONV3D", "DEPTHWISE_CONV2D"), _pad_into_window
)


def _identity(node: Node) -> Hashable:
    """What two nodes share if they compute the same."""
    first = node.outputs[0]
    if first.data is None:
        attrs = repr(node.attrs) if node.op == "CLAMP" else tuple(node.attrs.items())  # -0.0 equals 0.0
        return node.op, tuple(node.inputs), attrs, first.dtype, first.shape
    if isinstance(first.data, np.ndarray) and first.data.size <= _COMPARED_ELEMENTS:
        return first.dtype, first.shape, first.data.tobytes()
    return node


def simplify(graph: Graph) -> tuple[list[Node], list[Value]]:
    """Return the nodes that remain, and the values that stand for the graph's outputs."""
    same: dict[Value, Value] = {}
    seen: dict[Hashable, Node] = {}
    producers: dict[Value, Node] = {}
    nodes = []
    for node in graph.nodes:
        if not same.keys().isdisjoint(node.inputs):
            node = replace(node, inputs=[same.get(value, value) for value in node.inputs])
        if rule := _RULES.get(node.op):
            node = rule(node, producers) or node
        first = node if node.op in EFFECTFUL else seen.setdefault(_identity(node), node)
        if first is node:
            nodes.append(node)
            for value in node.outputs:
                producers[value] = node
        else:
            same.update(zip(node.outputs, first.outputs, strict=True))

    outputs = [same.get(value, value) for value in graph.outputs]
    needed, live = set(outputs), []
    for node in reversed(nodes):
        if node.op in EFFECTFUL or not needed.isdisjoint(node.outputs):
            needed.update(node.inputs)
            live.append(node)
    return live[::-1], outputs
