"""`tosa-jit demo`."""

import argparse
import json
import math
import time
from collections.abc import Callable

from tosa_jit.cli import FINDING, SUCCESS
from tosa_jit.cli.arguments import add_json, add_threads

_TIMING_SECONDS = 0.2


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_threads(parser)
    add_json(parser)


def _best_seconds(run: Callable[[], object]) -> float:
    best, deadline = math.inf, time.perf_counter() + _TIMING_SECONDS
    while (start := time.perf_counter()) < deadline:
        run()
        best = min(best, time.perf_counter() - start)
    return best


def main(args: argparse.Namespace) -> int:
    import numpy as np

    from tosa_jit import api, oracle
    from tosa_jit.cli.demo_network import SIZE, network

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
        print(f"Built an int8 classifier of {len(graph.nodes)} operators for a {SIZE}x{SIZE} image.")
        print(f"Compiled it in {prepare:.2f} s; kernels are cached on disk for later runs.")
        print(f"tosa_jit      {ours * 1e3:8.3f} ms  {scores[0].tolist()}")
        print(f"numpy oracle  {theirs * 1e3:8.3f} ms  {expected[0].tolist()}")
        print(f"The results are equal; tosa_jit is {theirs / ours:.0f}x as fast." if equal else "The results DIFFER.")
    return SUCCESS if equal else FINDING
