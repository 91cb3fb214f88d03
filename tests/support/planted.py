"""Backends for `--command planted.py:NAME`: the oracle, each with one fault. $GUILTY names the faulty result."""

import os
import signal
import sys

import numpy as np

import tosa_jit
from tosa_jit import oracle


def backend(evaluate):
    """`evaluate(node, operands, fused)` gives a node's results.

    `fused` has the operator that makes each operand, or None for an input or output of the graph.
    """

    def run(path, inputs):
        graph = tosa_jit.load(path)
        arrays = {value: inputs[value.name] for value in graph.inputs}
        makers = {value: node.op for node in graph.nodes for value in node.outputs if value not in graph.outputs}
        for node in graph.nodes:
            results = evaluate(node, [arrays[x] for x in node.inputs], [makers.get(x) for x in node.inputs])
            arrays.update(zip(node.outputs, results, strict=True))
        return [arrays[value] for value in graph.outputs]

    return run


def is_guilty(node):
    return node.outputs[0].name == os.environ["GUILTY"]


@backend
def right(node, operands, fused):
    return oracle.evaluate(node, operands)


@backend
def loses_a_tap(node, operands, fused):
    """In a strided depthwise convolution of more than 16 channels."""
    if node.op == "DEPTHWISE_CONV2D" and node.attrs["stride"] == (2, 2) and operands[0].shape[-1] > 16:
        operands[1] = operands[1].copy()
        operands[1][-1, -1] = 0
    return oracle.evaluate(node, operands)


@backend
def two_percent(node, operands, fused):
    return [x * np.float32(1.02) if is_guilty(node) else x for x in oracle.evaluate(node, operands)]


@backend
def rounds_down_when_fused(node, operands, fused):
    """The guilty RESCALE, if its input never reaches memory."""
    if is_guilty(node) and fused[0]:
        x, multiplier, shift, *zero_points = operands
        operands = [
            x - (2 ** (shift.astype(np.int64) - 1) // multiplier).astype(x.dtype),
            multiplier,
            shift,
            *zero_points,
        ]
    return oracle.evaluate(node, operands)


@backend
def one_bad_value(node, operands, fused):
    """ABS of -77 alone."""
    results = oracle.evaluate(node, operands)
    return [np.where(operands[0] == -77, operands[0], results[0])] if node.op == "ABS" else results


@backend
def crashes(node, operands, fused):
    """On the guilty operator. It refuses a graph that begins with a RESCALE, which is another matter."""
    if node.op == "RESCALE" and fused[0] is None:
        sys.exit("error: RESCALE must follow another operator")
    if is_guilty(node):
        print("about to crash", flush=True)
        os.kill(os.getpid(), signal.SIGSEGV)
    return oracle.evaluate(node, operands)


@backend
def refuses_pooling(node, operands, fused):
    if node.op == "AVG_POOL2D":
        sys.exit(f"error: cannot lower '{node.outputs[0].name}' of shape {list(operands[0].shape)}")
    return oracle.evaluate(node, operands)


def takes_only_bytes(path, inputs):
    """`rounds_down_when_fused`, on a device that cannot take an accumulator as an input."""
    if any(array.itemsize > 1 for array in inputs.values()):
        sys.exit("error: inputs must be int8")
    return rounds_down_when_fused(path, inputs)


def refuses_everything(path, inputs):
    sys.exit("error: no licence")


def interrupts(path, inputs):
    """`loses_a_tap`, but the user presses Ctrl-C once the network has few operators left."""
    if sum(bool(node.inputs) for node in tosa_jit.load(path).nodes) < 10:
        os.kill(os.getppid(), signal.SIGINT)
        signal.pause()
    return loses_a_tap(path, inputs)


def doubles(path, inputs):
    """The guilty ADD doubles its first operand, in whatever sub-graph it is."""
    graph = tosa_jit.load(path)
    for node in graph.walk():
        if node.outputs and is_guilty(node):
            node.inputs[1] = node.inputs[0]
    return oracle.run(graph, [inputs[value.name] for value in graph.inputs])
