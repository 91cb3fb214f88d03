"""Stand-ins for another implementation, which give every tensor of a run."""

import numpy as np

from tosa_jit import oracle


def run_with(graph, inputs, evaluate=oracle.evaluate):
    """The array of each value, when `evaluate(node, operands)` computes each operator."""
    arrays = dict(zip(graph.inputs, inputs, strict=True))
    for node in graph.nodes:
        arrays.update(zip(node.outputs, evaluate(node, [arrays[x] for x in node.inputs]), strict=True))
    return arrays


def spoiling(name, change):
    """An `evaluate` that passes the tensor `name` through `change`."""

    def evaluate(node, operands):
        results = oracle.evaluate(node, operands)
        return [change(x) if value.name == name else x for value, x in zip(node.outputs, results, strict=True)]

    return evaluate


def two_percent_more(array):
    return array * array.dtype.type(1.02)


def summing_backwards(node, operands):
    """An `evaluate` whose CONV2D adds its products in fp32, one at a time and from the last to the first."""
    if node.op != "CONV2D":
        return oracle.evaluate(node, operands)
    (x, weights, bias, *_), (_, height, width, _) = operands, node.outputs[0].shape
    (top, bottom, left, right), (down, across) = node.attrs["pad"], node.attrs["stride"]
    assert node.attrs["dilation"] == (1, 1)
    x = np.pad(x, [(0, 0), (top, bottom), (left, right), (0, 0)])
    total = np.broadcast_to(bias, node.outputs[0].shape).copy()
    for row, column, channel in reversed(list(np.ndindex(weights.shape[1:]))):
        pixels = x[:, row::down, column::across, channel][:, :height, :width]
        total += pixels[..., None] * weights[:, row, column, channel]
    return [total]
