"""`tosa-jit demo`."""

import argparse
import json
import math
import time
from collections.abc import Callable
from typing import Any

import numpy as np

from tosa_jit import api, oracle
from tosa_jit.cli import FINDING, SUCCESS
from tosa_jit.cli.arguments import add_json, add_threads
from tosa_jit.dtypes import DType
from tosa_jit.graph.builder import Builder
from tosa_jit.ir import Graph, Value

_SIZE, _CLASSES = 96, 10
_TIMING_SECONDS = 0.2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_threads(parser)
    add_json(parser)


def network(rng: np.random.Generator) -> Graph:
    """An int8 image classifier in the manner of MobileNet, with random weights."""
    b = Builder()

    def layer(op: str, x: Value, weights: tuple[int, ...], channels: int, relu: bool = True, **attrs: Any) -> Value:
        weight, bias = rng.integers(-127, 128, weights, np.int8), rng.integers(-1000, 1000, channels, np.int32)
        total = b.op(op, x, weight, bias, **attrs)
        scale = 1 / (50 * math.sqrt(weight.size / channels))  # keeps the activations spread over int8
        y = b.op("RESCALE", total, multiplier=round(scale * 2**36), shift=36, dtype=DType.INT8)
        activated: Value = b.op("CLAMP", y, min_val=0, max_val=127) if relu else y
        return activated

    halve = {"stride": (2, 2), "pad": (0, 1, 0, 1)}
    x = layer("CONV2D", b.input("image", DType.INT8, (1, _SIZE, _SIZE, 3)), (32, 3, 3, 3), 32, True, **halve)
    for width in (32, 64, 128):
        x = layer("DEPTHWISE_CONV2D", x, (3, 3, width, 1), width, True, **halve)
        x = layer("CONV2D", x, (2 * width, 1, 1, width), 2 * width)
    x = b.op("AVG_POOL2D", x, kernel=x.shape[1:3])
    x = layer("CONV2D", x, (_CLASSES, 1, 1, x.shape[3]), _CLASSES, relu=False)
    return b.build(b.op("RESHAPE", x, [1, _CLASSES], name="scores"))


def _best_seconds(run: Callable[[], object]) -> float:
    best, deadline = math.inf, time.perf_counter() + _TIMING_SECONDS
    while (start := time.perf_counter()) < deadline:
        run()
        best = min(best, time.perf_counter() - start)
    return best


def main(args: argparse.Namespace) -> int:
    rng = np.random.default_rng(0)
    graph = network(rng)
    inputs = [rng.integers(-128, 128, graph.inputs[0].shape, np.int8)]
    start = time.perf_counter()
    model = api.compile(graph, threads=args.threads)
    scores = model.run(inputs)["scores"]
    prepare = time.perf_counter() - start
    expected = oracle.run(graph, inputs)["scores"]
    equal = scores.dtype == expected.dtype and np.array_equal(scores, expected)
    ours, theirs = _best_seconds(lambda: model.run(inputs)), _best_seconds(lambda: oracle.run(graph, inputs))
    if args.json:
        seconds = {"compile": prepare, "tosa_jit": ours, "oracle": theirs}
        print(json.dumps({"equal": equal, "scores": scores[0].tolist(), "seconds": seconds}))
    else:
        print(f"Built an int8 classifier of {len(graph.nodes)} operators for a {_SIZE}x{_SIZE} image.")
        print(f"Compiled it in {prepare:.2f} s; kernels are cached on disk for later runs.")
        print(f"tosa_jit      {ours * 1e3:8.3f} ms  {scores[0].tolist()}")
        print(f"numpy oracle  {theirs * 1e3:8.3f} ms  {expected[0].tolist()}")
        print(f"The results are equal; tosa_jit is {theirs / ours:.0f}x as fast." if equal else "The results DIFFER.")
    return SUCCESS if equal else FINDING
